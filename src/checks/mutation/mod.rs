//! Mutation testing: would the changed tests notice a bug in the code that they cover?

mod choice;
mod earlier;
mod fate;
mod fresh;
mod mutants;
mod probes;
mod reach;
mod resident;
mod sandbox;
mod settings;
mod summary;
mod survey;
pub(super) mod targets;
mod trial;
mod worker;

use indexmap::IndexSet;
use serde_json::json;

use super::measured::{Checked, Measured};
use super::options::Options;
use crate::host::Host;
use crate::record::{Finding, Level};
use crate::text;
use crate::unverified::Unverified;
use choice::{Choice, Covering};
use earlier::Earlier;
use fate::Fate;
use mutants::Mutant;
use sandbox::Sandbox;
pub use settings::Mutation;
use worker::Worker;

/// What came of trying some mutants.
struct Tried {
    fates: Result<Vec<Fate>, Unverified>,
    drift: Option<Finding>,
}

fn drift_finding(drift: &[String], workers: &[Worker]) -> Finding {
    let kept: Vec<String> = workers.iter().map(|worker| worker.sandbox.tree.display().to_string()).collect();
    let message = format!(
        "running the tests changed {}\nthe workspaces are kept: {}",
        text::some_of(drift),
        kept.join(", ")
    );
    let fix = "stop the tests from changing the repository";
    let finding = Finding::new(Level::Error, message).rule(Some("mutation-drift")).suggestion(Some(fix));
    Finding { data: json!({ "worktrees": kept }), ..finding }
}

fn nothing_to_try(choice: &Choice) -> Unverified {
    let why = match choice.covering.is_empty() {
        true => "the changed tests cover no file that gate can find".to_owned(),
        false => format!(
            "there is nothing to mutate in {}",
            text::some_of(&Vec::from_iter(choice.covering.keys()))
        ),
    };
    Unverified::new(
        format!("no mutant could be tried: {why}"),
        "have the tests import what they test, or skip this step",
    )
}

impl Mutation {
    fn try_all(&self, host: &Host, mutants: &[&Mutant], covering: &Covering) -> Result<Tried, Unverified> {
        if mutants.is_empty() {
            return Ok(Tried { fates: Ok(Vec::new()), drift: None });
        }
        let files: IndexSet<String> = mutants.iter().map(|mutant| mutant.file.clone()).collect();
        let tests: IndexSet<String> = files.iter().flat_map(|file| covering[file].clone()).collect();
        let (files, tests) = (Vec::from_iter(files), Vec::from_iter(tests));
        let before = host.repo.references()?;
        let mut workers = Vec::new();
        for number in 0..self.workers.clamp(1, mutants.len()) {
            workers.push(Worker::new(Sandbox::new(host, self, number)?, &tests, &files));
        }
        let fates = trial::run(&mut workers, mutants, covering);
        host.go_on()?;

        let mut drift =
            IndexSet::<String>::from_iter(sandbox::differences(&before, &host.repo.references()?));
        for worker in &workers {
            drift.extend(worker.sandbox.drift()?);
        }
        if drift.is_empty() {
            return Ok(Tried { fates, drift: None });
        }
        for worker in &workers {
            worker.sandbox.workspace.preserve()?;
        }
        Ok(Tried { fates, drift: Some(drift_finding(&Vec::from_iter(drift), &workers)) })
    }
}

impl Options for Mutation {
    const NAME: &str = "mutation";

    fn run(self, host: &Host) -> Checked {
        if self.test.is_empty() {
            return Err(Unverified::new("no test command is given", "set `with.test`"));
        }
        let Some(choice) = self.choose(host)? else {
            return Ok(Measured::default().skip("no unit test has changed"));
        };
        if choice.mutants.is_empty() {
            return Err(nothing_to_try(&choice));
        }
        let earlier = Earlier::open(host, &self, &choice);
        let known: Vec<Option<Fate>> =
            choice.mutants.iter().map(|mutant| earlier.as_ref()?.fate_of(mutant)).collect();
        let open = choice.mutants.iter().zip(&known).filter(|(_, fate)| fate.is_none());
        let open: Vec<&Mutant> = open.map(|(mutant, _)| mutant).collect();
        let Tried { fates, drift } = self.try_all(host, &open, &choice.covering)?;
        let mut new = match fates {
            Ok(fates) => fates.into_iter(),
            Err(unverified) => return Ok(Measured::of(Vec::from_iter(drift)).unverified(Some(unverified))),
        };
        let fates: Vec<Fate> = known.into_iter().filter_map(|fate| fate.or_else(|| new.next())).collect();

        let mut measured = summary::of(&choice, &fates, self.cap);
        measured.output["reused"] = (fates.len() - open.len()).into();
        if let Some(earlier) =
            earlier.filter(|_| !open.is_empty() && drift.is_none() && measured.unverified.is_none())
        {
            earlier.keep(host, &fates);
        }
        measured.found.findings.extend(drift);
        Ok(measured)
    }
}
