//! Turns the mutants' fates into findings and metrics, and says what is unverified.

use std::collections::BTreeSet;

use serde_json::json;

use super::choice::Choice;
use super::fate::Fate;
use super::mutants::{Bearing, Mutant};
use crate::checks::measured::{Measured, percent};
use crate::record::{Finding, Level};
use crate::text;
use crate::unverified::Unverified;

fn survivor(mutant: &Mutant, fate: &Fate, test: &str) -> Finding {
    let Mutant { id, description, before, after, .. } = mutant;
    let level = if mutant.bearing == Bearing::Elsewhere { Level::Note } else { Level::Error };
    let is_reached = *fate != Fate::Unreached;
    let (how, remedy) = match is_reached {
        true => (format!("a mutant survives {test}"), format!("assert in {test} what this changes")),
        false => {
            ("a mutant survives, since no test runs this code".into(), format!("add a test of it to {test}"))
        }
    };
    let finding = Finding::new(level, format!("{how}: {description}\n- {before}\n+ {after}"));
    let finding = finding.at(&mutant.file, Some(mutant.line), Some(mutant.column));
    let fix = format!(
        "{remedy}; if it changes nothing, add the comment `gate:equivalent-mutant REASON` to the line"
    );
    let data = json!({
        "id": id, "test": test, "description": description, "before": before, "after": after, "key": after, "reached": is_reached,
    });
    Finding { data, ..finding.rule(Some("survived-mutation")).suggestion(Some(&fix)) }
}

struct Counts {
    tried: usize,
    killed: usize,
    timed_out: usize,
}

fn unverified(mutants: &[Mutant], fates: &[Fate], counts: &Counts) -> Option<Unverified> {
    // A file that a test only imports in order to mock it is no concern of the change.
    let matters = |mutant: &Mutant| counts.tried == 0 || mutant.bearing != Bearing::Elsewhere;
    let unloaded =
        mutants.iter().zip(fates).filter(|(mutant, fate)| **fate == Fate::NotLoaded && matters(mutant));
    let unloaded: BTreeSet<&String> = unloaded.map(|(mutant, _)| &mutant.file).collect();
    if !unloaded.is_empty() {
        return Some(Unverified::new(
            format!(
                "the tests do not load the workspace's copy of {}",
                text::some_of(&Vec::from_iter(unloaded))
            ),
            "have them import it from the tree, point them at the copy with `with.env`, or name it under `with.exclude`",
        ));
    }
    let unexplained = fates.iter().filter(|fate| **fate == Fate::NoTestFailed).count();
    if unexplained > counts.tried {
        return Some(Unverified::new(
            format!("{} failed the test command and no test", text::count(unexplained, "mutant")),
            "set `with.test` to the test runner alone, with no linter or formatter",
        ));
    }
    if counts.tried == 0 {
        return Some("no mutant could be tried: none compiles".into());
    }
    (2 * counts.timed_out > counts.killed).then(|| {
        Unverified::new(
            format!("most of the kills are time-outs: {} of {}", counts.timed_out, counts.killed),
            "give the tests a time limit of their own, so that they fail; on a busy machine, raise `with.grace_seconds`",
        )
    })
}

pub fn of(choice: &Choice, fates: &[Fate], cap: usize) -> Measured {
    let all = || choice.mutants.iter().zip(fates);
    let survivors = all().filter(|(_, fate)| fate.is_survival());
    let findings: Vec<Finding> =
        survivors.map(|(mutant, fate)| survivor(mutant, fate, &choice.covering[&mutant.file][0])).collect();
    let killed = fates.iter().filter(|fate| fate.is_kill()).count();
    let timed_out = fates.iter().filter(|fate| **fate == Fate::TimedOut).count();
    let counts = Counts { tried: killed + findings.len(), killed, timed_out };
    let entry = |(mutant, fate): (&Mutant, &Fate)| {
        let Mutant { id, file, line, column, before, after, .. } = mutant;
        let killed_by = fate.killer().map(|killer| &killer.name);
        json!({
            "id": id, "file": file, "line": line, "column": column, "before": before, "after": after,
            "fate": fate.name(), "killed_by": killed_by,
        })
    };
    let listed: Vec<_> = all().map(entry).collect();
    let mut measured = Measured::of(findings)
        .output(json!({ "made": choice.made, "cap": cap, "mutants": listed }))
        .unverified(unverified(&choice.mutants, fates, &counts));
    if choice.made > cap {
        measured.notes.push(format!("{cap} of {} mutants were tried, which is the cap", choice.made));
    }
    if counts.tried == 0 {
        return measured;
    }
    if timed_out > 0 {
        measured = measured.count("mutants_timed_out", timed_out);
    }
    measured
        .count("mutants_tried", counts.tried)
        .count("mutants_killed", killed)
        .metric("mutation_score", percent(killed, counts.tried))
}
