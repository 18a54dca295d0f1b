//! Makes the mutants of a file from its syntax tree.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::targets::Source;
use crate::checks::options::pattern;
use crate::checks::syntax::{Language, Node};
use crate::shapes::Many;
use crate::text;
use crate::unverified::Unverified;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Operator {
    description: String,
    kind: Many<String>,
    within: Many<String>,
    field: Option<String>,
    swap: IndexMap<String, String>,
    text: String,
    to: Option<String>,
}

/// Why a survivor matters, most first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bearing {
    ChangedLine,
    Called,
    Elsewhere,
}

pub struct Mutant {
    pub id: String,
    pub file: String,
    pub line: u32,
    pub column: u32,
    pub bearing: Bearing,
    pub description: String,
    /// In the file's text with `\n` line ends.
    pub range: Range<usize>,
    pub replacement: String,
    /// The lines that it changes, as they are and as they become.
    pub before: String,
    pub after: String,
}

pub struct Maker<'a> {
    pub operators: Vec<&'a Operator>,
    /// For a statement that is left alone.
    pub spare: &'a str,
    /// For a comment that marks its line's mutants as equivalent.
    pub equivalent: &'a str,
}

/// The names of the functions around a node. That of a constructor, or of a lambda, is the one on what holds it.
fn holders(node: &Node, language: &Language) -> Vec<String> {
    let names = |function: Node| {
        let own = Language::name_of(&function)
            .map(|name| name.text().into_owned())
            .filter(|name| !["constructor", "__init__"].contains(&name.as_str()));
        own.or_else(|| {
            Some(
                function
                    .ancestors()
                    .take(3)
                    .find_map(|above| {
                        Language::name_of(&above)
                            .or_else(|| above.field("key"))
                            .or_else(|| above.field("left")?.field("property"))
                    })?
                    .text()
                    .into_owned(),
            )
        })
    };
    // What joins a Python function to its decorators has no name, and is no constructor.
    let is_own = |above: &Node| language.is_function(above) && above.field("definition").is_none();
    node.ancestors().filter(is_own).filter_map(names).collect()
}

impl Maker<'_> {
    pub fn make(
        &self,
        file: &str,
        source: &Source,
        changed: &BTreeSet<u32>,
        called: &HashSet<String>,
    ) -> Result<Vec<Mutant>, Unverified> {
        let (whole, tests) = (source.tree.source(), source.test_lines()?);
        let optional = |written: &str| (!written.is_empty()).then(|| pattern(written)).transpose();
        let (spare, equivalent) = (optional(self.spare)?, optional(self.equivalent)?);
        let operators = self
            .operators
            .iter()
            .map(|operator| {
                Ok((
                    *operator,
                    pattern(&format!(
                        "(?s)^(?:{})$",
                        if operator.text.is_empty() { ".*" } else { &operator.text }
                    ))?,
                ))
            })
            .collect::<Result<Vec<_>, Unverified>>()?;
        let (mut all, mut seen, mut open) = (Vec::new(), HashSet::new(), vec![source.tree.root()]);
        while let Some(parent) = open.pop() {
            for node in parent.children() {
                let line = node.start_pos().line() as u32 + 1;
                let is_statement = text::re!("_statement$|^call|invocation$|annotation$|attribute_item|decorator")
                        .is_match(&node.kind())
                        // An exported class starts with its decorators.
                        && node.kind() != "export_statement";
                if tests.iter().any(|lines| lines.contains(&line))
                    || is_statement && spare.as_ref().is_some_and(|spare| spare.is_match(&node.text()))
                {
                    continue;
                }
                let is_among = |kinds: &[String], node: &Node| {
                    kinds.is_empty() || kinds.iter().any(|kind| *kind == node.kind())
                };
                for (operator, shape) in operators.iter().filter(|(operator, _)| {
                    is_among(&operator.within, &parent) && is_among(&operator.kind, &node)
                }) {
                    let (old, range) = (node.text(), node.range());
                    let in_place = operator
                        .field
                        .as_ref()
                        .is_none_or(|field| parent.field(field).is_some_and(|child| child.range() == range));
                    let shaped = || {
                        Some(
                            shape
                                .replace(
                                    &old,
                                    operator
                                        .to
                                        .as_ref()
                                        .filter(|_| node.is_named() && shape.is_match(&old))?,
                                )
                                .into_owned(),
                        )
                    };
                    let Some(new) = operator
                        .swap
                        .get(&*old)
                        .cloned()
                        .or_else(shaped)
                        .filter(|new| in_place && *new != old)
                    else {
                        continue;
                    };
                    let lines = whole[..range.start].rfind('\n').map_or(0, |at| at + 1)
                        ..whole[range.end..].find('\n').map_or(whole.len(), |at| range.end + at);
                    if equivalent.as_ref().is_some_and(|mark| mark.is_match(&whole[lines.clone()]))
                        || !seen.insert((range.clone(), new.clone()))
                    {
                        continue;
                    }
                    let column = (range.start - lines.start) as u32 + 1;
                    all.push(Mutant {
                        id: format!("M-{}", &text::digest([file, &format!("{line}:{column}"), &new])[..8]),
                        file: file.to_owned(),
                        bearing: match changed.contains(&line) {
                            true => Bearing::ChangedLine,
                            false
                                if holders(&node, source.language)
                                    .iter()
                                    .any(|name| called.contains(name)) =>
                            {
                                Bearing::Called
                            }
                            false => Bearing::Elsewhere,
                        },
                        description: operator.description.clone(),
                        before: text::clip(whole[lines.clone()].trim(), 300),
                        after: text::clip(
                            format!(
                                "{}{new}{}",
                                &whole[lines.start..range.start],
                                &whole[range.end..lines.end]
                            )
                            .trim(),
                            300,
                        ),
                        replacement: new,
                        line,
                        column,
                        range,
                    });
                }
                open.push(node);
            }
        }
        Ok(all)
    }
}
