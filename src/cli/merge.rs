use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::Exit;
use super::run::Output;
use super::standing;
use super::subject::Subject;
use crate::pipeline::Diagnostics;
use crate::plan::{Plan, Request};
use crate::record::{Outcome, Run, Status, store};
use crate::repo::{Repo, RepoError};
use crate::verdict::own;
use crate::{engine, text};

#[derive(clap::Args)]
pub struct Args {
    /// The record of each shard, as `--report json=PATH` writes it
    #[arg(required = true)]
    records: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

/// Why the records are not one whole run, if they are not.
fn gap(shards: &[(String, Run)]) -> Option<String> {
    let (first_name, first) = &shards[0];
    let count = first.shard.as_ref().map_or(1, |shard| shard.count);
    for (name, run) in shards {
        let differences = [
            (
                run.shard.as_ref().is_some_and(|shard| shard.count != count),
                "is of a run with another number of shards than",
            ),
            (run.digests.tree != first.digests.tree, "judged another tree than"),
            (run.digests.pipeline != first.digests.pipeline, "ran another pipeline, or other inputs, than"),
            (
                run.scope.kind != first.scope.kind || run.scope.files != first.scope.files,
                "had another scope than",
            ),
            (
                run.shard.as_ref().map(|shard| &shard.request)
                    != first.shard.as_ref().map(|shard| &shard.request),
                "had other flags than",
            ),
        ];
        if let Some((_, difference)) = differences.iter().find(|(differs, _)| *differs) {
            return Some(format!("{name} {difference} {first_name}"));
        } else if run.verdict.exit > 3 {
            return Some(format!("{name} was interrupted"));
        }
    }
    let times = |number: usize| {
        shards
            .iter()
            .filter(|(_, run)| run.shard.as_ref().is_some_and(|shard| shard.number == number))
            .count()
    };
    let wrong = |holds: fn(usize) -> bool| {
        (1..=count)
            .filter(|number| holds(times(*number)))
            .map(|number| format!("{number}/{count}"))
            .collect::<Vec<_>>()
    };
    match (wrong(|times| times == 0), wrong(|times| times > 1)) {
        (missing, _) if !missing.is_empty() => {
            Some(format!("the record of shard {} is missing", text::some_of(&missing)))
        }
        (_, twice) => (!twice.is_empty()).then(|| format!("shard {} is given twice", text::some_of(&twice))),
    }
}

/// Why this checkout is not what the shards judged, if it is not.
fn mismatch(
    repo: &Repo,
    plan: &Plan,
    definition: &serde_json::Value,
    first: &Run,
    records: &[PathBuf],
) -> Result<Option<&'static str>, RepoError> {
    let here = engine::digests(plan, definition, &repo.globs_for(records))?;
    Ok(if here.tree.is_none() {
        Some("this is no git repository, so the tree that the shards judged cannot be told")
    } else if here.tree != first.digests.tree {
        Some("the shards judged another tree than the one that is here")
    } else if here.pipeline != first.digests.pipeline {
        Some("the shards ran another pipeline, or other inputs, than those that are here")
    } else {
        (plan.scope.kind != first.scope.kind || plan.scope.files != first.scope.files)
            .then_some("the shards had another scope than the one here")
    })
}

/// What the shard's own steps came to, by id.
fn outcomes(run: Run) -> HashMap<String, Outcome> {
    let mut shard = run.shard.unwrap_or_default();
    let own = run.steps.into_iter().filter(|step| !step.left_out).map(|step| Outcome {
        coverage: shard.coverage.shift_remove(&step.id).unwrap_or_default(),
        test_files: shard.split.shift_remove(&step.id).unwrap_or_default(),
        step,
        ..Outcome::default()
    });
    let mut all: HashMap<String, Outcome> = own.map(|outcome| (outcome.step.id.clone(), outcome)).collect();
    for finding in run.findings.into_iter().filter(|finding| !finding.is_unverified_warning()) {
        all.get_mut(&finding.step).into_iter().for_each(|outcome| outcome.findings.push(finding.clone()));
    }
    for test in run.flaky.into_iter().filter(|test| test.state != crate::record::FlakyState::Quarantined) {
        all.get_mut(&test.entry.suite).into_iter().for_each(|outcome| outcome.flaky.push(test.clone()));
    }
    all
}

/// Adds another shard's part of a suite.
fn join(suite: &mut Outcome, mut part: Outcome) {
    if part.step.status > suite.step.status {
        std::mem::swap(suite, &mut part);
    }
    suite.step.tests += part.step.tests;
    suite.step.duration_ms = suite.step.duration_ms.max(part.step.duration_ms);
    let known: HashSet<String> = suite.findings.iter().map(|finding| finding.fingerprint.clone()).collect();
    suite.findings.extend(part.findings.into_iter().filter(|finding| !known.contains(&finding.fingerprint)));
    suite.flaky.extend(part.flaky);
    suite.coverage.merge(part.coverage);
    suite.step.metrics.extend(suite.coverage.metrics());
    suite.test_files.ran.extend(part.test_files.ran);
    suite.test_files.left_out.extend(part.test_files.left_out);
}

fn require_all_files(suite: &mut Outcome) {
    let files = &suite.test_files;
    let nowhere: Vec<&String> = files.left_out.iter().filter(|file| !files.ran.contains_key(*file)).collect();
    if !nowhere.is_empty() && suite.step.status == Status::Passed {
        suite.mark_unverified(format!("no shard ran {}", text::some_of(&nowhere)));
        suite.step.fix = Some("run all shards again; they split the suite by different times".into());
        suite.step.optional = false;
    }
}

/// A shard's record, with its name for people.
fn load(repo: &Repo, path: &Path) -> Result<(String, Run), Diagnostics> {
    let run: Run =
        store::load(&store::locate(&repo.root, &path.to_string_lossy()).unwrap_or(path.to_owned()))?;
    match run.shard {
        Some(_) => Ok((path.display().to_string(), run)),
        None => Err(format!("{} is not the record of a run with --shard", path.display()).into()),
    }
}

pub fn run(args: Args) -> Exit {
    let repo = super::repo()?;
    let shards = args.records.iter().map(|path| load(&repo, path)).collect::<Result<Vec<_>, _>>()?;
    let first = &shards[0].1;
    let mut request: Request = serde_json::from_value(
        first.shard.iter().map(|shard| shard.request.clone()).next().unwrap_or_default(),
    )
    .map_err(|error| format!("the record's flags cannot be read: {error}"))?;
    standing::withdraw_last(&repo.root, &request.pipeline);
    let home = repo.root.clone();
    let Subject { repo, loaded, checkout: _in_use } = Subject::open(repo, &mut request)?;
    args.output.check(&loaded)?;
    let mut plan = Plan::new(&loaded, repo.clone(), args.output.apply(request))?;
    if let Some(because) = gap(&shards).map_or_else(
        || mismatch(&repo, &plan, &loaded.definition, first, &args.records).map(|why| why.map(str::to_owned)),
        |gap| Ok(Some(gap)),
    )? {
        let findings = shards.iter().flat_map(|(_, run)| run.findings.clone()).collect();
        let run = Run {
            verdict: own::without_shards(because),
            partial: true,
            findings,
            shard: None,
            rerun: None,
            since: None,
            ..first.clone()
        };
        return super::run::conclude(&args.output, run, &home, &[], |_| Ok(()));
    }
    plan.tree = first.digests.tree.clone();
    for (_, run) in shards {
        plan.notes.extend(run.notes.clone());
        let split: Vec<String> = run.shard.iter().flat_map(|shard| shard.split.keys().cloned()).collect();
        for (id, outcome) in outcomes(run) {
            match plan.given.get_mut(&id) {
                Some(known) if split.contains(&id) => join(known, outcome),
                // What does not apply is in every record, and what gate found about the run itself may be in several.
                Some(known) if outcome.step.status <= known.step.status => {}
                _ => _ = plan.given.insert(id, outcome),
            }
        }
    }
    plan.given.values_mut().for_each(require_all_files);
    super::run::carry_out(plan, loaded, &args.output, None)
}
