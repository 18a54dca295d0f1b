//! Reads one step of CI as several, where it mixes checks with installs or with commands that gate skips.
//!
//! A job then runs in the same way whether its author wrote one step with three lines, or three steps.

use std::borrow::Cow;

use super::jobs::{JobReader, only_installs};
use crate::expr;
use crate::pipeline::{Job, Step};
use crate::shell::{self, Joined};
use crate::text::re;
use crate::tools::{Mention, Place};

struct Statement {
    text: String,
    mentions: Vec<Mention>,
    is_skipped: bool,
    /// It installs or checks something.
    is_needed: bool,
    /// It only installs, and leaves nothing in the shell for later lines.
    stands_alone: bool,
}

impl JobReader<'_> {
    pub(super) fn divide<'j>(&self, job: &Job, step: &'j Step) -> Vec<Cow<'j, Step>> {
        let parts = self.statements(job, step).map(|statements| parts(step, &statements));
        match parts.filter(|parts| parts.len() > 1) {
            Some(parts) => parts.into_iter().map(Cow::Owned).collect(),
            None => vec![Cow::Borrowed(step)],
        }
    }

    /// `None` for a step that must stay whole, as one that is tried again or whose shell goes on after a failure.
    fn statements(&self, job: &Job, step: &Step) -> Option<Vec<Statement>> {
        let script =
            step.run.as_deref().filter(|run| run.contains(['\n', '&']) && !expr::is_template(run))?;
        let is_waived = self.plan.is_waived(script.trim())
            || step.name.as_ref().is_some_and(|name| self.plan.is_waived(name));
        let is_special = step.advisory || step.always || step.retries > 0 || step.left_to_ci.is_some();
        if job.runner.is_none() || is_waived || is_special || self.joined(job, step) != Some(Joined::ByLines)
        {
            return None;
        }
        let folder = self.plan.folder_of(step.dir.as_deref().or(job.dir.as_deref()).unwrap_or_default());
        let place = Place { folder, ..Place::default() };
        Some(shell::statements(script)?.into_iter().map(|text| self.statement(text, &place)).collect())
    }

    fn statement(&self, text: String, place: &Place) -> Statement {
        let mentions = self.reader.mentions(&text, place);
        let is_skipped = self.reader.obstacle(&mentions).is_some();
        let checks = self.guess_stage(&Step::default(), &mentions).is_some();
        let is_literal = shell::plain(&text, Joined::ByLines).is_some();
        let changes_shell = re!(r"(^|[\s;&])(cd|export|set|source|\.)\s+[^\s&;]").is_match(&text);
        Statement {
            is_skipped,
            is_needed: !is_skipped && (checks || mentions.iter().any(Mention::installs)),
            stands_alone: is_literal && !changes_shell && only_installs(&mentions),
            text,
            mentions,
        }
    }
}

/// In order: what gate skips on the way, the installs at the start, the rest, and what gate skips at the end.
fn parts(step: &Step, statements: &[Statement]) -> Vec<Step> {
    let Some(last_needed) = statements.iter().rposition(|one| one.is_needed) else { return Vec::new() };
    let ending = (last_needed..statements.len()).find(|at| statements[*at].is_skipped);
    let (body, ending) = statements.split_at(ending.unwrap_or(statements.len()));
    let (skipped, running): (Vec<_>, Vec<_>) = body.iter().partition(|one| one.is_skipped);
    let mentions: Vec<Mention> = running.iter().flat_map(|one| one.mentions.clone()).collect();
    let installs = running.iter().take_while(|one| one.stands_alone && !only_installs(&mentions)).count();
    let (installs, rest) = running.split_at(installs);

    let ending = Vec::from_iter(ending);
    let mut steps = Vec::new();
    for (part, name) in [(&skipped[..], None), (installs, None), (rest, step.name.clone()), (&ending, None)] {
        let lines: Vec<&str> = part.iter().map(|one| one.text.as_str()).collect();
        if !lines.is_empty() {
            steps.push(Step { run: Some(lines.join("\n")), name, ..step.clone() });
        }
    }
    steps
}
