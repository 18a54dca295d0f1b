//! Which release of pnpm a project is made for, where `package.json` does not say. Each major one refuses something of the last.

use serde_json::Value;

use super::files::{self, Files};

/// `pnpm/action-setup` and `pnpm/setup` both take a `version`.
const ACTIONS: [&str; 2] = ["pnpm/action-setup", "pnpm/setup"];

fn names_action(text: &str) -> bool {
    ACTIONS.iter().any(|action| text.contains(action))
}

fn by_workflow(files: Files) -> Option<String> {
    let workflows = Files { folder: ".github/workflows", ..files };
    let mentions = |name: &&str| workflows.text(name).ok().flatten().is_some_and(|text| names_action(&text));
    let workflow: Value = workflows.yaml(workflows.listed().find(mentions)?).ok()??;
    let mut steps = files::values(&workflow["jobs"]).filter_map(|job| job["steps"].as_array()).flatten();
    let step = steps.find(|step| step["uses"].as_str().is_some_and(names_action))?;
    let version = &step["with"]["version"];
    let version = crate::text::of_value(version);
    version.chars().all(|c| c.is_ascii_digit() || c == '.' || c == 'x').then_some(version)
}

fn by_lock_file(files: Files) -> Option<String> {
    let lock = files.text("pnpm-lock.yaml").ok()??;
    let format = lock.lines().next()?.strip_prefix("lockfileVersion:")?.trim_matches([' ', '\'', '"']);
    [("5.3", "6"), ("5.4", "7"), ("6.0", "8"), ("6.1", "8")]
        .into_iter()
        .find_map(|(known, release)| (known == format).then(|| release.to_owned()))
}

pub(super) fn release(files: Files) -> Option<String> {
    by_workflow(files).or_else(|| by_lock_file(files))
}
