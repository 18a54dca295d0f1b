//! `cargo hack`, which is a matrix over sets of features. A few sets take in all the code, and the rest are left to CI.

use crate::declared::catalogue::without;
use crate::declared::node::{Frame, Node};
use crate::declared::reader::Reader;
use crate::declared::words::{literals, texts};
use crate::ecosystem::rust::values_of;
use crate::ecosystem::{Ecosystem, Own};
use crate::shell::{self, Word};

/// Those that Cargo itself does not take. One that ends in `=` has a value.
const OWN_FLAGS: [&str; 25] = [
    "--feature-powerset",
    "--each-feature",
    "--exclude-features=",
    "--skip=",
    "--include-features=",
    "--group-features=",
    "--mutually-exclusive-features=",
    "--at-least-one-of=",
    "--must-have-and-exclude-feature=",
    "--depth=",
    "--optional-deps",
    "--include-deps-features",
    "--exclude-no-default-features",
    "--exclude-all-features",
    "--*-dev-deps",
    "--no-private",
    "--ignore-private",
    "--ignore-unknown-features",
    "--rust-version",
    "--version-range=",
    "--version-step=",
    "--clean-per-*",
    "--log-group=",
    "--partition=",
    "--keep-going",
];

/// The arguments for each set that gate runs. cargo-hack would run each of them too.
fn sets(arguments: &[String], mut features: Vec<&str>) -> Vec<Vec<String>> {
    let has =
        |flags: &[&str]| arguments.iter().any(|word| flags.contains(&word.split('=').next().unwrap_or(word)));
    let only = |features: &[&str]| {
        vec!["--no-default-features".to_owned(), format!("--features={}", features.join(","))]
    };
    let (excluded, included) = (
        values_of(arguments, &["--exclude-features", "--skip"]),
        values_of(arguments, &["--include-features"]),
    );
    features
        .retain(|feature| !excluded.contains(feature) && (included.is_empty() || included.contains(feature)));
    let is_narrowed = !excluded.is_empty() || !included.is_empty();
    let has_clashes = has(&["--mutually-exclusive-features", "--exclude-all-features"]);
    let combines_all = has(&["--feature-powerset"]) && !has(&["--depth"]);

    let mut sets = Vec::new();
    if !has(&["--exclude-no-default-features", "--at-least-one-of", "--include-features"]) {
        sets.push(vec!["--no-default-features".to_owned()]);
    }
    if !has_clashes && !is_narrowed {
        sets.push(vec!["--all-features".to_owned()]);
    } else if has(&[
        "--workspace",
        "--all",
        "-p",
        "--package",
        "--manifest-path",
        "--at-least-one-of",
        "--group-features",
    ]) {
        sets.push(Vec::new());
    } else if !has_clashes && combines_all {
        sets.push(only(&features));
    } else {
        sets.extend(features.iter().map(|feature| only(&[feature])));
    }
    sets
}

impl Reader<'_> {
    /// `words` follow `cargo hack`.
    pub(super) fn cargo_hack(&self, words: &[Word], frame: &Frame) -> Vec<Node> {
        let plain = without(words, &OWN_FLAGS.map(str::to_owned));
        let Some(at) = plain.iter().position(|word| !word.is_flag()) else { return Vec::new() };
        let with = |set: &[String]| {
            let set: Vec<Word> = set.iter().map(|word| Word::literal(word)).collect();
            self.command(
                &[&literals(&["cargo"]), &plain[at..=at], &set, &plain[..at], &plain[at + 1..]].concat(),
                frame,
            )
        };
        if !texts(words).iter().any(|word| ["--feature-powerset", "--each-feature"].contains(word)) {
            return with(&[]);
        }
        let features = match self.home(Ecosystem::Rust, &frame.folder).map(|home| &home.manifest.own) {
            Some(Own::Rust(facts)) => facts.features(),
            _ => Vec::new(),
        };
        let arguments: Vec<String> = words.iter().map(|word| word.text.clone()).collect();
        let mut nodes: Vec<Node> = sets(&arguments, features).iter().flat_map(|set| with(set)).collect();
        let whole = format!("cargo hack {}", shell::line(words));
        nodes.extend(
            frame.left(&whole, "gate runs a few of its sets of features, and leaves the others to CI"),
        );
        nodes
    }
}
