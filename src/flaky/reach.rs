//! Whether the change may be why a test failed. If unsure, it may.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use crate::impact::{Aliases, FileGraph, ImportRules, Sources};
use crate::plan::{Plan, Unit};
use crate::record::{Finding, TestKey};
use crate::repo::globs::Globs;
use crate::repo::{RepoError, paths};
use crate::text;

/// How the change bears on a test.
pub enum Reach {
    /// It touches the test's own file.
    Own,
    /// It touches this file, which the test loads or may load.
    Through(String),
    /// Why the change cannot be told.
    Unknown(String),
}

impl fmt::Display for Reach {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Own => write!(out, "This change adds or edits it"),
            Self::Through(file) => write!(out, "This change touches {file}, which it may load"),
            Self::Unknown(why) => write!(out, "This change may touch what it loads, since {why}"),
        }
    }
}

impl Reach {
    /// `None` if the change touches nothing that the test loads.
    pub fn of(plan: &Plan, unit: &Unit, test: &TestKey, failure: &Finding) -> Option<Self> {
        // A failure may lie in the code under test, whose imports are fewer than the test's.
        let is_test =
            |file: &&str| Globs::new(&plan.pipeline.paths.tests).is_ok_and(|globs| globs.matches(file));
        let file = test.file.as_deref().or(failure.file.as_deref().filter(is_test));
        find(plan, unit, file).unwrap_or_else(|error| Some(Self::Unknown(error.to_string())))
    }
}

fn find(plan: &Plan, unit: &Unit, file: Option<&str>) -> Result<Option<Reach>, RepoError> {
    let change = plan.change()?;
    if let Some(why) = &change.no_base {
        return Ok(Some(Reach::Unknown(why.clone())));
    } else if change.files.is_empty() {
        return Ok(None);
    } else if file.is_some_and(|file| change.touches(file)) {
        return Ok(Some(Reach::Own));
    }
    // A file that the change deleted is still what some import names.
    let all: BTreeSet<&String> = plan.repo.files()?.iter().chain(&change.files).collect();
    let all: Vec<String> = all.into_iter().cloned().collect();
    let is_shared = Globs::new(&plan.pipeline.flaky.shared)?;
    let is_above = |path: &str| paths::upwards(unit.folder()).any(|folder| folder == paths::parent(path));
    let shared: Vec<&str> = (all.iter().map(String::as_str))
        .filter(|path| is_shared.matches(path) && (is_inside(unit, path) || is_above(path)))
        .collect();
    let through = |loads: &dyn Fn(&str) -> bool| {
        change.files.iter().find(|changed| loads(changed)).cloned().map(Reach::Through)
    };

    let known = file.filter(|file| paths::has(&all, file));
    let Some((file, rules)) = known.and_then(|file| Some((file, rules_for(plan, file)?))) else {
        let is_source = Globs::new(&plan.pipeline.paths.source)?;
        return Ok(through(&|changed| is_source.matches(changed) || shared.contains(&changed)));
    };
    let speaks = Globs::new(&rules.files)?;
    let starts: Vec<&str> =
        shared.iter().copied().filter(|path| speaks.matches(path)).chain([file]).collect();
    let module = unit.module();
    let sources = Sources { guesses: true, ..unit.sources(plan, &module, rules) };
    let graph = FileGraph::new(sources, &all, &Aliases::read(&plan.repo, &all))?;
    let mut imported = graph.loaded_by(starts.iter().copied());
    imported.retain(|file| speaks.matches(file));
    imported.extend(starts);
    // Another project is imported by its package's name, which leads to no file.
    let is_foreign = |changed: &str| speaks.matches(changed) && !is_inside(unit, changed);
    // Data and programs are not imported, but whatever reads or starts one spells out its name.
    let read = |file: &&str| text::read(&plan.repo.root.join(file), 16 * text::MIB).unwrap_or_default();
    let code: String = imported.iter().map(read).collect();
    let words: HashSet<&str> = text::re!(r"[\w.-]+").find_iter(&code).map(|word| word.as_str()).collect();
    let is_named = |changed: &str| words.contains(paths::name(changed));
    Ok(through(&|changed| {
        imported.contains(changed) || shared.contains(&changed) || is_foreign(changed) || is_named(changed)
    }))
}

/// The source files that a test's file imports itself.
pub(super) fn imported_by(plan: &Plan, unit: &Unit, file: &str) -> Result<Vec<String>, RepoError> {
    let Some(rules) = rules_for(plan, file) else { return Ok(Vec::new()) };
    let (files, module, speaks) = (plan.repo.files()?, unit.module(), Globs::new(&rules.files)?);
    let graph = FileGraph::new(unit.sources(plan, &module, rules), files, &Aliases::read(&plan.repo, files))?;
    Ok(graph.imports(file).into_iter().filter(|file| speaks.matches(file)).map(str::to_owned).collect())
}

fn rules_for<'a>(plan: &'a Plan, file: &str) -> Option<&'a ImportRules> {
    plan.pipeline
        .imports
        .values()
        .find(|rules| Globs::new(&rules.files).is_ok_and(|globs| globs.matches(file)))
}

/// Whether a file lies in the step's project, and in none that is nested there.
fn is_inside(unit: &Unit, file: &str) -> bool {
    let mut nested = unit.project.iter().flat_map(|project| &project.nested);
    paths::within(unit.folder(), file).is_some() && nested.all(|inner| paths::within(inner, file).is_none())
}
