//! Puts probes into a file, which note in a trail that the code at a mutant has run.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::targets::Source;
use crate::checks::options::pattern;
use crate::checks::syntax::Node;
use crate::text::re;
use crate::unverified::Unverified;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Probing {
    /// An expression that notes the number `@probe` in the file `@trail`.
    call: String,
    header: String,
    footer: String,
    /// A pattern for what must stay at the top of a file.
    prologue: String,
    /// The kinds of node that hold statements.
    blocks: Vec<String>,
    /// The kinds of statement that can be used before they are reached.
    hoisted: Vec<String>,
    /// The kinds of function whose body may be an expression, which a comma joins the probe to.
    lambdas: Vec<String>,
}

pub type Probe = usize;

/// A file with probes.
pub struct Probed {
    pub text: String,
    /// Runs when the file is loaded.
    pub on_load: Probe,
    /// For each place that was asked for, the probe that runs before it.
    pub probes: Vec<Probe>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Spot {
    Statement(usize),
    Expression(Range<usize>),
}

impl Probing {
    /// `None` at the top of a file.
    fn spot(&self, root: &Node, place: &Range<usize>) -> Option<Spot> {
        let holds = |node: &Node| node.range().start <= place.start && place.end <= node.range().end;
        let is_among = |kinds: &[String], node: &Node| kinds.iter().any(|kind| *kind == node.kind());
        let (mut parent, mut nearest) = (root.clone(), None);
        loop {
            let Some(node) = parent.children().find(holds) else { return nearest };
            let is_statement = is_among(&self.blocks, &parent)
                && re!("_(statement|declaration|definition)$").is_match(&node.kind())
                && !is_among(&self.hoisted, &node);
            let is_body = is_among(&self.lambdas, &parent)
                && !is_among(&self.blocks, &node)
                && parent.field("body").is_some_and(|body| body.range() == node.range());
            if is_statement {
                nearest = Some(Spot::Statement(node.range().start));
            } else if is_body {
                nearest = Some(Spot::Expression(node.range()));
            }
            parent = node;
        }
    }

    /// The probes are numbered from `first`.
    pub fn apply(
        &self,
        source: &Source,
        places: &[Range<usize>],
        first: Probe,
        trail: &Path,
    ) -> Result<Probed, Unverified> {
        let (root, whole, prologue) = (source.tree.root(), source.tree.source(), pattern(&self.prologue)?);
        let start = root.children().find(|node| !prologue.is_match(&node.text()));
        let top = Spot::Statement(start.map_or(whole.len(), |node| node.range().start));
        let mut spots = HashMap::from([(top.clone(), first)]);
        let mut number = |place| {
            let next = first + spots.len();
            *spots.entry(self.spot(&root, place).unwrap_or(top.clone())).or_insert(next)
        };
        let probes = places.iter().map(&mut number).collect();

        // Of two at one offset, that with the lower rank comes first.
        let mut insertions: Vec<(usize, u8, String)> = Vec::new();
        for (spot, probe) in spots {
            let call = self.call.replace("@probe", &probe.to_string());
            match spot {
                Spot::Statement(at) => {
                    insertions.push((at, 2, format!("{call};{}", break_before(whole, at))))
                }
                Spot::Expression(range) => {
                    insertions.extend([(range.start, 3, format!("({call}, ")), (range.end, 1, ")".into())])
                }
            }
        }
        let shebang = re!(r"^#!.*\n").find(whole).map_or(0, |line| line.end());
        insertions.push((shebang, 0, self.header.clone()));
        insertions.sort_by_key(|(at, rank, _)| Reverse((*at, *rank)));
        let trail = serde_json::Value::from(trail.to_string_lossy()).to_string();
        let mut text = format!("{whole}\n{}", self.footer.replace("@trail", &trail));
        for (at, _, inserted) in insertions {
            text.insert_str(at, &inserted);
        }
        Ok(Probed { text, on_load: first, probes })
    }
}

/// What keeps a statement at the start of its line, if it stands there.
fn break_before(source: &str, at: usize) -> String {
    let before = source[..at].rsplit('\n').next().unwrap_or_default();
    if before.trim().is_empty() { format!("\n{before}") } else { " ".into() }
}
