//! The state of each input as a digest, looked up once between two commands.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use super::input::Input;
use super::scratch::ScratchTest;
use crate::observe::{self, Found, Listing};
use crate::os::locked;
use crate::repo::globs::{GlobError, Globs};
use crate::repo::{Digest, Repo, RepoError, Survey, paths};
use crate::text;

/// Stands for the root, so that worktrees and clones share results.
pub const ROOT: &str = "\u{1}root";
/// A larger file counts by its size and change time.
const LARGEST_READ: i64 = 512 * text::MIB as i64;
/// And so do the files that git ignores, past this many of them or that many bytes.
const MOST_IGNORED_READ: usize = 20_000;
const MOST_WALKED: usize = 2_000_000;

#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error(transparent)]
    Repo(#[from] RepoError),
    #[error(transparent)]
    Glob(#[from] GlobError),
    #[error("{0} holds over {MOST_WALKED} files; see `cache.ignored_except`")]
    TooMany(String),
}

type Memo<K, V> = Mutex<HashMap<K, V>>;

fn digest(words: impl AsRef<[u8]>) -> Digest {
    *blake3::hash(words.as_ref()).as_bytes()
}

pub struct States {
    repo: Arc<Repo>,
    /// With no link in it, as the kernel names it.
    root: PathBuf,
    /// The tree as the run found it, while no command has run.
    first: Option<Arc<Survey>>,
    survey: OnceLock<Result<Arc<Survey>, RepoError>>,
    known: Memo<Input, Digest>,
    listings: Memo<String, Arc<Listing>>,
    /// By folder and scratch globs. These outlast the commands that only check.
    installed: Arc<Memo<(PathBuf, String), Digest>>,
    /// The latest change time in a walk, in nanoseconds.
    newest: AtomicI64,
}

impl States {
    pub fn new(repo: Arc<Repo>, first: Option<Arc<Survey>>) -> Self {
        Self {
            root: repo.root.canonicalize().unwrap_or_else(|_| repo.root.clone()),
            repo,
            first,
            survey: OnceLock::new(),
            known: Memo::default(),
            listings: Memo::default(),
            installed: Arc::default(),
            newest: AtomicI64::new(0),
        }
    }

    /// For after a command, which may have changed any file.
    pub fn afresh(&self, may_have_installed: bool) -> Self {
        Self {
            repo: self.repo.clone(),
            root: self.root.clone(),
            first: None,
            survey: OnceLock::new(),
            known: Memo::default(),
            listings: Memo::default(),
            installed: if may_have_installed { Arc::default() } else { self.installed.clone() },
            newest: AtomicI64::new(0),
        }
    }

    pub fn repo(&self) -> &Repo {
        &self.repo
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A path as an input names it.
    pub fn name(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).to_string_lossy().into_owned()
    }

    pub fn survey(&self) -> Result<Arc<Survey>, RepoError> {
        let take = || self.first.clone().map_or_else(|| self.repo.survey_again().map(Arc::new), Ok);
        self.survey.get_or_init(take).clone()
    }

    /// Whether any ignored or installed file that has been looked at was written after a moment.
    pub fn has_walked_past(&self, moment: jiff::Timestamp) -> bool {
        i128::from(self.newest.load(Relaxed)) >= moment.as_nanosecond()
    }

    pub fn of(&self, input: &Input, scratch: &ScratchTest) -> Result<Digest, StateError> {
        match input {
            Input::Path(path) => {
                let stable = self.first.as_ref().and_then(|first| self.repo.stable_digest(first, path));
                stable.map_or_else(|| self.once(input, || Ok(self.at(&self.root.join(path)))), Ok)
            }
            Input::Kind(path) => Ok(match Found::at(&self.root.join(path)) {
                Found::File(_) => [3; 32],
                _ => self.at(&self.root.join(path)),
            }),
            Input::Listing(folder, own) => Ok(self.sum_up(folder, &self.listing(folder), own, scratch)),
            Input::Source(path) if self.repo.files()?.binary_search(path).is_ok() => {
                self.of(&Input::Path(path.clone()), scratch)
            }
            Input::Source(path) | Input::SourceKind(path) => {
                let files = self.repo.files()?;
                Ok(digest([
                    u8::from(files.binary_search(path).is_ok()),
                    u8::from(paths::below(files, path).is_empty()),
                ]))
            }
            Input::SourceListing(folder) => self.once(input, || self.source_names(folder, scratch)),
            Input::Above(name) => self.once(input, || Ok(self.above(name))),
            Input::Variable(name) => Ok(digest(format!("{:?}", std::env::var_os(name)))),
            Input::Branch => {
                Ok(digest(self.repo.user().head()?.and_then(|head| head.branch).unwrap_or_default()))
            }
            Input::Root => Ok(digest(self.root.as_os_str().as_encoded_bytes())),
            Input::Tree(except) => Ok(*tree_sums(&*self.survey()?, except)?[0].as_bytes()),
            Input::Ignored { except, installed } => {
                self.once(input, || self.ignored(except, installed, scratch))
            }
            Input::Installed(folder) => self.installed(&self.root.join(folder), scratch),
        }
    }

    fn once(
        &self,
        input: &Input,
        find: impl FnOnce() -> Result<Digest, StateError>,
    ) -> Result<Digest, StateError> {
        if let Some(known) = locked(&self.known).get(input) {
            return Ok(*known);
        }
        let found = find()?;
        locked(&self.known).insert(input.clone(), found);
        Ok(found)
    }

    fn at(&self, path: &Path) -> Digest {
        match Found::at(path) {
            Found::Absent => [0; 32],
            Found::Folder => [1; 32],
            Found::Other => [2; 32],
            Found::Link(target) => digest(target.replace(&*self.root.to_string_lossy(), ROOT)),
            Found::File(stamp @ [_, size, ..]) if size > LARGEST_READ => digest(format!("{stamp:?}")),
            Found::File(stamp) => self.repo.digest_of_file(path, stamp),
        }
    }

    fn source_names(&self, folder: &str, scratch: &ScratchTest) -> Result<Digest, StateError> {
        let files = paths::below(self.repo.files()?, folder).iter().filter(|file| !scratch.matches(file));
        let mut names: Vec<&str> =
            files.filter_map(|file| paths::within(folder, file)?.split('/').next()).collect();
        names.dedup();
        Ok(digest(names.join("\0")))
    }

    fn above(&self, name: &str) -> Digest {
        let each = self.root.ancestors().skip(1).map(|folder| self.at(&folder.join(name)));
        digest(each.filter(|state| *state != [0; 32]).collect::<Vec<_>>().as_flattened())
    }

    pub fn listing(&self, folder: &str) -> Arc<Listing> {
        let known = locked(&self.listings).get(folder).cloned();
        known.unwrap_or_else(|| {
            let listing = Arc::new(observe::list(&self.root.join(folder)));
            locked(&self.listings).insert(folder.to_owned(), listing.clone());
            listing
        })
    }

    /// A listing's digest, without scratch and the sorted names `own`.
    pub fn sum_up(&self, folder: &str, listing: &Listing, own: &[String], scratch: &ScratchTest) -> Digest {
        let (mut path, mut names) = (folder.to_owned(), Vec::new());
        path.extend((!folder.is_empty()).then_some('/'));
        let start = path.len();
        for (name, kind) in listing {
            path.replace_range(start.., name);
            if own.binary_search(name).is_err() && !scratch.matches(&path) {
                names.extend_from_slice(name.as_bytes());
                names.extend([0, *kind]);
            }
        }
        digest(names)
    }

    fn saw(&self, [.., second, nanosecond]: [i64; 4]) {
        self.newest.fetch_max(second.saturating_mul(1_000_000_000).saturating_add(nanosecond), Relaxed);
    }

    fn ignored(
        &self,
        except: &[String],
        installed: &[String],
        scratch: &ScratchTest,
    ) -> Result<Digest, StateError> {
        let (except, installed) = (Globs::new(except)?, Globs::new(installed)?);
        let mut open: Vec<String> =
            self.repo.ignored()?.iter().map(|top| top.trim_end_matches('/').to_owned()).collect();
        let (mut hasher, mut files, mut bytes) = (blake3::Hasher::new(), 0, 0);
        while let Some(name) = open.pop() {
            let is_installed = installed.matches(&name);
            if scratch.matches(&name)
                || !is_installed && (except.matches(&name) || except.matches(&format!("{name}/")))
            {
                continue;
            }
            let path = self.root.join(&name);
            let state = match Found::at(&path) {
                Found::Folder if !is_installed => {
                    open.extend(observe::list(&path).iter().map(|(inner, _)| paths::join(&name, inner)));
                    continue;
                }
                Found::File(stamp) => {
                    self.saw(stamp);
                    (files, bytes) = (files + 1, bytes + stamp[1]);
                    let is_read = files <= MOST_IGNORED_READ && bytes <= LARGEST_READ;
                    if is_read { self.at(&path) } else { digest(format!("{stamp:?}")) }
                }
                _ => self.installed(&path, scratch)?,
            };
            if files > MOST_WALKED {
                return Err(StateError::TooMany("what git ignores".into()));
            }
            hasher.update(name.as_bytes()).update(&state);
        }
        Ok(*hasher.finalize().as_bytes())
    }

    fn installed(&self, top: &Path, scratch: &ScratchTest) -> Result<Digest, StateError> {
        let name = (top.to_owned(), scratch.name.clone());
        if let Some(known) = locked(&self.installed).get(&name) {
            return Ok(*known);
        }
        let (mut open, mut walked, mut facts) = (vec![top.to_owned()], HashSet::new(), Vec::new());
        for _ in 0..MOST_WALKED {
            let Some(path) = open.pop() else {
                let state = digest(facts);
                locked(&self.installed).insert(name, state);
                return Ok(state);
            };
            let shown = self.name(&path);
            if path.ends_with(".git") || scratch.matches(&shown) {
                continue;
            }
            match Found::at(&path) {
                Found::Folder if walked.insert(path.clone()) => {
                    open.extend(observe::list(&path).iter().map(|(inner, _)| path.join(inner)))
                }
                Found::File(stamp) => {
                    self.saw(stamp);
                    facts.extend_from_slice(shown.as_bytes());
                    facts.extend_from_slice(stamp.map(i64::to_le_bytes).as_flattened());
                }
                Found::Link(target) => {
                    facts.extend([shown, target].concat().as_bytes());
                    // What lies in the repository counts under its own name.
                    let is_apart =
                        |target: &PathBuf| !target.starts_with(&self.root) && !self.root.starts_with(target);
                    open.extend(path.canonicalize().ok().filter(is_apart));
                }
                _ => {}
            }
        }
        Err(StateError::TooMany(self.name(top)))
    }
}

/// A digest of the content of the tree's files but for some, and one that differs after any write to them.
pub fn tree_sums(survey: &Survey, except: &[String]) -> Result<[blake3::Hash; 2], GlobError> {
    let globs = Globs::new(except)?;
    Ok(survey.sum(&format!("{except:?}"), &|file| !globs.matches(file)))
}
