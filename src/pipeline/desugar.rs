//! Rewrites what one file says into the form that merges: tools become steps, and `extend-` keys whole lists.

use std::ops::Range;

use toml::Spanned;
use toml::de::DeValue;

use super::tree::{self, Node, Table};
use super::{Tool, step_name};

const EXTEND: &str = "extend-";
const ACTIONS: [&str; 4] = ["run", "uses", "ask", "value"];

/// What is wrong, and where.
pub(super) struct Mistake {
    pub message: String,
    pub place: Range<usize>,
}

fn belongs_to_tool(key: &str, node: &Node) -> bool {
    let key = key.strip_prefix(EXTEND).unwrap_or(key);
    Tool::keys().contains(&key) && (!Tool::LIST_KEYS.contains(&key) || node.get_ref().is_array())
}

/// Makes each `[tools.NAME]` a `[steps.NAME]`, with the keys that only a tool has under `tool`.
pub(super) fn tools(file: &mut Table) -> Result<(), Mistake> {
    let Some(tools) = tree::take(file, "tools") else { return Ok(()) };
    let no_table = |place| Mistake { message: "expected a table".into(), place };
    let place = tools.span();
    let DeValue::Table(tools) = tools.into_inner() else { return Err(no_table(place)) };
    let mut steps = Table::new();
    for (name, tool) in tools {
        let place = tool.span();
        let DeValue::Table(keys) = tool.into_inner() else { return Err(no_table(place)) };
        let (own, mut step): (Vec<_>, Vec<_>) =
            keys.into_iter().partition(|(key, node)| belongs_to_tool(key.get_ref(), node));
        step.push(tree::entry("tool", place.clone(), DeValue::Table(own.into_iter().collect())));
        steps.insert(name, Spanned::new(place, DeValue::Table(step.into_iter().collect())));
    }
    let written =
        std::mem::replace(file, [tree::entry("steps", place, DeValue::Table(steps))].into_iter().collect());
    tree::merge(file, written);
    Ok(())
}

/// A step with an action of its own is no longer the tool of its name, unless that says `inherit`.
/// It still stands in for the repository's calls of that tool.
pub(super) fn displace_tools(merged: &mut Table, file: &Table) {
    let Some(earlier) = merged.get_mut("steps").and_then(tree::table_mut) else { return };
    let steps = file.get("steps").and_then(|steps| steps.get_ref().as_table());
    for (name, step) in steps.into_iter().flatten() {
        let has_action = ACTIONS.iter().any(|key| step.get_ref().get(*key).is_some());
        let Some(known) = earlier.get_mut(name.get_ref().as_ref()).and_then(tree::table_mut) else {
            continue;
        };
        let Some(tool) = known.get("tool").filter(|_| has_action && step.get_ref().get("tool").is_none())
        else {
            continue;
        };
        if tool.get_ref().get("inherit").and_then(|inherit| inherit.get_ref().as_bool()) == Some(true) {
            continue;
        }
        let keys = tool.get_ref().as_table().cloned().unwrap_or_default().into_iter();
        let identity = keys.filter(|(key, _)| key.get_ref() == "called");
        let mut identity: Table = identity.collect();
        let check = tool.get_ref().get("check").and_then(|check| check.get_ref().as_array());
        if let Some(check) = check.filter(|_| !identity.contains_key("called")) {
            let words = check.iter().filter_map(|word| word.get_ref().as_str());
            let called = words.take_while(|word| !word.starts_with(['-', '{'])).collect::<Vec<_>>().join(" ");
            let (key, called) = tree::entry("called", tool.span(), DeValue::String(called.into()));
            identity.insert(key, called);
        }
        let (_, own) = tree::entry("tool", tool.span(), DeValue::Table(identity));
        let kept = [(Spanned::new(tool.span(), "tool".into()), own)].into_iter().collect();
        // Taken out and put back, so that the step counts as this file's.
        tree::take(earlier, name.get_ref());
        earlier.insert(name.clone(), Spanned::new(step.span(), DeValue::Table(kept)));
    }
}

/// Replaces each `extend-KEY` with `KEY`: what is inherited, and then what it adds. `below` are the
/// tables that the file builds on, nearest first.
pub(super) fn extensions(file: &mut Table, below: &[&Table]) -> Result<(), Mistake> {
    extend(file, below, false)
}

fn has_extension(table: &Table) -> bool {
    table.iter().any(|(key, value)| {
        key.get_ref().starts_with(EXTEND) || value.get_ref().as_table().is_some_and(has_extension)
    })
}

fn extend(table: &mut Table, below: &[&Table], is_vars: bool) -> Result<(), Mistake> {
    if !has_extension(table) {
        return Ok(());
    }
    let names: Vec<String> = table.keys().map(|key| key.get_ref().to_string()).collect();
    for name in &names {
        let Some(key) = name.strip_prefix(EXTEND).filter(|_| !table[name.as_str()].get_ref().is_table())
        else {
            let inner =
                |key: &str| below.iter().filter_map(|table| table.get(key)?.get_ref().as_table()).collect();
            // `eslint[apps/web]` builds on `eslint`.
            let whole = table.get(step_name(name)).filter(|_| name.contains('[')).cloned();
            let mut under: Vec<&Table> = inner(name);
            if let Some(whole) = whole.as_ref().and_then(|whole| whole.get_ref().as_table()) {
                under.push(whole);
            }
            if name.contains('[') {
                under.extend::<Vec<&Table>>(inner(step_name(name)));
            }
            if let Some(own) = table.get_mut(name.as_str()).and_then(tree::table_mut) {
                extend(own, &under, name == "vars")?;
            }
            continue;
        };
        let Some(more) = tree::take(table, name) else { continue };
        let inherited = table.get(key).or_else(|| below.iter().find_map(|table| table.get(key)));
        let place = more.span();
        let whole = match inherited {
            None if is_vars => {
                return Err(Mistake { message: format!("there is no var `{key}` to extend"), place });
            }
            Some(expression) if is_vars && expression.get_ref().is_str() => added_to(expression, &more)?,
            _ => {
                DeValue::Array(inherited.into_iter().chain([&more]).flat_map(tree::items).cloned().collect())
            }
        };
        let (key, whole) = tree::entry(key, place, whole);
        table.insert(key, whole);
    }
    Ok(())
}

/// The expression for a var's list with more items.
fn added_to(expression: &Node, more: &Node) -> Result<DeValue<'static>, Mistake> {
    let words: Option<Vec<&str>> = tree::items(more).iter().map(|word| word.get_ref().as_str()).collect();
    let words =
        words.ok_or_else(|| Mistake { message: "expected a list of strings".into(), place: more.span() })?;
    let source = expression.get_ref().as_str().unwrap_or_default();
    Ok(DeValue::String(format!("({source}) + {}", serde_json::json!(words)).into()))
}

/// Takes the keys that only a tool has out of the merged steps again, into a table of their own.
pub(super) fn with_tools_apart(merged: &Table) -> Table {
    let (mut apart, mut tools) = (merged.clone(), Table::new());
    for (name, step) in apart.get_mut("steps").and_then(tree::table_mut).into_iter().flatten() {
        tools.extend(
            tree::table_mut(step).and_then(|step| tree::take(step, "tool")).map(|tool| (name.clone(), tool)),
        );
    }
    let (key, tools) = tree::entry("tools", 0..0, DeValue::Table(tools));
    apart.insert(key, tools);
    apart
}
