//! What runs before what, beyond the pipeline's own order: the commands of one script, and builds that checks need.

use std::collections::{BTreeSet, HashMap};

use super::instances::{BUILD, TESTS};
use super::{Gate, Plan, Project, Unit};
use crate::declared::Leftover;
use crate::ecosystem::Files;
use crate::record::SkipKind;
use crate::repo::globs::Globs;
use crate::repo::paths;

const TYPES: &str = "types";

fn is_build(unit: &Unit) -> bool {
    unit.stage.as_deref() == Some(BUILD) && unit.gate.may_run() && unit.step.first != Some(false)
}

/// The folder that git ignores and that a project's entry points lie in.
fn built_folder<'a>(plan: &Plan, project: &'a Project) -> Option<&'a str> {
    let listed = plan.repo.files().unwrap_or_default();
    let is_unlisted = |entry: &&String| listed.binary_search(&paths::join(&project.dir, entry)).is_err();
    let folders = project
        .manifest
        .entry_points
        .iter()
        .filter(is_unlisted)
        .filter_map(|entry| Some(entry.split_once('/')?.0));
    let folders: BTreeSet<&str> = folders.collect();
    folders
        .into_iter()
        .find(|folder| plan.repo.ignores(&(paths::join(&project.dir, folder) + "/")).unwrap_or(false))
}

/// Whether its own tests import what it builds, by that folder or by the package's name.
fn tests_its_build(plan: &Plan, project: &Project, folder: &str) -> bool {
    let files = Files { repo: &plan.repo, folder: &project.dir };
    let Ok(tests) = Globs::new(&plan.pipeline.paths.tests) else { return true };
    let mut signs = vec![
        format!("/{folder}/"),
        format!("/{folder}'"),
        format!("/{folder}\""),
        "'..'".into(),
        "\"..\"".into(),
        "'../'".into(),
    ];
    signs.extend(project.manifest.name.iter().flat_map(|name| [format!("'{name}"), format!("\"{name}")]));
    let mut sources =
        files.listed().filter(|file| tests.matches(file)).filter_map(|file| files.text(file).ok().flatten());
    sources.any(|source| signs.iter().any(|sign| source.contains(sign)))
}

struct Linker<'a> {
    plan: &'a Plan,
    units: &'a [Unit],
    /// For each project, those that it depends on directly.
    upstream: &'a [Vec<usize>],
    /// By the place of its project in the plan, the build that bears a step's plain name.
    builds: HashMap<usize, usize>,
    places: HashMap<(&'a str, &'a str), usize>,
    built: HashMap<usize, &'a str>,
}

impl Linker<'_> {
    fn project_of(&self, unit: &Unit) -> Option<usize> {
        let project = unit.project.as_ref()?;
        self.places.get(&(project.kind.as_str(), project.dir.as_str())).copied()
    }

    /// The builds that a unit needs, by what the manifests say.
    fn by_entry_points(&self, unit: &Unit) -> Vec<usize> {
        let Some(own) =
            self.project_of(unit).filter(|_| matches!(unit.stage.as_deref(), Some(TESTS | TYPES)))
        else {
            return Vec::new();
        };
        let is_tested = |folder: &&&str| {
            unit.stage.as_deref() == Some(TESTS)
                && tests_its_build(self.plan, &self.plan.projects[own], folder)
        };
        let itself = self.built.get(&own).filter(is_tested).map(|_| own);
        let others = self.upstream[own]
            .iter()
            .copied()
            .filter(|other| *other != own && self.built.contains_key(other));
        others.chain(itself).filter_map(|project| self.builds.get(&project).copied()).collect()
    }

    fn needs(&self, index: usize, by_place: &HashMap<usize, usize>, firsts: &[usize]) -> Vec<usize> {
        let unit = &self.units[index];
        let declared = unit
            .check
            .iter()
            .flat_map(|check| &check.builds)
            .filter_map(|place| by_place.get(place).copied());
        let follows = self
            .plan
            .pipeline
            .any_step(unit.tool_name())
            .and_then(|step| step.tool.as_ref())
            .map_or(&[][..], |tool| &tool.follows);
        let followed =
            (0..self.units.len()).take(if follows.is_empty() { 0 } else { usize::MAX }).filter(|other| {
                let other = &self.units[*other];
                other.folder() == unit.folder()
                    && other.gate.may_run()
                    && follows.iter().any(|name| name == other.tool_name())
            });
        let is_check = unit.step.is_check()
            && matches!(unit.stage.as_deref(), Some("lint" | TYPES | TESTS))
            && unit.step.first != Some(true);
        let told = firsts.iter().copied().filter(|first| {
            let first = &self.units[*first];
            let is_upstream = self
                .project_of(unit)
                .zip(self.project_of(first))
                .is_some_and(|(own, other)| self.upstream[own].contains(&other));
            is_check
                && (first.project.as_ref().is_none_or(|project| project.holds(unit.folder())) || is_upstream)
        });
        let inferred =
            declared.chain(self.by_entry_points(unit)).filter(|other| is_build(&self.units[*other]));
        let all: BTreeSet<usize> =
            inferred.chain(followed).chain(told).filter(|other| *other != index).collect();
        all.into_iter().collect()
    }
}

/// Links the units, and takes out those of stages that the pipeline leaves out, unless another needs them.
pub(super) fn link(
    plan: &Plan,
    mut units: Vec<Unit>,
    upstream: &[Vec<usize>],
    left: &mut Vec<Leftover>,
) -> Vec<Unit> {
    let places: HashMap<_, _> = plan
        .projects
        .iter()
        .enumerate()
        .map(|(at, project)| ((project.kind.as_str(), project.dir.as_str()), at))
        .collect();
    let mut linker =
        Linker { plan, units: &units, upstream, builds: HashMap::new(), places, built: HashMap::new() };
    for (index, unit) in
        units.iter().enumerate().filter(|(_, unit)| is_build(unit) && unit.step.ordered && !unit.extra)
    {
        let Some(project) = linker.project_of(unit) else { continue };
        linker.builds.insert(project, index);
        linker.built.extend(built_folder(plan, &plan.projects[project]).map(|folder| (project, folder)));
    }
    let by_place: HashMap<usize, usize> =
        units.iter().enumerate().filter_map(|(index, unit)| Some((unit.place?, index))).collect();
    let firsts: Vec<usize> = (0..units.len())
        .filter(|index| units[*index].step.first == Some(true) && units[*index].gate.may_run())
        .collect();
    let may_run = |index: &usize| units[*index].gate.may_run();
    let mut needs: Vec<Vec<usize>> = (0..units.len())
        .map(|index| if may_run(&index) { linker.needs(index, &by_place, &firsts) } else { Vec::new() })
        .collect();

    // A build that goes first takes along those that it is made from.
    let mut kept: Vec<bool> = units.iter().map(|unit| unit.spare.is_none()).collect();
    let mut early = vec![false; units.len()];
    let is_elsewhere = |index: usize, other: usize| units[index].stage != units[other].stage;
    let mut open: Vec<usize> = (0..units.len())
        .filter(|index| kept[*index])
        .flat_map(|index| needs[index].iter().copied().filter(move |other| is_elsewhere(index, *other)))
        .collect();
    while let Some(build) = open.pop() {
        if std::mem::replace(&mut early[build], true) {
            continue;
        }
        kept[build] = true;
        let sources = linker
            .project_of(&units[build])
            .filter(|_| units[build].step.ordered)
            .into_iter()
            .flat_map(|project| &upstream[project]);
        let sources: Vec<usize> = sources
            .filter_map(|project| linker.builds.get(project).copied())
            .filter(|other| !early[*other] || *other < build)
            .collect();
        let before = units[build]
            .check
            .iter()
            .flat_map(|check| &check.after)
            .filter_map(|place| by_place.get(place).copied());
        open.extend(needs[build].iter().copied().chain(sources.iter().copied()).chain(before));
        if !units[build].step.ordered {
            needs[build].extend(sources);
        }
    }

    let renumbered: Vec<usize> = kept
        .iter()
        .scan(0, |next, is_kept| Some(std::mem::replace(next, *next + usize::from(*is_kept))))
        .collect();
    let stages: Vec<Option<String>> = units.iter().map(|unit| unit.stage.clone()).collect();
    for (index, unit) in units.iter_mut().enumerate() {
        let after =
            unit.check.iter().flat_map(|check| &check.after).filter_map(|place| by_place.get(place).copied());
        unit.after = after
            .filter(|other| kept[*other] && stages[*other] == unit.stage)
            .map(|other| renumbered[other])
            .collect();
        unit.needs =
            needs[index].iter().filter(|other| kept[**other]).map(|other| renumbered[*other]).collect();
        unit.is_early = early[index];
        // Checks must not go on to what an earlier build has left.
        unit.excuses_old = unit.excuses_old.filter(|_| !unit.is_early);
        left.extend(unit.spare.clone().flatten().filter(|_| !kept[index]));
    }
    units.into_iter().zip(kept).filter_map(|(unit, is_kept)| is_kept.then_some(unit)).collect()
}

/// A build that goes first runs when, and only when, it is due itself or a step that needs it runs.
pub(super) fn settle(plan: &mut Plan) {
    let is_idle = |unit: &Unit| matches!(unit.gate, Gate::Skip(SkipKind::OutOfScope, _)) && !plan.no_change;
    // What is checked against a build changes with it.
    loop {
        let is_stale = |unit: &Unit| {
            is_idle(unit)
                && unit.needs.iter().any(|build| {
                    plan.units[*build].gate.may_run()
                        && plan.units[*build].folder() == unit.folder()
                        && unit.stage.as_deref() != Some("lint")
                })
        };
        let stale: Vec<usize> = (0..plan.units.len())
            .filter(|index| is_stale(&plan.units[*index]) && !plan.units[*index].reads.has("files"))
            .collect();
        if stale.is_empty() {
            break;
        }
        for index in stale {
            (plan.units[index].gate, plan.units[index].selection.whole) = (Gate::Open, true);
        }
    }
    let mut needed = vec![false; plan.units.len()];
    let running = (0..plan.units.len())
        .filter(|index| plan.units[*index].gate.may_run() && plan.units[*index].spare.is_none());
    let mut open: Vec<usize> = running.collect();
    while let Some(index) = open.pop() {
        let earlier = plan
            .dag
            .graph
            .neighbors_directed(petgraph::graph::NodeIndex::new(index), petgraph::Direction::Incoming);
        let is_its_source = |other: &usize| {
            plan.units[index].is_early && plan.units.get(*other).is_some_and(|other| other.is_early)
        };
        let sources: Vec<usize> = earlier.map(|node| node.index()).filter(is_its_source).collect();
        let prepares = |other: &&usize| {
            plan.units[**other].tool_name() == plan.units[**other].name && !plan.units[**other].extra
                || plan.units[**other].prepares(&plan.pipeline)
        };
        let unit = &plan.units[index];
        for other in unit
            .needs
            .iter()
            .chain(unit.after.iter().filter(prepares))
            .copied()
            .chain(sources)
            .collect::<Vec<_>>()
        {
            if !std::mem::replace(&mut needed[other], true) {
                open.push(other);
            }
        }
    }
    let no_change = plan.no_change;
    for (unit, is_needed) in plan.units.iter_mut().zip(needed) {
        if is_needed && matches!(unit.gate, Gate::Skip(SkipKind::OutOfScope, _)) && !no_change {
            (unit.gate, unit.selection.whole) = (Gate::Open, true);
        } else if !is_needed && unit.spare.is_some() && unit.gate.may_run() {
            unit.gate = Gate::Skip(SkipKind::OutOfScope, "no step that needs it runs".into());
        }
    }
}
