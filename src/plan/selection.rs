//! Which files each step gets, and whether it must look at its whole project.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, OnceLock};

use super::beyond::{Beyond, Outside};
use super::model::Selection;
use super::policy_change::Changed;
use super::{Gate, Plan, Source, Unit};
use crate::expr::{self, Value};
use crate::pipeline::{Diagnostics, Loaded};
use crate::record::{ScopeKind, SkipKind};
use crate::repo::globs::Globs;
use crate::repo::{RepoError, paths};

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
    repo: &'a crate::repo::Repo,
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
            repo: &plan.repo,
            files,
            widen: compile("widen", &widen)?,
            above: compile("widen", &named)?,
            nested,
            strangers,
        })
    }

    /// Whether some files are none of its concern.
    fn is_selective(&self) -> bool {
        self.files.is_some() || self.unit.project.is_some()
    }

    /// A command that is not told of the change looks at everything.
    fn is_told_of_change(&self) -> bool {
        let is_check_with_files = self.unit.step.uses.is_some() && self.files.is_some();
        is_check_with_files || ["files", "whole", "related"].iter().any(|name| self.unit.reads.has(name))
    }

    fn outermost_nested(&self) -> Vec<String> {
        let mut folders = BTreeSet::new();
        for folder in &self.nested {
            if !paths::upwards(folder).skip(1).any(|above| self.nested.contains(above)) {
                folders.insert((*folder).to_owned());
            }
        }
        folders.into_iter().collect()
    }

    fn all_files(&self) -> Result<Vec<String>, RepoError> {
        let files = paths::below(self.repo.files()?, self.unit.folder());
        Ok(files.iter().filter(|file| self.takes(file)).cloned().collect())
    }

    /// Its globs, where the team wrote them.
    fn described(&self) -> String {
        let unit = self.unit;
        let is_own = unit.project.is_none() && unit.tool.is_none() && unit.check.is_none();
        if is_own && self.files.is_some() { unit.step.files.join(", ") } else { "this step".to_owned() }
    }

    fn no_match(&self) -> Gate {
        Gate::Skip(SkipKind::NotApplicable, format!("no file matches {}", self.described()))
    }

    /// A name that is not UTF-8 has no exact form in a command, and must not drop out in silence.
    fn garbled_name(&self, files: &[String]) -> Option<Gate> {
        if !self.unit.reads.has("files") || self.unit.reads.has("whole") {
            return None;
        }
        let mut suspects = files.iter().filter(|file| file.contains('\u{fffd}') && self.takes(file));
        let file = suspects.find(|file| !self.repo.root.join(file).is_file())?;
        Some(Gate::Unverified(format!("the name of {file} is not valid UTF-8")))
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
        let hook = self.unit.check.as_ref().and_then(|check| check.hook_filter());
        self.own(path, &self.nested).is_some_and(matches)
            && hook.is_none_or(|hook| hook.takes(self.repo, path))
    }

    fn widens(&self, path: &str) -> bool {
        let within = self.own(path, &self.nested).and(self.own(path, &self.strangers));
        let is_above =
            || paths::upwards(self.unit.folder()).skip(1).any(|folder| folder == paths::parent(path));
        within.zip(self.widen.as_ref()).is_some_and(|(inner, globs)| globs.matches(inner))
            || self.above.as_ref().is_some_and(|globs| is_above() && globs.matches(paths::name(path)))
    }

    /// Whether a change outside its project could matter to the step.
    fn minds(&self, change: &Outside) -> bool {
        !self.takes(change.file) && (change.is_stranger || self.is_of_its_kind(change.inner))
    }

    fn is_of_its_kind(&self, inner: &str) -> bool {
        self.files.as_ref().is_none_or(|globs| globs.matches(inner))
            || self.widen.as_ref().is_some_and(|globs| globs.matches(inner))
    }

    /// A step that minds a file of no known kind runs the repository's own code, which may read any.
    fn runs_code(&self) -> bool {
        self.is_of_its_kind("any/file.of-any-kind")
    }
}

/// Whether something other than the step's own files has changed for it, so that it must check all of them.
fn is_shaken<'a>(plan: &Plan, filter: &Filter<'a>, beyond: &mut Beyond<'a>) -> Result<bool, RepoError> {
    if plan.scope.kind == ScopeKind::Full {
        return Ok(false);
    }
    if beyond.outside(filter.unit, filter.runs_code())?.iter().any(|change| filter.minds(change)) {
        return Ok(true);
    }
    let outdated =
        beyond.recalled.as_ref().and_then(|it| it.is_outdated(filter.unit, |file| filter.takes(file)));
    // Only what a suite was seen to read can show that it reads none of the changed files.
    let may_read_any =
        plan.runs_tests(filter.unit.stage.as_deref()) && filter.runs_code() && filter.unit.project.is_some();
    Ok(outdated.unwrap_or(may_read_any && filter.unit.step.related.is_none()))
}

pub(super) fn select(loaded: &Loaded, plan: &mut Plan) -> Result<(), Diagnostics> {
    let running =
        || plan.units.iter().enumerate().filter(|(_, unit)| unit.gate.may_run() && unit.part_of.is_none());
    let busy = running()
        .filter(|(_, unit)| !unit.step.suite)
        .filter_map(|(_, unit)| Some((unit.project.as_ref()?.kind.as_str(), unit.folder(), &unit.stage)))
        .collect();
    let (redefined, aliases) = (Changed::of(plan), OnceLock::new());
    let mut beyond = Beyond::new(plan, &aliases);
    let mut decided = Vec::new();
    for (index, unit) in running() {
        let filter = Filter::new(loaded, plan, unit, &busy)?;
        let declaring = unit.check.as_ref().map(|check| &check.place().origin.file);
        let is_redefined = redefined.bears_on(&unit.name)
            || redefined.bears_on(unit.tool_name())
            || declaring.is_some_and(|file| plan.scope.files.binary_search(file).is_ok());
        let is_widened = is_redefined || is_shaken(plan, &filter, &mut beyond)?;
        let (mut selection, gate) = choose(plan, &filter, is_widened, &mut beyond)?;
        // Tests may reach a source only through what is built from it.
        selection.whole |= gate.is_none() && !unit.needs.is_empty() && unit.step.related.is_some();
        let gate = gate.or_else(|| without_links(plan, unit, &mut selection));
        decided.push((index, selection, gate));
    }
    drop(beyond);
    for (index, selection, gate) in decided {
        let unit = &mut plan.units[index];
        unit.selection = selection;
        gate.into_iter().for_each(|gate| unit.gate = gate);
    }
    Ok(())
}

/// What a narrow scope comes to for one step.
enum Change {
    /// Something that all its files depend on.
    Wide,
    /// Its own files that are there, whether any is gone, and the tests that they reach if it wants those.
    Own {
        present: Vec<String>,
        is_whole: bool,
        related: Vec<String>,
    },
    None,
}

fn change_for<'a>(plan: &'a Plan, filter: &Filter<'a>, beyond: &mut Beyond<'a>) -> Result<Change, RepoError> {
    let (unit, changed, kinds) = (filter.unit, &plan.scope.files, &plan.pipeline.paths);
    let exists = |file: &String| plan.repo.root.join(file).is_file();
    let own = paths::below(changed, unit.folder());
    let (mut present, gone): (Vec<String>, Vec<String>) =
        own.iter().filter(|file| filter.takes(file)).cloned().partition(exists);
    let widening: Vec<String> = changed.iter().filter(|file| filter.widens(file)).cloned().collect();
    let Some(language) = &unit.step.related else {
        if !widening.is_empty() {
            return Ok(Change::Wide);
        }
        if let Some(language) = cross_reading(plan, unit).filter(|_| gone.is_empty() && !own.is_empty()) {
            let importers = beyond.graph(unit, language)?.importers(own);
            present = importers.into_iter().filter(|file| filter.takes(file)).map(str::to_owned).collect();
        }
        let is_untouched = present.is_empty() && gone.is_empty();
        return Ok(if is_untouched {
            Change::None
        } else {
            Change::Own { present, is_whole: !gone.is_empty(), related: Vec::new() }
        });
    };

    // A document matters only to the tests that read files or name it.
    let (docs, tests) = (Globs::new(&kinds.docs)?, Globs::new(&kinds.tests)?);
    if widening.iter().any(|file| !docs.matches(file) || tests.matches(file) || !exists(file)) {
        return Ok(Change::Wide);
    }
    if present.is_empty() && gone.is_empty() && widening.is_empty() {
        return Ok(Change::None);
    }
    let found = if gone.is_empty() {
        beyond.graph(unit, language)?.tests_of(&present, &widening, &tests)
    } else {
        None
    };
    let related: Vec<String> =
        found.iter().flatten().filter(|test| filter.takes(test)).map(|test| (*test).to_owned()).collect();
    Ok(match (found, present.is_empty()) {
        (Some(_), true) if related.is_empty() => Change::None,
        (Some(_), true) => Change::Own { present: related.clone(), is_whole: false, related },
        (None, true) if gone.is_empty() => Change::Wide,
        _ => Change::Own { present, is_whole: related.is_empty(), related },
    })
}

/// For a tool that is handed files and whose rules read what those import: the language of the imports.
fn cross_reading<'a>(plan: &'a Plan, unit: &Unit) -> Option<&'a str> {
    let tool = plan.pipeline.tool(unit.tool_name())?;
    tool.imports.as_deref().filter(|_| tool.related.is_empty() && unit.reads.has("files"))
}

/// The step's files, and why it does not run, if it does not.
fn choose<'a>(
    plan: &'a Plan,
    filter: &Filter<'a>,
    is_widened: bool,
    beyond: &mut Beyond<'a>,
) -> Result<(Selection, Option<Gate>), Diagnostics> {
    let unit = filter.unit;
    let mut selection = Selection { nested: filter.outermost_nested(), ..Selection::default() };
    if !filter.is_selective() && !unit.reads.has("files") && !unit.reads.has("whole") {
        return Ok((selection, None));
    }
    if plan.scope.kind == ScopeKind::Full {
        selection.files = filter.all_files()?;
        // A runner that CI calls may find tests where gate knows of none.
        let is_of_job = unit.check.as_ref().is_some_and(|check| matches!(check.source, Source::Job { .. }));
        let finds_its_own = is_of_job && plan.runs_tests(unit.stage.as_deref());
        let is_unmatched = selection.files.is_empty() && filter.files.is_some() && !finds_its_own;
        let gate = if is_unmatched { Some(filter.no_match()) } else { filter.garbled_name(&selection.files) };
        return Ok((selection, gate));
    }

    match if is_widened { Change::Wide } else { change_for(plan, filter, beyond)? } {
        Change::None if filter.is_selective() => {
            selection.whole = false;
            let why = format!("no changed file concerns {}", filter.described());
            return Ok((selection, Some(Gate::Skip(SkipKind::OutOfScope, why))));
        }
        Change::None => selection.whole = false,
        Change::Wide => selection.files = filter.all_files()?,
        Change::Own { present, is_whole, related } => {
            let can_widen = filter.widen.is_some() || unit.tool.is_some();
            selection.files = if is_whole && can_widen { filter.all_files()? } else { present };
            (selection.whole, selection.related) = (is_whole, related);
        }
    }
    let needs_files = filter.files.is_some() && (unit.tool.is_some() || unit.reads.has("files"));
    if needs_files && selection.files.is_empty() && !plan.scope.files.iter().any(|file| filter.takes(file)) {
        return Ok((selection, Some(filter.no_match())));
    }
    selection.whole |= !filter.is_told_of_change();
    Ok((selection, filter.garbled_name(&plan.scope.files)))
}

/// A link is no file to hand to a tool: what it leads to is checked under its own name.
fn without_links(plan: &Plan, unit: &Unit, selection: &mut Selection) -> Option<Gate> {
    let is_listed = unit.reads.has("files") && !(selection.whole && unit.reads.has("whole"));
    let before = selection.files.len();
    if is_listed {
        selection.files.retain(|file| !plan.repo.is_link(file));
    }
    let has_none = selection.files.is_empty() && (before > 0 || is_listed && unit.tool.is_some());
    has_none.then(|| Gate::Skip(SkipKind::OutOfScope, "no changed file concerns this step".into()))
}
