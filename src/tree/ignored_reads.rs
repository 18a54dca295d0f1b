//! Reports the sources that a step read in a workspace although git ignores them, since a clone would lack them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use crate::cache::Input;
use crate::observe::Touched;
use crate::plan::Plan;
use crate::record::{Category, Finding, Level, Outcome, Severity};
use crate::repo::globs::Globs;
use crate::text;

/// By step, the files from the root.
#[derive(Default)]
pub struct IgnoredReads(Mutex<BTreeMap<String, BTreeSet<String>>>);

impl IgnoredReads {
    pub fn note_observed(&self, plan: &Plan, step: &str, touched: &[Touched]) {
        let read = touched.iter().filter(|one| one.uses.has_read && one.left.is_none());
        self.note(plan, step, read.map(|one| one.path.as_str()));
    }

    pub fn note_reused(&self, plan: &Plan, step: &str, inputs: &[Input]) {
        let read = inputs.iter().filter_map(|input| match input {
            Input::Path(path) => Some(path.as_str()),
            _ => None,
        });
        self.note(plan, step, read);
    }

    /// `read` are absolute paths, or paths from the root.
    fn note<'a>(&self, plan: &Plan, step: &str, read: impl Iterator<Item = &'a str>) {
        let (repo, kinds) = (&plan.repo, &plan.pipeline.paths);
        if repo.copied_in.is_empty() {
            return;
        }
        let globs = [&kinds.source, &kinds.leftovers, &kinds.regenerated].map(|globs| Globs::new(globs));
        let [Ok(source), Ok(leftovers), Ok(regenerated)] = globs else { return };
        let mut by_step = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for path in read {
            let path = Path::new(path);
            let inner = path.strip_prefix(&repo.root).unwrap_or(path);
            let file = inner.to_string_lossy();
            let is_lacking = repo.copied_in.contains(inner)
                && source.matches(&file)
                && !leftovers.matches(&file)
                && !regenerated.matches(&file);
            if is_lacking {
                by_step.entry(step.to_owned()).or_default().insert(file.into_owned());
            }
        }
    }

    /// Gives each such step a note, and a finding that does not block, since CI may generate the files.
    pub fn report(&self, outcomes: &mut [Outcome]) {
        let by_step = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for outcome in outcomes {
            let step = outcome.step.id.clone();
            let Some(files) = by_step.get(&step) else { continue };
            let files = Vec::from_iter(files);
            let message = format!("{step} read {}, which git ignores and a clone would lack", text::some_of(&files));
            let finding = Finding::new(Level::Note, message.clone())
                .at(files[0], None, None)
                .rule(Some("ignored-source"))
                .category(Category::Notice)
                .suggestion(Some("unless a build generates it, correct .gitignore and commit the file"));
            let fingerprint = text::digest([message.as_str()]);
            outcome.findings.push(Finding { step, severity: Severity::Info, fingerprint, ..finding });
            outcome.notes.push(message);
        }
    }
}
