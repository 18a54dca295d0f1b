//! Reports the sources that a step read although git ignores them, in a run that judges the index or a commit.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Mutex;

use crate::cache::Input;
use crate::observe::Touched;
use crate::os::locked;
use crate::plan::Plan;
use crate::record::{Category, Finding, Level, Outcome, ScopeKind, Severity};
use crate::repo::Repo;
use crate::repo::globs::Globs;
use crate::{os, text};

/// By step, the files from the root.
#[derive(Default)]
pub struct IgnoredReads(Mutex<BTreeMap<String, BTreeSet<String>>>);

/// Python reads a module's bytecode in place of the module.
fn source_behind(file: &str) -> String {
    text::re!(r"__pycache__/([^./]+)\.[^/]*pyc$").replace(file, "$1.py").into_owned()
}

/// What an earlier step has generated, a clone would generate too.
fn is_from_before_the_run(repo: &Repo, file: &str) -> bool {
    let facts = repo.root.join(file).symlink_metadata();
    facts.is_ok_and(|facts| facts.is_file() && os::changed_at(&facts) < repo.opened_at)
}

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
        let is_staged = plan.request.scope.unwrap_or(plan.pipeline.scope) == ScopeKind::Staged;
        if !is_staged && plan.request.commit.is_none() {
            return;
        }
        let made_by_tools = [&kinds.leftovers[..], &kinds.regenerated, &kinds.foreign].concat();
        let (Ok(source), Ok(made_by_tools), Ok(files)) =
            (Globs::new(&kinds.source), Globs::new(&made_by_tools), repo.files())
        else {
            return;
        };
        for path in read {
            let path = Path::new(path);
            let file = source_behind(&path.strip_prefix(&repo.root).unwrap_or(path).to_string_lossy());
            let is_lacking = !file.starts_with(['/', '.'])
                && files.binary_search(&file).is_err()
                && source.matches(&file)
                && !made_by_tools.matches(&file)
                && is_from_before_the_run(repo, &file);
            if is_lacking {
                let mut by_step = locked(&self.0);
                by_step.entry(step.to_owned()).or_default().insert(file);
            }
        }
    }

    /// Gives each such step a note, and a finding that does not block, since CI may generate the files.
    pub fn report(&self, outcomes: &mut [Outcome]) {
        let by_step = locked(&self.0);
        for outcome in outcomes {
            let step = outcome.step.id.clone();
            let Some(files) = by_step.get(&step) else { continue };
            let files = Vec::from_iter(files);
            let message =
                format!("{step} read {}, which git ignores and a clone would lack", text::some_of(&files));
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
