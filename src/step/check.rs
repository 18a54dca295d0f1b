//! Runs a `uses` step, or other work that needs a thread of its own.

use super::attempt::Reading;
use super::job::Job;
use super::setup::Setup;
use super::{debt, derive, label, memory};
use crate::checks::{self, Measured};
use crate::expr::{self, Context};
use crate::host::Host;
use crate::plan::Gate;
use crate::record::{Outcome, ScopeKind, SkipKind, Status};
use crate::repo::Change;
use crate::unverified::Unverified;

pub(super) struct Hosted<F> {
    /// Stands for the command in the record.
    pub name: String,
    pub work: F,
}

pub(super) trait Work:
    FnOnce(&Host, &Context) -> Result<Measured, Unverified> + Send + 'static
{
}
impl<F: FnOnce(&Host, &Context) -> Result<Measured, Unverified> + Send + 'static> Work for F {}

async fn measure(
    job: &Job,
    hosted: Hosted<impl Work>,
    outcome: &mut Outcome,
) -> Result<(Measured, Context), Unverified> {
    let (unit, plan) = (job.unit(), job.runner.plan.clone());
    let setup = Setup::complete(job).await?;
    job.keep_originals();
    outcome.step.command = Some(hosted.name);
    let (observer, id) = (job.runner.observer.clone(), job.id.clone());
    let host = Host {
        memory: memory::of(job, &setup),
        progress: Box::new(move |said| observer.progressed(&id, said)),
        repo: job.opened().and_then(super::group::run::Opened::repo).unwrap_or_else(|| plan.repo.clone()),
        folder: setup.folder,
        selected: (!unit.step.files.is_empty()).then(|| unit.selection.files.clone()),
        nested: unit.selection.nested.clone(),
        formats: plan.pipeline.formats.clone(),
        imports: plan.pipeline.imports.clone(),
        carrying: plan.pipeline.checkout.clone(),
        sandbox: plan.pipeline.sandbox.clone(),
        tool_folders: plan.pipeline.tool_folders().into_iter().map(str::to_owned).collect(),
        paths: plan.pipeline.paths.clone(),
        launch: setup.launch,
        out: setup.out,
        log: setup.log.clone(),
        echo: job.echo(),
        served: job.runner.served.ports(),
        limit: unit.timeout.map(|timeout| (tokio::time::Instant::now() + timeout, job.timed_out())),
        stop: job.stop.clone(),
        runtime: tokio::runtime::Handle::current(),
        declarations: Box::new({
            let plan = plan.clone();
            move |change| plan.declarations(change)
        }),
        change: Box::new(move |from_base| match plan.scope.kind {
            ScopeKind::Full if !from_base => {
                Ok(Change { files: plan.repo.files()?.to_vec(), ..Change::default() })
            }
            _ => plan.change().cloned(),
        }),
    };
    let context = setup.context.clone();
    let measured = tokio::task::spawn_blocking(move || (hosted.work)(&host, &context)).await;
    job.forget_files();
    outcome.step.log = Some(if setup.log.exists() { setup.shown_log } else { job.runner.folder.empty_log() });
    Ok((measured.map_err(|error| format!("gate failed while running it: {error}"))??, setup.context))
}

pub(super) async fn run(job: &Job) -> Outcome {
    let step = job.unit().step.clone();
    let name = format!("uses {}", step.uses.as_deref().unwrap_or_default());
    let work = move |host: &Host, context: &Context| {
        let check = step.uses.as_deref().and_then(checks::find).ok_or("the step has no action")?;
        let options = expr::fill(&check.over_defaults(&step.with), context);
        (check.run)(options.map_err(|mistake| format!("`with` cannot be evaluated: {mistake}"))?, host)
    };
    hosted(job, Hosted { name, work }).await
}

pub(super) async fn hosted(job: &Job, hosted: Hosted<impl Work>) -> Outcome {
    let mut outcome = job.blank();
    let mut skipped = None;
    match measure(job, hosted, &mut outcome).await {
        Ok((measured, context)) => {
            Reading { parsed: measured.found, ..Reading::default() }.fill(&mut outcome);
            let has_nothing = measured.unverified.is_some() && measured.output.is_null();
            (outcome.step.output, skipped, outcome.notes) =
                (measured.output, measured.skipped, measured.notes);
            measured.unverified.into_iter().for_each(|unverified| unverified.mark(&mut outcome));
            if skipped.is_none() && !has_nothing {
                derive::apply(job, &context, &mut outcome);
            }
        }
        Err(unverified) => unverified.mark(&mut outcome),
    }
    label::apply(job, &mut outcome);
    debt::mark(job, &mut outcome).await;
    job.weigh(&mut outcome.findings);
    super::group::blame_service(job, &mut outcome);
    let outcome = job.conclude(outcome);
    let Some(why) = skipped.filter(|_| outcome.step.status == Status::Passed) else { return outcome };
    let mut outcome = outcome;
    // What is no check has nothing to say when it finds nothing.
    if !outcome.step.check {
        (outcome.step.quiet, outcome.step.command) = (true, None);
    }
    // Where only part of the tree was looked at, the check still applies to the rest.
    let kind = if job.unit().selection.whole { SkipKind::NotApplicable } else { SkipKind::OutOfScope };
    match Gate::Skip(kind, why).unless_required(&job.unit().step.required, &job.context) {
        Gate::Skip(kind, why) => outcome.skip(kind, why),
        Gate::Unverified(why) => outcome.unverified(why),
        _ => outcome,
    }
}
