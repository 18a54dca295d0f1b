//! Brings the checkout's tracked files to a tree.
//!
//! To git the checkout is a linked worktree with a detached HEAD, which the repository does not list. Its `.git` is a
//! folder, so that a tool which looks there finds what it does in the working tree, and its result holds for both.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::files::{fault, is_within, joined, make_folder, remove};
use crate::os;
use crate::repo::error::RepoError;
use crate::repo::git::Git;

const UNBORN: &str = "ref: refs/heads/gate-unborn";
/// In a git folder: those of the submodules, each with a note of its path.
const SUBMODULES: &str = "submodules";
const FOLDER_NOTE: &str = "folder";
const EVERYTHING: &[u8] = b"/*\n";

/// What a checkout holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tree {
    Working,
    Index,
    /// By its id.
    Commit(String),
}

/// Where a repository keeps what the checkout is made from.
struct Source {
    common: PathBuf,
    index: PathBuf,
    sparse_patterns: PathBuf,
}

impl Source {
    fn of(git: &Git) -> Result<Self, RepoError> {
        let asked = ["--git-common-dir", "--git-path", "index", "--git-path", "info/sparse-checkout"];
        let answer = git.text(&[&["rev-parse"], &asked[..]].concat())?;
        let mut lines = answer.lines();
        let mut next = || git.top().join(lines.next().unwrap_or_default());
        Ok(Self { common: next(), index: next(), sparse_patterns: next() })
    }
}

/// git updates an index that it makes a tree of, so it is given a copy.
fn tree_of_index(git: &Git, index: &Path, copy: &Path) -> Result<String, RepoError> {
    remove(&copy.with_extension("lock")).and_then(|()| remove(copy)).map_err(fault)?;
    if index.exists() {
        fs::copy(index, copy).map_err(fault)?;
    }
    git.with_index(copy).without_hooks().text(&["write-tree"]).or_else(|error| {
        let unmerged = git.fields(&["diff-files", "-z", "--name-only", "--diff-filter=U"])?;
        let files = crate::text::some_of(&unmerged);
        let why = format!("the index has conflicts in {files}; resolve them and `git add` the files");
        Err(if unmerged.is_empty() { error } else { RepoError::Files(why) })
    })
}

/// `own` is the checkout's git folder. For the working tree, this gives HEAD's files.
pub fn sync(git: &Git, tree: &Tree, is_sparse: bool, own: &Path, root: &Path) -> Result<(), RepoError> {
    fs::create_dir_all(own.join("info")).map_err(fault)?;
    let (source, head, staged) = std::thread::scope(|threads| {
        let head = threads.spawn(|| match tree {
            Tree::Commit(id) => Ok(Some(id.clone())),
            _ => git.commit("HEAD"),
        });
        let source = Source::of(git)?;
        let staged = (*tree == Tree::Index).then(|| tree_of_index(git, &source.index, &own.join("staged")));
        Ok::<_, RepoError>((source, joined(head)?, staged.transpose()?))
    })?;
    let content = match staged.or(head.clone()) {
        Some(content) => content,
        None => git.text(&["hash-object", "-w", "-t", "tree", os::NULL_FILE])?,
    };

    let has_reftable = source.common.join("reftable").is_dir();
    let prepare = || {
        // The lock on the checkout is held, so these are a killed run's.
        remove(&own.join("index.lock"))?;
        remove(&own.join("reftable"))?;
        fs::write(own.join("commondir"), source.common.as_os_str().as_encoded_bytes())?;
        fs::write(own.join("HEAD"), format!("{}\n", head.as_deref().unwrap_or(UNBORN)))?;
        if own != root.join(".git") {
            fs::write(root.join(".git"), [b"gitdir: ", own.as_os_str().as_encoded_bytes()].concat())?;
        }
        let patterns = fs::read(&source.sparse_patterns).ok().filter(|_| is_sparse);
        fs::write(own.join("info/sparse-checkout"), patterns.as_deref().unwrap_or(EVERYTHING))?;
        if has_reftable { fs::create_dir(own.join("reftable")) } else { Ok(()) }
    };
    prepare().and_then(|()| release_submodules(own, root)).map_err(fault)?;

    let checkout = Git::only_at(root).without_hooks();
    if let Some(head) = head.as_ref().filter(|_| has_reftable) {
        checkout.text(&["update-ref", "--no-deref", "HEAD", head])?;
    }
    let settings = ["core.sparseCheckout=true", "core.sparseCheckoutCone=false", "core.ignoreStat=false"];
    checkout.with_settings(&settings).text(&[
        "read-tree",
        "--reset",
        "-u",
        "--no-recurse-submodules",
        &content,
    ])?;
    sync_submodules(git, &checkout, tree, own)
}

/// git leaves the files of a submodule that a tree no longer has. Without their `.git`, they are strays like any other.
fn release_submodules(own: &Path, root: &Path) -> io::Result<()> {
    for entry in fs::read_dir(own.join(SUBMODULES)).into_iter().flatten().flatten() {
        let Ok(folder) = fs::read_to_string(entry.path().join(FOLDER_NOTE)) else { continue };
        if is_within(root, &format!("{folder}/.git")) {
            release_submodules(&entry.path(), &root.join(&folder))?;
            remove(&root.join(folder).join(".git"))?;
        }
    }
    Ok(())
}

/// One that the working tree lacks, or whose commit it has not fetched, stays empty.
fn sync_submodules(git: &Git, checkout: &Git, tree: &Tree, own: &Path) -> Result<(), RepoError> {
    let root = checkout.top();
    if !root.join(".gitmodules").exists() {
        return Ok(());
    }
    for entry in checkout.fields(&["ls-files", "-z", "--stage"])? {
        let Some((facts, folder)) = entry.strip_prefix("160000 ").and_then(|rest| rest.split_once('\t'))
        else {
            continue;
        };
        let pinned = facts.split(' ').next().unwrap_or_default();
        let inner = git.inner(folder);
        let name = if *tree == Tree::Working { "HEAD" } else { pinned };
        let commit = inner.as_ref().map(|inner| inner.commit(name)).transpose()?.flatten();
        let Some((inner, commit)) = inner.zip(commit) else {
            remove(&root.join(folder)).and_then(|()| make_folder(root, folder)).map_err(fault)?;
            continue;
        };
        make_folder(root, folder).map_err(fault)?;
        let own = own.join(SUBMODULES).join(crate::text::digest([folder]));
        fs::create_dir_all(&own).and_then(|()| fs::write(own.join(FOLDER_NOTE), folder)).map_err(fault)?;
        let tree = if *tree == Tree::Working { Tree::Working } else { Tree::Commit(commit) };
        sync(&inner, &tree, false, &own, &root.join(folder))?;
    }
    Ok(())
}
