//! The routes in the code, found by patterns, against the operations of a spec.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde::Deserialize;

use super::operation::{METHODS, shape};
use crate::checks::measured::{Checked, Measured};
use crate::checks::options::{Options, pattern};
use crate::host::Host;
use crate::record::{Finding, Level};
use crate::repo::paths;
use crate::shapes::Many;
use crate::text::{self, re};
use crate::unverified::Unverified;

const DEEPEST_MOUNT: usize = 8;
const LONGEST_CALL: usize = 2000;
const ANY: &str = "ALL";

/// Each operation of the spec must have a route in the code, and each route an operation. Where no route is found at all, the
/// step does not apply. Output: the routes.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Routes {
    /// OpenAPI 3.0 or 3.1.
    specs: Many<String>,
    /// By name: `files`, and patterns. `routes` has the groups `method` or `methods`, `path` and `owner`; `prefixes` has `owner`
    /// and `prefix`; `mounts` has `owner`, `child` and `prefix`; `imports` has `names` and `path`. `by_file` takes `path` from
    /// the file's name. A route, router or mount whose arguments match `hidden` needs no operation. A file counts only if it matches `sign`, and an `owner` only if it matches `usual` or is one of its file's `routers`.
    frameworks: IndexMap<String, Framework>,
    /// Globs for files to leave out.
    exclude: Many<String>,
    /// Routes and operations to leave out, as `/path` or `METHOD /path`. A last `*` stands for any rest.
    ignore: Many<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Framework {
    files: Many<String>,
    sign: String,
    by_file: String,
    usual: String,
    hidden: String,
    routers: Many<String>,
    routes: Many<String>,
    prefixes: Many<String>,
    mounts: Many<String>,
    imports: Many<String>,
}

/// A file, and the name of the app or router in it. Without a name, each one in that file.
type Owner<'a> = (&'a str, String);

struct Route<'a> {
    owner: Owner<'a>,
    method: String,
    path: String,
    line: u32,
    is_hidden: bool,
}

#[derive(Default)]
struct Code<'a> {
    routes: Vec<Route<'a>>,
    prefixes: HashMap<Owner<'a>, String>,
    /// For each router, where it is mounted and below which path.
    mounts: HashMap<Owner<'a>, Vec<(Owner<'a>, String)>>,
    /// The paths below which something is mounted that could not be traced.
    loose: Vec<String>,
    /// The routers that are kept out of the spec, by themselves or where they are mounted.
    hidden: HashSet<Owner<'a>>,
}

fn group(found: &Captures, name: &str) -> String {
    found.name(name).map_or("", |group| group.as_str()).to_owned()
}

/// The text from `start` to the end of the first call there.
fn call_at(source: &str, start: usize) -> &str {
    let rest = &source[start..source.floor_char_boundary(start + LONGEST_CALL)];
    let mut depth = 0;
    for (at, bracket) in rest.match_indices(['(', ')']) {
        depth += if bracket == "(" { 1 } else { -1 };
        if depth <= 0 {
            return &rest[..at];
        }
    }
    rest
}

fn each<'a>(patterns: &'a [Regex], source: &'a str) -> impl Iterator<Item = Captures<'a>> {
    patterns.iter().flat_map(move |pattern| pattern.captures_iter(source))
}

/// The file that an import names, or one called `name` in the package that it names.
fn imported<'a>(from: &str, written: &str, name: &str, stems: &[(&str, &'a str)]) -> Option<&'a str> {
    let dots = written.len() - written.trim_start_matches('.').len();
    let path = match written.contains('/') {
        true => re!(r"\.[cm]?[jt]sx?$|^[@~#]/").replace_all(written, "").into_owned(),
        false => {
            "./".repeat(dots.min(1))
                + &"../".repeat(dots.saturating_sub(1))
                + &written[dots..].replace('.', "/")
        }
    };
    let path = if dots > 0 { paths::join(paths::parent(from), &path) } else { path };
    let find = |path: &str| {
        stems
            .iter()
            .find(|(stem, _)| {
                stem.strip_suffix(path)
                    .is_some_and(|rest| rest.is_empty() || dots == 0 && rest.ends_with('/'))
            })
            .map(|(_, file)| *file)
    };
    find(&paths::join(&path, name)).or_else(|| find(&path))
}

/// A framework's patterns, compiled.
struct Patterns {
    sign: Regex,
    by_file: Regex,
    usual: Regex,
    hidden: Option<Regex>,
    routers: Vec<Regex>,
    routes: Vec<Regex>,
    prefixes: Vec<Regex>,
    mounts: Vec<Regex>,
    imports: Vec<Regex>,
}

impl Patterns {
    fn of(framework: &Framework) -> Result<Self, Unverified> {
        let compile =
            |all: &[String]| all.iter().map(|written| pattern(written)).collect::<Result<Vec<_>, _>>();
        Ok(Self {
            routes: compile(&framework.routes)?,
            prefixes: compile(&framework.prefixes)?,
            mounts: compile(&framework.mounts)?,
            imports: compile(&framework.imports)?,
            sign: pattern(&framework.sign)?,
            by_file: pattern(&framework.by_file)?,
            usual: pattern(&framework.usual)?,
            routers: compile(&framework.routers)?,
            hidden: if framework.hidden.is_empty() { None } else { Some(pattern(&framework.hidden)?) },
        })
    }
}

/// One file of a framework, without its comments.
struct File<'a, 'p> {
    name: &'a str,
    source: String,
    patterns: &'p Patterns,
}

impl<'a> File<'a, '_> {
    fn owner(&self, found: &Captures) -> Owner<'a> {
        (self.name, group(found, "owner"))
    }

    fn hides(&self, found: &Captures) -> bool {
        let Some(hidden) = &self.patterns.hidden else { return false };
        hidden.is_match(call_at(&self.source, found.get_match().start()))
    }

    /// `folders` is the start of the path that the file's own place gives.
    fn routes(&self, folders: &str) -> Vec<Route<'a>> {
        let line_at = text::line_finder(&self.source);
        let routers: HashSet<String> =
            each(&self.patterns.routers, &self.source).map(|found| group(&found, "owner")).collect();
        let mut routes = Vec::new();
        for found in each(&self.patterns.routes, &self.source) {
            let owner = self.owner(&found);
            if !self.patterns.usual.is_match(&owner.1) && !routers.contains(&owner.1) {
                continue;
            }
            for method in methods_of(&found) {
                let (path, line) =
                    (folders.to_owned() + &group(&found, "path"), line_at(found.get_match().start()));
                routes.push(Route {
                    owner: owner.clone(),
                    method,
                    path,
                    line,
                    is_hidden: self.hides(&found),
                });
            }
        }
        routes
    }

    /// The path from which a name is imported, and the name that it has there.
    fn import_of(&self, name: &str) -> Option<(String, String)> {
        for import in each(&self.patterns.imports, &self.source) {
            for entry in group(&import, "names").split(',') {
                let words: Vec<&str> = re!(r"\w+").find_iter(entry).map(|word| word.as_str()).collect();
                if words.last() == Some(&name) {
                    return Some((group(&import, "path"), words[0].to_owned()));
                }
            }
        }
        None
    }

    /// The router that a mount names. `routes` are this file's own.
    fn mounted(&self, child: String, routes: &[Route], stems: &[(&str, &'a str)]) -> Option<Owner<'a>> {
        let import = match re!(r#"["']([^"']+)"#).captures(&child) {
            Some(inline) => Some((inline[1].to_owned(), String::new())),
            None => self.import_of(child.split('.').next().unwrap_or_default()),
        };
        let Some((path, original)) = import else {
            let is_here = routes.iter().any(|route| route.owner.1 == child)
                || self.source.contains(&format!("{child} ="));
            return is_here.then_some((self.name, child));
        };
        let other = imported(self.name, &path, &original, stems)?;
        match child.split_once('.') {
            Some((_, inner)) if !child.contains('(') => Some((other, inner.to_owned())),
            _ => Some((other, original)),
        }
    }
}

fn methods_of(route: &Captures) -> Vec<String> {
    let listed =
        route.name("method").or(route.name("methods")).map_or(ANY, |methods| methods.as_str()).to_uppercase();
    let words = re!(r#"(?:^|[.'"{,]\s*)([A-Z]+)\b"#).captures_iter(&listed).map(|word| word[1].to_owned());
    words.filter(|word| word == ANY || METHODS.contains(&word.as_str())).collect()
}

impl<'a> Code<'a> {
    fn read(&mut self, host: &'a Host, framework: &Framework, exclude: &[String]) -> Result<(), Unverified> {
        let (files, patterns) = (host.files(&framework.files, exclude)?, Patterns::of(framework)?);
        let stems: Vec<(&str, &str)> = files
            .iter()
            .map(|file| (re!(r"(/index|/__init__)?\.\w+$").split(file).next().unwrap_or(file), file.as_str()))
            .collect();
        for name in files.into_iter().map(String::as_str).filter(|file| host.full(file).is_file()) {
            let source = text::without_comment_lines(&host.read(name)?);
            let (Some(place), true) = (patterns.by_file.captures(name), patterns.sign.is_match(&source))
            else {
                continue;
            };
            let folders = re!(r"/\([^/]*\)|/index$").replace_all(&group(&place, "path"), "").into_owned();
            self.add(&File { name, source, patterns: &patterns }, &folders, &stems);
        }
        Ok(())
    }

    fn add(&mut self, file: &File<'a, '_>, folders: &str, stems: &[(&str, &'a str)]) {
        let (patterns, routes) = (file.patterns, file.routes(folders));
        for found in each(&patterns.routers, &file.source).filter(|found| file.hides(found)) {
            self.hidden.insert(file.owner(&found));
        }
        for found in each(&patterns.prefixes, &file.source) {
            self.prefixes.insert(file.owner(&found), group(&found, "prefix"));
        }
        for found in each(&patterns.mounts, &file.source) {
            let prefix = group(&found, "prefix");
            let Some(router) = file.mounted(group(&found, "child"), &routes, stems) else {
                self.loose.push(prefix);
                continue;
            };
            if file.hides(&found) {
                self.hidden.insert(router.clone());
            }
            self.mounts.entry(router).or_default().push((file.owner(&found), prefix));
        }
        self.routes.extend(routes);
    }

    /// A name that a file does not use for a router is its default export, and stands for the whole file.
    fn resolve_defaults(&mut self) {
        let parents = self.mounts.values().flatten().map(|(owner, _)| owner);
        let used: HashSet<Owner> =
            self.routes.iter().map(|route| &route.owner).chain(parents).cloned().collect();
        for ((file, name), mounts) in std::mem::take(&mut self.mounts) {
            let name = if used.contains(&(file, name.clone())) { name } else { String::new() };
            self.mounts.entry((file, name)).or_default().extend(mounts);
        }
    }

    fn is_hidden(&self, owner: &Owner<'a>, depth: usize) -> bool {
        let is_below_hidden = |mounts: &Vec<(Owner<'a>, String)>| {
            depth < DEEPEST_MOUNT
                && mounts.iter().take(4).all(|(parent, _)| self.is_hidden(parent, depth + 1))
        };
        self.hidden.contains(owner) || self.mounts.get(owner).is_some_and(is_below_hidden)
    }

    fn places(&self, owner: &Owner<'a>, depth: usize) -> Vec<String> {
        let own = self.prefixes.get(owner).cloned().unwrap_or_default();
        match self
            .mounts
            .get(owner)
            .or_else(|| self.mounts.get(&(owner.0, String::new())))
            .filter(|_| depth < DEEPEST_MOUNT)
        {
            Some(mounts) => mounts
                .iter()
                .flat_map(|(parent, prefix)| {
                    self.places(parent, depth + 1)
                        .into_iter()
                        .map(|above| format!("{above}/{prefix}/{own}"))
                        .collect::<Vec<_>>()
                })
                .take(64)
                .collect(),
            None => vec![own],
        }
    }
}

impl Options for Routes {
    const NAME: &str = "api-routes";

    fn run(self, host: &Host) -> Checked {
        let (operations, mut code) = (super::specs::described(host, &self.specs)?, Code::default());
        self.frameworks.values().try_for_each(|framework| code.read(host, framework, &self.exclude))?;
        code.resolve_defaults();
        if code.routes.is_empty() {
            return Ok(Measured::default().skip(format!(
                "no route of {} was found in the code",
                self.frameworks.keys().cloned().collect::<Vec<_>>().join(", ")
            )));
        }
        let is_ignored = |method: &str, path: &str| {
            self.ignore.iter().any(|entry| {
                let (wanted, written) = entry.split_once(' ').unwrap_or((method, entry));
                wanted.eq_ignore_ascii_case(method)
                    && written
                        .strip_suffix('*')
                        .map_or(shape(written) == shape(path), |start| shape(path).starts_with(start))
            })
        };
        let mut described: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, operation) in operations.iter().enumerate() {
            [&operation.path, &format!("{}{}", operation.base, operation.path)]
                .into_iter()
                .for_each(|path| described.entry(shape(path)).or_default().push(index));
        }
        let (mut findings, mut served, mut output) = (Vec::new(), HashSet::new(), indexmap::IndexSet::new());
        for (route, place) in code
            .routes
            .iter()
            .flat_map(|route| code.places(&route.owner, 0).into_iter().map(move |place| (route, place)))
        {
            let path = re!("//+").replace_all(&format!("/{place}/{}", route.path), "/").into_owned();
            let candidates = [""]
                .into_iter()
                .chain(code.loose.iter().map(String::as_str))
                .filter_map(|prefix| described.get(&shape(&format!("{prefix}/{path}"))));
            let own: Vec<usize> = candidates
                .flatten()
                .copied()
                .filter(|index| route.method == ANY || operations[*index].method == route.method)
                .collect();
            let name =
                format!("{} {}", route.method, if path == "/" { "/" } else { path.trim_end_matches('/') });
            // A route for all that is left serves a page or an error, and no operation.
            if output.insert(name.clone())
                && own.is_empty()
                && !route.path.contains('*')
                && !route.is_hidden
                && !code.is_hidden(&route.owner, 0)
                && !is_ignored(&route.method, &path)
            {
                let finding = Finding::new(Level::Error, format!("the route {name} is not in the spec")).at(
                    route.owner.0,
                    Some(route.line),
                    None,
                );
                findings.push(finding.rule(Some("undocumented-route")).suggestion(Some(&format!(
                    "describe it in {}, or list it among the routes to ignore",
                    operations[0].file
                ))));
            }
            served.extend(own);
        }
        let unserved = operations.iter().enumerate().filter(|(index, operation)| {
            !served.contains(index) && !is_ignored(&operation.method, &operation.path)
        });
        findings.extend(unserved.map(|(_, operation)| {
            operation
                .finding("missing-route", "no route in the code serves it")
                .suggestion(Some("add the route, or take the operation out of the spec"))
        }));
        Ok(Measured::of(findings).output(output))
    }
}
