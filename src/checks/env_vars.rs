use std::collections::HashSet;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::measured::{Checked, Measured};
use super::options::{Options, pattern};
use crate::host::Host;
use crate::record::{Finding, Level};
use crate::repo::globs::Globs;
use crate::shapes::Many;
use crate::text::{self, re};

/// Warns of each environment variable that the code reads and no document names. Metrics: `env_vars_read`, `env_vars_undocumented`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EnvVars {
    /// By language: `files`, and `patterns` whose group `name` is a variable, or `names` a list of them.
    languages: IndexMap<String, Language>,
    /// Globs for the files that document variables.
    docs: Many<String>,
    /// Globs for files that are neither code nor documents.
    exclude: Many<String>,
    /// Globs for names that need no document.
    ignore: Many<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Language {
    files: Many<String>,
    patterns: Many<String>,
}

impl Options for EnvVars {
    const NAME: &str = "env-vars";

    fn run(self, host: &Host) -> Checked {
        let ignored = Globs::new(&self.ignore)?;
        let mut read: IndexMap<String, (&String, u32)> = IndexMap::new();
        for language in self.languages.values() {
            let files = host.files(&language.files, &self.exclude)?;
            let patterns = language
                .patterns
                .iter()
                .filter(|_| !files.is_empty())
                .map(|written| pattern(written))
                .collect::<Result<Vec<_>, _>>()?;
            for file in files.into_iter().filter(|file| host.full(file).is_file()) {
                let source = text::without_comment_lines(&host.read(file)?);
                let line_at = text::line_finder(&source);
                for found in patterns.iter().flat_map(|pattern| pattern.captures_iter(&source)) {
                    let listed = found
                        .name("names")
                        .into_iter()
                        .flat_map(|list| list.as_str().split(','))
                        .filter_map(|item| re!(r"^\s*([A-Za-z_]\w*)").captures(item)?.get(1));
                    for name in found
                        .name("name")
                        .into_iter()
                        .chain(listed)
                        .filter(|name| !ignored.matches(name.as_str()))
                    {
                        read.entry(name.as_str().to_owned())
                            .or_insert((file, line_at(found.get_match().start())));
                    }
                }
            }
        }
        let mut documented = HashSet::new();
        for file in host
            .among(host.repo.files()?, &self.docs, &self.exclude)?
            .into_iter()
            .filter(|file| !read.is_empty() && host.full(file).is_file())
        {
            documented.extend(
                re!(r"[A-Za-z0-9_]+")
                    .find_iter(&host.read(file)?)
                    .filter_map(|word| read.get_index_of(word.as_str())),
            );
        }
        let finding = |(_, (name, (file, line))): (usize, (&String, &(&String, u32)))| {
            Finding::new(Level::Warning, format!("the variable {name} is not documented"))
                .at(file, Some(*line), None)
                .rule(Some("undocumented-variable"))
                .suggestion(Some(&format!("add `{name}=` to .env.example")))
        };
        let findings: Vec<Finding> =
            read.iter().enumerate().filter(|(at, _)| !documented.contains(at)).map(finding).collect();
        Ok(Measured::of(findings)
            .count("env_vars_read", read.len())
            .count("env_vars_undocumented", read.len() - documented.len())
            .output(read.keys().collect::<Vec<_>>()))
    }
}
