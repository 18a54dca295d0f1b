//! `go test`, with `-json` or as text. Parents and subtests both count.

use indexmap::IndexMap;
use serde::Deserialize;

use super::error::{NO_SUMMARY, Unreadable};
use super::failure::{Case, Excerpt};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::TestCounts;
use crate::text::re;

pub const JSON: Format = Format::new("go-test-json", "`go test -json`", json)
    .tests()
    .sign(r#"^\{"(Time|ImportPath)":".*"Action":"#)
    .exits(&[1]);
pub const TEXT: Format =
    Format::new("go-test", "`go test` as text; without `-v`, a package that passes counts as one test", text)
        .tests()
        .sign(r"^(ok  |FAIL|\?   )\t\S+\s")
        .exits(&[1]);

const UNFINISHED: &str = "unfinished";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    action: String,
    #[serde(default)]
    package: String,
    #[serde(default)]
    import_path: String,
    test: Option<String>,
    #[serde(default)]
    output: String,
    failed_build: Option<String>,
}

#[derive(Default)]
struct Package {
    output: Excerpt,
    running: IndexMap<String, Excerpt>,
    failed: Vec<String>,
    started: bool,
}

fn keep(output: &mut Excerpt, line: &str) {
    if !re!(r"^\s*(=== [A-Z]+ |--- (FAIL|PASS|SKIP): )|^(FAIL|PASS|exit status [0-9]+)$|^# ").is_match(line) {
        output.push(line.trim_end());
    }
}

/// A test's log names its file without a folder; the package's path has that.
fn case(source: &Source, package: &str, name: &str, output: &Excerpt) -> Case {
    let text = output.text();
    let own_file = |name: &str| source.locator.find_tail(&format!("{package}/{name}"));
    let logged = re!(r"(?m)^(\s*)([^\s/:]+\.go):([0-9]+): ");
    let file = re!(r"([^\s/:]+_test\.go):[0-9]+").captures(&text).and_then(|found| own_file(&found[1]));
    let message = logged.replace_all(&text, "$1").into_owned();
    let text = logged.replace_all(&text, |found: &regex::Captures| {
        let path =
            own_file(&found[2]).map_or_else(|| found[2].to_owned(), |file| source.locator.local(&file));
        format!("{}{path}:{}: ", &found[1], &found[3])
    });
    Case { suite: Some(package.to_owned()), file, message: Some(message), ..Case::named(name).text(text) }
}

impl Package {
    fn end_test(&mut self, parsed: &mut Parsed, source: &Source, package: &str, name: &str, result: &str) {
        let output = self.running.shift_remove(name).unwrap_or_default();
        let mut case = case(source, package, name, &output);
        match result {
            "pass" => parsed.pass(case),
            "skip" => parsed.skip(case),
            // The tests after it never ran, so this is more than one test's failure.
            _ if result == UNFINISHED || re!(r"(?m)^panic: ").is_match(&case.text) => {
                self.failed.push(name.to_owned());
                case.message = case.message.filter(|said| !said.trim().is_empty());
                parsed.broke(case, source);
            }
            _ => {
                let by_child = case.text.trim().is_empty()
                    && self.failed.iter().any(|child| child.starts_with(&format!("{name}/")));
                self.failed.push(name.to_owned());
                // A parent that only repeats its subtest's failure is counted, but is no second finding.
                if by_child {
                    return parsed.counts().failed += 1;
                }
                case.message = case.message.filter(|said| !said.trim().is_empty());
                parsed.fail(case, source);
            }
        }
    }

    fn end(
        mut self,
        parsed: &mut Parsed,
        source: &Source,
        package: &str,
        failed: bool,
        build: Option<Excerpt>,
    ) {
        if !failed {
            return;
        }
        // A time-out or an exit leaves tests without a result.
        while let Some(name) = self.running.keys().last().cloned() {
            self.end_test(parsed, source, package, &name, UNFINISHED);
        }
        if self.failed.is_empty() {
            parsed.broke(case(source, package, package, &build.unwrap_or(self.output)), source);
        }
    }
}

fn json(source: &Source) -> Reading {
    let mut parsed = Parsed { tests: Some(TestCounts::default()), ..Parsed::default() };
    let mut packages: IndexMap<String, Package> = IndexMap::new();
    let mut builds: IndexMap<String, Excerpt> = IndexMap::new();
    let events = source.each_json(|event: Event| {
        if event.action == "build-output" {
            return keep(builds.entry(event.import_path).or_default(), &event.output);
        }
        let package = packages.entry(event.package.clone()).or_default();
        package.started |= !event.package.is_empty();
        match (event.action.as_str(), event.test) {
            ("run", Some(test)) => drop(package.running.insert(test, Excerpt::default())),
            ("output", test) => {
                let running = test.and_then(|test| package.running.get_mut(&test));
                keep(running.unwrap_or(&mut package.output), &event.output);
            }
            (result @ ("pass" | "fail" | "skip"), Some(test)) => {
                package.end_test(&mut parsed, source, &event.package, &test, result)
            }
            (result @ ("pass" | "fail" | "skip"), None) => {
                let build = event.failed_build.and_then(|path| builds.swap_remove(&path));
                let package = packages.swap_remove(&event.package).unwrap_or_default();
                package.end(&mut parsed, source, &event.package, result == "fail", build);
            }
            _ => {}
        }
    })?;
    match packages.iter().find(|(_, package)| package.started) {
        _ if events == 0 => Err(Unreadable::HoldsNo("test events")),
        Some((name, _)) => Err(Unreadable::NoResult(name.clone())),
        None => Ok(parsed),
    }
}

fn text(source: &Source) -> Reading {
    let mut parsed = Parsed { tests: Some(TestCounts::default()), ..Parsed::default() };
    let (mut package, mut results) = (Package::default(), Vec::<(String, String)>::new());
    let (mut current, mut finished) = (None::<String>, false);
    source.each_line(|line| {
        if let Some(end) = re!(r"^(ok  |FAIL|\?   )\t(\S+)\s").captures(line) {
            finished = true;
            if &end[1] == "ok  " && results.is_empty() && !line.contains("[no tests to run]") {
                parsed.counts().passed += 1;
            }
            // Text lists a parent before its subtests.
            for (name, result) in results.drain(..).rev() {
                package.end_test(&mut parsed, source, &end[2], &name, &result);
            }
            std::mem::take(&mut package).end(&mut parsed, source, &end[2], &end[1] == "FAIL", None);
            current = None;
        } else if let Some(mark) =
            re!(r"^\s*(?:--- (PASS|FAIL|SKIP):|=== (?:RUN|CONT|NAME)) +(\S+)").captures(line)
        {
            results.extend(mark.get(1).map(|result| (mark[2].to_owned(), result.as_str().to_lowercase())));
            package.running.entry(mark[2].to_owned()).or_default();
            current = Some(mark[2].to_owned());
        } else {
            let running = current.as_ref().and_then(|test| package.running.get_mut(test));
            keep(running.unwrap_or(&mut package.output), line);
        }
    })?;
    if finished { Ok(parsed) } else { Err(NO_SUMMARY) }
}
