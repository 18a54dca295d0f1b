//! Annotations and the step summary of GitHub Actions. Neither needs a token, so both work for a fork.

use crate::record::{Finding, Run, Severity};
use crate::text;

/// GitHub shows so many of each level for one step.
const MOST_ANNOTATIONS: usize = 10;
/// It drops a summary of more than 1 MiB.
const LARGEST_SUMMARY: usize = 1_000_000;

fn data(said: &str) -> String {
    let lines: Vec<String> = said.lines().map(text::inert).collect();
    text::clip(&lines.join("\n"), 4000).replace('%', "%25").replace('\n', "%0A")
}

fn annotation(level: &str, finding: &Finding) -> String {
    let line = finding.line.filter(|_| finding.file.is_some());
    let properties = [
        ("file", finding.file.clone()),
        ("line", line.map(|line| line.to_string())),
        ("col", line.and(finding.column).map(|column| column.to_string())),
        ("title", Some(finding.check_name())),
    ];
    let properties: Vec<String> = properties
        .iter()
        .filter_map(|(name, value)| {
            Some(format!("{name}={}", data(value.as_ref()?).replace(':', "%3A").replace(',', "%2C")))
        })
        .collect();
    format!("::{level} {}::{}\n", properties.join(","), data(&finding.headline()))
}

pub(super) fn render(run: &Run) -> String {
    let reasons = super::reasons_as_findings(run);
    let unchecked = super::unchecked_as_findings(run);
    let mut all: Vec<&Finding> =
        reasons.iter().take(MOST_ANNOTATIONS / 2).chain(&unchecked).chain(&run.findings).collect();
    all.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    let levels = [
        ("error", Severity::High..=Severity::Critical),
        ("warning", Severity::Low..=Severity::Medium),
        ("notice", Severity::Info..=Severity::Info),
    ];
    let of_level = |(level, severities): &(&str, std::ops::RangeInclusive<Severity>)| {
        all.iter()
            .filter(|finding| severities.contains(&finding.severity))
            .take(MOST_ANNOTATIONS)
            .map(|finding| annotation(level, finding))
            .collect::<String>()
    };
    levels.iter().map(of_level).collect()
}

/// Markdown, cut at a line so that it fits beside what the summary holds already.
pub fn summary(markdown: &str, used: usize) -> String {
    const CUT: &str = "\n\nThe rest does not fit here.\n";
    match LARGEST_SUMMARY.saturating_sub(used) {
        room if markdown.len() <= room => markdown.to_owned(),
        room => markdown[..markdown.floor_char_boundary(room)]
            .rsplit_once('\n')
            .map_or(String::new(), |(fits, _)| fits.to_owned() + CUT),
    }
}
