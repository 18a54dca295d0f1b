//! Workspaces: copies of a tree in gate's cache, in which commands run without touching the user's files.
//!
//! Opening one has two halves. The first brings in the sources and builds their git repository. The second, which
//! follows the pipeline's settings, brings in packages and ignored files and removes what earlier commands left.

mod furnish;
mod history;
mod ignored;
mod ledger;
mod mirror;
mod neighbours;
mod packages;
mod pool;
mod relocation;
mod settings;
mod sources;
mod sweep;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use furnish::{Furnished, Furnisher};
use history::{Edits, History, View};
use ignored::Selection;
use ledger::Ledger;
use mirror::{Mirror, Wanted};
use pool::Slot;
use relocation::Relocation;
pub use settings::Carrying;
use settings::Rules;
use sources::Sources;

use crate::observe::Touched;
use crate::os::locked;
use crate::process::Redirect;
use crate::record::store;
use crate::repo::globs::Globs;
use crate::repo::{Repo, RepoError, files, paths};

const HOME: &str = "home";
pub const TEMP: &str = "tmp";
const KEPT: &str = "kept";
/// In the state folder: the last run was seen to leave the copies of packages alone.
const PACKAGES_UNWRITTEN: &str = "packages-unwritten";
/// The folders of `.gate/out` that a run in a workspace shares with those in the working tree.
const SHARED_RECORDS: [&str; 3] = ["runs", "last", "durations"];

/// What a workspace holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tree {
    Working,
    Index,
    /// By its id.
    Commit(String),
}

impl Tree {
    /// Whether the working tree is just this tree.
    pub fn is_checked_out(&self, repo: &Repo) -> Result<bool, RepoError> {
        let status = repo.status()?;
        Ok(match self {
            Self::Working => true,
            Self::Index => status.unstaged.is_empty() && status.untracked.is_empty(),
            Self::Commit(id) => {
                status.uncommitted().next().is_none() && repo.commit_named("HEAD")?.as_ref() == Some(id)
            }
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packages {
    /// The job installs its own, and what it installed earlier survives.
    None,
    CopyOfUsers,
}

/// No other run can use it until it is dropped.
pub struct Workspace {
    source: Arc<Repo>,
    repo: Arc<Repo>,
    sources: Wanted,
    /// Each submodule's comes before that of the repository that holds it.
    histories: Vec<History>,
    furnished: Furnished,
    has_written: bool,
    /// Paths in the tree that are gate's own.
    own: Vec<PathBuf>,
    /// `None` until a command has been reported.
    packages_unwritten: Mutex<Option<bool>>,
    _redirect: Option<Arc<Redirect>>,
    slot: Slot,
}

fn fault(error: io::Error) -> RepoError {
    RepoError::Files(format!("cannot prepare a workspace: {error}"))
}

impl Workspace {
    /// `source` is the repository being judged, which may itself be a workspace. `key` names the job, so that it gets its
    /// own warm workspace back. `base` is the names and commit of the change's base. `copy` are globs for ignored files.
    pub fn for_sandbox(
        source: &Arc<Repo>,
        key: &str,
        tree: &Tree,
        base: Option<(&[String], &str)>,
        packages: Packages,
        copy: &[String],
        carrying: &Carrying,
    ) -> Result<Self, RepoError> {
        let head = source.user().head()?;
        let is_users_head = !matches!(tree, Tree::Commit(_))
            && source.head()?.map(|own| own.commit) == head.as_ref().map(|head| head.commit.clone());
        let branch = head.and_then(|head| head.branch).filter(|_| is_users_head);
        let view = View::AsCi { branch: branch.as_deref(), base };
        let key = format!("sandbox {packages:?} {key}");
        let mut workspace = Self::with_sources(source, &key, tree, view, &carrying.packages)?;
        let globs = Globs::new(copy)?;
        let selection = if copy.is_empty() { Selection::Nothing } else { Selection::Matching(&globs) };
        workspace.furnish(carrying, packages, selection, false)?;
        Ok(workspace)
    }

    /// For known tools and the team's own steps. They get the user's packages, and the ignored files that `only` names,
    /// or all of them.
    pub fn for_tools(
        source: &Arc<Repo>,
        key: &str,
        tree: &Tree,
        only: Option<&[String]>,
        carrying: &Carrying,
    ) -> Result<Self, RepoError> {
        let mut workspace = Self::with_sources(source, key, tree, View::AsUser, &carrying.packages)?;
        workspace.furnish_for_tools(only, carrying)?;
        Ok(workspace)
    }

    /// For a whole run, whose pipeline is read from the tree. [`Self::furnish_for_tools`] must follow.
    pub fn for_run(source: &Arc<Repo>, tree: &Tree) -> Result<Self, RepoError> {
        let mut workspace = Self::with_sources(source, "run", tree, View::AsUser, &[])?;
        workspace.share_records().map_err(fault)?;
        Ok(workspace)
    }

    pub fn furnish_for_tools(
        &mut self,
        only: Option<&[String]>,
        carrying: &Carrying,
    ) -> Result<(), RepoError> {
        let globs = only.map(Globs::new).transpose()?;
        let selection = globs.as_deref().map_or(Selection::All, Selection::Matching);
        self.furnish(carrying, Packages::CopyOfUsers, selection, true)?;
        let redirect = Redirect {
            working_tree: self.source.home.clone(),
            source: self.source.root.clone(),
            workspace: self.slot.root.clone(),
            helpers: self.slot.state.join("helpers"),
            env: carrying.env.clone().into_iter().collect(),
        };
        self._redirect = Some(redirect.install().map_err(fault)?);
        Ok(())
    }

    fn with_sources(
        source: &Arc<Repo>,
        key: &str,
        tree: &Tree,
        view: View,
        packages: &[String],
    ) -> Result<Self, RepoError> {
        let slot = Slot::claim(&source.home, key).map_err(fault)?;
        let relocation = relocation_to(&slot, source);
        let ledger_file = slot.state.join("sources");
        let ledger = Ledger::load(&ledger_file);
        let mirror = Mirror::new(&slot.root, &ledger_file, &ledger);
        let mut sources = Sources {
            source,
            mirror: &mirror,
            relocation: &relocation,
            state: &slot.state,
            packages,
            wanted: Wanted::default(),
            histories: Vec::new(),
        };
        files::remove(&Sources::scratch(&slot.state)).map_err(fault)?;
        sources.collect(tree)?;
        let Sources { wanted, histories, .. } = sources;
        let has_written = mirror.update(&wanted, &relocation).map_err(fault)?;
        files::remove(&Sources::scratch(&slot.state)).map_err(fault)?;

        let own = histories.iter().map(|history| Path::new(&history.folder).join(".git")).collect();
        let mut workspace = Self {
            source: source.clone(),
            repo: source.clone(),
            sources: wanted,
            histories,
            furnished: Furnished::default(),
            has_written,
            own,
            packages_unwritten: Mutex::default(),
            _redirect: None,
            slot,
        };
        workspace.build_histories(tree, view)?;
        workspace.reopen();
        Ok(workspace)
    }

    fn build_histories(&self, tree: &Tree, view: View) -> Result<(), RepoError> {
        let is_working_tree = *tree == Tree::Working && !self.histories.is_empty();
        let mut uncommitted = if is_working_tree { self.source.uncommitted()? } else { Vec::new() };
        let mut submodules: Vec<(String, String)> = Vec::new();
        for history in &self.histories {
            let inner = |path: &str| paths::within(&history.folder, path).map(str::to_owned);
            let mut edits = Edits::default();
            for file in uncommitted.extract_if(.., |file| inner(file).is_some()) {
                let is_present = self.sources.get(Path::new(&file)).is_some_and(|item| !item.is_folder());
                let list = if is_present { &mut edits.present } else { &mut edits.removed };
                list.extend(inner(&file));
            }
            for (folder, commit) in submodules.extract_if(.., |(folder, _)| inner(folder).is_some()) {
                edits.submodules.extend(inner(&folder).map(|folder| (folder, commit)));
            }
            edits.submodules.sort();
            let view = match view {
                View::AsCi { .. } if !history.folder.is_empty() => View::AsCi { branch: None, base: None },
                view => view,
            };
            if let Some(head) = history.build(&self.slot.root, view, &edits, self.has_written)? {
                submodules.push((history.folder.clone(), head));
            }
        }
        Ok(())
    }

    fn furnish(
        &mut self,
        carrying: &Carrying,
        packages: Packages,
        selection: Selection,
        with_neighbours: bool,
    ) -> Result<(), RepoError> {
        self.reset_folder().map_err(fault)?;
        let furnisher = Furnisher {
            slot: &self.slot,
            user: self.source.user(),
            rules: Rules::new(carrying)?,
            are_copies_unwritten: fs::remove_file(self.slot.state.join(PACKAGES_UNWRITTEN)).is_ok(),
            packages,
            relocation: relocation_to(&self.slot, &self.source),
            furnished: Furnished::default(),
        };
        self.furnished = furnisher.run(&self.sources, &self.own, selection, with_neighbours)?;
        self.furnished.extras.retain(|path| !self.own.contains(path));
        self.furnished.extras.sort();
        for history in &self.histories {
            history.publish(&self.slot.root, &self.furnished.extras).map_err(fault)?;
        }
        if self.has_written || self.furnished.has_written {
            mirror::wait_for_next_tick(&self.slot.state).map_err(fault)?;
        }
        self.reopen();
        Ok(())
    }

    fn reset_folder(&self) -> io::Result<()> {
        let folder = self.folder();
        let lasting = ["top", KEPT, furnish::ENVIRONMENTS].map(|name| folder.join(name));
        furnish::remove_others(folder, &lasting)?;
        for name in [HOME, TEMP, KEPT] {
            files::ensure_folder(&folder.join(name))?;
        }
        Ok(())
    }

    fn share_records(&mut self) -> io::Result<()> {
        let theirs = store::prepare(&self.source.home)?;
        files::make_folder(self.root(), store::OUT)?;
        let own = store::prepare(self.root())?;
        for name in SHARED_RECORDS {
            fs::create_dir_all(theirs.join(name))?;
            files::point(&own.join(name), &theirs.join(name))?;
        }
        self.own.push(store::OUT.into());
        Ok(())
    }

    /// Forgets what was looked up about the tree.
    fn reopen(&mut self) {
        let git = self.histories.last().map(|history| history.git(&self.slot.root));
        let mut repo = Repo::in_workspace(&self.slot.root, git, &self.source);
        repo.left_out.clone_from(&self.furnished.too_large);
        self.repo = Arc::new(repo);
    }

    /// The tree.
    pub fn root(&self) -> &Path {
        &self.slot.root
    }

    /// Holds the tree, `home`, `temp` and `kept`. Nothing in it is trusted when the workspace is opened again.
    pub fn folder(&self) -> &Path {
        &self.slot.folder
    }

    /// Empty when the workspace is opened.
    pub fn home(&self) -> PathBuf {
        self.folder().join(HOME)
    }

    /// Empty when the workspace is opened.
    pub fn temp(&self) -> PathBuf {
        self.folder().join(TEMP)
    }

    /// Lies outside the tree, and survives between runs.
    pub fn kept(&self) -> PathBuf {
        self.folder().join(KEPT)
    }

    /// What the workspace refers to outside its folder: git's objects, and shared stores of packages.
    pub fn readable(&self) -> Vec<PathBuf> {
        let objects = self.histories.iter().flat_map(History::borrowed);
        objects.chain(self.furnished.stores.iter().cloned()).collect()
    }

    /// The copies of the user's virtual environments, each with its project's folder from the root.
    pub fn virtual_environments(&self) -> Vec<(String, PathBuf)> {
        self.furnished.environments.clone()
    }

    pub fn repo(&self) -> Arc<Repo> {
        self.repo.clone()
    }

    /// The user's ignored files that were copied in, not counting packages.
    pub fn ignored_files(&self) -> &[PathBuf] {
        &self.furnished.copied
    }

    /// Tells what a command touched, or `None` if it was not observed completely. Call it for every command or for none.
    ///
    /// If no command wrote to the copies of packages, the next run need not look at each of their files.
    pub fn record_writes(&self, touched: Option<&[Touched]>) {
        let is_harmless =
            |one: &Touched| !one.uses.has_written || !self.furnished.is_package_file(one.path.as_ref());
        let left_packages_alone = touched.is_some_and(|touched| touched.iter().all(is_harmless));
        let mut so_far = locked(&self.packages_unwritten);
        *so_far = Some(so_far.unwrap_or(true) && left_packages_alone);
    }

    /// Ends what commands left running in it. It must have been furnished for tools.
    pub fn end_processes(&self) {
        self.slot.end_processes();
    }

    /// Leaves the workspace as it is for the user to look at, until the pool needs the room.
    pub fn preserve(&self) -> Result<(), RepoError> {
        self.slot.preserve().map_err(fault)
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        if self.packages_unwritten.get_mut().is_ok_and(|unwritten| *unwritten == Some(true)) {
            fs::write(self.slot.state.join(PACKAGES_UNWRITTEN), "").ok();
        }
    }
}

fn relocation_to(slot: &Slot, source: &Repo) -> Relocation {
    let pairs = [(&slot.folder, &slot.folder), (&source.root, &slot.root), (&source.home, &slot.root)];
    Relocation(pairs.map(|(original, copy)| (original.clone(), copy.clone())).into())
}
