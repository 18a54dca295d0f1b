//! Gives the checkout the files that git ignores, as the working tree has them.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::files::{fault, is_folder, is_within, make_folder, point, remove};
use crate::repo::error::RepoError;
use crate::repo::globs::Globs;
use crate::repo::paths;
use crate::repo::repository::Repo;
use crate::text;

/// What is copied at most. The rest is linked.
const MOST_FILES: usize = 20_000;
const LARGEST_FILE: u64 = 16 * text::MIB;
/// A copy is dated back by this much, so that no build takes it for newer than the checkout's sources.
const BACKDATED: Duration = Duration::from_secs(20 * 365 * 24 * 3600);

/// What becomes of the files that git ignores, in gate's own checkout. Those that no list names are copied.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Carrying {
    /// Globs for folders of installed packages, whose entries are linked.
    pub linked: Vec<String>,
    /// Globs for caches, of which the checkout keeps its own.
    pub caches: Vec<String>,
    /// Names of files that mark their folder as such a cache.
    pub cache_marks: Vec<String>,
    /// Variables for every command in the checkout.
    pub env: IndexMap<String, String>,
}

struct Carrier<'a> {
    home: &'a Path,
    root: &'a Path,
    /// The checkout's own files, and the folders that hold them.
    own_files: HashSet<&'a str>,
    own_folders: HashSet<&'a str>,
    linked: Arc<Globs>,
    caches: Arc<Globs>,
    private: Arc<Globs>,
    marks: &'a [String],
    files_seen: usize,
    has_added: bool,
}

/// `listed` is what git ignores in the working tree and in the checkout. Says whether anything was added.
pub fn carry(
    checkout: &Repo,
    listed: &[Vec<String>; 2],
    carrying: &Carrying,
    private: &[String],
) -> Result<bool, RepoError> {
    let [wanted, present] = listed.each_ref().map(|paths| outermost(paths));
    if wanted.union(&present).all(|path| is_gates(path)) {
        return Ok(false);
    }
    let own_files: HashSet<&str> = checkout.files()?.iter().map(String::as_str).collect();
    let parents: HashSet<&str> = own_files.iter().map(|file| paths::parent(file)).collect();
    let mut carrier = Carrier {
        home: &checkout.home,
        root: &checkout.root,
        own_folders: parents.into_iter().flat_map(paths::upwards).collect(),
        own_files,
        linked: Globs::new(&carrying.linked)?,
        caches: Globs::new(&carrying.caches)?,
        private: Globs::new(private)?,
        marks: &carrying.cache_marks,
        files_seen: 0,
        has_added: false,
    };
    let above_wanted: HashSet<&str> = wanted.iter().flat_map(|path| paths::upwards(path)).collect();
    for path in present.iter().filter(|path| is_within(carrier.root, path)) {
        carrier.prune(path, &wanted, &above_wanted).map_err(fault)?;
    }
    for path in wanted {
        if !paths::upwards(path).any(|above| carrier.own_files.contains(above)) {
            carrier.mirror(path).map_err(fault)?;
        }
    }
    Ok(carrier.has_added)
}

fn is_gates(path: &str) -> bool {
    path == crate::record::store::OUT || paths::is_gates_own(path)
}

/// git may list both a folder and what it holds.
fn outermost(listed: &[String]) -> BTreeSet<&str> {
    let all: HashSet<&str> = listed.iter().map(|path| path.trim_end_matches('/')).collect();
    let is_outermost = |path: &&str| !paths::upwards(path).skip(1).any(|above| all.contains(above));
    all.iter().copied().filter(is_outermost).collect()
}

/// The paths of what a folder holds, sorted. One that cannot be read holds nothing.
fn entries(root: &Path, folder: &str) -> BTreeSet<String> {
    let entries = fs::read_dir(root.join(folder)).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some(format!("{folder}/{}", entry.file_name().to_str()?))).collect()
}

impl Carrier<'_> {
    fn is_cache(&self, path: &str) -> bool {
        let is_marked = |root: &Path| self.marks.iter().any(|mark| root.join(path).join(mark).exists());
        is_gates(path)
            || !self.linked.matches(path)
                && (self.caches.matches(path) || is_marked(self.home) || is_marked(self.root))
    }

    /// Removes what the working tree lacks, such as an earlier tree's build.
    fn prune(&self, path: &str, wanted: &BTreeSet<&str>, above_wanted: &HashSet<&str>) -> io::Result<()> {
        let is_mirrored = paths::upwards(path).any(|above| wanted.contains(above));
        if is_mirrored || self.own_files.contains(path) || self.is_cache(path) {
            return Ok(());
        }
        let holds_more = above_wanted.contains(path) || self.own_folders.contains(path) || path == ".gate";
        if !holds_more || !is_folder(&self.root.join(path)) {
            return remove(&self.root.join(path));
        }
        entries(self.root, path).iter().try_for_each(|inner| self.prune(inner, wanted, above_wanted))
    }

    fn mirror(&mut self, path: &str) -> io::Result<()> {
        if self.own_files.contains(path) || self.is_cache(path) {
            return Ok(());
        }
        let facts = self.home.join(path).symlink_metadata().ok();
        if self.own_folders.contains(path) && !facts.as_ref().is_some_and(Metadata::is_dir) {
            return Ok(());
        }
        let Some(facts) = facts else {
            return if is_within(self.root, path) { remove(&self.root.join(path)) } else { Ok(()) };
        };
        self.files_seen += 1;
        let is_linked = self.files_seen > MOST_FILES || self.linked.matches(path);
        if !facts.is_dir() {
            make_folder(self.root, paths::parent(path))?;
            let is_copied = facts.is_file() && facts.len() <= LARGEST_FILE && !is_linked;
            // A secret gets no second copy.
            return match is_copied && !self.private.matches(&path.to_lowercase()) {
                true => self.copy(path, &facts),
                false => self.link(path, facts.is_symlink()),
            };
        }
        if is_linked || self.home.join(path).join(".git").exists() {
            return self.link_entries(path);
        }
        let mut inner = entries(self.home, path);
        if is_folder(&self.root.join(path)) {
            inner.extend(entries(self.root, path));
        } else if is_within(self.root, path) {
            remove(&self.root.join(path))?;
        }
        inner.iter().try_for_each(|inner| self.mirror(inner))
    }

    fn copy(&mut self, path: &str, facts: &Metadata) -> io::Result<()> {
        let (to, dated) = (self.root.join(path), facts.modified()? - BACKDATED);
        let is_same = |copy: Metadata| copy.len() == facts.len() && copy.modified().ok() == Some(dated);
        if to.symlink_metadata().is_ok_and(is_same) {
            return Ok(());
        }
        self.has_added = true;
        remove(&to)?;
        // A file that is gone by now, or that this user cannot read, is of no use to a step either.
        match fs::copy(self.home.join(path), &to) {
            Err(error)
                if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) =>
            {
                Ok(())
            }
            copied => copied.and_then(|_| File::open(&to)?.set_modified(dated)),
        }
    }

    /// Where a link of the working tree should lead from the checkout. A workspace's members must be the checkout's.
    fn target(&self, path: &str) -> io::Result<PathBuf> {
        let written = self.home.join(path).read_link()?;
        let whole =
            paths::join(&self.home.join(paths::parent(path)).to_string_lossy(), &written.to_string_lossy());
        Ok(match Path::new(&whole).strip_prefix(self.home) {
            Ok(_) if written.is_relative() => written,
            Ok(inner) => self.root.join(inner),
            Err(_) => whole.into(),
        })
    }

    fn link(&mut self, path: &str, is_link: bool) -> io::Result<()> {
        let target = if is_link { self.target(path)? } else { self.home.join(path) };
        self.has_added |= point(&self.root.join(path), &target)?;
        Ok(())
    }

    /// A real folder of links, which git ignores as it does the original.
    fn link_entries(&mut self, folder: &str) -> io::Result<()> {
        make_folder(self.root, folder)?;
        let mut left = entries(self.root, folder);
        for entry in fs::read_dir(self.home.join(folder)).into_iter().flatten().flatten() {
            let (kind, Ok(name)) = (entry.file_type()?, entry.file_name().into_string()) else { continue };
            let path = format!("{folder}/{name}");
            left.remove(&path);
            match name.as_str() {
                _ if self.is_own(&path) => {}
                // git does not follow a link to this one.
                ".gitignore" => self.copy(&path, &entry.metadata()?)?,
                _ if kind.is_dir() && (name == ".bin" || name.starts_with('@')) => {
                    self.link_entries(&path)?
                }
                _ => self.link(&path, kind.is_symlink())?,
            }
        }
        left.iter().filter(|path| !self.is_own(path)).try_for_each(|path| remove(&self.root.join(path)))
    }

    /// Among packages, only a hidden folder is a cache: `coverage` may be a package.
    fn is_own(&self, path: &str) -> bool {
        self.own_files.contains(path)
            || self.own_folders.contains(path)
            || paths::name(path).starts_with('.') && self.caches.matches(path)
    }
}
