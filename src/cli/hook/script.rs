//! Adds gate's lines to a hook's script, and takes them out.

use std::fs;
use std::path::PathBuf;

use super::kind::{Hook, MARK, cannot_change};
use crate::pipeline::Diagnostics;
use crate::record::store;
use crate::{os, text};

/// The setting in `.git/config` that names gate's binary, for a program that commits without the shell's PATH.
pub const PROGRAM_SETTING: &str = "gate.program";
/// The rest of the hook reads git's lines too.
const KEEP_INPUT: &str = r#"gate_refs=$(mktemp) && cat >"$gate_refs" && exec <"$gate_refs" && gate_lines=$(cat "$gate_refs") && rm "$gate_refs""#;

pub struct Script {
    pub hook: Hook,
    pub path: PathBuf,
    /// husky runs its files with `sh`, whatever their mode and first line.
    pub is_huskys: bool,
}

impl Script {
    /// Where a hook that is no shell script goes.
    fn aside(&self) -> PathBuf {
        self.path.with_file_name(format!("{}.before-gate", self.hook.name()))
    }

    /// `None` where there is nothing that lines can be added to.
    fn source(&self) -> Option<String> {
        let facts = self.path.symlink_metadata().ok().filter(|facts| facts.is_file())?;
        let source = fs::read_to_string(&self.path).ok()?;
        // A line added to a hook that git passes over would wake the rest of it.
        let is_live_shell =
            os::is_executable(&facts) && text::re!(r"^#![^\n]*\b(ba|da|z)?sh\b").is_match(&source);
        (self.is_huskys || is_live_shell).then_some(source)
    }

    fn own_line(&self, arguments: &str) -> String {
        let search = format!("command -v gate || git config {PROGRAM_SETTING} || echo gate");
        let gate = format!(r#""$(PATH="node_modules/.bin:.venv/bin:$PATH" && {search})" {arguments}"#);
        match self.hook {
            Hook::PrePush => format!(r#"{KEEP_INPUT} && echo "$gate_lines" | {gate} || exit {MARK}"#),
            Hook::CommitMsg => format!(r#"{gate} "$1" || exit {MARK}"#),
            _ => format!("{gate} </dev/null || exit {MARK}"),
        }
    }

    /// Says whether the hook did anything before.
    pub fn add(&self, arguments: &str) -> Result<bool, Diagnostics> {
        let (source, aside) = (self.source(), self.aside());
        if source.is_none() && self.path.symlink_metadata().is_ok() {
            if aside.symlink_metadata().is_ok() {
                return Err(format!(
                    "both {} and {} are there; join them first",
                    self.path.display(),
                    aside.display()
                )
                .into());
            }
            fs::rename(&self.path, &aside).map_err(cannot_change(&self.path))?;
        }
        let mut lines = theirs(source.as_deref().unwrap_or("#!/bin/sh"));
        let has_aside = aside.symlink_metadata().is_ok();
        let has_more = has_aside || does_something(&lines);
        // An older husky's first command starts the script again.
        let start = lines.iter().rposition(|line| line.contains("_/husky.sh"));
        let start = start.or(lines.first().filter(|line| line.starts_with("#!")).map(|_| 0));
        lines.insert(start.map_or(0, |line| line + 1), self.own_line(arguments));
        if has_aside {
            let other = format!(r#""$(dirname "$0")/{}.before-gate""#, self.hook.name());
            lines.push(format!(r#"if [ -x {other} ]; then exec {other} "$@"; fi {MARK}"#));
        }
        self.write(&lines)?;
        if source.is_none() {
            os::set_executable(&self.path, true).map_err(cannot_change(&self.path))?;
        }
        Ok(has_more)
    }

    /// Says whether gate was in it.
    pub fn remove(&self) -> Result<bool, Diagnostics> {
        let Some(source) = self.source().filter(|source| source.contains(MARK)) else { return Ok(false) };
        let lines = theirs(&source);
        if lines.iter().any(|line| line != "#!/bin/sh") {
            return self.write(&lines).map(|()| true);
        }
        let removed = match self.aside().symlink_metadata() {
            Ok(_) => fs::rename(self.aside(), &self.path),
            Err(_) => fs::remove_file(&self.path),
        };
        removed.map(|()| true).map_err(cannot_change(&self.path))
    }

    fn write(&self, lines: &[String]) -> Result<(), Diagnostics> {
        store::write_atomically(&self.path, |file| writeln!(file, "{}", lines.join("\n")))
            .map_err(cannot_change(&self.path))
    }
}

fn theirs(source: &str) -> Vec<String> {
    source.lines().filter(|line| !line.ends_with(MARK)).map(str::to_owned).collect()
}

fn does_something(lines: &[String]) -> bool {
    lines.iter().any(|line| !line.trim().is_empty() && !line.starts_with('#'))
}
