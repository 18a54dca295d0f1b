//! `cargo test`: libtest's text, once for each test binary.

use indexmap::IndexMap;

use super::captures::{group, number};
use super::error::NO_SUMMARY;
use super::failure::{Case, Excerpt};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use super::summary::tally;
use crate::record::TestCounts;
use crate::text::re;

pub const FORMAT: Format = Format::new("cargo-test", "`cargo test`", read)
    .tests()
    .sign(r"^test result: (ok|FAILED)\. |^running [0-9]+ tests?$")
    .exits(&[101]);

/// One binary's run.
#[derive(Default)]
struct Suite {
    total: u64,
    results: IndexMap<String, String>,
    output: IndexMap<String, Excerpt>,
    /// Whose captured output is being printed. Nothing in that is libtest's own.
    quoting: Option<String>,
    /// The list of failed names that follows the captured output.
    listed: Option<Vec<String>>,
    rest: Excerpt,
}

fn case(source: &Source, name: &str) -> Case {
    match re!(r"^(.+\.(?:rs|md)) - .*\(line ([0-9]+)\)").captures(name) {
        Some(doc) => Case { file: Some(source.file(&doc[1])), line: number(&doc, 2), ..Case::named(name) },
        None => Case::named(name),
    }
}

impl Suite {
    /// Takes a line, and gives the totals if it is this binary's summary.
    fn read(&mut self, line: &str) -> Option<TestCounts> {
        if let Some(summary) = line.strip_prefix("test result: ") {
            let counts = tally(summary);
            let measured =
                re!(r"([0-9]+) measured").captures(summary).and_then(|found| number(&found, 1)).unwrap_or(0);
            let all = [counts.passed, counts.failed, counts.skipped, measured.into()]
                .into_iter()
                .fold(0, u64::saturating_add);
            let in_place = self.quoting.is_none()
                || self
                    .listed
                    .as_ref()
                    .is_some_and(|names| names.len() as u64 == counts.failed && counts.failed > 0);
            if in_place && all == self.total {
                return Some(counts);
            }
        }
        if let Some(head) = re!(r"^---- (.+) std(?:out|err) ----$").captures(line) {
            (self.quoting, self.listed) = (Some(head[1].to_owned()), None);
        } else if line == "failures:" {
            self.listed = Some(Vec::new());
        } else if let (Some(names), Some(name)) = (&mut self.listed, line.strip_prefix("    ")) {
            names.push(name.to_owned());
        } else if let Some(name) = &self.quoting {
            self.output.entry(name.clone()).or_default().push(line);
        } else if let Some(found) =
            re!(r"^test (.+?)(?: - should panic| - compile fail| - compile)? \.\.\. (.*)$").captures(line)
        {
            self.results.insert(found[1].to_owned(), group(&found, 2).to_owned());
        } else {
            self.rest.push(line);
        }
        None
    }

    fn close(self, source: &Source, totals: TestCounts) -> Reading {
        let mut parsed = Parsed::default();
        let failed = self.listed.unwrap_or_default();
        for name in failed.iter().filter(|_| totals.failed > 0) {
            let text = self.output.get(name).map(Excerpt::text).unwrap_or_default();
            let case = case(source, name).text(text);
            let doctest = case.file.clone().zip(case.line);
            parsed.fail(case, source);
            // A doctest's panic counts lines in the program that rustdoc made of it.
            if let (Some((file, line)), Some(finding)) = (doctest, parsed.findings.last_mut())
                && finding.file.as_ref() == Some(&file)
            {
                (finding.line, finding.column) = (Some(line), None);
            }
        }
        for (name, result) in self.results.iter().filter(|(name, _)| !failed.contains(name)) {
            match result.strip_prefix("ignored") {
                Some(why) => parsed.skip(Case {
                    message: Some(why.trim_start_matches(", ").to_owned()),
                    ..case(source, name)
                }),
                None if result == "ok" => parsed.pass(case(source, name)),
                None => {}
            }
        }
        parsed.summarised(totals)
    }

    /// The binary died, as on an abort or a stack overflow, or a test ended the process.
    fn abandon(self, parsed: &mut Parsed, source: &Source) {
        // If the only test that was still running exits with 0, no test is left out.
        let count = |start: &str| self.results.values().filter(|it| it.starts_with(start)).count() as u64;
        let (passed, skipped) = (count("ok") + 1, count("ignored"));
        if source.passed && passed + skipped == self.total {
            let totals = TestCounts { passed, skipped, failed: 0 };
            return self.close(source, totals).into_iter().for_each(|suite| parsed.absorb(suite));
        }
        parsed.broke(
            Case {
                message: Some("a test binary ended without a summary".into()),
                ..Case::named("test binary").text(self.rest.text())
            },
            source,
        );
    }
}

fn read(source: &Source) -> Reading {
    let (mut parsed, mut open) = (Parsed::default(), None::<Suite>);
    source.each_line(|line| {
        let start = re!(r"^running ([0-9]+) tests?$").captures(line);
        if let Some(start) = start.filter(|_| open.as_ref().is_none_or(|suite| suite.quoting.is_none())) {
            let next = Suite { total: start[1].parse().unwrap_or(0), ..Suite::default() };
            open.replace(next).into_iter().for_each(|suite| suite.abandon(&mut parsed, source));
        } else if let Some(totals) = open.as_mut().and_then(|suite| suite.read(line)) {
            open.take()
                .and_then(|suite| suite.close(source, totals).ok())
                .into_iter()
                .for_each(|suite| parsed.absorb(suite));
        }
    })?;
    open.into_iter().for_each(|suite| suite.abandon(&mut parsed, source));
    if parsed.tests.is_some() { Ok(parsed) } else { Err(NO_SUMMARY) }
}
