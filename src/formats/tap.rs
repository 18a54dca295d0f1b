//! The Test Anything Protocol. A test point whose subtests are announced with `# Subtest` is a suite,
//! as is one that opens a brace, and they count in its place. Other subtests are steps of their parent,
//! and show only when they fail.

use super::captures::{group, number};
use super::error::Unreadable;
use super::failure::{Case, Excerpt};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Category, Finding, Level, TestCounts};
use crate::text::re;

pub const FORMAT: Format = Format::new("tap", "TAP, as from `node --test`, AVA, vitest or bats", read)
    .tests()
    .sign(r"^TAP version 1[34]$|^1\.\.[0-9]+( #.*)?$");

const DEEPEST: usize = 64;

#[derive(Default)]
struct Point {
    ok: bool,
    name: String,
    /// The reason, for a test that is skipped or still to do.
    skipped: Option<String>,
    indent: usize,
    announced: bool,
    /// The suites whose braces are open around it.
    within: Vec<String>,
    /// Whether it has subtests, and if so whether one of them failed.
    subtests_failed: Option<bool>,
    diagnostics: Excerpt,
    /// Whether its diagnostics are a YAML block. Otherwise they are the comments that follow it.
    has_yaml: bool,
    /// The comments before it, in which Node gives what a file printed.
    printed: Excerpt,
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

fn nested_message(table: &str) -> Option<String> {
    let found = re!(r#"^ *name: .*\n *message: (".*")"#).captures(table)?;
    Some(serde_json::from_str(&found[1]).unwrap_or_else(|_| found[1].trim_matches('"').to_owned()))
}

fn unescaped(text: &str) -> String {
    text.replace("\\#", "#").replace("\\\\", "\\")
}

fn is_uncaught(name: &str) -> bool {
    re!(r"^\w*Error( \[\w+\])?: ").is_match(name)
}

/// The message and text of what ended a file. Node starts an uncaught error with its place, that line and a caret.
fn fatal_error(printed: &str) -> Option<(String, String)> {
    let lines: Vec<&str> = printed.lines().filter(|line| !line.trim().is_empty()).collect();
    let place = lines.iter().rposition(|line| re!(r"^(node:\S+|\S.*\.[cm]?[jt]sx?):[0-9]+$").is_match(line));
    let fatal = &lines[place.unwrap_or(0)..];
    let thrown = place.and_then(|_| fatal.get(3));
    let message = fatal.iter().find(|line| is_uncaught(line)).or(thrown).or(fatal.last())?;
    Some((message.to_string(), fatal.join("\n")))
}

/// vitest's outermost suite is the file.
fn by_title(source: &Source, within: &[String], name: String) -> Case {
    let title = within.iter().cloned().chain([name]).collect::<Vec<_>>().join(" > ");
    let (first, rest) = title.split_once(" > ").unwrap_or((&title, &title));
    match re!(r"^\S+\.[cm]?[jt]sx?$").is_match(first) || first != rest && source.locator.find(first).is_some()
    {
        true => Case::in_file(rest, &source.file(first)),
        false => Case::named(title),
    }
}

fn record(parsed: &mut Parsed, source: &Source, point: Point) {
    let block = point.diagnostics.text();
    let location = field(&block, "location").unwrap_or_default();
    let place = re!(r"^(.+):([0-9]+):[0-9]+$").captures(&location);
    let mut case = Case::named(point.name);
    (case.file, case.line) = place.map_or((None, None), |at| (Some(source.file(&at[1])), number(&at, 2)));
    if case.file.is_none() {
        case = by_title(source, &point.within, case.name);
    }
    let is_suite = point.announced && point.subtests_failed.is_some()
        || field(&block, "type").as_deref() == Some("suite");
    let counts = !is_suite && (point.announced || point.indent == 0 || !point.within.is_empty());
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
    // vitest's `error` is a table, and AVA leaves `message` empty where `details` has a difference.
    let error = field(&block, "error").map(|error| nested_message(&error).unwrap_or(error));
    let details = field(&block, "details")
        .map(|table| re!(r"(?m)^ *'(.*?)':(?: \|-$)?").replace_all(&table, "$1").into_owned());
    let said = [error, field(&block, "message"), details];
    case.message = said.into_iter().flatten().find(|said| !said.is_empty());
    case.text = match field(&block, "stack").or_else(|| field(&block, "at")) {
        Some(stack) => format!("{}\n{stack}", case.message.as_deref().unwrap_or_default()),
        None => block.clone(),
    };
    if field(&block, "exitCode").is_some()
        && let Some((message, text)) = fatal_error(&point.printed.text())
    {
        (case.message, case.text) = (Some(message), text);
    }
    // AVA follows a file's uncaught error with a point for its exit.
    if let Some(exit) = re!(r"^(.+) exited with a non-zero exit code: [0-9]+$").captures(&case.name) {
        let file = source.file(&exit[1]);
        let is_its_error =
            |last: &&mut Finding| last.test.as_ref().is_some_and(|test| is_uncaught(&test.name));
        match parsed.findings.last_mut().filter(is_its_error) {
            Some(last) => drop(last.file.get_or_insert(file)),
            None => parsed.broke(Case::in_file(&case.name, &file), source),
        }
        return;
    }
    let is_file = case.file.as_ref().is_some_and(|file| *file == source.file(&case.name));
    let whole_file = is_file
        || is_uncaught(&case.name) && field(&block, "name").is_some()
        || field(&block, "exitCode").is_some()
        || case.name == "bats-gather-tests";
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
    // Each suite whose brace is open, with the count of failures before it.
    let mut braces: Vec<(Point, u64)> = Vec::new();
    let mut printed = Excerpt::default();
    source.each_line(|line| {
        let (body, indent) = (line.trim(), line.len() - line.trim_start().len());
        if let Some(point) = last
            .as_mut()
            .filter(|point| (in_yaml || body == "---") && (indent > point.indent || body.is_empty()))
        {
            match body {
                "---" if !in_yaml => (in_yaml, point.has_yaml) = (true, true),
                "..." if indent <= point.indent + 2 => in_yaml = false,
                _ => point.diagnostics.push(line),
            }
            return;
        }
        in_yaml = false;
        announced |= body.starts_with("# Subtest");
        if body == "}"
            && let Some((suite, failed_before)) = braces.pop_if(|(suite, _)| suite.indent == indent)
        {
            last.take().into_iter().for_each(|point| record(&mut parsed, source, point));
            unclosed.retain(|(depth, _)| *depth <= indent);
            let subtests_failed = Some(parsed.counts().failed > failed_before);
            return record(&mut parsed, source, Point { announced: true, subtests_failed, ..suite });
        }
        let opens = body.ends_with(" {") && re!(r"# (time=\S+|SKIP|TODO) \{$").is_match(body);
        let body = re!(r" # time=[0-9.]+m?s$")
            .replace(body.strip_suffix(" {").filter(|_| opens).unwrap_or(body), "");
        let body = body.as_ref();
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
            let name = Some(unescaped(&found[2])).filter(|name| !name.is_empty());
            let subtests_failed = (!children.is_empty()).then(|| children.iter().any(|(_, failed)| *failed));
            let point = Point {
                ok,
                name: name.unwrap_or_else(|| format!("test {seen}")),
                skipped,
                indent,
                announced,
                subtests_failed,
                printed: std::mem::take(&mut printed),
                within: braces.iter().map(|(suite, _)| suite.name.clone()).collect(),
                ..Point::default()
            };
            if opens && braces.len() < DEEPEST {
                braces.push((point, parsed.counts().failed))
            } else {
                last = Some(point)
            }
        } else if let Some(plan) = re!(r"^1\.\.([0-9]+)").captures(line) {
            planned = Some(planned.unwrap_or(0).saturating_add(plan[1].parse().unwrap_or(u64::MAX)));
        } else if body.starts_with("Bail out!") {
            parsed.findings.push(Finding::new(Level::Error, body).category(Category::Crash));
        } else if let Some(total) = re!(r"^# (?:fail|cancelled) +([0-9]+)$").captures(line) {
            claimed |= u64::from(number(&total, 1) != Some(0));
        } else if let Some(comment) = body.strip_prefix("# ")
            && !re!(r"^(Subtest:|(tests|suites|pass|skip|skipped|todo|duration_ms) +[0-9])").is_match(comment)
        {
            match last.as_mut().filter(|point| !point.ok && !point.has_yaml) {
                Some(point) => point.diagnostics.push(&format!("{}{comment}", " ".repeat(point.indent + 2))),
                None => printed.push(&unescaped(comment)),
            }
        }
    })?;
    last.into_iter().for_each(|point| record(&mut parsed, source, point));
    claimed |= u64::from(braces.iter().any(|(suite, _)| !suite.ok));
    parsed.claims_failures(claimed);
    let fault = match planned {
        _ if !braces.is_empty() => Unreadable::Unfinished("closing brace"),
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
