//! Hears of changes in the tree. Folders are watched one by one, which leaves out those that git ignores.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use notify::{ErrorKind, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::record::store::OUT;
use crate::repo::{Repo, paths};

#[derive(Debug, thiserror::Error)]
#[error("cannot watch the files: {0}")]
pub struct WatchError(#[from] notify::Error);

pub struct Folders {
    watcher: RecommendedWatcher,
    events: UnboundedReceiver<PathBuf>,
    watched: HashSet<PathBuf>,
    /// The paths of events, any of which may be a folder that has come or gone.
    news: BTreeSet<PathBuf>,
}

impl Folders {
    pub fn new(repo: &Repo) -> Result<Self, WatchError> {
        let (sender, events) = unbounded_channel();
        let root = repo.root.clone();
        let hear = move |event: notify::Result<notify::Event>| {
            let paths = match event {
                Ok(event) if event.kind.is_access() => Vec::new(),
                Ok(event) if !event.need_rescan() => event.paths,
                // Events were lost, so anything may have changed.
                _ => vec![root.clone()],
            };
            paths.into_iter().for_each(|path| _ = sender.send(path));
        };
        let news = BTreeSet::from([repo.root.clone()]);
        Ok(Self { watcher: notify::recommended_watcher(hear)?, events, watched: HashSet::new(), news })
    }

    /// Waits until something has happened, and then a moment for further changes.
    pub async fn next_change(&mut self, debounce: Duration) {
        self.news.extend(self.events.recv().await);
        tokio::time::sleep(debounce).await;
        self.news.extend(std::iter::from_fn(|| self.events.try_recv().ok()));
    }

    /// Watches the folders that have appeared, with those below them, although they may hold no file yet.
    pub fn follow_news(&mut self, repo: &Repo) -> Result<(), WatchError> {
        let news = std::mem::take(&mut self.news);
        // A folder of the same name may be a new one.
        self.watched.retain(|folder| !folder.ancestors().any(|above| news.contains(above)));
        let is_gates_or_gits = |path: &Path| path.ends_with(".git") || path.ends_with(OUT);
        for top in news.iter().filter(|path| path.is_dir() && !is_gates_or_gits(path)) {
            let is_ignored = || {
                *top != repo.root
                    && repo.root.join(".git").exists()
                    && repo.ignores(&top.to_string_lossy()).unwrap_or(true)
            };
            if self.watched.contains(top) || is_ignored() {
                continue;
            }
            let mut walk = ignore::WalkBuilder::new(top);
            walk.hidden(false).ignore(false).git_global(false).require_git(false).filter_entry(
                move |entry| {
                    entry.file_type().is_some_and(|kind| kind.is_dir()) && !is_gates_or_gits(entry.path())
                },
            );
            walk.build().flatten().try_for_each(|folder| self.watch(folder.into_path()))?;
        }
        Ok(())
    }

    /// Watches the folders of these files, since git may track a file in one that it ignores.
    pub fn follow_files<'a>(
        &mut self,
        repo: &Repo,
        files: impl Iterator<Item = &'a str>,
    ) -> Result<(), WatchError> {
        let folders: HashSet<&str> = files.flat_map(|file| paths::upwards(paths::parent(file))).collect();
        folders.into_iter().try_for_each(|folder| self.watch(repo.root.join(folder)))
    }

    fn watch(&mut self, folder: PathBuf) -> Result<(), WatchError> {
        if self.watched.contains(&folder) {
            return Ok(());
        }
        match self.watcher.watch(&folder, RecursiveMode::NonRecursive) {
            Ok(()) => _ = self.watched.insert(folder),
            Err(error) if matches!(error.kind, ErrorKind::MaxFilesWatch) => return Err(error.into()),
            // It has gone again, or cannot be read. Its parent tells when that changes.
            Err(_) => {}
        }
        Ok(())
    }
}
