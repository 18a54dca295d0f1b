//! Finds each test of the base in the change, wherever it has gone and whatever it is called.

use std::collections::{HashMap, VecDeque};

use super::inventory::{Kind, Test};

/// The share of words that a test must have kept to be the same one under another name.
const LIKENESS: f64 = 0.5;
/// With more pairs than this to weigh, only the tests of one file are compared by their words.
const MOST_WEIGHED: usize = 1_000_000;

type Key = for<'a> fn(&'a Test) -> Option<[&'a str; 3]>;

/// From the surest.
const KEYS: [Key; 6] = [
    |test| Some([&test.file, &test.path, &test.digest]),
    |test| Some([&test.name, &test.digest, ""]).filter(|_| test.kind == Kind::Test),
    |test| Some([&test.file, &test.path, ""]),
    |test| Some([&test.digest, "", ""]).filter(|_| test.kind == Kind::Test && !test.words.is_empty()),
    |test| Some([&test.file, &test.name, ""]).filter(|_| test.kind == Kind::Test),
    |test| Some([&test.path, "", ""]).filter(|_| test.kind == Kind::Test),
];

fn likeness(one: &Test, other: &Test) -> f64 {
    let shared = one.words.intersection(&other.words).count();
    shared as f64 / (one.words.len() + other.words.len() - shared).max(1) as f64
}

/// For each earlier test, its place among the later ones.
pub fn pair(before: &[Test], after: &[Test]) -> Vec<Option<usize>> {
    let (mut heirs, mut is_taken) = (vec![None; before.len()], vec![false; after.len()]);
    for key in KEYS {
        let mut free: HashMap<_, VecDeque<usize>> = HashMap::new();
        for (place, test) in after.iter().enumerate().filter(|(place, _)| !is_taken[*place]) {
            key(test).into_iter().for_each(|key| free.entry((test.kind, key)).or_default().push_back(place));
        }
        for (test, heir) in before.iter().zip(&mut heirs).filter(|(_, heir)| heir.is_none()) {
            *heir = key(test).and_then(|key| free.get_mut(&(test.kind, key))?.pop_front());
            heir.iter().for_each(|place| is_taken[*place] = true);
        }
    }

    let lost: Vec<usize> =
        (0..before.len()).filter(|at| heirs[*at].is_none() && before[*at].kind == Kind::Test).collect();
    let fresh: Vec<usize> =
        (0..after.len()).filter(|at| !is_taken[*at] && after[*at].kind == Kind::Test).collect();
    let is_small = lost.len() * fresh.len() <= MOST_WEIGHED;
    let mut by_file: HashMap<&str, Vec<usize>> = HashMap::new();
    fresh.iter().for_each(|new| by_file.entry(&after[*new].file).or_default().push(*new));
    let mut alike = Vec::new();
    for old in lost {
        let candidates = if is_small { Some(&fresh) } else { by_file.get(before[old].file.as_str()) };
        let scored = candidates
            .into_iter()
            .flatten()
            .take(1000)
            .map(|new| (likeness(&before[old], &after[*new]), old, *new));
        alike.extend(scored.filter(|(score, ..)| *score >= LIKENESS));
    }
    alike.sort_by(|one, other| other.0.total_cmp(&one.0));
    for (_, old, new) in alike {
        if heirs[old].is_none() && !is_taken[new] {
            (heirs[old], is_taken[new]) = (Some(new), true);
        }
    }
    heirs
}
