//! The units of a job that runs whole: one for each step, in order.

use std::sync::Arc;

use super::maker::Maker;
use crate::pipeline::{Caching, Condition, Diagnostics, Many, Step};
use crate::plan::check::{LOCK_FILE, steps_for};
use crate::plan::gather::{enforcement_of, frozen_installs};
use crate::plan::groups::JobStep;
use crate::plan::jobs::{ReadJob, ReadStep, Shape, StepKind, shell_of};
use crate::plan::unit::with_shared_env;
use crate::plan::{Gate, Supply, Unit, compose};
use crate::record::{Category, SkipKind};
use crate::sandbox::services;
use crate::shapes::Short;
use crate::text::any_wildcard;
use crate::tools::{COMMANDS, Call, Mention};

impl Maker<'_> {
    /// `index` is the job's place among those that were read.
    pub(super) fn job_units(
        &self,
        index: usize,
        jobs: &[ReadJob],
        units: &mut Vec<Unit>,
    ) -> Result<(), Diagnostics> {
        let job = &jobs[index];
        match &job.shape {
            Shape::Whole => {}
            Shape::Idle(gate) => {
                let step = Arc::new(Step { run: Some(String::new()), ..Step::default() });
                let mut unit = Unit::idle(self.plan, job.name, job.id.clone(), &step, None, gate.clone());
                unit.origin.clone_from(&job.job.origin);
                unit.absent = job.hosts_steps && matches!(gate, Gate::Skip(..));
                units.push(unit);
                return Ok(());
            }
            Shape::Tools | Shape::LeftToCi(_) | Shape::SameAs(_) => return Ok(()),
        }
        let known = &self.plan.pipeline.services;
        let lacks_service = job.services.iter().any(|service| services::find(known, service).is_none());
        let has_substitute = job.is_ci()
            && job.services.iter().any(|service| {
                services::find(known, service).is_some_and(|spec| services::is_substituted(spec, service))
            });
        let lacks_files = !job.job.receives.iter().all(|name| gives_same_files(jobs, name));
        // Where gate cannot confine, this is most likely not the system that the job was written for.
        let mut follows_gap = job.is_ci() && (lacks_service || lacks_files || !crate::process::can_confine());
        let test_steps = job.steps.iter().filter(|step| self.plan.runs_tests(step.stage.as_deref())).count();
        for (position, step) in job.steps.iter().enumerate() {
            follows_gap |= step.leaves_gap();
            if !step.runs() || job.is_ci() && step.is_omitted() {
                continue;
            }
            let composed = with_shared_env(&self.plan.pipeline, Arc::new(self.job_step(job, step)));
            let id = format!("{}:{}", job.id, step.label);
            let mut unit = Unit::idle(self.plan, job.name, id, &composed, None, Gate::Open);
            let installs = (job.is_ci() || job.hosts_steps) && step.only_installs();
            let frozen = step.mentions.iter().flat_map(|one| frozen_installs(self.plan, one));
            let lock_files: Vec<String> = frozen.map(|(manager, _)| manager.to_owned()).collect();
            let may_use_server =
                !matches!(self.plan.category(step.stage.as_deref()), Some(Category::Lint | Category::Type));
            unit.in_job = Some(JobStep {
                job: index,
                job_id: job.id.clone(),
                name: step.step.name.clone(),
                own_env: step.step.env.keys().cloned().collect(),
                follows_gap: (follows_gap || has_substitute && may_use_server) && !job.hosts_steps,
                precedes_gap: job.steps[position + 1..].iter().any(ReadStep::leaves_gap),
                calls: step.mentions.iter().filter_map(|one| one.call.clone()).collect(),
                is_plain: matches!(step.kind, StepKind::Plain(_)),
                only_installs: step.only_installs(),
                excuses_failed_install: installs,
                is_asked_for: self.is_asked_for(step, !lock_files.is_empty()),
                lock_files,
            });
            unit.context = job.context.clone();
            unit.origin = step.step.origin.clone().or(job.job.origin.clone());
            unit.supply = self.supply_for(&step.mentions, &step.step.packages);
            unit.exit_decides = step.step.parse.is_empty();
            let is_allowed = step.mentions.iter().flat_map(|one| &one.call).any(Call::allows_no_tests);
            unit.may_be_empty = unit.exit_decides
                && (test_steps > 1 || is_allowed || !self.plan.runs_tests(step.stage.as_deref()));
            unit.is_early = true;
            unit.enforce(enforcement_of(job, step));
            unit.resolve(self.loaded, self.plan)?;
            units.push(unit);
        }
        Ok(())
    }

    /// A frozen install stands for the step `lock-file`.
    fn is_asked_for(&self, read: &ReadStep, checks_lock: bool) -> bool {
        let (pipeline, owners) = (&self.plan.pipeline, self.decider.owners);
        self.plan.request.only.iter().any(|wanted| {
            let mut steps = read.mentions.iter().flat_map(|one| steps_for(pipeline, owners, one));
            checks_lock && wanted == LOCK_FILE
                || steps.any(|(name, step)| name == wanted || step.stage.as_ref() == Some(wanted))
        })
    }

    /// A job's step with what it inherits from the job.
    fn job_step(&self, job: &ReadJob, read: &ReadStep) -> Step {
        let spec = job.job;
        let mut step = self.with_kinds_resolved(read.step.clone().into_owned(), "");
        step.env = job.runner_env.clone();
        step.env.extend(spec.env.clone());
        step.env.extend(read.step.env.clone());
        if job.is_ci() {
            step.env.retain(|name, _| !any_wildcard(&COMMANDS.idle_variables, name));
        }
        step.shell = shell_of(self.plan, spec, &read.step).to_vec();
        step.dir = step.dir.or(spec.dir.clone());
        step.timeout = step.timeout.or(spec.timeout.clone());
        step.stage = read.stage.clone().filter(|stage| self.plan.is_live(Some(stage)));
        step.sandbox = Some(spec.sandbox != Some(false));
        step.suite = spec.suite;
        step.advisory = false;
        step.when = both(spec.when.as_ref().filter(|_| self.is_late(spec)), step.when);
        if step.run.is_some() && step.parse.is_empty() {
            step.parse = Many(vec![Short("auto".to_owned().into())]);
        }
        if job.is_ci() {
            step.cache.get_or_insert(Caching::Switch(true));
        }
        if read.only_installs() || read.only_prints() || job.hosts_steps && step.stage.is_none() {
            step.check.get_or_insert(false);
        }
        if self.plan.runs_tests(step.stage.as_deref())
            && step.run.is_some()
            && !spec.suite
            && read.step.parse.is_empty()
        {
            compose::expect_coverage(&mut step, self.plan);
        }
        step
    }

    fn is_late(&self, job: &crate::pipeline::Job) -> bool {
        crate::plan::Reads::of_condition(&job.when).waits_for_steps()
    }

    /// The tool that an action or a hook's manager would have installed for a command.
    pub(super) fn supply_for(&self, mentions: &[Mention], packages: &[String]) -> Option<Supply> {
        let program = &mentions.first().filter(|_| !packages.is_empty())?.words[0].text;
        if let Some(supply) = Supply::of_packages(self.plan, program, packages) {
            return Some(supply);
        }
        let call = mentions.iter().find_map(|one| one.call.as_ref())?;
        let pipeline = &self.plan.pipeline;
        Some(Supply::of(
            self.plan,
            pipeline.any_step(&call.tool)?,
            pipeline.tool(&call.tool)?,
            None,
            packages,
        ))
    }
}

/// Whether a job's artifacts are as in CI: gate runs all of it, or CI would run none of it either.
fn gives_same_files(jobs: &[ReadJob], name: &str) -> bool {
    jobs.iter().find(|job| job.name == name).is_some_and(|job| match job.shape {
        Shape::Whole => !job.steps.iter().any(ReadStep::leaves_gap),
        Shape::Idle(Gate::Skip(SkipKind::OutOfScope, _)) => true,
        _ => false,
    })
}

/// A condition that holds where a job's and its step's both do.
fn both(of_job: Option<&Condition>, of_step: Option<Condition>) -> Option<Condition> {
    match (of_job.and_then(Condition::source), of_step) {
        (Some(job), Some(Condition::Expression(step))) => {
            Some(Condition::Expression(format!("({job}) and ({step})")))
        }
        (Some(job), None | Some(Condition::Fixed(true))) => Some(Condition::Expression(job.to_owned())),
        (_, of_step) => of_step,
    }
}
