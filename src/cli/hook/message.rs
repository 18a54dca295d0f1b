//! Judges a commit's message, by a pattern or by the repository's commitlint.

use std::path::Path;
use std::process::Command;

use regex::Regex;

use crate::cli::{Exit, print};
use crate::ecosystem::config::Configs;
use crate::pipeline::{Diagnostic, Diagnostics};
use crate::repo::Repo;
use crate::text;

const COMMITLINT_CONFIG: [&str; 3] = ["commitlint.config.*", ".commitlintrc*", "package.json#commitlint"];
/// How the messages start that git writes itself.
const GITS_OWN: [&str; 6] = ["Merge ", "Revert \"", "Reapply \"", "fixup! ", "squash! ", "amend! "];

pub enum Rule {
    Pattern(Regex),
    Commitlint,
}

impl Rule {
    pub fn of(repo: &Repo, pattern: Option<&str>) -> Result<Self, Diagnostics> {
        if let Some(pattern) = pattern {
            let fault =
                |error| format!("`--pattern` is not a regular expression: {}", text::regex_fault(&error));
            return Ok(Self::Pattern(Regex::new(pattern).map_err(fault)?));
        }
        if Configs::new(repo).found("", &COMMITLINT_CONFIG.map(str::to_owned)).is_empty() {
            let help = "configure commitlint, or give `--pattern REGEX` for the first line".to_owned();
            return Err(Diagnostic::new("nothing says what a commit's message must be").help(help).into());
        }
        Ok(Self::Commitlint)
    }

    pub fn judge(&self, repo: &Repo, file: &Path) -> Exit {
        let Self::Pattern(pattern) = self else { return commitlint(repo, file) };
        let message = text::read(file, 64 * text::MIB)
            .map_err(|error| format!("cannot read {}: {error}", file.display()))?;
        // `git commit --verbose` adds the diff below a line of scissors.
        let mut lines = message.lines().take_while(|line| !line.ends_with(">8 ------------------------"));
        // `#12 Fix it` is a message, and git's own comments have a space.
        let is_comment = |line: &str| line == "#" || line.starts_with("# ") || line.starts_with("#\t");
        // git refuses an empty message itself.
        let Some(subject) = lines.find(|line| !line.trim().is_empty() && !is_comment(line)) else {
            return Ok(0);
        };
        if pattern.is_match(subject.trim_end()) || GITS_OWN.iter().any(|start| subject.starts_with(start)) {
            return Ok(0);
        }
        let (subject, pattern) = (text::inert(&text::clip(subject, 200)), text::inert(pattern.as_str()));
        print(&format!("FAIL  the message's first line does not match `{pattern}`:\n  {subject}\n"))
            .map(|_| 1)
    }
}

fn commitlint(repo: &Repo, file: &Path) -> Exit {
    let own = Some(repo.root.join("node_modules/.bin/commitlint")).filter(|path| path.exists());
    let file =
        std::path::absolute(file).map_err(|error| format!("cannot find {}: {error}", file.display()))?;
    match Command::new(own.unwrap_or("commitlint".into()))
        .arg("--edit")
        .arg(file)
        .current_dir(&repo.root)
        .status()
    {
        Ok(status) => Ok(u8::from(!status.success())),
        Err(error) => {
            print(&format!("BLOCKED  commitlint cannot be started: {error}\n  fix: run `gate setup`\n"))
                .map(|_| 3)
        }
    }
}
