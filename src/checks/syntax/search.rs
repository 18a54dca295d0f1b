//! Finds a pattern, or the uses of a name, in files.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use ast_grep_core::Pattern;
use ast_grep_core::tree_sitter::LanguageExt;
use ast_grep_language::SupportLang;
use rayon::prelude::*;
use serde::Serialize;

use super::aliases::Imports;
use super::language::{Language, Node, Tree, tokens};
use crate::host::Host;
use crate::record::redact;
use crate::repo::globs::Globs;
use crate::repo::paths;
use crate::text::{self, re};
use crate::unverified::Unverified;

#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    Pattern(&'a str),
    Use(&'a str),
}

#[derive(Serialize)]
pub struct Match {
    pub file: String,
    pub line: u32,
    pub column: u32,
    pub text: String,
}

#[derive(Default)]
pub struct Found {
    pub matches: Vec<Match>,
    /// Why there may be more.
    pub unsure: Option<String>,
}

/// A pattern as a file of its own, and as a statement or member: some grammars read the two differently.
fn readings(source: &str, language: &Language, grammar: SupportLang) -> Vec<Pattern> {
    let plain =
        re!(r"\$\$\$[A-Z_]*|\$").replace_all(source, |found: &regex::Captures| "_".repeat(found[0].len()));
    let is_sound = |code: &str| Some(grammar.ast_grep(code)).filter(|tree| Language::flaws(tree) == 0);
    let within = language.around.iter().filter_map(|[before, after]| {
        let tree = is_sound(&format!("{before}{plain}{after}"))?;
        let kind = tree
            .root()
            .dfs()
            .filter(|node| node.range() == (before.len()..before.len() + plain.len()) && node.is_named())
            .last()?
            .kind()
            .into_owned();
        Pattern::contextual(&format!("{before}{source}{after}"), &kind, grammar).ok()
    });
    Pattern::try_new(source, grammar)
        .ok()
        .filter(|pattern| !pattern.has_error())
        .into_iter()
        .chain(within)
        .collect()
}

fn uses<'a>(name: &str, tree: &'a Tree, language: &Language, grammar: SupportLang) -> Vec<Node<'a>> {
    let root = tree.root();
    if Language::is_remark(name) {
        return comments_with(name, &root);
    }
    let (bare, is_call) = name.strip_suffix("()").map_or((name, false), |bare| (bare, true));
    let parts: Vec<&str> = re!(r"[\w$]+|[^\w$\s]+").find_iter(bare).map(|part| part.as_str()).collect();
    let all = tokens(&root);
    let wanted = Name {
        is_call,
        is_keyword: parts.len() == 1
            && !is_call
            && grammar.get_ts_language().id_for_node_kind(bare, false) != 0,
        is_global: language.globals.iter().any(|global| global == bare),
        parts,
        language,
        tokens: &all,
    };
    let mut nodes: Vec<Node> =
        (0..all.len()).filter(|at| wanted.is_used_at(*at)).map(|at| all[at].clone()).collect();
    if !is_call {
        nodes.extend(root.dfs().filter(|node| is_import_of(bare, node)));
    }
    nodes.extend(Imports::of(bare, &root, &all).iter().flat_map(Imports::uses));
    nodes
}

fn hands_module_on(name: &str, tree: &Tree) -> bool {
    let (root, bare) = (tree.root(), name.trim_end_matches("()"));
    Imports::of(bare, &root, &tokens(&root)).is_some_and(|imports| imports.hands_module_on(&root))
}

/// The outermost comments that hold a text.
fn comments_with<'a>(text: &str, root: &Node<'a>) -> Vec<Node<'a>> {
    let says_it = |node: &Node| node.kind().contains("comment") && node.text().contains(text);
    root.dfs().filter(|node| says_it(node) && !node.parent().is_some_and(|parent| says_it(&parent))).collect()
}

/// A name such as `os.system`, and the tokens of the file in which it is looked for.
struct Name<'a, 'tree> {
    parts: Vec<&'a str>,
    is_call: bool,
    is_keyword: bool,
    is_global: bool,
    language: &'a Language,
    tokens: &'a [Node<'tree>],
}

impl Name<'_, '_> {
    /// Empty outside the file.
    fn token(&self, at: usize) -> String {
        self.tokens.get(at).map(|token| token.text().replace("?.", ".")).unwrap_or_default()
    }

    fn is_used_at(&self, at: usize) -> bool {
        let is_there = self.parts.first().is_some_and(|first| self.tokens[at].text() == *first)
            && self.parts.iter().zip(at..).all(|(part, at)| self.token(at) == *part);
        is_there && !self.is_namesake(at) && (!self.is_call || self.is_called(at))
    }

    /// Whether it is another object's member, a definition, or a variable with a keyword's name.
    fn is_namesake(&self, at: usize) -> bool {
        let token = &self.tokens[at];
        let is_member = self.token(at.wrapping_sub(1)) == ".";
        if self.is_global
            && is_member
            && !self.language.global_objects.contains(&self.token(at.wrapping_sub(2)))
        {
            return true;
        }
        let function = token.parent().filter(|parent| self.language.is_function(parent));
        let is_defined =
            function.and_then(|it| Language::name_of(&it)).is_some_and(|own| own.range() == token.range());
        is_defined || self.is_keyword && token.is_named()
    }

    fn is_called(&self, at: usize) -> bool {
        let end = at + self.parts.len();
        match self.token(end).as_str() {
            "(" | "!" | "<" | "::" | "{" => true,
            "." if ["(", "call", "apply"].contains(&self.token(end + 1).as_str()) => true,
            ":" | "=" => false,
            // A global that is handed on, as in `run = eval`, is called under another name.
            _ => self.is_global && self.tokens[at].kind() == "identifier",
        }
    }
}

/// Whether a node is the string by which a module is imported.
fn is_import_of(module: &str, node: &Node) -> bool {
    if !["string", "interpreted_string_literal"].contains(&&*node.kind()) {
        return false;
    }
    let text = node.text();
    let path = text.trim_matches(['"', '\'', '`']);
    let names_it = path == module || path.split(['/', ':']).any(|part| part.eq_ignore_ascii_case(module));
    names_it && node.ancestors().take(2).any(|above| is_import(&above))
}

fn is_import(node: &Node) -> bool {
    let is_reexport = node.kind() == "export_statement" && node.field("source").is_some();
    node.kind().starts_with("import") || is_reexport || re!(r"^(require|import)\(").is_match(&node.text())
}

/// Whether a file with no ending starts with `#!`.
fn is_script(host: &Host, file: &str) -> bool {
    let mut start = [0; 2];
    !paths::name(file).contains('.')
        && File::open(host.full(file)).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"#!"
}

fn has_word(text: &str, word: &str) -> bool {
    re!(r"\w+").find_iter(text).any(|found| found.as_str() == word)
}

/// One search, made ready for a list of files.
struct Search<'a> {
    host: &'a Host,
    written: &'a str,
    /// The words, in lower case, that a file with a match must hold.
    words: Vec<String>,
    /// Empty in a search for a name.
    patterns: HashMap<SupportLang, Vec<Pattern>>,
    sources: Arc<Globs>,
    /// Code for which gate has no grammar.
    unread: Arc<Globs>,
    has_code: bool,
}

impl Search<'_> {
    fn unsure(&self, file: &str, why: &str) -> Found {
        Found { unsure: Some(format!("{file} may hold `{}`, but {why}", self.written)), ..Found::default() }
    }

    /// A glob that names only files with no grammar, such as `*.yaml`, means those.
    fn concerns(&self, file: &str) -> bool {
        let is_code = Language::of(file).is_some() || self.sources.matches(file) || self.unread.matches(file);
        self.host.full(file).is_file() && (is_code || !self.has_code || is_script(self.host, file))
    }

    fn in_file(&self, file: &str) -> Result<Found, Unverified> {
        if !self.concerns(file) {
            return Ok(Found::default());
        }
        let source = self.host.read(file)?;
        let lower = source.to_lowercase();
        if !self.words.iter().all(|word| lower.contains(word)) {
            return Ok(Found::default());
        }
        Ok(match Language::of(file) {
            Some((language, grammar)) => self.in_tree(file, &source, language, grammar),
            None if self.may_be_in_text(file, &lower) => self.unsure(file, "gate has no grammar for it"),
            None => Found::default(),
        })
    }

    /// Ruby calls without brackets. In a script or a page, a call is written as one.
    fn may_be_in_text(&self, file: &str, lower: &str) -> bool {
        let needs_bracket = self.written.ends_with("()") && !self.sources.matches(file);
        let is_called =
            self.words.last().is_none_or(|word| !needs_bracket || lower.contains(&format!("{word}(")));
        is_called && self.words.iter().all(|word| has_word(lower, word))
    }

    fn in_tree(&self, file: &str, source: &str, language: &Language, grammar: SupportLang) -> Found {
        let tree = grammar.ast_grep(source);
        let mut nodes = Vec::new();
        match self.patterns.get(&grammar) {
            Some(readings) if readings.is_empty() => {
                return self.unsure(file, &format!("that is no pattern in {}", language.names[0]));
            }
            Some(readings) => {
                for pattern in readings {
                    nodes.extend(tree.root().find_all(pattern).map(Node::from));
                }
            }
            None => nodes = uses(self.written, &tree, language, grammar),
        }
        if nodes.is_empty() && tree.root().dfs().any(|node| self.may_hide_it(&node)) {
            return self.unsure(file, "it cannot be parsed");
        }
        if nodes.is_empty() && self.patterns.is_empty() && hands_module_on(self.written, &tree) {
            return self.unsure(file, "it passes the module on as a value, which gate does not follow");
        }
        nodes.sort_by_key(|node| node.range().start);
        nodes.dedup_by_key(|node| node.range().start);
        let lines: Vec<&str> = source.lines().collect();
        Found { matches: nodes.iter().map(|node| Match::at(file, &lines, node)).collect(), unsure: None }
    }

    fn may_hide_it(&self, node: &Node) -> bool {
        node.is_error() && self.words.iter().any(|word| has_word(&node.text().to_lowercase(), word))
    }
}

impl Match {
    fn at(file: &str, lines: &[&str], node: &Node) -> Self {
        let (line, column) = node.start_pos().byte_point();
        let text = text::clip(&redact::mask(lines.get(line).map_or("", |line| line.trim())), 200);
        Self { file: file.to_owned(), line: line as u32 + 1, column: column as u32 + 1, text }
    }
}

impl Wanted<'_> {
    pub fn search(self, host: &Host, files: &[&String]) -> Result<Found, Unverified> {
        let (Self::Pattern(written) | Self::Use(written)) = self;
        let words = re!(r"\$+[A-Z_0-9]*|(\w+)").captures_iter(written);
        let mut search = Search {
            host,
            written,
            words: words.filter_map(|word| Some(word.get(1)?.as_str().to_lowercase())).collect(),
            patterns: HashMap::new(),
            sources: Globs::new(&host.paths.source)?,
            unread: Globs::new(Language::unread())?,
            has_code: false,
        };
        for (language, grammar) in files.iter().filter_map(|file| Language::of(file)) {
            search.has_code = true;
            if matches!(self, Self::Pattern(_)) {
                search.patterns.entry(grammar).or_insert_with(|| readings(written, language, grammar));
            }
        }
        let mut all = Found::default();
        for found in files.par_iter().map(|file| search.in_file(file)).collect::<Result<Vec<_>, _>>()? {
            all.matches.extend(found.matches);
            all.unsure = all.unsure.or(found.unsure);
        }
        Ok(all)
    }
}
