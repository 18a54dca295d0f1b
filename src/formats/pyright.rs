//! The text of Pyright and basedpyright. A message may run over several lines, and its rule ends the last.

use super::captures::number;
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Category, Finding, Level};
use crate::text::re;

pub const FORMAT: Format = Format::new("pyright", "Pyright's and basedpyright's text", read)
    .sign(r"\.(pyi?|ipynb):[0-9]+:[0-9]+ - (error|warning): ")
    .exits(&[1]);

fn with_rule(mut finding: Finding) -> Finding {
    if let Some(rule) = re!(r" \((report\w+)\)$").captures(&finding.message) {
        let (name, start) = (rule[1].to_owned(), rule.get_match().start());
        finding.message.truncate(start);
        finding.rule = Some(name);
    }
    finding.message = crate::text::clip(&finding.message, Finding::DETAIL_BYTES);
    finding.category(Category::Type)
}

fn read(source: &Source) -> Reading {
    let mut findings: Vec<Finding> = Vec::new();
    let mut continues = false;
    source.each_line(|line| {
        let head =
            re!(r"^(?:  )?(\S.*?)(?::([0-9]+):([0-9]+) -|:| -) (error|warning|information|note): (.*)$");
        let is_python = |found: &regex::Captures| re!(r"\.(pyi?|ipynb)\b").is_match(&found[1]);
        // What has no place is indented, unlike a line of mypy's.
        let is_own = |found: &regex::Captures| found.get(2).is_some() || line.starts_with(' ');
        if let Some(found) = head.captures(line).filter(is_python).filter(is_own) {
            let finding = Finding::new(Level::from_word(&found[4]), &found[5]);
            findings.push(finding.at(&source.file(&found[1]), number(&found, 2), number(&found, 3)));
            continues = true;
        } else if let Some(last) =
            findings.last_mut().filter(|_| continues && line.starts_with(char::is_whitespace))
        {
            last.message.push_str(&format!("\n{}", line.trim()));
        } else {
            continues = false;
        }
    })?;
    Parsed::of(findings.into_iter().map(with_rule).collect())
}
