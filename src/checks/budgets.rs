use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::measured::{Checked, Measured};
use super::options::{Options, given};
use crate::host::Host;
use crate::record::{Finding, Level, Metric};
use crate::text;
use crate::unverified::Unverified;

/// Each measurement over its budget is an error, and a budget in the file with no measurement leaves the step unverified.
/// Output: each one's `name`, `measured`, `budget` and `over`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Budgets {
    /// JSON with a number for some of the names, at the top or within a table.
    file: String,
    /// By name: the `default` budget, the `fix` for being over it, and the `slack` that `update` adds beyond a tenth.
    limits: IndexMap<String, Limit>,
    /// The measurements by name, usually `{{ metrics }}`.
    measured: IndexMap<String, f64>,
    /// Writes what was measured, with room to spare, into the file.
    update: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Limit {
    default: f64,
    fix: String,
    slack: f64,
}

fn entry<'a>(table: &'a mut Value, name: &str) -> Option<&'a mut Value> {
    let mut fields: Vec<_> = table.as_object_mut()?.iter_mut().collect();
    match fields.iter().position(|(key, _)| key.eq_ignore_ascii_case(name)) {
        Some(at) => Some(fields.swap_remove(at).1),
        None => fields.into_iter().find_map(|(_, inner)| entry(inner, name)),
    }
}

fn keys(table: &Value) -> Vec<&String> {
    table
        .as_object()
        .into_iter()
        .flatten()
        .flat_map(|(key, inner)| [key].into_iter().chain(keys(inner)))
        .collect()
}

impl Options for Budgets {
    const NAME: &str = "budgets";

    fn run(self, host: &Host) -> Checked {
        let file = host.resolve(given("file", &self.file)?);
        let mut written =
            if self.update && !host.full(&file).exists() { json!({}) } else { host.data(&file)? };
        if !written.is_object() {
            return Err(Unverified::new(format!("{file} is no JSON object"), format!("correct {file}")));
        }
        // A misspelt budget would leave the default in force, in silence.
        for key in keys(&written).into_iter().filter(|key| !self.limits.contains_key(&key.to_lowercase())) {
            if let help = text::suggest(key, self.limits.keys())
                && help.starts_with("did")
            {
                return Err(Unverified::new(format!("{file} names the unknown budget `{key}`"), help));
            }
        }
        if !self.update
            && written != json!({})
            && self.limits.keys().all(|name| entry(&mut written, name).is_none())
        {
            return Err(Unverified::new(
                format!("{file} names no budget"),
                text::suggest("", self.limits.keys()),
            ));
        }
        let (mut findings, mut rows) = (Vec::new(), Vec::new());
        for (name, limit, measured) in
            self.limits.iter().filter_map(|(name, limit)| Some((name, limit, *self.measured.get(name)?)))
        {
            if self.update {
                let roomy = json!(Metric((measured + measured / 10.0 + limit.slack).ceil()));
                match entry(&mut written, name) {
                    Some(old) => *old = roomy,
                    None => written[name] = roomy,
                }
            }
            let number = |value: &mut Value| {
                value
                    .as_f64()
                    .or_else(|| value.as_str()?.trim().parse().ok())
                    .filter(|number| number.is_finite())
            };
            let budget = entry(&mut written, name).map_or(Some(limit.default), number).ok_or_else(|| {
                Unverified::new(format!("`{name}` in {file} is not a number"), format!("correct {file}"))
            })?;
            let shown = (measured * 100.0).ceil() / 100.0;
            rows.push(json!({ "name": name, "measured": Metric(shown), "budget": Metric(budget), "over": measured > budget }));
            let finding =
                Finding::new(Level::Error, format!("{name} is {shown}, over its budget of {budget}"))
                    .at(&file, None, None);
            findings.extend((measured > budget).then(|| {
                finding.rule(Some(name)).suggestion(Some(&format!("{}, or raise the budget", limit.fix)))
            }));
        }
        if self.update && !rows.is_empty() {
            host.repo.write_own(&file, |file| writeln!(file, "{written:#}"))?;
        }
        let mut unmeasured = Vec::new();
        for name in self.limits.keys().filter(|name| !self.measured.contains_key(*name)) {
            if let Some(budget) = entry(&mut written, name) {
                rows.push(json!({ "name": name, "measured": null, "budget": budget, "over": null }));
                unmeasured.push(name);
            }
        }
        if rows.is_empty() {
            return Ok(Measured::default().skip("there is no build or API to measure"));
        }
        let reason = format!("nothing measured {}", text::some_of(&unmeasured));
        let fix = format!("say where the build or the API is, or take that budget out of {file}");
        let unverified = (!unmeasured.is_empty()).then(|| Unverified::new(reason, fix));
        Ok(Measured::of(findings).output(rows).unverified(unverified))
    }
}
