//! What other thresholds would make of a run, judged from its record.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::expr::inspect::{Form, inspect};
use crate::expr::{self, Escape, is_template};
use crate::pipeline::{Condition, Input, Rule, VerdictSpec};
use crate::record::{Run, Waiver};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    WouldBlock,
    CannotTell,
    WouldPass,
}

#[derive(Serialize)]
pub struct Forecast {
    pub effect: Effect,
    pub because: String,
}

impl Effect {
    pub fn words(self) -> &'static str {
        match self {
            Self::WouldBlock => "would block",
            Self::CannotTell => "cannot tell",
            Self::WouldPass => "would not block",
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Definition {
    inputs: IndexMap<String, Input>,
    rules: IndexMap<String, Rule>,
    verdicts: Vec<VerdictSpec>,
}

/// Why a record cannot show what other inputs would do.
#[derive(Debug, thiserror::Error)]
enum Unknown {
    #[error("its pipeline cannot be read: {0}")]
    Pipeline(serde_json::Error),
    #[error("its pipeline has no input `{0}`")]
    NoInput(String),
    #[error(transparent)]
    Input(#[from] crate::pipeline::InputError),
    #[error("the run did not measure what the rule reads")]
    NotMeasured,
    #[error("a step or a var reads the input, so it takes a run with --warn-only")]
    NeedsRun,
}

fn reads(source: &str, inputs: &IndexMap<String, Value>) -> bool {
    let form = if is_template(source) { Form::Template(Escape::Shell) } else { Form::Expression };
    let is_given =
        |path: &[String]| matches!(path, [table, name, ..] if table == "inputs" && inputs.contains_key(name));
    source.contains("inputs") && inspect(source, form).references.iter().any(|found| is_given(&found.path))
}

fn any_reads(data: &Value, inputs: &IndexMap<String, Value>) -> bool {
    match data {
        Value::String(source) => reads(source, inputs),
        Value::Array(items) => items.iter().any(|item| any_reads(item, inputs)),
        Value::Object(fields) => fields.values().any(|field| any_reads(field, inputs)),
        _ => false,
    }
}

/// `settings` are `NAME=VALUE`.
pub fn of(run: Run, settings: &[(String, String)]) -> Forecast {
    let is_exempt = |waiver: &&Waiver| {
        let is_about =
            |lock: &str| settings.iter().any(|(name, _)| lock.strip_prefix("inputs.") == Some(name));
        waiver.name.starts_with("exceptions.") && waiver.effect.split([' ', ',']).any(is_about)
    };
    let exception = run.waivers.iter().find(is_exempt).map(|waiver| format!("after {} ends: ", waiver.name));
    match blocking_reasons(run, settings) {
        Ok(reasons) if reasons.is_empty() => Forecast { effect: Effect::WouldPass, because: String::new() },
        Ok(reasons) => Forecast {
            effect: Effect::WouldBlock,
            because: exception.unwrap_or_default() + &reasons.join("; "),
        },
        Err(why) => Forecast { effect: Effect::CannotTell, because: why.to_string() },
    }
}

fn blocking_reasons(mut run: Run, settings: &[(String, String)]) -> Result<Vec<String>, Unknown> {
    let definition = Definition::deserialize(&run.definition).map_err(Unknown::Pipeline)?;
    let mut given = IndexMap::new();
    for (name, text) in settings {
        let input = definition.inputs.get(name).ok_or_else(|| Unknown::NoInput(name.clone()))?;
        given.insert(name.clone(), input.parse(text)?);
    }
    run.inputs.extend(given.clone());
    let context = crate::report::context(&run, false);

    let (mut reasons, mut unknown, mut is_read) = (Vec::new(), None, false);
    for rule in definition.rules.values() {
        let source = rule.when.as_ref().and_then(Condition::source).unwrap_or_default();
        let Some(verdict) = rule.verdict.as_ref().filter(|_| reads(source, &given)) else { continue };
        is_read = true;
        let passes = |spec: &VerdictSpec| {
            spec.name == *verdict
                && spec.exit == 0
                && Condition::holds(&spec.when, true, &context).unwrap_or(false)
        };
        let is_skipped = run
            .stages
            .iter()
            .any(|stage| Some(&stage.id) == rule.stage.as_ref() && stage.skip_kind.is_some());
        if is_skipped || definition.verdicts.iter().any(passes) {
            continue;
        }
        match Condition::holds(&rule.when, false, &context) {
            Ok(false) => {}
            Ok(true) => {
                let because = rule.because.as_ref().and_then(|text| expr::text(text, &context).ok());
                reasons.push(because.unwrap_or_else(|| format!("`{}` holds", source.trim())));
            }
            Err(_) => unknown = Some(Unknown::NotMeasured),
        }
    }
    // A record holds the results of steps and the values of vars, and not what other inputs would have made of them.
    let ran = |name: &String| run.steps.iter().any(|step| step.name == *name && step.status.ran());
    let mut steps = run.definition["steps"].as_object().into_iter().flatten();
    if !is_read
        && (steps.any(|(name, step)| ran(name) && any_reads(step, &given))
            || any_reads(&run.definition["vars"], &given))
    {
        unknown = Some(Unknown::NeedsRun);
    }
    match unknown {
        Some(unknown) if reasons.is_empty() => Err(unknown),
        _ => Ok(reasons),
    }
}
