use std::sync::Arc;

use super::{Exit, print};
use crate::flaky::{Answer, Quarantine};
use crate::pipeline::{Diagnostic, Diagnostics};
use crate::plan::{Plan, Request};
use crate::process::Stop;
use crate::record::{self, Evidence, FlakyEntry, FlakyState, FlakyStatus, Run, ScopeKind, TestKey, store};
use crate::report::progress::Progress;
use crate::step::{Job, Runner, rerun};
use crate::{engine, text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the registry
    List {
        #[command(flatten)]
        place: Place,
        /// `text` or `json`
        #[arg(long, default_value = "text", value_parser = ["text", "json"])]
        format: String,
    },
    /// Decide whether a test that a run left undecided is flaky. The answer serves later cases with the same likely cause
    Decide { test: String, answer: Answer },
    /// Take a test out of quarantine, if it passes in every one of several runs of its whole suite
    Clear {
        test: String,
        #[command(flatten)]
        place: Place,
    },
}

#[derive(clap::Args)]
pub struct Place {
    /// The pipeline whose registry and steps to use [default: the one that found the test, else quick]
    #[arg(long)]
    pipeline: Option<String>,
}

fn open(name: Option<&str>) -> Result<(Plan, Quarantine), Diagnostics> {
    let repo = super::repo()?;
    let request = Request {
        pipeline: name.unwrap_or("quick").to_owned(),
        scope: Some(ScopeKind::Full),
        ..Request::default()
    };
    let plan = Plan::new(&request.load(&repo)?, repo, request)?;
    let quarantine =
        Quarantine::open(&plan)?.ok_or_else(|| format!("no step of `{}` has `rerun`", plan.name))?;
    Ok((plan, quarantine))
}

/// The one entry that the user means, by its id, by `STEP:ID`, or by a part of it.
fn pick<'a>(wanted: &str, entries: Vec<&'a FlakyEntry>, kind: &str) -> Result<&'a FlakyEntry, Diagnostic> {
    let full = |entry: &FlakyEntry| format!("{}:{}", entry.suite, entry.test_id);
    let exact: Vec<_> =
        entries.iter().copied().filter(|entry| entry.test_id == wanted || full(entry) == wanted).collect();
    let fitting = if exact.is_empty() {
        entries.iter().copied().filter(|entry| entry.test_id.contains(wanted)).collect()
    } else {
        exact
    };
    match fitting[..] {
        [only] => Ok(only),
        [] => Err(Diagnostic::new(format!("there is no {kind} `{wanted}`")).help(
            (!entries.is_empty()).then(|| text::suggest(wanted, entries.iter().map(|entry| &entry.test_id))),
        )),
        _ => Err(Diagnostic::new(format!("`{wanted}` fits several tests"))
            .help(text::some_of(&fitting.into_iter().map(full).collect::<Vec<_>>()))),
    }
}

fn say(line: String) -> Exit {
    print(&(text::inert(&line) + "\n"))
}

pub fn run(command: Command) -> Exit {
    match command {
        Command::List { place, format } if format == "json" => {
            print(&format!("{:#}\n", serde_json::json!(open(place.pipeline.as_deref())?.1.contents)))
        }
        Command::List { place, .. } => list(&open(place.pipeline.as_deref())?.1),
        Command::Decide { test, answer } => decide(&test, answer),
        Command::Clear { test, place } => clear(&test, place.pipeline.as_deref()),
    }
}

fn list(quarantine: &Quarantine) -> Exit {
    if quarantine.contents.entries.is_empty() {
        return say(format!("No test is in {}.", quarantine.registry.shown));
    }
    for entry in &quarantine.contents.entries {
        let status = if entry.status == FlakyStatus::Quarantined { "quarantined" } else { "cleared" };
        let causes = if entry.suspected_causes.is_empty() {
            "none seen".to_owned()
        } else {
            entry.suspected_causes.join(", ")
        };
        say(format!("{status:11}  {}  [{}]", entry.test_id, entry.suite))?;
        say(format!(
            "{:11}  passed {} of {} reruns; likely causes: {causes}; modules: {}",
            "",
            entry.evidence.passes,
            entry.evidence.reruns,
            text::some_of(&entry.modules)
        ))?;
    }
    Ok(0)
}

fn decide(test: &str, answer: Answer) -> Exit {
    let mut open_cases = indexmap::IndexMap::new();
    for run in store::all(&super::repo()?.root).iter().filter_map(|path| store::load::<Run>(path).ok()) {
        let undecided = run.flaky.into_iter().filter(|test| test.state == FlakyState::Undecided);
        open_cases.extend(
            undecided.map(|test| ((test.entry.suite.clone(), test.entry.test_id.clone()), test.entry)),
        );
    }
    let entry = pick(test, open_cases.values().collect(), "undecided test")?;
    let registry = open(entry.pipeline.as_deref())?.1.registry;
    registry.decide(entry, answer)?;
    if answer == Answer::Real {
        return say(format!("{} stays a failure.", entry.test_id));
    }
    registry.add(entry)?;
    say(format!("{} is quarantined. Commit {}.", entry.test_id, registry.shown))
}

/// Why the test is not shown to be steady among the others, if it is not, with the exit code for that.
async fn objection(job: &Job, test: &TestKey, rounds: u32) -> Option<(u8, String)> {
    job.runner.originals.keep(&job.runner.tree);
    for round in 1..=rounds {
        let shown = rerun::together(job, round).await;
        match shown.result(test, 1) {
            Some(false) => return Some((1, format!("it failed on run {round} of {rounds}"))),
            None => return Some((3, format!("run {round} did not run it"))),
            Some(true) if shown.names_passes() => continue,
            Some(true) if shown.has_failures() => {
                return Some((
                    3,
                    format!("other tests failed on run {round}, which may have ended before it"),
                ));
            }
            Some(true) if round > 1 => continue,
            Some(true) => {}
        }
        // A count alone does not show that the test is still there.
        match rerun::alone(job, std::slice::from_ref(test), round).await.map(|shown| shown.result(test, 1)) {
            Ok(Some(true)) => {}
            Ok(Some(false)) => return Some((1, "it failed when it ran alone".to_owned())),
            Ok(None) => return Some((3, "a rerun did not run it".to_owned())),
            Err(why) => return Some((3, why.to_string())),
        }
    }
    None
}

fn clear(test: &str, pipeline: Option<&str>) -> Exit {
    let entry = pick(test, open(pipeline)?.1.entries().collect(), "quarantined test")?.clone();
    let (plan, quarantine) = open(pipeline.or(entry.pipeline.as_deref()))?;
    let rerunning = || {
        plan.units.iter().enumerate().filter(|(_, unit)| {
            unit.commands.rerun.is_some() && unit.gate.may_run() && unit.part_of.is_none()
        })
    };
    let only = || rerunning().next().filter(|_| rerunning().count() == 1 && entry.test.is_none());
    let (index, unit) =
        rerunning().find(|(_, unit)| unit.id == entry.suite).or_else(only).ok_or_else(|| {
            format!("the pipeline `{}` has no step `{}` that can rerun it", plan.name, entry.suite)
        })?;
    let (id, context, rounds) = (unit.id.clone(), unit.context_with_files(), plan.pipeline.flaky.clear_after);
    let runner = Arc::new(Runner::new(Arc::new(plan), Arc::new(Progress::new("", 0, false)))?);
    let job = Job::new(&runner, index, id, context);
    let key =
        entry.test.clone().unwrap_or_else(|| TestKey { name: entry.test_id.clone(), ..TestKey::default() });
    let stays = |exit: u8, why: String| {
        say(format!(
            "{} stays quarantined: {why}. The logs are in {}/logs.",
            entry.test_id, runner.folder.relative
        ))
        .map(|_| exit)
    };
    let refused = engine::with_signals(async |signals| {
        let mut trial = std::pin::pin!(objection(&job, &key, rounds));
        tokio::select! {
            refused = &mut trial => refused,
            exit = signals.next() => {
                runner.stop.send_replace(Stop::Now);
                trial.await;
                Some((exit, "interrupted".to_owned()))
            }
        }
    })?;
    let (tree, originals) = (&runner.tree, &runner.originals);
    originals.sort_out(tree).notes().into_iter().try_for_each(|note| say(note).map(drop))?;
    if let Some((exit, why)) = refused {
        return stays(exit, why);
    }
    quarantine.registry.update(|contents| {
        for known in contents
            .entries
            .iter_mut()
            .filter(|known| known.test_id == entry.test_id && known.suite == entry.suite)
        {
            (known.status, known.updated_at) = (FlakyStatus::Cleared, record::now());
            known.evidence = Evidence { reruns: rounds, passes: rounds, failures: 0 };
        }
    })?;
    say(format!(
        "{} passed {rounds} runs of its suite and is cleared. Commit {}.",
        entry.test_id, quarantine.registry.shown
    ))
}
