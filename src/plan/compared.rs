//! The tools and the declared checks of a change and of its base.

use super::{Plan, Request, calls, declarations};
use crate::declared::{Action, Check, Declared, Rank};
use crate::doubt::Doubt;
use crate::host::{Command, Configured, Declarations};
use crate::pipeline::{self, Diagnostics, Shelf, is_declaration};
use crate::repo::Change;

const TESTS: &str = "tests";

fn command(check: &Check) -> Option<Command> {
    let (program, words) = match &check.action {
        Action::Tool(call) => (&call.tool, &call.arguments[..]),
        Action::Command { is_setup: true, .. } => return None,
        Action::Command { words, label, .. } => (label, words.get(1..)?),
    };
    let frame = &check.frame;
    let arguments = words.iter().map(|word| word.text.clone());
    Some(Command {
        program: program.clone(),
        is_tool: matches!(check.action, Action::Tool(_)),
        arguments: arguments.chain(check.inner_words.iter().cloned()).collect(),
        shown: check.shown(),
        folder: frame.folder.clone(),
        env: frame.env.iter().map(|(name, value)| (name.clone(), value.text.clone())).collect(),
        may_fail: frame.may_fail,
        is_in_ci: frame.rank == Rank::Ci,
        runs_tests: check.stage == TESTS,
        file: frame.origin.file.clone(),
        line: frame.origin.line,
    })
}

/// A command that runs whole also stands for each tool that it starts.
fn commands(declared: &Declared) -> Vec<Command> {
    let mut all = Vec::new();
    for check in &declared.checks {
        all.extend(command(check));
        for (tool, folder) in &check.covers {
            let inner = |whole| Command {
                program: tool.clone(),
                shown: tool.clone(),
                folder: folder.clone(),
                arguments: Vec::new(),
                ..whole
            };
            all.extend(command(check).map(inner));
        }
    }
    all
}

fn may_declare(file: &str) -> bool {
    is_declaration(file) || file.ends_with(".toml")
}

impl Plan {
    /// With the stack's projects and tools, for a pipeline that has none of its own.
    fn of_stack(&self) -> Result<Self, Diagnostics> {
        let loaded = pipeline::load_from("gate:stack", &Shelf::at(&self.policy_root), &[])?;
        let mut plan = Self::with_settings(&loaded, self.repo.clone(), Request::default())?;
        plan.find_projects(&loaded)?;
        Ok(plan)
    }

    pub fn declarations(&self, change: &Change) -> Result<Declarations, Doubt> {
        let has_stack = !self.pipeline.declared.names.is_empty();
        let stack = (!has_stack).then(|| self.of_stack()).transpose();
        let stack = stack.map_err(|faults| format!("the tools cannot be told: {}", faults.0[0].message))?;
        let plan = stack.as_ref().unwrap_or(self);
        let tools = plan.pipeline.all_steps().filter_map(|(name, step)| {
            let config = step.tool.as_ref()?.config.to_vec();
            Some(Configured { name: name.clone(), config, runs_tests: step.stage.as_deref() == Some(TESTS) })
        });
        let owners = calls::owners(&plan.pipeline, &plan.projects);
        let mut before = None;
        if let Some(base) =
            change.commit.as_ref().filter(|_| change.files.iter().any(|file| may_declare(file)))
        {
            let copy = plan.repo.export(base, may_declare)?;
            before = Some(commands(&declarations::in_copy(plan, copy.path(), &owners)));
        }
        Ok(Declarations {
            tools: tools.collect(),
            before,
            after: commands(&declarations::now(plan, &owners)),
        })
    }
}
