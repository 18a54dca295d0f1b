//! Puts a step together from a tool or a script, a project, and the arguments that the repository gives.

use indexmap::IndexMap;

use super::check::Whole;
use super::command::{Arguments, Command, Commands, ToolCommand};
use super::templates;
use super::{Plan, Project};
use crate::ecosystem::config;
use crate::pipeline::{Caching, Condition, Many, Measuring, Pipeline, Requirement, Step, Tool};
use crate::record::Category;
use crate::repo::paths;
use crate::shapes::Short;
use crate::shell::Word;
use crate::tools::{Call, Place, flags};

/// One use of a tool.
pub struct Use<'a> {
    pub pipeline: &'a Pipeline,
    pub step: &'a Step,
    pub tool: &'a Tool,
    pub project: Option<&'a Project>,
    /// How the repository calls it, if it does.
    pub call: Option<&'a Call>,
    /// Those of its arguments that name files or folders.
    pub operands: &'a [Word],
    /// What `each` comes to.
    pub items: Vec<String>,
    pub measures: bool,
    /// What starts it, from the project that has it.
    pub launcher: &'a [String],
    /// How to get it.
    pub install: Option<String>,
}

impl Tool {
    pub fn is_given_files(&self, step: &Step) -> bool {
        self.takes_files.unwrap_or(step.stage.as_deref() == Some("lint"))
    }
}

fn needs(tool: &str, install: &Option<String>, missing: Option<String>) -> Short<Requirement> {
    Short(Requirement { tool: tool.to_owned(), install: install.clone(), missing, ..Requirement::default() })
}

/// What a step has from being declared in a folder, with variables.
fn put_at(step: &mut Step, project: Option<&Project>, place: &Place) {
    let home = project.map_or("", |project| &project.dir);
    if place.folder != home && step.dir.is_none() {
        step.dir = Some(templates::as_text(&paths::relative(home, &place.folder)));
    }
    for (name, value) in &place.env {
        step.env.insert(name.clone(), templates::as_text(value).into());
    }
}

impl Use<'_> {
    fn measuring(&self) -> Option<&Measuring> {
        self.tool.coverage.as_ref().filter(|_| self.measures)
    }

    fn given(&self) -> Vec<Word> {
        let Some(call) = self.call else { return Vec::new() };
        let (measuring, drops) =
            self.measuring().map_or((&[][..], &[][..]), |it| (&it.args[..], &it.drops[..]));
        let clashing = flags::clashing(&[measuring, &self.step.args].concat());
        flags::without(&call.arguments, &[&clashing, drops].concat())
    }

    /// Whether the repository gives it nothing but the whole project, so that gate may narrow that to the change.
    pub fn is_plain(&self) -> bool {
        let Some(call) = self.call else { return true };
        let given: Vec<&str> = call.arguments.iter().map(|word| word.text.trim_end_matches('/')).collect();
        let names_all = given.is_empty()
            || given == ["."]
            || self.tool.whole.as_ref().is_some_and(|whole| *whole == given);
        let is_at_home = call.place.folder == self.project.map_or("", |project| &project.dir);
        names_all && is_at_home && call.wrap.is_none()
    }

    /// The program with all that starts it, and the flags that make its output readable.
    fn start(&self, measuring: Option<&Measuring>) -> Arguments {
        let mut start = Arguments::default();
        start.templates(measuring.map_or(&[][..], |measuring| &measuring.wrap));
        if let Some((wrap, _)) = self.wrap().filter(|_| measuring.is_none()) {
            let program = self.pipeline.tool(&wrap.tool).map_or(&[][..], |tool| &tool.check);
            start.literals(self.launcher).templates(program).words(&wrap.arguments).literals(&["--"]);
        }
        match (&self.tool.launcher, self.call) {
            (Some(own), _) => start.templates(own).templates(self.tool.command()),
            (None, Some(call)) if self.is_module() => {
                let flags = call.python_flags.as_deref().unwrap_or_default();
                start
                    .literals(self.launcher)
                    .literals(&["python3"])
                    .words(flags)
                    .literals(&["-m"])
                    .words(&call.program)
            }
            (None, _) => start.literals(self.launcher).templates(self.tool.command()),
        };
        start.templates(self.tool.flags()).templates(&self.step.args);
        start
    }

    fn wrap(&self) -> Option<(&Call, &Step)> {
        let wrap = self.call?.wrap.as_deref()?;
        Some((wrap, self.pipeline.any_step(&wrap.tool)?))
    }

    /// Only tests can tell whether their folder is on the module path, but any tool may feel the interpreter's flags.
    fn is_module(&self) -> bool {
        let flags = self.call.and_then(|call| call.python_flags.as_ref());
        flags.is_some_and(|flags| !flags.is_empty() || !self.tool.rerun.is_empty())
    }

    fn is_narrowed_to_tests(&self) -> bool {
        self.is_plain() && !self.tool.related.is_empty() && !self.measures
    }

    /// Completes a command with the repository's arguments, the files in scope, or the whole project.
    fn with_targets(&self, start: Arguments) -> Command {
        const FILES: [&str; 1] = ["{{ files }}"];
        let mut command = ToolCommand { start, items: self.items.clone(), ..ToolCommand::default() };
        let (tool, given, whole) = (self.tool, self.given(), &mut command.whole);
        if self.call.is_some_and(|call| call.takes_files) {
            whole.words(&given).templates(&FILES);
            return Command::Tool(command);
        }
        if !self.is_plain() {
            whole.words(&given);
            return Command::Tool(command);
        }
        let takes_files = tool.is_given_files(self.step);
        let own_flags = if self.call.is_none() { &tool.usual[..] } else { &[] };
        match &tool.whole {
            _ if !given.is_empty() => whole.words(&given),
            Some(words) => whole.templates(own_flags).templates(words),
            None if takes_files => whole.templates(&tool.usual).templates(&FILES),
            None => whole.templates(own_flags),
        };
        command.leave_out.templates(&tool.leave_out);
        let mut narrowed = Arguments::default();
        if takes_files {
            narrowed.templates(&tool.usual).templates(&FILES);
        } else if self.is_narrowed_to_tests() {
            narrowed.templates(own_flags).templates(&tool.related);
        }
        let differs = narrowed != command.whole || !command.leave_out.is_empty();
        command.narrowed = Some(narrowed).filter(|narrowed| differs && !narrowed.is_empty());
        Command::Tool(command)
    }

    /// None of them where the step has an action of its own.
    pub fn commands(&self) -> Commands {
        let is_wrapped = self.wrap().is_some() && self.measuring().is_none();
        let exit_codes = if is_wrapped { Vec::new() } else { self.tool.exit_codes.clone() };
        if !self.step.actions().is_empty() {
            return Commands { exit_codes, ..Commands::default() };
        }
        let mut start = self.start(self.measuring());
        start.templates(self.measuring().map_or(&[][..], |measuring| &measuring.args));
        let only_advises = self.tool.advises && self.call.is_none();
        Commands {
            run: Some(self.with_targets(start)),
            unmeasured: self.unmeasured(),
            rerun: self.rerun(),
            fix: self.fix(),
            exit_codes,
            only_advises,
        }
    }

    fn unmeasured(&self) -> Option<Command> {
        self.measuring().filter(|measuring| !measuring.args.is_empty() || !measuring.wrap.is_empty())?;
        let plain = Use { measures: false, items: self.items.clone(), install: None, ..*self };
        Some(plain.with_targets(plain.start(None)))
    }

    /// It is given what the check is given, so the repository's arguments and exclusions hold for both.
    fn fix(&self) -> Option<Command> {
        if self.tool.fix.is_empty() {
            return None;
        }
        let tool = Tool { check: self.tool.fix.clone(), ..self.tool.clone() };
        Some(self.with_targets(Use { tool: &tool, items: Vec::new(), install: None, ..*self }.start(None)))
    }

    fn rerun(&self) -> Option<Command> {
        let own = Some(&self.tool.rerun[..]).filter(|words| !words.is_empty())?;
        let mut given: Vec<Word> = self.call.map(|call| call.arguments.clone()).unwrap_or_default();
        if !self.tool.rerun_keeps_files {
            given.retain(|word| !self.operands.contains(word));
        }
        let has_dashes = given.iter().any(|word| word.text == "--") && own[0] == "--";
        let unwrapped = self.call.map(|call| Call { wrap: None, ..call.clone() });
        let alone = Use { call: unwrapped.as_ref(), items: Vec::new(), install: None, ..*self };
        let mut line = alone.start(None);
        line.templates(if self.call.is_none() { &self.tool.usual[..] } else { &[] });
        // A last flag of the repository's, as vitest's `--silent`, might take a file for its value.
        match !own[0].starts_with('-')
            && given.iter().all(|word| word.text != "--")
            && given.last().is_some_and(Word::is_flag)
        {
            true => line.templates(own).words(&given),
            false => line.words(&given).templates(&own[usize::from(has_dashes)..]),
        };
        let items = self.items.iter().take(1).cloned().collect();
        Some(Command::Tool(ToolCommand { start: line, items, ..ToolCommand::default() }))
    }

    fn requirements(&self) -> Vec<Short<Requirement>> {
        let program = match self.call {
            Some(call) if self.is_module() => templates::as_text(&call.program[0].text),
            _ => self.tool.check[0].clone(),
        };
        let program = if program.starts_with("{{") {
            format!("{{{{ [{}] | flatten | first }}}}", program.trim_matches(['{', '}']))
        } else {
            program
        };
        let missing = self.project.and_then(|project| self.pipeline.projects[&project.kind].missing.clone());
        let mut all = match self.launcher.first() {
            _ if self.tool.launcher.is_some() => Vec::new(),
            Some(launcher) => vec![needs(launcher, &None, None), needs(&program, &self.install, missing)],
            None if self.is_module() => {
                vec![needs(&program, &self.install, Some(format!("No module named '?{program}'?\\s*$")))]
            }
            None => vec![needs(&program, &self.install, None)],
        };
        if let Some((wrap, _)) = self.wrap().filter(|_| self.launcher.is_empty() && !self.measures) {
            all.push(needs(&wrap.program[0].text, &self.install, None));
        }
        let for_coverage = |need: &Short<Requirement>| {
            Short(Requirement { stage: Some(Tool::COVERAGE.into()), ..need.0.clone() })
        };
        all.extend(self.step.requires.iter().cloned());
        all.extend(
            self.measuring().into_iter().flat_map(|measuring| measuring.requires.iter()).map(for_coverage),
        );
        all
    }

    /// The step's settings for this use.
    pub fn compose(&self) -> Step {
        let (tool, mut step) = (self.tool, self.step.clone());
        let kind = self.project.map(|project| &self.pipeline.projects[&project.kind]);
        step.project = self.project.map(|project| project.kind.clone());
        step.widen.0.extend(
            tool.config
                .iter()
                .map(|entry| config::file_of(entry).to_owned())
                .filter(|file| !step.files.contains(file)),
        );
        step.widen.0.extend(kind.into_iter().flat_map(|kind| kind.manifests.iter().cloned()));
        if step.uses.is_some() {
            step.with.insert(
                "args".into(),
                self.given().iter().map(|word| templates::as_text(&word.text)).collect(),
            );
        } else if step.run.is_none() {
            let stage = step.stage.as_ref().and_then(|stage| self.pipeline.stages.get(stage));
            let builds = stage.is_some_and(|stage| stage.category == Some(Category::Build));
            step.cache.get_or_insert(Caching::Switch(!builds && !step.suite));
            step.args.clear();
        }
        if step.uses.is_none() && !tool.check.is_empty() {
            step.requires = Many(self.requirements());
        }
        step.related = step
            .related
            .take()
            .or(tool.imports.clone().filter(|_| !tool.related.is_empty()))
            .filter(|_| self.step.run.is_some() || self.is_narrowed_to_tests());
        if let Some(measuring) = self.measuring() {
            let for_coverage = |parse: &Short<crate::pipeline::ParseSpec>| {
                Short(crate::pipeline::ParseSpec { stage: Some(Tool::COVERAGE.into()), ..parse.0.clone() })
            };
            step.parse.0.extend(measuring.parse.iter().map(for_coverage));
            step.env.extend(measuring.env.iter().map(|(name, value)| (name.clone(), value.as_str().into())));
        } else if let Some((_, wrapper)) = self.wrap() {
            step.parse.0.extend(wrapper.parse.iter().cloned());
            step.widen.0.extend(wrapper.widen.iter().cloned());
        }
        if let Some(call) = self.call {
            put_at(&mut step, self.project, &call.place);
        }
        prepend(&mut step.env, &tool.prepend);
        step
    }
}

fn prepend(env: &mut IndexMap<String, serde_json::Value>, folders: &IndexMap<String, String>) {
    for (name, folder) in folders {
        let inherited = format!("{{{{ ':' ~ env.{name} if env.{name} is defined }}}}");
        let rest = env.get(name).and_then(|own| own.as_str()).map_or(inherited, |own| format!(":{own}"));
        env.insert(name.clone(), format!("{folder}{rest}").into());
    }
}

/// A command that runs whole, as a step like `base`.
pub fn whole(base: &Step, whole: &Whole, project: Option<&Project>, pipeline: &Pipeline) -> Step {
    let mut command = vec![whole.command.clone()];
    let runner = project.and_then(|project| project.manifest.script_runner.first());
    if !base.args.is_empty() && runner.is_some_and(|runner| runner == "npm" || runner == "composer") {
        command.push("--".into());
    }
    command.extend(base.args.iter().map(|word| templates::as_word(word)));
    let mut step =
        Step { run: Some(command.join(" ")), script: Many::default(), args: Vec::new(), ..base.clone() };
    step.project = project.map(|project| project.kind.clone());
    if let Some(runner) = runner {
        step.requires.0.insert(0, needs(runner, &None, None));
    }
    if let Some(project) = project {
        let kind = &pipeline.projects[&project.kind];
        step.widen.0.extend(kind.manifests.iter().cloned());
        let lacks_packages = project.manifest.install.as_ref().is_some_and(|install| !install.is_done);
        if let Some(missing) = kind.missing.clone().filter(|_| lacks_packages) {
            step.requires.0.push(needs("a package that it needs", &Some("gate setup".into()), Some(missing)));
        }
    }
    put_at(&mut step, project, &whole.place);
    step
}

/// Gives a step that runs tests out of gate's sight a result for coverage, which the runner's own call then fills.
pub fn expect_coverage(step: &mut Step, plan: &Plan) {
    if plan.measures_coverage() {
        let (stage, when) = (Some(Tool::COVERAGE.to_owned()), Some(Condition::Fixed(false)));
        step.parse.0.push(Short(crate::pipeline::ParseSpec {
            stage,
            when,
            .."no-coverage".to_owned().into()
        }));
    }
}

/// What the step for a script says holds for each tool that the script calls.
pub fn under(script: &Step, step: &mut Step) {
    step.needs.0.extend(script.needs.iter().cloned());
    step.after.0.extend(script.after.iter().cloned());
    step.lock.0.extend(script.lock.iter().cloned());
    step.widen.0.extend(script.widen.iter().cloned());
    step.env.extend(script.env.clone());
    step.exclusive |= script.exclusive;
    step.first = script.first.or(step.first);
    step.timeout = script.timeout.clone().or(step.timeout.take());
    step.unverified = script.unverified.clone().or(step.unverified.take());
    step.rerun = script.rerun.clone().or(step.rerun.take());
    let conditions: [(&Option<Condition>, &mut Option<Condition>); 3] = [
        (&script.when, &mut step.when),
        (&script.required, &mut step.required),
        (&script.allow_empty, &mut step.allow_empty),
    ];
    for (of_script, own) in conditions {
        *own = of_script.clone().or(own.take());
    }
    if !Caching::is_on(&script.cache) || Caching::table(&script.cache).is_some() {
        step.cache = script.cache.clone();
    }
}
