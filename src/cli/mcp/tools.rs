//! The tools that `gate mcp` offers. Each answers in short text.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cli::child::{self, ChildError, Handle};
use crate::cli::{self, selection};
use crate::plan::Request;
use crate::record::{Run, ScopeKind, store};
use crate::report::brief;
use crate::text;

/// The most that one answer holds.
const LONGEST_ANSWER: usize = 32 * 1024;
const FINDINGS_PER_PAGE: usize = 40;
const LOG_LINES: usize = 100;

#[derive(Debug, thiserror::Error)]
pub enum ToolError {
    #[error("there is no tool `{0}`")]
    Unknown(String),
    #[error("the arguments are wrong: {0}")]
    Arguments(#[from] serde_json::Error),
    #[error(transparent)]
    Child(#[from] ChildError),
    #[error(transparent)]
    Record(#[from] store::LoadError),
    #[error("{0}")]
    Other(String),
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Chosen {
    /// `quick` if not given. `check` adds import cycles and leaves out builds.
    pipeline: Option<String>,
    /// Which files; by default what differs from the base branch.
    scope: Option<ScopeKind>,
    /// Just these steps or stages, such as `lint` or `tests`.
    only: Vec<String>,
    /// The commit or branch to compare with.
    base: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Fixing {
    #[serde(flatten)]
    chosen: Chosen,
    /// Give the fixes as a diff, and change nothing.
    dry_run: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Finds {
    /// Just those of this step.
    step: Option<String>,
    /// Just those in this file or folder.
    file: Option<String>,
    /// How many to skip.
    offset: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Log {
    /// The step's id.
    step: String,
    /// How many of its last lines; 100 if not given.
    lines: Option<usize>,
}

fn describe<T: JsonSchema>(name: &str, description: &str, only_reads: bool) -> Value {
    let settings =
        schemars::generate::SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let schema = settings.into_generator().into_root_schema_for::<T>();
    json!({ "name": name, "description": description, "inputSchema": schema, "annotations": { "readOnlyHint": only_reads } })
}

pub fn list() -> Value {
    json!([
        describe::<Chosen>(
            "run",
            "Run the repository's checks on the change. Gives the verdict and every kind of fault.",
            false
        ),
        describe::<Fixing>(
            "fix",
            "Apply the linters' and formatters' safe fixes to the change, and then run the checks.",
            false
        ),
        describe::<Chosen>("plan", "Say which checks would run, and why the rest would not.", true),
        describe::<Finds>(
            "findings",
            "List the findings of the newest run, worst first, with their suggestions.",
            true
        ),
        describe::<Log>("log", "Give the end of what a step printed in the newest run.", true),
    ])
}

impl Chosen {
    fn words(self) -> Result<Vec<String>, ToolError> {
        let pipeline = self.pipeline.unwrap_or(selection::DEFAULT.into());
        if let Some(flag) =
            [&pipeline].into_iter().chain(&self.only).chain(&self.base).find(|word| word.starts_with('-'))
        {
            return Err(ToolError::Other(format!("`{flag}` is a flag, and no name")));
        }
        let Self { scope, only, base, .. } = self;
        Ok(selection::words(&Request { pipeline, scope, only, base, keep_going: true, ..Request::default() }))
    }
}

pub fn call(
    name: &str,
    arguments: Value,
    handle: &Handle,
    progress: impl FnMut(&str),
) -> Result<String, ToolError> {
    let answer = match name {
        "run" => {
            brief::render(&child::record(name, &Chosen::deserialize(arguments)?.words()?, handle, progress)?)
        }
        "plan" => child::output(name, &Chosen::deserialize(arguments)?.words()?, handle, |_| {})?,
        "fix" => fix(Fixing::deserialize(arguments)?, handle, progress)?,
        "findings" => findings(&Finds::deserialize(arguments)?)?,
        "log" => log(&Log::deserialize(arguments)?)?,
        _ => return Err(ToolError::Unknown(name.to_owned())),
    };
    Ok(text::clip(&answer, LONGEST_ANSWER))
}

fn fix(asked: Fixing, handle: &Handle, progress: impl FnMut(&str)) -> Result<String, ToolError> {
    let words = asked.chosen.words()?;
    if !asked.dry_run {
        return Ok(brief::render(&child::record("fix", &words, handle, progress)?));
    }
    let diff = child::output("fix", &[words, vec!["--dry-run".to_owned()]].concat(), handle, progress)?;
    Ok(if diff.is_empty() { "there is nothing to fix".to_owned() } else { diff })
}

fn newest() -> Result<(PathBuf, Run), ToolError> {
    let root = cli::repo()
        .map_err(|faults| ToolError::Other(text::plain(&faults.render()).into_owned()))?
        .root
        .clone();
    let record = root.join(store::OUT).join("latest/run.json");
    if !record.exists() {
        return Err(ToolError::Other("there is no run yet; call `run`".into()));
    }
    Ok((root, store::load(&record)?))
}

fn findings(asked: &Finds) -> Result<String, ToolError> {
    let (_, run) = newest()?;
    let is_in =
        |file: &String, wanted: &str| std::path::Path::new(file).starts_with(wanted.trim_start_matches("./"));
    let mut all: Vec<_> = run.findings.iter().collect();
    all.retain(|finding| asked.step.as_ref().is_none_or(|step| finding.step == *step));
    all.retain(|finding| {
        asked.file.as_ref().is_none_or(|wanted| finding.file.as_ref().is_some_and(|file| is_in(file, wanted)))
    });

    let mut lines = vec![text::count(all.len(), "finding")];
    for finding in all.iter().skip(asked.offset).take(FINDINGS_PER_PAGE) {
        let fixable = if finding.fixable { ", `fix` corrects it" } else { "" };
        lines.push(format!("{} ({}{fixable})", brief::finding(finding), finding.severity.name()));
        lines.extend(
            finding.suggestion.iter().map(|help| format!("  help: {}", text::inert(&text::clip(help, 200)))),
        );
    }
    let next = asked.offset.saturating_add(FINDINGS_PER_PAGE);
    lines.extend((next < all.len()).then(|| format!("more from `offset` {next}")));
    Ok(lines.join("\n"))
}

fn log(asked: &Log) -> Result<String, ToolError> {
    let (root, run) = newest()?;
    let Some(step) = run.steps.iter().find(|step| step.id == asked.step) else {
        let known = run.steps.iter().filter(|step| step.log.is_some()).map(|step| &step.id);
        return Err(ToolError::Other(format!(
            "the newest run has no step `{}`; {}",
            asked.step,
            text::suggest(&asked.step, known)
        )));
    };
    let Some(log) = step.written_log() else { return Ok(format!("{} printed nothing", step.id)) };
    let ending = text::ending(&root.join(log), LONGEST_ANSWER as u64)
        .map_err(|error| ToolError::Other(format!("cannot read {log}: {error}")))?;
    let ending = text::plain(&ending);
    let lines: Vec<&str> = ending.lines().collect();
    Ok(lines[lines.len().saturating_sub(asked.lines.unwrap_or(LOG_LINES))..].join("\n"))
}
