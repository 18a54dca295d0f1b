//! Compares the tests of the base with those of the change.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;

use super::bag::{Bag, beyond};
use super::body::{Assertion, Strength};
use super::collection::Collection;
use super::inventory::{self, Kind, Test};
use super::knowledge::Dialect;
use super::pairing;
use super::rule::Rule;
use crate::record::Finding;
use crate::repo::{Edit, paths};

/// How far calls from one helper to another are followed, and how many assertions they may add to a test.
const HELPER_DEPTH: usize = 3;
const MOST_ASSERTIONS: usize = 2000;

fn read<'a>(edits: &[&'a Edit], side: fn(&Edit) -> &Option<String>, collection: &Collection) -> Vec<Test> {
    let of_file = |edit: &&'a Edit| {
        let (dialect, source) = (Dialect::of(&edit.path)?, side(edit).as_ref()?);
        let is_test_code = collection.is_test_code(&edit.path, dialect);
        (is_test_code || dialect.anywhere).then_some((&edit.path, source, dialect, is_test_code))
    };
    let files: Vec<_> = edits.iter().filter_map(of_file).collect();
    let tests = files
        .into_par_iter()
        .flat_map(|(file, source, dialect, is_test_code)| inventory::of(file, source, dialect, is_test_code));
    with_helpers(tests.collect())
}

/// Gives each test the assertions of the helpers that it calls, so that it makes no difference where they stand.
fn with_helpers(mut all: Vec<Test>) -> Vec<Test> {
    let helpers: Vec<Test> = all.iter().filter(|test| test.kind == Kind::Helper).cloned().collect();
    let by_place: HashMap<(&str, &str), &Test> =
        helpers.iter().map(|one| ((&*one.file, &*one.name), one)).collect();
    let by_name: HashMap<&str, &Test> = helpers.iter().map(|one| (&*one.name, one)).collect();
    for test in all.iter_mut().filter(|test| test.kind == Kind::Test) {
        let mut open: Vec<_> =
            test.body.calls.iter().map(|call| (call.name.clone(), call.guards, 1)).collect();
        let mut followed = 0;
        while let Some((name, guards, depth)) = open.pop().filter(|_| followed < MOST_ASSERTIONS) {
            let Some(helper) = by_place.get(&(&test.file, &name)).or_else(|| by_name.get(&*name)) else {
                continue;
            };
            followed += 1 + helper.body.assertions.len();
            let own =
                |one: &Assertion| Assertion { guards: guards + one.guards, line: test.line, ..one.clone() };
            test.body.assertions.extend(helper.body.assertions.iter().map(own));
            test.body.skips.extend(
                helper
                    .body
                    .skips
                    .iter()
                    .filter(|skip| !test.body.skips.contains(skip))
                    .cloned()
                    .collect::<Vec<_>>(),
            );
            let further = helper.body.calls.iter().filter(|_| depth < HELPER_DEPTH);
            open.extend(further.map(|call| (call.name.clone(), guards + call.guards, depth + 1)));
        }
    }
    all
}

fn text(assertion: &Assertion) -> &str {
    &assertion.text
}

struct Comparison<'a> {
    collection: &'a Collection<'a>,
    /// The assertions that tests which run have gained. One that another test has lost has only moved.
    gained: Bag<'a>,
    /// The files that a new `mod` brings in.
    modules: HashSet<&'a str>,
    /// What a helper has lost is said once, and not for each test that calls it.
    said: HashSet<(&'a str, &'a str)>,
    findings: Vec<Finding>,
}

impl<'a> Comparison<'a> {
    fn say(&mut self, rule: Rule, test: &Test, line: u32, what: &str) {
        self.findings.push(rule.finding(&test.file, Some(line), &format!("`{}` {what}", test.path)));
    }

    fn gone(&mut self, old: &Test) {
        let assertions = &old.body.assertions;
        let what = match old.kind {
            Kind::Module
                if self.collection.holds_tests(&old.file, &old.name)
                    && !self.modules.contains(&*old.name) =>
            {
                "is no longer a module, so its tests are not built"
            }
            Kind::Module | Kind::Helper => return,
            Kind::Test
                if !assertions.is_empty() && assertions.iter().all(|one| self.gained.take(&one.text)) =>
            {
                return;
            }
            Kind::Test => "is deleted, or is no longer a test",
        };
        let line = self.collection.has_file(&old.file).then_some(old.line);
        self.findings.push(Rule::DeletedTest.finding(&old.file, line, &format!("`{}` {what}", old.path)));
    }

    /// Says whether it still runs as it did.
    fn runs(&mut self, old: &Test, new: &Test) -> bool {
        let is_module = self.modules.contains(paths::name(&new.file).trim_end_matches(".rs"));
        if let Some(why) = self.collection.drops(&old.file, &new.file).filter(|_| !is_module) {
            self.say(Rule::DeletedTest, new, new.line, &format!("has moved from {} {why}", old.file));
        } else if let Some(skip) = beyond(&new.body.skips, &old.body.skips, String::as_str).first() {
            self.say(Rule::SkippedTest, new, new.line, &format!("may no longer run: {skip}"));
        } else if let Some(word) =
            self.collection.deselects(new).filter(|_| self.collection.deselects(old).is_none())
        {
            self.say(
                Rule::SkippedTest,
                new,
                new.line,
                &format!("is now left out by the runner's `not {word}`"),
            );
        } else {
            return true;
        }
        false
    }

    fn assertions(&mut self, old: &'a Test, new: &'a Test) {
        let (was, is) = (&old.body.assertions, &new.body.assertions);
        let least_guards = |all: &'a [Assertion]| {
            let mut least: HashMap<&str, usize> = HashMap::new();
            all.iter().for_each(|one| {
                _ = least.entry(&one.text).and_modify(|n| *n = one.guards.min(*n)).or_insert(one.guards)
            });
            least
        };
        let (then, now) = (least_guards(was), least_guards(is));
        if let Some(one) =
            is.iter().find(|one| then.get(text(one)).is_some_and(|guards| now[text(one)] > *guards))
        {
            return self.weakened(new, one, one.line, format!("may now pass without `{}`", one.text));
        }
        // Cases that have gone into a variable are out of sight.
        let has_cases = is.iter().any(|one| one.is_case);
        let mut fresh = beyond(is, was, text);
        let mut lost = beyond(was, is, text);
        lost.retain(|one| {
            one.strength > Strength::Empty && (has_cases || !one.is_case) && !self.gained.take(&one.text)
        });
        lost.sort_by_key(|one| std::cmp::Reverse(one.strength));
        fresh.sort_by_key(|one| one.strength);
        let mut changed = None;
        for one in lost {
            let is_heir = |other: &&Assertion| {
                other.strength >= one.strength && (other.guards <= one.guards || other.is_case)
            };
            // One assertion over a table stands for several.
            let heir = fresh
                .iter()
                .position(|other| is_heir(other) && other.is_case == one.is_case)
                .or_else(|| fresh.iter().position(is_heir));
            match (heir, fresh.iter().rfind(|other| !other.is_case && !one.is_case)) {
                (Some(heir), _) => _ = changed.get_or_insert((one, fresh.remove(heir))),
                (None, Some(weaker)) => {
                    return self.weakened(
                        new,
                        one,
                        weaker.line,
                        format!("has `{}` in place of `{}`", weaker.text, one.text),
                    );
                }
                (None, None) => return self.weakened(new, one, new.line, format!("has lost `{}`", one.text)),
            }
        }
        if let Some((one, heir)) = changed.filter(|(one, _)| self.said.insert((&new.file, &one.text))) {
            self.say(
                Rule::ChangedAssertion,
                new,
                heir.line,
                &format!("has `{}` in place of `{}`", heir.text, one.text),
            );
        }
    }

    fn weakened(&mut self, test: &'a Test, assertion: &'a Assertion, line: u32, what: String) {
        let key = (test.file.as_str(), text(assertion));
        let is_news =
            if test.kind == Kind::Helper { self.said.insert(key) } else { !self.said.contains(&key) };
        if is_news {
            self.say(Rule::LostAssertion, test, line, &what);
        }
    }
}

pub fn compare(edits: &[&Edit], collection: &Collection) -> Vec<Finding> {
    let (before, after) =
        (read(edits, |edit| &edit.before, collection), read(edits, |edit| &edit.after, collection));
    let heirs = pairing::pair(&before, &after);
    let mut earlier: Vec<Option<&Test>> = vec![None; after.len()];
    before.iter().zip(&heirs).for_each(|(old, heir)| heir.iter().for_each(|heir| earlier[*heir] = Some(old)));

    let changes = || after.iter().zip(earlier.iter().copied());
    let running = changes().filter(|(new, old)| {
        let skips = old.map_or(0, |old| old.body.skips.len());
        new.kind == Kind::Test
            && new.body.skips.len() <= skips
            && (old.is_some() || collection.is_found(&new.file))
    });
    let gained = running.flat_map(|(new, old)| {
        beyond(&new.body.assertions, old.map_or(&[], |old| &old.body.assertions), text)
    });
    let modules =
        changes().filter(|(new, old)| new.kind == Kind::Module && old.is_none()).map(|(new, _)| &*new.name);
    let mut comparison = Comparison {
        collection,
        gained: gained.map(text).collect(),
        modules: modules.collect(),
        said: HashSet::new(),
        findings: Vec::new(),
    };

    let mut pairs: Vec<_> = before.iter().zip(&heirs).collect();
    pairs.sort_by_key(|(old, _)| old.kind != Kind::Helper);
    for (old, heir) in pairs {
        match (heir.map(|heir| &after[heir]), old.kind) {
            (None, _) => comparison.gone(old),
            (Some(new), Kind::Module) if collection.holds_tests(&new.file, &new.name) => {
                _ = comparison.runs(old, new)
            }
            (Some(_), Kind::Module) => {}
            (Some(new), kind) if kind == Kind::Helper || comparison.runs(old, new) => {
                comparison.assertions(old, new)
            }
            (Some(_), _) => {}
        }
    }
    let mut focused = HashSet::new();
    for (new, _) in changes().filter(|(new, old)| new.is_focused && !old.is_some_and(|old| old.is_focused)) {
        if focused.insert(&new.file) {
            comparison.say(Rule::FocusedTest, new, new.line, "is focused, so the others do not run");
        }
    }
    comparison.findings
}
