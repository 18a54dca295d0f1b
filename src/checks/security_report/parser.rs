//! Walks the blocks of a security report, and collects its findings.

use std::collections::{HashMap, HashSet};

use super::entry::{Entry, status_field};
use super::wording::{Group, State, group, is_grave, label, looks_grave, says_none, severity};
use crate::checks::markdown::{self, Block, Kind, words};
use crate::record::{Finding, Level};
use crate::text::{self, re};
use crate::unverified::Unverified;

#[derive(Default)]
pub struct ReportParser<'a> {
    file: &'a str,
    pub findings: Vec<Finding>,
    /// How many of each severity are listed, closed ones included.
    listed: HashMap<&'static str, usize>,
    /// A summary's count for each severity, and its line.
    counted: Vec<(&'static str, usize, u32)>,
    /// Whether anything in it reads as a security report.
    pub understood: bool,
    /// The first line that may be a finding and cannot be read as one.
    pub unclear: Option<Unverified>,
    /// The lines that were read as a finding, a count or a heading over findings, or that say no more than their finding.
    read: HashSet<u32>,
}

impl<'a> ReportParser<'a> {
    pub fn parse(file: &'a str, source: &str, blocks: &[Block]) -> Self {
        let mut parser = Self { file, ..Self::default() };
        parser.walk(blocks, Group::default());
        parser.drop_repeated_advice(blocks);
        parser.note_unread_finding(source);
        parser
    }

    /// A summary that counts more grave findings than the report lists.
    pub fn miscount(&self) -> Option<Unverified> {
        for (name, count, line) in &self.counted {
            let listed = self.listed.get(name).copied().unwrap_or(0);
            if is_grave(name) && *count > listed {
                let reason =
                    format!("{}:{line} counts {count} {name}, but the report lists {listed}", self.file);
                return Some(Unverified::new(reason, "list each finding with its status"));
            }
        }
        None
    }

    fn total_listed(&self) -> usize {
        self.listed.values().sum()
    }

    fn mark_unclear(&mut self, line: u32, what: &str, fix: &str) {
        self.unclear.get_or_insert(Unverified::new(format!("{}:{line}: {what}", self.file), fix));
    }

    fn mark_unrated(&mut self, block: &Block) {
        let fix = "mark it CRITICAL, HIGH, MEDIUM or LOW";
        self.mark_unclear(block.line, "the severity of this finding cannot be told", fix);
    }

    /// Takes a block and its details. Gives false if they are neither a finding nor a count.
    fn take(&mut self, block: &Block, details: &[Block], group: Group) -> bool {
        let entry = Entry { block, details, group };
        for (severity, count) in entry.counts() {
            self.counted.push((severity, count, block.line));
        }
        if entry.is_no_finding() {
            self.read.insert(block.line);
            self.understood |= entry.is_row() || entry.severity().is_some() || entry.says_none();
            return true;
        }
        let (state, is_stated) = (entry.state(), entry.stated_severity().is_some());
        match entry.severity() {
            Some(severity) => {
                *self.listed.entry(severity).or_default() += 1;
                self.add_finding(&entry, severity);
            }
            None if state == State::Accepted && !is_stated => self.add_finding(&entry, "unrated"),
            None if is_stated || group.lists_findings && block.heading().is_none() => {
                if state != State::Closed {
                    self.mark_unrated(block);
                }
            }
            None => return false,
        }
        true
    }

    fn add_finding(&mut self, entry: &Entry, severity: &str) {
        self.understood = true;
        self.read.extend(entry.own_lines(severity));
        let status = match entry.state() {
            State::Open => "open",
            State::Accepted => "accepted",
            State::Closed => return,
        };
        let level = if is_grave(severity) { Level::Error } else { Level::Warning };
        let message = format!("{status} {}: {}", severity.to_uppercase(), text::clip(&entry.title(), 300));
        let finding = Finding::new(level, message)
            .at(self.file, Some(entry.block.line), None)
            .rule(Some(&format!("{severity}-{status}")))
            .suggestion(Some("fix it, and set its status to Resolved"));
        self.findings.push(finding);
    }

    fn walk(&mut self, blocks: &[Block], above: Group) {
        let before = (self.total_listed(), self.counted.len());
        // The first plain line under a heading that names a severity.
        let mut prose = None;
        let mut at = 0;
        while let Some(block) = blocks.get(at) {
            let below = blocks_below(blocks, at);
            match &block.kind {
                Kind::Heading(_) => self.heading(block, below, above),
                Kind::Item(_) if is_group_item(block, below) => self.group_item(block, below, above),
                Kind::Item(_) | Kind::Row(_) => _ = self.take(block, below, above),
                Kind::Line if says_none(&block.text) => (self.understood, prose) = (true, None),
                Kind::Line if is_finding_line(block, above) => _ = self.take(block, &[], above),
                Kind::Line if above.severity.is_some() => prose = prose.or(Some(block)),
                _ => {}
            }
            at += 1 + below.len();
        }
        let has_answer = before != (self.total_listed(), self.counted.len())
            || blocks.iter().any(|block| says_none(&block.text) || !block.cells().is_empty());
        if let Some(block) = prose.filter(|_| !has_answer && above.state != State::Closed) {
            self.mark_unclear(
                block.line,
                "this may or may not be a finding",
                "make it a list item, or write \"None\"",
            );
        }
        self.understood |= above.severity.is_some();
    }

    /// A heading is a group of findings, one finding, or a topic.
    fn heading(&mut self, block: &Block, below: &[Block], above: Group) {
        if let Some(group) = group(&block.text, above) {
            self.read.insert(block.line);
            return self.walk(below, group);
        }
        let own = &below[..below.iter().take_while(|next| next.heading().is_none()).count()];
        let has_several_labels = own.iter().filter(|next| label(&next.text).is_some()).count() > 1;
        let has_severity_field = own.iter().any(|next| !next.fields(re!("^severity$")).is_empty());
        if (has_severity_field || !has_several_labels) && self.take(block, own, above) {
            return self.walk(&below[own.len()..], Group::default());
        }

        let before = self.total_listed();
        let severity = severity(&block.text).or(above.severity);
        self.walk(below, Group { severity, lists_findings: false, ..above });
        let says_something = !own.is_empty() && !own.iter().any(|next| says_none(&next.text));
        if self.total_listed() > before {
            self.read.insert(block.line);
        } else if says_something && above.lists_findings && above.state != State::Closed {
            self.mark_unrated(block);
        }
    }

    fn group_item(&mut self, block: &Block, below: &[Block], above: Group) {
        self.read.insert(block.line);
        let inner: Vec<Block> =
            below.iter().map(|next| Block { depth: next.depth - 1, ..next.clone() }).collect();
        self.walk(&inner, group(&block.text, above).unwrap_or(above));
    }

    /// Notes the first line that looks like a grave finding and was not read as anything.
    fn note_unread_finding(&mut self, source: &str) {
        for (number, line) in markdown::lines(source) {
            if self.read.contains(&number) {
                continue;
            }
            // A table's head may name severities as its columns.
            let is_head = line.split('|').filter(|cell| severity(cell).is_some()).count() > 2;
            if let Some(name) = looks_grave(&line).filter(|_| !is_head) {
                let what =
                    format!("this looks like a {} finding, but cannot be read as one", name.to_uppercase());
                let fix =
                    "make it a row, item or heading with its status, outside any code block, or reword it";
                return self.mark_unclear(number, &what, fix);
            }
        }
    }

    /// Drops the recommendations that only repeat an open finding. Any other may be all that is said of one.
    fn drop_repeated_advice(&mut self, blocks: &[Block]) {
        let advice = lines_of_advice(blocks);
        let is_advice = |finding: &Finding| finding.line.is_some_and(|line| advice.contains(&line));
        let others = self.findings.iter().filter(|finding| !is_advice(finding));
        let open: HashSet<Option<String>> = others.map(|finding| finding.rule.clone()).collect();
        self.findings.retain(|finding| !is_advice(finding) || !open.contains(&finding.rule));
    }
}

/// The lines under a heading such as "Recommendations" that give no status.
fn lines_of_advice(blocks: &[Block]) -> HashSet<u32> {
    let heading = re!(r"^([0-9.]+ )?((summary of|\w+) )?(recommendations|next steps|action (items|plan))$");
    let mut lines = HashSet::new();
    for (at, block) in blocks.iter().enumerate() {
        if block.heading().is_none() || !heading.is_match(&words(&block.text)) {
            continue;
        }
        for inner in markdown::section(blocks, at) {
            if inner.heading().is_none() && inner.cell(status_field()).is_none() {
                lines.insert(inner.line);
            }
        }
    }
    lines
}

/// A heading's section, or what is nested in an item.
fn blocks_below(blocks: &[Block], at: usize) -> &[Block] {
    if blocks[at].heading().is_some() {
        return markdown::section(blocks, at);
    }
    if !blocks[at].is_top_item() {
        return &[];
    }
    let rest = &blocks[at + 1..];
    &rest[..rest.iter().take_while(|next| next.depth > 0 && !next.is_top_item()).count()]
}

/// An item such as `- Critical:` with the findings nested in it.
fn is_group_item(block: &Block, below: &[Block]) -> bool {
    !below.is_empty()
        && below.iter().all(|next| next.depth > 1)
        && group(&block.text, Group::default()).is_some()
}

fn is_finding_line(block: &Block, above: Group) -> bool {
    let starts_grave = re!(r"^\W*(CRITICAL|HIGH)\b|(?i)^\W*(severity\W+)?(critical|high)\s*($|[\]:])");
    starts_grave.is_match(&block.text) || above.lists_findings && label(&block.text).is_some()
}
