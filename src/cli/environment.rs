//! Takes out of gate's environment what only says who started it.

use std::env;
use std::path::PathBuf;

const AGENT_VARIABLES: &str = include_str!("../../presets/agent-variables.txt");

/// # Safety
/// No other thread may be running.
pub unsafe fn prepare() {
    for name in AGENT_VARIABLES.lines().filter(|line| !line.starts_with('#')) {
        // SAFETY: the caller's promise.
        unsafe { env::remove_var(name) };
    }
    // git and husky each put a folder at the front of a hook's PATH, which would keep the hook from sharing results.
    let (Some(of_git), Some(path)) = (env::var_os("GIT_EXEC_PATH"), env::var_os("PATH")) else { return };
    let is_added = |folder: &PathBuf| *folder == of_git || folder.as_os_str() == "node_modules/.bin";
    let folders: Vec<PathBuf> = env::split_paths(&path).filter(|folder| !is_added(folder)).collect();
    if let Some(path) =
        env::join_paths(&folders).ok().filter(|_| folders.iter().any(|folder| folder.join("git").is_file()))
    {
        // SAFETY: the caller's promise.
        unsafe { env::set_var("PATH", path) };
    }
}
