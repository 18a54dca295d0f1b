//! Runs tests in a process of their own, and reads which one failed.

use std::path::PathBuf;
use std::time::Duration;

use super::sandbox::Sandbox;
use crate::checks::options::pattern;
use crate::formats::Parsed;
use crate::record::{Finding, Level, TestKey};
use crate::text;
use crate::unverified::Unverified;

pub enum Ending {
    Passed {
        /// Whether gate can read the runner, so that a failure must name a test.
        counts_tests: bool,
    },
    Failed {
        test: Option<String>,
        is_broken: bool,
        /// The last that it printed.
        said: String,
    },
    TimedOut,
}

/// Whether this is what a runner says of code that does not compile.
pub fn is_broken(sandbox: &Sandbox, said: &str) -> Result<bool, Unverified> {
    let broken = &sandbox.options.broken;
    Ok(!broken.is_empty() && pattern(broken)?.is_match(&text::plain(said)))
}

fn log_of(sandbox: &Sandbox) -> PathBuf {
    sandbox.host.out.join(format!("worker-{}.log", sandbox.number))
}

fn reports(sandbox: &Sandbox) -> Vec<PathBuf> {
    if sandbox.options.reports.is_empty() {
        return Vec::new();
    }
    let folder = glob::Pattern::escape(&sandbox.tree.join(&sandbox.host.folder).to_string_lossy());
    glob::glob(&format!("{folder}/{}", sandbox.options.reports)).into_iter().flatten().flatten().collect()
}

/// What cannot be read names no test.
fn read(sandbox: &Sandbox) -> Parsed {
    let printed = ("auto-tests", log_of(sandbox));
    let mut all = Parsed::default();
    for (format, file) in reports(sandbox).into_iter().map(|file| ("junit", file)).chain([printed]) {
        all.absorb(sandbox.host.parse(format, &file.to_string_lossy()).unwrap_or_default());
    }
    all
}

/// A test, or else a test file that cannot be loaded.
fn first_failure(sandbox: &Sandbox, findings: &[Finding]) -> Option<String> {
    let errors = || findings.iter().filter(|finding| finding.level == Level::Error);
    let test = errors().find_map(|finding| Some(TestKey::from(finding.test.as_ref()?).id()));
    let unloadable = || {
        let finding = errors().find(|finding| finding.rule.as_deref() == Some(Finding::SUITE_ERROR))?;
        Some(finding.file.clone().unwrap_or_else(|| text::clip(&finding.message, 100)))
    };
    Some(test.or_else(unloadable)?.replace(&format!("{}/", sandbox.tree.display()), ""))
}

fn last_words(ending: &str) -> String {
    ending[ending.ceil_char_boundary(ending.len().saturating_sub(600))..].trim().to_owned()
}

/// Runs one of the commands that prepare for the tests, and tells how it failed.
pub fn prepare(
    sandbox: &Sandbox,
    command: &str,
    patience: Option<Duration>,
) -> Result<Option<Ending>, Unverified> {
    Ok(match sandbox.host.run_as(&sandbox.shell(command), log_of(sandbox), patience)? {
        None => Some(Ending::TimedOut),
        Some(ran) if ran.succeeded() => None,
        Some(ran) => Some(Ending::Failed { test: None, is_broken: true, said: last_words(&ran.ending) }),
    })
}

pub fn run(
    sandbox: &Sandbox,
    setup: &[String],
    tests: &[String],
    patience: Option<Duration>,
) -> Result<Ending, Unverified> {
    let log = log_of(sandbox);
    reports(sandbox).iter().try_for_each(std::fs::remove_file)?;
    for command in setup {
        if let Some(ending) = prepare(sandbox, command, patience)? {
            return Ok(ending);
        }
    }
    std::fs::write(&log, "")?;
    let launch = sandbox.command(&sandbox.options.test, tests);
    let Some(ran) = sandbox.host.run_as(&launch, log.clone(), patience)? else { return Ok(Ending::TimedOut) };
    if matches!(ran.code, Some(126 | 127)) {
        return Err(Unverified::new(
            format!("the tests cannot be started: {}", ran.ending),
            "install their runner",
        ));
    }
    let parsed = read(sandbox);
    if ran.succeeded() {
        return Ok(Ending::Passed { counts_tests: parsed.tests.is_some_and(|tests| tests.passed > 0) });
    }
    Ok(Ending::Failed {
        test: first_failure(sandbox, &parsed.findings),
        is_broken: is_broken(sandbox, &text::read(&log, 64 * text::MIB).unwrap_or_default())?,
        said: last_words(&ran.ending),
    })
}
