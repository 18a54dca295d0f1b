//! One row, item or heading of a security report, with the lines that belong to it.

use regex::Regex;

use super::wording::{Group, State, label, marked_state, says_none, severity, state};
use crate::checks::markdown::{Block, Kind, words};
use crate::text::re;

fn severity_field() -> &'static Regex {
    re!(r"^(severity|risk|level|priority|rating)( level| rating)?$")
}

pub fn status_field() -> &'static Regex {
    re!(r"\b(status|state|resolution)$")
}

/// Whether a text is a severity and nothing else.
fn is_bare_severity(text: &str) -> bool {
    severity(text).is_some() && !words(text).contains(' ')
}

pub struct Entry<'a> {
    pub block: &'a Block,
    pub details: &'a [Block],
    pub group: Group,
}

impl<'a> Entry<'a> {
    pub fn is_row(&self) -> bool {
        !self.block.cells().is_empty()
    }

    fn field(&self, name: &Regex) -> Option<&'a str> {
        self.block.cell(name).or_else(|| self.details.iter().flat_map(|detail| detail.fields(name)).next())
    }

    /// What it gives as its severity, in a field or in a cell of its own.
    pub fn stated_severity(&self) -> Option<&'a str> {
        let mut cells = self.block.cells().iter().map(|(_, cell)| cell.as_str());
        let stated = self.field(severity_field()).or_else(|| cells.find(|cell| is_bare_severity(cell)));
        stated.filter(|said| !words(said).is_empty())
    }

    pub fn severity(&self) -> Option<&'static str> {
        match self.stated_severity() {
            Some(said) => severity(said),
            None if self.is_row() => self.group.severity,
            None => label(&self.block.text).or(self.group.severity),
        }
    }

    pub fn state(&self) -> State {
        let stated = self.field(status_field()).map(state);
        stated.or_else(|| marked_state(&self.block.text)).unwrap_or(self.group.state)
    }

    /// For a row, its cells without the severity, the status and any id.
    pub fn title(&self) -> String {
        if !self.is_row() {
            return self.block.text.clone();
        }
        let mut parts = Vec::new();
        for (column, cell) in self.block.cells() {
            let is_field = severity_field().is_match(column) || status_field().is_match(column);
            let is_id = re!(r"^(([a-z]{1,6} ?)?[0-9]+)?$").is_match(&words(cell));
            if !is_field && !is_id && !is_bare_severity(cell) {
                parts.push(cell.as_str());
            }
        }
        parts.join(": ")
    }

    fn title_without_label(&self) -> String {
        let title = self.title();
        match title.split_once(':') {
            Some((start, rest)) if is_bare_severity(start) => rest.to_owned(),
            _ => title,
        }
    }

    pub fn says_none(&self) -> bool {
        says_none(&self.title_without_label())
    }

    /// The number in a line such as `High: 3` or `Total: 7`.
    fn tally(&self) -> Option<usize> {
        let tally = re!(
            r"^(?:critical|high|medium|moderate|low|info\w*|total)(?: findings| issues)? ([0-9]+)(?: [0-9]+)*$"
        );
        tally.captures(&words(&self.block.text))?[1].parse().ok()
    }

    /// The count in a summary's row, which may have a remark beside it.
    fn count_in_row(&self) -> Option<usize> {
        let [(_, first), (column, second), ..] = self.block.cells() else { return None };
        if let Some(count) = self.block.cell(re!(r"^(count|total|number|(number of|no of|of|total) \w+)$")) {
            return count.parse().ok();
        }
        let is_other_number = re!(r"^(id|no|nr|ref|line|cvss|score|cwe|)$").is_match(column);
        if is_other_number || severity(first).is_none() || self.block.cell(re!("^status$")).is_some() {
            return None;
        }
        second.parse().ok()
    }

    /// How many findings of each severity it says there are.
    pub fn counts(&self) -> Vec<(&'static str, usize)> {
        let mut counts = Vec::new();
        for (column, cell) in self.block.cells() {
            counts.extend(severity(column).zip(cell.parse().ok()));
        }
        let in_row = self.severity().zip(self.count_in_row());
        counts.extend(in_row.or(severity(&self.block.text).zip(self.tally())));
        counts
    }

    /// A row that says what a severity means.
    fn is_legend(&self) -> bool {
        let meaning = re!(r"^(definition|meaning|criteria|sla|response time|cvss (score )?range)$");
        self.block.cell(meaning).is_some() && self.block.cell(status_field()).is_none()
    }

    fn is_passed_check(&self) -> bool {
        let said = words(self.stated_severity().unwrap_or_default());
        self.is_row() && re!(r"^(pass|passed|ok|safe|secure|none|n a)$").is_match(&said)
    }

    /// Whether it is a count, a legend or a bare label, or says that nothing was found.
    pub fn is_no_finding(&self) -> bool {
        let is_count = !self.counts().is_empty() || self.tally().is_some();
        let is_bare = words(&self.title_without_label()).is_empty() && self.details.is_empty();
        is_count || is_bare || self.is_legend() || self.is_passed_check() || self.says_none()
    }

    /// Its own line, and those of its details that cannot be another finding.
    pub fn own_lines(&self, severity: &str) -> Vec<u32> {
        let (stated, state) = (self.stated_severity(), self.state());
        let mut lines = vec![self.block.line];
        for detail in self.details {
            let gives_severity = !detail.fields(severity_field()).is_empty()
                && stated.is_some_and(|said| detail.text.contains(said));
            let gives_status = !detail.fields(status_field()).is_empty() && detail.text.len() < 80;
            // Nothing below an open critical finding can make the verdict worse.
            let is_outweighed = state == State::Open && severity == "critical";
            let is_other_row = detail.cells().len() > 2 || detail.kind == Kind::Code;
            if gives_severity || gives_status && state != State::Closed || is_outweighed && !is_other_row {
                lines.push(detail.line);
            }
        }
        lines
    }
}
