//! Runs the tests once with probes, to see which of them reach each mutant.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use indexmap::IndexMap;

use super::fresh::{self, Ending};
use super::mutants::Mutant;
use super::probes::Probe;
use super::reach::{Reach, Test};
use super::resident::{Answer, Request, Resident, Silence};
use super::sandbox::{Edit, Sandbox};
use super::settings::for_language;
use super::targets::Source;
use super::worker::{TIME_OUT_AGAIN, Worker, not_repeatable};
use crate::repo::paths;
use crate::unverified::Unverified;

/// The files with their probes, and a `Reach` that knows each mutant's.
fn with_probes(sandbox: &Sandbox, mutants: &[&Mutant]) -> Result<(Vec<Edit>, Reach), Unverified> {
    let mut by_file: IndexMap<&str, Vec<&Mutant>> = IndexMap::new();
    mutants.iter().for_each(|mutant| by_file.entry(&mutant.file).or_default().push(mutant));
    let (mut edits, mut reach, mut first) = (Vec::new(), Reach::default(), 0);
    for (file, own) in by_file {
        let Some(source) = Source::read(sandbox.host, file)? else { continue };
        let Some(probing) = for_language(&sandbox.options.probes, source.language).next() else { continue };
        let places: Vec<_> = own.iter().map(|mutant| mutant.range.clone()).collect();
        let probed = probing.apply(&source, &places, first, &sandbox.trail())?;
        for (mutant, probe) in own.iter().zip(probed.probes) {
            reach.probes.insert(mutant.id.clone(), (probe, probed.on_load));
        }
        first += own.len() + 1;
        edits.push((file.to_owned(), probed.text));
    }
    Ok((edits, reach))
}

/// A file whose tests ran no probe at all may have run the code where no probe can be heard.
fn whole_file(
    sandbox: &Sandbox,
    file: &str,
    started: Instant,
) -> Result<(Test, Option<HashSet<Probe>>), Unverified> {
    let id = paths::relative(&sandbox.host.folder, file);
    let test = Test { id, file: file.to_owned(), time: started.elapsed() };
    Ok((test, Some(sandbox.take_trail()?).filter(|ran| !ran.is_empty())))
}

impl Worker<'_> {
    /// `None` where only fresh processes with all the tests can be relied on.
    pub fn survey(&mut self, mutants: &[&Mutant]) -> Result<Option<Reach>, Unverified> {
        self.minds_probes = false;
        if !self.sandbox.options.shortcuts {
            return Ok(None);
        }
        let (edits, mut reach) = with_probes(&self.sandbox, mutants)?;
        if self.may_reside() && self.survey_by_resident(&edits, &mut reach)? {
            return Ok(Some(reach));
        }
        if !edits.is_empty() && self.survey_afresh(&edits, &mut reach)? {
            return Ok(Some(reach));
        }
        if edits.is_empty() {
            return Ok(None);
        }
        self.note("the tests fail with probes in the code, so each mutant gets all of them");
        self.minds_probes = true;
        let mut blind = Reach::default();
        Ok((self.may_reside() && self.survey_by_resident(&[], &mut blind)?).then_some(blind))
    }

    fn survey_afresh(&mut self, edits: &[Edit], reach: &mut Reach) -> Result<bool, Unverified> {
        let takes_files = self.sandbox.options.test.iter().any(|word| word.contains("@file"));
        let group = if takes_files { 1 } else { self.test_files.len() };
        (reach.tests, reach.early, reach.shared, reach.reloads) = Default::default();
        self.sandbox.take_trail()?;
        for files in self.test_files.chunks(group) {
            let (started, patience) = (Instant::now(), self.patience_unmutated());
            let ending =
                self.sandbox.with(edits, |sandbox| fresh::run(sandbox, &self.setup, files, patience))?;
            match ending {
                Ending::Passed { .. } => {}
                Ending::TimedOut => return Err(not_repeatable(TIME_OUT_AGAIN)),
                Ending::Failed { .. } => return Ok(false),
            }
            let (test, ran) = whole_file(&self.sandbox, &files[0], started)?;
            reach
                .tests
                .extend(files.iter().map(|file| (Test { file: file.clone(), ..test.clone() }, ran.clone())));
        }
        Ok(true)
    }

    fn survey_by_resident(&mut self, edits: &[Edit], reach: &mut Reach) -> Result<bool, Unverified> {
        let (tests, files, patience) = (self.test_files, self.files, self.patience_unmutated());
        self.sandbox.take_trail()?;
        let started = self.sandbox.with(edits, |sandbox| Resident::start(sandbox, tests, files, patience))?;
        let mut resident = match started {
            Ok(resident) => resident,
            Err(Silence::TimedOut) => return Err(not_repeatable(TIME_OUT_AGAIN)),
            Err(silence) => {
                self.note(&format!("the runner cannot be kept loaded: {silence}"));
                return Ok(false);
            }
        };
        reach.early = self.sandbox.take_trail()?;
        reach.reloads = Some(resident.nature.reloads);
        if !resident.nature.reloads {
            let Some(answer) =
                self.passes(&mut resident, edits, Request { survey: true, ..Request::default() })?
            else {
                return Ok(false);
            };
            self.take_tests(answer, reach);
            return Ok(true);
        }
        for file in tests {
            let (started, test) = (Instant::now(), paths::relative(&self.sandbox.host.folder, file));
            let request = Request { tests: vec![test], anew: true, ..Request::default() };
            if self.passes(&mut resident, edits, request)?.is_none() {
                return Ok(false);
            }
            reach.tests.push(whole_file(&self.sandbox, file, started)?);
        }
        self.resident = Some(resident);
        Ok(true)
    }

    fn passes(
        &mut self,
        resident: &mut Resident,
        edits: &[Edit],
        request: Request,
    ) -> Result<Option<Answer>, Unverified> {
        let request = Request { edited: self.sandbox.paths_of(edits), ..request };
        let patience = self.patience_unmutated();
        let why = match self.sandbox.with(edits, |_| resident.ask(&request, patience))? {
            Ok(Answer { failure: Some(failure), .. }) => format!("{} fails", failure.name),
            Ok(Answer { declined: Some(why), .. }) => why,
            Ok(answer) => return Ok(Some(answer)),
            Err(Silence::TimedOut) => return Err(not_repeatable(TIME_OUT_AGAIN)),
            Err(silence) => silence.to_string(),
        };
        self.note(&format!("the loaded runner cannot tell which tests reach the mutants: {why}"));
        Ok(None)
    }

    fn take_tests(&self, answer: Answer, reach: &mut Reach) {
        let tree = self.sandbox.tree.to_string_lossy();
        reach.shared = answer.shared.into_iter().collect();
        for test in answer.tests {
            let file = paths::within(&tree, &test.file).unwrap_or(&test.file).to_owned();
            let time = Duration::try_from_secs_f64(test.seconds).unwrap_or_default();
            reach.tests.push((Test { id: test.id, file, time }, Some(test.probes.into_iter().collect())));
        }
    }
}
