//! A checkout of gate's own, in which the index or a commit is judged and fixes are tried. It is kept between runs.

mod files;
mod ignored;
mod mend;
mod place;
mod tracked;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use files::{fault, is_within, joined, make_folder, point, remove};
pub use files::{read, write};
pub use ignored::Carrying;
pub use mend::{Applied, Mend, into_index, into_working_tree};
pub use place::MARK;
use place::Place;
pub use tracked::Tree;

use super::error::RepoError;
use super::git::Git;
use super::paths;
use super::repository::Repo;
use crate::os;
use crate::record::store;

/// The folders of `.gate/out` that a run in the checkout shares with those in the working tree.
const SHARED: [&str; 3] = ["runs", "last", "durations"];

/// No other run can use it until this is dropped.
pub struct Checkout {
    pub repo: Arc<Repo>,
    home: Arc<Repo>,
    place: Place,
    /// The files that were copied from the working tree.
    copied: HashSet<String>,
    /// What git ignores in the working tree, and in the checkout.
    ignored: [Vec<String>; 2],
}

impl Repo {
    /// The id of the commit that a name stands for.
    pub fn commit_named(&self, name: &str) -> Result<Option<String>, RepoError> {
        self.git.as_ref().map_or(Ok(None), |git| git.commit(name))
    }

    /// Whether the working tree is just that tree.
    pub fn holds(&self, tree: &Tree) -> Result<bool, RepoError> {
        let status = self.status()?;
        Ok(match tree {
            Tree::Working => true,
            Tree::Index => status.unstaged.is_empty() && status.untracked.is_empty(),
            Tree::Commit(id) => {
                status.uncommitted().next().is_none() && self.commit_named("HEAD")?.as_ref() == Some(id)
            }
        })
    }

    pub fn is_checkout(&self) -> bool {
        self.root != self.home
    }
}

impl Checkout {
    /// Without the files that git ignores, until [`Self::carry`] brings them.
    pub fn of(home: &Arc<Repo>, tree: &Tree) -> Result<Self, RepoError> {
        let place = Place::claim(&home.root).map_err(fault)?;
        let mut checkout = Self {
            repo: Arc::new(Repo::without_git(&place.root)),
            home: home.clone(),
            place,
            copied: HashSet::new(),
            ignored: Default::default(),
        };
        std::thread::scope(|threads| {
            let at_home = threads.spawn(|| home.ignored());
            checkout.fill(tree)?;
            let repo = checkout.repo.clone();
            let here = threads.spawn(move || repo.ignored());
            checkout.tidy()?;
            checkout.ignored = [joined(at_home)?, joined(here)?];
            Ok::<(), RepoError>(())
        })?;
        Ok(checkout)
    }

    fn fill(&mut self, tree: &Tree) -> Result<(), RepoError> {
        match &self.home.git {
            Some(git) => {
                let is_sparse = !self.home.status()?.absent.is_empty();
                let root = &self.place.root;
                make_folder(root, ".git").map_err(fault)?;
                tracked::sync(git, tree, is_sparse, &root.join(".git"), root)?;
            }
            None => remove(&self.place.root).map_err(fault)?,
        }
        if *tree == Tree::Working {
            self.copy_in(&self.home.uncommitted()?)?;
        }
        self.share_records().map_err(fault)?;
        self.reopen();
        Ok(())
    }

    fn share_records(&self) -> io::Result<()> {
        let (theirs, own) = (store::prepare(&self.home.root)?, store::prepare(&self.place.root)?);
        for name in SHARED {
            fs::create_dir_all(theirs.join(name))?;
            point(&own.join(name), &theirs.join(name))?;
        }
        Ok(())
    }

    /// Forgets what was looked up.
    fn reopen(&mut self) {
        let mut repo = Repo::without_git(&self.place.root);
        repo.git = self.home.git.as_ref().map(|_| Git::at(&self.place.root));
        repo.home.clone_from(&self.home.root);
        self.repo = Arc::new(repo);
    }

    /// Removes the files that belong to no tree, such as those that an earlier run's steps wrote.
    fn tidy(&mut self) -> Result<(), RepoError> {
        let repo = self.repo.clone();
        let untracked = repo.status()?.untracked.iter();
        let strays: Vec<&String> = untracked.filter(|file| !self.copied.contains(*file)).collect();
        for file in &strays {
            remove(&repo.root.join(file)).map_err(fault)?;
            let mut folders = paths::upwards(paths::parent(file));
            folders.all(|folder| fs::remove_dir(repo.root.join(folder)).is_ok());
        }
        if !strays.is_empty() {
            self.reopen();
        }
        Ok(())
    }

    /// Makes these files what they are in the working tree, byte for byte.
    pub fn copy_in(&mut self, files: &[String]) -> Result<(), RepoError> {
        for file in files {
            let (from, to) = (self.home.root.join(file), self.place.root.join(file));
            let facts = from.symlink_metadata().ok().filter(|facts| !facts.is_dir());
            let copy = || match facts {
                None if is_within(&self.place.root, file) && !to.is_dir() => remove(&to),
                None => Ok(()),
                Some(facts) => {
                    make_folder(&self.place.root, paths::parent(file))?;
                    remove(&to)?;
                    match facts.is_symlink() {
                        true => os::link(&to, &from.read_link()?),
                        // macOS keeps a copy's time, by which a build would take it for unchanged.
                        false => fs::copy(&from, &to)
                            .and_then(|_| File::open(&to)?.set_modified(SystemTime::now())),
                    }
                }
            };
            copy().map_err(|error| RepoError::Files(format!("cannot copy {file}: {error}")))?;
            self.copied.insert(file.clone());
        }
        Ok(())
    }

    /// Brings in what git ignores: installed packages, generated code, `.env` files.
    pub fn carry(&mut self, carrying: &Carrying, private: &[String]) -> Result<(), RepoError> {
        if ignored::carry(&self.repo, &self.ignored, carrying, private)? {
            // What the working tree ignores, this tree may not.
            self.reopen();
            self.tidy()?;
        }
        Ok(())
    }

    /// A folder beside the checkout, for files of gate's own.
    pub fn helpers(&self) -> PathBuf {
        self.place.folder.join(".helpers")
    }
}
