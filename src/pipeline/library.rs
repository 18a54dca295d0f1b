//! Where a repository's own pipelines and its packs are read from.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

use indexmap::IndexMap;

use crate::os::locked;
use crate::packs::{Lock, Pin};
use crate::record::PackVersion;
use crate::repo::{Repo, RepoError, paths, plain_name};
use crate::text;

/// The policies that this process has fetched, by URL and revision, so that a branch which moves cannot change one within a run.
static FETCHED: LazyLock<Mutex<IndexMap<String, Pin>>> = LazyLock::new(Mutex::default);

#[derive(Clone, Debug)]
pub struct Library {
    /// The folder that holds `.gate/`: the repository's root, or a copy of another commit.
    pub root: PathBuf,
    /// The working tree, which is `root` but for such a copy.
    working_tree: PathBuf,
    /// In place of the lock file.
    lock: Option<Lock>,
    opened: RefCell<IndexMap<String, (PathBuf, PackVersion)>>,
    /// Merged before the pipeline, as if that extended it first.
    pub(super) first: Option<&'static str>,
    pub(super) copy: Option<Arc<tempfile::TempDir>>,
    /// A file that breaks a lock blocks the run, and does not keep it from starting.
    pub reports_broken_lock: bool,
}

/// Whether a file may declare checks.
pub fn is_declaration(path: &str) -> bool {
    let name = paths::name(path).to_lowercase();
    let known = [
        "package.json",
        "composer.json",
        "turbo.json",
        "nx.json",
        "tox.ini",
        "setup.cfg",
        "makefile",
        "justfile",
    ];
    known.contains(&name.as_str())
        || [".yml", ".yaml", ".sh", ".mk"].iter().any(|ending| name.ends_with(ending))
        || name.starts_with(".lintstagedrc")
        || [".husky/", "scripts/", "script/", "ci/", ".ci/"].iter().any(|folder| path.starts_with(folder))
}

impl Library {
    pub fn at(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            working_tree: root.to_owned(),
            lock: None,
            opened: RefCell::default(),
            first: None,
            copy: None,
            reports_broken_lock: false,
        }
    }

    /// A path from the command line leads into the checkout, where that is what is judged.
    pub fn of(repo: &Repo) -> Self {
        Self { working_tree: repo.home.clone(), ..Self::at(&repo.root) }
    }

    /// As a commit has it, so that a change is judged by the rules that it found.
    pub fn of_commit(repo: &Repo, name: &str) -> Result<Self, super::Diagnostics> {
        let export = |wanted: &dyn Fn(&str) -> bool| {
            repo.export(name, wanted).map_err(|error| format!("`--policy-from`: {error}"))
        };
        let lock = Lock::read(export(&|path| path == crate::packs::LOCK)?.path())?;
        let in_pack = |path: &str| {
            lock.packs.values().any(|pin| paths::within(&paths::join("", &pin.url), path).is_some())
        };
        let copy = export(&|path| {
            text::re!(r"^\.gate/|\.(toml|j2)$|(^|/)registry\.json$|flaky[^/]*\.json$").is_match(path)
                || in_pack(path)
                || is_declaration(path)
        })?;
        let root = copy.path().canonicalize().map_err(|error| error.to_string())?;
        Ok(Self { root, copy: Some(Arc::new(copy)), ..Self::at(&repo.root) })
    }

    pub fn beneath(self, name: &'static str) -> Self {
        Self { first: Some(name), ..self }
    }

    pub fn with_lock(&self, lock: Lock) -> Self {
        Self { lock: Some(lock), opened: RefCell::default(), ..self.clone() }
    }

    /// The name by which exceptions know the repository.
    pub(super) fn repository(&self) -> Result<Option<String>, RepoError> {
        Repo::discover(&self.working_tree)?.name()
    }

    /// The packs that have been read.
    pub(super) fn packs(&self) -> Vec<PackVersion> {
        self.opened.borrow().values().map(|(_, version)| version.clone()).collect()
    }

    /// A path from the command line, in the copy if it lies in the working tree.
    pub(super) fn given(&self, path: &str) -> PathBuf {
        let whole = std::env::current_dir()
            .map(|here| paths::join(&here.to_string_lossy(), path))
            .unwrap_or_default();
        paths::within(&self.working_tree.to_string_lossy(), &whole)
            .map_or_else(|| path.into(), |inner| self.root.join(inner))
    }

    fn read_lock(&self, root: &Path) -> Result<Lock, Miss> {
        self.lock.clone().map_or_else(|| Lock::read(root), Ok).map_err(|fault| (fault.to_string(), None))
    }

    /// Fetches a policy that is written as `URL#REV:NAME`, and gives it as `PACK:NAME`. Any other stays as it is.
    /// It takes the place of the repository's own pin of that URL.
    pub(super) fn fetch_policy(&self, given: &str) -> Result<String, Miss> {
        let form = || {
            let help = "write it as URL#REV:NAME, such as https://example.com/acme/pack.git#main:release";
            ("a policy's URL needs a revision and a file's name".to_owned(), Some(help.to_owned()))
        };
        let Some((url, rest)) = given.rsplit_once('#') else {
            return if given.contains("://") || given.starts_with("git@") {
                Err(form())
            } else {
                Ok(given.to_owned())
            };
        };
        let (rev, file) =
            rest.split_once(':').filter(|(rev, file)| ![url, rev, file].contains(&"")).ok_or_else(form)?;
        let name = name_for(url, &self.read_lock(&self.root)?);

        let miss = |fault: crate::packs::PackError| {
            (fault.to_string().replace(url, &crate::packs::without_credentials(url)), None)
        };
        let mut fetched = locked(&FETCHED);
        let pin = match fetched.entry(format!("{url}#{rev}")) {
            indexmap::map::Entry::Occupied(known) => known.into_mut(),
            indexmap::map::Entry::Vacant(new) => {
                new.insert(Pin::new(&name, url, Some(rev), &self.working_tree).map_err(miss)?)
            }
        };
        let folder = pin.open(&name, &self.working_tree).map_err(miss)?;
        self.opened.borrow_mut().insert(name.clone(), (folder, pin.version(&name)));
        Ok(format!("{name}:{file}"))
    }

    pub(super) fn pack(&self, name: &str) -> Result<PathBuf, Miss> {
        if let Some((folder, _)) = self.opened.borrow().get(name) {
            return Ok(folder.clone());
        }
        let mut lock = self.read_lock(&self.root)?;
        // The change that adds a pack has no base that pins it.
        if !lock.packs.contains_key(name) && self.copy.is_some() {
            lock = self.read_lock(&self.working_tree)?;
        }
        let help = if lock.packs.is_empty() {
            format!("add it with `gate pack add {name} URL`; `gate:NAME` names a built-in pipeline")
        } else {
            text::suggest(name, lock.packs.keys())
        };
        let pin = lock.packs.get(name).ok_or_else(|| (format!("there is no pack `{name}`"), Some(help)))?;
        let from = if self.root.join(&pin.url).exists() { &self.root } else { &self.working_tree };
        let folder = pin.open(name, from).map_err(|fault| (fault.to_string(), None))?;
        self.opened.borrow_mut().insert(name.to_owned(), (folder.clone(), pin.version(name)));
        Ok(folder)
    }
}

/// The name that the lock file has for a URL, or else the URL's last part.
fn name_for(url: &str, lock: &Lock) -> String {
    let place = plain_name(url);
    if let Some((name, _)) = lock.packs.iter().find(|(_, pin)| plain_name(&pin.url) == place) {
        return name.clone();
    }
    let mut name = paths::name(&place).replace(['.', ':'], "-");
    while name.is_empty() || name == "gate" || lock.packs.contains_key(&name) {
        name += "-policy";
    }
    name
}

/// What went wrong, and what to do.
pub type Miss = (String, Option<String>);
