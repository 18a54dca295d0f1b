//! The grammars, and what `presets/languages.toml` says of each.

use std::sync::LazyLock;

use ast_grep_core::AstGrep;
use ast_grep_core::tree_sitter::StrDoc;
use ast_grep_language::SupportLang;
use indexmap::IndexMap;
use regex::Regex;
use serde::Deserialize;

use crate::text::re;

pub type Tree = AstGrep<StrDoc<SupportLang>>;
pub type Node<'a> = ast_grep_core::Node<'a, StrDoc<SupportLang>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Language {
    /// What people call it, in lower case. The first is its own.
    pub names: Vec<String>,
    /// For each file ending, the grammar.
    pub endings: IndexMap<String, String>,
    /// The kinds of node that are a function.
    pub functions: Vec<String>,
    /// What stands before and after a statement to make it a whole file.
    pub around: Vec<[String; 2]>,
    /// Names that are also those of unrelated methods.
    pub globals: Vec<String>,
    /// The objects through which those are reached all the same.
    pub global_objects: Vec<String>,
    /// Whether a test sees names of files that it does not import.
    pub shares_names: bool,
    /// The name of a JSON file whose `name` is what other packages import its folder by.
    pub manifest: Option<String>,
    /// A pattern for the node before one that is test code, in a file of the product.
    pub test_mark: Option<String>,
}

#[derive(Deserialize)]
struct Preset {
    unread: Vec<String>,
    remarks: String,
    #[serde(flatten)]
    languages: IndexMap<String, Language>,
}

static PRESET: LazyLock<Preset> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../presets/languages.toml")).expect("a valid preset")
});

impl Language {
    pub fn named(name: &str) -> Option<&'static Self> {
        PRESET.languages.values().find(|language| language.names.contains(&name.to_lowercase()))
    }

    pub fn of(file: &str) -> Option<(&'static Self, SupportLang)> {
        let ending = file.rsplit_once('.')?.1.to_lowercase();
        PRESET
            .languages
            .values()
            .find_map(|language| Some((language, language.endings.get(&ending)?.parse().ok()?)))
    }

    /// Globs for files that may hold code, though gate has no grammar for them.
    pub fn unread() -> &'static [String] {
        &PRESET.unread
    }

    /// Whether the name, such as `@ts-ignore`, is used by writing it in a comment.
    pub fn is_remark(name: &str) -> bool {
        static REMARKS: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(&PRESET.remarks).expect("a valid preset"));
        REMARKS.is_match(name)
    }

    pub fn globs(&self) -> Vec<String> {
        self.endings.keys().map(|ending| format!("*.{ending}")).collect()
    }

    pub fn is_function(&self, node: &Node) -> bool {
        node.is_named() && self.functions.iter().any(|kind| *kind == node.kind())
    }

    /// The node that names a definition. Kotlin's grammar has no fields, so there it is the first identifier.
    pub fn name_of<'a>(node: &Node<'a>) -> Option<Node<'a>> {
        let first = || {
            node.children()
                .find(|child| child.kind().ends_with("identifier"))
                .filter(|_| node.kind().ends_with("_declaration"))
        };
        node.field("name").or_else(first)
    }

    /// How many places the grammar could not read.
    pub fn flaws(tree: &Tree) -> usize {
        tree.root().dfs().filter(|node| node.is_error() || node.is_missing()).count()
    }
}

/// The tokens of the code, with those in a string's interpolations, but no comment and no text of a string.
pub(super) fn tokens<'a>(top: &Node<'a>) -> Vec<Node<'a>> {
    let (mut all, mut open) = (Vec::new(), vec![top.clone()]);
    while let Some(node) = open.pop() {
        if node.is_named()
            && re!("comment|string_(fragment|content)|literal_content|jsx_text|regex_pattern")
                .is_match(&node.kind())
        {
            continue;
        }
        let start = open.len();
        open.extend(node.children());
        open[start..].reverse();
        all.extend(node.is_leaf().then_some(node));
    }
    all
}
