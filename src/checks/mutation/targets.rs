//! Which files a changed test covers, and which functions it calls.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use ast_grep_core::tree_sitter::LanguageExt;

use crate::checks::options::pattern;
use crate::checks::syntax::{Language, Node, Tree};
use crate::host::Host;
use crate::impact::{Aliases, FileGraph, ImportRules, Sources};
use crate::repo::globs::Globs;
use crate::repo::paths;
use crate::text::re;
use crate::unverified::Unverified;

pub struct Source {
    pub language: &'static Language,
    pub tree: Tree,
}

fn lines_of(node: &Node) -> Range<u32> {
    node.start_pos().line() as u32 + 1..node.end_pos().line() as u32 + 2
}

impl Source {
    pub fn read(host: &Host, file: &str) -> Result<Option<Self>, Unverified> {
        let language =
            Language::of(file).filter(|_| host.full(file).is_file() && !host.full(file).is_symlink());
        language
            .map(|(language, grammar)| Ok(Self { language, tree: grammar.ast_grep(host.read(file)?) }))
            .transpose()
    }

    /// The lines of the tests that stand within a file of the product.
    pub fn test_lines(&self) -> Result<Vec<Range<u32>>, Unverified> {
        let Some(mark) = self.language.test_mark.as_deref().map(pattern).transpose()? else {
            return Ok(Vec::new());
        };
        let marked = |node: Node| {
            Some(
                lines_of(&node).start
                    ..lines_of(&node.next_all().find(|next| next.kind() != node.kind() && !next.is_extra())?)
                        .end,
            )
        };
        Ok(self
            .tree
            .root()
            .dfs()
            .filter(|node| node.kind().contains("attribute") && mark.is_match(&node.text()))
            .filter_map(marked)
            .collect())
    }

    /// The names that the functions around some lines call or, if no line is in a function, that the whole file does.
    pub fn calls(&self, lines: &BTreeSet<u32>) -> HashSet<String> {
        let root = self.tree.root();
        let functions: Vec<Node> = root
            .dfs()
            .filter(|node| self.language.is_function(node) && lines.range(lines_of(node)).next().is_some())
            .collect();
        let around = |line: &u32| {
            let starting = functions.iter().position(|function| lines_of(function).start == *line);
            starting.or_else(|| functions.iter().rposition(|function| lines_of(function).contains(line)))
        };
        let changed: BTreeSet<usize> = lines.iter().filter_map(around).collect();
        let texts =
            changed.iter().map(|at| functions[*at].text()).chain(changed.is_empty().then(|| root.text()));
        // A function may also be handed to an assertion, which calls it, or be read as a property.
        let call = re!(
            r"([\w$]+)\s*(?:<[^<>()]*>|::<[^()]*>)?\s*[({]|(?:[(,.]|::)\s*([\w$]+)\s*[,)]|<([A-Z]\w*)|\.([\w$]+)"
        );
        texts
            .flat_map(|text| {
                call.captures_iter(&text)
                    .filter_map(|found| Some(found.iter().skip(1).flatten().next()?.as_str().to_owned()))
                    .collect::<Vec<_>>()
            })
            .collect()
    }

    /// The names of what it defines at the top. Of a file with `export`, only those that a test can import.
    fn defines(&self) -> Vec<String> {
        let root = self.tree.root();
        let named = |node: Node| {
            Language::name_of(&node)
                .or_else(|| node.children().find_map(|inner| Language::name_of(&inner)))
                .map(|name| name.text().into_owned())
        };
        let exports: Vec<Node> = root.children().filter(|node| node.kind() == "export_statement").collect();
        // `export { a }` and `export default a` name what is defined elsewhere in the file.
        let listed: String = exports
            .iter()
            .filter(|node| node.field("declaration").is_none())
            .map(|node| node.text() + " ")
            .collect();
        let listed: HashSet<&str> = re!(r"[\w$]+").find_iter(&listed).map(|word| word.as_str()).collect();
        let is_seen = |node: &Node| {
            exports.is_empty()
                || node.kind() == "export_statement"
                || named(node.clone()).is_some_and(|name| listed.contains(name.as_str()))
        };
        root.children()
            .filter(is_seen)
            .map(|node| node.field("declaration").unwrap_or(node))
            .filter(|node| !re!("import|package|use_|mod_item").is_match(&node.kind()))
            .filter_map(named)
            .collect()
    }
}

/// The files of one language.
pub struct Code<'a> {
    host: &'a Host,
    graph: FileGraph<'a>,
    /// A test sees files that it does not import.
    by_name: bool,
    rules: &'a ImportRules,
    product: Vec<&'a String>,
}

impl<'a> Code<'a> {
    /// `None` if no `[imports]` table knows the file's language.
    pub fn around(host: &'a Host, file: &str, module: &'a str) -> Result<Option<Self>, Unverified> {
        let Some(rules) = host
            .imports
            .values()
            .find(|rules| Globs::new(&rules.files).is_ok_and(|globs| globs.matches(file)))
        else {
            return Ok(None);
        };
        let apart = Globs::new(&[&host.paths.tests[..], &host.paths.foreign, &host.paths.config].concat())?;
        let (is_code, folder) =
            (Globs::new(&rules.files)?, if rules.by_folder { host.folder.as_str() } else { "" });
        let product = paths::below(host.repo.files()?, folder)
            .iter()
            .filter(|file| is_code.matches(file) && !apart.matches(file))
            .collect();
        let by_name = Language::of(file).is_some_and(|(language, _)| language.shares_names);
        let (files, sources) =
            (host.repo.files()?, Sources { repo: &host.repo, folder, module, rules, guesses: false });
        let graph = FileGraph::new(sources, files, &Aliases::read(&host.repo, files))?;
        Ok(Some(Self { host, graph, by_name, rules, product }))
    }

    pub fn is_by_name(&self) -> bool {
        self.by_name
    }

    /// All that a file imports, directly or not.
    pub fn reach(&self, file: &str) -> BTreeSet<&'a str> {
        self.graph.loaded_by(self.graph.imports(file))
    }

    /// The folders of the repository's own packages that a file imports by name.
    fn packages(&self, file: &str, source: &str) -> Result<Vec<&'a str>, Unverified> {
        let Some(name) = Language::of(file).and_then(|(language, _)| language.manifest.as_deref()) else {
            return Ok(Vec::new());
        };
        let written: Vec<&str> = re!(r#"\b(?:from|import|require)\s*\(?\s*["']([^"'\n]+)"#)
            .captures_iter(source)
            .filter_map(|found| Some(found.get(1)?.as_str()))
            .collect();
        let is_imported = |manifest: &&String| {
            let data = self.host.data(manifest).unwrap_or_default();
            let name = data["name"].as_str().filter(|name| !name.is_empty());
            name.is_some_and(|name| {
                written.iter().any(|path| *path == name || paths::within(name, path).is_some())
            })
        };
        let manifests = self.host.repo.files()?.iter().filter(|file| paths::name(file) == name);
        Ok(manifests.filter(is_imported).map(|manifest| paths::parent(manifest)).collect())
    }

    /// The files of the product that the test imports or names something of, and the `changed` ones that it reaches.
    pub fn covered_by(&self, test: &str, changed: &dyn Fn(&str) -> bool) -> Result<Vec<String>, Unverified> {
        let (direct, reach, source) = (self.graph.imports(test), self.reach(test), self.host.read(test)?);
        let words: HashSet<&str> = re!(r"[\w$]+").find_iter(&source).map(|word| word.as_str()).collect();
        let (mut covered, packages) = (Vec::new(), self.packages(test, &source)?);
        let is_packaged = |file: &str| packages.iter().any(|folder| paths::within(folder, file).is_some());
        for file in self.product.iter().filter(|file| {
            self.by_name && self.host.owns(file) || reach.contains(file.as_str()) || is_packaged(file)
        }) {
            let is_index =
                self.rules.index.iter().any(|name| paths::name(file).split('.').next() == Some(name));
            let is_plain = *file == test
                || changed(file) && reach.contains(file.as_str())
                || direct.contains(file.as_str()) && !self.rules.by_folder && !is_index;
            if is_plain
                || Source::read(self.host, file)?
                    .is_some_and(|own| own.defines().iter().any(|name| words.contains(name.as_str())))
            {
                covered.push((*file).clone());
            }
        }
        // An import means another project's file only where this one has none of that name.
        let own: HashSet<String> = covered
            .iter()
            .filter(|file| self.host.owns(file))
            .map(|file| paths::name(file).to_owned())
            .collect();
        covered.retain(|file| self.host.owns(file) || !own.contains(paths::name(file)));
        Ok(covered)
    }
}
