//! Finds the files that changed while the steps of a `read_only` pipeline ran.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::originals::{Originals, Rewritten};
use super::sorter::{Kinds, Sorter};
use super::undo::{Rewrites, Undone, Writer};
use crate::plan::Plan;
use crate::plan::accounting::MayRewrite;
use crate::record::{Category, Finding, Level};
use crate::repo::{Difference, Digest, Repo, RepoError, Survey};
use crate::text;

/// The least time between two looks at the tree.
const PAUSE: Duration = Duration::from_secs(1);
/// In a large tree, the pause is this many times as long as a look.
const PAUSE_PER_LOOK: u32 = 50;

pub struct Watch {
    sorter: Arc<Sorter>,
    before: Arc<Survey>,
    /// The files that were saved after the scope was decided, and before the survey.
    while_planning: Vec<String>,
    stop: Sender<()>,
    sampler: JoinHandle<HashSet<String>>,
}

#[derive(Default)]
pub struct Changes {
    /// The checks did not judge these as they are.
    spoiled: BTreeSet<String>,
    /// New files that are no code, which a step is taken to have written.
    appeared: Vec<String>,
    /// Those of `spoiled` that are as they were again.
    undone: BTreeMap<String, Undone>,
    /// Files that CI's builds or tests wrote, and that are as they were again.
    excused: Vec<String>,
}

impl Watch {
    /// `None` for a pipeline whose steps may change files.
    pub fn begin(plan: &Plan, sorter: Arc<Sorter>) -> Result<Option<Self>, RepoError> {
        if !plan.pipeline.read_only {
            return Ok(None);
        }
        // Which files are tracked must be known from before any step.
        plan.repo.status()?;
        let before = plan.repo.survey()?;
        let while_planning =
            before.written_within(plan.repo.opened_at..Timestamp::now()).map(str::to_owned).collect();
        let (stop, stopped) = mpsc::channel();
        let (repo, first) = (plan.repo.clone(), before.clone());
        let sampler = std::thread::spawn(move || lasting_edits(&repo, &first, &stopped));
        Ok(Some(Self { sorter, before, while_planning, stop, sampler }))
    }

    /// Puts back what steps were seen to rewrite.
    pub fn end(self, rewrites: &Rewrites, originals: &Originals) -> Result<Changes, RepoError> {
        let Self { sorter, before, while_planning, stop, sampler } = self;
        drop(stop);
        let seen_edited = sampler.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let repo = sorter.repo();
        let after = repo.survey_again()?;
        let mut differences = before.differences(&after);
        differences.extend(while_planning.iter().map(|file| (file.as_str(), Difference::Edited)));
        if differences.is_empty() {
            return Ok(Changes::default());
        }

        let kinds = sorter.kinds()?;
        differences.retain(|(file, _)| {
            !kinds.is_gates(file) && !repo.is_own_write(file) && !kinds.is_leftover(file)
        });
        let has = |wanted: Difference| differences.iter().any(|(_, difference)| *difference == wanted);
        let has_head_moved = has(Difference::Rewritten) && repo.has_head_moved()?;
        let tracked_now: HashSet<String> =
            if has(Difference::Added) { repo.tracked_now()?.into_iter().collect() } else { HashSet::new() };

        let (mut changes, mut outputs) = (Changes::default(), Vec::new());
        for (file, difference) in differences {
            if is_output(&sorter, &kinds, &before, file) && !tracked_now.contains(file) {
                outputs.push(file.to_owned());
                changes.appeared.extend((difference == Difference::Added).then(|| file.to_owned()));
                continue;
            }
            let is_spoiled = match difference {
                // A generator that writes what was there changes nothing. An edit that was undone did.
                Difference::Rewritten => {
                    (has_head_moved || seen_edited.contains(file)) && !kinds.is_generated(file)
                }
                Difference::Edited => !is_same_link(repo, &before, &after, file),
                Difference::Added | Difference::Removed => true,
            };
            changes.spoiled.extend(is_spoiled.then(|| file.to_owned()));
        }
        sorter.remember(&outputs, &after);
        changes.undone = rewrites.undo(changes.spoiled.iter(), repo, &before, originals);
        changes.spoiled.retain(|file| !kinds.is_regenerated(file));
        let is_excused = |file: &String| {
            let Some(Undone { writer, .. }) = changes.undone.get(file) else { return false };
            match writer.may_rewrite {
                MayRewrite::Nothing => false,
                MayRewrite::UnreadData => {
                    !kinds.is_source(file) && !rewrites.is_read_by_another(writer, file)
                }
                MayRewrite::Anything => true,
            }
        };
        changes.excused = changes.spoiled.extract_if(.., is_excused).collect();
        Ok(changes)
    }
}

/// Whether a file is taken for a step's report, or for where the shell sends gate's own output.
fn is_output(sorter: &Sorter, kinds: &Kinds, before: &Survey, file: &str) -> bool {
    let held_nothing = before.size(file).unwrap_or(0) == 0;
    !kinds.is_tracked(file) && !kinds.is_code(file) && (held_nothing || sorter.made().contains_key(file))
}

/// A link's digest covers what it leads to, which is either a file of the tree in its own right or no part of it.
fn is_same_link(repo: &Repo, before: &Survey, after: &Survey, file: &str) -> bool {
    repo.root.join(file).is_symlink() && before.is_unwritten(file, after)
}

/// The files that held the same other content at two looks in a row, so that a file which a tool is
/// still writing does not count.
fn lasting_edits(repo: &Repo, before: &Survey, stopped: &Receiver<()>) -> HashSet<String> {
    let (mut lasting, mut last, mut pause) = (HashSet::new(), HashMap::<String, Digest>::new(), PAUSE);
    while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
        let started = Instant::now();
        let now = repo.survey_of(before.files().map(|(file, _)| file.to_owned()).collect());
        // A shell empties a file long before the command that fills it has anything to say.
        let edited = now
            .files()
            .filter(|(file, digest)| before.digest(file) != Some(digest) && now.size(file) != Some(0));
        let edited: HashMap<String, Digest> =
            edited.map(|(file, digest)| (file.to_owned(), *digest)).collect();
        lasting.extend(edited.keys().filter(|file| last.get(*file) == edited.get(*file)).cloned());
        last = edited;
        pause = PAUSE.max(started.elapsed() * PAUSE_PER_LOOK);
    }
    lasting
}

impl Changes {
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if !self.appeared.is_empty() {
            let files = text::some_of(&self.appeared);
            notes.push(format!(
                "new since the run began, and not checked: {files}. Have git ignore what a tool writes"
            ));
        }
        if let Some(first) = self.excused.first() {
            let (step, files) = (&self.undone[first].writer.step, text::some_of(&self.excused));
            let is_alone = self.excused.iter().all(|file| self.undone[file].writer.step == *step);
            let who = if is_alone { step } else { "builds and tests" };
            notes.push(format!("{who} changed {files}, and gate has undone that"));
        }
        notes
    }

    pub fn findings(self, rewritten: &mut Rewritten) -> Vec<Finding> {
        let finding = |file: String| {
            let remedy = "take `--fix` or `--write` out of its command, or have git ignore the file";
            let (message, advice) = match self.undone.get(&file) {
                Some(Undone { writer: Writer { step, .. }, suggestion }) => (
                    format!("{step} changed {file} during the run, and gate has put it back"),
                    format!("make the change yourself, {remedy}; {suggestion}"),
                ),
                None => {
                    let kept = rewritten.take(&file).map(|kept| format!("{kept}. Review the edit and "));
                    (
                        format!("{file} changed during the run, so the checks did not judge it as it was"),
                        format!("{}run again; if a tool wrote it, {remedy}", kept.unwrap_or_default()),
                    )
                }
            };
            Finding::new(Level::Error, message)
                .at(&file, None, None)
                .rule(Some("read-only"))
                .category(Category::Notice)
                .suggestion(Some(&advice))
        };
        self.spoiled.into_iter().map(finding).collect()
    }
}
