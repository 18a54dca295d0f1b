//! What a change takes away from the checks, found by comparing it with its base.

mod bag;
mod body;
mod code;
mod collection;
mod commands;
mod configs;
mod inventory;
mod knowledge;
mod loosening;
mod pairing;
mod rule;
mod script;
mod settings;
mod tests;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::diff_patterns;
use super::measured::{Checked, Measured};
use super::options::Options;
use crate::formats::coverage::hints;
use crate::host::Host;
use crate::record::Finding;
use crate::repo::Edit;
use crate::repo::globs::Globs;
use crate::shapes::Many;
use crate::text;
use bag::Bag;
use collection::Collection;
use rule::Rule;

/// Warns of what the change takes away from the tests, their assertions, the tools' settings, the declared checks and the
/// lines that coverage counts. It compares with the base in any scope, and runs none of the repository's code.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Integrity {
    /// Globs for files that are not compared.
    exclude: Many<String>,
    /// Patterns for what has no parser, as for `diff-patterns`.
    rules: IndexMap<String, diff_patterns::Rule>,
}

/// The lines that comments newly keep out of coverage. One that has only moved or changed is no more than before.
fn exclusions(edits: &[&Edit]) -> Vec<Finding> {
    fn hinted(source: &Option<String>) -> Vec<(u32, &str)> {
        source.as_deref().map(hints::left_out).unwrap_or_default()
    }
    let sides: Vec<_> =
        edits.iter().map(|edit| (&edit.path, hinted(&edit.before), hinted(&edit.after))).collect();
    let mut earlier: Bag = sides.iter().flat_map(|(_, before, _)| before).map(|(_, line)| *line).collect();
    let mut findings = Vec::new();
    for (file, before, after) in sides.iter().filter(|(_, before, after)| after.len() > before.len()) {
        let fresh: Vec<u32> =
            after.iter().filter(|(_, line)| !earlier.take(line)).map(|(number, _)| *number).collect();
        let more = text::count(fresh.len().min(after.len() - before.len()), "more line");
        let finding = |first: &u32| {
            Rule::CoverageExclusion.finding(file, Some(*first), &format!("coverage leaves out {more}"))
        };
        findings.extend(fresh.first().map(finding));
    }
    findings
}

impl Options for Integrity {
    const NAME: &str = "integrity";

    fn run(self, host: &Host) -> Checked {
        let change = diff_patterns::change_from_base(host)?;
        let all = host.repo.edits(&change)?;
        let mut findings = diff_patterns::search(&self.rules, &all)?;
        let (excluded, sources) = (Globs::new(&self.exclude)?, Globs::new(&host.paths.source)?);
        let edits: Vec<&Edit> =
            all.iter().filter(|edit| !excluded.matches(&edit.path) && !edit.is_binary()).collect();
        if edits.is_empty() {
            return Ok(Measured::of(findings));
        }
        let declarations = (host.declarations)(&change)?;
        let collection = Collection::new(host, &declarations)?;
        findings.extend(tests::compare(&edits, &collection));
        host.go_on()?;
        let test_files = collection.test_files();
        findings.extend(configs::compare(host, &edits, &declarations.tools, &test_files)?);
        if let Some(before) = &declarations.before {
            findings.extend(commands::compare(before, &declarations.after, host.repo.files()?, &test_files));
        }
        findings.extend(exclusions(
            &edits.into_iter().filter(|edit| sources.matches(&edit.path)).collect::<Vec<_>>(),
        ));
        Ok(Measured::of(findings))
    }
}
