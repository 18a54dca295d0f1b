//! Runs a plan: a state machine decides, and one loop turns its actions into work.

mod always;
mod early;
mod ledger;
mod machine;
#[cfg(test)]
mod properties;
mod services;
mod urgency;

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::JoinSet;

pub use urgency::Durations;

use ledger::Ledger;
use machine::{Action, Cause, Demand, Machine, TaskId};

use crate::expr::{self, Context, Value};
use crate::os::Interrupts;
use crate::pipeline::dag::Node;
use crate::pipeline::{MOST_STEPS, Mode};
use crate::plan::{Gate, Plan, judge_when};
use crate::process::Stop;
use crate::record::{Outcome, SkipKind, Status};
use crate::step::{Done, Job, Runner};
use crate::verdict::Finished;

/// Why a `for_each` step has no instances.
#[derive(Debug, thiserror::Error)]
enum NoInstances {
    #[error(transparent)]
    Expression(#[from] expr::ExprError),
    #[error("it must give a list; `| lines` and `| from_json` make one of a command's output")]
    NoList,
    #[error("the run would be over the limit of {MOST_STEPS} instances")]
    TooMany,
    #[error("`concurrency` must be a whole number from 1")]
    Concurrency,
}

struct Driver<'a> {
    runner: &'a Arc<Runner>,
    plan: &'a Plan,
    machine: Machine,
    ledger: Ledger<'a>,
    /// Tasks that have been opened as steps and have not ended.
    jobs: HashMap<TaskId, Job>,
    /// The resource by which an instance keeps to its step's `concurrency`.
    limits: HashMap<TaskId, (String, usize)>,
    /// The item of each instance that has not ended, in short.
    items: HashMap<TaskId, String>,
    /// Why nothing new starts.
    halted: Option<String>,
    services: services::Services,
    early: early::Early,
    always: always::Always,
    urgencies: Vec<u64>,
}

pub async fn run(
    runner: &Arc<Runner>,
    jobs: usize,
    durations: &Durations,
    signals: &mut Interrupts,
) -> Finished {
    let plan = &*runner.plan;
    let machine = Machine::new(&plan.dag.graph, jobs);
    let mut driver = Driver {
        runner,
        plan,
        machine,
        ledger: Ledger::new(plan),
        jobs: HashMap::new(),
        limits: HashMap::new(),
        items: HashMap::new(),
        halted: None,
        services: services::Services::new(plan),
        early: early::Early::new(plan),
        always: always::Always::new(),
        urgencies: durations.urgencies(plan),
    };
    let mut running: JoinSet<Done> = JoinSet::new();
    let mut tasks = HashMap::new();
    let mut interrupted = None;
    let (announce, mut ready) = mpsc::unbounded_channel();
    loop {
        while let Some(action) = driver.machine.next_action() {
            if let Some((task, job)) = driver.act(action) {
                tasks.insert(running.spawn(job.run()).id(), task);
            }
        }
        for (task, release) in std::mem::take(&mut driver.services.due) {
            let (job, announce) = (driver.jobs[&task].clone(), announce.clone());
            tasks.insert(
                running.spawn(job.serve(release, move |outcome| _ = announce.send((task, outcome)))).id(),
                task,
            );
        }
        driver.speculate();
        tokio::select! {
            biased;
            Some(ended) = driver.early.running.join_next() => drop(ended.map(|unit| driver.finish_early(unit))),
            Some((task, outcome)) = ready.recv() => driver.service_ready(task, outcome),
            exit = signals.next() => {
                runner.stop.send_replace(if interrupted.is_some() { Stop::Now } else { Stop::Politely });
                driver.early.stop_all(*runner.stop.borrow());
                if interrupted.is_some() {
                    driver.always.stop_now();
                }
                interrupted.get_or_insert(exit);
                driver.halt("the run was interrupted".into());
            }
            ended = running.join_next_with_id(), if !running.is_empty() || driver.early.running.is_empty() => match ended {
                Some(Ok((id, done))) => {
                    driver.ledger.keep_parts(done.parts);
                    driver.end(tasks[&id], done.outcome);
                }
                Some(Err(fault)) => {
                    let outcome = driver.jobs[&tasks[&fault.id()]].blank().unverified(format!("gate failed while running it: {fault}"));
                    driver.end(tasks[&fault.id()], outcome);
                }
                None => {
                    runner.groups.close().await;
                    return driver.ledger.close(interrupted);
                }
            }
        }
    }
}

/// An item as a report names it: a table by its `name` or `id`, if it has one.
fn in_short(item: &serde_json::Value) -> String {
    let name = item.get("name").or(item.get("id")).unwrap_or(item);
    let text = crate::text::of_value(name);
    // Masked first, since a secret that has been cut is no longer recognised.
    crate::text::clip(&crate::record::redact::mask(&text), 60)
}

impl Driver<'_> {
    fn node(&self, task: TaskId) -> Option<Node> {
        self.plan.dag.graph.node_weight(petgraph::graph::NodeIndex::new(task.0)).copied()
    }

    /// Carries out an action, and gives the job if it is to start one.
    fn act(&mut self, action: Action) -> Option<(TaskId, Job)> {
        match action {
            Action::Start(task) => {
                let job = self.jobs[&task].clone();
                self.always.note_start(job.unit);
                self.runner.observer.started(&job.id);
                return Some((task, job));
            }
            Action::Open(task) => match self.node(task) {
                Some(Node::Step(unit)) => self.open_step(task, unit),
                Some(Node::Start(stage)) => self.open_stage(task, stage),
                Some(Node::End(stage)) => self.machine.finish(task, self.ledger.stage_blocks(stage)),
                Some(Node::Join) => self.machine.finish(task, false),
                None => self.dispatch(task),
            },
            Action::Gather(task) => {
                let outcome = self.ledger.gather(task, self.jobs[&task].blank());
                self.end(task, outcome);
            }
            Action::Skip(task, _) if self.runs_anyway(task) => self.revive(task),
            Action::Skip(task, cause) => self.skip(task, cause),
        }
        None
    }

    /// Starts commands before their turn while a slot is idle.
    fn speculate(&mut self) {
        while self.machine.is_idle() {
            let is_open = |unit: usize| self.jobs.contains_key(&TaskId(unit));
            let Some(unit) = self.early.next(self.plan, &self.ledger, is_open) else { return };
            self.early.start(self.job(TaskId(unit), unit));
            self.machine.lend_slot(true);
        }
    }

    /// Hands back the slot of a command that started early, when it ends or its turn comes. Says whether it had one.
    fn finish_early(&mut self, unit: usize) -> bool {
        let had_slot = self.early.adopt(unit);
        if had_slot {
            self.machine.lend_slot(false);
        }
        had_slot
    }

    fn halt(&mut self, why: String) {
        self.halted.get_or_insert(why);
        self.machine.halt();
        self.early.cancel();
    }

    fn end(&mut self, task: TaskId, mut outcome: Outcome) {
        outcome.step.item = self.items.remove(&task).filter(|_| outcome.step.status > Status::Passed);
        self.runner.observer.finished(&outcome);
        self.jobs.remove(&task);
        if let Some(Node::Step(unit)) = self.node(task) {
            self.runner.groups.end(self.runner, unit, &outcome);
        }
        if !self.services.is_armed(task) {
            self.machine.finish(task, outcome.blocks());
        }
        if outcome.step.status == Status::Failed && self.plan.pipeline.mode == Mode::FailFast {
            self.halt(format!("{} failed", outcome.step.id));
        }
        self.ledger.record(task, outcome);
        self.update_services(task);
    }

    fn skip(&mut self, task: TaskId, cause: Cause) {
        let why = match cause {
            Cause::Needs(earlier) => self.ledger.why_blocked(earlier),
            Cause::Halted => self.halted.clone().unwrap_or_default(),
        };
        let outcome = match self.node(task) {
            Some(Node::Step(index))
                if cause == Cause::Halted
                    && !self.ledger.is_stage_skipped(index)
                    && self.take_given(task, index) =>
            {
                return;
            }
            Some(Node::Step(index)) => {
                let unit = &self.plan.units[index];
                // What a step did write for another stage is not lost by a halt that came after it.
                let part = self.ledger.take_part(unit).filter(|_| cause == Cause::Halted);
                unit.stopped_by(&unit.gate)
                    .or(part)
                    .unwrap_or_else(|| unit.blank().skip(SkipKind::Upstream, why))
            }
            None => self.jobs[&task].blank().skip(SkipKind::Upstream, why),
            Some(node) => {
                if let Node::Start(stage) = node {
                    self.ledger.skip_stage(stage, why);
                }
                return self.machine.finish(task, true);
            }
        };
        self.end(task, outcome);
    }

    fn open_stage(&mut self, task: TaskId, index: usize) {
        if self.ledger.stages[index] == Gate::Later {
            let stage = &self.plan.pipeline.stages[index];
            self.ledger.stages[index] = judge_when(
                &stage.when,
                &stage.skip_reason,
                &self.ledger.before(task, None, &self.plan.context),
            );
        }
        self.machine.finish(task, false);
    }

    fn job(&self, task: TaskId, index: usize) -> Job {
        let unit = &self.plan.units[index];
        let selection = ["files", "whole", "related", "nested"]
            .iter()
            .any(|name| unit.reads.has(name))
            .then(|| unit.selection.names(unit.folder()));
        let mut context =
            unit.context.with(selection.into_iter().flatten()).sized_for(unit.selection.files.len());
        if unit.reads.results() {
            let outs = self.runner.folder.path.join("out");
            context = context.with([(expr::results::OUT_FOLDERS, outs.to_string_lossy().into())]);
            context = self.ledger.before(task, Some(&unit.reads), &context);
        }
        let job = Job::new(self.runner, index, unit.id.clone(), context);
        if unit.step.always { Job { stop: self.always.stop_signal(), ..job } } else { job }
    }

    /// In a merge, ends a step as its shard did. A service starts again for whatever needs it here.
    fn take_given(&mut self, task: TaskId, index: usize) -> bool {
        let (plan, unit) = (self.plan, &self.plan.units[index]);
        let Some(outcome) = plan
            .given
            .get(&unit.id)
            .filter(|given| unit.gate.may_run() && (unit.step.service.is_none() || given.blocks()))
        else {
            return false;
        };
        self.ledger.adopt(
            task,
            (0..outcome.step.instances)
                .filter_map(|at| plan.given.get(&format!("{}[{at}]", unit.id)).cloned())
                .collect(),
        );
        self.end(task, outcome.clone());
        true
    }

    /// Whether a step's stage lets it run.
    fn stage_gate(&self, task: TaskId, index: usize) -> Gate {
        let (plan, unit) = (self.plan, &self.plan.units[index]);
        let stage = unit.stage.as_ref().and_then(|name| plan.pipeline.stages.get_full(name));
        let Some((at, _, stage)) = stage.filter(|_| !unit.is_early) else { return Gate::Open };
        match &self.ledger.stages[at] {
            // The stage never opened, so its `when` has not been judged.
            Gate::Skip(SkipKind::Upstream, _) if unit.step.always => {
                judge_when(&stage.when, &stage.skip_reason, &self.ledger.before(task, None, &plan.context))
            }
            gate => gate.clone(),
        }
    }

    fn open_step(&mut self, task: TaskId, index: usize) {
        let unit = &self.plan.units[index];
        let of_stage = self.stage_gate(task, index);
        if let Some(outcome) = unit.stopped_by(&unit.gate).or_else(|| unit.stopped_by(&of_stage)) {
            return self.end(task, outcome);
        }
        if self.take_given(task, index) {
            return;
        } else if let Some(whole) = unit.part_of {
            let outcome =
                self.ledger.take_part(unit).unwrap_or_else(|| self.ledger.like(TaskId(whole), unit));
            return self.end(task, outcome);
        }
        let job = self.job(task, index);
        let context = job.context.clone();
        self.jobs.insert(task, job);
        match &unit.step.for_each {
            None => self.dispatch(task),
            Some(list) => {
                if let Err(mistake) = self.expand(task, list, &context) {
                    // A `when` that needs no item may be what guards the list.
                    let gate = Some(judge_when(&unit.step.when, &unit.step.skip_reason, &context))
                        .filter(|gate| matches!(gate, Gate::Skip(..)));
                    let outcome =
                        unit.stopped_by(&gate.unwrap_or(Gate::Unverified(format!(
                            "`for_each` cannot be evaluated: {mistake}"
                        ))));
                    self.end(task, outcome.unwrap_or_default());
                }
            }
        }
    }

    fn expand(
        &mut self,
        task: TaskId,
        list: &serde_json::Value,
        context: &Context,
    ) -> Result<(), NoInstances> {
        let parent = self.jobs[&task].clone();
        let serde_json::Value::Array(items) = expr::to_json(&expr::compute(list, context)?)? else {
            return Err(NoInstances::NoList);
        };
        if self.ledger.len() + items.len() > self.plan.dag.graph.node_count() + MOST_STEPS {
            return Err(NoInstances::TooMany);
        }
        let limit = self.plan.units[parent.unit]
            .step
            .concurrency
            .as_ref()
            .map(|data| expr::compute(data, context))
            .transpose()?;
        let limit = limit
            .map(|limit| limit.as_usize().filter(|limit| *limit > 0).ok_or(NoInstances::Concurrency))
            .transpose()?;
        let instances = self.machine.expand(task, items.len());
        for (index, (instance, item)) in instances.iter().zip(&items).enumerate() {
            let context = context.with([("item", expr::value_of(item)), ("index", Value::from(index))]);
            self.jobs
                .insert(*instance, Job { id: format!("{}[{index}]", parent.id), context, ..parent.clone() });
            self.items.insert(*instance, in_short(item));
            self.limits.extend(limit.map(|limit| (*instance, (format!("\0{}", parent.id), limit))));
        }
        self.ledger.expanded(task, instances.into_iter().zip(items).collect());
        Ok(())
    }

    /// Judges a late `when`, then computes the step or queues it.
    fn dispatch(&mut self, task: TaskId) {
        let job = &self.jobs[&task];
        let unit = &self.plan.units[job.unit];
        let gate = if unit.gate == Gate::Later {
            judge_when(&unit.step.when, &unit.step.skip_reason, &job.context)
        } else {
            Gate::Open
        };
        if let Some(mut outcome) =
            unit.stopped_by(&gate).or_else(|| unit.step.value.as_ref().map(|data| job.compute(data)))
        {
            outcome.step.id.clone_from(&job.id);
            return self.end(task, outcome);
        }
        if unit.step.service.is_some() { self.arm(task) } else { self.proceed(task) }
    }

    fn queue(&mut self, task: TaskId) {
        let unit = &self.plan.units[self.jobs[&task].unit];
        let locks: indexmap::IndexSet<&String> = unit.locks.iter().collect();
        let index = self.jobs[&task].unit;
        let urgency = if self.finish_early(index) { u64::MAX } else { self.urgencies[index] };
        let remote = unit.step.ask.is_some() && !unit.step.exclusive;
        let at_once = || {
            crate::step::ask::limit(&self.plan.pipeline.asking.concurrency, &self.plan.context)
                .unwrap_or(1)
                .max(1)
        };
        let models = unit.step.ask.as_ref().map(|_| ("\0".to_owned(), at_once() as usize));
        let resources = locks
            .into_iter()
            .map(|lock| (lock.clone(), 1))
            .chain(self.limits.get(&task).cloned())
            .chain(models)
            .collect();
        self.machine.queue(task, Demand { resources, exclusive: unit.step.exclusive, remote, urgency });
    }
}
