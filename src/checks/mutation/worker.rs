//! Tries mutants in one workspace. A kill counts once the same tests have passed again without the mutant.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::time::{Duration, Instant};

use indexmap::IndexSet;

use super::fate::{Fate, Killer};
use super::fresh::{self, Ending};
use super::mutants::Mutant;
use super::reach::{Selection, Test};
use super::resident::{Answer, Request, Resident, Silence};
use super::sandbox::{Edit, Sandbox};
use crate::record::redact;
use crate::text;
use crate::unverified::Unverified;

/// A way of running the tests is given up once it has proved unreliable so often.
const MOST_FAULTS: usize = 2;
pub const TIME_OUT_AGAIN: &str = "time out when they run again";

/// A run of some test files in a fresh process, with no mutant.
#[derive(Clone, Copy)]
struct Baseline {
    patience: Duration,
    counts_tests: bool,
}

pub struct Worker<'a> {
    pub resident: Option<Resident<'a>>,
    pub sandbox: Sandbox<'a>,
    /// All the test files, and all the files to mutate.
    pub test_files: &'a [String],
    pub files: &'a [String],
    /// The commands that go before each run.
    pub setup: Vec<String>,
    /// The tests fail on code that does the same and reads differently.
    pub minds_probes: bool,
    /// How often the loaded runner was unreliable: where runs share their state, and where they do not.
    faults: [usize; 2],
    /// How long its first run of all the tests took. A later one that takes far longer waits for what that left behind.
    pub first_run: Option<Duration>,
    baselines: HashMap<Vec<String>, Baseline>,
    /// The killers that have passed in a fresh process after a kill.
    proven: HashSet<String>,
    /// The test files of a kill after which nothing has run unmutated, and how long they may take.
    unproven: Option<(Vec<String>, Duration)>,
}

impl<'a> Worker<'a> {
    pub fn new(sandbox: Sandbox<'a>, test_files: &'a [String], files: &'a [String]) -> Self {
        // A copy has cold caches.
        let (usual, grace) =
            (sandbox.options.usual_seconds, Duration::from_secs(sandbox.options.grace_seconds));
        let first_run =
            Duration::try_from_secs_f64(usual).ok().filter(|time| !time.is_zero()).map(|time| time + grace);
        Self {
            resident: None,
            sandbox,
            test_files,
            files,
            setup: Vec::new(),
            minds_probes: false,
            faults: [0, 0],
            first_run,
            baselines: HashMap::new(),
            proven: HashSet::new(),
            unproven: None,
        }
    }

    /// Adds a line to the step's log.
    pub fn note(&self, line: &str) {
        let log = std::fs::File::options().create(true).append(true).open(&self.sandbox.host.log);
        log.and_then(|mut log| log.write_all(format!("{}\n", redact::mask(line)).as_bytes())).ok();
    }

    /// Where the tests fail by themselves, takes up the commands that come before them, less those that make no file
    /// and so only check. Tells whether there are any.
    pub fn prepare(&mut self) -> Result<bool, Unverified> {
        let commands = &self.sandbox.options.setup;
        if commands.is_empty() || matches!(self.run(&[], self.test_files, None)?, Ending::Passed { .. }) {
            return Ok(false);
        }
        self.setup = self.sandbox.with(&[], |sandbox| {
            let mut making = Vec::new();
            for command in commands {
                let before = sandbox.made();
                if let Some(Ending::Failed { said, .. }) = fresh::prepare(sandbox, command, None)? {
                    return Err(fails_in_a_copy(&said));
                }
                making.extend((sandbox.made() != before).then(|| command.clone()));
            }
            Ok(making)
        })?;
        Ok(!self.setup.is_empty())
    }

    pub fn may_reside(&self) -> bool {
        !self.sandbox.options.resident.is_empty() && self.setup.is_empty() && self.faults[1] < MOST_FAULTS
    }

    fn patience_after(&self, time: Duration) -> Duration {
        3 * time + Duration::from_secs(self.sandbox.options.grace_seconds)
    }

    pub fn patience_unmutated(&self) -> Option<Duration> {
        self.first_run.map(|time| self.patience_after(time))
    }

    /// `covering` are all the test files of the mutant's file, and `selection` what is known of the tests that reach it.
    pub fn attempt(
        &mut self,
        mutant: &Mutant,
        covering: &[String],
        selection: Option<&Selection>,
    ) -> Result<Fate, Unverified> {
        let edit = self.edit_for(mutant)?;
        let Some(Selection { tests, suits_resident }) = selection else {
            return self.afresh(&edit, covering, covering);
        };
        if tests.is_empty() {
            return Ok(Fate::Unreached);
        }
        if *suits_resident && let Some(fate) = self.by_resident(&edit, tests)? {
            return Ok(fate);
        }
        let files: IndexSet<String> = tests.iter().map(|test| test.file.clone()).collect();
        self.afresh(&edit, covering, &Vec::from_iter(files))
    }

    fn edit_for(&self, mutant: &Mutant) -> Result<[Edit; 1], Unverified> {
        let mut source = text::decode(&std::fs::read(self.sandbox.tree.join(&mutant.file))?);
        if source.get(mutant.range.clone()).is_none() || self.sandbox.host.read(&mutant.file)? != source {
            return Err(format!("{} changed while it was being mutated", mutant.file).into());
        }
        source.replace_range(mutant.range.clone(), &mutant.replacement);
        Ok([(mutant.file.clone(), source)])
    }

    /// `None` if only a fresh process can tell.
    fn by_resident(&mut self, edit: &[Edit], tests: &[Test]) -> Result<Option<Fate>, Unverified> {
        let Some(resident) = self.loaded()? else { return Ok(None) };
        // What an earlier run left in memory may hide a mutant, so only a kill is taken from such a run.
        if resident.nature.shares_state && self.faults[0] < MOST_FAULTS {
            let fate = self.judge(edit, tests, false)?;
            if fate.as_ref().is_some_and(|fate| !fate.is_survival()) {
                return Ok(fate);
            }
        }
        self.judge(edit, tests, true)
    }

    fn loaded(&mut self) -> Result<Option<&Resident<'a>>, Unverified> {
        if !self.may_reside() {
            self.resident = None;
        } else if self.resident.is_none() {
            match Resident::start(&self.sandbox, self.test_files, self.files, self.patience_unmutated())? {
                Ok(resident) => self.resident = Some(resident),
                Err(silence) => {
                    self.note(&format!("the runner cannot be kept loaded: {silence}"));
                    self.faults[1] = MOST_FAULTS;
                }
            }
        }
        Ok(self.resident.as_ref())
    }

    fn ask(
        &mut self,
        edit: &[Edit],
        tests: &[Test],
        anew: bool,
    ) -> Result<Result<Answer, Silence>, Unverified> {
        self.loaded()?;
        let patience = self.patience_after(tests.iter().map(|test| test.time).sum());
        let Some(resident) = &mut self.resident else { return Ok(Err(Silence::Ended)) };
        let tests = tests.iter().map(|test| test.id.clone()).collect();
        let request = Request { tests, edited: self.sandbox.paths_of(edit), anew, survey: false };
        let answer = self.sandbox.with(edit, |_| resident.ask(&request, Some(patience)))?;
        if answer.is_err() {
            self.resident = None;
            // It may have written more before it was stopped.
            self.sandbox.clear()?;
        }
        Ok(answer)
    }

    fn judge(&mut self, edit: &[Edit], tests: &[Test], anew: bool) -> Result<Option<Fate>, Unverified> {
        let (fate, ran) = match self.ask(edit, tests, anew)? {
            Ok(Answer { declined: Some(why), .. }) => {
                self.note(&format!("the loaded runner declines a mutant: {why}"));
                return Ok(None);
            }
            Ok(Answer { failure: None, .. }) => return Ok(Some(Fate::Survived)),
            Ok(Answer { failure: Some(failure), .. }) => {
                if fresh::is_broken(&self.sandbox, failure.unloadable.as_deref().unwrap_or_default())? {
                    return Ok(Some(Fate::NotCompiled));
                }
                let Some(at) = tests.iter().position(|test| test.id == failure.test) else { return Ok(None) };
                let killer =
                    Killer { name: failure.name, id: Some(failure.test), file: Some(tests[at].file.clone()) };
                (Fate::Killed(killer), &tests[..=at])
            }
            Err(Silence::TimedOut) => (Fate::TimedOut, tests),
            Err(_) => return Ok(None),
        };
        if let Ok(Answer { declined: None, failure: None, .. }) = self.ask(&[], ran, anew)? {
            return Ok(Some(fate));
        }
        self.note(&format!("in the loaded runner, the tests also fail without the mutant that was {fate}"));
        self.faults[usize::from(anew)] += 1;
        self.resident = None;
        Ok(None)
    }

    fn run(
        &mut self,
        edit: &[Edit],
        files: &[String],
        patience: Option<Duration>,
    ) -> Result<Ending, Unverified> {
        self.sandbox.with(edit, |sandbox| fresh::run(sandbox, &self.setup, files, patience))
    }

    fn baseline(&mut self, files: &[String]) -> Result<Baseline, Unverified> {
        if let Some(known) = self.baselines.get(files) {
            return Ok(*known);
        }
        let started = Instant::now();
        let counts_tests = match self.run(&[], files, self.patience_unmutated())? {
            Ending::Passed { counts_tests } => counts_tests,
            Ending::Failed { said, .. } => return Err(fails_in_a_copy(&said)),
            Ending::TimedOut => return Err(not_repeatable(TIME_OUT_AGAIN)),
        };
        let baseline = Baseline { patience: self.patience_after(started.elapsed()), counts_tests };
        self.baselines.insert(files.to_vec(), baseline);
        Ok(baseline)
    }

    fn afresh(&mut self, edit: &[Edit], covering: &[String], files: &[String]) -> Result<Fate, Unverified> {
        let baseline = self.baseline(covering)?;
        let name = match self.run(edit, files, Some(baseline.patience))? {
            Ending::Passed { .. } => return Ok(Fate::Survived),
            Ending::TimedOut => return self.prove(files, baseline.patience).map(|()| Fate::TimedOut),
            Ending::Failed { is_broken: true, .. } => return Ok(Fate::NotCompiled),
            Ending::Failed { test: Some(test), .. } => test,
            Ending::Failed { .. } if baseline.counts_tests => return Ok(Fate::NoTestFailed),
            Ending::Failed { .. } if self.minds_probes => {
                return Err(Unverified::new(
                    "the test command names no test, and also fails on code that only reads differently",
                    "set `with.test` to the test runner alone, with no linter or formatter",
                ));
            }
            Ending::Failed { .. } => text::some_of(files),
        };
        self.unproven = Some((files.to_vec(), baseline.patience));
        // A fresh process is dear, so each killer is proved once, and the state again at the end.
        if self.proven.insert(name.clone()) {
            self.prove(files, baseline.patience)?;
        }
        Ok(Fate::Killed(Killer { name, id: None, file: None }))
    }

    fn prove(&mut self, files: &[String], patience: Duration) -> Result<(), Unverified> {
        self.unproven = None;
        let how = match self.run(&[], files, Some(patience))? {
            Ending::Passed { .. } => return Ok(()),
            Ending::Failed { test, said, .. } => {
                format!("fail when they run again: {}", test.unwrap_or(said))
            }
            Ending::TimedOut => TIME_OUT_AGAIN.to_owned(),
        };
        Err(not_repeatable(&how))
    }

    pub fn finish(&mut self) -> Result<(), Unverified> {
        self.resident = None;
        self.unproven.take().map_or(Ok(()), |(files, patience)| self.prove(&files, patience))
    }

    /// Tests that load this copy of a file cannot pass once it is no longer code.
    pub fn loads(&mut self, file: &str, covering: &[String]) -> Result<bool, Unverified> {
        let patience = self.baseline(covering)?.patience;
        let spoilt = self.sandbox.host.read(file)? + "\n) ( not code\n";
        Ok(!matches!(
            self.run(&[(file.to_owned(), spoilt)], covering, Some(patience))?,
            Ending::Passed { .. }
        ))
    }
}

fn fails_in_a_copy(said: &str) -> Unverified {
    Unverified::new(
        format!("with no mutant, the tests fail in a copy of the tree: {said}"),
        "name the ignored files that they need under `with.copy` or `with.installed`; if they cannot run side by side, use one worker",
    )
}

pub fn not_repeatable(how: &str) -> Unverified {
    Unverified::new(
        format!("with no mutant, the tests {how}"),
        "have them clean up what they leave outside the repository; if they cannot run side by side, use one worker",
    )
}
