//! `.gitlab-ci.yml`: the jobs that run for a merge request or a push to a branch.

use super::node::{Frame, Node};
use super::patterns;
use super::reader::{Reader, or_named};
use super::words::NEEDS_SERVICE;
use super::words::SECRET;
use super::yaml::Yaml;
use crate::ecosystem::Unreadable;
use crate::shell::Word;

const FILE: &str = ".gitlab-ci.yml";
const DEEPEST: usize = 10;
const MOST_ENTRIES: usize = 200;
const KEYWORDS: &str =
    "default include stages variables workflow image services cache before_script after_script spec";

/// Each job with the file that defines it.
#[derive(Default)]
struct Definition {
    all: Yaml,
    files: indexmap::IndexMap<String, String>,
    named: Vec<Node>,
    read: Vec<String>,
}

impl Definition {
    /// The job with what it `extends` beneath it.
    fn job(&self, name: &str, depth: usize) -> Yaml {
        let mut whole = Yaml::default();
        for parent in self.all[name]["extends"]
            .texts()
            .iter()
            .take(DEEPEST)
            .filter(|parent| depth < DEEPEST / 2 && *parent != name)
        {
            whole.merge(&self.job(parent, depth + 1));
        }
        whole.merge(&self.all[name]);
        whole
    }

    /// The lines of a script, through nested lists and `!reference`.
    fn lines<'a>(&'a self, script: &'a Yaml, depth: usize) -> Vec<&'a Yaml> {
        let path = script.texts();
        match path.first().filter(|first| script.is_list() && self.all[first.as_str()].is_table()) {
            _ if depth > DEEPEST => Vec::new(),
            Some(_) => self
                .lines(path.iter().fold(&self.all, |table, key| &table[key.as_str()]), depth + DEEPEST / 3),
            None if script.is_list() => {
                script.items().iter().flat_map(|line| self.lines(line, depth + 1)).collect()
            }
            None => script.items().iter().collect(),
        }
    }
}

/// Whether a job may run for a change. Only what plainly says otherwise counts.
fn meets_a_change(job: &Yaml) -> bool {
    let is_apart = |text: &str| {
        let only_then = ["$CI_COMMIT_TAG", "\"schedule\"", "'schedule'", "\"web\""]
            .iter()
            .any(|sign| text.contains(sign));
        only_then && !text.contains("||") && !text.contains("!=") && !text.contains("null")
    };
    let is_off = |table: &Yaml| {
        table["when"].is("manual") || table["when"].is("never") || table["when"].is("on_failure")
    };
    let lets_run =
        |rule: &Yaml| !is_off(rule) && !rule["if"].text().is_some_and(|condition| is_apart(&condition));
    let only = job["only"]["refs"].or(&job["only"]).texts();
    let is_for_others = !only.is_empty()
        && only.iter().all(|name| ["tags", "schedules", "web", "triggers"].contains(&name.as_str()));
    !is_off(job) && !is_for_others && (!job["rules"].is_there() || job["rules"].items().iter().any(lets_run))
}

/// The variables of each entry of `parallel: matrix`.
fn matrix(job: &Yaml) -> Vec<Vec<(String, String)>> {
    let mut all = Vec::new();
    for group in job["parallel"]["matrix"].items() {
        let mut entries = vec![Vec::new()];
        for (name, values) in group.entries() {
            let with = |entry: &Vec<(String, String)>, value: String| {
                [entry.clone(), vec![(name.clone(), value)]].concat()
            };
            let longer = entries
                .iter()
                .flat_map(|entry| values.texts().into_iter().map(move |value| with(entry, value)));
            entries = longer.take(MOST_ENTRIES + 1).collect();
        }
        all.extend(entries);
    }
    if all.is_empty() { vec![Vec::new()] } else { all }
}

impl Reader<'_> {
    fn gather(&self, file: &str, frame: &Frame, definition: &mut Definition) -> Result<(), Unreadable> {
        if definition.read.iter().any(|known| known == file) {
            return Ok(());
        }
        definition.read.push(file.to_owned());
        let own: Yaml = self.files("").yaml(file)?.unwrap_or_default();
        for include in own["include"].items() {
            match include["local"].or(include).text().map(|path| path.trim_start_matches('/').to_owned()) {
                Some(path) if self.is_listed(&path) => self.gather(&path, frame, definition)?,
                _ => {
                    let what = crate::ecosystem::files::strings(&include.json()).join(" ");
                    definition
                        .named
                        .extend(frame.at(file, include.line).unread(&what, "it is included from elsewhere"));
                }
            }
        }
        definition.files.extend(own.entries().map(|(name, _)| (name.clone(), file.to_owned())));
        if own.is_there() {
            definition.all.merge(&own);
        }
        Ok(())
    }

    /// One list of commands for each job.
    pub fn gitlab(&self, frame: &Frame) -> Vec<Vec<Node>> {
        let mut definition = Definition::default();
        if let Err(fault) = self.gather(FILE, frame, &mut definition) {
            return vec![or_named(Err(fault), frame)];
        }
        let mut jobs = vec![definition.named.clone()];
        for (name, file) in &definition.files {
            if name.starts_with('.') || KEYWORDS.split(' ').any(|keyword| keyword == name) {
                continue;
            }
            let job = definition.job(name, 0);
            let frame = Frame { may_fail: job["allow_failure"].is("true"), ..frame.at(file, job.line) };
            let deploys = job["environment"].is_there()
                || name == "pages"
                || patterns::meaning(name, self.lists).is_forbidden;
            if deploys || !meets_a_change(&job) {
                continue;
            }
            let entries = matrix(&job);
            if entries.len() > MOST_ENTRIES || !job["script"].is_there() {
                let reason = match job["script"].is_there() {
                    true => format!("its matrix is over the limit of {MOST_ENTRIES} entries"),
                    false => "it has no `script` that gate can read".to_owned(),
                };
                jobs.push(frame.unread(&format!("the job {name}"), &reason));
                continue;
            }
            jobs.extend(
                entries.into_iter().map(|entry| self.gitlab_job(&definition, &job, entry, frame.clone())),
            );
        }
        jobs
    }

    fn gitlab_job(
        &self,
        definition: &Definition,
        job: &Yaml,
        entry: Vec<(String, String)>,
        mut frame: Frame,
    ) -> Vec<Node> {
        let setting =
            |key: &str| job[key].or(&definition.all["default"][key]).or(&definition.all[key]).clone();
        let tables = [&definition.all["variables"], &job["variables"]];
        let variables = tables
            .into_iter()
            .flat_map(Yaml::entries)
            .filter_map(|(name, value)| Some((name.clone(), value["value"].or(value).text()?)));
        // One that is made from others names a cache folder or the like, which gate leaves to the machine.
        for (name, value) in
            variables.chain(entry).filter(|(name, value)| !value.contains('$') && !name.starts_with("GIT_"))
        {
            frame.export(&name, Word::literal(&value));
        }
        frame.variables.insert("CI_PROJECT_DIR".into(), self.repo.root.to_string_lossy().into());
        if job["secrets"].is_there() || job["id_tokens"].is_there() {
            frame.export("GATE_SECRET", Word::literal(SECRET));
        }
        // The lines share one shell, so they are read as one text, each at its own line.
        let (before, script) = (setting("before_script"), setting("script"));
        let lines = [definition.lines(&before, 0), definition.lines(&script, 0)].concat();
        let (mut source, mut places) = (String::new(), Vec::new());
        for (line, text) in lines.iter().filter_map(|line| Some((line.line, line.text()?))) {
            places.extend((0..text.trim_end().lines().count().max(1) as u32).map(|offset| line + offset));
            source += &format!("{}\n", text.trim_end());
        }
        let file = frame.origin.file.clone();
        let mut nodes = self.text(&source, &frame.at(&file, 0));
        for node in nodes.iter_mut().filter(|node| node.frame.origin.file == file) {
            node.frame.origin.line = places.get(node.frame.origin.line as usize).copied().unwrap_or(job.line);
        }
        self.unless(setting("services").is_there().then_some(NEEDS_SERVICE), nodes)
    }
}
