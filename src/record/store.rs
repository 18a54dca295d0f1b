//! Where records and logs live: `.gate/out/`, which ignores itself.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Run, SCHEMA_VERSION, run_files};
use crate::{os, text};

pub const OUT: &str = ".gate/out";
/// Where tools may keep what makes their next run faster.
pub const STATE: &str = ".gate/out/state";
/// In a run's folder: the log of every step that printed nothing.
pub const EMPTY_LOG: &str = "logs/empty";
/// Older runs are deleted, but for the newest of each pipeline.
const KEPT_RUNS: usize = 20;

/// Files that keep git out of the folder, and the tools that read no nested `.gitignore`.
const FENCES: [(&str, &str); 3] = [
    (".prettierrc", include_str!("../../presets/out/prettierrc")),
    ("biome.json", include_str!("../../presets/out/biome")),
    (".gitignore", include_str!("../../presets/out/gitignore")),
];

/// Replaces `path` in one step, so that a reader or a kill never meets half a file.
pub fn write_atomically(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    // A link is followed, and a device such as /dev/stdout cannot be replaced.
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|found| !found.is_file()) {
        return write(&mut File::options().append(true).open(path)?);
    }
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().filter(|parent| parent != &Path::new("")).unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut file =
        tempfile::Builder::new().prefix(".gate-").make_in(folder, |path| File::create_new(path))?;
    let mut buffered = BufWriter::with_capacity(1 << 16, file.as_file_mut());
    write(&mut buffered)?;
    buffered.flush()?;
    drop(buffered);
    if let Some(existing) = existing {
        file.as_file().set_permissions(existing.permissions())?;
    }
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Creates `.gate/out/` under `root` or repairs its fences, and gives its path.
pub fn prepare(root: &Path) -> io::Result<PathBuf> {
    let out = root.join(OUT);
    for (name, content) in FENCES {
        let fence = out.join(name);
        if fs::read(&fence).ok().as_deref() != Some(content.as_bytes()) {
            write_atomically(&fence, |file| file.write_all(content.as_bytes()))?;
        }
    }
    Ok(out)
}

/// The folder of a run in progress.
pub struct RunFolder {
    pub id: String,
    /// Relative to the repository's root.
    pub relative: String,
    pub path: PathBuf,
    out: PathBuf,
    /// Held so that no other run prunes this one.
    _in_use: File,
}

impl RunFolder {
    pub fn create(root: &Path) -> io::Result<Self> {
        let out = prepare(root)?;
        let id = format!("{}-{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S-%3f"), std::process::id());
        let relative = format!("{OUT}/runs/{id}");
        let path = root.join(&relative);
        // Where that fails, the earlier runs stay as they are.
        run_files::take_out_of_tree(&out.join("runs")).ok();
        run_files::create(&path)?;
        fs::create_dir_all(path.join("logs"))?;
        File::create(path.join(EMPTY_LOG))?;
        let in_use = File::open(&path)?;
        // A file system without locks loses only the guard against pruning.
        in_use.try_lock().ok();
        Ok(Self { id, relative, path, out, _in_use: in_use })
    }

    pub fn empty_log(&self) -> String {
        format!("{}/{EMPTY_LOG}", self.relative)
    }

    /// Writes the record, makes it the newest, and prunes old runs.
    pub fn save(&self, run: &Run) -> io::Result<()> {
        write_atomically(&self.path.join("run.json"), |file| Ok(serde_json::to_writer(file, run)?))?;
        // CI collects its artifacts from the working tree, and not every system follows a link.
        if std::env::var_os("CI").is_some_and(|value| !value.is_empty() && value != "false") {
            run_files::bring_into_tree(&self.out.join("runs"), &self.path)?;
        }
        fs::create_dir_all(self.out.join("last"))?;
        os::replace_link(&self.out.join("latest"), &format!("runs/{}", self.id))?;
        os::replace_link(
            &self.out.join("last").join(file_name(&run.pipeline)),
            &format!("../runs/{}", self.id),
        )?;
        self.prune()
    }

    fn prune(&self) -> io::Result<()> {
        let list = |folder: &str| -> io::Result<Vec<PathBuf>> {
            Ok(fs::read_dir(self.out.join(folder))?.flatten().map(|entry| entry.path()).collect())
        };
        let mut runs = list("runs")?;
        runs.sort();
        let newest: Vec<PathBuf> = list("last")?.iter().filter_map(|link| fs::read_link(link).ok()).collect();
        for old in &runs[..runs.len().saturating_sub(KEPT_RUNS)] {
            let wanted = newest.iter().any(|target| target.file_name() == old.file_name());
            let is_in_use = File::open(old).is_ok_and(|folder| folder.try_lock().is_err());
            if !wanted && !is_in_use {
                // Another run may be deleting it too.
                fs::remove_dir_all(old).ok();
            }
        }
        run_files::remove_unlinked(&self.out.join("runs"));
        Ok(())
    }
}

/// A safe file name for an id, distinct for distinct ids.
pub fn file_name(id: &str) -> String {
    let harmless = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
    if id.len() <= 80 && id.chars().all(harmless) {
        return id.to_owned();
    }
    let readable: String =
        id.to_lowercase().chars().take(60).map(|c| if harmless(c) { c } else { '-' }).collect();
    format!("{}.{}", readable.trim_end_matches('-'), &text::digest([id])[..8])
}

/// The record of the newest run of a pipeline.
pub fn last_of(root: &Path, pipeline: &str) -> PathBuf {
    root.join(OUT).join("last").join(file_name(pipeline)).join("run.json")
}

/// The record that `which` names: a file, a run's folder or id, or a pipeline's newest run.
pub fn locate(root: &Path, which: &str) -> Option<PathBuf> {
    let out = root.join(OUT);
    let folders = [PathBuf::from(which), out.join(which), out.join("runs").join(which)];
    let records = folders.iter().map(|folder| folder.join("run.json"));
    [PathBuf::from(which)]
        .into_iter()
        .chain(records)
        .chain([last_of(root, which)])
        .find(|path| path.is_file())
}

#[derive(Debug, thiserror::Error)]
#[error("{} is not a readable run record: {cause}", path.display())]
pub struct LoadError {
    path: PathBuf,
    cause: Unreadable,
}

#[derive(Debug, thiserror::Error)]
enum Unreadable {
    #[error(transparent)]
    File(#[from] io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("a newer gate wrote it, in format {0}")]
    Newer(u32),
}

/// Reads a record, or just the fields that `T` has.
pub fn load<T: DeserializeOwned>(path: &Path) -> Result<T, LoadError> {
    #[derive(Deserialize)]
    struct Head {
        schema_version: u32,
    }
    let read = || {
        let json = text::read(path, 2048 * text::MIB)?;
        let head: Head = serde_json::from_str(&json)?;
        if head.schema_version > SCHEMA_VERSION {
            return Err(Unreadable::Newer(head.schema_version));
        }
        Ok(serde_json::from_str(&json)?)
    };
    read().map_err(|cause| LoadError { path: path.to_owned(), cause })
}

/// Every record that is kept, oldest first.
pub fn all(root: &Path) -> Vec<PathBuf> {
    let folders = fs::read_dir(root.join(OUT).join("runs")).into_iter().flatten().flatten();
    let mut records: Vec<PathBuf> = folders.map(|folder| folder.path().join("run.json")).collect();
    // A link leads nowhere once gate's cache has been cleared.
    records.retain(|record| record.parent().is_some_and(Path::exists));
    records.sort();
    records
}
