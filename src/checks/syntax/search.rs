//! Finds a pattern, or the uses of a name, in files.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;

use ast_grep_core::Pattern;
use ast_grep_core::tree_sitter::LanguageExt;
use ast_grep_language::SupportLang;
use rayon::prelude::*;
use serde::Serialize;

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
    if Language::is_remark(name) {
        let says_it = |node: &Node| node.kind().contains("comment") && node.text().contains(name);
        return tree
            .root()
            .dfs()
            .filter(|node| says_it(node) && !node.parent().is_some_and(|parent| says_it(&parent)))
            .collect();
    }
    let (bare, is_call) = name.strip_suffix("()").map_or((name, false), |bare| (bare, true));
    let parts: Vec<&str> = re!(r"[\w$]+|[^\w$\s]+").find_iter(bare).map(|part| part.as_str()).collect();
    let is_keyword =
        parts.len() == 1 && !is_call && grammar.get_ts_language().id_for_node_kind(bare, false) != 0;
    let root = tree.root();
    let all = tokens(&root);
    let said = |at: usize| all.get(at).map(|token| token.text().replace("?.", ".")).unwrap_or_default();
    let is_use = |at: &usize| {
        let (token, before) = (&all[*at], |back: usize| at.checked_sub(back).map(said).unwrap_or_default());
        if token.text() != parts[0] || parts.iter().zip(*at..).any(|(part, at)| said(at) != *part) {
            return false;
        }
        let is_global = language.globals.iter().any(|global| global == bare);
        let is_anothers = is_global && before(1) == "." && !language.global_objects.contains(&before(2));
        let defines = token.parent().is_some_and(|parent| {
            language.is_function(&parent)
                && Language::name_of(&parent).is_some_and(|own| own.range() == token.range())
        });
        let after = said(at + parts.len());
        let is_called = ["(", "!", "<", "::", "{"].contains(&after.as_str())
            || after == "." && ["(", "call", "apply"].contains(&said(at + parts.len() + 1).as_str());
        // A global that is handed on, as in `run = eval`, is called under another name.
        let is_handed_on = is_global && token.kind() == "identifier" && ![":", "="].contains(&after.as_str());
        let is_namesake = is_anothers || defines || is_keyword && token.is_named();
        !is_namesake && (!is_call || is_called || is_handed_on)
    };
    let imports = root.dfs().filter(|node| {
        let names_it = || {
            re!(r"(^|[/:])([^/:]+)")
                .captures_iter(node.text().trim_matches(['"', '\'', '`']))
                .any(|part| part[2].eq_ignore_ascii_case(bare))
                || node.text().trim_matches(['"', '\'']) == bare
        };
        let is_imported = || {
            node.ancestors().take(2).any(|above| {
                above.kind().starts_with("import")
                    || above.kind() == "export_statement" && above.field("source").is_some()
                    || re!(r"^(require|import)\(").is_match(&above.text())
            })
        };
        !is_call
            && re!("^(string|interpreted_string_literal)$").is_match(&node.kind())
            && names_it()
            && is_imported()
    });
    (0..all.len())
        .filter(|at| !parts.is_empty() && is_use(at))
        .map(|at| all[at].clone())
        .chain(imports)
        .chain(super::aliases::uses(bare, &root, &all))
        .collect()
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

impl Wanted<'_> {
    pub fn search(self, host: &Host, files: &[&String]) -> Result<Found, Unverified> {
        let (Self::Pattern(written) | Self::Use(written)) = self;
        let words: Vec<String> = re!(r"\$+[A-Z_0-9]*|(\w+)")
            .captures_iter(written)
            .filter_map(|word| Some(word.get(1)?.as_str().to_lowercase()))
            .collect();
        let mut patterns = HashMap::new();
        for (language, grammar) in
            files.iter().filter_map(|file| Language::of(file)).filter(|_| matches!(self, Self::Pattern(_)))
        {
            patterns.entry(grammar).or_insert_with(|| readings(written, language, grammar));
        }
        let (is_source, is_unread) = (Globs::new(&host.paths.source)?, Globs::new(Language::unread())?);
        let has_code = files.iter().any(|file| Language::of(file).is_some());
        let one = |file: &&String| {
            let language = Language::of(file);
            // A glob that names only files with no grammar, such as `*.yaml`, means those.
            let is_code = is_source.matches(file) || is_unread.matches(file) || !has_code;
            if !host.full(file).is_file() || language.is_none() && !is_code && !is_script(host, file) {
                return Ok(Found::default());
            }
            let source = host.read(file)?;
            let lower = source.to_lowercase();
            if !words.iter().all(|word| lower.contains(word)) {
                return Ok(Found::default());
            }
            let unsure = |why: &str| Found {
                unsure: Some(format!("{file} may hold `{written}`, but {why}")),
                ..Found::default()
            };
            let Some((language, grammar)) = language else {
                // Ruby calls without brackets. In a script or a page, a call is written as one.
                let is_called = |word: &String| {
                    is_source.matches(file) || !written.ends_with("()") || lower.contains(&format!("{word}("))
                };
                let may_hold =
                    words.iter().all(|word| has_word(&lower, word)) && words.last().is_none_or(is_called);
                return Ok(if may_hold { unsure("gate has no grammar for it") } else { Found::default() });
            };
            let tree = grammar.ast_grep(&source);
            let mut nodes: Vec<Node> = match patterns.get(&grammar) {
                Some(readings) if readings.is_empty() => {
                    return Ok(unsure(&format!("that is no pattern in {}", language.names[0])));
                }
                Some(readings) => readings
                    .iter()
                    .flat_map(|pattern| tree.root().find_all(pattern).map(Node::from).collect::<Vec<_>>())
                    .collect(),
                None => uses(written, &tree, language, grammar),
            };
            nodes.sort_by_key(|node| node.range().start);
            nodes.dedup_by_key(|node| node.range().start);
            let is_hidden = || {
                tree.root().dfs().any(|node| {
                    node.is_error() && words.iter().any(|word| has_word(&node.text().to_lowercase(), word))
                })
            };
            if nodes.is_empty() && is_hidden() {
                return Ok(unsure("it cannot be parsed"));
            }
            let lines: Vec<&str> = source.lines().collect();
            let found = |node: Node| {
                let (line, column) = node.start_pos().byte_point();
                Match {
                    file: (*file).clone(),
                    line: line as u32 + 1,
                    column: column as u32 + 1,
                    text: text::clip(&redact::mask(lines.get(line).map_or("", |line| line.trim())), 200),
                }
            };
            Ok::<_, Unverified>(Found { matches: nodes.into_iter().map(found).collect(), unsure: None })
        };
        let each = files.par_iter().map(one).collect::<Result<Vec<_>, _>>()?;
        let unsure = each.iter().find_map(|found| found.unsure.clone());
        Ok(Found { matches: each.into_iter().flat_map(|found| found.matches).collect(), unsure })
    }
}
