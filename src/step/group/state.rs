//! What a job's steps pass on to later ones: their results, variables, outputs and folders for PATH.

use std::fs;
use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::expr::{self, Context, Value};
use crate::plan::{Group, Unit};
use crate::record::{Outcome, Status};
use crate::text;

const ENV: &str = "env";
const PATH: &str = "path";
const OUTPUT: &str = "output";
pub const ARTIFACTS: &str = "artifacts";
/// The variables that name those three files and that folder.
pub const FILES: [(&str, &str); 4] =
    [("GATE_ENV", ENV), ("GATE_PATH", PATH), ("GATE_OUTPUT", OUTPUT), ("GATE_ARTIFACTS", ARTIFACTS)];
/// Stands for the job's folder until there is one.
const NO_FOLDER: &str = "/gate-job";

/// What one step wrote to the job's files, or what all have so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Exported {
    pub env: IndexMap<String, String>,
    /// The latest first.
    pub path: Vec<String>,
    outputs: IndexMap<String, String>,
}

impl Exported {
    /// Reads the files in a job's folder, and empties them for the next step.
    pub fn take(folder: &Path) -> Self {
        let take = |name: &str| {
            let content = text::read(&folder.join(name), text::MIB).unwrap_or_default();
            fs::write(folder.join(name), "").ok();
            content
        };
        let path = take(PATH).lines().rev().filter(|line| !line.is_empty()).map(str::to_owned).collect();
        Self { env: assignments(&take(ENV)), path, outputs: assignments(&take(OUTPUT)) }
    }
}

/// Reads `NAME=VALUE`, and `NAME<<END` with the lines up to `END`.
fn assignments(content: &str) -> IndexMap<String, String> {
    let mut all = IndexMap::new();
    let mut lines = content.lines();
    while let Some(line) = lines.next() {
        match line.split_once("<<").filter(|(name, _)| !name.contains('=')) {
            Some((name, end)) => {
                let value: Vec<&str> = lines.by_ref().take_while(|line| *line != end).collect();
                all.insert(name.to_owned(), value.join("\n"));
            }
            None => all.extend(line.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()))),
        }
    }
    all.retain(|name, value| !name.is_empty() && !name.contains('\0') && !value.contains('\0'));
    all
}

#[derive(Clone)]
pub(super) struct Started {
    pub(super) unit: usize,
    pub(super) id: String,
    pub(super) context: Context,
}

#[derive(Serialize)]
struct StepState {
    status: Status,
    outputs: IndexMap<String, String>,
}

pub struct JobState {
    name: String,
    has_failed: bool,
    /// What steps that run `inside` it can ask: its commands, whether it installs packages, and whether it is isolated.
    commands: String,
    installs: bool,
    is_isolated: bool,
    /// The first step that could not be checked.
    pub unverified: Option<String>,
    /// Why the rest of the job is left to CI.
    pub given_up: Option<String>,
    /// Those that have a name.
    steps: IndexMap<String, StepState>,
    pub exported: Exported,
}

fn name_of(unit: &Unit) -> Option<&String> {
    unit.in_job.as_ref()?.name.as_ref()
}

impl JobState {
    pub fn new(group: &Group) -> Self {
        let unstarted =
            |name: &String| (name.clone(), StepState { status: Status::Skipped, outputs: IndexMap::new() });
        let steps = group.step_names.iter().map(unstarted).collect();
        Self {
            name: group.name.clone(),
            has_failed: false,
            commands: group.commands.join("\n"),
            installs: group.installs_packages,
            is_isolated: group.is_isolated,
            unverified: None,
            given_up: None,
            steps,
            exported: Exported::default(),
        }
    }

    pub fn add(&mut self, unit: &Unit, exported: &Exported) {
        self.exported.env.extend(exported.env.clone());
        self.exported.path.splice(0..0, exported.path.iter().cloned());
        if let Some(step) = name_of(unit).and_then(|name| self.steps.get_mut(name)) {
            step.outputs.extend(exported.outputs.clone());
        }
    }

    pub fn note_result(&mut self, unit: &Unit, outcome: &Outcome) {
        self.has_failed |= outcome.step.status > Status::Passed && !unit.is_advisory();
        if outcome.step.status == Status::Unverified && unit.in_job.is_some() && !unit.is_advisory() {
            self.unverified.get_or_insert_with(|| unit.id.clone());
        }
        if unit.only_installs()
            && let Some(reason) = &outcome.left_to_ci
        {
            self.given_up.get_or_insert_with(|| format!("the job's install cannot be reproduced: {reason}"));
        }
        let Some(step) = name_of(unit).and_then(|name| self.steps.get_mut(name)) else { return };
        // A later step asks how the command ended, even if its failure does not block.
        step.status = match (outcome.step.status, outcome.step.exit_code) {
            (Status::Skipped, None) => Status::Skipped,
            (Status::Passed, None | Some(0)) => Status::Passed,
            _ => Status::Failed,
        };
    }

    /// What expressions see as `job`.
    pub fn value(&self, folder: Option<&Path>) -> Value {
        let folder = folder.unwrap_or(Path::new(NO_FOLDER)).to_string_lossy();
        expr::value_of(&serde_json::json!({
            "name": self.name,
            "failed": self.has_failed,
            "commands": self.commands,
            "installs": self.installs,
            "isolated": self.is_isolated,
            "confined": crate::process::can_confine(),
            "steps": self.steps,
            "env": self.exported.env,
            "temp": format!("{folder}/temp"),
            "env_file": format!("{folder}/{ENV}"),
            "path_file": format!("{folder}/{PATH}"),
            "output_file": format!("{folder}/{OUTPUT}"),
        }))
    }
}

/// Makes a job's folder, with its empty files.
pub fn make_folder(folder: &Path) -> std::io::Result<()> {
    fs::create_dir_all(folder.join("temp"))?;
    fs::create_dir_all(folder.join(ARTIFACTS))?;
    [ENV, PATH, OUTPUT].iter().try_for_each(|name| fs::write(folder.join(name), ""))
}
