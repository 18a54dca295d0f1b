//! JUnit XML, in the dialects of the common runners.

use super::failure::Case;
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use super::xml::{self, Element};
use crate::record::TestCounts;
use crate::text::re;

pub const FORMAT: Format =
    Format::new("junit", "JUnit XML", read).document().tests().sign(r"^(<\?xml[^>]*>)?\s*<testsuites?[ >]");

fn read(source: &Source) -> Reading {
    let mut parsed = Parsed { tests: Some(TestCounts::default()), ..Parsed::default() };
    for root in xml::read(source, &["testsuite", "testsuites"])? {
        parsed.absorb(suite(source, &root));
    }
    Ok(parsed)
}

fn is_fault(element: &&Element) -> bool {
    matches!(element.name.as_str(), "failure" | "error")
}

fn suite(source: &Source, element: &Element) -> Parsed {
    let mut parsed = Parsed::default();
    // Totals count each <failure>, and a case may have several.
    let mut extra_faults = 0;
    for child in &element.children {
        match child.name.as_str() {
            "testsuite" | "testsuites" => parsed.absorb(suite(source, child)),
            "testcase" => {
                extra_faults += child.children.iter().filter(is_fault).count().saturating_sub(1) as u64;
                test(&mut parsed, source, element, child);
            }
            "failure" | "error" => {
                parsed.broke(described(Case::named(element.get("name").unwrap_or("suite")), child), source)
            }
            _ => {}
        }
    }
    let claimed =
        element.number::<u64>("failures").unwrap_or(0).saturating_add(element.number("errors").unwrap_or(0));
    let is_leaf = element.named("testsuite").next().is_none();
    parsed.claims_failures(if is_leaf { claimed.saturating_sub(extra_faults) } else { claimed.min(1) });
    parsed
}

fn described(case: Case, fault: &Element) -> Case {
    let message = fault
        .get("message")
        .filter(|message| !message.contains("panicked at") && *message != "collection failure");
    // PHPUnit starts the text with the test's name.
    let is_title = |line: &str| line.split_once("::").is_some_and(|(_, name)| name.starts_with(&case.name));
    let text = match fault.text.trim_start().split_once('\n') {
        Some((first, rest)) if message.is_none() && is_title(first) => rest,
        _ if fault.text.trim().is_empty() => fault.get("message").unwrap_or_default(),
        _ => &fault.text,
    };
    Case { message: message.map(str::to_owned), ..case.text(text) }
}

fn test(parsed: &mut Parsed, source: &Source, suite: &Element, element: &Element) {
    let case = identify(source, suite, element);
    let status = element.get("status").or(element.get("result")).unwrap_or_default().to_lowercase();
    if let Some(fault) = element.children.iter().find(is_fault) {
        let unloadable = fault.get("message") == Some("collection failure")
            || matches!(element.get("name"), Some("initializationError" | "executionError"))
            || element.get("classname") == Some("Test suite failed to run")
// vitest names such a case after its file, and mocha after the hook.
|| element.get("name") == element.get("classname") && case.file.as_ref().is_some_and(|file| file.ends_with(&case.name))
|| re!(r#"^"(before|after) (all|each)" hook"#).is_match(&case.name);
        let case = match element.named("system-out").next().filter(|_| fault.text.trim().is_empty()) {
            Some(printed) => case.printed(fault.get("message").unwrap_or_default(), &printed.text),
            None => described(case, fault),
        };
        (if unloadable { Parsed::broke } else { Parsed::fail })(parsed, case, source);
    } else if matches!(status.as_str(), "failed" | "fail" | "failure" | "error" | "errored") {
        parsed.fail(case, source);
    } else if let Some(skipped) = element.named("skipped").next() {
        let why = skipped.get("message");
        // CTest calls a test skipped that it could not start.
        let unstarted = status == "notrun"
            && why.is_some_and(|why| {
                re!(
                    "^(Unable to find executable|Required Files Missing|Fixture dependency failed|Failed to )"
                )
                .is_match(why)
            });
        let case = Case { message: why.map(str::to_owned), ..case };
        if unstarted { parsed.broke(case, source) } else { parsed.skip(case) }
    } else if matches!(
        status.as_str(),
        "disabled" | "skipped" | "notrun" | "ignored" | "pending" | "suppressed"
    ) {
        parsed.skip(case);
    } else if let Some(first) = element.named("flakyFailure").chain(element.named("flakyError")).next() {
        let trace = first.named("stackTrace").next().unwrap_or(first);
        let case = Case { message: first.get("message").map(str::to_owned), ..case.text(&trace.text) };
        parsed.pass_on_retry(case, source);
    } else {
        parsed.pass(case);
    }
}

fn identify(source: &Source, suite: &Element, element: &Element) -> Case {
    let (name, class) = (element.get("name").unwrap_or("unnamed"), element.get("classname"));
    let stated = element.get("file").or(suite.get("file")).map(|file| source.file(file));
    if (suite.get("name") == Some("pytest") || stated.as_ref().is_some_and(|file| file.ends_with(".py")))
        && let Some(case) = python(source, element, stated.as_deref())
    {
        return case;
    }
    let by_class = |class: &str| {
        let path = class.split('$').next().unwrap_or(class).replace('.', "/");
        source.locator.find(class).or_else(|| {
            ["java", "kt"].iter().find_map(|ending| source.locator.find(&format!("{path}.{ending}")))
        })
    };
    let file = stated.or_else(|| by_class(class?));
    Case {
        suite: class.or(suite.get("name")).map(str::to_owned),
        file,
        line: element.number("line"),
        ..Case::named(name)
    }
}

/// Names a test by pytest's node id, which the report splits into a dotted class and a name.
fn python(source: &Source, element: &Element, stated: Option<&str>) -> Option<Case> {
    let name = element.get("name")?;
    let parts: Vec<&str> = element.get("classname").unwrap_or(name).split('.').collect();
    let module = |length: usize| {
        let is_stated =
            |file: &&str| file.replace('/', ".").ends_with(&format!("{}.py", parts[..length].join(".")));
        let file = stated.filter(is_stated).map(str::to_owned);
        Some((file.or_else(|| source.locator.find(&format!("{}.py", parts[..length].join("/"))))?, length))
    };
    let (file, length) = (1..=parts.len().min(32)).rev().find_map(module)?;
    let local = source.locator.local(&file);
    let id: Vec<&str> = [local.as_str()]
        .into_iter()
        .chain(parts[length..].iter().copied())
        .chain(element.get("classname").map(|_| name))
        .collect();
    // pytest counts these lines from 0.
    let line = element.number::<u32>("line").map(|line| line.saturating_add(1));
    Some(Case { line, file: Some(file), ..Case::named(id.join("::")) })
}
