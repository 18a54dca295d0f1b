//! The names by which one source file refers to others.

use regex::RegexSet;

use super::imports::{Import, imports, link_target};
use super::{Aliases, ImportRules, Patterns, stem};
use crate::repo::{Repo, RepoError, paths};
use crate::text::{self, re};

/// The files of one language in one folder.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub repo: &'a Repo,
    pub folder: &'a str,
    /// The project's own name in imports.
    pub module: &'a str,
    pub rules: &'a ImportRules,
    /// Also count the packages around a file, and each word on a line that imports.
    pub guesses: bool,
}

/// What a file calls another.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Name {
    /// A path from the root, with or without its ending.
    Exact(String),
    /// The last parts of one.
    Tail(String),
}

#[derive(Default)]
pub struct Uses {
    pub names: Vec<Name>,
    /// Each import that is not relative, with all that it may stand for.
    pub bare: Vec<(String, Vec<Name>)>,
    pub is_opaque: bool,
}

pub struct Scanner<'a> {
    pub sources: Sources<'a>,
    patterns: Patterns<'a>,
    opaque: RegexSet,
    aliases: &'a Aliases,
}

impl<'a> Scanner<'a> {
    pub fn new(sources: Sources<'a>, aliases: &'a Aliases) -> Result<Self, RepoError> {
        let (patterns, opaque) = (Patterns::new(sources.rules)?, RegexSet::new(&sources.rules.opaque)?);
        Ok(Self { sources, patterns, opaque, aliases })
    }

    pub fn uses(&self, file: &str) -> Uses {
        let Sources { repo, folder, module, rules, guesses, .. } = self.sources;
        let Ok(source) = text::read(&repo.root.join(file), 16 * text::MIB) else {
            return Uses { is_opaque: true, ..Uses::default() };
        };
        let (mut names, mut bare) = (self.mentions(file, &source), Vec::new());
        names.extend(link_target(&repo.root, file).map(Name::Exact));
        if rules.by_folder {
            names.push(Name::Exact(paths::parent(file).to_owned()));
        } else if guesses {
            names.extend(self.patterns.words(&source).map(|word| Name::Tail(word.to_owned())));
            // Where imports name modules rather than paths, a module is loaded through each package above it.
            let packages = paths::upwards(paths::parent(file)).filter(|_| rules.separator.is_some());
            names.extend(packages.map(|package| Name::Exact(package.to_owned())));
        }
        for import in imports(file, &source, &self.patterns, self.aliases) {
            match import {
                Import::Path(path) => names.extend(exactly(&path)),
                Import::Module { name, .. } if rules.by_folder => {
                    let inside = if name == module { Some("") } else { paths::within(module, &name) };
                    names.extend(inside.map(|inside| Name::Exact(paths::join(folder, inside))));
                }
                Import::Module { name, aliased } => {
                    let tails = [name.as_str(), stem(&name)].map(|tail| Name::Tail(tail.to_owned()));
                    bare.push((name, aliased.iter().flat_map(|path| exactly(path)).chain(tails).collect()));
                }
            }
        }
        Uses { names, bare, is_opaque: self.opaque.is_match(&source) }
    }

    /// The strings that look like a file's name. A relative one starts at the file or where the command runs.
    pub fn mentions(&self, file: &str, source: &str) -> Vec<Name> {
        let quoted = re!(
            r#"["'`](?:<[A-Za-z]+>/[A-Za-z0-9_@./-]+|\.\.?/[A-Za-z0-9_@./-]*|[A-Za-z0-9_@./-]+\.[A-Za-z]+)["'`]"#
        );
        let mut names = Vec::new();
        for word in quoted.find_iter(source).map(|found| found.as_str().trim_matches(['"', '\'', '`'])) {
            let path = word.split_once('>').map_or(word.to_owned(), |(_, rest)| format!(".{rest}"));
            if path.starts_with("./") || path.starts_with("../") {
                names.extend(
                    [paths::parent(file), self.sources.folder]
                        .iter()
                        .flat_map(|from| exactly(&paths::join(from, &path))),
                );
            } else {
                names.push(Name::Tail(path.trim_start_matches('/').to_owned()));
            }
        }
        names
    }
}

/// TypeScript imports `a.ts` as `a.js`.
fn exactly(path: &str) -> [Name; 2] {
    [path, stem(path)].map(|path| Name::Exact(path.to_owned()))
}
