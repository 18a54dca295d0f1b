use std::collections::HashMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use similar::ChangeTag;

use super::measured::{Checked, Measured};
use super::options::{Options, pattern};
use crate::doubt::Doubt;
use crate::host::Host;
use crate::record::{Finding, Level};
use crate::repo::Edit;
use crate::repo::globs::Globs;
use crate::shapes::Many;
use crate::text;

/// Warns of what the change adds, removes or edits, against its base in any scope. What only moves is not reported.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DiffPatterns {
    /// By name: `message`, `fix`, the globs `files`, and a pattern for lines that are `added` or `removed`, whose first group
    /// stands for the line where there is one. With neither, any edit counts, or with `edited`, one to a line that matches.
    rules: IndexMap<String, Rule>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Rule {
    message: String,
    fix: String,
    files: Many<String>,
    added: Option<String>,
    removed: Option<String>,
    edited: Option<String>,
}

/// A line that the change adds or removes, with its place in the file as it is now.
struct Line<'a> {
    file: &'a str,
    number: Option<u32>,
    is_added: bool,
    text: String,
}

fn lines(edit: &Edit) -> Vec<Line<'_>> {
    let (diff, mut next, mut all) = (edit.diff(), 1, Vec::new());
    for line in diff.iter_all_changes().filter(|_| !edit.is_binary()) {
        if line.tag() != ChangeTag::Equal {
            all.push(Line {
                file: &edit.path,
                number: edit.after.as_ref().map(|_| next),
                is_added: line.tag() == ChangeTag::Insert,
                text: line.value().trim().to_owned(),
            });
        }
        next += u32::from(line.tag() != ChangeTag::Delete);
    }
    all
}

impl Options for DiffPatterns {
    const NAME: &str = "diff-patterns";

    fn run(self, host: &Host) -> Checked {
        let change = (host.change)(true)?;
        if let Some(why) = change.no_base.as_ref().filter(|_| change.commit.is_none()) {
            return Err(Doubt::new(
                format!("the change cannot be told: {why}"),
                "fetch the base, or name it with --base",
            ));
        }
        let (edits, mut findings) = (host.repo.edits(&change)?, Vec::new());
        for (name, rule) in &self.rules {
            let globs = Globs::new(&rule.files)?;
            let own = || edits.iter().filter(|edit| globs.matches(&edit.path));
            let mut warn = |file: &str, line: Option<u32>, detail: &str| {
                let message = [rule.message.as_str(), &text::clip(detail, 200)]
                    .into_iter()
                    .filter(|part| !part.is_empty())
                    .collect::<Vec<_>>()
                    .join(": ");
                findings.push(
                    Finding::new(Level::Warning, message)
                        .at(file, line, None)
                        .rule(Some(name))
                        .suggestion(Some(&rule.fix)),
                );
            };
            let Some(written) = rule.added.as_ref().or(rule.removed.as_ref()) else {
                let telling = rule.edited.as_deref().map(pattern).transpose()?;
                for edit in own() {
                    let first = lines(edit)
                        .into_iter()
                        .find(|line| telling.as_ref().is_none_or(|telling| telling.is_match(&line.text)));
                    (first.is_some() || telling.is_none()).then(|| {
                        warn(
                            &edit.path,
                            first.and_then(|line| line.number),
                            if edit.after.is_none() { "the file is deleted" } else { "" },
                        )
                    });
                }
                continue;
            };
            let wanted = pattern(written)?;
            let gist = |line: &Line| {
                wanted.captures(&line.text).map(|found| {
                    found
                        .iter()
                        .skip(1)
                        .flatten()
                        .next()
                        .map_or(line.text.as_str(), |part| part.as_str())
                        .to_owned()
                })
            };
            let (suspect, other): (Vec<_>, Vec<_>) = own()
                .flat_map(lines)
                .filter_map(|line| Some((gist(&line)?, line)))
                .partition(|(_, line)| line.is_added == rule.added.is_some());
            let mut moved: HashMap<String, usize> = HashMap::new();
            other.into_iter().for_each(|(gist, _)| *moved.entry(gist).or_default() += 1);
            for (gist, line) in suspect {
                match moved.get_mut(&gist) {
                    Some(left @ 1..) => *left -= 1,
                    _ => warn(line.file, line.number, &gist),
                }
            }
        }
        Ok(Measured::of(findings))
    }
}
