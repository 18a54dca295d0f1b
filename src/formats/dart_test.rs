//! The JSON reporter of `dart test` and `flutter test`.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::Value;

use super::error::NO_SUMMARY;
use super::failure::{Case, Excerpt};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::TestCounts;

pub const FORMAT: Format =
    Format::new("dart-test", "`dart test` and `flutter test` with `--reporter json`", read)
        .tests()
        .sign(r#"^\{"protocolVersion":"#)
        .exits(&[1]);

#[derive(Default)]
struct Test {
    case: Case,
    printed: Excerpt,
    /// An error may come after the test is done, and still fails it.
    failed: bool,
    done: Option<Value>,
}

fn read(source: &Source) -> Reading {
    let (mut suites, mut tests) = (HashMap::new(), IndexMap::<Option<u64>, Test>::new());
    let mut success = None;
    source.each_json(|event: Value| {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        match (event["type"].as_str().unwrap_or_default(), tests.get_mut(&event["testID"].as_u64())) {
            ("suite", _) => drop(
                suites.insert(event["suite"]["id"].as_u64(), source.file(&text(&event["suite"]["path"]))),
            ),
            ("testStart", _) => {
                let test = &event["test"];
                let file = suites.get(&test["suiteID"].as_u64()).map_or("", String::as_str);
                let line = test["root_line"].as_u64().or(test["line"].as_u64()).map(|line| line as u32);
                let case = Case { line, ..Case::in_file(text(&test["name"]), file) };
                tests.insert(test["id"].as_u64(), Test { case, ..Test::default() });
            }
            ("print", Some(test)) => text(&event["message"]).lines().for_each(|line| test.printed.push(line)),
            ("error", Some(test)) if !test.failed => {
                test.failed = true;
                test.case.text = format!("{}\n{}", text(&event["error"]), text(&event["stackTrace"]));
                test.case.message = Some(text(&event["error"]));
            }
            ("testDone", Some(test)) => test.done = Some(event),
            ("done", _) => success = event["success"].as_bool(),
            _ => {}
        }
    })?;
    let success = success.ok_or(NO_SUMMARY)?;
    let mut parsed = Parsed { tests: Some(TestCounts::default()), ..Parsed::default() };
    for Test { mut case, printed, failed, done } in tests.into_values() {
        let done = done.unwrap_or_default();
        // A widget test prints its failure, and its error only points there.
        if case.text.contains("See exception logs above") {
            (case.text, case.message) = (printed.text(), None);
        }
        if failed || done["result"] != "success" {
            let outside = case.name.starts_with("loading ") || case.name.ends_with("All)");
            (if outside { Parsed::broke } else { Parsed::fail })(&mut parsed, case, source);
        } else if done["skipped"] == true {
            parsed.skip(case);
        } else if done["hidden"] != true {
            parsed.pass(case);
        }
    }
    parsed.claims_failures((!success).into());
    Ok(parsed)
}
