//! The commands by which CI or a git hook starts a hook manager.

use crate::import::output::Job;
use crate::text::re;

/// A call of `pre-commit run`, `lefthook run` or `lint-staged` that can fail a CI job.
pub struct Call {
    pub manager: Manager,
    arguments: Vec<String>,
    pub dir: String,
    /// The hooks that `SKIP` or `LEFTHOOK_EXCLUDE` names.
    pub skipped: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Manager {
    PreCommit,
    Lefthook,
    LintStaged,
}

const FLAGS_WITH_VALUES: &str = "-c --config --hook-stage --stage --color --from-ref --to-ref --source --origin -s -o \
    --command --commands --job --jobs --tag --skip --exclude --file";

impl Call {
    pub fn values(&self, flags: &[&str]) -> Vec<&str> {
        crate::shell::flag_values(&self.arguments, flags)
    }

    pub fn operands(&self) -> Vec<&str> {
        let mut operands = Vec::new();
        let mut words = self.arguments.iter().take_while(|word| *word != "--files");
        while let Some(word) = words.next() {
            if FLAGS_WITH_VALUES.split_whitespace().any(|flag| flag == word) {
                words.next();
            } else if !word.starts_with('-') && !word.starts_with('$') {
                operands.push(word.as_str());
            }
        }
        operands
    }
}

pub fn in_jobs(jobs: &[Job]) -> Vec<Call> {
    let call = re!(
        r"(?m)^([^#\n]*?)(?:^|[\s/])(?:(pre[-_]commit|prek)(?:@\S+)? run|(lefthook) run|lint-staged)((?: [^;&|>)\n]*?)?)(\|\||[;&|)]|\d?>|$)"
    );
    let mut calls = Vec::new();
    for job in jobs.iter().filter(|job| !job.advisory) {
        for step in job.steps.iter().filter(|step| !step.advisory || step.is_read_later) {
            let script = step.run.as_deref().unwrap_or_default().replace("\\\n", " ");
            for found in call.captures_iter(&script) {
                if &found[5] == "||" || re!(r"(^|\s)(echo|install|add|i)(\s[^;&|]*)?$").is_match(&found[1]) {
                    continue;
                }
                let (manager, variable) = match (found.get(2), found.get(3)) {
                    (Some(_), _) => (Manager::PreCommit, "SKIP"),
                    (_, Some(_)) => (Manager::Lefthook, "LEFTHOOK_EXCLUDE"),
                    _ => (Manager::LintStaged, ""),
                };
                let assigned = re!(r#"\b(?:SKIP|LEFTHOOK_EXCLUDE)=['"]?([\w,.-]*)"#).captures(&found[1]);
                let given = step.env.get(variable).or(job.env.get(variable)).map(String::as_str);
                let skipped = assigned.as_ref().map(|found| &found[1]).or(given).unwrap_or_default();
                calls.push(Call {
                    manager,
                    arguments: shlex::split(&found[4]).unwrap_or_default(),
                    dir: step.dir.clone().unwrap_or_default(),
                    skipped: skipped.split(',').map(|id| id.trim().to_owned()).collect(),
                });
            }
        }
    }
    calls
}

/// Whether a line of a git hook does nothing but start gate or a manager whose hooks are imported anyway.
pub fn only_delegates(line: &str) -> bool {
    let delegates = re!(r"(?x)^\s* ((exec|npx|pnpm|yarn|bunx?|uvx?|npm|run|dlx|-\S+)\s+)* (\S*/)?
          (lint-staged|lefthook\ run|pre-commit|prek|gate) (\s[^;&|]*)? $");
    delegates.is_match(line) || line.contains("gate hook run ") || line.ends_with("# gate hook")
}
