//! Which steps a change to gate's own files bears on.

use std::collections::HashSet;

use serde_json::Value;

use super::Plan;
use crate::ecosystem::files::keys;
use crate::pipeline::step_name;
use crate::record::ScopeKind;
use crate::repo::Change;

/// Tables that no step's command or choice of files depends on.
const APART: [&str; 9] = [
    "description",
    "rules",
    "severity",
    "reports",
    "verdicts",
    "metrics",
    "flaky",
    "show_findings",
    "locked",
];

#[derive(Default)]
pub struct Changed {
    all: bool,
    steps: HashSet<String>,
}

impl Changed {
    pub fn bears_on(&self, step: &str) -> bool {
        self.all || self.steps.contains(step)
    }

    pub fn of(plan: &Plan) -> Self {
        let mut changed = Self::default();
        let is_gone = |file: &str| {
            file.starts_with(".gate/") && file.ends_with(".toml") && !plan.repo.root.join(file).exists()
        };
        let is_own =
            |file: &&String| plan.sources.contains(file) || is_gone(file) || *file == crate::packs::LOCK;
        let files: Vec<String> = plan.scope.files.iter().filter(is_own).cloned().collect();
        if plan.scope.kind == ScopeKind::Full || files.is_empty() {
            return changed;
        }
        let Ok(edits) = plan.change().and_then(|change| plan.repo.edits(&Change { files, ..change.clone() }))
        else {
            return Self { all: true, ..changed };
        };
        for edit in
            edits.iter().filter(|edit| edit.path.ends_with(".toml") || edit.path == crate::packs::LOCK)
        {
            let [before, after] = [&edit.before, &edit.after]
                .map(|text| toml::from_str::<Value>(text.as_deref().unwrap_or_default()).unwrap_or_default());
            for key in keys(&before)
                .chain(keys(&after))
                .filter(|key| before[key] != after[key] && !APART.contains(&key.as_str()))
            {
                let (was, is) = (&before[key], &after[key]);
                match key.as_str() {
                    "steps" | "tools" | "jobs" => changed.steps.extend(
                        keys(was)
                            .chain(keys(is))
                            .filter(|id| was[id] != is[id])
                            .map(|id| step_name(id).to_owned()),
                    ),
                    // A new file that only names the one that it stands in for changes nothing by that.
                    "extends"
                        if was.is_null()
                            && crate::ecosystem::files::strings(is)
                                .iter()
                                .all(|name| name.starts_with("gate:")) => {}
                    _ => changed.all = true,
                }
            }
        }
        changed
    }
}
