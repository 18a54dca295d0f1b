//! The files under `schemas/` describe what gate reads and writes.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::Repo;

fn ours(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn faults(name: &str, data: &Value) -> Vec<String> {
    let schema =
        serde_json::from_slice(&std::fs::read(ours(&format!("schemas/{name}.json"))).unwrap()).unwrap();
    let validator = jsonschema::validator_for(&schema).unwrap();
    validator.iter_errors(data).map(|error| format!("{}: {error}", error.instance_path())).collect()
}

#[track_caller]
pub fn holds(name: &str, data: &Value) {
    assert_eq!(faults(name, data), [""; 0]);
}

#[test]
fn generated_schemas_are_up_to_date() {
    for name in ["pipeline", "run", "flaky"] {
        let stored = std::fs::read_to_string(ours(&format!("schemas/{name}.json"))).unwrap();
        assert!(
            stored == Repo::plain().gate(&format!("schema {name}")).stdout,
            "run `gate schema {name} > schemas/{name}.json`"
        );
    }
}

#[test]
fn the_pipeline_schema_takes_what_ships_and_flags_a_misspelt_key() {
    let patterns = ["pipelines/*.toml", "presets/stack.toml", "presets/*/*.toml"];
    let files: Vec<_> = patterns
        .iter()
        .flat_map(|pattern| glob::glob(ours(pattern).to_str().unwrap()).unwrap().flatten())
        .collect();
    assert!(files.len() > 10);
    for file in files.iter().filter(|file| !file.ends_with("selection/languages.toml")) {
        let pipeline = toml::from_str(&std::fs::read_to_string(file).unwrap()).unwrap();
        assert_eq!(faults("pipeline", &pipeline), [""; 0], "{}", file.display());
    }
    has!(faults("pipeline", &toml::from_str("steps.a.nedds = []").unwrap())[0], "nedds");
}

/// gate compiles the patterns of its own presets only when it uses them. A copy is checked like any file.
#[test]
fn a_copy_of_each_shipped_pipeline_is_valid() {
    let repo = Repo::new();
    repo.sh(&format!("cp -R '{0}/pipelines' '{0}/presets' .; mkdir .gate", ours("").display()));
    repo.write(".gate/stack.toml", "extends = ['../presets/defaults/flaky.toml', '../presets/stack.toml']");
    repo.sh("$GATE validate pipelines/*.toml");
}
