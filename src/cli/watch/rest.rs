//! When a watch comes to rest.
//!
//! A file that changes during a run was saved by a person, and needs another run, or was written by a step, and
//! would need runs for ever. Only its changing every time tells the second from the first.

use std::collections::{BTreeMap, BTreeSet};

/// The digest of each file.
pub type Tree = BTreeMap<String, [u8; 32]>;

/// After so many runs in a row that bring only the same kind of change, the runs are what brings it.
const MOST_RUNS: usize = 3;

pub enum Next {
    Run,
    /// With the files that changed during the run, and are put down to a step.
    Wait {
        written: Vec<String>,
    },
}

#[derive(Default)]
pub struct Rest {
    /// The files that steps are known to write.
    written: BTreeSet<String>,
    /// Those that changed during the runs since the last rest.
    changed: BTreeSet<String>,
    runs: usize,
}

fn differences(before: &Tree, after: &Tree) -> BTreeSet<String> {
    let all = before.keys().chain(after.keys());
    all.filter(|file| before.get(*file) != after.get(*file)).cloned().collect()
}

impl Rest {
    pub fn after_run(&mut self, before: &Tree, after: &Tree) -> Next {
        let changed = differences(before, after);
        let unexplained: BTreeSet<String> = changed.difference(&self.written).cloned().collect();
        // A step may write under a new name each time, so only an edit to a file that was there is news.
        let is_news =
            unexplained.iter().any(|file| before.contains_key(file) && !self.changed.contains(file));
        self.runs = if is_news { 1 } else { self.runs + 1 };
        if !unexplained.is_empty() && self.runs < MOST_RUNS {
            self.changed.extend(unexplained);
            return Next::Run;
        }
        self.written.extend(unexplained.intersection(&self.changed).cloned());
        (self.changed, self.runs) = Default::default();
        Next::Wait { written: changed.into_iter().collect() }
    }

    /// Whether anything changed between runs. No step wrote that.
    pub fn is_woken(&mut self, before: &Tree, after: &Tree) -> bool {
        let changed = differences(before, after);
        self.written.retain(|file| !changed.contains(file));
        !changed.is_empty()
    }
}
