//! Adds gate to lefthook's file as a command, and leaves every other line as it is.

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::kind::{Hook, MARK, cannot_change};
use crate::pipeline::{Diagnostic, Diagnostics};
use crate::record::store;
use crate::text;

const STEMS: [&str; 3] = ["lefthook", ".lefthook", ".config/lefthook"];
const ENDINGS: [&str; 5] = ["yml", "yaml", "toml", "json", "jsonc"];

pub fn find(root: &Path) -> Option<PathBuf> {
    let names = STEMS.iter().flat_map(|stem| ENDINGS.map(|ending| root.join(format!("{stem}.{ending}"))));
    names.into_iter().find(|path| path.is_file())
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn is_content(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim_start().starts_with('#')
}

fn is_key(line: &str, key: &str) -> bool {
    let bare = line.trim_start_matches('\u{feff}').split(" #").next().unwrap_or(line);
    bare.trim().strip_suffix(':') == Some(key)
}

/// The hook's own line and all that belongs to it.
fn section(lines: &[String], hook: Hook) -> Option<Range<usize>> {
    let start = lines.iter().position(|line| indent(line) == 0 && is_key(line, hook.name()))?;
    let length = lines[start + 1..].iter().position(|line| is_content(line) && indent(line) == 0);
    Some(start..length.map_or(lines.len(), |length| start + 1 + length))
}

/// How far what the key on this line holds is indented, or would be.
fn inner_indent(lines: &[String], at: usize) -> usize {
    let next = lines[at + 1..].iter().find(|line| is_content(line)).map(|line| indent(line));
    next.filter(|next| *next > indent(&lines[at])).unwrap_or(indent(&lines[at]) + 2)
}

/// A key of gate's that others have added to stays.
fn take_out(lines: &mut Vec<String>, hook: Hook) {
    for at in section(lines, hook).unwrap_or_default().rev() {
        let Some(bare) = lines[at].strip_suffix(MARK).map(|bare| bare.trim_end().to_owned()) else {
            continue;
        };
        let next = lines[at + 1..].iter().find(|line| is_content(line));
        match next.is_some_and(|next| indent(next) > indent(&bare)) {
            true => lines[at] = bare,
            false => drop(lines.remove(at)),
        }
    }
}

fn entry(hook: Hook, command: &str, file: &str) -> Vec<String> {
    // lefthook skips a command where it sees no files, as for a deletion or a push of another branch, unless it names its own.
    let rest = if hook == Hook::CommitMsg { "{1}" } else { "# {files}" };
    let mut lines = vec!["gate:".to_owned(), format!("  run: {}", Value::from(format!("{command} {rest}")))];
    lines.extend((hook != Hook::CommitMsg).then(|| format!("  files: echo {file}")));
    lines.extend((hook == Hook::PrePush).then(|| "  use_stdin: true".to_owned()));
    lines
}

fn put_in(lines: &mut Vec<String>, hook: Hook, entry: &[String]) {
    let marked = |depth: usize, line: &str| format!("{}{line} {MARK}", " ".repeat(depth));
    let own = section(lines, hook).unwrap_or_else(|| {
        lines.push(marked(0, &format!("{}:", hook.name())));
        lines.len() - 1..lines.len()
    });
    let depth = inner_indent(lines, own.start);
    let commands = own.clone().find(|at| indent(&lines[*at]) == depth && is_key(&lines[*at], "commands"));
    let commands = commands.unwrap_or_else(|| {
        lines.insert(own.start + 1, marked(depth, "commands:"));
        own.start + 1
    });
    let depth = inner_indent(lines, commands);
    lines.splice(commands + 1..commands + 1, entry.iter().map(|line| marked(depth, line)));
}

/// Says whether the file changed.
fn edit(
    path: &Path,
    change: impl FnOnce(&mut Vec<String>) -> Result<(), Diagnostics>,
) -> Result<bool, Diagnostics> {
    let source = std::fs::read_to_string(path).map_err(cannot_change(path))?;
    let mut lines: Vec<String> = source.lines().map(str::to_owned).collect();
    change(&mut lines)?;
    if lines.iter().eq(source.lines()) {
        return Ok(false);
    }
    let ending = if source.contains("\r\n") { "\r\n" } else { "\n" };
    store::write_atomically(path, |file| write!(file, "{}{ending}", lines.join(ending)))
        .map_err(cannot_change(path))?;
    Ok(true)
}

pub fn add(root: &Path, path: &Path, hook: Hook, command: &str) -> Result<(), Diagnostics> {
    let entry = entry(hook, command, &path.strip_prefix(root).unwrap_or(path).to_string_lossy());
    let is_yaml = path.extension().is_some_and(|ending| ending == "yml" || ending == "yaml");
    let change = |lines: &mut Vec<String>| {
        take_out(lines, hook);
        put_in(lines, hook, &entry);
        let read =
            text::from_yaml::<Value>(lines.join("\n").trim_start_matches('\u{feff}')).unwrap_or_default();
        if is_yaml
            && read[hook.name()]["commands"]["gate"]["run"]
                .as_str()
                .is_some_and(|run| run.starts_with(command))
        {
            return Ok(());
        }
        let help = format!("add this to the commands of `{}` yourself:\n{}", hook.name(), entry.join("\n"));
        Err(Diagnostic::new(format!("gate cannot add itself to {}", path.display())).help(help).into())
    };
    edit(path, change).map(drop)
}

/// Says whether gate was in it.
pub fn remove(path: &Path, hook: Hook) -> Result<bool, Diagnostics> {
    edit(path, |lines| {
        take_out(lines, hook);
        Ok(())
    })
}
