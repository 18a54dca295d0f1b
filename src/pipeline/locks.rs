//! `locked`: what no other file may change or switch off, directly or through what it rests on.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::loaded::{Lock, Locks};
use super::lookup::Origin;
use super::tree::SourceFile;
use super::{Diagnostic, Loaded, Tool, step_name};
use crate::checks::merge;
use crate::expr::inspect::{Form, Reference, inspect};
use crate::expr::{Escape, is_template};
use crate::record::Severity;
use crate::text::{self, re};

impl Locks {
    /// What expressions see as `locked`: each input, step and stage that a lock holds, as `inputs.NAME`.
    pub fn names(&self) -> Vec<String> {
        let tables = [("inputs", &self.inputs), ("steps", &self.steps), ("stages", &self.stages)];
        tables
            .iter()
            .flat_map(|(table, held)| held.keys().map(move |name| format!("{table}.{name}")))
            .collect()
    }
}

fn at<'a>(definition: &'a Value, path: &[String]) -> &'a Value {
    path.iter().fold(definition, |table, key| &table[key])
}

fn entries(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_object().into_iter().flatten()
}

fn words(list: &Value) -> Vec<&str> {
    list.as_array().map_or_else(
        || list.as_str().into_iter().collect(),
        |items| items.iter().filter_map(Value::as_str).collect(),
    )
}

/// The inputs, vars, metrics and steps that some expressions or templates name.
fn named_in(data: &Value) -> Vec<[String; 2]> {
    let source = match data {
        Value::String(source) => source,
        Value::Array(items) => return items.iter().flat_map(named_in).collect(),
        Value::Object(fields) => return fields.values().flat_map(named_in).collect(),
        _ => return Vec::new(),
    };
    let form = if is_template(source) { Form::Template(Escape::Shell) } else { Form::Expression };
    let named = |reference: Reference| match &reference.path[..] {
        [table, name, ..] if ["inputs", "vars", "metrics", "steps"].contains(&table.as_str()) => {
            Some([table.clone(), name.clone()])
        }
        _ => None,
    };
    let uses = inspect(source, form);
    uses.references.into_iter().chain(uses.lookups).filter_map(named).collect()
}

/// The steps that are in a stage, or that give it a part of their results.
fn serving<'a>(definition: &'a Value, stage: &'a str) -> impl Iterator<Item = (&'a String, &'a Value)> {
    let part = format!(r#""stage":"{stage}""#);
    entries(&definition["steps"]).filter(move |(_, step)| {
        let measures = stage == Tool::COVERAGE && !step["tool"]["coverage"].is_null();
        step["stage"] == stage || measures || step["parse"].to_string().contains(&part)
    })
}

/// The first place below `path` at which two values differ.
fn difference(was: &Value, is: &Value, path: Vec<String>) -> Option<Vec<String>> {
    if !is.is_object() {
        return (was != is && (was.as_f64().is_none() || was.as_f64() != is.as_f64())).then_some(path);
    }
    let inner = |(key, value): (&String, &Value)| {
        difference(&was[key], value, [&path[..], std::slice::from_ref(key)].concat())
    };
    entries(is).filter(|(key, _)| !["help", "description", "title"].contains(&key.as_str())).find_map(inner)
}

/// One lock, held against the pipeline.
struct Guard<'a> {
    lock: Lock,
    /// The pipeline as the file that locks meant it, and as it has become.
    meant: &'a Value,
    now: &'a Value,
    locks: &'a mut Locks,
    seen: IndexSet<Vec<String>>,
}

/// The place of an attempt, and what it does.
type Attempt = (Vec<String>, String);

fn owned(path: &[&str]) -> Vec<String> {
    path.iter().map(|key| (*key).to_owned()).collect()
}

impl Guard<'_> {
    fn same(&self, path: &[&str]) -> Result<(), Attempt> {
        let path = owned(path);
        difference(at(self.meant, &path), at(self.now, &path), path)
            .map_or(Ok(()), |place| Err((place.clone(), format!("`{}` cannot be changed", place.join(".")))))
    }

    /// Holds the value, and the vars that it reads. With `inputs`, those that it reads too.
    fn hold(&mut self, path: &[&str], inputs: bool) -> Result<(), Attempt> {
        if !self.seen.insert(owned(&[path, &[&inputs.to_string()]].concat())) {
            return Ok(());
        }
        self.same(path)?;
        if let ["inputs", name, ..] = path {
            self.locks.inputs.insert((*name).to_owned(), self.lock.clone());
        }
        let mut held = at(self.meant, &owned(path)).clone();
        // Running out of time is no pass.
        held.as_object_mut().map(|keys| keys.shift_remove("timeout"));
        for [table, name] in named_in(&held) {
            match table.as_str() {
                "steps" if inputs => self.step(&name)?,
                "steps" => {}
                "inputs" if !inputs => {}
                _ => self.hold(&[&table, &name], inputs)?,
            }
        }
        Ok(())
    }

    /// Holds an `unverified` that may warn, with what its condition reads.
    fn leniency(&mut self, path: &[&str]) -> Result<(), Attempt> {
        let policy = at(self.now, &owned(path));
        if policy.is_null() || policy == "block" { Ok(()) } else { self.hold(path, true) }
    }

    /// Holds all that could lower what a step or a stage finds.
    fn findings(&mut self, step: Option<&str>, stage: Option<&str>) -> Result<(), Attempt> {
        let severity = |value: &Value| serde_json::from_value::<Severity>(value.clone()).unwrap_or_default();
        if severity(&self.now["fail_on"]) > severity(&self.meant["fail_on"]) {
            self.same(&["fail_on"])?;
        }
        self.leniency(&["unverified"])?;
        self.leniency(&["stages", stage.unwrap_or_default(), "unverified"])?;
        let in_stage =
            |name: &str| stage.is_some_and(|stage| self.now["steps"][step_name(name)]["stage"] == stage);
        for (id, _) in entries(&self.now["steps"])
            .filter(|(id, _)| in_stage(id) && !self.meant["steps"][step_name(id)].is_null())
        {
            ["advisory", "warn_until"].iter().try_for_each(|key| self.same(&["steps", id, key]))?;
        }
        for (name, rule) in entries(&self.now["severity"]) {
            let could_match = |rule: &Value| {
                let (steps, stages) = (words(&rule["match"]["step"]), words(&rule["match"]["stage"]));
                (steps.is_empty()
                    || steps
                        .iter()
                        .any(|name| step.map_or_else(|| in_stage(name), |step| step_name(name) == step)))
                    && (stages.is_empty() || stage.is_some_and(|stage| stages.contains(&stage)))
            };
            let earlier = &self.meant["severity"][name];
            if could_match(rule) && severity(&rule["set"]) < severity(&self.meant["fail_on"])
                || !earlier.is_null() && could_match(earlier)
            {
                let what = format!(
                    "the severity rule `{name}` could lower what is locked, unless its `match` names another step or stage"
                );
                self.same(&["severity", name]).map_err(|(place, _)| (place, what))?;
            }
        }
        Ok(())
    }

    /// Holds what decides whether the stage runs at all.
    fn runs(&mut self, stage: &str, inputs: bool) -> Result<(), Attempt> {
        self.hold(&["stages", stage, "when"], inputs)?;
        let kept = |definition: &Value| {
            definition["use_stages"].is_null() || words(&definition["use_stages"]).contains(&stage)
        };
        if !kept(self.now) {
            self.same(&["use_stages"])
                .map_err(|(place, _)| (place, format!("`use_stages` cannot leave out `{stage}`")))
        } else {
            Ok(())
        }
    }

    /// Holds the shared variables, since one such as PATH decides what a command runs.
    fn variables(&mut self, stage: Option<&str>) -> Result<(), Attempt> {
        self.hold(&["env"], true)?;
        stage.map_or(Ok(()), |stage| self.hold(&["stages", stage, "env"], true))
    }

    fn job(&mut self, name: &str) -> Result<(), Attempt> {
        let job = &self.meant["jobs"][name];
        self.locks.steps.insert(name.to_owned(), self.lock.clone());
        self.hold(&["jobs", name], true)?;
        if !job["services"].is_null() {
            self.same(&["services"])?;
        }
        if let Some(runner) = job["runner"].as_str() {
            self.same(&["runners", runner])?;
        }
        for step in job["steps"].as_array().into_iter().flatten() {
            let stage = step["stage"].as_str().or(job["stage"].as_str());
            self.variables(stage)?;
            self.findings(Some(name), stage)?;
        }
        Ok(())
    }

    fn step(&mut self, name: &str) -> Result<(), Attempt> {
        let (meant, now) = (self.meant, self.now);
        let (step, stage) = (&meant["steps"][name], meant["steps"][name]["stage"].as_str());
        if self
            .locks
            .steps
            .insert(name.to_owned(), self.lock.clone())
            .is_some_and(|earlier| earlier.entry == self.lock.entry && earlier.file == self.lock.file)
        {
            return Ok(());
        }
        self.hold(&["steps", name], true)?;
        self.variables(stage)?;
        for (id, other) in entries(&now["steps"]) {
            if step_name(id) == name {
                self.same(&["steps", id])?;
            } else if words(&other["replaces"])
                .iter()
                .any(|replaced| *replaced == name || Some(*replaced) == stage && !step["project"].is_null())
            {
                self.same(&["steps", id])
                    .map_err(|(place, _)| (place, format!("`{id}` cannot replace `{name}`")))?;
            }
        }
        for format in entries(&now["formats"]).map(|(format, _)| format).filter(|format| {
            step["parse"].to_string().contains(&format!("\"{format}\"")) || step["parse"] == "auto"
        }) {
            self.same(&["formats", format])?;
        }
        if !step["script"].is_null() || !step["tool"].is_null() {
            ["kinds", "declared", "settled"].iter().try_for_each(|table| self.same(&[table]))?;
        }
        if !step["script"].is_null() {
            // A script runs as the tools that it calls.
            for (id, _) in entries(&now["steps"]).filter(|(id, _)| {
                let tool = &meant["steps"][step_name(id)];
                !tool["tool"].is_null()
                    && tool["stage"] == step["stage"]
                    && tool["project"] == step["project"]
            }) {
                self.same(&["steps", id])?;
            }
        }
        if let Some(kind) = step["project"].as_str() {
            self.hold(&["projects", kind], true)?;
        }
        if !step["project"].is_null() || !step["uses"].is_null() || step.to_string().contains("paths.") {
            self.same(&["paths"])?;
        }
        if !step["project"].is_null() || !step["files"].is_null() {
            ["scope", "base"]
                .iter()
                .filter(|_| now["scope"] != "full")
                .try_for_each(|key| self.same(&[key]))?;
        }
        stage.map_or(Ok(()), |stage| self.runs(stage, true))?;
        self.findings(Some(name), stage)
    }

    fn stage(&mut self, name: &str, by_name: bool) -> Result<(), Attempt> {
        self.runs(name, by_name)?;
        self.locks.stages.insert(name.to_owned(), self.lock.clone());
        let own: IndexMap<&String, &Value> = serving(self.meant, name).collect();
        let read = own.values().flat_map(|step| named_in(step)).filter(|[table, _]| table == "vars");
        let is_touched = entries(&self.now["steps"]).any(|(id, step)| {
            (own.contains_key(&step_name(id).to_owned()) || !step["replaces"].is_null())
                && self.same(&["steps", id]).is_err()
        }) || read.into_iter().any(|[table, var]| self.same(&[&table, &var]).is_err())
            || own
                .values()
                .filter_map(|step| step["stage"].as_str())
                .any(|stage| self.same(&["stages", stage, "when"]).is_err())
            || ["projects", "paths", "use_stages", "kinds", "declared", "settled"]
                .iter()
                .any(|table| self.same(&[table]).is_err());
        if is_touched || by_name && (own.is_empty() || own.values().all(|step| step["when"] == false)) {
            self.locks.required.insert(name.to_owned());
        }
        Ok(())
    }

    fn rule(&mut self, name: &str, by_name: bool) -> Result<(), Attempt> {
        let rule = &self.meant["rules"][name];
        ["when", "verdict", "stage", "warn_until"]
            .iter()
            .try_for_each(|key| self.hold(&["rules", name, key], by_name))?;
        let listed = |definition: &Value| {
            definition["verdicts"]
                .as_array()
                .into_iter()
                .flatten()
                .find(|verdict| verdict["name"] == rule["verdict"])
                .cloned()
        };
        if listed(self.meant).is_some_and(|meant| Some(meant) != listed(self.now)) {
            self.same(&["verdicts"])?;
        }
        if rule["when"].to_string().contains("findings") {
            self.findings(None, rule["stage"].as_str())?;
        }
        let Some(stage) = rule["stage"].as_str() else { return Ok(()) };
        self.stage(stage, false)?;
        if rule["when"].to_string().contains("metrics") { self.measuring(stage) } else { Ok(()) }
    }

    /// A stage that measures for a rule cannot be allowed to go unmeasured, nor be told to count other files.
    fn measuring(&mut self, stage: &str) -> Result<(), Attempt> {
        let mut leniencies = vec![vec!["unverified"], vec!["stages", stage, "unverified"]];
        for (id, step) in serving(self.now, stage) {
            leniencies.push(vec!["steps", id, "unverified"]);
            leniencies.extend(step["stage"].as_str().map(|own| vec!["stages", own, "unverified"]));
        }
        leniencies.iter().try_for_each(|path| self.leniency(path))?;
        serving(self.meant, stage)
            .flat_map(|(_, step)| [&step["parse"], &step["tool"]["coverage"]["parse"]])
            .flat_map(|parse| parse.as_array().map_or(std::slice::from_ref(parse), |all| all))
            .flat_map(|part| named_in(&part["sources"]))
            .filter(|[table, _]| table == "vars")
            .try_for_each(|[table, name]| self.hold(&[&table, &name], false))
    }

    /// A limit is worth only as much as the rules and steps that read it.
    fn readers(&mut self, table: &str, name: &str) -> Result<(), Attempt> {
        let meant = self.meant;
        let reads =
            |data: &Value| named_in(data).iter().any(|[theirs, named]| theirs == table && named == name);
        for (var, _) in entries(&meant["vars"])
            .filter(|(var, data)| reads(data) && (table, var.as_str()) != ("vars", name))
        {
            if !self.seen.contains(&owned(&["vars", var, "false"])) {
                self.hold(&["vars", var], false).and_then(|()| self.readers("vars", var))?;
            }
        }
        entries(&meant["rules"])
            .filter(|(_, rule)| reads(&rule["when"]))
            .try_for_each(|(rule, _)| self.rule(rule, false))?;
        for (id, step) in entries(&meant["steps"]).filter(|(_, step)| reads(step)) {
            entries(step)
                .filter(|(key, data)| reads(data) || *key == "when")
                .map(|(key, _)| key.as_str())
                .chain(["when"])
                .try_for_each(|key| self.same(&["steps", id, key]))?;
            step["stage"].as_str().map_or(Ok(()), |stage| self.stage(stage, false))?;
        }
        if reads(&meant["verdicts"]) { self.same(&["verdicts"]) } else { Ok(()) }
    }

    fn check(&mut self, path: &[&str]) -> Result<(), Attempt> {
        let exits = |definition: &Value, exit: fn(&Value) -> bool| {
            definition["verdicts"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|verdict| exit(&verdict["exit"]))
                .map(|verdict| verdict["name"].clone())
                .collect::<Vec<_>>()
        };
        let stopping = if self.meant["verdicts"].is_null() {
            vec!["FAIL".into()]
        } else {
            exits(self.meant, |exit| exit != 0)
        };
        if exits(self.now, |exit| exit == 0).iter().any(|name| stopping.contains(name)) {
            self.same(&["verdicts"])?;
        }
        self.same(&["verdict_on"])?;
        let names = |table: &str| {
            entries(&self.meant[table])
                .map(|(name, _)| name.as_str())
                .filter(|name| path.get(1).is_none_or(|only| only == name))
                .collect::<Vec<_>>()
        };
        match path {
            [table @ "steps"] | [table @ "steps", _] => {
                names(table).into_iter().try_for_each(|name| self.step(name))
            }
            [table @ "jobs"] | [table @ "jobs", _] => {
                names(table).into_iter().try_for_each(|name| self.job(name))
            }
            [table @ "rules"] | [table @ "rules", _] => {
                names(table).into_iter().try_for_each(|name| self.rule(name, true))
            }
            [table @ "stages"] | [table @ "stages", _] => names(table).into_iter().try_for_each(|name| {
                self.same(&["stages", name])?;
                entries(&self.meant["rules"])
                    .filter(|(_, rule)| rule["stage"] == name)
                    .try_for_each(|(rule, _)| self.rule(rule, false))?;
                self.stage(name, true).and_then(|()| self.findings(None, Some(name)))
            }),
            [table @ ("inputs" | "vars"), ..] => names(table).into_iter().try_for_each(|name| {
                self.hold(&[table, name], true).and_then(|()| self.readers(table, name))
            }),
            _ => self.hold(path, true),
        }
    }
}

fn merged<'a>(files: impl Iterator<Item = &'a (&'a SourceFile, Value)>) -> Value {
    files.fold(Value::Null, |mut all, (_, data)| {
        merge(&mut all, data);
        all
    })
}

/// `files` are in the order in which they were merged.
pub(super) fn check(loaded: &Loaded, files: &[(&SourceFile, Value)]) -> Result<Locks, Diagnostic> {
    let (mut locks, now) = (Locks::default(), merged(files.iter()));
    for (index, (file, data)) in files.iter().enumerate().filter(|(_, (_, data))| !data["locked"].is_null()) {
        // The repository's own files come before a pack's too, as `.gate/stack.toml` does, and must not get round it there.
        let is_own = |file: &SourceFile| matches!(file.origin, Origin::File(_));
        let (so_far, apart) = (
            merged(files[..=index].iter()),
            merged(files[..=index].iter().filter(|(other, _)| is_own(file) || !is_own(other))),
        );
        for entry in words(&data["locked"]) {
            let mut path: Vec<&str> = re!(r#""([^"]*)"|([^.]+)"#)
                .captures_iter(entry)
                .filter_map(|key| Some(key.get(1).or(key.get(2))?.as_str()))
                .collect();
            if path.first() == Some(&"tools") {
                path[0] = "steps";
                if path.get(2).is_some_and(|key| Tool::keys().contains(key)) {
                    path.insert(2, "tool");
                }
            }
            let known = |definition: &Value| path.len() < 2 || !at(definition, &owned(&path[..2])).is_null();
            let keys = schemars::schema_for!(super::Pipeline);
            let choices = if path.len() < 2 { &keys.as_value()["properties"] } else { &so_far[path[0]] };
            if !known(&so_far) || keys.as_value()["properties"].get(path.first().unwrap_or(&"")).is_none() {
                let start = file.start + file.text.rfind(entry).unwrap_or(0);
                let help = text::suggest(
                    path.get(1).or(path.first()).unwrap_or(&""),
                    entries(choices).map(|(name, _)| name),
                );
                return Err(Diagnostic::new(format!("`locked` names `{entry}`, which is not there by then"))
                    .at(&loaded.sources, start..start + entry.len())
                    .help(help));
            }
            let lock = Lock { entry: entry.to_owned(), file: file.label.clone() };
            let mut guard = Guard {
                lock: lock.clone(),
                meant: if known(&apart) { &apart } else { &so_far },
                now: &now,
                locks: &mut locks,
                seen: IndexSet::new(),
            };
            if let Err((place, what)) = guard.check(&path) {
                let advice = format!("take it out, or have {} changed", file.label);
                let help = [&loaded.exceptions.ended[..], &[advice]].concat().join("; ");
                let refusal = Diagnostic::new(lock.refusal(&what)).help(help);
                // The key is where it first stood, and the value where it was last set.
                return Err(super::tree::locate(&loaded.tree, &place)
                    .into_iter()
                    .fold(refusal, |refusal, (_, value)| refusal.at(&loaded.sources, value)));
            }
            locks.all.push(lock);
        }
    }
    Ok(locks)
}

/// A line for each value of the repository's own that a policy sets otherwise.
pub(super) fn overridden(files: &[(&SourceFile, Value)], policy: usize) -> Vec<String> {
    fn walk(own: &Value, theirs: &Value, path: &str, all: &mut Vec<(String, String, String)>) {
        match own.as_object() {
            Some(fields) => fields
                .iter()
                .for_each(|(key, value)| walk(value, &theirs[key], &format!("{path}.{key}"), all)),
            None if !theirs.is_null() && theirs != own => all.push((
                path[1..].to_owned(),
                text::clip(&own.to_string(), 80),
                text::clip(&theirs.to_string(), 80),
            )),
            None => {}
        }
    }
    let theirs =
        merged(files[policy..].iter().filter(|(file, _)| !matches!(file.origin, Origin::BuiltIn(_))));
    let mut lines = Vec::new();
    for (file, own) in files[..policy].iter().filter(|(file, _)| matches!(file.origin, Origin::File(_))) {
        let mut all = Vec::new();
        walk(own, &theirs, "", &mut all);
        all.retain(|(path, ..)| !["extends", "locked", "description"].contains(&path.as_str()));
        lines.extend(all.into_iter().map(|(path, own, theirs)| {
            format!("{} overrides {path} with {own}; the policy's {theirs} holds", file.label)
        }));
    }
    lines
}
