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

impl<'a> Code<'a> {
    fn read(&mut self, host: &'a Host, framework: &Framework, exclude: &[String]) -> Result<(), Unverified> {
        let files = host.files(&framework.files, exclude)?;
        let compile =
            |all: &[String]| all.iter().map(|written| pattern(written)).collect::<Result<Vec<_>, _>>();
        let (routes, prefixes, mounts, imports) = (
            compile(&framework.routes)?,
            compile(&framework.prefixes)?,
            compile(&framework.mounts)?,
            compile(&framework.imports)?,
        );
        let (sign, by_file) = (pattern(&framework.sign)?, pattern(&framework.by_file)?);
        let (usual, routers) = (pattern(&framework.usual)?, compile(&framework.routers)?);
        let hidden = (!framework.hidden.is_empty()).then(|| pattern(&framework.hidden)).transpose()?;
        let stems: Vec<(&str, &str)> = files
            .iter()
            .map(|file| (re!(r"(/index|/__init__)?\.\w+$").split(file).next().unwrap_or(file), file.as_str()))
            .collect();
        for file in files.into_iter().map(String::as_str).filter(|file| host.full(file).is_file()) {
            let source = text::without_comment_lines(&host.read(file)?);
            let (Some(place), true) = (by_file.captures(file), sign.is_match(&source)) else { continue };
            let (line_at, folders) = (
                text::line_finder(&source),
                re!(r"/\([^/]*\)|/index$").replace_all(&group(&place, "path"), "").into_owned(),
            );
            let declared: HashSet<String> =
                each(&routers, &source).map(|found| group(&found, "owner")).collect();
            let hides = |found: &Captures| {
                hidden
                    .as_ref()
                    .is_some_and(|hidden| hidden.is_match(call_at(&source, found.get_match().start())))
            };
            self.hidden
                .extend(each(&routers, &source).filter(hides).map(|found| (file, group(&found, "owner"))));
            let is_router = |name: String| usual.is_match(&name) || declared.contains(&name);
            for found in each(&routes, &source).filter(|found| is_router(group(found, "owner"))) {
                let listed = found
                    .name("method")
                    .or(found.name("methods"))
                    .map_or(ANY.to_owned(), |methods| methods.as_str().to_uppercase());
                let listed = re!(r#"(?:^|[.'"{,]\s*)([A-Z]+)\b"#)
                    .captures_iter(&listed)
                    .map(|method| method[1].to_owned());
                let route = |method| Route {
                    owner: (file, group(&found, "owner")),
                    method,
                    path: folders.clone() + &group(&found, "path"),
                    line: line_at(found.get_match().start()),
                    is_hidden: hides(&found),
                };
                self.routes.extend(
                    listed.filter(|method| method == ANY || METHODS.contains(&method.as_str())).map(route),
                );
            }
            self.prefixes.extend(
                each(&prefixes, &source)
                    .map(|found| ((file, group(&found, "owner")), group(&found, "prefix"))),
            );
            for found in each(&mounts, &source) {
                let (child, mount) =
                    (group(&found, "child"), ((file, group(&found, "owner")), group(&found, "prefix")));
                let name = child.split('.').next().unwrap_or_default();
                let import = each(&imports, &source).find_map(|import| {
                    let names = group(&import, "names");
                    let entry = names.split(',').find(|entry| {
                        re!(r"\w+").find_iter(entry).last().is_some_and(|last| last.as_str() == name)
                    })?;
                    Some((group(&import, "path"), re!(r"\w+").find(entry)?.as_str().to_owned()))
                });
                let inline =
                    re!(r#"["']([^"']+)"#).captures(&child).map(|path| (path[1].to_owned(), String::new()));
                let owner = match inline.or(import) {
                    Some((path, original)) => imported(file, &path, &original, &stems).map(|other| {
                        (
                            other,
                            child
                                .split_once('.')
                                .filter(|_| !child.contains('('))
                                .map_or(original, |(_, inner)| inner.to_owned()),
                        )
                    }),
                    None => Some((file, child)).filter(|owner| {
                        self.routes
                            .iter()
                            .rev()
                            .take_while(|route| route.owner.0 == file)
                            .any(|route| route.owner == *owner)
                            || source.contains(&format!("{} =", owner.1))
                    }),
                };
                self.hidden.extend(owner.clone().filter(|_| hides(&found)));
                match owner {
                    Some(owner) => self.mounts.entry(owner).or_default().push(mount),
                    None => self.loose.push(mount.1),
                }
            }
        }
        Ok(())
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
