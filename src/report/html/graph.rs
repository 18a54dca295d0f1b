//! The DAG and the timeline, laid out. A stage is one box, and so is a step without one.

use std::collections::HashSet;

use indexmap::IndexMap;
use petgraph::graph::{DiGraph, NodeIndex};
use serde_json::{Value, json};

use crate::record::{Run, SkipKind, Status, StepResult};

const WIDTH: usize = 212;
const GAP: usize = 32;
const LINE: usize = 20;
const MOST_BOXES: usize = 300;
const MOST_LINES: usize = 8;
const MOST_BARS: usize = 300;

/// The names in the `needs` and `after` of a step or stage, each with whether it is needed.
fn earlier<'a>(run: &'a Run, table: &str, name: &str) -> Vec<(&'a str, bool)> {
    let names = |key: &str| {
        let list = &run.definition[table][name][key];
        list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice).iter().filter_map(Value::as_str)
    };
    names("needs").map(|name| (name, true)).chain(names("after").map(|name| (name, false))).collect()
}

/// The steps of each box. Among phases, those that do not apply and the steps that only prepare are left out, so that the
/// picture fits the page.
fn boxes(run: &Run) -> IndexMap<&str, Vec<&StepResult>> {
    let mut boxes: IndexMap<&str, Vec<&StepResult>> =
        run.stages.iter().map(|stage| (stage.id.as_str(), Vec::new())).collect();
    let has_phases = run.stages.iter().any(|stage| stage.phase.is_some());
    for step in &run.steps {
        let is_apart = step.stage.is_none() && step.status.ran() && step.instances == 0;
        let only_prepares = step.stage.is_none() && !step.check && step.status <= Status::Passed;
        if (step.is_listed() || is_apart) && !(has_phases && only_prepares) {
            boxes.entry(step.stage.as_deref().unwrap_or(&step.name)).or_default().push(step);
        }
    }
    for stage in
        run.stages.iter().filter(|stage| has_phases && stage.skip_kind == Some(SkipKind::NotApplicable))
    {
        boxes.shift_remove(stage.id.as_str());
    }
    boxes
}

pub fn layout(run: &Run) -> Value {
    let mut boxes = boxes(run);
    let hidden = boxes.len().saturating_sub(MOST_BOXES);
    boxes.truncate(MOST_BOXES);
    let box_of = |name: &str| {
        boxes
            .get_index_of(name)
            .or_else(|| boxes.get_index_of(run.definition["steps"][name]["stage"].as_str()?))
    };
    let mut graph = DiGraph::<(), bool>::new();
    (0..boxes.len()).for_each(|_| _ = graph.add_node(()));
    let mut last = Vec::new();
    for (to, (name, steps)) in boxes.iter().enumerate() {
        for (from, needs) in earlier(run, "stages", name)
            .into_iter()
            .chain(steps.iter().flat_map(|step| earlier(run, "steps", &step.name)))
        {
            last.extend((from == "*").then_some(to));
            let (Some(from), to) = (box_of(from).map(NodeIndex::new), NodeIndex::new(to)) else { continue };
            // The steps of two stages may wait for each other both ways.
            if !petgraph::algo::has_path_connecting(&graph, to, from, None) && !graph.contains_edge(from, to)
            {
                graph.add_edge(from, to, needs);
            }
        }
    }
    let mut columns = vec![0; boxes.len()];
    for node in petgraph::algo::toposort(&graph, None).unwrap_or_default() {
        graph
            .neighbors(node)
            .for_each(|next| columns[next.index()] = columns[next.index()].max(columns[node.index()] + 1));
    }
    // An arrow says nothing where a longer way leads to the same box.
    let whole = graph.clone();
    graph.retain_edges(|own, edge| {
        own.edge_endpoints(edge).is_some_and(|(from, to)| {
            whole
                .neighbors(from)
                .all(|next| next == to || !petgraph::algo::has_path_connecting(&whole, next, to, None))
        })
    });
    let rightmost = columns.iter().max().map_or(0, |column| column + 1);
    last.into_iter().for_each(|at| columns[at] = rightmost);
    // Boxes that no arrow touches fill the gaps, so that the picture is not one long column.
    let is_loose =
        |at: &usize| graph.neighbors_undirected(NodeIndex::new(*at)).next().is_none() && columns[*at] == 0;
    let (loose, tied): (Vec<usize>, Vec<usize>) = (0..boxes.len()).partition(is_loose);
    let (mut heights, mut placed) = (vec![4; (rightmost + 1).max(5)], vec![Value::Null; boxes.len()]);
    for at in tied.iter().chain(&loose).copied() {
        let column = if loose.contains(&at) {
            (0..heights.len().min(6)).min_by_key(|column| heights[*column]).unwrap_or(0)
        } else {
            columns[at]
        };
        let Some((name, mut steps)) = boxes.get_index(at).map(|(name, steps)| (*name, steps.clone())) else {
            continue;
        };
        steps.sort_by_key(|step| std::cmp::Reverse(step.status));
        let stage = run.stages.iter().find(|stage| stage.id == name);
        let status = stage.map_or_else(
            || steps.first().map_or(Status::Skipped, |worst| worst.status),
            |stage| stage.status,
        );
        steps.retain(|step| {
            stage.is_some_and(|stage| stage.status != Status::Skipped) || step.id != name && stage.is_none()
        });
        let lines: Vec<Value> = steps
            .iter()
            .take(MOST_LINES)
            .map(|step| json!({ "id": step.id, "status": step.status }))
            .collect();
        let (more, title) =
            (steps.len() - lines.len(), stage.map_or(name.to_owned(), crate::report::phases::name));
        let height = 12 + LINE * (1 + lines.len() + more.min(1));
        placed[at] = json!({ "title": title, "status": status, "x": 4 + column * (WIDTH + GAP), "y": heights[column], "height": height, "lines": lines, "more": more });
        heights[column] += height + 14;
    }
    let arrow = |edge: &petgraph::graph::Edge<bool>| {
        let [from, to] = [edge.source(), edge.target()]
            .map(|node| ["x", "y"].map(|axis| placed[node.index()][axis].as_u64().unwrap_or(0) as usize));
        let ([x, y], [far_x, far_y]) = ([from[0] + WIDTH, from[1] + 16], [to[0] - 2, to[1] + 16]);
        json!({ "path": format!("M{x} {y}C{} {y} {} {far_y} {far_x} {far_y}", x + GAP / 2, far_x.saturating_sub(GAP / 2)), "needs": edge.weight })
    };
    let used = heights.iter().rposition(|height| *height > 4).map_or(0, |last| last + 1);
    json!({ "arrows": graph.raw_edges().iter().map(arrow).collect::<Vec<_>>(), "boxes": placed, "box_width": WIDTH, "width": (used * (WIDTH + GAP)).saturating_sub(GAP - 8), "height": heights.iter().max(), "hidden": hidden })
}

fn end(step: &StepResult) -> u64 {
    step.started_ms + step.duration_ms
}

/// The ids on the critical path. A step starts when another ends, whether it waited for that one's result or for its job slot,
/// so the path leads back from the last step to end, each time to the one that ended just before.
fn critical_path<'a>(run: &Run, ran: &[&'a StepResult]) -> HashSet<&'a str> {
    // A service ends because its last user has.
    let is_service = |step: &StepResult| !run.definition["steps"][&step.name]["service"].is_null();
    let mut by_end: Vec<&StepResult> =
        ran.iter().copied().filter(|step| !is_service(step) && step.instances == 0).collect();
    by_end.sort_by_key(|step| end(step));
    let (mut path, mut before) = (HashSet::new(), u64::MAX);
    for step in by_end.into_iter().rev() {
        if end(step) <= before {
            path.insert(step.id.as_str());
            // Both times are rounded down to milliseconds.
            before = step.started_ms + 1;
        }
    }
    path
}

/// A bar for each step that ran.
pub fn timeline(run: &Run) -> Vec<Value> {
    let mut ran: Vec<&StepResult> = run.steps.iter().filter(|step| step.command.is_some()).collect();
    let critical = critical_path(run, &ran);
    let hundredth = ran.iter().map(|step| end(step)).max().unwrap_or(0).max(1) as f64 / 100.0;
    ran.sort_by_key(|step| (!critical.contains(&*step.id), std::cmp::Reverse(step.duration_ms)));
    ran.truncate(MOST_BARS);
    ran.sort_by_key(|step| step.started_ms);
    let mut bars = Vec::new();
    for step in ran {
        bars.push(json!({
            "id": step.id, "status": step.status, "cached": step.cached, "duration_ms": step.duration_ms,
            "critical": critical.contains(&*step.id),
            "left": step.started_ms as f64 / hundredth, "width": step.duration_ms as f64 / hundredth,
        }));
    }
    bars
}
