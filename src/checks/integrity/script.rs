//! The objects and lists of a configuration that is a program, such as `eslint.config.js`.

use std::collections::{HashMap, HashSet};

use super::code::{self, Code, DEEPEST};
use crate::checks::syntax::Node;

/// Names that stand for each other are followed only so far.
const MOST_NODES: usize = 200_000;

/// A value, with the keys that lead to it. What the program computes stands as its text.
pub type Entry = (Vec<String>, String);

struct Script<'a> {
    code: &'a Code,
    constants: HashMap<String, Node<'a>>,
    used: HashSet<String>,
    visited: usize,
    entries: Vec<Entry>,
}

impl<'a> Script<'a> {
    fn add(&mut self, keys: &[String], node: &Node<'a>, depth: usize) {
        self.visited += 1;
        if depth > DEEPEST || self.visited > MOST_NODES {
            return;
        }
        let (code, kind) = (self.code, node.kind());
        let mut keys = keys.to_vec();
        let parts = match &*kind {
            "import_statement" | "type_annotation" | "hash_bang_line" | "variable_declarator" => return,
            "pair" => {
                keys.extend(node.field("key").map(|name| code.text(&name).trim_matches('"').to_owned()));
                Vec::from_iter(node.field("value"))
            }
            "identifier" | "shorthand_property_identifier" if self.constants.contains_key(&*node.text()) => {
                let name = node.text().into_owned();
                keys.extend((kind != "identifier").then(|| name.clone()));
                self.used.insert(name.clone());
                vec![self.constants[&name].clone()]
            }
            "assignment_expression" => Vec::from_iter(node.field("right")),
            "as_expression" | "satisfies_expression" => code::parts(node).into_iter().take(1).collect(),
            "call_expression" if self.is_given_settings(node) => {
                keys.extend(code.text(node).starts_with("globalIgnores(").then(|| "ignores".to_owned()));
                Vec::from_iter(node.field("arguments"))
            }
            "program"
            | "object"
            | "array"
            | "arguments"
            | "statement_block"
            | "arrow_function"
            | "parenthesized_expression"
            | "spread_element" => code::parts(node),
            _ if kind.ends_with("_statement") || kind.ends_with("_declaration") => code::parts(node),
            _ => return self.entries.push((keys, code.text(node).trim_matches('"').to_owned())),
        };
        parts.iter().for_each(|part| self.add(&keys, part, depth + 1));
    }

    fn is_given_settings(&self, call: &Node) -> bool {
        let is_settings = |inner: Node| {
            ["object", "array"].contains(&&*inner.kind())
                || inner.kind() == "identifier" && self.constants.contains_key(&*inner.text())
        };
        call.field("arguments").is_some_and(|arguments| arguments.dfs().any(is_settings))
    }
}

pub fn entries(code: &Code) -> Vec<Entry> {
    let root = code.tree.root();
    let declared = root.dfs().filter(|node| node.kind() == "variable_declarator");
    let declared =
        declared.filter_map(|node| Some((node.field("name")?.text().into_owned(), node.field("value")?)));
    let declared: Vec<(String, Node)> =
        declared.filter(|(_, value)| !code.text(value).starts_with("require(")).collect();
    let constants = declared.iter().cloned().collect();
    let mut script = Script { code, constants, used: HashSet::new(), visited: 0, entries: Vec::new() };
    script.add(&[], &root, 0);
    // A constant may also reach the settings in a way that is not followed.
    for (name, value) in declared.iter().rev() {
        if !script.used.contains(name) {
            script.add(&[], value, 0);
        }
    }
    script.entries
}
