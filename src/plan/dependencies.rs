//! Which projects are built from which.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, DfsPostOrder, Walker};

use super::{Plan, Project};
use crate::ecosystem::Ecosystem;
use crate::expr;
use crate::pipeline::dag::Edge;
use crate::pipeline::{Diagnostics, Loaded};
use crate::repo::paths;

/// For each project, those that it depends on directly.
pub(super) fn direct(loaded: &Loaded, projects: &[Arc<Project>]) -> Result<Vec<Vec<usize>>, Diagnostics> {
    let mut by_name: HashMap<(&str, String), Vec<usize>> = HashMap::new();
    let mut by_folder: HashMap<&str, Vec<usize>> = HashMap::new();
    for (index, project) in projects.iter().enumerate() {
        by_name.entry((&project.kind, project.name())).or_default().push(index);
        by_folder.entry(&project.dir).or_default().push(index);
    }
    let of = |project: &Arc<Project>| {
        let wanted = match &loaded.pipeline.projects[&project.kind].depends_on {
            _ if project.fault.is_some() || projects.len() == 1 => Ok(Vec::new()),
            Some(data) => expr::compute(data, &project.context).and_then(|value| expr::strings(&value)),
            None => Ok(project.manifest.packages.clone()),
        };
        let wanted =
            wanted.map_err(|mistake| loaded.fault(&["projects", &project.kind, "depends_on"], mistake))?;
        let resolve = |word: &String| {
            // An import such as `example.com/lib/sub` is of the project with the longest name that starts it.
            let mut names = paths::upwards(word).filter(|name| !name.is_empty());
            let named = names.find_map(|name| by_name.get(&(project.kind.as_str(), name.to_owned())));
            let folder = paths::join(if word.starts_with('.') { &project.dir } else { "" }, word);
            // A package's name is no folder's, unless the kind of project says so.
            let kind = &loaded.pipeline.projects[&project.kind];
            let may_be_folder = word.starts_with('.')
                || kind.depends_on.is_some()
                || kind.ecosystem == Some(Ecosystem::Gradle);
            named
                .or_else(|| by_folder.get(folder.as_str()).filter(|_| may_be_folder))
                .cloned()
                .unwrap_or_default()
        };
        Ok(wanted.iter().flat_map(resolve).collect())
    };
    projects.iter().map(of).collect()
}

/// The other projects that one depends on directly.
pub(super) fn of<'a>(plan: &'a Plan, project: &Project) -> impl Iterator<Item = &'a Project> + use<'a> {
    let own = plan.projects.iter().position(|other| other.kind == project.kind && other.dir == project.dir);
    let upstream =
        own.into_iter().flat_map(|own| plan.upstream[own].iter().filter(move |other| **other != own));
    upstream.map(|other| &*plan.projects[*other])
}

/// Each project after those that it depends on.
pub(super) fn sorted(plan: &Plan) -> impl Iterator<Item = &Arc<Project>> {
    dependencies_first(&graph(plan)).into_iter().map(|node| &plan.projects[node.index()])
}

fn graph(plan: &Plan) -> DiGraph<(), ()> {
    let mut graph = DiGraph::new();
    plan.projects.iter().for_each(|_| _ = graph.add_node(()));
    for (project, own) in plan.upstream.iter().enumerate() {
        graph.extend_with_edges(own.iter().map(|other| (project as u32, *other as u32)));
    }
    graph
}

/// Unrelated projects keep their order. Those that depend on each other get some order, and no cycle.
fn dependencies_first(graph: &DiGraph<(), ()>) -> Vec<NodeIndex> {
    let (mut walk, mut sorted) = (DfsPostOrder::empty(graph), Vec::new());
    for start in graph.node_indices() {
        walk.move_to(start);
        sorted.extend((&mut walk).iter(graph));
    }
    sorted
}

/// Puts the instances of each `ordered` step in the order of their projects' dependencies.
pub(super) fn order(plan: &mut Plan) {
    let by_place: HashMap<(&str, &str, &str), usize> = (plan.units.iter().enumerate())
        .filter(|(_, unit)| unit.step.ordered && unit.part_of.is_none() && !unit.extra)
        .filter_map(|(at, unit)| {
            Some(((unit.name.as_str(), unit.project.as_ref()?.kind.as_str(), unit.folder()), at))
        })
        .collect();
    if by_place.len() < 2 {
        return;
    }
    let graph = graph(plan);
    let sorted = dependencies_first(&graph);
    let rank: HashMap<NodeIndex, usize> = sorted.iter().copied().zip(0..).collect();
    let names: BTreeSet<&str> = by_place.keys().map(|(name, ..)| *name).collect();
    let unit_of = |name: &str, node: NodeIndex| {
        let project = &plan.projects[node.index()];
        by_place.get(&(name, project.kind.as_str(), project.dir.as_str())).copied().map(NodeIndex::new)
    };
    for later in sorted {
        for earlier in Dfs::new(&graph, later).iter(&graph).filter(|earlier| rank[earlier] < rank[&later]) {
            for (from, to) in names.iter().filter_map(|name| unit_of(name, earlier).zip(unit_of(name, later)))
            {
                plan.dag.graph.add_edge(from, to, Edge::After);
            }
        }
    }
}
