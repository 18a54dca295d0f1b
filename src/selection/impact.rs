//! What an edit of source files can change for a test.
//!
//! An edit inside a function concerns the tests that ran it. An edit at the top of a file concerns whatever names what it defines,
//! and whatever names that in turn. Where such a statement runs code, it concerns all tests that loaded the file.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use super::knowledge::Knowledge;
use super::outline::{Kind, Outline, Statement};
use crate::impact::stem;
use crate::repo::globs::Globs;
use crate::repo::paths;
use crate::text;

/// With more names to follow, all tests run.
const MOST_NAMES: usize = 500;
pub const LARGEST_SOURCE: u64 = 2 * text::MIB;

/// Each with the reason.
#[derive(Default)]
pub struct Impact {
    pub all_tests: Option<String>,
    /// The files whose change concerns each test that loaded them.
    pub files: BTreeMap<String, String>,
    /// By file and qualified name.
    pub functions: BTreeMap<(String, String), String>,
    /// A statement at the top of a module has changed.
    pub has_new_definitions: bool,
}

/// A file as it is now, which is read and parsed on first use.
#[derive(Default)]
struct Source {
    text: OnceCell<String>,
    outline: OnceCell<Option<Outline>>,
}

/// A name whose meaning has changed.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Name {
    file: String,
    name: String,
    reach: Reach,
}

/// Which other files may use a name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Reach {
    /// Those that name its module.
    Importers,
    /// Test files too, which may come to it by a string.
    Tests,
    /// All, since it is a method.
    All,
}

pub struct Analysis<'a> {
    root: &'a Path,
    /// The recorded outline of each module that the tests load.
    before: &'a BTreeMap<&'a str, &'a Outline>,
    sources: BTreeMap<&'a str, Source>,
    test_files: &'a Globs,
}

#[derive(Default)]
struct Progress {
    impact: Impact,
    due: Vec<Name>,
    followed: HashSet<Name>,
    /// The edit that is being followed, in words.
    cause: String,
}

fn mentions(text: &str, word: &str) -> bool {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let is_whole = |(at, _): (usize, &str)| {
        !text[..at].ends_with(is_word) && !text[at + word.len()..].starts_with(is_word)
    };
    text.match_indices(word).any(is_whole)
}

/// Whether code in another file may mean a module's name by the word: as an attribute, in a string, or by its own import.
fn reaches(code: &str, word: &str) -> bool {
    let is_qualified =
        |(at, _): (usize, &str)| code[..at].ends_with(['.', '"', '\'', '`']) && mentions(&code[at..], word);
    code.match_indices(word).any(is_qualified)
        || mentions(code, word) && (mentions(code, "import") || mentions(code, "require"))
}

/// Stands among a test's functions for its reading of a module's constant.
fn read_of(name: &str) -> String {
    format!("<read {name}>")
}

fn is_index(file: &str) -> bool {
    ["__init__", "index"].contains(&stem(paths::name(file)))
}

/// The name by which other files import it.
fn module_of(file: &str) -> &str {
    if is_index(file) { paths::name(paths::parent(file)) } else { stem(paths::name(file)) }
}

/// The statements of one list that the other lacks.
fn only_in<'s>(these: &'s [Statement], others: &[Statement]) -> Vec<&'s Statement> {
    let mut left: BTreeMap<&str, usize> = BTreeMap::new();
    for other in others {
        *left.entry(&other.digest).or_default() += 1;
    }
    let mut extra = Vec::new();
    for statement in these {
        match left.get_mut(statement.digest.as_str()).filter(|count| **count > 0) {
            Some(count) => *count -= 1,
            None => extra.push(statement),
        }
    }
    extra
}

/// The order of the statements that two lists share, apart from imported names.
fn order_of<'s>(these: &'s [Statement], others: &[Statement]) -> Vec<&'s str> {
    let others: HashSet<&str> = others.iter().map(|other| other.digest.as_str()).collect();
    let shared = these.iter().filter(|one| one.kind != Kind::Import && others.contains(one.digest.as_str()));
    shared.map(|one| one.digest.as_str()).collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

impl Progress {
    fn all_tests(&mut self) {
        self.impact.all_tests.get_or_insert_with(|| self.cause.clone());
    }

    fn file(&mut self, file: &str) {
        self.impact.files.entry(file.to_owned()).or_insert_with(|| self.cause.clone());
    }

    fn function(&mut self, file: &str, function: &str) {
        self.impact
            .functions
            .entry((file.to_owned(), function.to_owned()))
            .or_insert_with(|| self.cause.clone());
    }

    /// For a change that may concern any test which loads the file.
    fn loaders(&mut self, file: &str) {
        match Knowledge::of(file).is_some_and(|known| known.shares_process) {
            true => self.all_tests(),
            false => self.file(file),
        }
    }

    fn follow(&mut self, file: &str, name: &str, reach: Reach) {
        let name = Name { file: file.to_owned(), name: name.to_owned(), reach };
        if self.followed.insert(name.clone()) {
            self.due.push(name);
        }
    }
}

impl<'a> Analysis<'a> {
    pub fn new(root: &'a Path, before: &'a BTreeMap<&'a str, &'a Outline>, test_files: &'a Globs) -> Self {
        let sources = before.keys().map(|file| (*file, Source::default())).collect();
        Self { root, before, sources, test_files }
    }

    fn text(&self, file: &str) -> &str {
        let read = || text::read(&self.root.join(file), LARGEST_SOURCE).unwrap_or_default();
        self.sources[file].text.get_or_init(read)
    }

    fn now(&self, file: &str) -> Option<&Outline> {
        let parse = || Outline::of(file, self.text(file)).filter(|_| !self.text(file).is_empty());
        self.sources[file].outline.get_or_init(parse).as_ref()
    }

    pub fn impact_of(&self, changed: &BTreeSet<&str>) -> Impact {
        let mut progress = Progress::default();
        for file in changed {
            progress.cause = format!("{file} changed");
            match self.before.get(file).zip(self.sources.get(file).and_then(|_| self.now(file))) {
                Some((before, now)) => self.compare(file, before, now, &mut progress),
                None if self.test_files.matches(file) && !self.is_imported(file) => progress.file(file),
                None => progress.loaders(file),
            }
        }
        progress.impact
    }

    fn compare(&self, file: &str, before: &Outline, now: &Outline, progress: &mut Progress) {
        for name in before.functions.keys().chain(now.functions.keys()) {
            let [was, is] =
                [before, now].map(|outline| outline.functions.get(name).map(|found| &found.digest));
            if was != is {
                progress.cause = format!("`{name}` in {file} changed");
                progress.function(file, name);
            }
        }
        if order_of(&before.statements, &now.statements) != order_of(&now.statements, &before.statements) {
            progress.cause = format!("the order of the statements in {file} changed");
            self.changed_as_a_whole(file, progress);
        }
        let removed = only_in(&before.statements, &now.statements);
        let added = only_in(&now.statements, &before.statements);
        for (these, others) in [(&removed, &added), (&added, &removed)] {
            for statement in these {
                progress.cause = match statement.binds.first() {
                    Some(name) => format!("the definition of `{name}` in {file} changed"),
                    None => format!("a statement at the top of {file} changed"),
                };
                let is_edit = others
                    .iter()
                    .any(|other| (&other.binds, &other.class) == (&statement.binds, &statement.class));
                self.edited(file, statement, is_edit, progress);
                self.follow_names(progress);
            }
        }
    }

    fn changed_as_a_whole(&self, file: &str, progress: &mut Progress) {
        match self.test_files.matches(file) && !self.is_imported(file) {
            true => progress.file(file),
            false => progress.loaders(file),
        }
    }

    /// Whether another file names the module in an import. One that none does is read by a library, as a `conftest.py` is.
    fn is_imported(&self, file: &str) -> bool {
        let statements = self
            .before
            .iter()
            .filter(|(other, _)| **other != file)
            .flat_map(|(_, outline)| &outline.statements);
        statements.into_iter().any(|statement| match &statement.kind {
            Kind::Loads(source) => mentions(source, module_of(file)),
            Kind::Import => statement.binds.iter().any(|name| name == module_of(file)),
            _ => false,
        })
    }

    /// Whether a process that runs all tests loads a module anyway, before the edit and after it.
    fn is_loaded_anyway(&self, file: &str, source: &str) -> bool {
        let loads = |outline: &Outline| {
            outline.statements.iter().any(|one| matches!(&one.kind, Kind::Loads(its) if its == source))
        };
        let is_alike = |other: &str| !source.starts_with('.') || paths::parent(other) == paths::parent(file);
        let mut others = self.before.iter().filter(|(other, outline)| is_alike(other) && loads(outline));
        others.any(|(other, _)| self.now(other).is_some_and(loads))
    }

    /// For a statement that was added or removed. `is_edit` says that another of its name takes its place.
    fn edited(&self, file: &str, statement: &Statement, is_edit: bool, progress: &mut Progress) {
        let Some(known) = Knowledge::of(file) else { return };
        let is_test = self.test_files.matches(file);
        let is_new_value = is_edit && matches!(statement.kind, Kind::Variable { .. });
        progress.impact.has_new_definitions |= !is_new_value && (!is_test || self.is_imported(file));
        let is_hook =
            statement.binds.iter().any(|name| known.hook.matches(name) && !known.metadata.matches(name));
        match (&statement.kind, &statement.class) {
            (Kind::Loads(source), _) if known.quiet.matches(source) => {}
            (Kind::Loads(source), _) if known.shares_process && self.is_loaded_anyway(file, source) => {}
            (Kind::Loads(_) | Kind::Effect, _) => progress.loaders(file),
            (Kind::Import, _) if statement.binds.is_empty() => progress.loaders(file),
            (Kind::Class { registers: true }, _) if !is_test => progress.loaders(file),
            (_, None) if !is_test && (is_hook || !self.is_imported(file)) => progress.loaders(file),
            (Kind::Function, Some(_)) if is_edit && !is_hook => self.define(file, statement, progress),
            _ => self.affect(file, statement, progress),
        }
    }

    /// For a statement that changed, or that names something which did.
    fn affect(&self, file: &str, statement: &Statement, progress: &mut Progress) {
        if self.test_files.matches(file) && statement.kind != Kind::Import {
            progress.file(file);
        } else if matches!(statement.kind, Kind::Effect | Kind::Computed) {
            return progress.loaders(file);
        } else if statement.kind == (Kind::Variable { is_private: false }) && statement.class.is_none() {
            return statement.binds.iter().for_each(|name| self.define_constant(file, name, progress));
        }
        self.define(file, statement, progress);
        if let Some(class) = &statement.class {
            self.define_name(file, class, Reach::Tests, progress);
        }
    }

    fn define(&self, file: &str, statement: &Statement, progress: &mut Progress) {
        for name in &statement.binds {
            match &statement.class {
                Some(class) => {
                    progress.function(file, &format!("{class}.{name}"));
                    // A method that the language calls is reached through its class.
                    if !Knowledge::of(file).is_some_and(|known| known.hook.matches(name)) {
                        progress.follow(file, name, Reach::All);
                    }
                }
                None if statement.kind == Kind::Import => progress.follow(file, name, Reach::Importers),
                None => self.define_name(file, name, Reach::Tests, progress),
            }
        }
    }

    /// A function, or all methods of a class, count as changed.
    fn define_name(&self, file: &str, name: &str, reach: Reach, progress: &mut Progress) {
        for function in
            self.before[file].functions.keys().filter(|function| function.split('.').next() == Some(name))
        {
            progress.function(file, function);
        }
        progress.follow(file, name, reach);
    }

    /// Any code may read a public constant, a library's too. Python's recorder notes who does, if the module holds nothing else.
    fn define_constant(&self, file: &str, name: &str, progress: &mut Progress) {
        let is_watched = Knowledge::of(file).is_some_and(|known| known.shares_process);
        let now = self.now(file).filter(|now| is_watched && now.has_only_constants());
        let Some(now) = now.filter(|_| self.before[file].has_only_constants()) else {
            return progress.loaders(file);
        };
        progress.function(file, &read_of("__dict__"));
        let (mut due, mut seen) = (vec![name], HashSet::from([name]));
        while let Some(name) = due.pop() {
            if seen.len() > MOST_NAMES {
                return progress.all_tests();
            }
            progress.function(file, &read_of(name));
            let derived = now.statements.iter().filter(|one| mentions(&one.text, name));
            due.extend(derived.flat_map(|one| &one.binds).map(String::as_str).filter(|it| seen.insert(it)));
        }
    }

    fn follow_names(&self, progress: &mut Progress) {
        while let Some(name) = progress.due.pop().filter(|_| progress.impact.all_tests.is_none()) {
            if progress.followed.len() > MOST_NAMES {
                return progress.all_tests();
            }
            if !self.test_files.matches(&name.file) || self.is_imported(&name.file) {
                self.follow_name(&name, progress);
            }
        }
    }

    fn follow_name(&self, name: &Name, progress: &mut Progress) {
        let Some(known) = Knowledge::of(&name.file) else { return };
        let module = module_of(&name.file);
        let as_value = regex::Regex::new(&known.module_value.replace("NAME", &regex::escape(module))).ok();
        let as_value = as_value.filter(|_| name.reach != Reach::All);
        for file in self.sources.keys() {
            let text = self.text(file);
            let is_own = *file == name.file;
            let is_importer = is_own || is_index(&name.file) || mentions(text, module);
            let is_in_scope = is_own
                || name.reach == Reach::All
                || name.reach == Reach::Tests && self.test_files.matches(file);
            let uses = |code: &str| {
                is_in_scope && mentions(code, &name.name)
                    || is_importer && reaches(code, &name.name)
                    || known.reflects.matches(code)
                    || !is_own && as_value.as_ref().is_some_and(|pattern| pattern.is_match(code))
            };
            if is_importer || is_in_scope && mentions(text, &name.name) || known.reflects.matches(text) {
                self.affect_users(file, name, &uses, progress);
            }
        }
    }

    fn affect_users(&self, file: &str, name: &Name, uses: &dyn Fn(&str) -> bool, progress: &mut Progress) {
        let Some(outline) = self.now(file) else { return };
        for (function, _) in outline.functions.iter().filter(|(_, function)| uses(&function.text)) {
            progress.function(file, function);
        }
        for statement in &outline.statements {
            let is_itself = file == name.file && statement.binds.contains(&name.name);
            match statement.kind {
                Kind::Loads(_) => {}
                Kind::Import => self.follow_import(file, statement, name, progress),
                _ if is_itself || !uses(&statement.text) => {}
                Kind::Function if !self.test_files.matches(file) => {
                    progress.impact.has_new_definitions = true;
                    self.define(file, statement, progress);
                }
                _ => {
                    progress.impact.has_new_definitions |= !self.test_files.matches(file);
                    self.affect(file, statement, progress);
                }
            }
        }
    }

    /// Follows a name into the file of an import, if that takes it.
    fn follow_import(&self, file: &str, import: &Statement, name: &Name, progress: &mut Progress) {
        let is_from_module = is_index(&name.file) || mentions(&import.text, module_of(&name.file));
        let takes_all = import.text.starts_with('*');
        let takes_it = takes_all || mentions(&import.text, &name.name);
        if !is_from_module || !takes_it || name.reach == Reach::All || file == name.file {
            return;
        }
        match import.binds.first() {
            Some(local) => progress.follow(file, local, Reach::Importers),
            // It passes on every name of the module.
            None => progress.follow(file, &name.name, name.reach),
        }
    }
}
