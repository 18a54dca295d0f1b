use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;

use indexmap::IndexMap;
use rayon::prelude::*;
use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::measured::{Checked, Measured};
use super::options::Options;
use crate::host::Host;
use crate::record::redact::{self, MASK, shapes};
use crate::record::{Finding, Level};
use crate::repo::globs::Globs;
use crate::shapes::Many;
use crate::text::{self, MIB, re};
use crate::unverified::Unverified;

/// A NUL within so many bytes marks a file as binary, as it does for git.
const SNIFFED: usize = 8000;
const LARGEST_TEXT: u64 = 256 * MIB;

/// Looks for secrets in every text file that git does not ignore. Their values are masked in the run's record, reports and logs.
/// A text file over 256 MiB leaves it unverified. Metric: `secrets_found`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Secrets {
    /// By name: `pattern`, whose group `secret` is the value, `description`, and optionally the least `entropy` in bits a
    /// character, a pattern for values that are `harmless`, and globs to `exclude`. An empty pattern turns a rule off.
    rules: IndexMap<String, Rule>,
    /// Globs for files to leave out.
    exclude: Many<String>,
    /// A pattern that marks its line, or the next one if it stands alone in a comment, as a false alarm.
    allow: String,
    /// A pattern for values that are examples under any rule.
    harmless: String,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Rule {
    description: String,
    pattern: String,
    entropy: f64,
    harmless: String,
    exclude: Many<String>,
}

fn compile(pattern: &str) -> Result<Regex, Unverified> {
    Ok(shapes::compile(pattern).map_err(|error| format!("`{pattern}` is {}", text::regex_fault(&error)))?)
}

/// The file's text, or nothing for a binary file, a link or one that is gone.
fn load(host: &Host, file: &str) -> io::Result<Vec<u8>> {
    let path = host.full(file);
    let Some(size) = path.symlink_metadata().ok().filter(|facts| facts.is_file()).map(|facts| facts.len())
    else {
        return Ok(Vec::new());
    };
    let (mut open, mut bytes) = (File::open(&path)?, vec![0; size.min(8 * SNIFFED as u64) as usize]);
    open.read_exact(&mut bytes)?;
    let has_mark = encoding_rs::Encoding::for_bom(&bytes).is_some();
    if !has_mark && bytes[..bytes.len().min(SNIFFED)].contains(&0) {
        return Ok(Vec::new());
    } else if size > LARGEST_TEXT {
        return Err(io::Error::other("it is over the limit of 256 MiB"));
    } else if size > bytes.len() as u64 {
        open.read_to_end(&mut bytes)?;
    }
    Ok(if has_mark { text::decode(&bytes).into_bytes() } else { bytes })
}

struct Scanner<'a> {
    /// All the rules as one, which clears most files in a single pass.
    any: Regex,
    rules: Vec<(&'a String, &'a Rule, Regex, Regex)>,
    allow: Regex,
    harmless: Regex,
}

impl Scanner<'_> {
    fn scan(&self, host: &Host, file: &str) -> Result<Vec<Finding>, Unverified> {
        host.go_on()?;
        let bytes = load(host, file).map_err(|error| {
            Unverified::new(format!("{file} cannot be read: {error}"), "leave it out with `with.exclude`")
        })?;
        if !self.any.is_match(&bytes) {
            return Ok(Vec::new());
        }
        let starts: Vec<usize> = [0]
            .into_iter()
            .chain(bytes.iter().zip(1..).filter(|(byte, _)| **byte == b'\n').map(|(_, after)| after))
            .collect();
        let line =
            |index: usize| &bytes[starts[index]..starts.get(index + 1).copied().unwrap_or(bytes.len())];
        let mut allowed = std::collections::HashMap::new();
        let mut seen: std::collections::BTreeMap<usize, usize> = Default::default();
        let mut findings = Vec::new();
        for (name, rule, pattern, harmless) in &self.rules {
            for found in pattern.captures_iter(&bytes) {
                let Range { start, end } = found.name("secret").unwrap_or(found.get_match()).range();
                let (value, index) = (
                    &bytes[start..end],
                    starts.partition_point(|begin| *begin <= found.get_match().start()) - 1,
                );
                let marks_next = |above: &[u8]| {
                    self.allow.is_match(above)
                        && text::code_lines(&String::from_utf8_lossy(above)).next().is_none()
                };
                let is_allowed = *allowed.entry(index).or_insert_with(|| {
                    self.allow.is_match(line(index)) || index > 0 && marks_next(line(index - 1))
                });
                let is_known = seen.range(..end).next_back().is_some_and(|(_, known_end)| *known_end > start);
                if is_allowed
                    || is_known
                    || shapes::entropy(value) < rule.entropy
                    || self.harmless.is_match(value)
                    || harmless.is_match(value)
                    || Globs::new(&rule.exclude)?.matches(file)
                {
                    continue;
                }
                seen.insert(start, end);
                let value = String::from_utf8_lossy(value);
                re!(r"\s+|\\n").split(&value).for_each(redact::add);
                let finding = Finding::new(Level::Error, format!("this looks like {}", if rule.description.is_empty() { "a secret" } else { &rule.description }))
                    .at(file, Some(index as u32 + 1), None)
                    .rule(Some(name))
                    .suggestion(Some("revoke it and read it from the environment, or mark a false alarm with `gate:allow-secret` in a comment"));
                // The line may hold more than this one secret, and the digest tells this one from a later one.
                findings.push(Finding {
                    source: Some(format!("{MASK} {}", &text::digest([&*value])[..4])),
                    ..finding
                });
            }
        }
        Ok(findings)
    }
}

impl Options for Secrets {
    const NAME: &str = "secrets";

    fn run(self, host: &Host) -> Checked {
        let active = || self.rules.iter().filter(|(_, rule)| !rule.pattern.is_empty());
        let rules = active()
            .map(|(name, rule)| Ok((name, rule, compile(&rule.pattern)?, compile(&rule.harmless)?)))
            .collect::<Result<_, Unverified>>()?;
        let any = shapes::union(active().map(|(_, rule)| rule.pattern.as_str()));
        let scanner = Scanner {
            rules,
            any: compile(&any)?,
            allow: compile(&self.allow)?,
            harmless: compile(&self.harmless)?,
        };
        let files = host.files(&["**".into()], &self.exclude)?;
        let mut measured = Measured::default();
        for scanned in files.par_iter().map(|file| scanner.scan(host, file)).collect::<Vec<_>>() {
            match scanned {
                Ok(findings) => measured.found.findings.extend(findings),
                Err(unverified) => _ = measured.unverified.get_or_insert(unverified),
            }
        }
        let count = measured.found.findings.len();
        Ok(measured.count("secrets_found", count).output(serde_json::json!({ "files": files.len() })))
    }
}
