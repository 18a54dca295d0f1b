//! `--only` and `--skip`.

use std::collections::HashSet;

use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;

use super::{Gate, Plan};
use crate::pipeline::dag::Edge;
use crate::pipeline::{Diagnostic, Diagnostics};
use crate::record::SkipKind;
use crate::text;

fn nodes(plan: &Plan, flag: &str, names: &[String]) -> Result<Vec<NodeIndex>, Diagnostic> {
    let node = |name: &String| {
        plan.dag
            .target(name)
            .filter(|_| plan.pipeline.stages.get(name).is_none_or(|stage| !stage.dropped))
            .or(plan.dag.job(name))
            .ok_or_else(|| {
                let steps =
                    plan.units.iter().filter(|unit| !unit.absent).flat_map(|unit| [&unit.id, &unit.name]);
                let known: indexmap::IndexSet<&String> =
                    plan.pipeline.live_stages().map(|(name, _)| name).chain(steps).collect();
                Diagnostic::new(format!("`{flag}` names no step or stage `{name}`"))
                    .help(text::suggest(name, known))
            })
    };
    // A job may have the name of a step or a stage, and the name then selects both.
    let jobs = names.iter().filter_map(|name| plan.dag.job(name)).map(Ok);
    // A tool's call may bear the name of the script that makes it.
    let calls = (0..plan.units.len())
        .filter(|at| plan.units[*at].call().is_some_and(|call| names.contains(&call.tool)));
    names.iter().map(node).chain(jobs).chain(calls.map(NodeIndex::new).map(Ok)).collect()
}

/// The chosen nodes with all that they need. A step that is chosen with its stage and does not run needs nothing.
fn prerequisites(plan: &Plan, chosen: &[NodeIndex]) -> HashSet<NodeIndex> {
    let mut kept: HashSet<NodeIndex> = chosen.iter().copied().collect();
    let (mut open, mut idle) = (chosen.to_vec(), Vec::new());
    while let Some(node) = open.pop() {
        let is_stage = plan.units.get(node.index()).is_none();
        for edge in plan.dag.graph.edges_directed(node, Incoming).filter(|edge| *edge.weight() == Edge::Needs)
        {
            let needed = edge.source();
            if is_stage && plan.units.get(needed.index()).is_some_and(|unit| !unit.gate.may_run()) {
                idle.push(needed);
            } else if kept.insert(needed) {
                open.push(needed);
            }
        }
    }
    kept.extend(idle);
    kept
}

/// The chosen nodes with all that they need, and the steps whose results they read.
fn needed(plan: &Plan, mut chosen: Vec<NodeIndex>) -> HashSet<NodeIndex> {
    loop {
        let kept = prerequisites(plan, &chosen);
        let units = kept.iter().filter_map(|node| plan.units.get(node.index()));
        let units = units.filter(|unit| unit.gate.may_run() || unit.part_of.is_some());
        let read = units.flat_map(|unit| {
            unit.reads
                .steps
                .iter()
                .filter_map(|name| plan.dag.step(name))
                .chain(unit.part_of.map(NodeIndex::new))
        });
        let more: Vec<NodeIndex> = read.filter(|node| !kept.contains(node)).collect();
        if more.is_empty() {
            return kept;
        }
        chosen.extend(more);
    }
}

pub(super) fn leave_out(plan: &mut Plan) -> Result<(), Diagnostics> {
    let (only, skip) =
        (nodes(plan, "--only", &plan.request.only)?, nodes(plan, "--skip", &plan.request.skip)?);
    let [steps, stages] = &plan.locked;
    let locked = steps
        .iter()
        .filter_map(|name| plan.dag.step(name))
        .chain(stages.iter().filter_map(|name| plan.dag.target(name)));
    let is_asked_for = |at: &usize| plan.units[*at].in_job.as_ref().is_some_and(|step| step.is_asked_for);
    let in_jobs = (0..plan.units.len()).filter(is_asked_for).map(NodeIndex::new);
    let chosen = only.iter().copied().chain(in_jobs).chain(locked);
    let kept = (!only.is_empty()).then(|| needed(plan, chosen.collect()));
    let skipped: HashSet<usize> = skip.iter().flat_map(|node| plan.dag.members(*node)).collect();
    let flag = |index: usize| match &kept {
        _ if skipped.contains(&index) => Some("--skip"),
        Some(kept) if !kept.contains(&NodeIndex::new(index)) => Some("--only"),
        _ => None,
    };
    for (index, unit) in plan.units.iter_mut().enumerate() {
        if let Some(flag) = flag(index).or(unit.part_of.and_then(flag)) {
            unit.left_out = true;
            if !matches!(unit.gate, Gate::Skip(SkipKind::NotApplicable, _)) {
                unit.gate = Gate::left_out(flag);
            }
        }
    }
    for (gate, (start, end)) in plan.stages.iter_mut().zip(&plan.dag.stages) {
        if skip.contains(end) {
            *gate = Gate::left_out("--skip");
        } else if kept.as_ref().is_some_and(|kept| !kept.contains(start)) {
            *gate = Gate::left_out("--only");
        }
    }
    Ok(())
}
