//! Filters and tests for records and text.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use indexmap::IndexMap;
use minijinja::value::{Kwargs, Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, State, Value, filters};
use regex::Regex;

use super::{fault, is_list, strings, value_of};
use crate::os::locked;
use crate::repo::globs::Globs;
use crate::text;

pub(super) fn register(env: &mut Environment) {
    env.add_filter("raw", raw);
    env.add_filter("where", select_where);
    env.add_filter("include", |state: &State, list: Value, wanted: Kwargs| {
        select_where(state, list, wanted).map(|matching| !matching.is_empty())
    });
    env.add_filter("without", |state: &State, list: Value, unwanted: Kwargs| {
        select(state, list, unwanted, false)
    });
    env.add_filter("unique_by", unique_by);
    env.add_filter("merge", merge);
    env.add_filter("flatten", flatten);
    env.add_filter("get", get);
    env.add_filter("pick", |record: Value, paths: Rest<String>| {
        paths.iter().filter_map(|path| at_path(&record, path)).collect::<Vec<_>>()
    });
    env.add_filter("to_table", |pairs: Value| {
        let pair = |pair: &Value| Ok::<_, Error>((pair.get_item_by_index(0)?, pair.get_item_by_index(1)?));
        items(&pairs)?.iter().map(pair).collect::<Result<Vec<_>, _>>().map(Value::from_pairs)
    });
    env.add_filter("keys", |table: Value| if table.is_none() { Ok(vec![]) } else { items(&table) });
    env.add_filter("values", values);
    env.add_filter("matching", matching);
    env.add_filter("find_all", |source: &str, pattern: &str| {
        Ok::<_, Error>(find_all(source, &regex(pattern)?))
    });
    env.add_filter("regex_replace", |source: &str, pattern: &str, with: &str| {
        Ok::<_, Error>(regex(pattern)?.replace_all(source, with).into_owned())
    });
    env.add_filter("regex_escape", escaped);
    env.add_filter("any_of", |list: Value| {
        let choices: Vec<String> = strings(&list).map_err(fault)?.iter().map(|word| escaped(word)).collect();
        Ok::<_, Error>(format!("({})", choices.join("|")))
    });
    env.add_filter("prefix", |list: Value, before: &str| {
        Ok::<_, Error>(
            strings(&list).map_err(fault)?.iter().map(|word| format!("{before}{word}")).collect::<Vec<_>>(),
        )
    });
    env.add_filter("suffix", |list: Value, after: &str| {
        Ok::<_, Error>(
            strings(&list).map_err(fault)?.iter().map(|word| format!("{word}{after}")).collect::<Vec<_>>(),
        )
    });
    env.add_filter("test_method", test_method);
    env.add_filter("dirname", |path: &str| {
        crate::repo::paths::shown(crate::repo::paths::parent(path)).to_owned()
    });
    env.add_filter("data", |content: Value, label: &str| {
        let json = || super::to_json(&content).map(|json| format!("{json:#}")).map_err(fault);
        Ok::<_, Error>(text::as_data(&content.as_str().map_or_else(json, |text| Ok(text.to_owned()))?, label))
    });
    env.add_filter("unnest", unnest);
    env.add_filter("order_by", |list: Value, field: &str, order: Vec<Value>| {
        let mut records = items(&list)?;
        known_field(&records, field)?;
        records.sort_by_key(|record| {
            order
                .iter()
                .position(|value| Some(value) == at_path(record, field).as_ref())
                .unwrap_or(order.len())
        });
        Ok::<_, Error>(records)
    });
    env.add_filter("rated", rated);
    env.add_filter("messages", |findings: Value| {
        let messages = items(&findings)?.into_iter().filter_map(|finding| at_path(&finding, "message"));
        Ok::<_, Error>(text::clip(&Vec::from_iter(messages.map(|said| said.to_string())).join("; "), 300))
    });
    env.add_filter("ceil", |number: f64| number.ceil() as i64);
    env.add_filter("clip", |source: &str, bytes: usize| text::clip(source, bytes));
    env.add_filter("counted", |number: usize, noun: &str| text::count(number, noun));
    env.add_filter("duration", |milliseconds: u64| text::duration(Duration::from_millis(milliseconds)));
    env.add_filter("from_json", |source: &str| {
        let data: serde_json::Value =
            serde_json::from_str(source).map_err(|error| fault(format!("not JSON: {error}")))?;
        Ok::<_, Error>(value_of(&data))
    });
    env.add_test("matching", |source: Value, pattern: &str| {
        Ok::<_, Error>(regex(pattern)?.is_match(source.as_str().unwrap_or_default()) && !source.is_none())
    });
    for (name, keep) in [("selectattr", true), ("rejectattr", false)] {
        env.add_filter(
            name,
            move |state: &mut State,
                  list: Value,
                  field: Cow<str>,
                  test: Option<Cow<str>>,
                  args: Rest<ValueOrKwargs>| {
                if !matches!(test.as_deref(), Some("defined" | "undefined")) {
                    known_field(&items(&list)?, &field)?;
                }
                (if keep { filters::selectattr } else { filters::rejectattr })(state, list, field, test, args)
            },
        );
    }
}

/// A JVM test as its class and method. One that goes by a display name is only its class.
fn test_method(test: Value, joint: &str) -> Result<String, Error> {
    let (class, name) = (test.get_attr("suite")?.to_string(), test.get_attr("name")?.to_string());
    let method = name.split(['(', '[']).next().unwrap_or_default();
    let is_method = !method.is_empty() && method.chars().all(|c| c.is_alphanumeric() || c == '_');
    Ok(if is_method { format!("{class}{joint}{method}") } else { class })
}

fn escaped(source: &str) -> String {
    text::re!(r"[\\.+*?()|\[\]{}^$/]").replace_all(source, r"\$0").into_owned()
}

pub(super) fn regex(pattern: &str) -> Result<Regex, Error> {
    static COMPILED: LazyLock<Mutex<HashMap<String, Regex>>> = LazyLock::new(Mutex::default);
    let mut compiled = locked(&COMPILED);
    if !compiled.contains_key(pattern) {
        if compiled.len() >= 1_000 {
            return Err(fault("it is over the limit of 1,000 regular expressions"));
        }
        compiled.insert(pattern.to_owned(), Regex::new(pattern).map_err(|error| fault(error.to_string()))?);
    }
    Ok(compiled[pattern].clone())
}

/// Each match: its first group that took part, or else all of it.
pub(super) fn find_all(source: &str, pattern: &Regex) -> Vec<String> {
    let chosen = |found: regex::Captures| {
        found.iter().skip(1).flatten().next().map_or(&found[0], |group| group.as_str()).to_owned()
    };
    pattern.captures_iter(source).map(chosen).collect()
}

fn items(list: &Value) -> Result<Vec<Value>, Error> {
    const LONGEST: usize = 5_000_000;
    if list.is_undefined() || list.len().is_some_and(|length| length > LONGEST) {
        return Err(fault("the list is undefined, or over the limit of 5,000,000 items"));
    }
    list.try_iter()?.checked().collect()
}

/// The findings to which a scanner gave a security severity from one number up to another.
fn rated(findings: Value, from: f64, under: Option<f64>) -> Result<Vec<Value>, Error> {
    let range = from..under.unwrap_or(f64::INFINITY);
    let rating = |finding: &Value| f64::try_from(at_path(finding, "data.security_severity")?).ok();
    let mut all = items(&findings)?;
    all.retain(|finding| rating(finding).is_some_and(|rating| range.contains(&rating)));
    Ok(all)
}

fn raw(value: Value) -> Result<Value, Error> {
    match value.kind() {
        ValueKind::Undefined => Err(fault("the value given to `raw` is undefined")),
        _ => Ok(Value::from_safe_string(strings(&value).map_err(fault)?.join(" "))),
    }
}

fn at_path(record: &Value, path: &str) -> Option<Value> {
    path.split('.')
        .try_fold(record.clone(), |value, key| value.get_attr(key).ok().filter(|found| !found.is_undefined()))
}

/// A field that no record has is a misspelling, and selecting by it would count nothing.
fn known_field(records: &[Value], path: &str) -> Result<(), Error> {
    let field = path.split('.').next().unwrap_or(path);
    match records.first() {
        Some(first)
            if first.kind() == ValueKind::Map
                && records.iter().all(|record| at_path(record, field).is_none()) =>
        {
            let names = first.try_iter()?.map(|name| name.to_string());
            Err(fault(format!("no item has the field `{field}`; {}", text::suggest(field, names))))
        }
        _ => Ok(()),
    }
}

/// `records | where(stage="lint", severity=["high", "critical"])`. A table's records are its values.
fn select_where(state: &State, list: Value, wanted: Kwargs) -> Result<Vec<Value>, Error> {
    select(state, list, wanted, true)
}

/// The records that match in every field or, if not `keep`, in none.
fn select(state: &State, list: Value, wanted: Kwargs, keep: bool) -> Result<Vec<Value>, Error> {
    let mut records = if list.kind() == ValueKind::Map { values(list)? } else { items(&list)? };
    state.consume_fuel(records.len() as u64)?;
    let fields: Vec<&str> = wanted.args().collect();
    fields.iter().try_for_each(|field| known_field(&records, field))?;
    for field in fields {
        let choice: Value = wanted.get(field)?;
        let choices = if is_list(&choice) { items(&choice)? } else { vec![choice] };
        if choices.iter().any(Value::is_undefined) {
            return Err(fault(format!("the value for `{field}` is undefined")));
        }
        records.retain(|record| at_path(record, field).is_some_and(|value| choices.contains(&value)) == keep);
    }
    Ok(records)
}

/// The first record for each combination of the fields.
fn unique_by(state: &State, list: Value, fields: Rest<Value>) -> Result<Vec<Value>, Error> {
    let fields = strings(&Value::from(flatten(state, Value::from(fields.0))?)).map_err(fault)?;
    let mut records = items(&list)?;
    state.consume_fuel(records.len() as u64)?;
    fields.iter().try_for_each(|field| known_field(&records, field))?;
    let mut seen = HashSet::new();
    records.retain(|record| {
        seen.insert(fields.iter().map(|field| format!("{:?}", at_path(record, field))).collect::<Vec<_>>())
    });
    Ok(records)
}

/// `steps | unnest("output.issues", by="id")`: the items of each record's list, each with some of that record's fields.
fn unnest(list: Value, path: &str, kept: Kwargs) -> Result<Vec<Value>, Error> {
    let mut all = Vec::new();
    for record in items(&list)? {
        let field = |name: &str| {
            Ok::<_, Error>((name.to_owned(), at_path(&record, kept.get(name)?).unwrap_or_default()))
        };
        let inherited = Value::from_pairs(kept.args().map(field).collect::<Result<Vec<_>, _>>()?);
        for item in at_path(&record, path)
            .filter(|inner| !inner.is_none())
            .map_or(Ok(Vec::new()), |inner| items(&inner))?
        {
            all.push(merge(vec![item, inherited.clone()].into(), Rest(Vec::new()))?);
        }
    }
    Ok(all)
}

/// One table from several, or from a list of them. Later keys win.
fn merge(first: Value, others: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let mut merged = IndexMap::new();
    let firsts = if is_list(&first) { items(&first)? } else { vec![first] };
    for table in firsts.into_iter().chain(others.into_values()).filter(|table| !table.is_none()) {
        if table.kind() != ValueKind::Map {
            return Err(fault(format!("`merge` takes tables, not a {}", table.kind())));
        }
        for key in table.try_iter()? {
            merged.insert(key.to_string(), table.get_item(&key)?);
        }
    }
    Ok(Value::from_pairs(merged))
}

fn flatten(state: &State, list: Value) -> Result<Vec<Value>, Error> {
    let mut flat = Vec::new();
    for item in items(&list)? {
        state.consume_fuel(1 + item.len().unwrap_or(0) as u64)?;
        if is_list(&item) { flat.extend(items(&item)?) } else { flat.push(item) }
    }
    Ok(flat)
}

/// `manifest | get("tool.ruff")`: the value at a dotted path, else the default or `none`.
fn get(record: Value, path: &str, default: Option<Value>) -> Result<Value, Error> {
    if record.is_undefined() {
        return Err(fault("the value given to `get` is undefined"));
    }
    Ok(at_path(&record, path).filter(|found| !found.is_none()).or(default).unwrap_or(Value::from(())))
}

fn values(table: Value) -> Result<Vec<Value>, Error> {
    if table.is_none() {
        return Ok(Vec::new());
    }
    super::results::single_steps(&table)
        .map_or_else(|| items(&table)?.iter().map(|key| table.get_item(key)).collect(), Ok)
}

/// The paths that match some globs.
fn matching(state: &State, list: Value, globs: Value) -> Result<Vec<String>, Error> {
    let globs = Globs::new(&strings(&globs).map_err(fault)?).map_err(fault)?;
    let mut paths = strings(&list).map_err(fault)?;
    state.consume_fuel(paths.len() as u64)?;
    paths.retain(|path| globs.matches(path.trim_start_matches("./")));
    Ok(paths)
}
