//! Reads one step of CI as several, where it mixes checks with installs or with commands that gate skips.
//!
//! A job then runs in the same way whether its author wrote one step with three lines, or three steps. Every line that
//! gate does not skip still runs, in its order.

use std::borrow::Cow;

use super::jobs::{JobReader, only_installs};
use crate::expr;
use crate::pipeline::{Job, Step};
use crate::record::Category;
use crate::shell::{self, Joined};
use crate::text::re;
use crate::tools::{Mention, Place};

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Skipped,
    Install,
    Other,
}

struct Statement {
    text: String,
    mentions: Vec<Mention>,
    role: Role,
    /// It is literal, and leaves nothing in the shell for later lines.
    stands_alone: bool,
}

impl JobReader<'_> {
    pub(super) fn divide<'j>(&self, job: &Job, step: &'j Step) -> Vec<Cow<'j, Step>> {
        let statements = self.statements(job, step).filter(|statements| self.may_cut(statements));
        match statements.map(|statements| parts(step, statements)).filter(|parts| parts.len() > 1) {
            Some(parts) => parts.into_iter().map(Cow::Owned).collect(),
            None => vec![Cow::Borrowed(step)],
        }
    }

    /// `None` for a step that must stay whole, as one that is tried again or that reads a command's exit code.
    fn statements(&self, job: &Job, step: &Step) -> Option<Vec<Statement>> {
        let script =
            step.run.as_deref().filter(|run| run.contains(['\n', '&']) && !expr::is_template(run))?;
        let is_special = step.advisory || step.always || step.retries > 0 || step.left_to_ci.is_some();
        let stops_at_failure =
            self.joined(job, step) == Some(Joined::ByLines) && !re!(r"\$\?|set \+").is_match(script);
        if job.runner.is_none() || self.is_waived(step, script) || is_special || !stops_at_failure {
            return None;
        }
        let folder = self.plan.folder_of(step.dir.as_deref().or(job.dir.as_deref()).unwrap_or_default());
        let place = Place { folder, ..Place::default() };
        Some(shell::statements(script)?.into_iter().map(|text| self.statement(text, &place)).collect())
    }

    fn statement(&self, text: String, place: &Place) -> Statement {
        let mentions = self.reader.mentions(&text, place);
        let role = match self.reader.obstacle(&mentions) {
            Some(_) => Role::Skipped,
            None if only_installs(&mentions) => Role::Install,
            None => Role::Other,
        };
        let changes_shell = re!(
            r"(?m)(^|[;&])\s*(cd|pushd|export|unset|set|shopt|source|\.|eval|trap|umask|ulimit|exit|exec)(\s|$)"
        );
        let stands_alone = shell::plain(&text, Joined::ByLines).is_some() && !changes_shell.is_match(&text);
        Statement { text, mentions, role, stands_alone }
    }

    /// Lines may be left out where no later one needs their shell, and what is left is worth running by itself. The
    /// first half of a deployment is not, and neither is the install before tests that run in a container. After an
    /// opening install of system packages, the rest is what a step of its own would be.
    fn may_cut(&self, statements: &[Statement]) -> bool {
        let Some(last) = statements.iter().rposition(|one| one.role != Role::Skipped) else { return false };
        if statements[..last].iter().any(|one| one.role == Role::Skipped && !one.stands_alone) {
            return false;
        }
        let (skipped, running): (Vec<_>, Vec<_>) =
            statements.iter().partition(|one| one.role == Role::Skipped);
        let checks = |one: &&Statement| {
            let stage = self.guess_stage(&Step::default(), &one.mentions);
            stage.is_some() && self.plan.category(stage.as_deref()) != Some(Category::Build)
        };
        let only_prepares = |one: &&Statement| one.mentions.iter().any(Mention::installs_system_packages);
        let installs = running.iter().any(|one| one.mentions.iter().any(Mention::installs));
        let is_skipped_first = statements[..skipped.len()].iter().all(|one| one.role == Role::Skipped);
        let is_prepared = installs || is_skipped_first && !skipped.is_empty();
        running.iter().any(checks) || is_prepared && skipped.iter().all(only_prepares)
    }
}

fn parts(step: &Step, mut statements: Vec<Statement>) -> Vec<Step> {
    // From the first statement that later ones may depend on, all need one shell. What is skipped among them goes first.
    let end = statements.iter().rposition(|one| one.role != Role::Skipped).map_or(0, |last| last + 1);
    let start = statements[..end].iter().position(|one| !one.stands_alone).unwrap_or(end);
    let shared = &mut statements[start..end];
    shared.sort_by_key(|one| one.role != Role::Skipped);
    if shared.iter().any(|one| one.role == Role::Other) {
        shared.iter_mut().filter(|one| one.role == Role::Install).for_each(|one| one.role = Role::Other);
    }

    let parts: Vec<&[Statement]> = statements.chunk_by(|one, next| one.role == next.role).collect();
    let main = parts.iter().rposition(|part| part[0].role != Role::Skipped);
    let mut steps = Vec::new();
    for (index, part) in parts.into_iter().enumerate() {
        let lines: Vec<&str> = part.iter().map(|one| one.text.as_str()).collect();
        let name = step.name.clone().filter(|_| Some(index) == main);
        steps.push(Step { run: Some(lines.join("\n")), name, ..step.clone() });
    }
    steps
}
