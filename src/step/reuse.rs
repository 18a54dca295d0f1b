//! Reuses what a step found before, when nothing that it depends on has changed.
//!
//! What is kept is what the tool said, before any severity or rule, so it is judged anew each time.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Job;
use super::check::{self, Hosted};
use super::command::{self, Attempt, Invocation};
use super::inputs::{self, Inputs, Known, ROOT};
use super::setup::Setup;
use crate::cache::{Cache, Key, LARGEST_ENTRY};
use crate::checks::Measured;
use crate::expr::{self, Escape};
use crate::host::Host;
use crate::pipeline::Caching;
use crate::plan::{Plan, Unit};
use crate::process::Launch;
use crate::record::{Outcome, Status, store};
use crate::repo::paths;
use crate::{os, text};

/// Of a longer log, the end is kept.
const LOG_BYTES: u64 = text::MIB;

/// Stands for the step's own folder, which is another in each run.
const OUT: &str = "/gate-out";

pub struct Reuse {
    pub cache: Cache,
    pub known: Known,
    /// In a watch: names it. Every step then reuses its results, within that watch alone.
    watch: Option<String>,
}

/// The first part of an entry. The log follows, and then each output.
#[derive(Serialize, Deserialize)]
struct Entry<T> {
    result: T,
    /// Each from the step's folder, with whether it is executable.
    outputs: Vec<(String, bool)>,
}

/// A step that has been looked up.
pub struct Ticket {
    setup: Setup,
    asked: String,
    inputs: Inputs,
}

impl Reuse {
    pub fn open(plan: &Plan) -> Option<Self> {
        let watch = std::env::var("GATE_WATCH").ok();
        let is_used = !plan.request.no_cache
            && (watch.is_some()
                || plan.units.iter().any(|unit| {
                    (Caching::is_on(&unit.step.cache) || unit.step.ask.is_some()) && unit.gate.may_run()
                }));
        Some(Self {
            cache: is_used.then(|| Cache::open(plan.request.cache_read_only))?.ok()?,
            known: Known::default(),
            watch,
        })
    }

    fn inputs(&self, plan: &Plan, unit: usize, setup: &Setup, asked: &str) -> Result<Inputs, String> {
        let mut inputs = inputs::of(plan, &self.known, unit, &setup.context, &setup.launch, asked)
            .map_err(|why| why.to_string())?;
        self.watch
            .iter()
            .filter(|_| plan.units[unit].step.cache.is_none())
            .for_each(|watch| inputs.key.add("the watch", watch));
        Ok(inputs)
    }

    /// For `gate plan`: `None` if the step's result would be reused, else why not.
    pub fn why_again(&self, plan: &Plan, index: usize) -> Option<String> {
        let unit = &plan.units[index];
        let context =
            unit.context.with(unit.selection.names(unit.folder())).sized_for(unit.selection.files.len());
        let found = Setup::at(plan, unit, &unit.id, &context, &plan.repo.root, OUT.into(), String::new())
            .and_then(|setup| self.inputs(plan, index, &setup, &asked(plan, unit, &setup)?));
        let inputs = match found {
            Ok(inputs) if self.cache.local(&inputs.key.name()).is_some() => return None,
            Ok(inputs) => inputs,
            Err(why) => {
                return Some(if unit.reads.results() || unit.step.for_each.is_some() {
                    "it depends on earlier steps".into()
                } else {
                    why
                });
            }
        };
        let earlier = self
            .cache
            .local(&note_name(plan, &unit.id))
            .and_then(|parts| serde_json::from_slice::<[Key; 2]>(parts.first()?).ok());
        let why = earlier.and_then(|[key, files]| {
            (inputs.files)().changes_since(&files).or_else(|| inputs.key.changes_since(&key))
        });
        Some(why.unwrap_or("no result is in the cache".into()))
    }
}

/// Where the inputs of a step's last kept result are noted.
fn note_name(plan: &Plan, id: &str) -> String {
    format!("last-{}", text::digest([&*plan.repo.root.to_string_lossy(), id]))
}

/// The command, and all that says how its output is read.
fn asked(plan: &Plan, unit: &Unit, setup: &Setup) -> Result<String, String> {
    let (step, context) = (&unit.step, &setup.context);
    let derives_from_out = step.sites().iter().any(|site| {
        ["findings", "metrics"].contains(&site.key[0].as_str())
            && expr::inspect::inspect(site.source, site.form).names("out")
    });
    let command =
        step.run.as_ref().filter(|_| !derives_from_out).ok_or("its `findings` or `metrics` read `out`")?;
    // A folder whose name needs quotes must not change the text.
    let context = &context.with([("out", OUT.into())]);
    let mut asked = expr::render(command, Escape::Shell, context)?;
    for spec in step.parse.iter() {
        if crate::pipeline::Condition::holds(&spec.when, true, context)? {
            let own: Vec<_> = plan
                .pipeline
                .formats
                .iter()
                .filter(|(name, _)| **name == spec.format || spec.format.starts_with("auto"))
                .collect();
            let reading = format!(
                "{:?}",
                (
                    &spec.format,
                    &spec.stage,
                    spec.add_unloaded,
                    expr::words(spec.file.as_slice(), context)?,
                    expr::words(&spec.sources, context)?,
                    own
                )
            );
            asked += &format!("\n-{}", text::digest([reading.as_str()]));
        }
    }
    let helpers = step.tool.iter().flat_map(|tool| tool.helpers.iter()).map(|helper| helper.text.as_str());
    Ok(format!("{}\n-{}", asked, text::digest(step.part_stages().into_iter().chain(helpers))))
}

fn outputs(job: &Job, setup: &Setup) -> Option<Vec<Vec<std::path::PathBuf>>> {
    let written = inputs::tables(job.plan(), job.unit())
        .into_iter()
        .map(|table| expr::words(&table.outputs, &setup.context).ok())
        .collect::<Option<Vec<_>>>()?;
    Some(written.concat().iter().map(|output| inputs::on_disk(&setup.launch.dir, output)).collect())
}

impl Job {
    fn reuse(&self) -> Option<&Reuse> {
        self.runner.reuse.as_ref().filter(|reuse| {
            Caching::is_on(&self.unit().step.cache)
                || self.unit().step.cache.is_none()
                    && (reuse.watch.is_some() || self.unit().step.ask.is_some())
        })
    }

    async fn inputs(&self, setup: Setup, asked: String) -> Option<Ticket> {
        let (runner, unit) = (Arc::clone(&self.runner), self.unit);
        let work = move || {
            let (out, launch) = (setup.out.to_string_lossy().into_owned(), &setup.launch);
            let env = launch
                .env
                .iter()
                .map(|(name, value)| (name.clone(), value.to_string_lossy().replace(&out, OUT).into()))
                .collect();
            let plain = Setup { launch: Launch { env, ..launch.clone() }, ..setup.clone() };
            let inputs =
                runner.reuse.as_ref()?.inputs(&runner.plan, unit, &plain, &asked.replace(&out, OUT)).ok()?;
            Some(Ticket { setup, asked, inputs })
        };
        tokio::task::spawn_blocking(work).await.ok()?
    }

    /// The result if the cache has it, with its log and outputs put back. Else what it takes to keep one.
    pub(super) async fn look_up<T: serde::de::DeserializeOwned>(
        &self,
        asked: impl FnOnce(&Setup) -> Option<String>,
    ) -> Result<(T, Setup), Option<Box<Ticket>>> {
        let reuse = self.reuse().ok_or(None)?;
        let setup = Setup::new(self, &Invocation::first(self, "")).map_err(|_| None)?;
        let asked = asked(&setup).ok_or(None)?;
        let ticket = self.inputs(setup, asked).await.ok_or(None)?;
        let restore = |parts: Vec<Vec<u8>>| {
            let ([entry, log], contents) = parts.split_first_chunk()?;
            let [root, own] = [ROOT, &self.plan().repo.root.to_string_lossy()].map(in_json);
            let entry: Entry<T> =
                serde_json::from_str(&String::from_utf8_lossy(entry).replace(&root, &own)).ok()?;
            for ((path, executable), content) in entry.outputs.iter().zip(contents) {
                let path = paths::join(&ticket.setup.folder, path);
                let full = Some(self.plan().repo.root.join(&path)).filter(|_| {
                    !path.starts_with(['/']) && !path.split('/').any(|part| part == ".." || part == ".git")
                })?;
                if std::fs::read(&full).ok().as_ref() != Some(content) {
                    self.keep_originals();
                    store::write_atomically(&full, |file| file.write_all(content)).ok()?;
                    reuse.known.forget();
                }
                os::set_executable(&full, *executable).ok()?;
            }
            (!log.is_empty()).then(|| std::fs::write(&ticket.setup.log, log));
            Some(entry.result)
        };
        match reuse.cache.get(&ticket.inputs.key.name()).await.and_then(restore) {
            Some(result) => Ok((result, ticket.setup)),
            None => Err(Some(Box::new(ticket))),
        }
    }

    /// Keeps the result of a step that passed, unless something that it depends on changed while it ran.
    pub(super) async fn keep(
        &self,
        ticket: Ticket,
        result: serde_json::Value,
        outcomes: &[&Outcome],
    ) -> Option<()> {
        let reuse =
            self.reuse().filter(|_| outcomes.iter().all(|outcome| outcome.step.status <= Status::Passed))?;
        let Ticket { setup, inputs, .. } = self
            .inputs(ticket.setup, ticket.asked)
            .await
            .filter(|now| now.inputs.key == ticket.inputs.key && now.inputs.stamp == ticket.inputs.stamp)?;
        let files = outputs(self, &setup).filter(|each| each.iter().all(|files| !files.is_empty()))?.concat();
        let facts = files
            .iter()
            .map(|file| file.symlink_metadata().ok().filter(|facts| facts.is_file()))
            .collect::<Option<Vec<_>>>()?;
        (facts.iter().map(|facts| facts.len()).sum::<u64>() <= LARGEST_ENTRY).then_some(())?;
        let name = |(file, facts): (&std::path::PathBuf, &std::fs::Metadata)| {
            Some((file.strip_prefix(&setup.launch.dir).ok()?.to_str()?.to_owned(), os::is_executable(facts)))
        };
        let entry = serde_json::to_string(&Entry {
            result,
            outputs: files.iter().zip(&facts).map(name).collect::<Option<_>>()?,
        })
        .ok()?;
        let log = text::ending(&setup.log, LOG_BYTES).unwrap_or_default();
        let entry = entry.replace(&in_json(&self.plan().repo.root.to_string_lossy()), &in_json(ROOT));
        let parts = [Some(entry.into_bytes()), Some(log.into_bytes())]
            .into_iter()
            .chain(files.iter().map(|file| std::fs::read(file).ok()))
            .collect::<Option<Vec<_>>>()?;
        reuse.cache.put(inputs.key.name(), &parts);
        reuse.cache.keep_local(
            &note_name(self.plan(), &self.id),
            &[serde_json::to_vec(&[&inputs.key, &(inputs.files)()]).ok()?],
        );
        Some(())
    }

    /// All that a model is given, but for what its tools read. What an app shows cannot be told from the tree.
    fn question(&self, setup: &Setup) -> Option<String> {
        let (plan, ask) = (self.plan(), self.unit().step.ask.as_ref()?);
        let has_browser = ask.browser.as_ref().is_some_and(|browser| {
            expr::text(&browser.url, &setup.context).map_or(true, |url| !url.is_empty())
        });
        let model = crate::model::choose(&plan.pipeline.models, ask.model.as_deref().unwrap_or("default"))
            .ok()
            .filter(|_| !has_browser)?;
        let parts = ask.split.as_ref().map(|source| expr::eval(source, &setup.context)).transpose().ok()?;
        let context =
            setup.context.with([("part", parts.map(|parts| parts.to_string()).unwrap_or_default().into())]);
        let prompts =
            ask.prompt.iter().map(|prompt| expr::text(prompt, &context).ok()).collect::<Option<Vec<_>>>()?;
        let base = (plan.scope.kind != crate::record::ScopeKind::Full)
            .then(|| plan.change().ok().map(|change| &change.commit));
        Some(format!(
            "{}\n-{}",
            model.command,
            text::digest([
                format!("{:?}", (&model, &plan.pipeline.asking.system, ask, prompts, base)).as_str()
            ])
        ))
    }

    /// Asks the step's model, or takes its reply from the cache.
    pub(super) async fn first_reply(&self) -> Outcome {
        match self.look_up(|setup| self.question(setup)).await {
            Ok((output, _)) => {
                let work = move |_: &Host, _: &expr::Context| Ok(Measured { output, ..Measured::default() });
                let mut outcome = check::hosted(self, Hosted { name: "ask".into(), work }).await;
                outcome.step.cached = true;
                outcome
            }
            Err(ticket) => {
                let outcome = super::ask::run(self).await;
                if let Some(ticket) = ticket.filter(|_| outcome.step.reason.is_none()) {
                    self.keep(*ticket, outcome.step.output.clone(), &[]).await;
                }
                outcome
            }
        }
    }

    /// Runs the step's command, or takes its result from the cache.
    pub(super) async fn first_attempt(&self) -> (Attempt, Option<Box<Ticket>>) {
        match self.look_up::<Attempt>(|setup| asked(self.plan(), self.unit(), setup).ok()).await {
            Ok((attempt, setup)) => {
                let log = if setup.log.exists() { setup.shown_log } else { self.runner.folder.empty_log() };
                (attempt.reused(setup.context, log), None)
            }
            Err(ticket) => {
                self.keep_originals();
                let attempt = command::attempt(
                    self,
                    &Invocation::first(self, self.unit().step.run.as_deref().unwrap_or_default()),
                )
                .await;
                let is_clean = attempt.completed && attempt.exit_code == Some(0);
                (attempt, ticket.filter(|_| is_clean))
            }
        }
    }
}

fn in_json(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}
