//! Which files each step gets, and whether it must look at its whole project.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::policy_change::Changed;
use super::{Gate, Plan, Unit};
use crate::expr::{self, Value};
use crate::pipeline::{Diagnostics, Loaded};
use crate::record::{ScopeKind, SkipKind};
use crate::repo::globs::Globs;
use crate::repo::imports::Imports;
use crate::repo::paths;

#[derive(Debug)]
pub struct Selection {
    /// The matching files that exist, relative to the root.
    pub files: Vec<String>,
    pub whole: bool,
    /// The tests that reach `files`.
    pub related: Vec<String>,
    /// Folders of nested projects that are not this step's to check.
    pub nested: Vec<String>,
}

impl Default for Selection {
    fn default() -> Self {
        Self { files: Vec::new(), whole: true, related: Vec::new(), nested: Vec::new() }
    }
}

impl Selection {
    /// Paths as arguments for a command that runs in `folder`.
    pub fn arguments(files: &[String], folder: &str) -> Value {
        files
            .iter()
            .map(|file| Value::from(paths::argument(&paths::relative(folder, file))))
            .collect::<Vec<_>>()
            .into()
    }

    pub fn names(&self, folder: &str) -> [(&'static str, Value); 4] {
        let list = |paths: &[String]| Self::arguments(paths, folder);
        [
            ("files", list(&self.files)),
            ("whole", self.whole.into()),
            ("related", list(&self.related)),
            ("nested", list(&self.nested)),
        ]
    }
}

/// Tells what a path means to one step.
struct Filter<'a> {
    unit: &'a Unit,
    files: Option<Arc<Globs>>,
    widen: Option<Arc<Globs>>,
    /// Those of `widen` that name a file, which count in the folders above the project too.
    above: Option<Arc<Globs>>,
    /// Folders of nested projects of its kind that check themselves.
    nested: HashSet<&'a str>,
    /// Folders of nested projects of other kinds.
    strangers: HashSet<&'a str>,
}

impl<'a> Filter<'a> {
    fn new(
        loaded: &Loaded,
        plan: &'a Plan,
        unit: &'a Unit,
        busy: &HashSet<(&str, &str, &Option<String>)>,
    ) -> Result<Self, Diagnostics> {
        let words = |key: &str, sources: &[String]| {
            expr::words(sources, &unit.context)
                .map_err(|mistake| loaded.fault(&["steps", &unit.name, key], mistake))
        };
        let compile = |key: &str, words: &[String]| {
            let globs = (!words.is_empty()).then(|| Globs::new(words)).transpose();
            globs.map_err(|mistake| loaded.fault(&["steps", &unit.name, key], mistake))
        };
        let widen = words("widen", &unit.step.widen)?;
        let named: Vec<String> = widen
            .iter()
            .filter(|glob| !glob.starts_with(['!', '*']) && !glob.contains('/') && !unit.folder().is_empty())
            .cloned()
            .collect();
        let (mut nested, mut strangers) = (HashSet::new(), HashSet::new());
        if let Some(project) = &unit.project {
            let checks_itself = |folder: &&str| match &unit.reaches {
                Some(reached) => !reached.iter().any(|other| other == folder),
                None => !unit.step.adopts || busy.contains(&(project.kind.as_str(), *folder, &unit.stage)),
            };
            nested.extend(project.nested.iter().map(String::as_str).filter(checks_itself));
            let others = plan
                .projects
                .iter()
                .filter(|other| other.kind != project.kind && !project.nested.contains(&other.dir));
            strangers.extend(
                others
                    .map(|other| other.dir.as_str())
                    .filter(|dir| !dir.is_empty() && paths::within(&project.dir, dir).is_some()),
            );
        }
        let files = compile("files", &words("files", &unit.step.files)?)?;
        Ok(Self {
            unit,
            files,
            widen: compile("widen", &widen)?,
            above: compile("widen", &named)?,
            nested,
            strangers,
        })
    }

    /// The path within the project, unless it lies outside or in one of `folders`.
    fn own<'p>(&self, path: &'p str, folders: &HashSet<&str>) -> Option<&'p str> {
        let elsewhere =
            !folders.is_empty() && paths::upwards(paths::parent(path)).any(|folder| folders.contains(folder));
        paths::within(self.unit.folder(), path).filter(|_| !elsewhere)
    }

    fn takes(&self, path: &str) -> bool {
        let matches = |inner: &str| {
            self.files
                .as_ref()
                .map_or_else(|| self.own(path, &self.strangers).is_some(), |globs| globs.matches(inner))
        };
        let hook = self.unit.check.as_ref().and_then(|check| check.frame.files.as_ref());
        self.own(path, &self.nested).is_some_and(matches) && hook.is_none_or(|hook| hook.lets_through(path))
    }

    fn widens(&self, path: &str) -> bool {
        let within = self.own(path, &self.nested).and(self.own(path, &self.strangers));
        let is_above =
            || paths::upwards(self.unit.folder()).skip(1).any(|folder| folder == paths::parent(path));
        within.zip(self.widen.as_ref()).is_some_and(|(inner, globs)| globs.matches(inner))
            || self.above.as_ref().is_some_and(|globs| is_above() && globs.matches(paths::name(path)))
    }

    /// Whether a change in another project, in `folder`, could matter to the step.
    fn minds(&self, folder: &str, path: &str, is_stranger: bool) -> bool {
        let inner = paths::within(folder, path).unwrap_or(path);
        is_stranger
            || self.files.as_ref().is_none_or(|globs| globs.matches(inner))
            || self.widen.as_ref().is_some_and(|globs| globs.matches(inner))
    }
}

/// For each project's kind and folder, the changed files of all that it is built from, with the project of each.
type Upstream<'a> = HashMap<(&'a str, &'a str), Vec<(usize, &'a str)>>;

fn upstream(plan: &Plan) -> Upstream<'_> {
    let mut result = HashMap::new();
    if plan.scope.kind == ScopeKind::Full {
        return result;
    }
    let direct = &plan.upstream;
    for (index, project) in plan.projects.iter().enumerate() {
        let (mut seen, mut open) = (HashSet::from([index]), vec![index]);
        let mut changed = Vec::new();
        while let Some(next) = open.pop() {
            for other in direct[next].iter().copied().filter(|other| seen.insert(*other)) {
                let source = &plan.projects[other];
                let is_own =
                    |file: &&String| source.nested.iter().all(|inner| paths::within(inner, file).is_none());
                changed.extend(
                    paths::below(&plan.scope.files, &source.dir)
                        .iter()
                        .filter(is_own)
                        .map(|file| (other, file.as_str())),
                );
                open.push(other);
            }
        }
        result.insert((project.kind.as_str(), project.dir.as_str()), changed);
    }
    result
}

pub(super) fn select(loaded: &Loaded, plan: &mut Plan) -> Result<(), Diagnostics> {
    let running =
        || plan.units.iter().enumerate().filter(|(_, unit)| unit.gate.may_run() && unit.part_of.is_none());
    let busy = running()
        .filter(|(_, unit)| !unit.step.suite)
        .filter_map(|(_, unit)| Some((unit.project.as_ref()?.kind.as_str(), unit.folder(), &unit.stage)))
        .collect();
    let (upstream, redefined) = (upstream(plan), Changed::of(plan));
    let mut decided = Vec::new();
    for (index, unit) in running() {
        let filter = Filter::new(loaded, plan, unit, &busy)?;
        let sources = unit
            .project
            .as_ref()
            .and_then(|project| upstream.get(&(project.kind.as_str(), project.dir.as_str())));
        let built_from = sources.into_iter().flatten().any(|(other, path)| {
            let other = &plan.projects[*other];
            filter.minds(&other.dir, path, Some(&other.kind) != unit.step.project.as_ref())
        });
        let declaring = unit.check.as_ref().map(|check| &check.frame.origin.file);
        let is_redefined = redefined.bears_on(&unit.name)
            || redefined.bears_on(unit.tool_name())
            || declaring.is_some_and(|file| plan.scope.files.binary_search(file).is_ok());
        let (mut selection, gate) = choose(plan, &filter, built_from || is_redefined)?;
        // Tests may reach a source only through what is built from it.
        selection.whole |= gate.is_none() && !unit.needs.is_empty() && unit.step.related.is_some();
        let gate = gate.or_else(|| without_links(plan, unit, &mut selection));
        decided.push((index, selection, gate));
    }
    for (index, selection, gate) in decided {
        let unit = &mut plan.units[index];
        unit.selection = selection;
        gate.into_iter().for_each(|gate| unit.gate = gate);
    }
    Ok(())
}

fn choose(plan: &Plan, filter: &Filter, built_from: bool) -> Result<(Selection, Option<Gate>), Diagnostics> {
    let unit = filter.unit;
    let outermost =
        |folder: &&&str| !paths::upwards(folder).skip(1).any(|above| filter.nested.contains(above));
    let nested = filter
        .nested
        .iter()
        .filter(outermost)
        .map(|folder| (*folder).to_owned())
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    let mut selection = Selection { nested, ..Selection::default() };
    let is_choosy = filter.files.is_some() || unit.project.is_some();
    if !is_choosy && !unit.reads.has("files") && !unit.reads.has("whole") {
        return Ok((selection, None));
    }
    let all = || {
        Ok::<Vec<String>, Diagnostics>(
            paths::below(plan.repo.files()?, unit.folder())
                .iter()
                .filter(|file| filter.takes(file))
                .cloned()
                .collect(),
        )
    };
    let exists = |file: &String| plan.repo.root.join(file).is_file();
    let wanted = || {
        if filter.files.is_some()
            && unit.project.is_none()
            && unit.step.tool.is_none()
            && unit.check.is_none()
        {
            unit.step.files.join(", ")
        } else {
            "this step".to_owned()
        }
    };
    if plan.scope.kind == ScopeKind::Full {
        selection.files = all()?;
        if selection.files.is_empty() && filter.files.is_some() {
            return Ok((
                selection,
                Some(Gate::Skip(SkipKind::NotApplicable, format!("no file matches {}", wanted()))),
            ));
        }
    } else {
        let changed = paths::below(&plan.scope.files, unit.folder()).iter().filter(|file| filter.takes(file));
        let (present, gone): (Vec<String>, Vec<String>) = changed.cloned().partition(exists);
        let widened = built_from || plan.scope.files.iter().any(|file| filter.widens(file));
        if is_choosy && !widened && present.is_empty() && gone.is_empty() {
            selection.whole = false;
            return Ok((
                selection,
                Some(Gate::Skip(SkipKind::OutOfScope, format!("no changed file concerns {}", wanted()))),
            ));
        }
        selection.whole = widened || !gone.is_empty();
        if let Some(language) = unit.step.related.as_ref().filter(|_| !selection.whole) {
            let imports = Imports::new(
                &plan.repo.root,
                unit.folder(),
                plan.repo.files()?,
                &plan.pipeline.imports[language],
            )?;
            let module = unit.project.as_ref().map(|project| project.name()).unwrap_or_default();
            match imports.related(&present, &*Globs::new(&plan.pipeline.paths.tests)?, &module) {
                Some(tests) => {
                    selection.related = tests.into_iter().filter(|test| filter.takes(test)).collect()
                }
                None => selection.whole = true,
            }
            selection.whole |= selection.related.is_empty();
        }
        let has_whole = filter.widen.is_some() || unit.step.tool.is_some();
        selection.files = if widened || selection.whole && has_whole { all()? } else { present };
        if selection.files.is_empty()
            && gone.is_empty()
            && filter.files.is_some()
            && (unit.step.tool.is_some() || unit.reads.has("files"))
        {
            return Ok((
                selection,
                Some(Gate::Skip(SkipKind::NotApplicable, format!("no file matches {}", wanted()))),
            ));
        }
        // A command that is not told of the change looks at everything.
        selection.whole |= !["files", "whole", "related"].iter().any(|name| unit.reads.has(name))
            && (unit.step.uses.is_none() || filter.files.is_none());
    }
    // A name that is not UTF-8 has no exact form in a command, and must not drop out in silence.
    let named = if plan.scope.kind == ScopeKind::Full { &selection.files } else { &plan.scope.files };
    let garbled = named.iter().find(|file| file.contains('\u{fffd}') && filter.takes(file) && !exists(file));
    let gate = garbled
        .filter(|_| unit.reads.has("files") && !unit.reads.has("whole"))
        .map(|file| Gate::Doubt(format!("the name of {file} is not valid UTF-8")));
    Ok((selection, gate))
}

/// A link is no file to hand to a tool: what it leads to is checked under its own name.
fn without_links(plan: &Plan, unit: &Unit, selection: &mut Selection) -> Option<Gate> {
    let is_listed = unit.reads.has("files") && !(selection.whole && unit.reads.has("whole"));
    let before = selection.files.len();
    if is_listed {
        selection.files.retain(|file| !plan.repo.root.join(file).is_symlink());
    }
    let has_none = selection.files.is_empty() && (before > 0 || is_listed && unit.step.tool.is_some());
    has_none.then(|| Gate::Skip(SkipKind::OutOfScope, "no changed file concerns this step".into()))
}
