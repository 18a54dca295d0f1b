//! Formats that are defined in TOML, by a regular expression.

use std::collections::VecDeque;
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::error::{BadPattern, Unreadable};
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Category, Finding, Level};
use crate::text;

/// More matches than this mean that the pattern is too loose, and would fill the memory.
const MOST_FINDINGS: usize = 500_000;
const GROUPS: &[&str] = &["file", "line", "column", "level", "rule", "message", "suggestion"];

pub static PRESETS: LazyLock<IndexMap<String, LineFormat>> = LazyLock::new(|| {
    let presets: IndexMap<String, LineFormat> =
        toml::from_str(include_str!("../../presets/line-formats.toml")).expect("a valid preset");
    presets.into_iter().map(|(name, format)| (name, LineFormat { skips_source: true, ..format })).collect()
});

/// Output in which each line that matches is one finding.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LineFormat {
    /// What it reads.
    #[serde(default)]
    pub description: String,
    /// A regular expression with any of the named groups `file`, `line`, `column`, `level`, `rule`, `message` and `suggestion`.
    pub pattern: String,
    /// The level where the pattern captures none.
    #[serde(default)]
    pub level: Level,
    /// The level that each captured word means, beyond the usual words.
    #[serde(default)]
    pub levels: IndexMap<String, Level>,
    /// The rule where the pattern captures none.
    pub rule: Option<String>,
    /// The message where the pattern captures none. Without it, the whole line.
    pub message: Option<String>,
    /// The kind of fault.
    #[serde(default)]
    pub category: Category,
    /// The exit codes that mean that the tool found something. Any other but 0 is a crash.
    #[serde(default)]
    pub exit_codes: Vec<i32>,
    /// Whether its errors are warnings where the tool exits with 0, as one with a threshold of its own may.
    #[serde(default)]
    pub exit_decides: bool,
    /// Whether quoted source is passed over. A pipeline's own pattern sees every line.
    #[serde(skip)]
    skips_source: bool,
    /// Whether `auto` looks for it. Only gate's own formats are.
    #[serde(default)]
    #[schemars(skip)]
    pub auto: bool,
}

impl LineFormat {
    pub fn compile(&self) -> Result<Regex, BadPattern> {
        let pattern = Regex::new(&self.pattern)?;
        match pattern.capture_names().flatten().find(|name| !GROUPS.contains(name)) {
            Some(name) => {
                Err(BadPattern::UnknownGroup { name: name.to_owned(), help: text::suggest(name, GROUPS) })
            }
            None => Ok(pattern),
        }
    }

    /// How many lines the pattern spans: one more for each `\n` outside a class.
    fn height(&self) -> usize {
        let parts = text::re!(r"\\.|\[(?:\\.|[^\]\\])*\]").find_iter(&self.pattern);
        1 + parts.filter(|part| part.as_str() == r"\n").count()
    }

    pub(super) fn read(&self, source: &Source) -> Reading {
        let pattern = self.compile()?;
        let mut findings = Vec::new();
        let (height, mut window) = (self.height(), VecDeque::new());
        let take = |next: &str| {
            if window.len() == height {
                window.pop_front();
            }
            window.push_back(next.to_owned());
            let line = &window.make_contiguous().join("\n");
            let Some(found) = pattern.captures(line).filter(|_| findings.len() <= MOST_FINDINGS) else {
                return;
            };
            window.clear();
            let part = |name: &str| {
                found.name(name).map(|part| part.as_str().trim()).filter(|part| !part.is_empty())
            };
            let number = |name: &str| part(name)?.parse().ok();
            let known = |word: &str| {
                self.levels.iter().find(|(key, _)| key.eq_ignore_ascii_case(word)).map(|(_, level)| *level)
            };
            let level = part("level")
                .map_or(self.level, |word| known(word).unwrap_or_else(|| Level::from_word(word)));
            let message = part("message").or(self.message.as_deref()).unwrap_or(line.trim());
            findings.push(
                Finding::new(level, text::clip(message, Finding::DETAIL_BYTES))
                    .at(&source.file(part("file").unwrap_or_default()), number("line"), number("column"))
                    .rule(part("rule").or(self.rule.as_deref()))
                    .suggestion(part("suggestion"))
                    .category(self.category),
            );
        };
        // A pattern for annotations needs them whole.
        if self.skips_source && !self.pattern.starts_with("^::") {
            source.each_own_line(take)?
        } else {
            source.each_line(take)?
        }
        if findings.len() > MOST_FINDINGS {
            return Err(Unreadable::OverLimit { most: MOST_FINDINGS, unit: "findings" });
        }
        let parsed = Parsed::of(findings)?;
        Ok(if self.exit_decides && source.passed { parsed.tolerated() } else { parsed })
    }
}
