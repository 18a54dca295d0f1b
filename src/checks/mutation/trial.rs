//! Shares the mutants out among the workers.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use super::choice::Covering;
use super::fate::Fate;
use super::mutants::Mutant;
use super::reach::{Kills, Reach};
use super::worker::Worker;
use crate::os::locked;
use crate::text;
use crate::unverified::Unverified;

struct Trial<'a> {
    mutants: &'a [&'a Mutant],
    covering: &'a Covering,
    reach: Option<Reach>,
    /// The first mutant that no worker has taken.
    next: AtomicUsize,
    kills: Mutex<Kills>,
    fates: Mutex<BTreeMap<usize, Fate>>,
}

impl Trial<'_> {
    /// Each worker starts with the mutant of its own number.
    fn work(&self, worker: &mut Worker) -> Result<(), Unverified> {
        let mut at = worker.sandbox.number;
        while let Some(mutant) = self.mutants.get(at) {
            let covering = &self.covering[&mutant.file];
            let mut selection = self.reach.as_ref().map(|reach| reach.select(&mutant.id, covering));
            if let Some(selection) = &mut selection {
                locked(&self.kills).order(&mutant.file, mutant.line, &covering[0], &mut selection.tests);
            }
            let fate = worker.attempt(mutant, covering, selection.as_ref())?;
            self.record(worker, at, fate);
            at = self.next.fetch_add(1, Relaxed);
        }
        worker.finish()
    }

    fn record(&self, worker: &Worker, at: usize, fate: Fate) {
        let Mutant { id, file, line, after, .. } = self.mutants[at];
        worker.note(&format!("{id} {file}:{line} `{}` {fate}", after.replace('\n', " ")));
        if let Some(test) = fate.killer().and_then(|killer| killer.id.as_ref()) {
            locked(&self.kills).add(file, *line, test);
        }
        let mut fates = locked(&self.fates);
        fates.insert(at, fate);
        let survivors = fates.values().filter(|fate| fate.is_survival()).count();
        let all = text::count(self.mutants.len(), "mutant");
        (worker.sandbox.host.progress)(&format!("{} of {all} tried, {survivors} survived", fates.len()));
    }

    /// Where every mutant of a file survives, the tests may be running another copy of it.
    fn mark_unloaded(&self, worker: &mut Worker, fates: &mut [Fate]) -> Result<(), Unverified> {
        for (file, tests) in self.covering {
            let own: Vec<usize> = (0..fates.len()).filter(|at| self.mutants[*at].file == *file).collect();
            let Some(first) = own.first().map(|at| self.mutants[*at]) else { continue };
            let is_loaded = own.iter().any(|at| !fates[*at].is_survival())
                || self.reach.as_ref().is_some_and(|reach| reach.saw_loaded(&first.id))
                || worker.loads(file, tests)?;
            if !is_loaded {
                own.into_iter().for_each(|at| fates[at] = Fate::NotLoaded);
            }
        }
        Ok(())
    }
}

/// Each mutant's fate, or why the tests cannot tell.
pub fn run(
    workers: &mut [Worker],
    mutants: &[&Mutant],
    covering: &Covering,
) -> Result<Vec<Fate>, Unverified> {
    let first = &mut workers[0];
    (first.sandbox.host.progress)(&format!("trying {}", text::count(mutants.len(), "mutant")));
    let started = Instant::now();
    let mut reach = first.survey(mutants)?;
    if reach.is_none() && first.prepare()? {
        reach = first.survey(mutants)?;
    }
    first.first_run = reach.as_ref().map(|_| started.elapsed()).or(first.first_run);
    let (setup, minds_probes) = (first.setup.clone(), first.minds_probes);
    for worker in workers.iter_mut() {
        (worker.setup, worker.minds_probes) = (setup.clone(), minds_probes);
    }
    let next = AtomicUsize::new(workers.len());
    let trial = &Trial { mutants, covering, reach, next, kills: Mutex::default(), fates: Mutex::default() };
    std::thread::scope(|threads| {
        let stop_all = |_: &Unverified| trial.next.store(mutants.len(), Relaxed);
        let running: Vec<_> = workers
            .iter_mut()
            .map(|worker| threads.spawn(move || trial.work(worker).inspect_err(stop_all)))
            .collect();
        running.into_iter().try_for_each(|thread| {
            thread.join().unwrap_or_else(|_| Err("gate failed while running it".into()))
        })
    })?;
    let mut fates: Vec<Fate> = locked(&trial.fates).values().cloned().collect();
    trial.mark_unloaded(&mut workers[0], &mut fates)?;
    Ok(fates)
}
