//! Gathers the checks that plain jobs, hooks and scripts declare. It decides nothing about them.

use std::sync::Arc;

use super::check::{Action, Check, Owner, Source, Whole};
use super::declared::Imported;
use super::jobs::{JobReader, ReadJob, ReadStep, Shape};
use super::locate::{Located, Locator};
use super::templates::as_shell;
use super::{Enforcement, Gate, Plan, Project, judge_when, pins};
use crate::ecosystem::Files;
use crate::expr::{self, Escape};
use crate::import::HookFilter;
use crate::pipeline::{Declarer, Hook};
use crate::record::Category;
use crate::repo::paths;
use crate::shell::Joined;
use crate::text;
use crate::text::any_wildcard;
use crate::tools::patterns::{self};
use crate::tools::{COMMANDS, LockFile};
use crate::tools::{Call, CommandReader, FILES_WORD, Origin, Place, Plain, flags};
use crate::unverified::Unverified;

/// A hook or script that gate cannot run.
pub struct Unrun {
    pub what: String,
    pub origin: String,
    pub reason: String,
    /// Its stage and folder, where it is a project's script.
    pub concerns: Option<(String, String)>,
}

pub struct Gatherer<'a> {
    pub plan: &'a Plan,
    pub reader: &'a CommandReader<'a>,
    pub locator: &'a Locator<'a>,
    pub owners: &'a [Owner],
    pub checks: Vec<Check>,
    pub unrun: Vec<Unrun>,
}

impl Gatherer<'_> {
    /// `index` is the job's place among those that were read.
    pub fn job(&mut self, job: &ReadJob, index: Option<usize>) {
        if job.shape != Shape::Tools {
            return;
        }
        let mut earlier = Vec::new();
        for (position, step) in job.steps.iter().enumerate() {
            let enforcement = enforcement_of(job, step);
            let source = Source::Job { index, enforcement, retries: step.step.retries };
            for part in step.parts() {
                let Plain::Tool(call) = part else { continue };
                let mut call = (**call).clone();
                if call.place.packages.is_empty() {
                    call.place.packages =
                        pins::of_tool(self.plan, &job.steps[..=position], &call.tool).unwrap_or_default();
                }
                call.place.env.entry("CI".into()).or_insert("true".into());
                self.add_call(call, source.clone(), &mut earlier);
            }
            for mention in step.mentions.iter().filter(|_| !step.parts().is_empty()) {
                for (manager, folder) in frozen_installs(self.plan, mention) {
                    let place = Place { folder, origin: mention.place.origin.clone(), ..Place::default() };
                    let lock = &COMMANDS.lock_files[manager];
                    let kept = crate::shell::line(&flags::only(&mention.words, &lock.keeps));
                    let command = format!("{} {kept}", lock.check).trim_end().to_owned();
                    let action = Action::LockFile(manager.to_owned(), Box::new(place), command);
                    self.add(action, source.clone(), Located::default());
                }
            }
        }
    }

    /// The calls of known tools in another commit's jobs and scripts.
    pub fn calls_of(&mut self, imported: &Imported) {
        let reader = JobReader { plan: self.plan, reader: self.reader };
        for (name, job) in &imported.jobs {
            if let Some(job) = reader.read(name, name.clone(), job, self.plan.context.clone()) {
                self.job(&job, None);
            }
        }
        for owner in self.owners {
            let home = self.plan.pipeline.projects[&owner.project.kind]
                .ecosystem
                .and_then(|it| self.reader.home(it, &owner.project.dir));
            let parts = home.and_then(|home| self.reader.plain_script(home, &owner.script));
            self.add_calls(parts.unwrap_or_default(), &Source::Script);
        }
    }

    pub fn hook(&mut self, name: &str, hook: &Hook) {
        let context = &self.plan.context;
        if judge_when(&hook.when, &None, context) != Gate::Open || self.plan.is_waived(name) {
            return;
        }
        if let Err(why) = self.read_hook(name, hook) {
            let origin = hook.origin.clone().unwrap_or_default();
            self.unrun.push(Unrun { what: name.to_owned(), origin, reason: why.reason, concerns: None });
        }
    }

    fn read_hook(&mut self, name: &str, hook: &Hook) -> Result<(), Unverified> {
        if let Some(reason) = &hook.left_to_ci {
            return Err(reason.as_str().into());
        }
        let context = self.plan.context.with([("files", expr::value_of(&[FILES_WORD]))]);
        let command = hook.run.clone().unwrap_or_default();
        let text = expr::render(&command, Escape::Shell, &context)?;
        let mut place = Place {
            origin: Origin::parse(hook.origin.as_deref().unwrap_or_default()),
            folder: self.plan.folder_of(&expr::text(hook.dir.as_deref().unwrap_or_default(), &context)?),
            packages: hook.packages.to_vec(),
            ..Place::default()
        };
        for (variable, value) in &hook.env {
            let template = text::of_value(value);
            place.env.insert(variable.clone(), expr::text(&template, &context)?);
        }
        let filter = HookFilter::new(hook).map_err(|fault| fault.to_string())?;
        let is_unfiltered = hook.always && !text.contains(FILES_WORD);
        let filter = (!is_unfiltered).then(|| Arc::new(filter));
        let source = Source::Hook { name: name.to_owned(), in_ci: hook.in_ci, filter };
        if let Some(parts) = self.reader.plain(&text, Joined::ByLines, &place) {
            self.add_calls(parts, &source);
            return Ok(());
        }
        let mentions = self.reader.mentions(&text, &place);
        if mentions.iter().any(|one| patterns::matches(&COMMANDS.own, &one.words)) {
            return Ok(());
        }
        if let Some(obstacle) = self.reader.obstacle(&mentions) {
            return Err(obstacle.reason.into());
        }
        let whole = Whole { command, label: name.to_owned(), place, mentions };
        self.add(Action::Whole(Box::new(whole)), source, Located::default());
        Ok(())
    }

    /// The scripts that steps name.
    pub fn named_scripts(&mut self) {
        for owner in self.owners {
            self.script(&owner.project, &owner.script);
        }
    }

    /// The scripts and targets with a usual name, such as `format:check` and `make lint`.
    pub fn usual_tasks(&mut self) {
        let lists = &self.plan.pipeline.declared;
        if !lists.from.contains(&Declarer::Tasks) {
            return;
        }
        for project in &self.plan.projects {
            for name in project.manifest.scripts.keys().filter(|name| any_wildcard(&lists.usual, name)) {
                if !self
                    .owners
                    .iter()
                    .any(|owner| Arc::ptr_eq(&owner.project, project) && owner.script == *name)
                {
                    self.script(project, name);
                }
            }
        }
        let mut folders: Vec<&str> = self.plan.projects.iter().map(|project| project.dir.as_str()).collect();
        folders.push("");
        folders.sort_unstable();
        folders.dedup();
        for folder in folders {
            for (program, runner) in &COMMANDS.task_runners {
                self.targets(folder, program, runner);
            }
        }
    }

    /// What CI usually checks beside the scripts: that the lock files and the committed results of the build are current.
    pub fn usual_guards(&mut self) {
        let enforcement = Enforcement::NewOnly("gate cannot read CI, and this finding is not new");
        let source = Source::Job { index: None, enforcement, retries: 0 };
        for project in &self.plan.projects {
            let files = Files { repo: &self.plan.repo, folder: &project.dir };
            let Some(install) = project.manifest.install.as_ref().filter(|it| it.folder == project.dir)
            else {
                continue;
            };
            let mut locks =
                COMMANDS.lock_files.iter().filter(|(name, _)| name.starts_with(&install.command[0]));
            if let Some((manager, lock, file)) = locks.find_map(|(name, lock)| {
                Some((name, lock, lock.markers().iter().find(|file| files.has(file))?))
            }) {
                let origin = Origin { file: paths::join(&project.dir, file), line: 1 };
                let place = Place { origin, folder: project.dir.clone(), ..Place::default() };
                let action = Action::LockFile(manager.clone(), Box::new(place), lock.check.clone());
                self.add(action, source.clone(), Located::default());
            }
        }
        let is_build = |check: &&Check| {
            matches!(check.action, Action::Whole(_))
                && self.plan.category(check.stage.as_deref()) == Some(Category::Build)
        };
        let builds: Vec<usize> = self.checks.iter().filter(is_build).map(|check| check.index).collect();
        let Some(&first) = builds.first() else { return };
        let place = Place { origin: self.checks[first].place().origin.clone(), ..Place::default() };
        let command = COMMANDS.compares_build.clone();
        let whole = Whole { command, label: "generated-files".into(), place, mentions: Vec::new() };
        let index = self.add(Action::Whole(Box::new(whole)), source, Located::default());
        (self.checks[index].stage, self.checks[index].after) = (self.checks[first].stage.clone(), builds);
    }

    fn targets(&mut self, folder: &str, program: &str, runner: &crate::tools::TaskRunner) {
        let files = Files { repo: &self.plan.repo, folder };
        let Some(file) = runner.files.iter().find(|file| files.has(file)) else { return };
        let Some(pattern) = runner.target.as_ref().and_then(|pattern| regex::Regex::new(pattern).ok()) else {
            return;
        };
        let source = files.text(file).ok().flatten().unwrap_or_default();
        let mut seen = Vec::new();
        for (index, line) in source.lines().enumerate() {
            let Some(name) = pattern.captures(line).and_then(|found| found.get(1)).map(|name| name.as_str())
            else {
                continue;
            };
            // A package's own script of that name is most likely what the target starts.
            let is_script = self
                .plan
                .projects
                .iter()
                .any(|it| it.dir == folder && it.manifest.scripts.contains_key(name));
            if is_script || seen.contains(&name) || !any_wildcard(&self.plan.pipeline.declared.usual, name) {
                continue;
            }
            seen.push(name);
            let origin = Origin { file: paths::join(folder, file), line: index as u32 + 1 };
            let place = Place { origin, folder: folder.to_owned(), ..Place::default() };
            let command = text::command_line(&[program, name]);
            let whole = Whole { label: format!("{program}-{name}"), command, place, mentions: Vec::new() };
            self.add(Action::Whole(Box::new(whole)), Source::Script, Located::default());
        }
    }

    fn script(&mut self, project: &Arc<Project>, name: &str) {
        let ecosystem = self.plan.pipeline.projects[&project.kind].ecosystem;
        let Some(home) = ecosystem.and_then(|ecosystem| self.reader.home(ecosystem, &project.dir)) else {
            return;
        };
        if self.reader.only_starts_members(home, name) {
            return;
        }
        let only_calls = |parts: &Vec<Plain>| {
            !parts.is_empty() && parts.iter().all(|part| matches!(part, Plain::Tool(_) | Plain::Omitted))
        };
        if let Some(parts) = self.reader.plain_script(home, name).filter(only_calls) {
            return self.add_calls(parts, &Source::Script);
        }
        let Some(script) = home.manifest.scripts.get(name) else { return };
        let place = Place {
            origin: Origin { file: script.file.clone(), line: script.line },
            folder: project.dir.clone(),
            scripts: vec![(project.dir.clone(), name.to_owned())],
            ..Place::default()
        };
        let command = as_shell(&text::command_line(
            &[&project.manifest.script_runner[..], &[name.to_owned()]].concat(),
        ));
        let whole = Whole {
            command,
            label: name.to_owned(),
            place,
            mentions: self.reader.script_mentions(home, name),
        };
        let located =
            Located { project: Some(project.clone()), reaches: project.nested.clone(), ..Located::default() };
        self.add(Action::Whole(Box::new(whole)), Source::Script, located);
    }

    fn add_calls(&mut self, parts: Vec<Plain>, source: &Source) {
        let mut earlier = Vec::new();
        for part in parts {
            if let Plain::Tool(call) = part {
                self.add_call(*call, source.clone(), &mut earlier);
            }
        }
    }

    /// `earlier` are the checks so far in its job or script that write what later ones may read.
    fn add_call(&mut self, call: Call, mut source: Source, earlier: &mut Vec<usize>) {
        let tool = self.plan.pipeline.tool(&call.tool);
        let prepares = tool.is_some_and(|tool| tool.prepares);
        if let Source::Job { enforcement, .. } = &mut source
            && call.is_lenient
        {
            *enforcement =
                (*enforcement).min(Enforcement::NewOnly("CI lets the tool fix or print what it finds"));
        }
        let located = self.locator.of_call(&call);
        let index = self.add(Action::Tool(Box::new(call)), source, located);
        self.checks[index].after.clone_from(earlier);
        earlier.extend(prepares.then_some(index));
    }

    fn add(&mut self, action: Action, source: Source, located: Located) -> usize {
        let Located { project, operands, reaches } = located;
        let index = self.checks.len();
        let mut check = Check {
            index,
            source,
            action,
            project,
            owner: None,
            stage: None,
            is_suite: false,
            operands,
            reaches,
            after: Vec::new(),
        };
        let scripts = &check.place().scripts;
        check.owner =
            scripts.iter().find_map(|script| self.owners.iter().find(|it| it.names(script))).cloned();
        check.stage = self.stage_of(&check);
        check.is_suite = self.is_suite(&check);
        self.checks.push(check);
        index
    }

    fn stage_of(&self, check: &Check) -> Option<String> {
        let pipeline = &self.plan.pipeline;
        let of_owner = check.owner.as_ref().and_then(|owner| owner.step.stage.clone());
        let is_building = self.plan.category(of_owner.as_deref()) == Some(Category::Build);
        let stage = match &check.action {
            Action::Tool(_) if is_building && !check.source.is_ci() => return of_owner,
            Action::Tool(call) => pipeline.any_step(&call.tool)?.stage.as_deref(),
            Action::Whole(_) if of_owner.is_some() => return of_owner,
            Action::Whole(whole) => patterns::stage_of_name(&whole.label, &pipeline.declared),
            Action::LockFile(..) => return pipeline.any_step(super::check::LOCK_FILE)?.stage.clone(),
        };
        // A tool that only advises elsewhere, as knip does, blocks where the repository asks for it.
        let names = &pipeline.declared.names;
        let usual = stage.filter(|stage| names.is_empty() || names.contains_key(*stage));
        let mut stages = pipeline.stages.keys().map(String::as_str);
        let stage =
            usual.or_else(|| stages.find(|stage| self.plan.category(Some(stage)) == Some(Category::Lint)));
        stage.filter(|stage| pipeline.stages.contains_key(*stage)).map(str::to_owned)
    }

    fn is_suite(&self, check: &Check) -> bool {
        let pipeline = &self.plan.pipeline;
        let of_tool = check.tool().and_then(|tool| pipeline.any_step(tool)).is_some_and(|step| step.suite);
        let of_owner = check.owner.as_ref().is_some_and(|owner| owner.step.suite) && !check.source.is_ci();
        of_tool || of_owner
    }
}

pub fn enforcement_of(job: &ReadJob, step: &ReadStep) -> Enforcement {
    if job.job.advisory || step.step.advisory {
        Enforcement::Advisory(if job.is_ci() { "CI lets it fail" } else { "it is advisory" })
    } else if step.step.new_only {
        Enforcement::NewOnly("CI judges only new findings")
    } else {
        Enforcement::Blocking
    }
}

/// The package managers for which a command is an install from a frozen lock file, each with that file's folder.
pub fn frozen_installs<'p>(plan: &'p Plan, mention: &crate::tools::Mention) -> Vec<(&'p str, String)> {
    let (words, named) = flags::take_value(&mention.words, &COMMANDS.folder_flags);
    let folder = paths::join(&mention.place.folder, named.unwrap_or_default());
    let folder_of = |lock: &LockFile| {
        let markers: Vec<&str> = lock.markers().iter().map(String::as_str).collect();
        Files { repo: &plan.repo, folder: &folder }.above_with(&markers).map(str::to_owned)
    };
    let all = COMMANDS.lock_files.iter();
    let frozen = all.filter(|(_, lock)| patterns::matches(&lock.installs, &words));
    frozen.filter_map(|(name, lock)| Some((name.as_str(), folder_of(lock)?))).take(1).collect()
}
