//! lefthook's configuration.

use super::calls::{Call, Manager, only_delegates};
use super::{FILES, GIT_HOOKS};
use crate::expr::Quoting;
use crate::import::output::{Hook, fragment, verbatim};
use crate::import::patterns::{Star, glob_regex, matching_files};
use crate::import::sources::{Sources, Unreadable};
use crate::import::yaml::{Node, model};
use crate::repo::paths;
use crate::text::{self, re};

model! {
    /// A git hook, a group, a command or a script. The outer ones pass their settings on.
    Task {
        name: "name", run: "run", script: "script", runner: "runner", args: "args", root: "root", env: "env",
        glob: "glob", exclude: "exclude", file_types: "file_types", files: "files", tags: "tags",
        exclude_tags: "exclude_tags", skip: "skip", only: "only",
        commands: "commands", scripts: "scripts", jobs: "jobs", group: "group",
    }
    ignores "parallel piped follow priority fail_text stage_fixed interactive use_stdin timeout fail_on_changes fail_on_changes_diff"
}

pub fn hooks(sources: &Sources, calls: &[Call]) -> Vec<Hook> {
    let mut names = ["lefthook", ".lefthook", ".config/lefthook"]
        .into_iter()
        .flat_map(|stem| ["yml", "yaml", "json", "jsonc", "toml"].map(|ending| format!("{stem}.{ending}")));
    let Some(file) = names.find(|file| sources.has(file)) else { return Vec::new() };
    let config = match sources.data(&file).and_then(|own| extended(sources, own, 0)) {
        Ok(config) => config,
        Err(problem) => return vec![Hook::unread(problem)],
    };
    let mut hooks = Vec::new();
    if config["remotes"].exists() {
        hooks.push(Hook::unread(config["remotes"].unreadable("it takes hooks from another repository")));
    }
    for (name, node) in config.entries() {
        let is_its =
            |call: &&Call| call.manager == Manager::Lefthook && call.operands().first() == Some(&name);
        let calls: Vec<&Call> = calls.iter().filter(is_its).collect();
        if GIT_HOOKS.contains(&name) || !calls.is_empty() {
            let reader = Translator { config: &config, git_hook: name, calls };
            reader.task(name, node, Inherited::default(), &mut hooks);
        }
    }
    hooks
}

/// What a file `extends` overrides the file itself.
fn extended(sources: &Sources, mut config: Node, depth: usize) -> Result<Node, Unreadable> {
    for pattern in config["extends"].clone().items() {
        for file in matching_files(sources.files(), &paths::join("", pattern.str())) {
            config.merge(&extended(sources, sources.used(&file, pattern, depth)?, depth + 1)?);
        }
    }
    Ok(config)
}

#[derive(Clone, Default)]
struct Inherited<'a> {
    hook: Hook,
    globs: Vec<&'a str>,
    /// Its own name and tags, and those of its groups.
    labels: Vec<&'a str>,
    excluded_labels: Vec<&'a str>,
    has_files_command: bool,
}

struct Translator<'a> {
    config: &'a Node,
    git_hook: &'a str,
    calls: Vec<&'a Call>,
}

impl<'a> Translator<'a> {
    fn task(&self, name: &'a str, node: &'a Node, mut state: Inherited<'a>, hooks: &mut Vec<Hook>) {
        let task = Task::new(node);
        state.labels.extend(task.tags.texts().into_iter().flat_map(str::split_whitespace).chain([name]));
        state.excluded_labels.extend(task.exclude_tags.texts());
        let is_off = task.skip.flag() == Some(true) || task.only.flag() == Some(false);
        if is_off || state.labels.iter().any(|label| state.excluded_labels.contains(label)) {
            return;
        }
        self.inherit(&task, &mut state);
        for (name, command) in task.commands.entries().chain(task.scripts.entries()) {
            self.task(name, command, state.clone(), hooks);
        }
        for job in task.jobs.items().iter().chain(task.group.items()) {
            self.task(job["name"].str(), job, state.clone(), hooks);
        }
        let command = match (task.run.text(), task.script.or(task.runner).exists()) {
            (Some(run), _) => run.to_owned(),
            (None, true) => {
                let folder = self.config["source_dir"].text().unwrap_or(".lefthook");
                let script =
                    paths::join(folder, &format!("{}/{}", self.git_hook, task.script.text().unwrap_or(name)));
                let script = paths::relative(state.hook.dir.as_deref().unwrap_or_default(), &script);
                format!("{} {}", task.runner.str(), text::quote(&script))
            }
            (None, false) => return,
        };
        let command = format!("{} {}", command.trim(), task.args.str());
        if !only_delegates(command.trim()) {
            let program = command.split_whitespace().next().unwrap_or_default();
            state.hook.name =
                task.name.text().or(Some(name)).filter(|it| !it.is_empty()).unwrap_or(program).to_owned();
            state.hook.origin = task.run.or(node).origin();
            hooks.push(self.finish(command.trim(), state));
        }
    }

    fn inherit(&self, task: &Task<'a>, state: &mut Inherited<'a>) {
        let hook = &mut state.hook;
        state.globs.extend(task.glob.texts());
        state.has_files_command |= task.files.exists();
        if let Some(root) = task.root.text() {
            hook.dir = Some(paths::join("", root)).filter(|root| !root.is_empty());
        }
        hook.env.extend(task.env.entries().map(|(name, value)| (name.to_owned(), verbatim(value.str()))));
        match task.exclude.text() {
            // In lefthook 1, one text is a regular expression. In lefthook 2 it is a glob.
            Some(pattern) if pattern.contains(['^', '$', '|', '\\', '(']) || pattern.contains(".*") => {
                hook.exclude.push(pattern.to_owned());
            }
            _ if task.exclude.exists() => hook.exclude.push(self.regex(&task.exclude.texts())),
            _ => {}
        }
        for kind in task.file_types.texts() {
            match kind {
                "text" | "binary" | "executable" | "symlink" => hook.types.push(kind.to_owned()),
                "not executable" | "not symlink" => hook.exclude_types.push(kind["not ".len()..].to_owned()),
                _ => hook.left_to_ci = Some(format!("gate does not know the file type `{kind}`")),
            }
        }
        // Words such as `merge` and `rebase` name states of git in which gate is not asked.
        if task.only.exists() && task.only.flag().is_none()
            || task.skip.items().iter().any(|rule| rule["run"].exists())
        {
            hook.left_to_ci = Some("gate does not evaluate its `only` or `skip`".to_owned());
        }
        if let Some(key) = task.unread.first() {
            hook.left_to_ci = Some(key.reason.clone());
        }
    }

    fn regex(&self, globs: &[&str]) -> String {
        let star = if self.config["glob_matcher"].str() == "doublestar" {
            Star::WithinFolder
        } else {
            Star::AcrossFolders
        };
        let each: Vec<String> = globs.iter().map(|glob| glob_regex(glob, star)).collect();
        format!("(?i)^(?:{})$", each.join("|"))
    }

    fn finish(&self, command: &str, state: Inherited) -> Hook {
        let Inherited { mut hook, globs, labels, has_files_command, .. } = state;
        if !globs.is_empty() {
            hook.include.push(self.regex(&globs));
        }
        hook.include.extend(hook.dir.iter().map(|root| format!("^{}/", regex::escape(root))));
        hook.dir = hook.dir.as_deref().map(verbatim);
        let mut command = command.replace("{lefthook_job_name}", &hook.name);
        for (name, text) in self.config["templates"].entries() {
            command = command.replace(&format!("{{{name}}}"), text.str());
        }
        match template(&command) {
            Some(_) if has_files_command && command.contains("{files}") => {
                hook.left_to_ci = Some("a command of its own chooses its files".to_owned());
            }
            Some(run) => hook.run = Some(run),
            None => hook.left_to_ci = Some("it needs values that only lefthook can put in".to_owned()),
        }
        hook.in_ci = self.calls.iter().any(|call| {
            let chosen = call.values(&["--command", "--commands", "--job", "--jobs", "--tag"]);
            let is_named = |name: &str| !name.is_empty() && labels.contains(&name);
            (chosen.is_empty() || chosen.iter().flat_map(|list| list.split(',')).any(is_named))
                && !call.skipped.iter().any(|name| is_named(name))
        });
        hook
    }
}

/// `None` if it reads git's arguments, or has the files within a longer quoted text.
fn template(command: &str) -> Option<String> {
    if re!(r"(^|[^$])\{\d\}").is_match(command) {
        return None;
    }
    let placeholder = re!(
        r#""\{(staged_|push_|all_)?files\}"|'\{(staged_|push_|all_)?files\}'|\{(staged_|push_|all_)?files\}"#
    );
    let parts: Vec<&str> = placeholder.split(command).collect();
    let mut quoting = Quoting::default();
    for part in &parts[..parts.len() - 1] {
        quoting.read(part);
        if quoting.value().is_some() {
            return None;
        }
    }
    Some(parts.into_iter().map(fragment).collect::<Vec<_>>().join(FILES))
}
