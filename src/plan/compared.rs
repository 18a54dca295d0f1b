//! The tools and the declared checks of a change and of its base, for the integrity checks.

use super::declared::{Earlier, Imported, homes, imported_from};
use super::jobs::{JobReader, StepKind};
use super::{Enforcement, Plan, Request, gather};
use crate::ecosystem::Files;
use crate::expr::{self, Escape};
use crate::host::{Command, Configured, Declarations};
use crate::pipeline::{self, Diagnostics, Library, is_declaration};
use crate::repo::{Change, Repo, paths};
use crate::shell::{self, Joined};
use crate::text::any_wildcard;
use crate::tools::COMMANDS;
use crate::tools::patterns::{self};
use crate::tools::{Call, CommandReader, Home, Mention, Origin, Place, Plain};
use crate::unverified::Unverified;

/// Lists every check that one tree declares, whether or not gate would run it.
struct Lister<'a> {
    plan: &'a Plan,
    reader: CommandReader<'a>,
    commands: Vec<Command>,
}

/// How a command's result counts where it is declared.
#[derive(Clone, Copy, Default)]
struct Standing {
    is_in_ci: bool,
    may_fail: bool,
}

impl<'a> Lister<'a> {
    fn list(plan: &'a Plan, repo: &Repo, imported: &Imported, homes: &'a [Home]) -> Vec<Command> {
        let mut lister =
            Self { plan, reader: CommandReader::new(&plan.pipeline, homes), commands: Vec::new() };
        lister.add_jobs(imported);
        lister.add_hooks(imported);
        for home in homes {
            lister.add_scripts(home);
        }
        let mut folders: Vec<&str> = homes.iter().map(|home| home.folder.as_str()).chain([""]).collect();
        folders.sort_unstable();
        folders.dedup();
        for folder in folders {
            lister.add_task_files(Files { repo, folder });
        }
        lister.commands
    }

    fn add_jobs(&mut self, imported: &Imported) {
        for (name, job) in &imported.jobs {
            let reader = JobReader { plan: self.plan, reader: &self.reader };
            let Some(job) = reader.read(name, name.clone(), job, self.plan.context.clone()) else { continue };
            for step in job.steps.iter().filter(|step| !matches!(step.kind, StepKind::Off)) {
                let may_fail = matches!(gather::enforcement_of(&job, step), Enforcement::Advisory(_));
                self.add_text(
                    &step.text,
                    Joined::ByLines,
                    &step.place,
                    Standing { is_in_ci: true, may_fail },
                );
            }
        }
    }

    fn add_hooks(&mut self, imported: &Imported) {
        let context = self.plan.context.with([("files", expr::value_of(&[""; 0]))]);
        for hook in imported.hooks.values() {
            let text = expr::render(hook.run.as_deref().unwrap_or_default(), Escape::Shell, &context);
            let origin = Origin::parse(hook.origin.as_deref().unwrap_or_default());
            let place = Place { origin, folder: hook.dir.clone().unwrap_or_default(), ..Place::default() };
            let standing = Standing { is_in_ci: hook.in_ci, may_fail: false };
            self.add_text(&text.unwrap_or_default(), Joined::ByLines, &place, standing);
        }
    }

    fn add_scripts(&mut self, home: &Home) {
        let pipeline = &self.plan.pipeline;
        for (name, script) in &home.manifest.scripts {
            let is_named = pipeline.all_steps().any(|(_, step)| step.script.contains(name));
            if is_named || any_wildcard(&pipeline.declared.usual, name) {
                let origin = Origin { file: script.file.clone(), line: script.line };
                let place = Place { origin, folder: home.folder.clone(), ..Place::default() };
                self.add_text(&script.text, Joined::ByAnd, &place, Standing::default());
            }
        }
    }

    /// gate does not interpret these files. It only looks for lines that call a known tool.
    fn add_task_files(&mut self, files: Files) {
        for name in COMMANDS.task_runners.values().flat_map(|runner| runner.files.iter()) {
            let source = files.text(name).ok().flatten().unwrap_or_default();
            for (line, number) in source.lines().zip(1..) {
                let command =
                    line.strip_prefix("commands").and_then(|rest| rest.trim_start().strip_prefix('='));
                let Some(command) = command.or(line.starts_with([' ', '\t']).then_some(line)) else {
                    continue;
                };
                let command = command.trim_start().trim_start_matches('@');
                let origin = Origin { file: paths::join(files.folder, name), line: number };
                let place = Place { origin, folder: files.folder.to_owned(), ..Place::default() };
                let standing = Standing { is_in_ci: false, may_fail: command.starts_with('-') };
                for mention in self.reader.mentions(command.trim_start_matches('-'), &place) {
                    self.add_call(
                        mention.call.as_ref(),
                        Standing { may_fail: standing.may_fail || mention.may_fail, ..standing },
                    );
                }
            }
        }
    }

    fn add_text(&mut self, text: &str, joined: Joined, place: &Place, standing: Standing) {
        if let Some(parts) = self.reader.plain(text, joined, place) {
            for part in &parts {
                if let Plain::Tool(call) = part {
                    self.add_call(Some(call), standing);
                }
            }
            return;
        }
        for mention in self.reader.mentions(text, place) {
            let standing = Standing { may_fail: standing.may_fail || mention.may_fail, ..standing };
            self.add_call(mention.call.as_ref(), standing);
            self.add_unknown(&mention, standing);
        }
    }

    fn add_call(&mut self, call: Option<&Call>, standing: Standing) {
        let Some(call) = call else { return };
        let stage = self.plan.pipeline.any_step(&call.tool).and_then(|step| step.stage.as_deref());
        self.commands.push(Command {
            program: call.tool.clone(),
            is_tool: true,
            arguments: call.arguments.iter().map(|word| word.text.clone()).collect(),
            shown: call.shown(),
            runs_tests: self.plan.runs_tests(stage),
            ..at(&call.place, standing)
        });
    }

    /// A command that gate does not know counts where its words, or the name of its script, say that it checks.
    fn add_unknown(&mut self, mention: &Mention, standing: Standing) {
        let lists = &self.plan.pipeline.declared;
        let shown = shell::line(&mention.words);
        let of_script =
            mention.place.scripts.iter().find_map(|(_, name)| patterns::stage_of_name(name, lists));
        let stage = of_script.or_else(|| patterns::stage_of_name(&shown, lists));
        if !mention.is_opaque(lists) || stage.is_none() && standing.is_in_ci {
            return;
        }
        let (flags, operands): (Vec<_>, Vec<_>) =
            mention.words.iter().cloned().partition(shell::Word::is_flag);
        self.commands.push(Command {
            program: shell::line(&operands),
            arguments: flags.into_iter().map(|word| word.text).collect(),
            shown,
            runs_tests: self.plan.runs_tests(stage),
            ..at(&mention.place, standing)
        });
    }
}

fn at(place: &Place, standing: Standing) -> Command {
    Command {
        folder: place.folder.clone(),
        env: place.env.clone().into_iter().collect(),
        may_fail: standing.may_fail,
        is_in_ci: standing.is_in_ci,
        file: place.origin.file.clone(),
        line: place.origin.line,
        ..Command::default()
    }
}

fn may_declare(file: &str) -> bool {
    is_declaration(file) || crate::import::is_source(file) || file.ends_with(".toml")
}

impl Plan {
    /// With the stack's projects and tools, for a pipeline that has none of its own.
    fn of_stack(&self) -> Result<Self, Diagnostics> {
        let loaded = pipeline::load_from("gate:stack", &Library::at(&self.policy_root), &[])?;
        let mut plan = Self::with_settings(&loaded, self.repo.clone(), Request::default())?;
        plan.find_projects(&loaded)?;
        Ok(plan)
    }

    pub fn declarations(&self, change: &Change) -> Result<Declarations, Unverified> {
        let has_stack = !self.pipeline.declared.names.is_empty();
        let stack = (!has_stack).then(|| self.of_stack()).transpose();
        let stack = stack.map_err(|faults| format!("the tools cannot be told: {}", faults.0[0].message))?;
        let plan = stack.as_ref().unwrap_or(self);
        let mut tools = Vec::new();
        for (name, step) in plan.pipeline.all_steps() {
            let Some(tool) = plan.pipeline.tool(name) else { continue };
            let runs_tests = plan.runs_tests(step.stage.as_deref());
            tools.push(Configured { name: name.clone(), config: tool.config.to_vec(), runs_tests });
        }
        let mut before = None;
        if let Some(base) =
            change.commit.as_ref().filter(|_| change.files.iter().any(|file| may_declare(file)))
        {
            let copy = plan.repo.export(base, may_declare)?;
            let earlier = Earlier::read(plan, copy.path());
            before =
                Some(Lister::list(plan, &Repo::without_git(copy.path()), &earlier.imported, &earlier.homes));
        }
        let (imported, homes) = (imported_from(&plan.repo, &plan.pipeline), homes(plan));
        Ok(Declarations { tools, before, after: Lister::list(plan, &plan.repo, &imported, &homes) })
    }
}
