//! Reads each job: whether it concerns this run, what each of its steps is, and so whether it can run as tools.

use std::borrow::Cow;
use std::collections::HashSet;

use indexmap::IndexMap;

use super::labels::{label_of, unique};
use super::{Gate, Plan, Purpose, Reads, judge_when, matrix};
use crate::expr::{self, Context, Escape};
use crate::pipeline::{Diagnostics, Job, Loaded, MOST_STEPS, ServiceUse, Step};
use crate::record::{Category, ScopeKind, SkipKind};
use crate::repo::globs::Globs;
use crate::repo::paths;
use crate::sandbox::{servers, services, toolchain};
use crate::shell::Joined;
use crate::text::any_wildcard;
use crate::tools::COMMANDS;
use crate::tools::patterns::{self};
use crate::tools::{CommandReader, Mention, Obstacle, Origin, Place, Plain};

pub const SUITES_ELSEWHERE: &str = "it is an end-to-end suite, which runs in `release`";

/// One entry of a job's matrix.
pub struct ReadJob<'a> {
    pub name: &'a str,
    pub id: String,
    pub job: &'a Job,
    pub context: Context,
    /// The job's own, with the values of its matrix filled in.
    pub toolchain: IndexMap<String, String>,
    pub services: Vec<ServiceUse>,
    pub steps: Vec<ReadStep<'a>>,
    pub shape: Shape,
    /// The variables that CI's system sets.
    pub runner_env: IndexMap<String, serde_json::Value>,
    /// Other steps run `inside` it, so its own only prepare.
    pub hosts_steps: bool,
    /// A changed list of dependencies, because of which it installs its own packages.
    pub outdated: Option<String>,
}

#[derive(PartialEq)]
pub enum Shape {
    /// It does not concern this run.
    Idle(Gate),
    LeftToCi(String),
    /// Its known tools run in the working tree.
    Tools,
    /// Its steps run as they are written.
    Whole,
    /// By its id, an earlier job that runs the same steps in the same way.
    SameAs(String),
}

pub struct ReadStep<'a> {
    pub step: Cow<'a, Step>,
    /// Unique within its job.
    pub label: String,
    /// Its command, where that is known before anything runs.
    pub text: String,
    pub place: Place,
    pub kind: StepKind,
    pub mentions: Vec<Mention>,
    /// The stage that it names, else one that its tools or its name suggest.
    pub stage: Option<String>,
    /// It is an end-to-end suite, or part of one, and this pipeline runs none.
    pub waits_for_release: bool,
}

pub enum StepKind {
    Plain(Vec<Plain>),
    Whole,
    /// It is skipped and reported.
    Gap(Obstacle),
    /// It is skipped, and the team has agreed to that.
    Waived,
    /// It asks for system packages that this machine has.
    Done,
    Off,
}

impl ReadJob<'_> {
    pub fn is_ci(&self) -> bool {
        self.job.runner.is_some()
    }

    pub fn running_steps(&self) -> impl Iterator<Item = &ReadStep<'_>> {
        self.steps.iter().filter(|step| step.runs())
    }

    pub fn origin(&self) -> String {
        self.job.origin.clone().unwrap_or_default()
    }
}

impl ReadStep<'_> {
    pub fn runs(&self) -> bool {
        matches!(self.kind, StepKind::Plain(_) | StepKind::Whole)
    }

    pub fn parts(&self) -> &[Plain] {
        if let StepKind::Plain(parts) = &self.kind { parts } else { &[] }
    }

    pub fn calls_tools(&self) -> bool {
        self.parts().iter().any(|part| matches!(part, Plain::Tool(_)))
    }

    pub fn only_installs(&self) -> bool {
        let has_install = self.parts().iter().any(|part| matches!(part, Plain::Install));
        !self.calls_tools() && (has_install || only_installs(&self.mentions))
    }

    pub fn is_omitted(&self) -> bool {
        !self.parts().is_empty() && self.parts().iter().all(|part| matches!(part, Plain::Omitted))
    }

    /// Whether it only prints something, or sets a variable for later steps.
    pub fn only_prints(&self) -> bool {
        let is_idle = |one: &Mention| patterns::matches(&COMMANDS.idle, &one.words);
        self.step.origin.is_some() && !self.mentions.is_empty() && self.mentions.iter().all(is_idle)
    }

    /// Whether gate skips it although later steps may depend on it.
    pub fn leaves_gap(&self) -> bool {
        matches!(self.kind, StepKind::Waived | StepKind::Gap(Obstacle { may_prepare: true, .. }))
    }
}

pub struct JobReader<'a> {
    pub plan: &'a Plan,
    pub reader: &'a CommandReader<'a>,
}

impl<'a> JobReader<'a> {
    /// All but those with `like`, which need the others read first.
    pub fn all(&self, loaded: &Loaded) -> Result<Vec<ReadJob<'a>>, Diagnostics> {
        let mut all = Vec::new();
        for (name, job) in self.plan.pipeline.jobs.iter().filter(|(_, job)| job.like.is_empty()) {
            let entries =
                matrix::entries(&job.matrix).filter(|entries| entries.len() + all.len() <= MOST_STEPS);
            let too_many = format!("the run is over the limit of {MOST_STEPS} jobs");
            for entry in entries.ok_or_else(|| loaded.fault(&["jobs", name, "matrix"], too_many))? {
                all.extend(self.read(name, entry.id(name), job, entry.enter(&self.plan.context)));
            }
        }
        super::own_packages::assign(self.plan, &mut all);
        if self.plan.request.purpose == Purpose::Installing {
            // Once the change is merged the job is split again, and needs its tools in the working tree.
            let outdated = all.iter().filter(|read| read.outdated.is_some());
            let split =
                outdated.filter_map(|it| self.read(it.name, it.id.clone(), it.job, it.context.clone()));
            all.extend(split.collect::<Vec<_>>());
        }
        for read in all.iter_mut().filter(|read| read.is_ci() && read.shape == Shape::Whole) {
            drop_unused_installs(&mut read.steps);
        }
        Ok(self.without_repeats(all))
    }

    /// `None` for a job of CI that is none of gate's business.
    pub fn read<'j>(&self, name: &'j str, id: String, job: &'j Job, context: Context) -> Option<ReadJob<'j>> {
        let mut labels = HashSet::new();
        let divided = job.steps.iter().flat_map(|step| self.divide(job, step));
        let mut steps: Vec<ReadStep> =
            divided.map(|step| self.read_step(job, step, &context, &mut labels)).collect();
        let hosts_steps = job.runner.is_none() && self.plan.pipeline.hosts_steps(name);
        for read in steps.iter_mut().filter(|_| hosts_steps) {
            read.stage = read.step.stage.clone().or(job.stage.clone());
        }
        let filled = |template: &String| expr::text(template, &context).unwrap_or_else(|_| template.clone());
        let toolchain = job.toolchain.iter().map(|(tool, version)| (tool.clone(), filled(version))).collect();
        let runner = job.runner.as_ref().and_then(|name| self.plan.pipeline.runners.get(name));
        let runner_env = runner
            .iter()
            .flat_map(|it| &it.env)
            .map(|(name, value)| (name.clone(), value.as_str().into()))
            .collect();
        let mut services = Vec::new();
        for service in &job.services {
            let env = service.env.iter().map(|(name, value)| (name.clone(), filled(value))).collect();
            services.push(ServiceUse { image: filled(&service.image), env, ..service.0.clone() });
        }
        let mut read = ReadJob {
            name,
            id,
            job,
            context,
            toolchain,
            services,
            steps,
            shape: Shape::Whole,
            runner_env,
            hosts_steps,
            outdated: None,
        };
        let mentions = || read.steps.iter().flat_map(|step| &step.mentions);
        let starts_gate = mentions().any(|one| patterns::matches(&COMMANDS.own, &one.words));
        let lacks_checks = job.only_if_checks && !mentions().any(|one| self.is_check(one));
        if read.is_ci() && (starts_gate || lacks_checks) {
            return None;
        }
        read.shape = self.shape(&read);
        Some(read)
    }

    /// A job that only builds after a merge does so to publish the result.
    pub(super) fn is_check(&self, mention: &Mention) -> bool {
        let Some(call) = mention.call.as_ref().filter(|call| !call.is_lenient) else { return false };
        let stage = self.plan.pipeline.any_step(&call.tool).and_then(|step| step.stage.as_deref());
        self.plan.category(stage) != Some(Category::Build)
    }

    fn shape(&self, read: &ReadJob) -> Shape {
        let job = read.job;
        if let Some(gate) = self.closed_gate(read) {
            return Shape::Idle(gate);
        }
        if job.suite && !self.plan.is_on("all_suites") {
            return Shape::LeftToCi(SUITES_ELSEWHERE.into());
        }
        if let Some(reason) =
            job.left_to_ci.clone().or_else(|| self.missing_toolchain(read)).or_else(|| self.taken_port(read))
        {
            return Shape::LeftToCi(reason);
        }
        if read.is_ci() && job.sandbox.is_none() && job.services.is_empty() && is_only_tools(read) {
            return Shape::Tools;
        }
        Shape::Whole
    }

    fn closed_gate(&self, read: &ReadJob) -> Option<Gate> {
        let scope = &self.plan.scope;
        if self.plan.is_waived(read.name) {
            return Some(Gate::Skip(SkipKind::Disabled, "it is waived".into()));
        }
        if !Reads::of_condition(&read.job.when).waits_for_steps() {
            match judge_when(&read.job.when, &None, &read.context) {
                Gate::Open => {}
                // CI would pass over it for this change, which is not the same as having no check.
                Gate::Skip(SkipKind::NotApplicable, why) if read.is_ci() => {
                    return Some(Gate::Skip(SkipKind::OutOfScope, why));
                }
                closed => return Some(closed),
            }
        }
        let declaring = Origin::parse(&read.origin()).file;
        if read.job.files.is_empty() || scope.kind == ScopeKind::Full || scope.files.contains(&declaring) {
            return None;
        }
        match expr::words(&read.job.files, &read.context)
            .map_err(String::from)
            .and_then(|globs| Ok(Globs::new(&globs)?))
        {
            Ok(globs) if scope.files.iter().any(|file| globs.matches(file)) => None,
            Ok(_) => Some(Gate::Skip(SkipKind::OutOfScope, "no changed file concerns this job".into())),
            Err(mistake) => Some(Gate::Unverified(format!("`files` cannot be evaluated: {mistake}"))),
        }
    }

    fn missing_toolchain(&self, read: &ReadJob) -> Option<String> {
        let exact = &COMMANDS.exact_toolchains;
        let is_missing = |(tool, version): &(&String, &String)| {
            any_wildcard(exact, version)
                && toolchain::pick(tool, version, "", toolchain::Prefer::Own).note.is_some()
        };
        let (tool, version) = read.toolchain.iter().filter(|_| read.is_ci()).find(is_missing)?;
        Some(format!("it needs {tool} {version}, which is not installed"))
    }

    /// Without the supervisor, a job would reach whatever listens on its service's port.
    fn taken_port(&self, read: &ReadJob) -> Option<String> {
        if read.services.is_empty() || !read.is_ci() || crate::process::can_confine() {
            return None;
        }
        for wanted in &read.services {
            let Some(spec) = services::find(&self.plan.pipeline.services, wanted) else {
                return Some(format!(
                    "gate has no service for {}, and cannot keep the job from one of yours",
                    wanted.image
                ));
            };
            let port = wanted.port.unwrap_or(spec.port);
            if servers::is_taken(port) {
                return Some(format!(
                    "another program listens on port {port}, where it expects a server of its own"
                ));
            }
        }
        None
    }

    fn read_step<'j>(
        &self,
        job: &Job,
        step: Cow<'j, Step>,
        context: &Context,
        labels: &mut HashSet<String>,
    ) -> ReadStep<'j> {
        let written = step.run.as_deref().unwrap_or_default();
        let rendered = expr::render(written, Escape::Shell, context).ok();
        let dir = expr::text(step.dir.as_deref().or(job.dir.as_deref()).unwrap_or_default(), context).ok();
        let env = known_env(job, &step, context);
        let is_known = step.run.is_some() && rendered.is_some() && dir.is_some() && env.is_some();
        let text = rendered.unwrap_or_else(|| written.to_owned());
        let place = Place {
            origin: Origin::parse(step.origin.as_deref().or(job.origin.as_deref()).unwrap_or_default()),
            folder: self.plan.folder_of(&dir.unwrap_or_default()),
            env: env.unwrap_or_default(),
            packages: step.packages.to_vec(),
            scripts: Vec::new(),
        };
        let joined = self.joined(job, &step);
        let mentions = if joined.is_some() { self.reader.mentions(&text, &place) } else { Vec::new() };
        let label = unique(label_of(&step, &text), labels);
        let stage = step.stage.clone().or(job.stage.clone()).or_else(|| self.guess_stage(&step, &mentions));
        let is_suite = job.suite || job.runner.is_some() && self.is_suite(&mentions);
        let waits_for_release = is_suite && !self.plan.is_on("all_suites");
        let mut read =
            ReadStep { step, label, text, place, kind: StepKind::Whole, mentions, stage, waits_for_release };
        let parts =
            joined.filter(|_| is_known).and_then(|joined| self.reader.plain(&read.text, joined, &read.place));
        read.kind = self.kind(job, &read, parts, context);
        read
    }

    fn kind(&self, job: &Job, read: &ReadStep, parts: Option<Vec<Plain>>, context: &Context) -> StepKind {
        let step = &read.step;
        let is_late = Reads::of_condition(&step.when).waits_for_steps();
        let gate = if is_late { Gate::Later } else { judge_when(&step.when, &None, context) };
        if job.runner.is_some() && matches!(gate, Gate::Skip(..)) {
            return StepKind::Off;
        }
        if job.runner.is_some() && self.is_waived(step, &read.text) {
            return StepKind::Waived;
        }
        if let Some(reason) = step.left_to_ci.clone() {
            return StepKind::Gap(Obstacle { reason, may_prepare: true });
        }
        let has_commands = job.runner.is_some() && !read.mentions.is_empty();
        if has_commands && read.mentions.iter().all(Mention::asks_for_installed_packages) {
            return StepKind::Done;
        }
        if read.waits_for_release {
            return StepKind::Gap(Obstacle { reason: SUITES_ELSEWHERE.into(), may_prepare: false });
        }
        let obstacle = self.reader.obstacle(&read.mentions).filter(|_| job.runner.is_some());
        match (parts, obstacle) {
            (Some(parts), _) if gate == Gate::Open => StepKind::Plain(parts),
            (_, Some(obstacle)) => StepKind::Gap(obstacle),
            _ => StepKind::Whole,
        }
    }

    /// A waiver may give a step's name or its command.
    pub(super) fn is_waived(&self, step: &Step, command: &str) -> bool {
        self.plan.is_waived(command.trim())
            || step.name.as_ref().is_some_and(|name| self.plan.is_waived(name))
    }

    /// How a step's shell treats its lines. `None` for a program that is no shell, such as Python.
    pub(super) fn joined(&self, job: &Job, step: &Step) -> Option<Joined> {
        let shell = shell_of(self.plan, job, step);
        let Some(program) = shell.first() else { return Some(Joined::ByLines) };
        if !["bash", "sh"].contains(&paths::name(program)) {
            return None;
        }
        let stops =
            shell.iter().any(|flag| flag.starts_with('-') && !flag.starts_with("--") && flag.contains('e'));
        Some(if stops { Joined::ByLines } else { Joined::ByAnd })
    }

    /// Whether all the tests that a command mentions are end-to-end suites.
    fn is_suite(&self, mentions: &[Mention]) -> bool {
        let pipeline = &self.plan.pipeline;
        let is_suite = |one: &Mention| {
            let tool = one.call.as_ref().and_then(|call| pipeline.any_step(&call.tool));
            tool.is_some_and(|step| step.suite)
                || one.place.scripts.iter().any(|(_, name)| patterns::is_suite_name(name))
        };
        let mut commands =
            mentions.iter().filter(|one| one.call.is_some() || one.is_opaque(&pipeline.declared));
        mentions.iter().any(is_suite) && commands.all(is_suite)
    }

    /// Tests outweigh the rest, since it matters most whether they ran.
    pub(super) fn guess_stage(&self, step: &Step, mentions: &[Mention]) -> Option<String> {
        let (pipeline, mut stages) = (&self.plan.pipeline, Vec::new());
        let lists = &pipeline.declared;
        for one in mentions {
            stages.extend(one.call.as_ref().and_then(|call| pipeline.any_step(&call.tool)?.stage.as_deref()));
        }
        let opaque = || mentions.iter().filter(|one| one.is_opaque(lists));
        for one in opaque() {
            let scripts = one.place.scripts.iter().map(|(_, name)| name.as_str());
            let words = one.words.iter().filter(|word| !word.is_flag()).map(|word| paths::name(&word.text));
            stages.extend(scripts.chain(words).find_map(|name| patterns::stage_of_name(name, lists)));
        }
        if stages.is_empty() && opaque().next().is_some() {
            stages.extend(step.name.as_ref().and_then(|name| patterns::stage_of_name(name, lists)));
        }
        stages.retain(|stage| pipeline.stages.contains_key(*stage));
        let tests = stages.iter().find(|stage| self.plan.runs_tests(Some(stage)));
        tests.or(stages.last()).map(|stage| (*stage).to_owned())
    }

    /// The services of a job that gate has no server for.
    pub fn unknown_services(&self, job: &ReadJob) -> Vec<String> {
        let known = &self.plan.pipeline.services;
        let unknown = job.services.iter().filter(|service| services::find(known, service).is_none());
        unknown.map(|service| service.image.clone()).collect()
    }
}

/// Turns off the install of a tool such as an uploader, if only skipped steps follow.
fn drop_unused_installs(steps: &mut [ReadStep]) {
    let mut precedes_gap = false;
    for step in steps.iter_mut().rev() {
        let mut installs = step.mentions.iter().filter(|one| one.installs());
        let is_unused = precedes_gap && step.only_installs() && installs.all(Mention::installs_only_helpers);
        match step.kind {
            StepKind::Gap(_) | StepKind::Waived => precedes_gap = true,
            StepKind::Off => {}
            _ if is_unused => step.kind = StepKind::Off,
            _ => return,
        }
    }
}

/// Whether some commands install packages, and otherwise only prepare for that.
pub fn only_installs(mentions: &[Mention]) -> bool {
    let prepares = |one: &Mention| {
        [&COMMANDS.idle, &COMMANDS.beside_installs].iter().any(|list| patterns::matches(list, &one.words))
    };
    mentions.iter().any(Mention::installs)
        && mentions.iter().all(|one| one.is_launcher || one.installs() || prepares(one))
}

pub fn shell_of<'p>(plan: &'p Plan, job: &Job, step: &'p Step) -> &'p [String] {
    match job.runner.as_ref().and_then(|name| plan.pipeline.runners.get(name)) {
        Some(runner) if step.shell.is_empty() => &runner.shell,
        _ => &step.shell,
    }
}

/// Whether a job has only installs and known tools, with no gap that those tools may depend on.
fn is_only_tools(read: &ReadJob) -> bool {
    if Reads::of_condition(&read.job.when).waits_for_steps() {
        return false;
    }
    let (mut has_gap, mut has_advice) = (false, false);
    for step in &read.steps {
        // Whether a job runs in the sandbox must not depend on the machine's packages.
        has_gap |= step.leaves_gap() || matches!(step.kind, StepKind::Done);
        has_advice |= step.step.advisory && step.calls_tools();
        // A step that may fail can be judged by a later one that gate cannot run.
        if matches!(step.kind, StepKind::Whole) || has_gap && (step.calls_tools() || has_advice) {
            return false;
        }
    }
    true
}

/// The variables for a tool in the working tree. `None` if one depends on an earlier step or on the sandbox.
fn known_env(job: &Job, step: &Step, context: &Context) -> Option<IndexMap<String, String>> {
    let mut env = IndexMap::new();
    for (name, value) in job.env.iter().chain(&step.env) {
        if any_wildcard(&COMMANDS.idle_variables, name) || any_wildcard(&COMMANDS.install_variables, name) {
            continue;
        }
        let template = crate::text::of_value(value);
        env.insert(name.clone(), expr::text(&template, context).ok()?);
    }
    Some(env)
}
