//! Keeps the commands that run in gate's own checkout from reading the working tree.
//!
//! This is done as a command starts and is no part of its key, so both trees share their results.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use crate::record::store;
use crate::repo::checkout::MARK;

const PYTHON_HELPER: &str = include_str!("../../presets/checkout/sitecustomize.py");

/// A process works in one repository, which has one checkout.
static CURRENT: OnceLock<Redirect> = OnceLock::new();

pub struct Redirect {
    pub working_tree: PathBuf,
    pub checkout: PathBuf,
    /// A folder outside both.
    pub helpers: PathBuf,
    pub env: Vec<(String, String)>,
}

impl Redirect {
    pub fn install(self) -> io::Result<()> {
        let helper = self.helpers.join("sitecustomize.py");
        if std::fs::read(&helper).ok().as_deref() != Some(PYTHON_HELPER.as_bytes()) {
            store::write_atomically(&helper, |file| file.write_all(PYTHON_HELPER.as_bytes()))?;
        }
        CURRENT.get_or_init(|| self);
        Ok(())
    }

    /// A list of paths, with those of the working tree moved into the checkout. `None` if it has none.
    fn moved(&self, list: &OsString) -> Option<OsString> {
        let is_outside =
            |path: &Path| !path.starts_with(&self.working_tree) || path.starts_with(&self.checkout);
        if std::env::split_paths(list).all(|path| is_outside(&path)) {
            return None;
        }
        let moved = std::env::split_paths(list).map(|path| match path.strip_prefix(&self.working_tree) {
            Ok(inner) if !is_outside(&path) => self.checkout.join(inner).components().collect(),
            _ => path,
        });
        std::env::join_paths(moved).ok()
    }
}

/// `own` are the variables that the step sets.
pub(super) fn apply(command: &mut Command, dir: &Path, own: &[(String, OsString)]) {
    let Some(redirect) = CURRENT.get().filter(|redirect| dir.starts_with(&redirect.checkout)) else { return };
    let inherited = std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into_owned(), value));
    let mut variables: HashMap<String, OsString> = inherited.chain(own.iter().cloned()).collect();
    // In a repository of dotfiles, every path of the user's lies in the working tree.
    let is_home = dirs::home_dir().is_some_and(|home| home.starts_with(&redirect.working_tree));
    let is_movable =
        |name: &str| !is_home && name != "PWD" && !name.starts_with("GIT") && !name.starts_with("GATE_");
    for (name, value) in variables.iter_mut().filter(|(name, _)| is_movable(name)) {
        if let Some(moved) = redirect.moved(value) {
            command.env(name, &moved);
            *value = moved;
        }
    }

    let mut python_path = redirect.helpers.clone().into_os_string();
    if let Some(rest) = variables.get("PYTHONPATH").filter(|rest| !rest.is_empty()) {
        python_path.extend([":".as_ref(), rest.as_os_str()]);
    }
    command.env("PYTHONPATH", python_path).envs(redirect.env.iter().cloned());
    command.env("GATE_WORKING_TREE", &redirect.working_tree).env(MARK, &redirect.checkout);
}
