//! The Test Anything Protocol. A test point whose subtests are announced with `# Subtest` is a suite,
//! and they count in its place. Other subtests are steps of their parent, and show only when they fail.

use super::captures::{group, number};
use super::error::Unreadable;
use super::failure::{Case, Excerpt};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Category, Finding, Level, TestCounts};
use crate::text::re;

pub const FORMAT: Format = Format::new("tap", "TAP, as from `node --test` or bats", read)
    .tests()
    .sign(r"^TAP version 1[34]$|^1\.\.[0-9]+( #.*)?$");

#[derive(Default)]
struct Point {
    ok: bool,
    name: String,
    /// The reason, for a test that is skipped or still to do.
    skipped: Option<String>,
    indent: usize,
    announced: bool,
    /// Whether it has subtests, and if so whether one of them failed.
    subtests_failed: Option<bool>,
    diagnostics: Excerpt,
}

/// A value of the YAML block. It is read by line, since the block may be clipped.
fn field(block: &str, key: &str) -> Option<String> {
    let mut lines = block.lines().skip_while(|line| !line.starts_with(&format!("{key}:")));
    let inline = lines.next()?[key.len() + 1..].trim();
    if !matches!(inline, "" | "|-" | "|" | ">-" | ">") {
        return Some(inline.trim_matches(['\'', '"']).to_owned());
    }
    let nested = lines.take_while(|line| line.trim().is_empty() || line.starts_with(' '));
    Some(
        nested
            .map(|line| line.strip_prefix("  ").unwrap_or(line))
            .collect::<Vec<_>>()
            .join("\n")
            .trim_end()
            .to_owned(),
    )
}

fn record(parsed: &mut Parsed, source: &Source, point: Point) {
    let block = point.diagnostics.text();
    let location = field(&block, "location").unwrap_or_default();
    let place = re!(r"^(.+):([0-9]+):[0-9]+$").captures(&location);
    let mut case = Case::named(point.name);
    (case.file, case.line) = place.map_or((None, None), |at| (Some(source.file(&at[1])), number(&at, 2)));
    let is_suite = point.announced && point.subtests_failed.is_some()
        || field(&block, "type").as_deref() == Some("suite");
    let counts = !is_suite && (point.announced || point.indent == 0);
    if let Some(why) = point.skipped {
        return if counts {
            parsed.skip(Case { message: Some(why), ..case })
        };
    }
    if point.ok {
        return if counts {
            parsed.pass(case)
        };
    }
    let own_fault = field(&block, "failureType").is_some_and(|kind| kind != "subtestsFailed");
    if point.subtests_failed == Some(true) && !own_fault {
        return;
    }
    case.message = field(&block, "error").or_else(|| field(&block, "message"));
    case.text = match field(&block, "stack") {
        Some(stack) => format!("{}\n{stack}", case.message.as_deref().unwrap_or_default()),
        None => block.clone(),
    };
    let whole_file = field(&block, "exitCode").is_some();
    (if is_suite || whole_file { Parsed::broke } else { Parsed::fail })(parsed, case, source);
    if let Some(test) = parsed.findings.last_mut().and_then(|finding| finding.test.as_mut()) {
        test.expected = field(&block, "expected").or(test.expected.take());
        test.actual = field(&block, "actual").or(test.actual.take());
    }
}

fn read(source: &Source) -> Reading {
    let mut parsed = Parsed { tests: Some(TestCounts::default()), ..Parsed::default() };
    let (mut last, mut in_yaml, mut announced) = (None::<Point>, false, false);
    // The indent and result of each point that no parent has closed yet.
    let mut unclosed: Vec<(usize, bool)> = Vec::new();
    let (mut planned, mut seen, mut claimed) = (None::<u64>, 0u64, 0u64);
    source.each_line(|line| {
        let (body, indent) = (line.trim(), line.len() - line.trim_start().len());
        if let Some(point) = last
            .as_mut()
            .filter(|point| (in_yaml || body == "---") && (indent > point.indent || body.is_empty()))
        {
            match body {
                "---" if !in_yaml => in_yaml = true,
                "..." if indent <= point.indent + 2 => in_yaml = false,
                _ => point.diagnostics.push(line),
            }
            return;
        }
        in_yaml = false;
        announced |= body.starts_with("# Subtest");
        if let Some(found) =
            re!(r"^(not )?ok(?:$| +[0-9]*)\s*(?:- )?(.*?)(?:(?:^|\s)#\s*((?i:skip|todo))\S*\s*(.*))?$")
                .captures(body)
        {
            last.take().into_iter().for_each(|point| record(&mut parsed, source, point));
            let children = unclosed
                .split_off(unclosed.iter().rposition(|(depth, _)| *depth <= indent).map_or(0, |at| at + 1));
            let (ok, skipped) = (found.get(1).is_none(), found.get(3).map(|_| group(&found, 4).to_owned()));
            seen += u64::from(indent == 0);
            unclosed.push((indent, !ok && skipped.is_none()));
            let name =
                Some(found[2].replace("\\#", "#").replace("\\\\", "\\")).filter(|name| !name.is_empty());
            let subtests_failed = (!children.is_empty()).then(|| children.iter().any(|(_, failed)| *failed));
            last = Some(Point {
                ok,
                name: name.unwrap_or_else(|| format!("test {seen}")),
                skipped,
                indent,
                announced,
                subtests_failed,
                ..Point::default()
            });
        } else if let Some(plan) = re!(r"^1\.\.([0-9]+)").captures(line) {
            planned = Some(planned.unwrap_or(0).saturating_add(plan[1].parse().unwrap_or(u64::MAX)));
        } else if body.starts_with("Bail out!") {
            parsed.findings.push(Finding::new(Level::Error, body).category(Category::Crash));
        } else if let Some(total) = re!(r"^# (?:fail|cancelled) +([0-9]+)$").captures(line) {
            claimed |= u64::from(number(&total, 1) != Some(0));
        } else if let (Some(point), Some(comment)) =
            (last.as_mut().filter(|point| !point.ok), body.strip_prefix("# "))
            && !re!(r"^(Subtest:|(tests|suites|pass|skipped|todo|duration_ms) +[0-9])").is_match(comment)
        {
            point.diagnostics.push(&format!("{}{comment}", " ".repeat(point.indent + 2)));
        }
    })?;
    last.into_iter().for_each(|point| record(&mut parsed, source, point));
    parsed.claims_failures(claimed);
    let fault = match planned {
        Some(planned) if planned == seen => return Ok(parsed),
        Some(planned) => Unreadable::PlanDiffers { planned, reported: seen },
        None => Unreadable::Unfinished("plan"),
    };
    if parsed.findings.iter().all(|finding| finding.level != Level::Error) {
        return Err(fault);
    }
    parsed.findings.push(
        Finding::new(Level::Error, format!("the output is incomplete: {fault}")).category(Category::Crash),
    );
    Ok(parsed)
}
