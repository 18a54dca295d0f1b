//! The shell that runs a server, and that stops it and removes its data even if gate is killed.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

const LONGEST_LOG: u64 = 64 * 1024;

pub(super) struct Watchdog {
    shell: Child,
    log: File,
    folder: TempDir,
}

/// A new folder for a server's data. The script removes only folders that are named in this way.
pub(super) fn new_folder() -> io::Result<TempDir> {
    tempfile::Builder::new().prefix("gate-service-").rand_bytes(12).tempdir()
}

/// The folder's own name, which also serves as the name of a container.
pub(super) fn name_of(folder: &TempDir) -> String {
    folder.path().file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub(super) fn bash() -> io::Result<PathBuf> {
    which::which_global("bash").map_err(|_| io::Error::other("bash is not on PATH"))
}

impl Watchdog {
    /// The start of the command line. The caller adds the server's words and its environment.
    pub fn command(folder: &Path, stop_signal: &str, clean_up: &str) -> io::Result<Command> {
        let mut command = Command::new(bash()?);
        command.args(["--noprofile", "--norc", "-c", include_str!("watchdog.bash"), "gate-service"]);
        command.arg(folder).args([stop_signal, clean_up]).current_dir(folder);
        Ok(command)
    }

    pub fn start(mut command: Command, folder: TempDir) -> io::Result<Self> {
        let log = tempfile::tempfile()?;
        // In a group of its own, Ctrl-C does not reach the server before the job's clean-up has used it.
        command.process_group(0).stdin(Stdio::piped()).stdout(log.try_clone()?).stderr(log.try_clone()?);
        Ok(Self { shell: command.spawn()?, log, folder })
    }

    pub fn name(&self) -> String {
        name_of(&self.folder)
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.shell.try_wait(), Ok(None))
    }

    /// The end of what the server has printed.
    pub fn log(&self) -> String {
        let size = self.log.metadata().map_or(0, |file| file.len());
        let mut bytes = vec![0; size.min(LONGEST_LOG) as usize];
        let read = self.log.read_at(&mut bytes, size.saturating_sub(LONGEST_LOG)).unwrap_or(0);
        crate::text::decode(&bytes[..read])
    }
}

impl Drop for Watchdog {
    /// `wait` closes the shell's stdin, which is its signal to clean up.
    fn drop(&mut self) {
        self.shell.wait().ok();
    }
}
