//! One thing that the repository declares should be checked, outside the jobs that run whole.

use std::sync::Arc;

use super::{Enforcement, Project};
use crate::import::HookFilter;
use crate::pipeline::{Pipeline, Step, Tool};
use crate::repo::paths;
use crate::shell::Word;
use crate::tools::{Call, Mention, Place};

/// The step for a command that runs whole and that no other step names.
pub const SCRIPT: &str = "script";
/// The step that compares a lock file with its manifests.
pub const LOCK_FILE: &str = "lock-file";

#[derive(Clone, Debug)]
pub struct Check {
    /// Its place among all checks.
    pub index: usize,
    pub source: Source,
    pub action: Action,
    pub project: Option<Arc<Project>>,
    /// The step that names a script which it is part of.
    pub owner: Option<Owner>,
    pub stage: Option<String>,
    pub is_suite: bool,
    /// Those of a tool's arguments that name files or folders.
    pub operands: Vec<Word>,
    /// The folders of the nested projects that it takes in.
    pub reaches: Vec<String>,
    /// The checks before it in its job or script whose files it may read.
    pub after: Vec<usize>,
}

#[derive(Clone, Debug)]
pub enum Source {
    Job {
        /// Its place among the jobs that were read. `None` for one that only the policy's commit has, or that gate cannot read.
        index: Option<usize>,
        enforcement: Enforcement,
        retries: u32,
    },
    Hook {
        name: String,
        in_ci: bool,
        /// `None` for one that runs whatever has changed.
        filter: Option<Arc<HookFilter>>,
    },
    Script,
}

#[derive(Clone, Debug)]
pub enum Action {
    Tool(Box<Call>),
    Whole(Box<Whole>),
    /// By its name in `COMMANDS.lock_files`, with the command that checks it.
    LockFile(String, Box<Place>, String),
}

/// A command that is not plain.
#[derive(Clone, Debug)]
pub struct Whole {
    /// A template.
    pub command: String,
    pub label: String,
    pub place: Place,
    pub mentions: Vec<Mention>,
}

/// A step with `script`, in a project that has the script.
#[derive(Clone, Debug)]
pub struct Owner {
    pub name: String,
    pub step: Arc<Step>,
    pub project: Arc<Project>,
    pub script: String,
}

impl Owner {
    /// `script` is a folder and a name.
    pub fn names(&self, (folder, script): &(String, String)) -> bool {
        self.project.dir == *folder && self.script == *script
    }
}

impl Source {
    pub fn is_ci(&self) -> bool {
        matches!(self, Self::Job { .. } | Self::Hook { in_ci: true, .. })
    }
}

impl Check {
    pub fn call(&self) -> Option<&Call> {
        if let Action::Tool(call) = &self.action { Some(call) } else { None }
    }

    pub fn tool(&self) -> Option<&str> {
        self.call().map(|call| call.tool.as_str())
    }

    pub fn place(&self) -> &Place {
        match &self.action {
            Action::Tool(call) => &call.place,
            Action::Whole(whole) => &whole.place,
            Action::LockFile(_, place, _) => place,
        }
    }

    pub fn mentions(&self) -> &[Mention] {
        if let Action::Whole(whole) = &self.action { &whole.mentions } else { &[] }
    }

    pub fn shown(&self) -> String {
        match &self.action {
            Action::Tool(call) => call.shown(),
            Action::Whole(whole) => whole.command.clone(),
            Action::LockFile(manager, ..) => format!("the lock file of {manager}"),
        }
    }

    /// The folder of its project, else the root.
    pub fn folder(&self) -> &str {
        self.project.as_ref().map_or("", |project| &project.dir)
    }

    /// Whether it takes in the project in a folder.
    pub fn takes_in(&self, folder: &str) -> bool {
        self.folder() == folder || self.reaches.iter().any(|reached| reached == folder)
    }

    pub fn hook_filter(&self) -> Option<&HookFilter> {
        if let Source::Hook { filter, .. } = &self.source { filter.as_deref() } else { None }
    }
}

/// The step of a name as it is for one project.
pub fn step_for<'a>(pipeline: &'a Pipeline, name: &str, project: Option<&Project>) -> Option<&'a Arc<Step>> {
    let own =
        project.and_then(|project| pipeline.any_step(&format!("{name}[{}]", paths::shown(&project.dir))));
    own.or_else(|| pipeline.any_step(name))
}

/// The steps by which a team may speak of a command: that of its tool, and those that name a script which it is part of.
pub fn steps_for<'a>(
    pipeline: &'a Pipeline,
    owners: &'a [Owner],
    command: &'a Mention,
) -> Vec<(&'a str, &'a Step)> {
    let mut steps = Vec::new();
    if let Some(call) = &command.call {
        steps.extend(pipeline.any_step(&call.tool).map(|step| (call.tool.as_str(), &**step)));
    }
    for owner in owners.iter().filter(|owner| command.place.scripts.iter().any(|script| owner.names(script)))
    {
        steps.push((owner.name.as_str(), &*owner.step));
    }
    steps
}

pub fn owners(pipeline: &Pipeline, projects: &[Arc<Project>]) -> Vec<Owner> {
    let mut owners = Vec::new();
    for (name, step) in pipeline.all_steps().filter(|(_, step)| !step.script.is_empty()) {
        for project in projects.iter().filter(|project| step.project.as_ref() == Some(&project.kind)) {
            let step = step_for(pipeline, name, Some(project)).unwrap_or(step);
            let Some(script) =
                step.script.iter().find(|script| project.manifest.scripts.contains_key(*script))
            else {
                continue;
            };
            owners.push(Owner {
                name: name.clone(),
                step: step.clone(),
                project: project.clone(),
                script: script.clone(),
            });
        }
    }
    owners
}

/// The same for the tool of a name.
pub fn tool_for<'a>(pipeline: &'a Pipeline, name: &str, project: Option<&Project>) -> Option<&'a Arc<Tool>> {
    let own =
        project.and_then(|project| pipeline.tools.get(&format!("{name}[{}]", paths::shown(&project.dir))));
    own.or_else(|| pipeline.tools.get(name))
}
