//! Gives each declared check its project and its step, and chooses among those that call one tool.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::Project;
use super::projects::Finder;
use crate::declared::{Action, Check, Declared, Leftover, Rank, wildcard};
use crate::ecosystem::{Ecosystem, rust};
use crate::pipeline::{Condition, Pipeline, Step};
use crate::repo::paths;
use crate::shell::Word;

/// The step for a declared command that is neither a known tool nor a script which another step names.
pub const SCRIPT: &str = "script";

/// A step with `script`, in a project that has the script.
#[derive(Clone)]
pub struct Owner {
    pub name: String,
    pub step: Arc<Step>,
    pub project: Arc<Project>,
    pub script: String,
}

pub struct Assigned<'a> {
    /// Its place among the declared checks.
    pub index: usize,
    pub check: &'a Check,
    pub project: Option<Arc<Project>>,
    pub owner: Option<Owner>,
    /// Those of a tool's arguments that name files or folders.
    pub operands: Vec<Word>,
    /// The folders of the nested projects that it takes in.
    pub reaches: Vec<String>,
}

#[derive(Default)]
pub struct Calls<'a> {
    pub assigned: Vec<Assigned<'a>>,
    /// Tools that the repository asks for, and that run in gate's own way.
    pub asked: HashSet<&'a str>,
    pub left: Vec<Leftover>,
}

/// The step of a name as it is for one project.
pub fn step_for<'a>(pipeline: &'a Pipeline, name: &str, project: Option<&Project>) -> Option<&'a Arc<Step>> {
    let own =
        project.and_then(|project| pipeline.any_step(&format!("{name}[{}]", paths::shown(&project.dir))));
    own.or_else(|| pipeline.any_step(name))
}

pub fn owners(pipeline: &Pipeline, projects: &[Arc<Project>]) -> Vec<Owner> {
    let mut owners = Vec::new();
    for (name, step) in pipeline.all_steps().filter(|(_, step)| !step.script.is_empty()) {
        for project in projects.iter().filter(|project| step.project.as_ref() == Some(&project.kind)) {
            let step = step_for(pipeline, name, Some(project)).unwrap_or(step);
            if let Some(script) =
                step.script.iter().find(|script| project.manifest.scripts.contains_key(*script))
            {
                owners.push(Owner {
                    name: name.clone(),
                    step: step.clone(),
                    project: project.clone(),
                    script: script.clone(),
                });
            }
        }
    }
    owners
}

impl Assigned<'_> {
    pub fn tool(&self) -> Option<&str> {
        match &self.check.action {
            Action::Tool(call) => Some(&call.tool),
            Action::Command { .. } => None,
        }
    }

    pub fn folder(&self) -> &str {
        self.project.as_ref().map_or("", |project| &project.dir)
    }

    /// The tools that it runs, each with the folder of the project or call.
    pub fn tools(&self) -> impl Iterator<Item = (&str, &str)> {
        let within = self.check.covers.iter().map(|(tool, folder)| (tool.as_str(), folder.as_str()));
        self.tool().map(|tool| (tool, self.folder())).into_iter().chain(within)
    }
}

pub struct Assigner<'a> {
    pub finder: &'a Finder<'a>,
    pub projects: &'a [Arc<Project>],
    pub owners: &'a [Owner],
}

impl<'a> Assigner<'a> {
    fn pipeline(&self) -> &'a Pipeline {
        &self.finder.loaded.pipeline
    }

    /// The checks from `newest` on are those that only the policy's commit declares. None of them gives way.
    pub fn assign(&self, declared: &'a Declared, newest: usize) -> Calls<'a> {
        let mut calls = Calls {
            asked: declared.asked.iter().map(String::as_str).collect(),
            left: declared.left.clone(),
            ..Calls::default()
        };
        let mut stand_ins = HashMap::new();
        let mut configured = HashSet::new();
        for (index, check) in declared.checks.iter().enumerate() {
            let one = self.place(index, check, &mut stand_ins);
            let step = one.tool().and_then(|tool| step_for(self.pipeline(), tool, one.project.as_deref()));
            let is_replaced = one
                .owner
                .as_ref()
                .is_some_and(|owner| !owner.step.is_composed() || Condition::is_off(&owner.step.when));
            if is_replaced || self.is_settled(check) {
                continue;
            }
            if let (Action::Tool(call), Some(step)) = (&check.action, step) {
                let has_own_folders = step.tool.as_ref().is_some_and(|tool| tool.keeps.is_some());
                if step.run.is_some() || has_own_folders && call.arguments.is_empty() {
                    calls.asked.insert(&call.tool);
                    continue;
                }
                if has_own_folders && !configured.insert((&call.tool, one.folder().to_owned())) {
                    let (what, origin) = (check.shown(), check.frame.origin.to_string());
                    calls.left.push(Leftover {
                        what,
                        origin,
                        reason: "gate builds in one configuration".into(),
                        ..Leftover::default()
                    });
                    continue;
                }
            }
            calls.assigned.push(one);
        }
        let mut earlier = calls.assigned.split_off(calls.assigned.partition_point(|one| one.index < newest));
        self.keep_highest(&mut calls.assigned);
        self.keep_highest(&mut earlier);
        let same = |one: &Assigned, other: &Assigned| {
            let (frame, its) = (&one.check.frame, &other.check.frame);
            one.check.shown() == other.check.shown()
                && (&frame.folder, &frame.env, frame.may_fail) == (&its.folder, &its.env, its.may_fail)
        };
        earlier.retain(|one| !calls.assigned.iter().any(|other| same(one, other)));
        calls.assigned.extend(earlier);
        calls
    }

    fn is_settled(&self, check: &Check) -> bool {
        let shown = check.shown();
        self.pipeline()
            .settled
            .values()
            .flat_map(|settled| settled.what.iter())
            .any(|pattern| wildcard(pattern, &shown))
    }

    fn place(
        &self,
        index: usize,
        check: &'a Check,
        stand_ins: &mut HashMap<String, Arc<Project>>,
    ) -> Assigned<'a> {
        let folder = &check.frame.folder;
        let owns = |(folder, script): &(String, String)| {
            self.owners.iter().find(|owner| owner.project.dir == *folder && owner.script == *script)
        };
        let owner = check.scripts.iter().find_map(owns).cloned();
        let of_script = check.scripts.first().and_then(|(folder, script)| {
            self.projects
                .iter()
                .find(|project| project.dir == *folder && project.manifest.scripts.contains_key(script))
        });
        let Action::Tool(call) = &check.action else {
            let project = owner.as_ref().map(|owner| &owner.project).or(of_script).cloned();
            let reaches = project.as_ref().map(|project| project.nested.clone()).unwrap_or_default();
            return Assigned { index, check, project, owner, operands: Vec::new(), reaches };
        };
        let operands = self.operands(&call.arguments, folder);
        let named = |word: &Word| {
            paths::join(
                folder,
                word.text.split(['*', '{', '?']).next().unwrap_or_default().trim_end_matches("..."),
            )
        };
        let mut places: Vec<String> = operands.iter().map(named).collect();
        let texts: Vec<String> = call.arguments.iter().map(|word| word.text.clone()).collect();
        let manifest = rust::values_of(&texts, &["--manifest-path"])
            .first()
            .map(|path| paths::join(folder, paths::parent(path)));
        places.extend(manifest.clone());

        let kind = self.pipeline().any_step(&call.tool).and_then(|step| step.project.as_ref());
        let project = match kind {
            Some(kind) => self.home(kind, manifest.as_ref().unwrap_or(folder), &places).or_else(|| {
                let stand_in = || Arc::new(self.finder.describe(kind, "", &[], None));
                Some(stand_ins.entry(kind.clone()).or_insert_with(stand_in).clone())
            }),
            None => of_script.cloned(),
        };
        let tool = self.pipeline().any_step(&call.tool).and_then(|step| step.tool.as_ref());
        let formats = tool.is_some_and(|tool| tool.formats);
        let reaches = project
            .as_ref()
            .map(|project| self.reached(project, formats, &texts, &places))
            .unwrap_or_default();
        Assigned { index, check, project, owner, operands, reaches }
    }

    /// The nearest project of a kind at or above a folder, else one that the arguments lead into.
    fn home(&self, kind: &str, folder: &str, places: &[String]) -> Option<Arc<Project>> {
        let of_kind = || self.projects.iter().filter(|project| project.kind == kind);
        let led_into = || {
            of_kind().find(|project| !places.is_empty() && places.iter().all(|place| project.holds(place)))
        };
        of_kind().rfind(|project| project.holds(folder)).or_else(led_into).cloned()
    }

    fn operands(&self, arguments: &[Word], folder: &str) -> Vec<Word> {
        let root = &self.finder.repo.root;
        let is_path = |word: &Word| {
            word.text.contains('*')
                || word.text.ends_with("...")
                || root.join(folder).join(&word.text).exists()
        };
        // A long flag before a file most likely takes that as its value, as `--config` does.
        let is_value = |at: usize| {
            let follows_flag = at > 0 && arguments[at - 1].is_flag() && !arguments[at - 1].text.contains('=');
            follows_flag
                && (arguments[at - 1].text.starts_with("--") && arguments[at - 1].text != "--"
                    || root.join(folder).join(&arguments[at].text).is_file())
        };
        let is_operand = |(at, word): &(usize, &Word)| {
            !word.is_flag() && !word.text.is_empty() && is_path(word) && !is_value(*at)
        };
        arguments.iter().enumerate().filter(is_operand).map(|(_, word)| word.clone()).collect()
    }

    fn reached(
        &self,
        project: &Project,
        formats: bool,
        arguments: &[String],
        places: &[String],
    ) -> Vec<String> {
        let inner = self
            .projects
            .iter()
            .filter(|other| other.kind == project.kind && project.nested.contains(&other.dir));
        let is_reached = |other: &&Arc<Project>| match self.pipeline().projects[&project.kind].ecosystem {
            Some(Ecosystem::Rust) => rust::reaches(formats, arguments, &project.manifest, &other.manifest),
            Some(Ecosystem::Go) => false,
            _ => {
                places.is_empty()
                    || places
                        .iter()
                        .any(|place| other.holds(place) || paths::within(place, &other.dir).is_some())
            }
        };
        inner.filter(is_reached).map(|other| other.dir.clone()).collect()
    }

    /// CI says how a tool is run before a script does, and a script before a hook.
    fn keep_highest(&self, assigned: &mut Vec<Assigned>) {
        let mut highest: HashMap<(String, String, bool), Rank> = HashMap::new();
        for one in assigned.iter().filter(|one| !one.check.frame.may_fail) {
            for (tool, folder) in one.tools() {
                let rank = highest
                    .entry((tool.to_owned(), folder.to_owned(), one.check.is_suite))
                    .or_insert(Rank::Hook);
                *rank = one.check.frame.rank.max(*rank);
            }
        }
        let awaited: HashSet<usize> = assigned
            .iter()
            .flat_map(|one| one.check.after.iter().chain(&one.check.builds))
            .copied()
            .collect();
        let prepares = |one: &Assigned| {
            let tool = one.tool().and_then(|tool| self.pipeline().any_step(tool)?.tool.as_ref());
            awaited.contains(&one.index) && tool.is_some_and(|tool| tool.prepares)
        };
        // CI's `lint:strict`, or its `lint -- --strict`, stands for a `lint` that gate cannot see into.
        let is_variant = |one: &Assigned, lower: &Assigned| {
            let Some(owner) =
                lower.owner.as_ref().filter(|_| lower.tool().is_none() && lower.check.frame.rank < Rank::Ci)
            else {
                return false;
            };
            let is_named = |(folder, script): &(String, String)| {
                let is_same = *script == owner.script
                    && one.tool().is_none()
                    && one.check.shown().starts_with(&lower.check.shown());
                *folder == owner.project.dir && (is_same || script.starts_with(&format!("{}:", owner.script)))
            };
            let is_alike = one.check.stage == lower.check.stage
                && one.check.is_suite == lower.check.is_suite
                && lower.check.stage != "build";
            one.check.frame.rank == Rank::Ci
                && !one.check.frame.may_fail
                && is_alike
                && one.check.scripts.iter().any(is_named)
        };
        let varied: HashSet<usize> = assigned
            .iter()
            .filter(|lower| assigned.iter().any(|one| is_variant(one, lower)))
            .map(|lower| lower.index)
            .collect();
        let is_outranked = |one: &Assigned| {
            let key = one.tool().map(|tool| (tool.to_owned(), one.folder().to_owned(), one.check.is_suite));
            key.and_then(|key| highest.get(&key)).is_some_and(|rank| *rank > one.check.frame.rank)
                && !prepares(one)
                || varied.contains(&one.index)
        };
        let (outranked, mut kept): (Vec<_>, Vec<_>) =
            std::mem::take(assigned).into_iter().partition(is_outranked);
        // The step for the script goes on to reach the check that took its place.
        for lower in outranked {
            let is_heir = |one: &&mut Assigned| {
                one.owner.is_none()
                    && (one.tools().any(|its| Some(its) == lower.tools().next()) || is_variant(one, &lower))
            };
            kept.iter_mut().filter(is_heir).for_each(|heir| heir.owner.clone_from(&lower.owner));
        }
        *assigned = kept;
    }
}
