//! One step in one run.

use std::path::Path;
use std::sync::Arc;

use tokio::sync::watch;

use super::group::run::{GroupRun, Opened};
use super::runner::Runner;
use crate::expr::inspect::{Form, inspect};
use crate::expr::{self, Context};
use crate::observe::Tracer;
use crate::plan::{Command, Plan, Unit};
use crate::process::{Echo, Stop};
use crate::record::Outcome;
use crate::record::store::file_name;
use crate::unverified::Unverified;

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

    pub(super) fn plan(&self) -> &Plan {
        &self.runner.plan
    }

    pub(super) fn unit(&self) -> &Unit {
        self.stand_in.as_deref().unwrap_or(&self.plan().units[self.unit])
    }

    pub(super) fn is_stopping(&self) -> bool {
        *self.stop.borrow() != Stop::No
    }

    pub(super) fn opened(&self) -> Option<&Opened> {
        self.group.as_ref()?.opened()
    }

    /// The top of the tree that it runs in.
    pub(super) fn root(&self) -> &Path {
        self.opened().and_then(Opened::root).unwrap_or(&self.plan().repo.root)
    }

    /// The path of its log, from the repository's root.
    pub(super) fn log_name(&self, tag: &str) -> String {
        format!("{}/logs/{}{tag}.log", self.runner.folder.relative, file_name(&self.id))
    }

    /// To be called before anything that may write to the tree.
    pub(super) fn keep_originals(&self) {
        if self.root() == self.plan().repo.root {
            self.runner.originals.keep(&self.runner.tree);
        }
    }

    /// Says that a step's time has run out, and how to give it longer.
    pub(super) fn timed_out(&self) -> Unverified {
        let unit = self.unit();
        let limit = unit.timeout.unwrap_or_default();
        let longer = format!("{}s", (limit * 2).as_secs().max(1));
        let of_stage = || self.plan().pipeline.stages.get(unit.stage.as_ref()?)?.timeout.as_ref();
        let written = unit.step.timeout.as_ref().or_else(of_stage).map_or("", String::as_str);
        let references = inspect(written, Form::Template(expr::Escape::None)).references;
        let how = match references.first().map(|reference| &reference.path[..]) {
            Some([table, input]) if table == "inputs" => format!("pass `--{input}={longer}`"),
            _ if unit.in_job.is_some() => format!("set `timeout = \"{longer}\"` on the step"),
            _ => format!("set `timeout = \"{longer}\"` under `[steps.{}]`", unit.name),
        };
        Unverified::new(
            format!("it timed out after {}", humantime::format_duration(limit)),
            format!("find what makes it slow, or give it longer: {how}"),
        )
    }

    /// Passes a command's output on to the observer, if that wants it.
    pub(super) fn echo(&self) -> Option<Echo> {
        let (observer, id) = (self.runner.observer.clone(), self.id.clone());
        observer.follows_output().then(|| Arc::new(move |lines: &[u8]| observer.printed(&id, lines)) as Echo)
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
