//! Finds the mistakes in one step.

use super::Step;
use super::habits::foreign_key;
use super::validate::Validator;
use crate::checks;
use crate::formats::Reader;
use crate::text;

impl<'a> Validator<'a> {
    pub(super) fn step(&mut self, id: &str, step: &Step) {
        let pipeline = self.pipeline;
        let path = ["steps", id];
        let is_override =
            |(name, project): &(&str, &str)| !name.is_empty() && project.len() > 1 && project.ends_with(']');
        let name = id.split_once('[').filter(is_override).map_or(id, |(name, _)| name);
        self.name(&path, name);
        if name != id && step.project.is_none() {
            let with_projects =
                pipeline.declared_steps().filter(|(_, step)| step.project.is_some()).map(|(name, _)| name);
            return self.one_of(&path, "project step", name, false, with_projects);
        }
        let job_keys = [
            ("name", step.name.is_some()),
            ("origin", step.origin.is_some()),
            ("left_to_ci", step.left_to_ci.is_some()),
            ("packages", !step.packages.is_empty()),
            ("new_only", step.new_only),
        ];
        for (key, _) in job_keys.into_iter().filter(|(_, is_given)| *is_given) {
            let help = foreign_key(key).unwrap_or_else(|| {
                "remove it, or move the step into the `steps` of a `[jobs.NAME]`".to_owned()
            });
            self.fault(&["steps", id, key], format!("`{key}` has an effect only on a job's step"), help);
        }
        if step.script.iter().any(|name| name.contains(char::is_whitespace)) {
            let message = "`script` takes names of the project's own scripts, not commands";
            self.fault(&["steps", id, "script"], message, "write the command as `run`".to_owned());
        }
        if step.ordered && step.project.is_none() {
            let help = "to wait for another step, use `needs` or `after`".to_owned();
            self.fault(
                &["steps", id, "ordered"],
                "`ordered` orders projects, and this step has no `project`",
                help,
            );
        }
        if let Some(job) = step.inside.as_ref().filter(|name| !crate::expr::is_template(name)) {
            self.host_job(id, step, job);
        }
        self.matrix(&path, &step.matrix);
        self.step_keys(&path, id, step);
    }

    /// The checks that a job's steps share with all others. `id` is what messages call the step at `path`.
    pub(super) fn step_keys(&mut self, path: &[&str], id: &str, step: &Step) {
        let pipeline = self.pipeline;
        let at = |key: &'static str| [path, &[key]].concat();
        let tool = self.tool_at(path);
        self.action(path, id, step);
        let has_command = step.run.is_some() || step.is_composed(tool) || step.left_to_ci.is_some();
        self.date(&[path, &["warn_until"]].concat(), &step.warn_until);
        for (key, is_given) in [("shell", !step.shell.is_empty()), ("retries", step.retries > 0)] {
            if is_given && !has_command {
                self.fault(&at(key), format!("`{key}` has an effect only on a step with `run`"), None);
            }
        }
        if super::Caching::is_on(&step.cache)
            && step.uses.as_deref() != Some("mutation")
            && (step.run.is_none() && step.ask.is_none() && !step.is_composed(tool) || step.service.is_some())
        {
            self.fault(&at("cache"), "only the result of `run`, `ask` or `mutation` can be cached", None);
        }
        if step.rerun.is_some() && step.parse.is_empty() {
            self.fault(
                &at("rerun"),
                "`rerun` needs to know which tests failed",
                "add `parse` with a format for tests".to_owned(),
            );
        }
        if step.concurrency.is_some() && step.for_each.is_none() {
            self.fault(
                &at("concurrency"),
                "`concurrency` limits the instances of `for_each`",
                "to limit all steps, use `-j` or `lock`".to_owned(),
            );
        }
        if step.for_each.is_some() && !step.part_stages(tool).is_empty() {
            self.fault(&at("for_each"), "a `for_each` step cannot parse for another stage", None);
        }
        step.stage.iter().for_each(|stage| self.stage_name(&at("stage"), stage));
        if let Some(kind) = &step.project {
            self.one_of(
                &at("project"),
                "kind of project",
                kind,
                pipeline.projects.contains_key(kind),
                pipeline.projects.keys(),
            );
        }
        if let Some(language) = step.related.as_ref().or(tool.and_then(|tool| tool.imports.as_ref())) {
            self.one_of(
                &at("related"),
                "`[imports]` table",
                language,
                pipeline.imports.contains_key(language),
                pipeline.imports.keys(),
            );
        }
        for (key, names) in [("needs", &step.needs), ("after", &step.after), ("replaces", &step.replaces)] {
            self.targets(path, key, names);
        }
        if let Some(tool) = tool {
            self.targets(&[path, &["tool"]].concat(), "follows", &tool.follows);
        }
        self.globs(&at("files"), &step.files);
        self.globs(&at("widen"), &step.widen);
        self.timeout(path, &step.timeout);
        self.variables(path, step.env.keys());
        for (index, need) in step.requires.iter().enumerate() {
            let index = index.to_string();
            let at = [path, &["requires", &index]].concat();
            need.stage.iter().for_each(|stage| self.stage_name(&at, stage));
            if need.tool.is_empty() && (need.found.is_none() || need.reason.is_none()) {
                self.fault(&at, "a requirement needs `tool`, or `found` and `reason`", None);
            }
            need.missing
                .iter()
                .for_each(|pattern| self.regex(&[path, &["requires", &index, "missing"]].concat(), pattern));
        }
        for (index, parse) in step.parse.iter().enumerate() {
            let index = index.to_string();
            if Reader::find(&parse.format, &pipeline.formats).is_none() {
                let known = Reader::catalogue(&pipeline.formats).into_iter().map(|(name, _)| name);
                self.one_of(
                    &[path, &["parse", &index, "format"]].concat(),
                    "format",
                    &parse.format,
                    false,
                    known,
                );
            }
            parse
                .stage
                .iter()
                .for_each(|stage| self.stage_name(&[path, &["parse", &index, "stage"]].concat(), stage));
        }
    }

    /// The tool whose step lies at a path.
    pub(super) fn tool_at(&self, path: &[&str]) -> Option<&'a super::Tool> {
        let ["steps", id] = path else { return None };
        self.pipeline.tool(id)
    }

    fn action(&mut self, path: &[&str], id: &str, step: &Step) {
        let at = |key: &'static str| [path, &[key]].concat();
        let tool = self.tool_at(path);
        match step.actions()[..] {
            [first, second, ..] => self.fault(
                &at(second),
                format!("`{id}` has two actions"),
                format!("keep either `{first}` or `{second}`"),
            ),
            [] if step.is_composed(tool) || step.left_to_ci.is_some() => {}
            [] if tool.is_some() => {
                let tools = self
                    .pipeline
                    .steps
                    .iter()
                    .filter(|(name, other)| other.is_composed(self.pipeline.tool(name)));
                let nearest = text::did_you_mean(id, tools.map(|(name, _)| name));
                let help = nearest
                    .unwrap_or_else(|| "give it a command, as in `check = [\"mylint\", \"--quiet\"]`".into());
                self.fault(path, format!("the tool `{id}` has no `check`"), help);
            }
            [] if !self.has_enough() => {
                let complete = self.pipeline.steps.iter().filter(|(name, other)| {
                    !other.actions().is_empty() || other.is_composed(self.pipeline.tool(name))
                });
                let nearest = text::did_you_mean(id, complete.map(|(name, _)| name));
                self.fault(
                    path,
                    format!("`{id}` has no action"),
                    nearest.unwrap_or_else(|| "give it `run`, `uses`, `ask` or `value`".into()),
                );
            }
            ["run"] if step.run.as_ref().is_some_and(|command| command.trim().is_empty()) => {
                self.fault(&at("run"), "the command is empty", None)
            }
            [only]
                if only != "run"
                    && (!step.parse.is_empty() || step.rerun.is_some() || step.service.is_some()) =>
            {
                self.fault(
                    &at(only),
                    "`parse`, `rerun` and `service` need a command",
                    "use `findings` to turn an output into findings".to_owned(),
                )
            }
            _ => {}
        }
        if let Some(ask) = &step.ask {
            let tiers = ["default", "fast", "standard", "deep"]
                .into_iter()
                .chain(self.pipeline.models.keys().map(String::as_str));
            if let Some(tier) = &ask.model {
                self.one_of(
                    &[path, &["ask", "model"]].concat(),
                    "model",
                    tier,
                    tiers.clone().any(|known| known == tier),
                    tiers,
                );
            }
            if ask.prompt.is_empty() {
                self.fault(&at("ask"), "`ask` needs a `prompt`", None);
            }
            let path = [path, &["ask", "schema"]].concat();
            if !self.loaded.is_built_in(&path)
                && let Err(mistake) = ask
                    .schema()
                    .map_err(|error| error.to_string())
                    .and_then(|schema| crate::model::validator(&schema).map_err(|error| error.to_string()))
            {
                self.fault(&path, mistake, None);
            }
        }
        if let Some(service) = &step.service {
            if step.for_each.is_some() || step.exclusive || !step.lock.is_empty() || !step.parse.is_empty() {
                self.fault(
                    &at("service"),
                    "a service cannot have `for_each`, `exclusive`, `lock` or `parse`",
                    None,
                );
            }
            if !checks::has_template(&service.ready)
                && let Err(mistake) = crate::http::Ready::new(&service.ready)
            {
                self.fault(&[path, &["service", "ready"]].concat(), mistake.to_string(), None);
            }
        }
        match step.uses.as_ref().map(|name| (name, checks::find(name))) {
            Some((name, None)) if name.contains('@') => {
                let help = "gate checks out the tree itself, and a job's `toolchain` picks versions; \
                    write any other action as its command in `run`";
                self.fault(
                    &at("uses"),
                    format!("`{name}` is a GitHub action, which gate cannot run"),
                    help.to_owned(),
                )
            }
            Some((name, None)) => {
                self.one_of(&at("uses"), "check", name, false, checks::ALL.iter().map(|check| check.name))
            }
            Some((_, Some(check))) => {
                for (option, value) in &step.with {
                    let path = [path, &["with", option]].concat();
                    if !self.loaded.is_built_in(&path)
                        && let Err((mistake, help)) = check.accepts(option, value)
                    {
                        self.fault(&path, mistake, help);
                    }
                }
            }
            None if !step.with.is_empty() => {
                self.fault(&at("with"), "`with` holds the options of `uses`", None)
            }
            None => {}
        }
    }
}
