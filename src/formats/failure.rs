//! Makes a finding of a failed test: its place, message, values and stack, from the runner's text.

use std::collections::VecDeque;

use super::captures::{group, number};
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Category, Finding, Level, TestInfo, TestKey};
use crate::text::{self, re};

const STACK_LINES: usize = 5;

/// The start and end of a text that may be of any length.
#[derive(Debug, Default)]
pub struct Excerpt {
    head: Vec<String>,
    tail: VecDeque<String>,
}

impl Excerpt {
    const LINES: usize = 100;

    pub fn push(&mut self, line: &str) {
        let line = text::clip(line, 1024);
        if self.head.len() < Self::LINES {
            return self.head.push(line);
        }
        self.tail.push_back(line);
        if self.tail.len() > Self::LINES {
            self.tail.pop_front();
        }
    }

    /// The lines, less the indent that they share.
    pub fn text(&self) -> String {
        let lines = || self.head.iter().chain(&self.tail);
        let indent = |line: &String| line.len() - line.trim_start_matches(' ').len();
        let shared = lines().filter(|line| !line.trim().is_empty()).map(indent).min().unwrap_or(0);
        lines().map(|line| line.get(shared..).unwrap_or_default()).collect::<Vec<_>>().join("\n")
    }
}

/// A test as a runner describes it.
#[derive(Debug, Default)]
pub struct Case {
    pub name: String,
    pub suite: Option<String>,
    /// The file that defines it, relative to the root.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The runner's own short message, where it gives one.
    pub message: Option<String>,
    pub text: String,
}

struct Frame<'a> {
    line: &'a str,
    /// The ways to read its path, the likeliest first.
    paths: Vec<String>,
    row: Option<u32>,
    column: Option<u32>,
}

fn frame(line: &str) -> Option<Frame<'_>> {
    let line = line.trim();
    if line.len() > 1024 || !line.bytes().any(|byte| byte.is_ascii_digit()) {
        return None;
    }
    if let Some(java) = re!(r"^at (?:[^ (]*/)?((?:[\w$]+\.)*)[\w$]+\.[^.(]+\(([^():]+):([0-9]+)\)$")
        .captures(line)
        .filter(|java| re!(r"\.(java|kt|groovy|scala)$").is_match(&java[2]))
    {
        let path = java[1].replace('.', "/") + &java[2];
        return Some(Frame {
            line,
            paths: vec![path, java[2].to_owned()],
            row: number(&java, 3),
            column: None,
        });
    }
    let shapes = [
        re!(r"(?:panicked|as expected) at (.+?):([0-9]+):([0-9]+):?$"),
        re!(r#"^File "(.+)", line ([0-9]+)"#),
        re!(r"^(?:at )?[^(]* \((.+):([0-9]+):([0-9]+)\)(?: \{)?$"),
        re!(r"^(?:at (?:async )?|❯ )(.+):([0-9]+):([0-9]+)(?: \{)?$"),
        re!(r"^\(?(?:from function .* )?in (?:test )?file (.+), line ([0-9]+)[,)]$"),
        re!(r"^(?:# )?([^:]+): line ([0-9]+): "),
        re!(r"^(?:# |from )?([^:]+\.rb):([0-9]+):in "),
        re!(r"^[^\s:]+: ([^:]+):([0-9]+): .*Assertion "),
        re!(r"^Assertion failed: .*, file (.+), line ([0-9]+)\.$"),
        re!(r"^(\S+\.dart) ([0-9]+):([0-9]+)\s"),
        re!(
            r"^(?:E\s+)?((?:file:|[A-Za-z]:)?[^:|│>\s][^:|│]*\.[A-Za-z]{1,6}):([0-9]+)(?::([0-9]+))?(?:$|:| \+0x)"
        ),
    ];
    let found = shapes.iter().find_map(|shape| shape.captures(line))?;
    let path = group(&found, 1);
    // vitest puts a function's name before the path, and a path may hold spaces itself.
    let paths = [Some(path), path.split_once(' ').map(|(_, rest)| rest)]
        .into_iter()
        .flatten()
        .map(str::to_owned)
        .collect();
    Some(Frame { line, paths, row: number(&found, 2), column: number(&found, 3) })
}

/// The first lines that say what went wrong.
fn headline(text: &str) -> String {
    let marked: Vec<&str> = text.lines().filter_map(|line| line.strip_prefix("E ")).map(str::trim).collect();
    if !marked.is_empty() {
        return marked[..marked.len().min(4)].join("\n");
    }
    let from = re!(r"(?m)^thread .*panicked at .*\n").find(text).map_or(0, |panic| panic.end());
    let is_noise = |line: &&str| {
        re!(r"^\s*(>?\s*[0-9]*\s*\||\(?(from function .* )?in (test )?file .*, line [0-9]|note: run with|stack backtrace:|goroutine [0-9])").is_match(line)
    };
    let is_end = |line: &&str| {
        is_noise(line)
            || re!(r"^\s*(at |❯ |› |/.*:[0-9]+$|# \S+:[0-9]+:in |\S+\.rb:[0-9]+:in )").is_match(line)
    };
    let lines = text[from..].lines().filter(|line| !line.trim().is_empty()).skip_while(is_noise);
    lines
        .take_while(|line| !is_end(line))
        .take(6)
        .map(str::trim_end)
        .collect::<Vec<_>>()
        .join("\n")
        .trim()
        .to_owned()
}

/// What was expected and what came, in the wordings of the common assertion libraries.
fn values(text: &str) -> Option<(String, String)> {
    let shapes = [
        re!(
            r"(?m)^\s*Expected(?: \w+)?: +(?<expected>.+)\n\s*(?:Received(?: \w+)?|Actual|but: was):? +(?<actual>.+)$"
        ),
        re!(r"(?m)^\s*expected: (?<expected>.+)\n\s*got: (?<actual>.+)$"),
        re!(r"(?m)^\s*left: (?<actual>.+)\n\s*right: (?<expected>.+)$"),
        re!(r"expected: ?<(?<expected>.*)> but was: ?<(?<actual>.*)>"),
        re!(
            r"(?m)expected (?<actual>.+) to (?:be|equal|(?:deeply|strictly) equal) (?<expected>.+?)(?: //.*)?$"
        ),
        re!(r"(?m)^(?:E +)?(?:AssertionError: )?assert (?<actual>.+) == (?<expected>.+)$"),
        re!(
            r"(?m)Failed asserting that (?<actual>.+) (?:is identical to|matches expected) (?<expected>.+)\.$"
        ),
        re!(r"(?m)(?: = |got:? )(?<actual>.+?)[,;] want:? (?<expected>.+)$"),
        re!(r"(?m)^\s*actual: (?<actual>.+),\n\s*expected: (?<expected>.+),$"),
    ];
    let found = shapes.iter().find_map(|shape| shape.captures(text))?;
    Some((text::clip(&found["expected"], 512), text::clip(&found["actual"], 512)))
}

impl Case {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// For runners whose test names are unique only within a file.
    pub fn in_file(name: impl Into<String>, file: &str) -> Self {
        let file = (!file.is_empty()).then(|| file.to_owned());
        Self { suite: file.clone(), file, ..Self::named(name) }
    }

    pub fn text(self, text: impl Into<String>) -> Self {
        Self { text: text.into(), ..self }
    }

    /// For a runner that knows only how a test ended and what it printed. The message starts at the first place named.
    pub fn printed(self, ending: &str, output: &str) -> Self {
        let from_place: Vec<&str> = output.lines().skip_while(|line| frame(line).is_none()).take(6).collect();
        let message = if from_place.is_empty() { ending.to_owned() } else { from_place.join("\n") };
        let text = if output.trim().is_empty() { ending } else { output };
        Self { message: Some(message), ..self.text(text) }
    }

    fn info(&self) -> TestInfo {
        TestInfo {
            name: self.name.clone(),
            suite: self.suite.clone(),
            file: self.file.clone(),
            ..TestInfo::default()
        }
    }

    pub fn failure(self, source: &Source) -> Finding {
        let text = text::plain(&self.text);
        let mut frames: Vec<Frame> = text.lines().filter_map(frame).collect();
        let stack = frames.iter().take(STACK_LINES).map(|frame| frame.line.to_owned()).collect();
        // Python prints the innermost frame last.
        if frames.first().is_some_and(|first| first.paths[0].ends_with(".py")) {
            frames.reverse();
        }
        let own = |file: &String| source.locator.is_own(file);
        let existing =
            |frame: &Frame| frame.paths.iter().filter_map(|path| source.locator.find(path)).find(own);
        let likely = |frame: &Frame| {
            let file = Some(source.file(&frame.paths[0])).filter(own)?;
            // Without a function's name before it, the path may turn out to be the runtime's or a package's.
            if frame.paths.get(1).is_some_and(|rest| !own(&source.file(rest))) {
                return None;
            }
            self.file.as_ref().is_none_or(|known| *known == file).then_some(file)
        };
        let place = |choose: &dyn Fn(&Frame) -> Option<String>| {
            frames.iter().find_map(|frame| Some((choose(frame)?, frame.row, frame.column)))
        };
        let defined = || (self.file.clone().unwrap_or_default(), self.line, None);
        let (file, line, column) = place(&existing).or_else(|| place(&likely)).unwrap_or_else(defined);

        let said = headline(self.message.as_deref().filter(|said| !said.trim().is_empty()).unwrap_or(&text));
        let message = if said.is_empty() { "the test failed".to_owned() } else { text::clip(&said, 1024) };
        let (expected, actual) = values(&text).or_else(|| values(&message)).unzip();
        let test = Some(TestInfo { expected, actual, stack, ..self.info() });
        let detail = if text.trim().is_empty() { self.message.as_deref().unwrap_or_default() } else { &text };
        Finding {
            test,
            ..Finding::new(Level::Error, message)
                .category(Category::Test)
                .at(&file, line, column)
                .detail(detail)
        }
    }
}

impl Parsed {
    pub(super) fn pass(&mut self, case: Case) {
        self.counts().passed += 1;
        self.passed.push(TestKey::from(&case.info()));
    }

    /// The test failed, and passed when its runner tried it again.
    pub(super) fn pass_on_retry(&mut self, case: Case, source: &Source) {
        self.counts().passed += 1;
        self.passed.push(TestKey::from(&case.info()));
        let first = case.failure(source).rule(Some("passed-on-retry"));
        let message = format!("passed only on a retry: {}", first.message);
        self.findings.push(Finding {
            level: Level::Warning,
            severity: Level::Warning.severity(),
            message,
            ..first
        });
    }

    pub(super) fn fail(&mut self, case: Case, source: &Source) {
        self.counts().failed += 1;
        self.findings.push(case.failure(source));
    }

    /// Something outside any one test failed, such as loading a file. It counts as one failed test,
    /// but has no name to be run again by.
    pub(super) fn broke(&mut self, case: Case, source: &Source) {
        self.counts().failed += 1;
        self.findings.push(case.failure(source).rule(Some(Finding::SUITE_ERROR)));
    }

    pub(super) fn skip(&mut self, case: Case) {
        self.counts().skipped += 1;
        let why = case.message.as_deref().map(str::trim).filter(|why| !why.is_empty());
        let message =
            why.map_or_else(|| "skipped".to_owned(), |why| format!("skipped: {}", text::clip(why, 256)));
        let finding = Finding::new(Level::Note, message).category(Category::Test).rule(Some("skipped-test"));
        let finding = finding.at(case.file.as_deref().unwrap_or_default(), case.line, None);
        self.findings.push(Finding { test: Some(case.info()), ..finding });
    }

    /// Takes the runner's own totals, for output that names only some of its tests.
    pub(super) fn summarised(mut self, mut totals: crate::record::TestCounts) -> Reading {
        let named = *self.counts();
        totals.failed = totals.failed.max(named.failed);
        self.claims_failures(totals.failed);
        if totals.skipped > named.skipped {
            let message =
                format!("{} skipped", text::count((totals.skipped - named.skipped) as usize, "test"));
            self.findings
                .push(Finding::new(Level::Note, message).category(Category::Test).rule(Some("skipped-test")));
        }
        self.tests = Some(totals);
        Ok(self)
    }
}
