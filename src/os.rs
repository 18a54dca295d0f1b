//! Everything that is particular to Unix.

use std::fs::{self, Metadata};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::signal::unix::{SignalKind, signal};

pub use tokio::net::{UnixListener as LocalListener, UnixStream as LocalStream};

pub const NULL_FILE: &str = "/dev/null";

/// Points `link` at `target` in one step.
pub fn replace_link(link: &Path, target: &str) -> io::Result<()> {
    let fresh = link.with_file_name(format!(".link-{}", std::process::id()));
    fs::remove_file(&fresh).ok();
    symlink(target, &fresh)?;
    // Tools that restore CI caches turn links into folders.
    if link.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        fs::remove_dir_all(link)?;
    }
    fs::rename(fresh, link)
}

pub fn link(link: &Path, target: &Path) -> io::Result<()> {
    symlink(target, link)
}

/// Differs after any write to the file, even one that restores its size and time.
pub fn write_stamp(file: &Metadata) -> [i64; 4] {
    [file.ino() as i64, file.size() as i64, file.ctime(), file.ctime_nsec()]
}

/// When the file was last written to. No tool can set this back.
pub fn changed_at(file: &Metadata) -> jiff::Timestamp {
    jiff::Timestamp::new(file.ctime(), file.ctime_nsec() as i32).unwrap_or_default()
}

/// Looks at many files of one folder, without a walk down the whole path for each.
pub struct Folder(rustix::fd::OwnedFd);

impl Folder {
    pub fn open(path: &Path) -> Option<Self> {
        rustix::fs::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).ok().map(Self)
    }

    /// The [`write_stamp`] of a file in it. A link is not followed.
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between platforms")]
    pub fn write_stamp(&self, name: &str) -> Option<[i64; 4]> {
        let file = rustix::fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        Some([file.st_ino as i64, file.st_size as i64, file.st_ctime as i64, file.st_ctime_nsec as i64])
    }
}

pub fn is_executable(file: &Metadata) -> bool {
    file.mode() & 0o100 != 0
}

pub fn permissions(file: &Metadata) -> u16 {
    (file.mode() & 0o7777) as u16
}

/// Whether the file is a hard link.
pub fn has_other_names(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|file| file.nlink() > 1)
}

pub fn set_executable(path: &Path, executable: bool) -> io::Result<()> {
    let mode = path.metadata()?.mode();
    fs::set_permissions(
        path,
        PermissionsExt::from_mode(if executable { mode | (mode & 0o444) >> 2 } else { mode & !0o111 }),
    )
}

#[derive(Debug, thiserror::Error)]
#[error("there is no folder for the cache; set GATE_CACHE_DIR")]
pub struct NoCacheFolder;

/// `GATE_CACHE_DIR`, else gate's folder in the platform's cache.
pub fn cache_folder() -> Result<PathBuf, NoCacheFolder> {
    let given = std::env::var_os("GATE_CACHE_DIR")
        .filter(|folder| !folder.is_empty())
        .and_then(|folder| std::path::absolute(folder).ok());
    given.or_else(|| Some(dirs::cache_dir()?.join("gate"))).ok_or(NoCacheFolder)
}

/// The signal that ended a process. Shells and launchers pass one on as 128 plus its number.
pub fn fatal_signal(status: ExitStatus) -> Option<i32> {
    status.signal().or_else(|| status.code().filter(|code| (129..=159).contains(code)).map(|code| code - 128))
}

/// How the name of a [`Tree`]'s variable starts.
pub const TREE_MARKER: &str = "GATE_TREE_";

/// A command and all that it starts.
///
/// They share a process group. A process can leave its group, so on Linux those that did are
/// found by a variable in their environment.
pub struct Tree {
    marker: String,
    group: Option<Pid>,
}

impl Tree {
    pub fn prepare(command: &mut Command) -> Self {
        // Drawn by chance, since a daemon may outlive the gate whose process id this one has now.
        let chance = || RandomState::new().hash_one(());
        let marker = format!("{TREE_MARKER}{:016X}{:016X}", chance(), chance());
        command.process_group(0).env(&marker, "1");
        Self { marker, group: None }
    }

    pub fn started(&mut self, leader: Option<u32>) {
        self.group = leader.and_then(|id| Pid::from_raw(id as i32));
    }

    /// Starts another process in its group. That fails if the group has ended.
    pub fn start_within(&self, mut command: Command) -> Option<Child> {
        command.process_group(self.group?.as_raw_nonzero().get()).spawn().ok()
    }

    /// Leaves its processes running.
    pub fn release(mut self) {
        self.group = None;
    }

    /// The variable that each of its processes has.
    pub fn marker(&self) -> &str {
        &self.marker
    }

    /// Asks every process to end.
    pub fn terminate(&self) {
        // A process that stopped to read the terminal acts on a signal only once it continues.
        self.signal(&[Signal::TERM, Signal::CONT]);
    }

    pub fn kill(&self) {
        self.signal(&[Signal::KILL]);
    }

    fn signal(&self, signals: &[Signal]) {
        let strays = self.strays();
        for signal in signals {
            // These fail only when the process is gone already.
            self.group.map(|group| kill_process_group(group, *signal).ok());
            for stray in &strays {
                kill_process(*stray, *signal).ok();
            }
        }
    }

    fn strays(&self) -> Vec<Pid> {
        marked(&format!("{}=1", self.marker))
            .filter(|id| rustix::process::getpgid(Some(*id)).ok() != self.group)
            .collect()
    }
}

/// The processes with `NAME=VALUE` in their environment. Only Linux tells.
fn marked(variable: &str) -> impl Iterator<Item = Pid> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let id = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let environment = fs::read(entry.path().join("environ")).ok()?;
        environment.split(|byte| *byte == 0).any(|pair| pair == variable.as_bytes()).then_some(id)
    })
}

pub fn interrupt(process: u32) {
    Pid::from_raw(process as i32).map(|id| kill_process(id, Signal::INT).ok());
}

pub fn terminate(process: u32) {
    Pid::from_raw(process as i32).map(|id| kill_process(id, Signal::TERM).ok());
}

pub fn kill_marked(variable: &str) {
    marked(variable).for_each(|id| _ = kill_process(id, Signal::KILL));
}

impl Drop for Tree {
    /// Ends what is left of the group. A daemon that detached properly, such as Gradle's, lives on.
    fn drop(&mut self) {
        self.group.map(|group| kill_process_group(group, Signal::KILL).ok());
    }
}

/// The signals that ask gate to stop.
pub struct Interrupts([tokio::signal::unix::Signal; 3]);

impl Interrupts {
    pub fn listen() -> io::Result<Self> {
        Ok(Self([
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
        ]))
    }

    /// Waits for one, and gives the exit code that it calls for.
    pub async fn next(&mut self) -> u8 {
        let [interrupt, terminate, hangup] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => 130,
            _ = terminate.recv() => 143,
            _ = hangup.recv() => 129,
        }
    }
}

/// The folders that are this user's home: the one that HOME names, and the one in the user database, where `ssh`
/// looks. A system account's home, such as `/` or `/bin`, does not count.
pub fn home_folders() -> Vec<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let registered =
        registered_home(user).filter(|home| home.metadata().is_ok_and(|facts| facts.uid() == user));
    let mut homes = Vec::new();
    for home in [dirs::home_dir(), registered].into_iter().flatten().flat_map(fs::canonicalize) {
        if home.parent().is_some() && !homes.contains(&home) {
            homes.push(home);
        }
    }
    homes
}

fn registered_home(user: u32) -> Option<PathBuf> {
    for line in fs::read_to_string("/etc/passwd").ok()?.lines() {
        if let [_, _, id, _, _, home, ..] = line.split(':').collect::<Vec<_>>()[..]
            && id.parse() == Ok(user)
        {
            return Some(home.into());
        }
    }
    None
}

/// With the folders above it. Only this user may look inside.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)?;
    fs::set_permissions(path, PermissionsExt::from_mode(0o700))
}

/// Locks a mutex whose data stays usable after a panic in another thread.
pub fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
