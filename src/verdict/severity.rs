//! Gives each finding the team's severity.

use std::sync::Arc;

use globset::{Glob, GlobSet};
use jiff::civil::Date;

use crate::pipeline::{Condition, Diagnostics, Pipeline, step_name};
use crate::plan::Plan;
use crate::record::{self, Category, Finding, Severity, Waiver};
use crate::repo::globs::Globs;

type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
#[error("the severity rule `{rule}`: {cause}")]
pub struct SeverityError {
    rule: String,
    cause: Cause,
}

impl From<SeverityError> for Diagnostics {
    fn from(error: SeverityError) -> Self {
        error.to_string().into()
    }
}

struct Active {
    /// An index into the pipeline's severity rules.
    index: usize,
    files: Arc<Globs>,
    rules: GlobSet,
}

pub struct Severities {
    pipeline: Arc<Pipeline>,
    active: Vec<Active>,
    new_only: bool,
    locked: [Vec<String>; 2],
    /// A line for each rule whose last day has passed.
    pub expired: Vec<String>,
}

impl Severities {
    pub fn new(plan: &Plan) -> Result<Self, SeverityError> {
        let today = record::today();
        let (mut active, mut expired) = (Vec::new(), Vec::new());
        for (index, (name, rule)) in plan.pipeline.severity.iter().enumerate() {
            let fault = |cause: Cause| SeverityError { rule: name.clone(), cause };
            if !Condition::holds(&rule.when, true, &plan.context).map_err(|mistake| fault(mistake.into()))? {
                continue;
            }
            if let Some(last) =
                rule.until.as_ref().and_then(|day| day.parse::<Date>().ok()).filter(|last| *last < today)
            {
                let reason = rule.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
                expired.push(format!(
                    "the severity rule `{name}`{reason} expired after {last} and no longer applies"
                ));
                continue;
            }
            let rules = rule
                .matcher
                .rule
                .iter()
                .map(|glob| Glob::new(glob))
                .collect::<Result<Vec<_>, _>>()
                .and_then(GlobSet::new);
            active.push(Active {
                index,
                files: Globs::new(&rule.matcher.file).map_err(|mistake| fault(mistake.into()))?,
                rules: rules.map_err(|error| fault(error.into()))?,
            });
        }
        Ok(Self {
            pipeline: plan.pipeline.clone(),
            active,
            new_only: plan.request.new_only,
            locked: plan.locked.clone(),
            expired,
        })
    }

    /// The rules in force that have a reason or an end, and keep findings from failing.
    pub fn waivers(&self) -> impl Iterator<Item = Waiver> {
        self.active.iter().filter_map(|active| {
            let (name, rule) = self.pipeline.severity.get_index(active.index)?;
            let lowered = rule.set.filter(|set| *set < self.pipeline.fail_on.max(Severity::High))?;
            (rule.reason.is_some() || rule.until.is_some())
                .then(|| Waiver::of_severity_rule(name, lowered, rule.reason.clone(), rule.until.clone()))
        })
    }

    /// Whether anything asks which findings are new.
    pub fn asks_new(&self) -> bool {
        self.new_only
            || self.active.iter().any(|rule| self.pipeline.severity[rule.index].matcher.new.is_some())
    }

    fn matches(&self, rule: &Active, finding: &Finding) -> bool {
        fn any<T>(wanted: &[T], test: impl Fn(&T) -> bool) -> bool {
            wanted.is_empty() || wanted.iter().any(test)
        }
        let wanted = &self.pipeline.severity[rule.index].matcher;
        let is_step = |name: &String| {
            [finding.step.as_str(), step_name(&finding.step)].contains(&name.as_str())
                || name.strip_suffix("[.]") == Some(&finding.step)
        };
        any(&wanted.stage, |stage| Some(stage) == finding.stage.as_ref())
            && any(&wanted.step, is_step)
            && any(&wanted.level, |level| *level == finding.level)
            && any(&wanted.category, |category| *category == finding.category)
            && any(&wanted.fingerprint, |print| *print == finding.fingerprint)
            && (wanted.rule.is_empty() || finding.rule.as_ref().is_some_and(|name| rule.rules.is_match(name)))
            && (wanted.file.is_empty() || finding.file.as_ref().is_some_and(|file| rule.files.matches(file)))
            && wanted.new.is_none_or(|new| new == finding.new.unwrap_or(true))
    }

    pub fn apply(&self, finding: &mut Finding) {
        // A rule that was written for a tool's findings must not hide that the tool broke down.
        // Only one that names a plain exit code outright may make a step advisory.
        let allowed = |rule: &&Active| {
            let rule = &self.pipeline.severity[rule.index];
            let names_it = finding
                .rule
                .as_ref()
                .is_some_and(|name| name.starts_with("exit-") && rule.matcher.rule.contains(name));
            finding.category != Category::Crash || names_it || rule.set >= Some(finding.severity)
        };
        if let Some(last) = self.active.iter().rev().filter(allowed).find(|rule| self.matches(rule, finding))
        {
            let rule = &self.pipeline.severity[last.index];
            finding.severity = rule.set.unwrap_or(finding.severity);
            let until = rule.until.as_ref().map(|day| format!("until {day}"));
            finding.reason = Some(rule.reason.iter().cloned().chain(until).collect::<Vec<_>>().join(", "))
                .filter(|text| !text.is_empty());
        }
        let [steps, stages] = &self.locked;
        if self.new_only
            && !steps.iter().any(|name| name == step_name(&finding.step))
            && !finding.stage.as_ref().is_some_and(|stage| stages.contains(stage))
            && finding.category == Category::Lint
            && finding.new == Some(false)
            && finding.severity > Severity::Info
        {
            (finding.severity, finding.reason) =
                (Severity::Info, Some("it was there before this change".into()));
        }
    }
}
