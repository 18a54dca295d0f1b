//! Mutation testing: would the changed tests notice a bug in the code that they cover?

mod mutants;
mod settings;
pub(super) mod targets;
mod worker;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::json;

use super::measured::{Checked, Measured, percent};
use super::options::Options;
use super::syntax::Language;
use crate::doubt::Doubt;
use crate::host::Host;
use crate::record::{Finding, Level};
use crate::repo::globs::Globs;
use crate::repo::{Edit, paths};
use crate::text;
use mutants::{Bearing, Maker, Mutant};
pub use settings::Mutation;
use targets::{Code, Source};
use worker::{Fate, Worker};

/// For each file to mutate, the tests that cover it, the changed ones first.
type Covering = BTreeMap<String, Vec<String>>;

impl Mutation {
    /// The mutants in the order in which they are tried. `None` if no unit test has changed.
    fn mutants(&self, host: &Host) -> Result<Option<(Vec<Mutant>, Covering)>, Doubt> {
        let (edits, is_test, foreign) =
            (host.edits()?, Globs::new(&self.tests)?, Globs::new(&host.paths.foreign)?);
        let is_own = |file: &str| host.owns(file) && !foreign.matches(file);
        let touched: BTreeMap<&str, BTreeSet<u32>> = edits
            .iter()
            .filter(|edit| Language::of(&edit.path).is_some())
            .map(|edit: &Edit| (edit.path.as_str(), edit.touched()))
            .collect();
        let (mut covering, mut called, mut code) = (Covering::new(), HashSet::new(), None);
        for (file, lines) in touched.iter().filter(|(file, _)| {
            is_own(file)
                && host.selected.as_ref().is_none_or(|selected| {
                    selected.binary_search_by(|known| known.as_str().cmp(file)).is_ok()
                })
        }) {
            let Some(source) = Source::read(host, file)? else { continue };
            let inline = source.test_lines()?;
            let lines: BTreeSet<u32> = lines
                .iter()
                .copied()
                .filter(|line| is_test.matches(file) || inline.iter().any(|test| test.contains(line)))
                .collect();
            if !lines.is_empty() {
                called.extend(source.calls(&lines));
                let known = || {
                    Code::around(host, file, &self.module)?.ok_or_else(|| {
                        Doubt::new(format!("no `[imports]` table knows {file}"), "extend `stack`")
                    })
                };
                let own = code.take().map_or_else(known, Ok)?;
                own.covered_by(file, &|other| touched.contains_key(other))?
                    .into_iter()
                    .for_each(|covered| covering.entry(covered).or_default().push((*file).to_owned()));
                code = Some(own);
            }
        }
        let Some(code) = code else { return Ok(None) };
        let excluded = Globs::new(&self.exclude)?;
        covering.retain(|file, _| !excluded.matches(file) && !is_test.matches(file));
        // A mutant that an older test kills is no survivor.
        for test in host.repo.files()?.iter().filter(|file| {
            is_own(file)
                && is_test.matches(file)
                && !touched.contains_key(file.as_str())
                && Language::of(file).is_some()
        }) {
            let (reach, folder) = (code.reach(test), paths::parent(test));
            covering
                .iter_mut()
                .filter(|(file, _)| {
                    reach.contains(file.as_str()) || code.is_by_name() && paths::parent(file) == folder
                })
                .for_each(|(_, tests)| tests.push(test.clone()));
        }
        let mut all = Vec::new();
        for file in covering.keys() {
            let Some(source) = Source::read(host, file)? else { continue };
            let own = self.operators.iter().filter(|(names, _)| {
                *names == "all" || names.split(' ').any(|name| name == source.language.names[0])
            });
            let maker = Maker {
                operators: own.flat_map(|(_, operators)| operators.values()).collect(),
                spare: &self.spare,
                equivalent: &self.equivalent,
            };
            all.extend(maker.make(
                file,
                &source,
                touched.get(file.as_str()).unwrap_or(&BTreeSet::new()),
                &called,
            )?);
        }
        all.sort_by(|a, b| {
            (a.bearing, &a.file, a.range.start, &a.id).cmp(&(b.bearing, &b.file, b.range.start, &b.id))
        });
        Ok(Some((all, covering)))
    }

    /// Each mutant's fate, or why the tests cannot tell.
    fn try_all(
        &self,
        workers: &mut [Worker],
        mutants: &[Mutant],
        covering: &Covering,
    ) -> Result<Vec<Fate>, Doubt> {
        let tests = |file: &String| covering[file].iter().collect::<Vec<_>>();
        let sets: Vec<Vec<&String>> = mutants
            .iter()
            .map(|mutant| tests(&mutant.file))
            .collect::<indexmap::IndexSet<_>>()
            .into_iter()
            .collect();
        let (next, fates) = (AtomicUsize::new(0), Mutex::new(vec![Fate::NotCompiled; mutants.len()]));
        let work = |worker: &mut Worker| {
            worker.warm_up(&sets)?;
            while let at = next.fetch_add(1, Relaxed)
                && let Some(mutant) = mutants.get(at)
            {
                let fate = worker.attempt(mutant, &tests(&mutant.file))?;
                fates.lock().into_iter().for_each(|mut fates| fates[at] = fate);
            }
            Ok::<_, Doubt>(())
        };
        std::thread::scope(|threads| {
            let stop_all = |_: &Doubt| next.store(mutants.len(), Relaxed);
            let running: Vec<_> = workers
                .iter_mut()
                .map(|worker| threads.spawn(move || work(worker).inspect_err(stop_all)))
                .collect();
            running.into_iter().try_for_each(|thread| {
                thread.join().unwrap_or_else(|_| Err("gate failed while running it".into()))
            })
        })?;
        let mut fates = fates.into_inner().unwrap_or_default();
        for file in covering.keys() {
            let own: Vec<usize> = (0..mutants.len()).filter(|at| mutants[*at].file == *file).collect();
            if !own.is_empty()
                && own.iter().all(|at| fates[*at] == Fate::Survived)
                && !workers[0].loads(file, &tests(file))?
            {
                own.into_iter().for_each(|at| fates[at] = Fate::NotLoaded);
            }
        }
        Ok(fates)
    }
}

fn survivor(mutant: &Mutant, test: &str) -> Finding {
    let Mutant { id, description, before, after, .. } = mutant;
    let level = if mutant.bearing == Bearing::Elsewhere { Level::Note } else { Level::Error };
    let finding = Finding::new(
        level,
        format!("a mutant survives {test}: {description}\n- {before}\n+ {after}"),
    )
    .at(&mutant.file, Some(mutant.line), Some(mutant.column));
    let fix = format!(
        "assert in {test} what this changes; if it changes nothing, add the comment `gate:equivalent-mutant REASON` to the line"
    );
    let data = json!({ "id": id, "test": test, "description": description, "before": before, "after": after, "key": after });
    Finding { data, ..finding.rule(Some("survived-mutation")).suggestion(Some(&fix)) }
}

impl Options for Mutation {
    const NAME: &str = "mutation";

    fn run(self, host: &Host) -> Checked {
        if self.test.is_empty() {
            return Err(Doubt::new("no test command is given", "set `with.test`"));
        }
        let Some((mut mutants, covering)) = self.mutants(host)? else {
            return Ok(Measured::default().skip("no unit test has changed"));
        };
        let made = mutants.len();
        mutants.truncate(self.cap);
        if mutants.is_empty() {
            let why = if covering.is_empty() {
                "the changed tests cover no file that gate can find".to_owned()
            } else {
                format!("there is nothing to mutate in {}", text::some_of(&Vec::from_iter(covering.keys())))
            };
            return Err(Doubt::new(
                format!("no mutant could be tried: {why}"),
                "have the tests import what they test, or skip this step",
            ));
        }
        let (before, mut worktrees) = (host.repo.references()?, host.repo.worktrees()?);
        let mut workers = (0..self.workers.clamp(1, mutants.len()))
            .map(|number| Worker::new(host, &self, &worktrees, number))
            .collect::<Result<Vec<_>, _>>()?;
        let fates = self.try_all(&mut workers, &mutants, &covering);
        host.go_on()?;

        let after = host.repo.references()?;
        let moved = after
            .iter()
            .filter(|line| !before.contains(line))
            .chain(before.iter().filter(|line| !after.contains(line)))
            .cloned();
        let drift: indexmap::IndexSet<String> =
            moved.chain(workers.iter().map(Worker::drift).collect::<Result<Vec<_>, _>>()?.concat()).collect();
        let mut findings = Vec::new();
        if !drift.is_empty() {
            worktrees.keep();
            let kept: Vec<String> = workers.iter().map(|worker| worker.tree.display().to_string()).collect();
            let message = format!(
                "running the tests changed {}\nthe worktrees are kept: {}",
                text::some_of(&Vec::from_iter(drift)),
                kept.join(", ")
            );
            let finding = Finding::new(Level::Error, message).rule(Some("mutation-drift")).suggestion(Some(
                "stop the tests from changing the repository, then `git worktree remove --force` each",
            ));
            findings.push(Finding { data: json!({ "worktrees": kept }), ..finding });
        }
        let fates = match fates {
            Ok(fates) => fates,
            Err(doubt) => return Ok(Measured::of(findings).doubt(Some(doubt))),
        };
        let all = || mutants.iter().zip(&fates);
        findings.extend(
            all()
                .filter(|(_, fate)| **fate == Fate::Survived)
                .map(|(mutant, _)| survivor(mutant, &covering[&mutant.file][0])),
        );
        let tried = fates.iter().filter(|fate| !matches!(fate, Fate::NotCompiled | Fate::NotLoaded)).count();
        // A file that a test only imports in order to mock it is no concern of the change.
        let unloaded: BTreeSet<&String> = all()
            .filter(|(mutant, fate)| {
                **fate == Fate::NotLoaded && (tried == 0 || mutant.bearing != Bearing::Elsewhere)
            })
            .map(|(mutant, _)| &mutant.file)
            .collect();
        let doubt = (!unloaded.is_empty()).then(|| {
            Doubt::new(
                format!("the tests do not load the worktree's copy of {}", text::some_of(&Vec::from_iter(unloaded))),
                "have them import it from the tree, point them at the copy with `with.env`, or name it under `with.exclude`",
            )
        });
        let killed = fates.iter().filter(|fate| matches!(fate, Fate::Killed | Fate::Hung)).count();
        let listed: Vec<_> = all().map(|(mutant, fate)| json!({ "id": mutant.id, "file": mutant.file, "line": mutant.line, "after": mutant.after, "fate": fate })).collect();
        let mut measured =
            Measured::of(findings).output(json!({ "made": made, "cap": self.cap, "mutants": listed }));
        measured.notes.extend(
            (made > self.cap).then(|| format!("{} of {made} mutants were tried, which is the cap", self.cap)),
        );
        Ok(match tried {
            0 => measured.doubt(doubt.or(Some("no mutant could be tried: none compiles".into()))),
            _ => measured
                .doubt(doubt)
                .count("mutants_tried", tried)
                .count("mutants_killed", killed)
                .metric("mutation_score", percent(killed, tried)),
        })
    }
}
