//! One repository, and what has been looked up about it.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use jiff::Timestamp;

use super::digest::{Digest, Digests, Survey, written_at};
use super::error::RepoError;
use super::git::Git;
use super::globs::Globs;
use super::paths::{self, is_gates_own};
use super::status::Status;
use crate::os;
use crate::os::locked;
use crate::record::store;

#[derive(Clone, Debug)]
pub struct Head {
    pub tree: String,
    pub commit: String,
    pub branch: Option<String>,
}

/// Each fact is looked up once, when it is first asked for.
#[derive(Debug)]
pub struct Repo {
    /// Git's top level, else the current folder.
    pub root: PathBuf,
    /// The working tree, which keeps the records. It is `root`, but for a workspace.
    pub home: PathBuf,
    /// For a workspace, the repository that it was made from.
    source: Option<Arc<Repo>>,
    /// For a workspace, the user's ignored files that were too large to copy.
    pub left_out: Vec<PathBuf>,
    /// When gate first looked at it.
    pub opened_at: Timestamp,
    pub(super) git: Option<Git>,
    pub(super) name: OnceLock<Result<Option<String>, RepoError>>,
    pub(super) head: OnceLock<Result<Option<Head>, RepoError>>,
    status: OnceLock<Result<Status, RepoError>>,
    files: OnceLock<Result<Vec<String>, RepoError>>,
    digests: Digests,
    first: OnceLock<Result<Arc<Survey>, RepoError>>,
    pub(super) env_files: OnceLock<Vec<PathBuf>>,
    own_writes: Mutex<BTreeSet<String>>,
}

impl Repo {
    pub fn discover(folder: &Path) -> Result<Self, RepoError> {
        let git = Git::discover(folder)?;
        let bare = Self::without_git(git.as_ref().map_or(folder, Git::top));
        Ok(Self { git, ..bare })
    }

    /// The repository whose top is this folder, whatever the environment says.
    pub fn at(root: &Path) -> Self {
        Self { git: Some(Git::of_workspace(&root.join(".git"), root)), ..Self::without_git(root) }
    }

    pub fn without_git(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            home: root.to_owned(),
            source: None,
            left_out: Vec::new(),
            git: None,
            name: OnceLock::new(),
            head: OnceLock::new(),
            status: OnceLock::new(),
            files: OnceLock::new(),
            digests: Digests::new(root),
            first: OnceLock::new(),
            env_files: OnceLock::new(),
            own_writes: Mutex::default(),
            opened_at: Timestamp::now(),
        }
    }

    pub fn in_workspace(root: &Path, git: Option<Git>, source: &Arc<Self>) -> Self {
        Self { git, home: source.home.clone(), source: Some(source.clone()), ..Self::without_git(root) }
    }

    /// Whether this is a workspace's tree.
    pub fn is_checkout(&self) -> bool {
        self.source.is_some()
    }

    /// The user's own repository: this one, or the one behind a workspace.
    pub fn user(&self) -> &Self {
        self.source.as_deref().map_or(self, Self::user)
    }

    pub fn git(&self) -> Option<&Git> {
        self.git.as_ref()
    }

    /// The id of the commit that a name stands for.
    pub fn commit_named(&self, name: &str) -> Result<Option<String>, RepoError> {
        self.git.as_ref().map_or(Ok(None), |git| git.commit(name))
    }

    /// A line for each branch, tag, stash and worktree.
    pub fn references(&self) -> Result<Vec<String>, RepoError> {
        let Some(git) = &self.git else { return Ok(Vec::new()) };
        let format = "--format=%(refname) at %(objectname:short)";
        let refs = git.text(&["for-each-ref", format, "refs/heads", "refs/tags"])?;
        let stashes = git.text(&["stash", "list", "--format=stash %H"])?;
        let mut lines: Vec<String> = refs.lines().chain(stashes.lines()).map(str::to_owned).collect();
        for worktree in git.text(&["worktree", "list", "--porcelain"])?.split("\n\n") {
            lines.push(worktree.replace('\n', ", "));
        }
        Ok(lines)
    }

    /// Starts to look up what every run needs, so that it is there once the pipeline is loaded.
    pub fn look_ahead(self: &Arc<Self>) {
        let (first, second) = (self.clone(), self.clone());
        std::thread::spawn(move || _ = first.status());
        std::thread::spawn(move || {
            _ = (second.head(), second.name());
            second.digests.load();
        });
    }

    /// The state of the index and the working tree when it was first asked for.
    pub fn status(&self) -> Result<&Status, RepoError> {
        let read = || self.git.as_ref().map_or_else(|| Ok(Status::default()), Status::read);
        self.status.get_or_init(read).as_ref().map_err(Clone::clone)
    }

    /// Every file that exists and is not ignored, sorted.
    pub fn files(&self) -> Result<&[String], RepoError> {
        let list = || {
            let mut files = match self.git {
                Some(_) => self.status()?.existing(&self.root),
                None => walk(&self.root)?,
            };
            files.sort_unstable();
            files.dedup();
            Ok(files)
        };
        self.files.get_or_init(list).as_deref().map_err(Clone::clone)
    }

    /// Whether a file of the tree is a link. The disk is asked only where git's answer leaves room for one.
    pub fn is_link(&self, file: &str) -> bool {
        let may_be = |status: &Status| {
            [&status.links, &status.unstaged, &status.untracked].iter().any(|files| files.contains(file))
        };
        (self.git.is_none() || self.status().map_or(true, may_be)) && self.root.join(file).is_symlink()
    }

    /// Whether a tool may write to `path` without showing up in `git status`.
    pub fn ignores(&self, path: &str) -> Result<bool, RepoError> {
        self.git
            .as_ref()
            .map_or(Ok(true), |git| Ok(git.ask(&["check-ignore", "--quiet", "--", path])?.is_some()))
    }

    /// A glob for each of the paths that lies in the tree.
    pub fn globs_for<'a>(&self, given: impl IntoIterator<Item = &'a PathBuf>) -> Vec<String> {
        let whole = given
            .into_iter()
            .filter_map(|path| Some(paths::join("", std::path::absolute(path).ok()?.to_str()?)));
        whole
            .filter_map(|path| {
                Some(format!("/{}", globset::escape(paths::within(self.root.to_str()?, &path)?)))
            })
            .collect()
    }

    /// The files that git ignores, and the folders that hold nothing else.
    pub fn ignored(&self) -> Result<Vec<String>, RepoError> {
        self.git.as_ref().map_or(Ok(Vec::new()), |git| {
            git.fields(&["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"])
        })
    }

    /// The files whose content no commit holds, sorted. Without git, that is all of them.
    pub fn uncommitted(&self) -> Result<Vec<String>, RepoError> {
        if self.git.is_none() {
            return Ok(self.files()?.to_vec());
        }
        let status = self.status()?;
        let files: BTreeSet<&String> =
            status.uncommitted().filter(|path| !status.submodules.contains(*path)).collect();
        Ok(files.into_iter().cloned().collect())
    }

    /// The files that git tracks at this moment.
    pub fn tracked_now(&self) -> Result<Vec<String>, RepoError> {
        self.git.as_ref().map_or(Ok(Vec::new()), |git| git.listing(&[]))
    }

    /// Writes those of some files that the index has into a folder, as a checkout would.
    pub fn copy_from_index<'a>(&self, files: impl Iterator<Item = &'a str>, folder: &Path) {
        let names: String = files.map(|file| format!("{file}\0")).collect();
        let prefix = format!("--prefix={}/", folder.display());
        // git fails for a file that it does not have, after it has written the others.
        self.git
            .iter()
            .for_each(|git| _ = git.bytes(&["checkout-index", "-z", "--stdin", &prefix], names.as_bytes()));
    }

    /// Whether a commit, checkout, reset or stash has happened since gate first looked.
    pub fn has_head_moved(&self) -> Result<bool, RepoError> {
        let Some(git) = &self.git else { return Ok(false) };
        let log = self.root.join(git.text(&["rev-parse", "--git-path", "logs/HEAD"])?);
        let written = log.metadata().ok().and_then(|facts| written_at(os::write_stamp(&facts)));
        Ok(written.is_some_and(|written| written > self.opened_at))
    }

    /// Writes a file that the user asked gate for, such as a baseline. That is no edit in mid-run.
    pub fn write_own(
        &self,
        file: &str,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        locked(&self.own_writes).insert(file.to_owned());
        store::write_atomically(&self.root.join(file), write)
    }

    pub fn is_own_write(&self, file: &str) -> bool {
        locked(&self.own_writes).contains(file)
    }

    /// Of a plain file that has just been seen to have this [`os::write_stamp`].
    pub fn digest_of_file(&self, path: &Path, written: [i64; 4]) -> Digest {
        self.digests.of_file(path, written)
    }

    /// What a survey found for a plain file, if that has not changed since an earlier run.
    pub fn stable_digest(&self, survey: &Survey, file: &str) -> Option<Digest> {
        self.digests.stable(survey, file)
    }

    /// Whether git tracked the file when gate first asked. If unsure, it did.
    pub fn tracks(&self, file: &str) -> bool {
        let is_listed = self.files().map_or(true, |files| paths::has(files, file));
        is_listed && self.status().map_or(true, |status| status.tracked.iter().any(|known| known == file))
    }

    /// Some sorted files as they are now, without those that are gone.
    pub fn survey_of(&self, files: Vec<String>) -> Survey {
        self.digests.survey(files)
    }

    /// The tree as the run found it.
    pub fn survey(&self) -> Result<Arc<Survey>, RepoError> {
        let take = || Ok(Arc::new(self.survey_of(self.files()?.to_vec())));
        self.first.get_or_init(take).clone()
    }

    /// The tree as it is now.
    pub fn survey_again(&self) -> Result<Survey, RepoError> {
        let Some(git) = &self.git else { return walk(&self.root).map(|files| self.survey_of(files)) };
        // git looks for new files while those that it knows are read.
        let (tracked, others) = std::thread::scope(|threads| {
            let others = threads.spawn(|| git.listing(&["--others", "--exclude-standard"]));
            self.digests.load();
            let tracked = git.listing(&[]).map(|files| self.survey_of(files));
            (tracked, others.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        Ok(tracked?.with(self.survey_of(others?)))
    }

    /// Saves the next run from reading the files again.
    pub fn keep_digests(&self) {
        self.digests.keep(self.first.get().and_then(|first| first.as_deref().ok()));
    }

    /// Names the files that git does not ignore, but for some. It is the same before and after they are committed.
    pub fn tree_digest(&self, except: &[String]) -> Result<Option<String>, RepoError> {
        let globs = Globs::new(except)?;
        if self.git.is_none() {
            return Ok(None);
        }
        let [content, _] = self.survey()?.sum(&format!("{except:?}"), &|file| !globs.matches(file));
        Ok(Some(content.to_hex().to_string()))
    }
}

fn walk(root: &Path) -> Result<Vec<String>, RepoError> {
    let mut files = Vec::new();
    for entry in
        ignore::WalkBuilder::new(root).standard_filters(false).git_ignore(true).require_git(false).build()
    {
        let entry = entry.map_err(|error| RepoError::Files(format!("cannot list the files: {error}")))?;
        if let (Ok(path), false) = (entry.path().strip_prefix(root), entry.path().is_dir()) {
            files.push(path.to_string_lossy().into_owned());
        }
    }
    files.retain(|path| !is_gates_own(path) && !path.split('/').any(|part| part == ".git"));
    files.sort_unstable();
    Ok(files)
}
