//! pytest's text.

use super::captures::group;
use super::error::NO_SUMMARY;
use super::failure::{Case, Excerpt};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use super::summary::tally;
use crate::record::TestCounts;
use crate::text::re;

pub const FORMAT: Format = Format::new("pytest", "pytest's text", read)
    .tests()
    .sign(r"^=+ test session starts =+$|^(=+ )?(no tests ran|[0-9]+ [a-z ]+(, [0-9]+ [a-z ]+)*) in [0-9.]+s( \([0-9:]+\))?( =+)?$")
    .exits(&[1]);

#[derive(Default)]
struct Session {
    /// Each failure's title and traceback.
    blocks: Vec<(String, Excerpt)>,
    /// The short summary: node id and message.
    listed: Vec<(String, String)>,
    passed: Vec<String>,
    section: String,
    /// Whether a test's captured output is being printed.
    captured: bool,
    /// The last summary wins: any before it was printed by a test.
    totals: Option<TestCounts>,
}

impl Session {
    fn read(&mut self, line: &str) {
        if let Some(summary) = re!(r"^(?:=+ )?(no tests ran|[0-9]+ [a-z ]+(?:, [0-9]+ [a-z ]+)*) in [0-9.]+s(?: \([0-9:]+\))?(?: =+)?$").captures(line) {
            self.totals = Some(tally(&summary[1]));
        } else if let Some(title) = re!(r"^=+ (.+) =+$").captures(line) {
            if &title[1] == "short test summary info" {
                self.listed.clear();
            }
            if !self.captured || matches!(&title[1], "FAILURES" | "short test summary info" | "warnings summary" | "PASSES") {
                (self.section, self.captured) = (title[1].to_owned(), false);
            }
        } else if matches!(self.section.as_str(), "FAILURES" | "ERRORS") {
            if let Some(title) = re!(r"^_+ (.*[^_ ].*) _+$").captures(line) {
                self.captured = false;
                self.blocks.push((title[1].to_owned(), Excerpt::default()));
            } else if re!(r"^-+ Captured .* -+$").is_match(line) {
                self.captured = true;
            } else if let Some((_, text)) = self.blocks.last_mut().filter(|_| !self.captured) {
                text.push(line);
            }
        } else if let Some(entry) = re!(r"^(?:FAILED|ERROR) (.+?\.\w+(?:::[^\[ ]+(?:\[.*?\])?)?)(?: - (.*))?$").captures(line) {
            if self.section == "short test summary info" {
                self.listed.push((entry[1].to_owned(), group(&entry, 2).to_owned()));
            }
        } else if let Some(entry) = re!(r"^PASSED (.+::.+)$|^(.+::.+) PASSED\b").captures(line) {
            self.passed.push(format!("{}{}", group(&entry, 1), group(&entry, 2)));
        }
    }

    fn close(mut self, source: &Source) -> Reading {
        let totals = self.totals.ok_or(NO_SUMMARY)?;
        let mut parsed = Parsed::default();
        let case =
            |id: &str| Case { file: id.split("::").next().map(|file| source.file(file)), ..Case::named(id) };
        let titled = |title: &str| re!(r"^ERROR (?:at \w+ of|collecting) ").replace(title, "").into_owned();
        let mut texts: std::collections::HashMap<String, Vec<String>> = Default::default();
        self.blocks
            .iter()
            .rev()
            .for_each(|(title, text)| texts.entry(titled(title)).or_default().push(text.text()));
        if totals.failed == 0 {
            (self.listed, self.blocks) = Default::default();
        }
        for (id, message) in &self.listed {
            let title = id.split_once("::").map_or_else(|| id.clone(), |(_, name)| name.replace("::", "."));
            let text = texts.get_mut(&title).and_then(Vec::pop).unwrap_or_else(|| message.clone());
            (if id.contains("::") { Parsed::fail } else { Parsed::broke })(
                &mut parsed,
                case(id).text(text),
                source,
            );
        }
        for (title, text) in self.blocks.iter().filter(|_| self.listed.is_empty()) {
            parsed.fail(Case::named(titled(title)).text(text.text()), source);
        }
        self.passed.iter().for_each(|id| parsed.pass(case(id)));
        parsed.summarised(totals)
    }
}

fn read(source: &Source) -> Reading {
    let mut sessions = vec![Session::default()];
    source.each_line(|line| {
        let Some(session) = sessions.last_mut() else { return };
        match session.totals.is_some()
            && !session.captured
            && re!(r"^=+ test session starts =+$").is_match(line)
        {
            true => sessions.push(Session::default()),
            false => session.read(line),
        }
    })?;
    let mut parsed = Parsed::default();
    for session in sessions {
        parsed.absorb(session.close(source)?);
    }
    Ok(parsed)
}
