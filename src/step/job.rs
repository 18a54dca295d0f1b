//! One step in one run.

use std::path::Path;
use std::sync::Arc;

use tokio::sync::watch;

use super::group::GroupRun;
use super::runner::Runner;
use crate::expr::Context;
use crate::observe::Tracer;
use crate::plan::{Command, Unit};
use crate::process::Stop;
use crate::record::Outcome;

/// One step, or one instance of a `for_each` step, with all that its expressions see.
#[derive(Clone)]
pub struct Job {
    pub runner: Arc<Runner>,
    /// An index into the plan's units.
    pub unit: usize,
    pub id: String,
    pub context: Context,
    /// Tells its command to end.
    pub stop: watch::Receiver<Stop>,
    /// The job or sandbox that it runs in.
    pub group: Option<Arc<GroupRun>>,
    /// Takes the unit's place, as when the call of a test runner that the step started is repeated.
    pub stand_in: Option<Arc<Unit>>,
    /// Sets the logs of a run on the base apart.
    pub tag: String,
    /// Its tests go on after a failure, whatever the pipeline's mode.
    pub runs_all_tests: bool,
}

impl Job {
    pub fn new(runner: &Arc<Runner>, index: usize, id: String, context: Context) -> Self {
        let unit = &runner.plan.units[index];
        let group = runner.groups.of(unit);
        Self {
            runner: runner.clone(),
            unit: index,
            id,
            context: group.as_ref().map_or(context.clone(), |group| group.enter(unit, &context)),
            stop: runner.stop.subscribe(),
            group,
            stand_in: None,
            tag: String::new(),
            runs_all_tests: false,
        }
    }
}

/// A step's own outcome, and those that it gives to other stages.
pub struct Done {
    pub outcome: Outcome,
    pub parts: Vec<Outcome>,
}

/// One use of a step's command: the run itself, a rerun of some tests, or a run on the base.
#[derive(Clone)]
pub struct Invocation<'a> {
    pub command: &'a Command,
    pub context: Context,
    pub files: Vec<String>,
    /// The top of the tree that it runs in.
    pub root: &'a Path,
    /// Sets its log apart from the step's own.
    pub tag: String,
    /// Takes note of what the command touches.
    pub tracer: Option<Tracer>,
    /// The folder of the request that tells a test runner which files to run.
    pub suite: Option<&'a Path>,
}

impl<'a> Invocation<'a> {
    pub fn first(job: &'a Job) -> Self {
        static NONE: Command = Command::Shell(String::new());
        Self {
            command: job.unit().commands.run.as_ref().unwrap_or(&NONE),
            context: job.context.clone(),
            files: job
                .unit()
                .selection
                .files
                .iter()
                .filter(|file| job.tag.is_empty() || job.root().join(file).exists())
                .cloned()
                .collect(),
            root: job.root(),
            tag: job.tag.clone(),
            tracer: None,
            suite: None,
        }
    }
}
