//! The DAG and the timeline, laid out. A stage is one box, and so is a step without one.

use std::collections::HashSet;

use indexmap::IndexMap;
use petgraph::algo::{has_path_connecting, toposort};
use petgraph::graph::{DiGraph, NodeIndex};
use serde::Serialize;
use serde_json::{Value, json};

use crate::record::{Run, SkipKind, Status, StepResult};

const WIDTH: usize = 212;
const MARGIN: usize = 4;
const GAP: usize = 32;
const LINE: usize = 20;
const MOST_BOXES: usize = 300;
const MOST_LINES: usize = 8;
const MOST_BARS: usize = 300;

/// The steps of each box, by its name.
type Boxes<'a> = IndexMap<&'a str, Vec<&'a StepResult>>;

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
fn boxes(run: &Run) -> Boxes<'_> {
    let mut boxes: Boxes = run.stages.iter().map(|stage| (stage.id.as_str(), Vec::new())).collect();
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

/// The order of the boxes, and the boxes that come after all others. An edge's weight says whether it is a `needs`.
fn order(run: &Run, boxes: &Boxes) -> (DiGraph<(), bool>, Vec<usize>) {
    let mut graph = DiGraph::new();
    let nodes: Vec<NodeIndex> = boxes.iter().map(|_| graph.add_node(())).collect();
    let mut last = Vec::new();
    for (at, (name, steps)) in boxes.iter().enumerate() {
        let mut before = earlier(run, "stages", name);
        before.extend(steps.iter().flat_map(|step| earlier(run, "steps", &step.name)));
        for (name, needs) in before {
            if name == "*" {
                last.push(at);
            }
            let stage = run.definition["steps"][name]["stage"].as_str();
            let Some(from) = boxes.get_index_of(name).or_else(|| boxes.get_index_of(stage?)) else {
                continue;
            };
            let (from, to) = (nodes[from], nodes[at]);
            // The steps of two stages may wait for each other both ways.
            if !has_path_connecting(&graph, to, from, None) && !graph.contains_edge(from, to) {
                graph.add_edge(from, to, needs);
            }
        }
    }
    (graph, last)
}

/// Each box stands one column to the right of the last one that it waits for.
fn columns(graph: &DiGraph<(), bool>) -> Vec<usize> {
    let mut columns = vec![0; graph.node_count()];
    for node in toposort(graph, None).unwrap_or_default() {
        for next in graph.neighbors(node) {
            columns[next.index()] = columns[next.index()].max(columns[node.index()] + 1);
        }
    }
    columns
}

/// A box with its place, as the page's template reads it.
#[derive(Serialize)]
struct Drawn {
    title: String,
    status: Status,
    x: usize,
    y: usize,
    height: usize,
    lines: Vec<Value>,
    /// How many steps have no line.
    more: usize,
}

impl Drawn {
    fn new(run: &Run, name: &str, steps: &[&StepResult]) -> Self {
        let mut steps = steps.to_vec();
        steps.sort_by_key(|step| std::cmp::Reverse(step.status));
        let (title, status) = match run.stages.iter().find(|stage| stage.id == name) {
            Some(stage) => {
                steps.retain(|_| stage.status != Status::Skipped);
                (crate::report::phases::name(stage), stage.status)
            }
            None => {
                let worst = steps.first().map_or(Status::Skipped, |worst| worst.status);
                steps.retain(|step| step.id != name);
                (name.to_owned(), worst)
            }
        };
        let lines: Vec<Value> = steps
            .iter()
            .take(MOST_LINES)
            .map(|step| json!({ "id": step.id, "status": step.status }))
            .collect();
        let more = steps.len() - lines.len();
        Self { title, status, x: 0, y: 0, height: 12 + LINE * (1 + lines.len() + more.min(1)), lines, more }
    }
}

/// An arrow says nothing where a longer way leads to the same box, so that one is left out.
fn arrows(graph: &DiGraph<(), bool>, drawn: &[Drawn]) -> Vec<Value> {
    let mut arrows = Vec::new();
    for edge in graph.raw_edges() {
        let (from, to) = (edge.source(), edge.target());
        if graph.neighbors(from).any(|next| next != to && has_path_connecting(graph, next, to, None)) {
            continue;
        }
        let (from, to) = (&drawn[from.index()], &drawn[to.index()]);
        let (x, y, far_x, far_y) = (from.x + WIDTH, from.y + 16, to.x - 2, to.y + 16);
        let (bend, far_bend) = (x + GAP / 2, far_x.saturating_sub(GAP / 2));
        let path = format!("M{x} {y}C{bend} {y} {far_bend} {far_y} {far_x} {far_y}");
        arrows.push(json!({ "path": path, "needs": edge.weight }));
    }
    arrows
}

pub fn layout(run: &Run) -> Value {
    let mut boxes = boxes(run);
    let hidden = boxes.len().saturating_sub(MOST_BOXES);
    boxes.truncate(MOST_BOXES);
    let (graph, last) = order(run, &boxes);
    let mut columns = columns(&graph);
    let rightmost = columns.iter().max().map_or(0, |column| column + 1);
    for at in last {
        columns[at] = rightmost;
    }
    // Boxes that no arrow touches fill the gaps, so that the picture is not one long column.
    let is_loose =
        |at: &usize| graph.neighbors_undirected(NodeIndex::new(*at)).next().is_none() && columns[*at] == 0;
    let (loose, tied): (Vec<usize>, Vec<usize>) = (0..boxes.len()).partition(is_loose);
    let mut drawn: Vec<Drawn> = boxes.iter().map(|(name, steps)| Drawn::new(run, name, steps)).collect();
    let mut heights = vec![MARGIN; (rightmost + 1).max(5)];
    for at in tied.iter().chain(&loose).copied() {
        let shortest = (0..heights.len().min(6)).min_by_key(|column| heights[*column]).unwrap_or(0);
        let column = if loose.contains(&at) { shortest } else { columns[at] };
        (drawn[at].x, drawn[at].y) = (MARGIN + column * (WIDTH + GAP), heights[column]);
        heights[column] += drawn[at].height + 14;
    }
    let used = heights.iter().rposition(|height| *height > MARGIN).map_or(0, |last| last + 1);
    json!({
        "arrows": arrows(&graph, &drawn),
        "boxes": drawn,
        "box_width": WIDTH,
        "width": (used * (WIDTH + GAP)).saturating_sub(GAP - 2 * MARGIN),
        "height": heights.iter().max(),
        "hidden": hidden,
    })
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
