//! Finds the mistakes in jobs, hooks, matrices and services.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::Value;

use super::validate::Validator;
use super::{Condition, Hook, ImportSource, Job, Matrix, Step};
use crate::sandbox::services;
use crate::{expr, text};

const MOST_COMBINATIONS: usize = 1024;

impl Validator<'_> {
    pub(super) fn jobs(&mut self) {
        let pipeline = self.pipeline;
        for (name, job) in &pipeline.jobs {
            self.job(name, job);
        }
        for (name, hook) in &pipeline.hooks {
            self.hook(name, hook);
        }
        for (name, runner) in &pipeline.runners {
            self.variables(&["runners", name], runner.env.keys());
        }
        for (name, service) in &pipeline.services {
            if let Some(mistake) = service.mistake() {
                self.fault(&["services", name], format!("the service `{name}` {mistake}"), None);
            }
        }
    }

    fn job(&mut self, name: &str, job: &Job) {
        let pipeline = self.pipeline;
        let path = ["jobs", name];
        let is_imported = self.loaded.import.jobs.contains(name);
        self.name(&path, name);
        if job.steps.is_empty() && job.left_to_ci.is_none() && !is_imported && !pipeline.hosts_steps(name) {
            let others = pipeline.jobs.keys().filter(|other| *other != name);
            let help = "give it `steps = [{ run = \"make test\" }]`; `gate import` shows the imported jobs";
            return self.incomplete(&path, format!("the job `{name}` has no steps"), others, help);
        }
        if !is_imported && pipeline.any_step(name).is_some() {
            self.fault(&path, format!("`{name}` is already the name of a step"), "rename the job".to_owned());
        }
        if let Some(runner) = &job.runner {
            let is_known = pipeline.runners.contains_key(runner);
            self.one_of(&["jobs", name, "runner"], "runner", runner, is_known, pipeline.runners.keys());
        }
        if let Some(stage) = &job.stage {
            self.stage_name(&["jobs", name, "stage"], stage);
        }
        self.targets(&path, "needs", &job.needs);
        self.targets(&path, "after", &job.after);
        for giver in job.receives.iter() {
            let is_known = pipeline.jobs.contains_key(giver);
            self.one_of(&["jobs", name, "receives"], "job", giver, is_known, pipeline.jobs.keys());
        }
        self.globs(&["jobs", name, "files"], &job.files);
        self.timeout(&path, &job.timeout);
        self.variables(&path, job.env.keys());
        self.matrix(&path, &job.matrix);
        if !job.like.is_empty() && !job.matrix.is_empty() {
            self.fault(&["jobs", name, "like"], "a job with `like` cannot have a `matrix`", None);
        }
        // CI may name servers and toolchains that gate does not know. The plan reports those.
        if !is_imported {
            self.surroundings(name, job);
        }
        if job.runner.is_none() && job.sandbox != Some(false) {
            self.job_habits(name, job);
        }
        let mut names = HashSet::new();
        for (index, step) in job.steps.iter().enumerate() {
            let at = index.to_string();
            let path = ["jobs", name, "steps", &at];
            self.job_step(&path, &format!("{name}:{}", index + 1), step);
            if let Some(own) = step.name.as_ref().filter(|own| !names.insert(*own) && !is_imported) {
                let message = format!("two steps of `{name}` have the name `{own}`");
                self.fault(&[&path[..], &["name"]].concat(), message, "rename one".to_owned());
            }
        }
    }

    /// Checks the `inside` of a step.
    pub(super) fn host_job(&mut self, id: &str, step: &Step, name: &str) {
        let (jobs, path) = (&self.pipeline.jobs, ["steps", id, "inside"]);
        let Some(job) = jobs.get(name) else { return self.one_of(&path, "job", name, false, jobs.keys()) };
        if job.runner.is_some() {
            let help = format!("write a job with `like = \"{name}\"`, and name that");
            self.fault(&path, format!("`{name}` is a job of CI, in which no other step can run"), help);
        } else if !job.matrix.is_empty() {
            self.fault(&path, format!("`{name}` has a matrix, and so several sandboxes"), None);
        } else if step.sandbox.is_some() {
            let help = "set `sandbox` on the job".to_owned();
            self.fault(&path, "a step with `inside` cannot have `sandbox`", help);
        }
    }

    fn surroundings(&mut self, name: &str, job: &Job) {
        let known = &self.pipeline.services;
        for (index, service) in job.services.iter().enumerate() {
            let is_known = expr::is_template(&service.image) || services::find(known, service).is_some();
            let path = ["jobs", name, "services", &index.to_string()];
            if !is_known {
                let help = format!(
                    "{}; add another as `[services.NAME]`",
                    text::suggest(&service.image, known.keys())
                );
                self.fault(&path, format!("unknown service `{}`", service.image), help);
            }
        }
        for tool in job.toolchain.keys() {
            let tools = crate::sandbox::toolchain::names();
            let is_known = tools.contains(&tool.as_str());
            self.one_of(&["jobs", name, "toolchain", tool], "toolchain", tool, is_known, tools);
        }
    }

    /// What works in a CI system's job, and would do nothing or something else here.
    fn job_habits(&mut self, name: &str, job: &Job) {
        self.texts_in_job(&["jobs", name], None, &job.when, &job.env);
        for (index, step) in job.steps.iter().enumerate() {
            let path = ["jobs", name, "steps", &index.to_string()];
            self.texts_in_job(&path, step.run.as_deref(), &step.when, &step.env);
            let when = step.when.as_ref().and_then(Condition::source);
            if when.is_some_and(|when| when.trim() == "job.failed") && !step.always {
                let message = "this never holds, since the step is skipped after a failure";
                self.fault(&[&path[..], &["when"]].concat(), message, "add `always = true`".to_owned());
            }
        }
    }

    fn texts_in_job(
        &mut self,
        path: &[&str],
        run: Option<&str>,
        when: &Option<Condition>,
        env: &IndexMap<String, Value>,
    ) {
        let mut texts = vec![(vec!["run"], run), (vec!["when"], when.as_ref().and_then(Condition::source))];
        texts.extend(env.iter().map(|(name, value)| (vec!["env", name.as_str()], value.as_str())));
        for (keys, text) in texts {
            if let Some((part, help)) = text.and_then(|text| super::habits::in_job(keys[0], text)) {
                self.fault(
                    &[path, &keys].concat(),
                    format!("`{}` does not work in a job", part.trim()),
                    help,
                );
            }
        }
    }

    fn job_step(&mut self, path: &[&str], id: &str, step: &Step) {
        let misplaced = [
            ("matrix", !step.matrix.is_empty(), "put it on the job"),
            ("project", step.project.is_some(), "use `dir`"),
            ("script", !step.script.is_empty(), "write the command as `run`"),
            ("replaces", !step.replaces.is_empty(), "turn the other step off with `when = false`"),
            ("service", step.service.is_some(), "list servers in the job's `services`"),
            ("inside", step.inside.is_some(), "move the step into that job"),
        ];
        for (key, _, help) in misplaced.into_iter().filter(|(_, is_given, _)| *is_given) {
            let message = format!("a job's step cannot have `{key}`");
            self.fault(&[path, &[key]].concat(), message, help.to_owned());
        }
        self.step_keys(path, id, step);
    }

    fn hook(&mut self, name: &str, hook: &Hook) {
        let path = ["hooks", name];
        if hook.run.is_none() && hook.left_to_ci.is_none() && !self.loaded.import.hooks.contains(name) {
            let others = self.pipeline.hooks.keys().filter(|other| *other != name);
            let help = "give it `run`; `gate import` shows the imported hooks";
            self.incomplete(&path, format!("the hook `{name}` has no command"), others, help);
        }
        self.globs(&["hooks", name, "files"], &hook.files);
        self.variables(&path, hook.env.keys());
        // These are Python's regular expressions, which may look around.
        for (key, patterns) in [("include", &hook.include), ("exclude", &hook.exclude)] {
            for (index, pattern) in patterns.iter().enumerate() {
                if let Err(error) = fancy_regex::Regex::new(pattern) {
                    let message = format!("this is not a valid regular expression: {error}");
                    self.fault(&["hooks", name, key, &index.to_string()], message, None);
                }
            }
        }
    }

    /// A job or hook with nothing to run is most often a misspelt change to an imported one.
    fn incomplete<'n>(
        &mut self,
        path: &[&str; 2],
        message: String,
        others: impl Iterator<Item = &'n String>,
        help: &str,
    ) {
        if self.loaded.import.source != ImportSource::NotAsked {
            let help = text::did_you_mean(path[1], others).unwrap_or_else(|| help.to_owned());
            self.fault(path, message, help);
        }
    }

    fn matrix_habits(&mut self, path: &[&str], name: &str, values: &[Value]) {
        if ["include", "exclude"].contains(&name) && values.iter().all(Value::is_object) {
            let help = "leave out a combination with `when`; to choose them one by one, \
                write `matrix.entry = [{ a = 1, b = 2 }]` and read `matrix.entry.a`";
            self.fault(path, format!("a matrix has no `{name}`"), help.to_owned());
        }
        for (index, value) in values.iter().enumerate().filter(|(_, value)| value.is_f64()) {
            let index = index.to_string();
            let at = [path, &[&index]].concat();
            let written = self.loaded.as_written(&at);
            let read = value.to_string();
            if written.ends_with('0') && written != read {
                self.fault(
                    &at,
                    format!("{written} is the number {read}"),
                    format!("write \"{written}\" in quotes"),
                );
            }
        }
    }

    /// The `matrix` of the step or job at `path`.
    pub(super) fn matrix(&mut self, path: &[&str], matrix: &Matrix) {
        let mut combinations = 1_usize;
        for (name, values) in matrix {
            let at = [path, &["matrix", name]].concat();
            let distinct: HashSet<String> = values.iter().map(ToString::to_string).collect();
            if values.is_empty() {
                let help = "give it a value, or turn this off with `when = false`".to_owned();
                self.fault(&at, format!("`matrix.{name}` is empty, so nothing would run"), help);
            } else if distinct.len() < values.len() {
                self.fault(&at, format!("`matrix.{name}` lists a value twice"), None);
            }
            if self.loaded.is_written_by_hand(&at) {
                self.matrix_habits(&at, name, values);
            }
            combinations = combinations.saturating_mul(values.len());
        }
        if combinations > MOST_COMBINATIONS {
            let message = format!("the matrix is over the limit of {MOST_COMBINATIONS} combinations");
            self.fault(&[path, &["matrix"]].concat(), message, None);
        }
    }
}
