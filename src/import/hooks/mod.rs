//! Git hooks: pre-commit, lefthook, husky and lint-staged.

mod calls;
mod filter;
mod husky;
mod lefthook;
mod lint_staged;
mod pre_commit;

pub use filter::HookFilter;

use std::collections::HashSet;

use super::output::{Hook, Job, fragment};
use super::sources::Sources;
use crate::pipeline::Declarer;
use crate::repo::paths;
use crate::text;

/// The git hooks that judge a change's files.
const GIT_HOOKS: [&str; 2] = ["pre-commit", "pre-push"];
const FILES: &str = "{{ files }}";

pub fn all(sources: &Sources, from: &[Declarer], jobs: &[Job]) -> Vec<Hook> {
    let calls = calls::in_jobs(jobs);
    let mut hooks = Vec::new();
    if from.contains(&Declarer::PreCommit) {
        hooks.extend(pre_commit::hooks(sources, &calls));
    }
    if from.contains(&Declarer::Lefthook) {
        hooks.extend(lefthook::hooks(sources, &calls));
    }
    if from.contains(&Declarer::Husky) {
        hooks.extend(husky::hooks(sources));
        hooks.extend(lint_staged::hooks(sources, &calls));
    }
    // Hooks share patterns, and compiling one is the costliest part of an import.
    let mut valid = HashSet::new();
    for hook in &mut hooks {
        for pattern in hook.include.iter_mut().chain(&mut hook.exclude) {
            // Python spells the end of the text as `\Z`.
            *pattern = pattern.replace(r"\Z", r"\z");
            if valid.contains(pattern) {
                continue;
            }
            match filter::compile(pattern) {
                Ok(_) => drop(valid.insert(pattern.clone())),
                Err(error) => hook.left_to_ci = Some(error.to_string()),
            }
        }
        hook.include.retain(|pattern| valid.contains(pattern));
        hook.exclude.retain(|pattern| valid.contains(pattern));
    }
    hooks
}

pub fn is_source(path: &str) -> bool {
    let name = paths::name(path);
    path.starts_with(".husky/")
        || ["lefthook", "huskyrc", "husky.config", "simple-git-hooks"].iter().any(|part| name.contains(part))
        || lint_staged::rank(name).is_some()
}

/// The template for a command that its owner starts without a shell.
fn command(words: &[String], takes_files: bool) -> String {
    let line = text::command_line(words);
    if takes_files { format!("{} {FILES}", fragment(&line)) } else { fragment(&line) }
}
