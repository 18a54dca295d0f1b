//! AVA's default reporter.

use super::error::NO_SUMMARY;
use super::failure::{Case, Excerpt};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::TestCounts;
use crate::text::re;

pub const FORMAT: Format = Format::new("ava", "AVA's text", read)
    .tests()
    .sign(r"^  [0-9]+ (tests? (passed|failed)|hooks? failed|uncaught exceptions?)$")
    .exits(&[1]);

fn counted(line: &str) -> Option<TestCounts> {
    let summary =
        re!(r"^  ([0-9]+) (?:(?:tests?|hooks?) (\w+)|(known|uncaught|unhandled) \w+)$").captures(line)?;
    let (count, none) = (summary[1].parse().ok()?, TestCounts::default());
    Some(match summary.get(2).or(summary.get(3))?.as_str() {
        "passed" => TestCounts { passed: count, ..none },
        "skipped" | "todo" | "known" => TestCounts { skipped: count, ..none },
        _ => TestCounts { failed: count, ..none },
    })
}

fn read(source: &Source) -> Reading {
    // Each failure is announced as it happens, and told in full after a rule, in the same order.
    let mut announced = std::collections::VecDeque::<String>::new();
    let mut failures: Vec<(Case, Excerpt, bool)> = Vec::new();
    let (mut totals, mut listing, mut open) = (None::<TestCounts>, false, false);
    let mut passes = 0;
    source.each_line(|line| {
        let title = line.strip_prefix("  ").filter(|title| listing && !title.is_empty());
        let is_next = |title: &&str| {
            let rest = announced.front().and_then(|next| next.strip_prefix(title));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
        };
        if let Some(counts) = counted(line) {
            *totals.get_or_insert_default() += counts;
            (listing, open) = (false, false);
        } else if line == "  ─" {
            (listing, open) = (true, false);
        } else if let Some(head) =
            re!(r"^  (?:Uncaught exception|Unhandled rejection) in (.+)$").captures(line)
        {
            failures.push((Case::in_file(&head[1], &source.file(&head[1])), Excerpt::default(), false));
            open = true;
        } else if let Some(title) = title.filter(is_next) {
            announced.pop_front();
            failures.push((Case::named(title), Excerpt::default(), true));
            open = true;
        } else if re!(r"^  [✘✖✔] ").is_match(line) {
            passes += u64::from(line.starts_with("  ✔"));
            announced.extend(line.split_once(" [fail]: ").map(|(_, title)| title.to_owned()));
            open = false;
        } else if let Some((_, text, _)) = failures.last_mut().filter(|_| open) {
            text.push(line);
        }
    })?;
    let mut parsed = Parsed::default();
    for (case, text, is_test) in failures {
        let text = text.text();
        let is_place_or_source = |line: &&str| re!(r"^(\S+:[0-9]+$| *[0-9]+: |$)").is_match(line);
        let said: Vec<&str> = text.lines().skip_while(is_place_or_source).collect();
        let case = Case { message: Some(said.join("\n")), ..case }.text(text);
        (if is_test { Parsed::fail } else { Parsed::broke })(&mut parsed, case, source);
    }
    // Its summary leaves out the passes once a test has failed.
    let totals = totals.ok_or(NO_SUMMARY)?;
    parsed.summarised(TestCounts { passed: totals.passed.max(passes), ..totals })
}
