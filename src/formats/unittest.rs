//! The text of Python's unittest, which Django's runner prints too.

use indexmap::IndexMap;

use super::error::NO_SUMMARY;
use super::failure::{Case, Excerpt};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::TestCounts;
use crate::text::re;

pub const FORMAT: Format =
    Format::new("unittest", "`python -m unittest` and Django's `manage.py test`", read)
        .tests()
        .sign(r"^Ran [0-9]+ tests? in [0-9.]+s$")
        .exits(&[1]);

/// The name by which a test is run again, and what failed.
#[derive(PartialEq, Eq, Hash)]
enum Failed {
    Test(String),
    Module(String),
    Fixture(String),
}

impl Failed {
    /// From a title such as `test_sum (shop.tests.Cart.test_sum)`. Before Python 3.11 the bracket ends at the class.
    fn new(method: &str, owner: &str) -> Self {
        if owner.starts_with("unittest.loader.") {
            Self::Module(method.to_owned())
        } else if re!(r"^(setUp|tearDown)(Class|Module)$").is_match(method) {
            Self::Fixture(format!("{owner}.{method}"))
        } else if owner.ends_with(&format!(".{method}")) {
            Self::Test(owner.to_owned())
        } else {
            Self::Test(format!("{owner}.{method}"))
        }
    }
}

#[derive(Default)]
struct Run {
    /// A test is listed for each subtest that fails, and counts once.
    failures: IndexMap<Failed, Excerpt>,
    current: Option<usize>,
    /// How many failures were listed, which is what the summary counts.
    listed: u64,
}

impl Run {
    fn open(&mut self, failed: Failed) {
        self.listed += 1;
        let entry = self.failures.entry(failed);
        self.current = matches!(entry, indexmap::map::Entry::Vacant(_)).then(|| entry.index());
        entry.or_default();
    }

    fn close(self, source: &Source, ran: u64, summary: &str) -> Reading {
        let count = |kinds: &[&str]| {
            let parts = re!(r"([a-z][a-z ]*)=([0-9]+)").captures_iter(summary);
            let wanted = parts.filter(|part| kinds.contains(&&part[1]));
            wanted.filter_map(|part| part[2].parse().ok()).fold(0, u64::saturating_add)
        };
        let unlisted = count(&["failures", "errors", "unexpected successes"]).saturating_sub(self.listed);
        let skipped = count(&["skipped", "expected failures"]);
        let mut parsed = Parsed::default();
        // A fixture is not among the tests that ran.
        let mut failed_tests = unlisted;
        for (failed, text) in self.failures.into_iter().filter(|_| summary.starts_with("FAILED")) {
            failed_tests = failed_tests.saturating_add((!matches!(failed, Failed::Fixture(_))).into());
            match failed {
                Failed::Test(name) => parsed.fail(case(source, name, &text), source),
                Failed::Module(name) | Failed::Fixture(name) => {
                    parsed.broke(case(source, name, &text), source)
                }
            }
        }
        let passed = ran.saturating_sub(failed_tests).saturating_sub(skipped);
        let failed = parsed.counts().failed.saturating_add(unlisted);
        parsed.summarised(TestCounts { passed, failed, skipped })
    }
}

fn case(source: &Source, name: String, text: &Excerpt) -> Case {
    let text = text.text();
    let parts: Vec<&str> = name.split('.').take(32).collect();
    let module = |length: usize| source.locator.find(&format!("{}.py", parts[..length].join("/")));
    let file = (1..=parts.len()).rev().find_map(module);
    // The exception stands flush left, after the last traceback's indented frames.
    let message = text.rsplit_once("Traceback (most recent call last):\n").map(|(_, traceback)| {
        traceback.lines().skip_while(|line| line.starts_with(' ')).collect::<Vec<_>>().join("\n")
    });
    Case { file, message, ..Case::named(name).text(text) }
}

fn read(source: &Source) -> Reading {
    let (mut run, mut ended) = (Run::default(), Vec::new());
    let (mut after_rule, mut ran) = (false, None);
    source.each_line(|line| {
        let follows_rule = std::mem::replace(&mut after_rule, re!("^={70}$").is_match(line));
        let title = re!(r"^(FAIL|ERROR|UNEXPECTED SUCCESS): (\S+) \(([^\s)]+)\)");
        if let Some(title) = title.captures(line).filter(|_| follows_rule) {
            run.open(Failed::new(&title[2], &title[3]));
            if let Some(index) = run.current.filter(|_| &title[1] == "UNEXPECTED SUCCESS") {
                run.failures[index].push("the test passed, but is expected to fail");
            }
            after_rule = &title[1] == "UNEXPECTED SUCCESS";
        } else if let Some(count) = re!(r"^Ran ([0-9]+) tests? in [0-9.]+s$").captures(line) {
            (ran, run.current) = (count[1].parse::<u64>().ok(), None);
        } else if let Some(count) =
            ran.filter(|_| re!(r"^(OK|FAILED|NO TESTS RAN)( \(.*\))?$").is_match(line))
        {
            ended.push((std::mem::take(&mut run), count, line.to_owned()));
            ran = None;
        } else if let Some(index) = run.current.filter(|_| !re!("^[=-]{70}$").is_match(line)) {
            run.failures[index].push(line);
        }
    })?;
    if ended.is_empty() || run.listed > 0 {
        return Err(NO_SUMMARY);
    }
    let mut parsed = Parsed::default();
    for (run, ran, summary) in ended {
        parsed.absorb(run.close(source, ran, &summary)?);
    }
    Ok(parsed)
}
