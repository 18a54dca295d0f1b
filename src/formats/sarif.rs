//! SARIF 2.1.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use super::error::Unreadable;
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Category, Finding, Level};
use crate::text::re;

pub const FORMAT: Format =
    Format::new("sarif", "SARIF 2.1", read).document().sign(r#""\$schema": ?".*sarif"#);

#[derive(Deserialize)]
struct Log {
    runs: Vec<Value>,
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn read(source: &Source) -> Reading {
    let runs: Vec<Value> = source.json::<Log>()?.into_iter().flat_map(|log| log.runs).collect();
    if runs.is_empty() {
        return Err(Unreadable::HoldsNo("run"));
    }
    let mut findings = Vec::new();
    for run in &runs {
        let results = run["results"].as_array().ok_or(Unreadable::Unfinished("list of results"))?;
        let components = std::iter::once(&run["tool"]["driver"]).chain(list(&run["tool"]["extensions"]));
        let rules = components.flat_map(|component| list(&component["rules"]));
        let rules: HashMap<&str, &Value> =
            rules.filter_map(|rule| Some((rule["id"].as_str()?, rule))).collect();
        findings.extend(
            results.iter().filter(|result| stands(result)).map(|result| finding(source, run, &rules, result)),
        );
        findings.extend(list(&run["invocations"]).iter().filter_map(own_error));
    }
    Parsed::of(findings)
}

/// A tool may call its run a success, and still report that it could not do its work.
fn own_error(invocation: &Value) -> Option<Finding> {
    let notices =
        ["toolExecutionNotifications", "toolConfigurationNotifications"].map(|kind| list(&invocation[kind]));
    let error = notices.into_iter().flatten().find(|notice| notice["level"] == "error");
    let said = error.or(notices[0].first()).and_then(|notice| notice["message"]["text"].as_str());
    let finding = match invocation["executionSuccessful"] == false {
        true => Finding::new(Level::Error, "the tool says that its run failed"),
        false => error
            .map(|_| Finding::new(Level::Error, "the tool reports an error of its own"))?
            .rule(Some("tool-error")),
    };
    Some(finding.category(Category::Crash).detail(said.unwrap_or_default()))
}

/// False for a result that passed, is gone since the baseline, or has an accepted suppression.
fn stands(result: &Value) -> bool {
    let suppressions = list(&result["suppressions"]);
    let accepted =
        |suppression: &Value| suppression["status"].as_str().is_none_or(|status| status == "accepted");
    let suppressed = !suppressions.is_empty() && suppressions.iter().all(accepted);
    !suppressed
        && result["baselineState"] != "absent"
        && !matches!(result["kind"].as_str(), Some("pass" | "notApplicable"))
}

fn finding(source: &Source, run: &Value, rules: &HashMap<&str, &Value>, result: &Value) -> Finding {
    let id = result["ruleId"].as_str().or(result["rule"]["id"].as_str());
    let component = match result["rule"]["toolComponent"]["index"].as_u64() {
        Some(index) => &run["tool"]["extensions"][index as usize],
        None => &run["tool"]["driver"],
    };
    let index = result["ruleIndex"].as_u64().or(result["rule"]["index"].as_u64());
    let indexed = index.and_then(|index| component["rules"].get(index as usize));
    let rule = id.and_then(|id| rules.get(id).copied()).or(indexed).unwrap_or(&Value::Null);

    let informs = result["kind"].as_str().is_some_and(|kind| kind != "fail").then_some("note");
    let level = result["level"]
        .as_str()
        .or(informs)
        .or(rule["defaultConfiguration"]["level"].as_str())
        .unwrap_or("warning");
    let message = &result["message"];
    let text =
        message["text"].as_str().or_else(|| rule["messageStrings"][message["id"].as_str()?]["text"].as_str());
    let text = text
        .or(message["markdown"].as_str())
        .or(rule["shortDescription"]["text"].as_str())
        .unwrap_or_default();
    let text = re!(r"\{([0-9]+)\}").replace_all(text, |slot: &regex::Captures| {
        slot[1]
            .parse()
            .ok()
            .and_then(|index: usize| message["arguments"][index].as_str())
            .unwrap_or(&slot[0])
            .to_owned()
    });

    let place = &result["locations"][0]["physicalLocation"];
    let number = |name: &str| place["region"][name].as_u64().and_then(|n| n.try_into().ok());
    let mut finding = Finding::new(Level::from_word(level), text)
        .rule(id.or(rule["id"].as_str()))
        .at(&file(source, run, &place["artifactLocation"]), number("startLine"), number("startColumn"))
        .suggestion(result["fixes"][0]["description"]["text"].as_str());
    let score = [result, rule]
        .into_iter()
        .map(|holder| &holder["properties"]["security-severity"])
        .find_map(|score| score.as_f64().or_else(|| score.as_str()?.parse().ok()));
    if let Some(score) = score {
        finding.data = serde_json::json!({ "security_severity": score });
    }
    finding
}

fn file(source: &Source, run: &Value, location: &Value) -> String {
    let listed = location["index"].as_u64().map(|index| &run["artifacts"][index as usize]["location"]);
    let mut location = listed.filter(|_| location["uri"].is_null()).unwrap_or(location);
    let is_absolute = |uri: &str| uri.starts_with('/') || uri.starts_with("file:");
    let mut forms = vec![location["uri"].as_str().unwrap_or_default().to_owned()];
    // Bases may build on each other, and a bad file may make a ring of them.
    while let Some(base) =
        location["uriBaseId"].as_str().filter(|_| forms.len() < 16 && !is_absolute(&forms[0]))
    {
        location = &run["originalUriBaseIds"][base];
        let Some(start) = location["uri"].as_str() else { break };
        forms.insert(0, format!("{}/{}", start.trim_end_matches('/'), forms[0]));
    }
    let decoded = |uri: &String| match uri.starts_with("file:") {
        true => uri.clone(),
        false => percent_encoding::percent_decode_str(uri).decode_utf8_lossy().into_owned(),
    };
    let resolved: Vec<String> = forms.iter().map(|uri| source.file(&decoded(uri))).collect();
    // A base on another machine is that machine's checkout, so the path below it is the one to keep.
    resolved
        .iter()
        .find(|path| !path.starts_with('/') && path.get(1..2) != Some(":"))
        .unwrap_or(&resolved[0])
        .clone()
}
