//! One page that needs nothing else: no network, and no file beside it.

mod graph;

use std::path::PathBuf;

use base64::Engine;
use serde_json::{Value, json};

use crate::expr::{self, Escape};
use crate::record::Run;
use crate::text::{self, re};

const LOG_BYTES: u64 = 64 * 1024;
/// For all logs, and for all images.
const ATTACHED_BYTES: u64 = 24 * text::MIB;

/// A record may name any path, and only the files of its own folder are taken in.
fn attachment(run: &Run, path: &Value) -> Option<PathBuf> {
    let runs = run.root.join(crate::record::store::OUT).canonicalize().ok()?;
    let file = run.root.join(path.as_str()?).canonicalize().ok()?;
    (file.starts_with(runs) || crate::record::run_files::holds(file.to_str()?)).then_some(file)
}

fn logs(run: &Run) -> Vec<Value> {
    let mut steps: Vec<_> = run.steps.iter().filter(|step| !step.id.contains(':')).collect();
    steps.sort_by_key(|step| std::cmp::Reverse(step.status));
    let ending = |path: PathBuf| {
        let size = path.metadata().ok()?.len();
        Some((text::plain(&text::ending(&path, LOG_BYTES).ok()?).into_owned(), size > LOG_BYTES))
            .filter(|_| size > 0)
    };
    let logs = steps.into_iter().filter_map(|step| {
        ending(attachment(run, &json!(step.log))?)
            .map(|(text, cut)| json!({ "step": step.id, "command": step.command, "text": text, "cut": cut }))
    });
    logs.take((ATTACHED_BYTES / LOG_BYTES) as usize).collect()
}

fn screenshots(run: &Run) -> Vec<Value> {
    let mut room = ATTACHED_BYTES;
    let mut image = |(name, path): (&String, &Value)| {
        let bytes = std::fs::read(attachment(run, path)?).ok()?;
        room = room.checked_sub(bytes.len() as u64)?;
        Some(json!({ "name": name, "data": base64::prelude::BASE64_STANDARD.encode(bytes) }))
    };
    let differing =
        run.findings.iter().filter_map(|finding| Some((finding, finding.data["images"].as_object()?)));
    let mut groups: Vec<Value> = differing
        .map(|(finding, images)| json!({ "title": finding.message, "images": images.iter().filter_map(&mut image).collect::<Vec<_>>() }))
        .collect();
    let taken = run.steps.iter().filter_map(|step| step.output.as_array()).flatten();
    let mut by_page = indexmap::IndexMap::<String, Vec<Value>>::new();
    for shot in taken.filter(|shot| shot["result"] != "failed") {
        if let (Some(page), Some(result)) = (shot["page"].as_str(), shot["result"].as_str()) {
            let width = format!("{} px", shot["width"]);
            by_page.entry(format!("{page}: {result}")).or_default().extend(image((&width, &shot["image"])));
        }
    }
    groups.extend(by_page.into_iter().map(|(title, images)| json!({ "title": title, "images": images })));
    groups
}

/// Each metric, with the limits that rules and budgets hold it to.
fn metrics(run: &Run) -> Vec<Value> {
    let comparison = re!(
        r"(?s)^\s*(?:.*\sand )?metrics\.(\w+)\s*([<>]=?)\s*(?:(inputs|vars)\.(\w+)|(-?[0-9.]+))\s*(?:and .*)?$"
    );
    let rules = run.definition["rules"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, rule)| rule["verdict"].is_string());
    let ruled = rules.filter_map(|(name, rule)| {
        let found = comparison.captures(rule["when"].as_str()?)?;
        let named = |table: regex::Match| {
            if table.as_str() == "inputs" { &run.inputs } else { &run.vars }.get(&found[4])?.as_f64()
        };
        let limit = found.get(3).map_or_else(|| found[5].parse().ok(), named)?;
        let words = [("<", "under"), ("<=", "up to"), (">", "over"), (">=", "from")]
            .into_iter()
            .find(|(sign, _)| *sign == &found[2])?
            .1;
        Some((
            found[1].to_owned(),
            format!(
                "{} {words} {limit}{}",
                rule["verdict"].as_str()?,
                rule["warn_until"].as_str().map(|day| format!(", after {day}")).unwrap_or_default()
            ),
            run.verdict.reasons.iter().any(|reason| reason.rule == *name),
        ))
    });
    let rows = run.steps.iter().filter_map(|step| step.output.as_array()).flatten();
    let budgeted = rows.filter_map(|row| {
        Some((
            row["name"].as_str()?.to_owned(),
            format!("fails over {}", row["budget"].as_f64()?),
            row["over"].as_bool()?,
        ))
    });
    let limits: Vec<(String, String, bool)> = ruled.chain(budgeted).collect();
    let row = |(name, value): (&String, &crate::record::Metric)| {
        let own = || limits.iter().filter(|(metric, ..)| metric == name);
        json!({ "name": name, "value": ((value.0 * 100.0).floor() / 100.0).to_string(), "limits": own().map(|(_, limit, _)| limit).collect::<Vec<_>>(), "tripped": own().any(|(.., tripped)| *tripped) })
    };
    run.metrics.iter().map(row).collect()
}

pub(super) fn render(run: &Run) -> Result<String, super::error::Cause> {
    let row = |finding: &crate::record::Finding| {
        json!([
            finding.severity,
            finding.step,
            finding.place(),
            finding.headline(),
            finding.rule,
            finding.source,
            finding.suggestion
        ])
    };
    // With every `<` escaped, no text can end the script that holds it.
    let findings = run.findings.iter().map(row).collect::<Value>().to_string().replace('<', "\\u003c");
    let context = super::context(run, false).with([
        ("graph", expr::value_of(&graph::layout(run))),
        ("timeline", expr::value_of(&graph::timeline(run))),
        ("limits", expr::value_of(&metrics(run))),
        ("screenshots", expr::value_of(&screenshots(run))),
        ("logs", expr::value_of(&logs(run))),
        ("findings_json", findings.into()),
        ("style", include_str!("page.css").into()),
        ("script", include_str!("page.js").into()),
    ]);
    Ok(expr::render(include_str!("page.html.j2"), Escape::Html, &context)?)
}
