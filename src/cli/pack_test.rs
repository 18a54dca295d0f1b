//! `gate pack test`: judges stated results by a pack's rules, and runs the examples of its tools.

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use super::{Exit, print_wrapped};
use crate::packs::Manifest;
use crate::pipeline::{self, Diagnostic, Diagnostics, lookup};
use crate::plan::{Gate, Plan, Request};
use crate::record::{Finding, Metrics, Outcome, SkipKind, Status, TestCounts};
use crate::repo::Repo;
use crate::text;
use crate::verdict::{self, Finished, Severities};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cases {
    /// A file of the pack, without its ending.
    pipeline: String,
    cases: IndexMap<String, Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    verdict: String,
    /// Rules that must trip.
    #[serde(default)]
    rules: Vec<String>,
    #[serde(default)]
    inputs: IndexMap<String, Value>,
    /// A step that is not stated did not apply.
    #[serde(default)]
    steps: IndexMap<String, Stated>,
    #[serde(default)]
    base: StatedBase,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct StatedBase {
    metrics: Metrics,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct Stated {
    /// By default, told from its findings.
    status: Option<Status>,
    findings: Vec<Finding>,
    metrics: Metrics,
    tests: IndexMap<String, u64>,
    output: Value,
}

fn outcome(mut outcome: Outcome, stated: &Stated, plan: &Plan, severities: &Severities) -> Outcome {
    let own = |finding: &Finding| Finding {
        step: outcome.step.id.clone(),
        stage: outcome.step.stage.clone(),
        severity: finding.level.severity(),
        ..finding.clone()
    };
    let unexplained = (stated.status == Some(Status::Failed) && stated.findings.is_empty())
        .then(|| Finding { message: "as the case states".into(), ..Finding::default() });
    outcome.findings = stated.findings.iter().chain(&unexplained).map(own).collect();
    outcome.findings.iter_mut().for_each(|finding| severities.apply(finding));
    let count = |name: &str| stated.tests.get(name).copied().unwrap_or(0);
    outcome.step.tests =
        TestCounts { passed: count("passed"), failed: count("failed"), skipped: count("skipped") };
    (outcome.step.metrics, outcome.step.output) = (stated.metrics.clone(), stated.output.clone());
    let fails = outcome.findings.iter().any(|finding| finding.severity >= plan.pipeline.fail_on);
    match stated.status {
        Some(Status::Skipped) => outcome.skip(SkipKind::NotApplicable, "as the case states"),
        Some(Status::Unverified) if !fails => outcome.unverified("as the case states"),
        _ => {
            outcome.step.status = if fails { Status::Failed } else { Status::Passed };
            outcome
        }
    }
}

/// What is not as the case expects, if anything.
fn judge(pipeline: &Path, case: &Case) -> Result<Option<String>, Diagnostics> {
    let empty = tempfile::tempdir().map_err(|error| error.to_string())?;
    let loaded = pipeline::load(&pipeline.to_string_lossy(), empty.path())?;
    let plain = |value: &Value| text::of_value(value);
    let set = case
        .inputs
        .iter()
        .map(|(name, value)| {
            format!(
                "{name}={}",
                value.as_array().map_or_else(
                    || plain(value),
                    |items| items.iter().map(plain).collect::<Vec<_>>().join(",")
                )
            )
        })
        .collect();
    let plan =
        Plan::new(&loaded, Arc::new(Repo::without_git(empty.path())), Request { set, ..Request::default() })?;
    let ids = || plan.units.iter().map(|unit| &unit.id);
    if let Some(unknown) = case.steps.keys().find(|id| ids().all(|known| known != *id)) {
        return Err(Diagnostic::new(format!("the pipeline has no step `{unknown}`"))
            .help(text::suggest(unknown, ids()))
            .into());
    }
    let severities = Severities::new(&plan)?;
    let outcomes = plan.units.iter().map(|unit| match case.steps.get(&unit.id) {
        Some(stated) => outcome(unit.blank(), stated, &plan, &severities),
        None => unit
            .stopped_by(&Gate::Skip(SkipKind::NotApplicable, "the case does not state it".into()))
            .unwrap_or_default(),
    });
    let stages = plan
        .stages
        .iter()
        .map(|gate| if matches!(gate, Gate::Skip(SkipKind::Disabled, _)) { gate.clone() } else { Gate::Open })
        .collect();
    let finished = Finished { outcomes: outcomes.collect(), stages, interrupted: None };
    let base = crate::expr::value_of(&serde_json::json!({ "commit": "base", "metrics": case.base.metrics }));
    let verdict = verdict::judge(&plan, finished, base).verdict;
    let missing: Vec<&String> =
        case.rules.iter().filter(|rule| verdict.reasons.iter().all(|reason| reason.rule != **rule)).collect();
    let reasons: Vec<String> =
        verdict.reasons.iter().map(|reason| format!("{}: {}", reason.rule, reason.because)).collect();
    let why = if reasons.is_empty() { "no rule tripped".to_owned() } else { reasons.join("; ") };
    Ok(match missing.is_empty() {
        _ if verdict.name != case.verdict => {
            Some(format!("expected {}, got {} ({why})", case.verdict, verdict.name))
        }
        false => Some(format!("{} did not trip ({why})", text::some_of(&missing))),
        true => None,
    })
}

pub fn run(folder: &Path, tools: &[String]) -> Exit {
    let folder =
        folder.canonicalize().map_err(|error| format!("cannot open {}: {error}", folder.display()))?;
    Manifest::of("pack", &folder)?;
    let (mut passed, mut failed) = (0, 0);
    for file in lookup::stems_in(&folder.join("tests"))
        .iter()
        .filter(|_| tools.is_empty())
        .map(|stem| format!("tests/{stem}.toml"))
    {
        let cases: Cases =
            crate::packs::read_toml(&folder.join(&file), &file)?.ok_or_else(|| format!("{file} is gone"))?;
        for (name, case) in &cases.cases {
            let fault =
                judge(&folder.join(cases.pipeline.trim_end_matches(".toml").to_owned() + ".toml"), case)?;
            *(if fault.is_some() { &mut failed } else { &mut passed }) += 1;
            print_wrapped(
                &(text::inert(&fault.map_or(format!("ok      {file}: {name}"), |fault| {
                    format!("FAILED  {file}: {name}: {fault}")
                })) + "\n"),
            )?;
        }
    }
    for trial in super::examples::all(&folder, tools)? {
        let (fault, file) =
            (trial.fault()?, trial.file.strip_prefix(&folder).unwrap_or(&trial.file).display());
        *(if fault.is_some() { &mut failed } else { &mut passed }) += 1;
        let name = format!("{file}: {}.{}", trial.tool, trial.name);
        print_wrapped(
            &(text::inert(
                &fault.map_or(format!("ok      {name}"), |fault| format!("FAILED  {name}: {fault}")),
            ) + "\n"),
        )?;
    }
    if passed + failed == 0 && !tools.is_empty() {
        return Err(
            format!("no tool called {} has `examples` in {}", tools.join(" or "), folder.display()).into()
        );
    }
    if passed + failed == 0 {
        return Err(Diagnostic::new(format!("there is no case in {}/tests", folder.display()))
            .help(
                "write tests/NAME.toml with `pipeline` and `[cases.NAME]`, or give a tool `examples`"
                    .to_owned(),
            )
            .into());
    }
    print_wrapped(&format!("{passed} passed, {failed} failed\n")).map(|_| u8::from(failed > 0))
}
