//! Code as tokens, so that neither layout nor comments tell two pieces apart.

use std::collections::HashMap;
use std::ops::Range;

use crate::checks::syntax::{Language, Node, Tree};

/// Code that is nested deeper than this is not looked into.
pub const DEEPEST: usize = 200;

struct Token {
    start: usize,
    text: String,
    is_string: bool,
}

pub struct Code {
    pub tree: Tree,
    tokens: Vec<Token>,
    counts: HashMap<String, usize>,
}

fn is_string(node: &Node) -> bool {
    node.is_named()
        && (node.kind().ends_with("string") && node.kind() != "concatenated_string"
            || node.kind().ends_with("string_literal"))
}

fn joined<'a>(words: impl Iterator<Item = &'a str>) -> String {
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let mut text = String::new();
    for word in words {
        if text.ends_with(is_word) && word.starts_with(is_word) {
            text.push(' ');
        }
        // A formatter adds and removes the comma before a closing bracket.
        if [")", "]", "}"].contains(&word) && text.ends_with(',') {
            text.pop();
        }
        text += word;
    }
    text
}

pub fn line(node: &Node) -> u32 {
    node.start_pos().line() as u32 + 1
}

/// The children that are neither punctuation nor comments.
pub fn parts<'a>(node: &Node<'a>) -> Vec<Node<'a>> {
    node.children().filter(|child| child.is_named() && !child.kind().contains("comment")).collect()
}

impl Code {
    pub fn parse(file: &str, source: &str) -> Option<Self> {
        let tree = Tree::try_new(source, Language::of(file)?.1).ok()?;
        let mut tokens = Vec::new();
        let mut open = vec![tree.root()];
        while let Some(node) = open.pop() {
            if node.kind().contains("comment") {
                continue;
            }
            if is_string(&node) {
                let text = format!("\"{}\"", node.text().trim_matches(['"', '\'', '`']));
                tokens.push(Token { start: node.range().start, text, is_string: true });
            } else if node.is_leaf() {
                tokens.push(Token {
                    start: node.range().start,
                    text: node.text().trim().to_owned(),
                    is_string: false,
                });
            } else {
                let start = open.len();
                open.extend(node.children());
                open[start..].reverse();
            }
        }
        drop(open);
        tokens.retain(|token| token.text != ";" && !token.text.is_empty());
        let mut counts: HashMap<String, usize> = HashMap::new();
        tokens.iter().for_each(|token| *counts.entry(token.text.clone()).or_default() += 1);
        Some(Self { tree, tokens, counts })
    }

    /// How often the file has a word.
    pub fn count(&self, word: &str) -> usize {
        self.counts.get(word).copied().unwrap_or(0)
    }

    fn within(&self, bytes: Range<usize>) -> &[Token] {
        let [from, to] =
            [bytes.start, bytes.end].map(|at| self.tokens.partition_point(|token| token.start < at));
        &self.tokens[from..to.max(from)]
    }

    pub fn words(&self, node: &Node) -> impl Iterator<Item = &str> {
        self.within(node.range()).iter().map(|token| token.text.as_str())
    }

    pub fn text(&self, node: &Node) -> String {
        joined(self.words(node))
    }

    /// With every string empty.
    pub fn shape(&self, node: &Node) -> String {
        joined(
            self.within(node.range()).iter().map(|token| if token.is_string { "\"\"" } else { &token.text }),
        )
    }

    /// With nothing inside its parentheses.
    pub fn outline(&self, bytes: Range<usize>) -> String {
        let mut depth = 0_usize;
        let is_outside = |token: &&Token| {
            depth = depth.saturating_sub(usize::from(token.text == ")"));
            let is_outside = depth == 0;
            depth += usize::from(token.text == "(");
            is_outside
        };
        joined(
            self.within(bytes)
                .iter()
                .filter(is_outside)
                .map(|token| if token.is_string { "()" } else { &token.text }),
        )
    }

    /// What a call calls, and its arguments.
    pub fn call<'a>(&self, node: &Node<'a>) -> Option<(String, Node<'a>)> {
        let kinds = ["call", "call_expression", "method_invocation", "macro_invocation"];
        let arguments = kinds.contains(&&*node.kind()).then(|| node.children().last())??;
        Some((self.outline(node.range().start..arguments.range().start), arguments))
    }
}
