//! What runs before what, beyond the pipeline's own order: the builds that checks need.

use std::collections::{BTreeSet, HashMap};

use petgraph::algo::has_path_connecting;
use petgraph::graph::NodeIndex;

use super::check::Check;
use super::decision::Decision;
use super::{Enforcement, Gate, Plan, Project, Unit};
use crate::ecosystem::Files;
use crate::pipeline::Loaded;
use crate::pipeline::dag::Edge;
use crate::record::{Category, SkipKind};
use crate::repo::globs::Globs;
use crate::repo::paths;

fn is_build(unit: &Unit) -> bool {
    unit.category == Some(Category::Build)
        && unit.in_job.is_none()
        && unit.gate.may_run()
        && unit.step.first != Some(false)
}

/// The folder that git ignores and that a project's entry points lie in.
fn built_folder<'a>(plan: &Plan, project: &'a Project) -> Option<&'a str> {
    let listed = plan.repo.files().unwrap_or_default();
    project.entry_folders().into_iter().find(|folder| {
        let path = paths::join(&project.dir, folder);
        paths::below(listed, &path).is_empty() && plan.repo.ignores(&(path + "/")).unwrap_or(false)
    })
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
    /// By a declared check's index, the unit that runs it.
    by_check: HashMap<usize, usize>,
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
            self.project_of(unit).filter(|_| matches!(unit.category, Some(Category::Test | Category::Type)))
        else {
            return Vec::new();
        };
        let is_tested = |folder: &&&str| {
            unit.category == Some(Category::Test)
                && tests_its_build(self.plan, &self.plan.projects[own], folder)
        };
        let itself = self.built.get(&own).filter(is_tested).map(|_| own);
        let others = self.plan.upstream[own]
            .iter()
            .copied()
            .filter(|other| *other != own && self.built.contains_key(other));
        others.chain(itself).filter_map(|project| self.builds.get(&project).copied()).collect()
    }

    /// The units of the tools that must pass before a unit's own, in its folder.
    fn followed(&self, unit: &Unit) -> Vec<usize> {
        let tool = unit.tool.as_ref();
        let Some(follows) = tool.map(|tool| &tool.follows).filter(|follows| !follows.is_empty()) else {
            return Vec::new();
        };
        let is_followed = |other: &Unit| {
            other.folder() == unit.folder()
                && other.gate.may_run()
                && follows.iter().any(|name| name == other.tool_name())
        };
        (0..self.units.len()).filter(|index| is_followed(&self.units[*index])).collect()
    }

    /// Whether a step with `first = true` goes before a unit.
    fn goes_before(&self, first: &Unit, unit: &Unit) -> bool {
        let is_check = unit.step.is_check()
            && matches!(unit.category, Some(Category::Lint | Category::Type | Category::Test));
        let projects = self.project_of(unit).zip(self.project_of(first));
        let is_upstream = projects.is_some_and(|(own, other)| self.plan.upstream[own].contains(&other));
        let is_around = first.project.as_ref().is_none_or(|project| project.holds(unit.folder()));
        is_check && unit.step.first != Some(true) && (is_around || is_upstream)
    }

    /// The units that must pass before one, and those that it only waits for.
    fn before(&self, index: usize, firsts: &[usize]) -> Before {
        let unit = &self.units[index];
        if !unit.gate.may_run() || unit.in_job.is_some() {
            return Before::default();
        }
        let declared =
            unit.check.iter().flat_map(|check| &check.after).filter_map(|check| self.by_check.get(check));
        let (builds, after): (BTreeSet<usize>, BTreeSet<usize>) =
            declared.filter(|other| **other != index).partition(|other| is_build(&self.units[**other]));
        let mut needs = builds;
        needs.extend(self.by_entry_points(unit));
        needs.extend(self.followed(unit));
        needs.extend(firsts.iter().filter(|first| self.goes_before(&self.units[**first], unit)));
        needs.remove(&index);
        Before { needs: needs.into_iter().collect(), after: after.into_iter().collect() }
    }

    /// The builds of the projects that a build is made from.
    fn sources(&self, build: usize) -> Vec<usize> {
        let project = self.project_of(&self.units[build]).filter(|_| self.units[build].step.ordered);
        let upstream = project.into_iter().flat_map(|project| &self.plan.upstream[project]);
        upstream.filter_map(|project| self.builds.get(project).copied()).collect()
    }
}

#[derive(Default)]
struct Before {
    needs: Vec<usize>,
    after: Vec<usize>,
}

impl<'a> Linker<'a> {
    fn new(plan: &'a Plan, units: &'a [Unit], decided: &[(Check, Decision)]) -> Self {
        let places =
            plan.projects.iter().zip(0..).map(|(it, at)| ((it.kind.as_str(), it.dir.as_str()), at)).collect();
        let mut linker = Self {
            plan,
            units,
            places,
            builds: HashMap::new(),
            built: HashMap::new(),
            by_check: HashMap::new(),
        };
        for (index, unit) in units.iter().enumerate() {
            linker.by_check.extend(unit.check.as_ref().map(|check| (check.index, index)));
            let project =
                linker.project_of(unit).filter(|_| is_build(unit) && unit.step.ordered && !unit.extra);
            if let Some(project) = project {
                linker.builds.insert(project, index);
                linker
                    .built
                    .extend(built_folder(plan, &plan.projects[project]).map(|folder| (project, folder)));
            }
        }
        for (check, decision) in decided {
            if let Decision::SameAs(other) = decision {
                linker.by_check.extend(linker.by_check.get(other).copied().map(|unit| (check.index, unit)));
            }
        }
        linker
    }
}

/// Links the units, and takes out those of stages that the pipeline leaves out, unless another needs them.
pub(super) fn link(plan: &Plan, mut units: Vec<Unit>, decided: &[(Check, Decision)]) -> Vec<Unit> {
    let linker = Linker::new(plan, &units, decided);
    let all = 0..units.len();
    let is_first = |index: &usize| units[*index].step.first == Some(true) && units[*index].gate.may_run();
    let firsts: Vec<usize> = all.clone().filter(is_first).collect();
    let before: Vec<Before> = all.clone().map(|index| linker.before(index, &firsts)).collect();

    // What a unit of another stage waits for cannot wait for its own stage, and neither can what that is made from.
    let mut kept: Vec<bool> = units.iter().map(|unit| plan.is_live(unit.stage.as_deref())).collect();
    let mut early = vec![false; units.len()];
    let mut open: Vec<usize> = Vec::new();
    for index in all.clone().filter(|index| kept[*index]) {
        let earlier = before[index].needs.iter().chain(&before[index].after);
        open.extend(earlier.filter(|other| units[**other].stage != units[index].stage));
    }
    while let Some(build) = open.pop() {
        if !std::mem::replace(&mut early[build], true) {
            kept[build] = true;
            open.extend(before[build].needs.iter().chain(&before[build].after));
            open.extend(linker.sources(build));
        }
    }

    let mut numbers = HashMap::new();
    for index in all.filter(|index| kept[*index]) {
        numbers.insert(index, numbers.len());
    }
    let renumbered =
        |others: &[usize]| others.iter().filter_map(|other| numbers.get(other).copied()).collect();
    for (index, unit) in units.iter_mut().enumerate() {
        (unit.needs, unit.after) = (renumbered(&before[index].needs), renumbered(&before[index].after));
        unit.is_early |= early[index];
        // Checks must not go on to what an earlier build has left.
        if early[index] && unit.blocks_only_new() {
            (unit.enforcement, unit.optional) = (Enforcement::Blocking, false);
        }
    }
    units.into_iter().zip(kept).filter_map(|(unit, is_kept)| is_kept.then_some(unit)).collect()
}

/// A team's own stage may have no category. Its checks too wait for a step with `first = true`, unless that waits for them.
pub(super) fn order_own_stages(loaded: &Loaded, plan: &mut Plan) {
    let is_own = |stage: &String| !loaded.is_built_in(&["stages", stage]);
    let (firsts, others): (Vec<usize>, Vec<usize>) =
        (0..plan.units.len()).partition(|index| plan.units[*index].step.first == Some(true));
    for first in firsts {
        for &index in &others {
            let (unit, edge) = (&plan.units[index], [first, index].map(NodeIndex::new));
            if unit.category.is_none()
                && unit.step.is_check()
                && unit.in_job.is_none()
                && unit.stage.as_ref().is_some_and(is_own)
                && plan.units[first].project.as_ref().is_none_or(|project| project.holds(unit.folder()))
                && !has_path_connecting(&plan.dag.graph, edge[1], edge[0], None)
            {
                plan.dag.graph.add_edge(edge[0], edge[1], Edge::Needs);
                plan.units[index].needs.push(first);
            }
        }
    }
}

/// A build that goes first runs when, and only when, it is due itself or a step that needs it runs.
pub(super) fn align(plan: &mut Plan) {
    while let Some(index) = (0..plan.units.len()).find(|index| is_stale(plan, &plan.units[*index])) {
        (plan.units[index].gate, plan.units[index].selection.whole) = (Gate::Open, true);
    }
    let needed = needed(plan);
    let no_change = plan.no_change;
    for (unit, is_needed) in plan.units.iter_mut().zip(needed) {
        if is_needed && is_out_of_scope(unit) && !no_change {
            (unit.gate, unit.selection.whole) = (Gate::Open, true);
        } else if !is_needed && unit.on_demand && unit.gate.may_run() {
            unit.gate = Gate::Skip(SkipKind::OutOfScope, "no step that needs it runs".into());
        }
    }
}

fn is_out_of_scope(unit: &Unit) -> bool {
    matches!(unit.gate, Gate::Skip(SkipKind::OutOfScope, _))
}

/// Tests and type checks that read a build change with it.
fn is_stale(plan: &Plan, unit: &Unit) -> bool {
    let is_rebuilt =
        |build: &usize| plan.units[*build].gate.may_run() && plan.units[*build].folder() == unit.folder();
    is_out_of_scope(unit)
        && !plan.no_change
        && unit.category.is_some_and(|category| category != Category::Lint)
        && unit.in_job.is_none()
        && !unit.reads.has("files")
        && unit.needs.iter().any(is_rebuilt)
}

/// For each unit, whether one that runs needs what it writes.
fn needed(plan: &Plan) -> Vec<bool> {
    let mut needed = vec![false; plan.units.len()];
    let is_due = |index: &usize| plan.units[*index].gate.may_run() && !plan.units[*index].on_demand;
    let mut open: Vec<usize> = (0..plan.units.len()).filter(is_due).collect();
    while let Some(index) = open.pop() {
        let unit = &plan.units[index];
        if unit.in_job.is_some() {
            continue;
        }
        let mut earlier = [&unit.needs[..], &unit.after].concat();
        if unit.is_early {
            let before = plan.dag.graph.neighbors_directed(NodeIndex::new(index), petgraph::Incoming);
            let is_early = |other: &usize| plan.units.get(*other).is_some_and(|other| other.is_early);
            earlier.extend(before.map(|node| node.index()).filter(is_early));
        }
        open.extend(earlier.into_iter().filter(|other| !std::mem::replace(&mut needed[*other], true)));
    }
    needed
}
