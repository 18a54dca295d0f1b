//! Tells a test runner which test files to run, and records what each of them used.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexSet;
use tokio::runtime::Handle;

use super::attempt::Attempt;
use super::job::{Invocation, Job};
use super::lookup::{Lookup, memo};
use super::setup::Setup;
use super::stores::Reuse;
use super::{asked, seen};
use crate::cache::{Input, States};
use crate::observe::Observation;
use crate::pipeline::{Caching, Mode};
use crate::plan::{Enforcement, Plan};
use crate::record::{Level, TestFiles, run_files};
use crate::repo::globs::Globs;
use crate::selection::{self, Choice, CoverageUse, Observed, Recording, Request, Times, Trail};
use crate::text;

const BETWEEN_LOOKS: Duration = Duration::from_millis(100);
/// How many failures are printed while the tests run.
const PRINTED_FAILURES: usize = 5;

pub struct Suite {
    job: Job,
    request: Request,
    /// Holds the request, the helpers and the trail.
    pub folder: PathBuf,
    /// Holds that folder, unless it lies in a sandbox.
    _holder: Option<tempfile::TempDir>,
    /// Names the recording, where one can be kept.
    lookup: Option<Lookup>,
    earlier: Recording,
    choice: Choice,
    trail: Trail,
}

/// The recording under a step's key, and what it says of the files as they are now.
pub(super) fn choose(plan: &Plan, parts: &[Vec<u8>], states: &States) -> Option<(Recording, Choice)> {
    let recording = Recording::from_parts(parts)?;
    let choice = recording.choose(states, &*Globs::new(&plan.pipeline.paths.test_names()).ok()?).ok()?;
    Some((recording, choice))
}

/// The repository's name among those that share a cache.
fn project(plan: &Plan) -> String {
    plan.repo.name().ok().flatten().unwrap_or_default()
}

/// Keeps the times by which later runs are split.
pub fn keep_times(plan: &Plan, reuse: &Reuse, step: &str, files: &TestFiles) {
    if plan.request.shard.is_none() && !files.ran.is_empty() {
        Times::keep(&reuse.cache, &project(plan), step, &files.ran);
    }
}

impl Suite {
    /// `None` for a step that runs no tests, or whose runner gate has no helper for. It blocks.
    pub fn open(job: Job, is_observed: bool) -> Option<Self> {
        let setup = Setup::new(&job, &Invocation::first(&job)).ok()?;
        let (plan, unit) = (job.plan(), job.unit());
        let is_blocking =
            unit.enforcement == Enforcement::Blocking && unit.tool.is_some() && job.group.is_none();
        let request = Request {
            root: job.root().canonicalize().ok()?,
            skip: Vec::new(),
            first: Vec::new(),
            imports_all: false,
            records: false,
            bytecode: job
                .opened()
                .is_none()
                .then(|| plan.repo.root.join(crate::record::store::OUT).join("bytecode")),
            stops: plan.pipeline.mode == Mode::FailFast
                && is_blocking
                && !unit.is_split
                && !job.runs_all_tests,
            coverage: coverage_use(&job),
        };
        let holder = if unit.is_sandboxed() { None } else { run_files::unlinked_folder().ok() };
        let folder = holder
            .as_ref()
            .map_or_else(|| setup.out.with_added_extension("tests"), |holder| holder.path().join("tests"));
        let mut suite = Self {
            job,
            request,
            folder,
            _holder: holder,
            lookup: None,
            earlier: Recording::default(),
            choice: Choice::default(),
            trail: Trail::default(),
        };
        if suite.job.unit().is_split {
            suite.leave_to_other_shards();
        } else if is_observed && !suite.job.plan().measures_coverage() {
            suite.select(setup);
        }
        suite.request.write(&suite.folder).ok()?;
        Some(suite)
    }

    fn states(&self) -> Option<Arc<States>> {
        match self.job.opened().and_then(|opened| opened.repo()) {
            Some(workspace) => Some(Arc::new(States::new(workspace, None))),
            None => Some(self.job.runner.reuse.as_ref()?.known.states()),
        }
    }

    fn select(&mut self, setup: Setup) -> Option<()> {
        let job = self.job.clone();
        let (plan, unit) = (job.plan(), job.unit());
        let reuse = job.runner.reuse.as_ref().filter(|_| Caching::is_on(&unit.step.cache))?;
        let asked = asked::command(plan, unit, &setup).ok()?;
        let lookup = Lookup::new(reuse.caches(plan), job.unit, &job.id, setup, &asked).ok()?;
        let (name, failed) = (lookup.recording_name(), memo(plan, &job.id, "failed"));
        (self.lookup, self.request.records) = (Some(lookup), true);
        if !plan.selects_tests() {
            return None;
        }
        let failed = reuse.cache.local(&failed).unwrap_or_default();
        let first = failed.iter().map(|file| text::decode(file)).chain(plan.scope.files.iter().cloned());
        self.request.first = first.map(|file| self.request.root.join(file)).collect();

        let parts = Handle::current().block_on(reuse.cache.get(&name))?;
        (self.earlier, self.choice) = choose(plan, &parts, &*self.states()?)?;
        self.request.imports_all = self.choice.has_new_definitions;
        self.request.skip = self.choice.reused.keys().map(|file| self.request.root.join(file)).collect();
        Some(())
    }

    fn leave_to_other_shards(&mut self) -> Option<()> {
        let (job, plan) = (&self.job, self.job.plan());
        let load =
            |reuse: &Reuse| Handle::current().block_on(Times::load(&reuse.cache, &project(plan), &job.id));
        let times = job.runner.reuse.as_ref().map(load).unwrap_or_default();
        let tests = Globs::new(&plan.pipeline.paths.test_names()).ok()?;
        let size = |file: &str| {
            tests.matches(file).then(|| job.root().join(file).metadata().map_or(0, |facts| facts.len()))
        };
        let others = times.of_others(plan.repo.files().ok()?, size, plan.request.shard?);
        self.request.skip = others.into_iter().map(|file| self.request.root.join(file)).collect();
        Some(())
    }

    /// Prints the first failures as they happen. It never ends.
    pub async fn print_failures(&self) -> std::convert::Infallible {
        let (mut file, mut unread, mut printed) = (None, String::new(), 0);
        loop {
            tokio::time::sleep(BETWEEN_LOOKS).await;
            file = file.or_else(|| std::fs::File::open(Request::trail(&self.folder)).ok());
            file.iter_mut().for_each(|file| _ = file.read_to_string(&mut unread));
            let lines: String = unread.drain(..unread.rfind('\n').map_or(0, |end| end + 1)).collect();
            for name in selection::failures_in(&lines).into_iter().take(PRINTED_FAILURES - printed) {
                self.job.runner.observer.test_failed(&self.job.id, &name);
                printed += 1;
            }
        }
    }

    /// Reads the trail of a run. If the command must run again, changes the request and says why.
    pub fn must_repeat(&mut self, attempt: &Attempt) -> Option<String> {
        let opened = std::mem::take(&mut self.trail.opened);
        self.trail = Trail::read(&Request::trail(&self.folder), &self.request.root);
        opened.into_iter().for_each(|(file, count)| *self.trail.opened.entry(file).or_default() += count);
        if !attempt.is_clean() || self.trail.left_out.is_empty() || !self.request.records {
            return None;
        }
        let why = self.earlier.spills(&self.choice, &self.trail)?;
        (self.request.skip, self.choice) = Default::default();
        self.request.write(&self.folder).ok()?;
        std::fs::remove_file(self.log()).ok();
        Some(format!("{}: all tests were started again, because {why}", self.job.id))
    }

    pub fn log(&self) -> PathBuf {
        self.job.plan().repo.root.join(self.job.log_name(&self.job.tag))
    }

    /// Whether a run failed with a trace of gate's helpers in its output. Only a run without them shows whose fault it is.
    pub fn may_have_caused(&self, attempt: &Attempt) -> bool {
        !attempt.is_clean()
            && attempt.completed
            && text::ending(&self.log(), text::MIB).is_ok_and(|log| Request::shows_in(&log))
    }

    /// Adds to the attempt what was left out, and keeps the recording. `reads` are the step's as its own result names them,
    /// if that differs from the recording. Gives those of the runs whose tests were reused. It blocks.
    pub fn close(
        mut self,
        attempt: &mut Attempt,
        seen: &Observation,
        reads: Option<Vec<Input>>,
    ) -> Vec<Input> {
        Request::withdraw(&self.folder);
        self.choice.reused.retain(|file, _| self.trail.left_out.contains(file));
        self.describe(attempt);
        let job = self.job.clone();
        let Some((reuse, lookup)) = job.runner.reuse.as_ref().zip(self.lookup.take()) else {
            return Vec::new();
        };
        if attempt.completed && !self.trail.ran.is_empty() {
            let failed: Vec<Vec<u8>> =
                self.trail.failed.iter().map(|file| file.clone().into_bytes()).collect();
            reuse.cache.keep_local(&memo(job.plan(), &job.id, "failed"), &failed);
        }
        if self.trail.left_out.is_empty() {
            (self.earlier, self.choice) = Default::default();
        }
        let earlier_reads = self.earlier.step_reads.iter().cloned().collect();
        let is_whole = seen.blind.is_none() && seen.hindrance.is_none() && seen.peer.is_none();
        let is_recorded =
            self.request.records && !(self.trail.usage.is_empty() && self.trail.left_out.is_empty());
        if attempt.is_reusable()
            && is_whole
            && is_recorded
            && let Some(recording) = self.renewed(reuse, &lookup, seen, reads)
        {
            reuse.cache.put(lookup.recording_name(), &recording.to_parts());
        }
        earlier_reads
    }

    fn describe(&self, attempt: &mut Attempt) {
        let (id, trail) = (&self.job.id, &self.trail);
        attempt.reused_tests = self.choice.reused.values().map(|file| file.passes).sum();
        attempt.test_files.ran = trail.ran.clone();
        attempt.test_files.ran.extend(self.choice.reused.clone());
        attempt.test_files.left_out = trail.left_out.clone();
        attempt.reached.iter_mut().for_each(|reached| reached.extend(trail.left_out.iter().cloned()));
        if trail.measures_coverage && (self.job.plan().selects_tests() || self.job.unit().is_split) {
            attempt
                .notes
                .push(format!("{id}: all tests ran, since the project's coverage check needs them all"));
        }
        if trail.has_stopped && !attempt.is_clean() {
            // The runner reports the tests that it did not come to as skipped.
            let parsed = &mut attempt.reading.parsed;
            parsed.findings.retain(|finding| finding.test.is_none() || finding.level == Level::Error);
            parsed.tests.iter_mut().for_each(|tests| tests.skipped = 0);
            attempt.has_stopped = true;
        }
    }

    fn renewed(
        self,
        reuse: &Reuse,
        lookup: &Lookup,
        seen: &Observation,
        reads: Option<Vec<Input>>,
    ) -> Option<Recording> {
        let states = self.states()?;
        let (step, scratch) = (lookup.keyed(reuse.caches(self.job.plan())), lookup.scratch());
        // gate's package caches and a workspace's temporary folder are its own.
        let workspace =
            self.job.opened().and_then(|opened| opened.sandbox.as_ref()).map(|sandbox| &sandbox.workspace);
        let cache = crate::os::cache_folder().ok()?;
        let counts = |path: &std::path::Path| match workspace {
            Some(workspace) if path.starts_with(workspace.folder()) => {
                !path.starts_with(workspace.temp()) && !path.starts_with(workspace.home())
            }
            Some(_) => !path.starts_with(&cache) || path.starts_with(cache.join("tools")),
            None => true,
        };
        let touched: Vec<_> = seen.touched.iter().filter(|one| counts(one.path.as_ref())).cloned().collect();
        let sorted = seen::sort(&step, &states, scratch, &touched, true)
            .ok()
            .filter(|sorted| !sorted.reads.is_partial)?;
        let mut inputs = sorted.reads.inputs.clone();
        inputs.extend(super::inputs::named_variables(step.plan, step.unit(), &inputs));

        let mut step_reads: IndexSet<Input> = self.earlier.step_reads.clone();
        step_reads.extend(reads.unwrap_or_else(|| inputs.clone()));
        self.earlier.is_settled(&self.choice, &states).ok()?.then_some(())?;
        let observed = Observed { trail: &self.trail, touched: &touched, inputs, scratch };
        let mut recording = self.earlier.renewed(observed, &states).ok()?;
        recording.step_reads = step_reads;
        seen::changed_meanwhile(&sorted, &states, &touched).is_none().then_some(recording)
    }
}

fn coverage_use(job: &Job) -> CoverageUse {
    let (plan, unit) = (job.plan(), job.unit());
    let is_waited_for = |other: &crate::plan::Unit| {
        other.gate.may_run() && other.needs.iter().chain(&other.after).any(|it| *it == job.unit)
    };
    let is_alone = unit.tool.is_some() || unit.in_job.as_ref().is_some_and(|step| step.is_plain);
    if plan.measures_coverage() && unit.tool.is_some() {
        CoverageUse::Joined
    } else if is_alone
        && unit.step.parse.iter().all(|spec| spec.stage.is_none())
        && !plan.units.iter().any(is_waited_for)
    {
        CoverageUse::Unread
    } else {
        CoverageUse::Read
    }
}

/// The files among those read that are named as tests are.
pub(super) fn reached(job: &Job, seen: &Observation) -> Option<BTreeSet<String>> {
    let (tests, root) =
        (Globs::new(&job.plan().pipeline.paths.test_names()).ok()?, job.root().canonicalize().ok()?);
    let read = seen.touched.iter().filter(|one| one.uses.has_read);
    let inner = read.filter_map(|one| std::path::Path::new(&one.path).strip_prefix(&root).ok()?.to_str());
    (seen.blind.is_none()).then(|| inner.filter(|file| tests.matches(file)).map(str::to_owned).collect())
}
