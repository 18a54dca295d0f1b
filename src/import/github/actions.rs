//! Actions of other repositories: the checkout, path filters, and those that `[import.actions]` describes.

use indexmap::IndexMap;

use super::steps::{Frame, Results, Steps};
use super::{model, script};
use crate::import::artifacts::Transfer;
use crate::import::condition::{ALWAYS, Condition};
use crate::import::facts::FACTS;
use crate::import::output::{Service, verbatim};
use crate::import::patterns::path_filter;
use crate::import::sources::{Unreadable, version};
use crate::import::toolchain;
use crate::import::value::Value;
use crate::import::yaml::{self, Node};
use crate::pipeline::{Action, InputRole};
use crate::repo::paths;
use crate::text::any_wildcard;
use crate::text::{self, re};

type Inputs = IndexMap<String, Value>;

fn is_on(text: &str) -> bool {
    !["", "false", "0", "no", "none", "null"].contains(&text.to_lowercase().as_str())
}

impl<'a> Steps<'a> {
    fn known(&self, uses: &str) -> Option<&'a Action> {
        let name = uses.split('@').next().unwrap_or(uses).to_lowercase();
        let actions = &self.sources.settings.actions;
        actions.get(&name).or_else(|| actions.values().find(|action| action.also.contains(&name)))
    }

    /// Whether an action runs no command, so that its variables do not matter.
    pub fn is_idle(&self, uses: &str) -> bool {
        let name = uses.split('@').next().unwrap_or(uses).to_lowercase();
        match self.known(uses) {
            Some(action) => action.run.is_none(),
            None if model::own_path(uses).is_some() => false,
            None if any_wildcard(&FACTS.api_actions, &name) => !self.text.contains("actions/checkout"),
            None => any_wildcard(&self.sources.settings.idle_actions, &name),
        }
    }

    pub fn action(&mut self, step: &model::Step, mut frame: Frame) -> Results {
        let uses = step.uses.str();
        let (name, reference) = uses.split_once('@').unwrap_or((uses, ""));
        if name == "actions/checkout" {
            self.check_out(step.with, frame);
        } else if name == "dorny/paths-filter" {
            match self.path_filters(step.with, &frame) {
                Ok(results) => return results,
                Err(problem) => self.leave(name, problem.reason, frame),
            }
        } else if name == "actions/upload-artifact" {
            let artifact = self.artifact(step.with, &frame);
            frame.step.transfer = artifact.and_then(|(name, path)| Transfer::github_upload(&name, &path));
            frame.step.name.get_or_insert(name.to_owned());
            if frame.step.transfer.is_some() {
                self.push(frame);
            }
        } else if name == "actions/download-artifact" {
            self.download(name, step.with, frame);
        } else if let Some(action) = self.known(uses) {
            self.known_action(name, reference, action, step, frame);
        } else if uses.starts_with("docker://") {
            self.leave(name, "it needs a container engine".to_owned(), frame);
        } else if !self.is_idle(uses) {
            self.leave(name, "gate does not know this action".to_owned(), frame);
        }
        // Nothing is ever restored from CI's caches.
        vec![("outputs.cache-hit".to_owned(), Value::text(""))]
    }

    fn check_out(&mut self, with: &Node, frame: Frame) {
        let is_foreign = with["repository"].text().is_some_and(|name| !name.contains("${{"));
        if is_foreign || self.checks_out_head && with["ref"].or(&with["path"]).exists() {
            let reason = "it checks out another repository or branch".to_owned();
            return self.job.gap("actions/checkout", with.unreadable(reason));
        }
        let is_target = frame.scope.events.iter().all(|event| event.name == "pull_request_target");
        if !self.checks_out_head {
            self.checkout = paths::join("", &frame.scope.text(&with["path"]).unwrap_or_default());
        }
        self.checks_out_head |= !is_target || re!("head|merge").is_match(with["ref"].str());
    }

    /// The name and path of an artifact, if gate can tell them and whether the step runs.
    fn artifact(&self, with: &Node, frame: &Frame) -> Option<(String, String)> {
        let is_known = self.checkout.is_empty() && frame.step.left_to_ci.is_none() && frame.is_decidable();
        let name = frame.scope.text(&with["name"]).filter(|_| is_known && !with["run-id"].exists());
        name.zip(self.path(&with["path"], frame).known_text())
    }

    fn download(&mut self, action: &str, with: &Node, mut frame: Frame) {
        frame.step.name.get_or_insert(action.to_owned());
        match self.artifact(with, &frame) {
            Some((name, path)) if name.is_empty() && !with["artifact-ids"].exists() => {
                let merges = with["merge-multiple"].flag() == Some(true);
                let pattern = frame.scope.text(&with["pattern"]);
                let reason = "it downloads the files of other jobs, of which gate may run only some";
                self.leave(action, reason.to_owned(), frame.clone());
                frame.step.transfer =
                    pattern.and_then(|it| Transfer::github_download_all(&it, &path, merges));
                return self.push(frame);
            }
            Some((name, path)) => frame.step.transfer = Transfer::github_download(&name, &path),
            None => {}
        }
        frame.step.left_to_ci = Some("it downloads the files of another job".to_owned());
        self.push(frame);
    }

    fn path_filters(&self, with: &Node, frame: &Frame) -> Result<Results, Unreadable> {
        let Some(source) = frame.scope.text(&with["filters"]) else {
            return Err(with.unreadable("only CI has its filters"));
        };
        let filters = match source.contains([':', '\n']) {
            true => yaml::parse(with.file(), &source)?.pop().unwrap_or_default(),
            false => self.sources.used(&paths::join("", &source), with, 0)?,
        };
        let needs_every = with["predicate-quantifier"].str() == "every";
        let mut results = Results::new();
        for (name, rules) in filters.entries() {
            let mut globs = Vec::new();
            for rule in rules.flattened() {
                // A table limits its patterns to added, modified or deleted files.
                let patterns = rule.entries().flat_map(|(_, patterns)| patterns.texts()).chain(rule.text());
                globs.extend(patterns.map(path_filter));
            }
            let condition = match globs.into_iter().collect::<Option<Vec<String>>>() {
                Some(globs) => any_changed(globs, needs_every),
                None => ALWAYS,
            };
            let value = if condition == ALWAYS { Value::text("true") } else { Value::Flag(condition) };
            results.push((format!("outputs.{name}"), value));
        }
        Ok(results)
    }

    fn known_action(
        &mut self,
        name: &str,
        reference: &str,
        action: &Action,
        step: &model::Step,
        mut frame: Frame,
    ) {
        if let Some(reason) = &action.left_to_ci {
            self.job.left_to_ci =
                self.job.left_to_ci.take().or(Some(reason.clone()).filter(|_| action.whole_job));
            return self.leave(name, reason.clone(), frame);
        }
        let mut inputs: Inputs =
            action.defaults.iter().map(|(key, text)| (key.clone(), Value::text(text))).collect();
        let release = self.sources.release(reference, step.uses);
        if release.is_some() || re!("^(stable|beta|nightly)").is_match(reference) {
            inputs.insert("ref".to_owned(), Value::text(release.as_deref().unwrap_or(reference)));
        }
        for (key, node) in step.with.entries() {
            let key = key.to_lowercase();
            let is_path = action.inputs.get(&key) == Some(&InputRole::VersionFile);
            let value = if is_path { self.path(node, &frame) } else { frame.scope.value(node) };
            let is_static = value.known_text().is_some();
            if action.inputs.get(&key) == Some(&InputRole::Dir) {
                self.set_dir(node, &mut frame);
            } else if action.inputs.contains_key(&key) || action.flags.contains_key(&key) {
                if !is_static {
                    self.job
                        .gap(name, node.unreadable(format!("only CI has the value of the input `{key}`")));
                }
            } else if !self.is_read(action, &key, &value) {
                self.job.gap(name, node.unreadable(format!("gate does not read the input `{key}`")));
            }
            if value.known_text().is_none_or(|text| !text.is_empty()) {
                inputs.insert(key, value);
            }
        }
        let mut service = action.service.clone().map(|image| Service { image, ..Service::default() });
        let env = service.as_mut().map_or(&mut self.job.env, |service| &mut service.env);
        for (key, variable) in &action.exports {
            if let Some(Ok(template)) = inputs.get(key).map(Value::template) {
                env.entry(variable.clone()).or_insert(template);
            }
        }
        frame.step.new_only = action.new_only;
        let mut is_advisory = action.advisory;
        let mut is_enabled = !action.inputs.values().any(|role| *role == InputRole::Enable);
        for (key, role) in &action.inputs {
            let Some(text) = inputs.get(key).and_then(Value::known_text) else { continue };
            match role {
                InputRole::Dir => {}
                InputRole::Version => self.set_version(action, &text, &mut frame),
                InputRole::VersionFile => {
                    let name = action.toolchain.as_deref().unwrap_or_default();
                    let file = paths::relative(&self.checkout, &paths::join("", &text));
                    if let Some(version) = toolchain::version_in(self.sources, &file, name) {
                        self.set_version(action, &version, &mut frame);
                    }
                }
                InputRole::Port => service.iter_mut().for_each(|service| service.port = text.parse().ok()),
                InputRole::Enable => is_enabled |= is_on(&text),
                InputRole::NewOnly => frame.step.new_only = is_on(&text),
                InputRole::Advisory => is_advisory = is_on(&text),
                InputRole::Blocking => is_advisory = !is_on(&text),
                InputRole::Attempts => {
                    frame.step.retries =
                        text.parse::<u32>().ok().filter(|tries| *tries > 1).map(|tries| tries - 1);
                }
                InputRole::LeftToCi if is_on(&text) => {
                    return self.leave(
                        name,
                        format!("gate cannot do what its input `{key}` asks for"),
                        frame,
                    );
                }
                InputRole::LeftToCi => {}
            }
        }
        self.job.services.extend(service);
        frame.step.advisory |= is_advisory;
        if let Some(run) = action.run.as_deref().filter(|_| is_enabled) {
            script::set_run(&mut frame.step, &command(run, action, &inputs));
            let dir = frame.step.dir.as_deref().unwrap_or_default();
            let by_file =
                action.run_by_file.iter().find(|(file, _)| self.sources.has(&paths::join(dir, file)));
            frame.step.run = frame.step.run.or(by_file.map(|(_, run)| run.clone()));
            self.push(frame.clone());
        }
        for (condition, commands) in &action.steps_if {
            let (key, wanted) = condition.split_once('=').unwrap_or_default();
            let holds = inputs.get(key).and_then(Value::known_text).is_some_and(|text| text == wanted);
            for command in commands.iter().filter(|_| holds) {
                (frame.step.name, frame.step.run) = (None, Some(verbatim(command)));
                self.push(frame.clone());
            }
        }
    }

    fn is_read(&self, action: &Action, key: &str, value: &Value) -> bool {
        let with_value = format!("{key}={}", value.known_text().unwrap_or("?".to_owned()));
        let mut words = action.run.iter().flat_map(|run| run.split(' '));
        words.any(|word| word.strip_prefix(['$', '@']) == Some(key))
            || action.exports.contains_key(key)
            || action.steps_if.keys().any(|condition| condition.split('=').next() == Some(key))
            || any_wildcard(&action.ignored, key)
            || action.ignored.contains(&with_value)
            || any_wildcard(&FACTS.idle_inputs, key)
    }

    fn set_version(&mut self, action: &Action, text: &str, frame: &mut Frame) {
        if let Some(name) = &action.toolchain {
            // Of several versions, the last one is the default.
            let wanted = text.trim().lines().last().unwrap_or_default().trim();
            // An input that chooses among runtimes names its own, as in `node@24`.
            let (runtime, wanted) = wanted.split_once('@').unwrap_or((name, wanted));
            if runtime == name {
                self.job.toolchain.insert(name.clone(), verbatim(wanted));
            }
        } else if let Some(package) = action.package.as_ref().filter(|_| is_on(text)) {
            frame.step.packages = Vec::from_iter(requirement(package, text));
        }
    }
}

/// A package in the release that an input asks for: an exact one, one in a range, or the newest.
fn requirement(package: &str, wanted: &str) -> Option<String> {
    match wanted {
        "latest" | "stable" => Some(package.to_owned()),
        range if re!(r"^[~<>=!]=?[\d\s.,*~<>=!]+$").is_match(range) => {
            Some(format!("{package}{}", range.replace(' ', "")))
        }
        exact => Some(format!("{package}@{}", version(exact)?)),
    }
}

/// By default a file passes if any pattern matches it, and `!a` is a pattern that matches all but `a`.
fn any_changed(globs: Vec<String>, needs_every: bool) -> Condition {
    let (excluded, mut included): (Vec<_>, Vec<_>) =
        globs.into_iter().partition(|glob| glob.starts_with('!'));
    if needs_every {
        included.extend(excluded);
        return Condition::changed(&included);
    }
    let others = excluded.into_iter().map(|glob| Condition::changed(&["/**".to_owned(), glob]));
    Condition::any(
        Some(Condition::changed(&included)).filter(|_| !included.is_empty()).into_iter().chain(others),
    )
}

fn command(run: &str, action: &Action, inputs: &Inputs) -> Vec<Value> {
    // An input that is the whole command is a script, and keeps its lines.
    if let Some(script) = run.strip_prefix('$').and_then(|key| inputs.get(key)) {
        return vec![script.clone()];
    }
    let mut words = Vec::new();
    for word in run.split(' ') {
        let Some(key) = word.strip_prefix(['$', '@']) else {
            words.push(Value::text(word));
            continue;
        };
        let value = if word == "$flags" {
            Some(Value::text(&flags(action, inputs)))
        } else {
            inputs.get(key).cloned()
        };
        let Some(text) = value.as_ref().and_then(Value::known_text) else {
            words.extend(value);
            continue;
        };
        for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
            words.push(Value::text(&if word.starts_with('@') { text::quote(line) } else { line.to_owned() }));
        }
    }
    words.into_iter().flat_map(|word| [Value::text(" "), word]).skip(1).collect()
}

fn flags(action: &Action, inputs: &Inputs) -> String {
    let mut words = Vec::new();
    for (key, flag) in &action.flags {
        let Some(value) = inputs.get(key).and_then(Value::known_text) else { continue };
        if flag.ends_with(['=', ' ']) {
            words.push(format!("{flag}{}", text::quote(&value.trim().replace('\n', " "))));
        } else if is_on(&value) {
            words.push(flag.clone());
        }
    }
    words.join(" ")
}
