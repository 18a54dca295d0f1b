//! The scripts of husky and simple-git-hooks.

use super::GIT_HOOKS;
use super::calls::only_delegates;
use super::lint_staged::{configuration, manifest_key};
use crate::import::output::{Hook, verbatim};
use crate::import::sources::{Sources, Unreadable};
use crate::import::yaml::Node;
use crate::text::re;

pub fn hooks(sources: &Sources) -> Vec<Hook> {
    let mut hooks = Vec::new();
    for name in GIT_HOOKS {
        let file = format!(".husky/{name}");
        if sources.has(&file) {
            match sources.text(&file) {
                Ok(source) => hooks.extend(script(name, &source, format!("{file}:1"))),
                Err(problem) => hooks.push(Hook::unread(problem)),
            }
        }
    }
    for table in tables(sources) {
        match table {
            Ok(table) => {
                for (name, command) in
                    table["hooks"].or(&table).entries().filter(|(name, _)| GIT_HOOKS.contains(name))
                {
                    hooks.extend(script(name, command.str(), command.origin()));
                }
            }
            Err(problem) => hooks.push(Hook::unread(problem)),
        }
    }
    hooks
}

/// The configurations that hold a command for each git hook.
fn tables(sources: &Sources) -> Vec<Result<Node, Unreadable>> {
    let own_file = re!(r"^(\.huskyrc(\.\w+)?|husky\.config\.c?js|\.?simple-git-hooks\.(json|[cm]?js))$");
    let files = sources.files().iter().filter(|file| own_file.is_match(file));
    let keys = ["husky", "simple-git-hooks"]
        .into_iter()
        .filter_map(|key| manifest_key(sources, "package.json", key));
    files.map(|file| configuration(sources, file)).chain(keys.map(Ok)).collect()
}

fn script(name: &str, source: &str, origin: String) -> Option<Hook> {
    let (mut lines, mut has_commands) = (Vec::new(), false);
    for line in source.lines() {
        if line.starts_with("#!") || line.contains("_/husky.sh") {
            continue;
        }
        if only_delegates(line) {
            // A block of shell cannot be empty.
            lines.push(if has_commands { ":" } else { "" });
            continue;
        }
        has_commands |= !re!(r"^\s*(#|$)").is_match(line);
        lines.push(line);
    }
    let run = Some(verbatim(lines.join("\n").trim()));
    has_commands.then(|| Hook { name: name.to_owned(), origin, run, always: true, ..Hook::default() })
}
