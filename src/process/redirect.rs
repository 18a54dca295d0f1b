//! Keeps the commands that run in a workspace, outside the sandbox, from reading the working tree.
//!
//! This is done as a command starts and is no part of its key, so both trees share their results.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, Weak};

use crate::os::locked;
use crate::record::store;

/// Set for each command that runs in a workspace, to the root of its tree.
pub const WORKSPACE_MARK: &str = "GATE_CHECKOUT";
/// Redirects the editable installs of an environment that lies outside the repository, and so is not copied.
pub const SITECUSTOMIZE: &str = include_str!("../../presets/checkout/sitecustomize.py");

static INSTALLED: Mutex<Vec<Weak<Redirect>>> = Mutex::new(Vec::new());

pub struct Redirect {
    pub working_tree: PathBuf,
    /// What the workspace was made from: the working tree, or another workspace's.
    pub source: PathBuf,
    pub workspace: PathBuf,
    /// A folder outside all three.
    pub helpers: PathBuf,
    pub env: Vec<(String, String)>,
}

impl Redirect {
    /// It applies to the commands that start in the workspace, until the result is dropped.
    pub fn install(self) -> io::Result<Arc<Self>> {
        let helper = self.helpers.join("sitecustomize.py");
        if std::fs::read(&helper).ok().as_deref() != Some(SITECUSTOMIZE.as_bytes()) {
            store::write_atomically(&helper, |file| file.write_all(SITECUSTOMIZE.as_bytes()))?;
        }
        let redirect = Arc::new(self);
        let mut installed = locked(&INSTALLED);
        installed.retain(|other| other.strong_count() > 0);
        installed.push(Arc::downgrade(&redirect));
        Ok(redirect)
    }

    fn for_folder(dir: &Path) -> Option<Arc<Self>> {
        let installed = locked(&INSTALLED);
        installed.iter().filter_map(Weak::upgrade).find(|redirect| dir.starts_with(&redirect.workspace))
    }

    fn moved_path(&self, path: &Path) -> Option<PathBuf> {
        if path.starts_with(&self.workspace) {
            return None;
        }
        let inner = path.strip_prefix(&self.source).or(path.strip_prefix(&self.working_tree)).ok()?;
        // In a repository of dotfiles, every path of the user's lies in the working tree.
        let is_home = dirs::home_dir().is_some_and(|home| home.starts_with(&self.working_tree));
        if is_home || inner.starts_with(store::OUT) {
            return None;
        }
        Some(self.workspace.join(inner).components().collect())
    }

    /// A list of paths, with those of the working tree moved into the workspace. `None` if it has none.
    fn moved_list(&self, list: &OsStr) -> Option<OsString> {
        if std::env::split_paths(list).all(|path| self.moved_path(&path).is_none()) {
            return None;
        }
        let moved = std::env::split_paths(list).map(|path| self.moved_path(&path).unwrap_or(path));
        std::env::join_paths(moved).ok()
    }
}

/// A value of PATH as a command that starts in `dir` gets it.
pub(super) fn search_path(dir: &Path, path: OsString) -> OsString {
    Redirect::for_folder(dir).and_then(|redirect| redirect.moved_list(&path)).unwrap_or(path)
}

/// `own` are the variables that the step sets.
pub(super) fn apply(command: &mut Command, dir: &Path, own: &[(String, OsString)]) {
    let Some(redirect) = Redirect::for_folder(dir) else { return };
    let inherited = std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into_owned(), value));
    let mut variables: HashMap<String, OsString> = inherited.chain(own.iter().cloned()).collect();
    for (name, value) in &mut variables {
        let is_movable = name != "PWD" && !name.starts_with("GIT") && !name.starts_with("GATE_");
        if is_movable && let Some(moved) = redirect.moved_list(value) {
            command.env(name, &moved);
            *value = moved;
        }
    }

    let mut python_path = redirect.helpers.clone().into_os_string();
    if let Some(rest) = variables.get("PYTHONPATH").filter(|rest| !rest.is_empty()) {
        python_path.extend([":".as_ref(), rest.as_os_str()]);
    }
    command.env("PYTHONPATH", python_path).envs(redirect.env.iter().cloned());
    command.env("GATE_WORKING_TREE", &redirect.working_tree).env(WORKSPACE_MARK, &redirect.workspace);
}
