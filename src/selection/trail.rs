//! What the runners' helpers report: one line of JSON for each event.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use serde::Deserialize;

use crate::record::TestFile;
use crate::text;

const LARGEST: u64 = 512 * text::MIB;
/// In place of a function's name: the file was read as data, or the programs that this test file started were used.
const READ: &str = "*";
const CHILDREN: &str = "&";

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum Event {
    Ran {
        test: String,
        #[serde(default)]
        seconds: f64,
        #[serde(default)]
        passes: u64,
    },
    LeftOut {
        test: String,
    },
    Failed {
        test: String,
        name: String,
    },
    Stopped,
    MeasuresCoverage,
    /// By file, the functions that a test file ran. With no test, those that may serve any.
    Used {
        test: Option<String>,
        used: HashMap<String, Vec<String>>,
    },
    /// By each module that a test file loaded, the functions that it did not run.
    Unrun {
        test: String,
        unrun: HashMap<String, Vec<String>>,
    },
    Opened {
        counts: HashMap<String, usize>,
    },
}

/// What one test file used, or what all of them may have.
#[derive(Default)]
pub struct Usage {
    pub ran: BTreeMap<String, BTreeSet<String>>,
    /// One entry for each time that the test file ran.
    pub unrun: Vec<(String, Vec<String>)>,
    pub read: BTreeSet<String>,
    /// The test files whose child processes it used.
    pub children_of: BTreeSet<String>,
}

/// Paths start at the root.
#[derive(Default)]
pub struct Trail {
    pub ran: BTreeMap<String, TestFile>,
    pub left_out: BTreeSet<String>,
    pub failed: BTreeSet<String>,
    /// Test files were left out after a failure.
    pub has_stopped: bool,
    /// The project measures coverage, so no test was left out.
    pub measures_coverage: bool,
    pub usage: BTreeMap<String, Usage>,
    pub shared: Usage,
    /// How often each file was opened for a use that is reported here.
    pub opened: HashMap<String, usize>,
}

/// The names of the tests that a part of the trail reports as failed.
pub fn failures_in(lines: &str) -> Vec<String> {
    let mut names = Vec::new();
    for line in lines.lines().filter(|line| line.contains("\"failed\"")) {
        if let Ok(Event::Failed { name, .. }) = serde_json::from_str(line) {
            names.push(name);
        }
    }
    names
}

impl Trail {
    /// Nothing is recorded from a trail with a line that cannot be read.
    pub fn read(file: &Path, root: &Path) -> Self {
        let mut trail = Self::default();
        let mut is_whole = true;
        for line in text::read(file, LARGEST).unwrap_or_default().lines() {
            match serde_json::from_str(line) {
                Ok(event) => trail.add(event, root),
                Err(_) => is_whole = false,
            }
        }
        trail.left_out.retain(|file| !trail.ran.contains_key(file));
        if !is_whole {
            trail.usage.clear();
        }
        trail
    }

    fn add(&mut self, event: Event, root: &Path) {
        let name = |path: &str| {
            Path::new(path).strip_prefix(root).unwrap_or(Path::new(path)).to_string_lossy().into_owned()
        };
        match event {
            Event::Ran { test, seconds, passes } => {
                let file = self.ran.entry(name(&test)).or_default();
                file.duration_ms += (seconds * 1000.0) as u64;
                file.passes += passes;
            }
            Event::LeftOut { test } => _ = self.left_out.insert(name(&test)),
            Event::Failed { test, .. } => _ = self.failed.insert(name(&test)),
            Event::Stopped => self.has_stopped = true,
            Event::MeasuresCoverage => self.measures_coverage = true,
            Event::Used { test, used } => {
                let usage = test.map_or(&mut self.shared, |test| self.usage.entry(name(&test)).or_default());
                for (file, functions) in used {
                    usage.add(name(&file), functions);
                }
            }
            Event::Unrun { test, unrun } => {
                let modules = unrun.into_iter().map(|(file, functions)| (name(&file), functions));
                self.usage.entry(name(&test)).or_default().unrun.extend(modules);
            }
            Event::Opened { counts } => {
                for (file, count) in counts {
                    *self.opened.entry(name(&file)).or_default() += count;
                }
            }
        }
    }
}

impl Usage {
    fn add(&mut self, file: String, functions: Vec<String>) {
        for function in functions {
            match function.as_str() {
                READ => self.read.insert(file.clone()),
                CHILDREN => self.children_of.insert(file.clone()),
                _ => self.ran.entry(file.clone()).or_default().insert(function),
            };
        }
    }
}
