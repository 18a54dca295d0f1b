//! What a step's result depends on that is known before it runs, whatever it then reads.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::known::Known;
use crate::cache::{Basis, Input, Key, ROOT, Scratch, StateError};
use crate::expr::{self, Context, ExprError};
use crate::pipeline::dag::Edge;
use crate::pipeline::{Caching, Condition, Dependencies};
use crate::plan::{Plan, Unit};
use crate::process::Launch;
use crate::repo::globs::{GlobError, Globs};
use crate::repo::{RepoError, paths};
use crate::text::{self, re};
use crate::unverified::Unverified;

/// Why a step's result cannot be reused.
#[derive(Debug, thiserror::Error)]
pub enum Unkeyed {
    #[error("no result is in the cache")]
    NotProbed,
    #[error(transparent)]
    Expression(#[from] ExprError),
    #[error(transparent)]
    Glob(#[from] GlobError),
    #[error(transparent)]
    Repo(#[from] RepoError),
    #[error(transparent)]
    State(#[from] StateError),
    #[error(transparent)]
    Unready(#[from] Unverified),
    #[error("its `findings` or `metrics` read `out`")]
    ReadsOut,
    #[error("it has no sandbox")]
    NoSandbox,
    #[error("it runs in a sandbox that gate cannot observe here")]
    Unobserved,
    #[error("it may reach a server of this machine")]
    ReachesServer,
    #[error("it shares a sandbox with {0}, whose result is not reused")]
    SharesSandbox(String),
    #[error("its job passes files to another, or gets some")]
    Artifacts,
    #[error("it needs the service {0}")]
    Service(String),
    #[error("`{0}` fails")]
    Probe(String),
}

/// The step whose key is being made.
pub struct Keyed<'a> {
    pub plan: &'a Plan,
    pub known: &'a Known,
    pub index: usize,
    pub context: &'a Context,
    pub launch: &'a Launch,
    /// What the step does: its commands, or its prompts.
    pub asked: &'a str,
}

pub fn of(step: &Keyed) -> Result<Basis, Unkeyed> {
    step.refuse_services()?;
    let mut key = Key::default();
    key.add("gate's version", env!("CARGO_PKG_VERSION"));
    key.add("the system", [std::env::consts::OS, std::env::consts::ARCH].join(" "));
    key.add("whether gate can observe", [u8::from(crate::observe::is_on())]);
    // gate cannot see a test read the clock.
    if step.plan.runs_tests(step.unit().stage.as_deref()) {
        key.add("the date", crate::record::today().to_string());
    }
    key.add("the command", step.portable(&format!("{} {}", step.launch.dir.display(), step.asked)));
    step.add_settings(&mut key)?;
    step.add_variables(&mut key)?;
    step.add_probes(&mut key, |table| &table.probe)?;
    let files = [step.named_files()?, step.measured_files()?].concat();
    Ok(Basis::new(key, step.scratch()?).with(files, &step.plan.repo, &step.known.states())?)
}

/// For the variables that otherwise do not count, such as `GITHUB_SHA`, and that the code among a step's inputs names.
pub fn named_variables<'i>(
    plan: &Plan,
    unit: &Unit,
    inputs: impl IntoIterator<Item = &'i Input>,
) -> Vec<Input> {
    if unit.tool.as_ref().is_some_and(|tool| tool.is_given_files(&unit.step)) {
        return Vec::new();
    }
    let ignored = tables(plan, unit).into_iter().flat_map(|table| table.ignore_env.iter());
    // Others, such as TERM, are ordinary words too.
    let names: Vec<&String> = ignored.filter(|name| name.len() > 1 && name.contains('_')).collect();
    let Ok(finder) = aho_corasick::AhoCorasick::new(&names) else { return Vec::new() };
    let (tree, mut files) = (plan.repo.files().unwrap_or_default(), Vec::new());
    for input in inputs {
        match input {
            Input::Path(file) | Input::Source(file) => {
                files.extend(tree.binary_search(file).ok().map(|at| &tree[at]))
            }
            Input::Tree(_) => files.extend(tree.iter().filter(|file| !file.starts_with('.'))),
            _ => {}
        }
    }
    let named_in = |file: &String| {
        let source = text::read(&plan.repo.root.join(file), text::MIB).unwrap_or_default();
        finder
            .find_overlapping_iter(&source)
            .map(|found| names[found.pattern().as_usize()])
            .collect::<Vec<_>>()
    };
    let found: BTreeSet<&String> = files.into_par_iter().flat_map_iter(named_in).collect();
    // Of those that gate gives a job, only the branch's name changes.
    let input = |name: &String| match unit.in_job.is_some() && unit.step.env.contains_key(name) {
        true => Input::Branch,
        false => Input::Variable(name.clone()),
    };
    found.into_iter().map(input).collect()
}

/// The tables that hold for a step: the pipeline's, its kind of project's and its own.
pub fn tables<'a>(plan: &'a Plan, unit: &'a Unit) -> Vec<&'a Dependencies> {
    let of_project = unit.project.as_ref().map(|project| &plan.pipeline.projects[&project.kind].cache);
    [Some(&plan.pipeline.cache), of_project, Caching::table(&unit.step.cache)].into_iter().flatten().collect()
}

/// What a path with `*` names on disk.
pub fn matches_on_disk(dir: &Path, written: &str) -> Vec<PathBuf> {
    let whole = dir.join(written);
    let pattern = whole.to_string_lossy().split('*').map(glob::Pattern::escape).collect::<Vec<_>>().join("*");
    let pattern = pattern.strip_suffix("/**").unwrap_or(&pattern);
    glob::glob(pattern).into_iter().flatten().flatten().collect()
}

/// The files that a path with `*` names, and those in a folder that it names.
pub fn on_disk(dir: &Path, written: &str) -> Vec<PathBuf> {
    let walk = |path: PathBuf| {
        let entries = ignore::WalkBuilder::new(path).standard_filters(false).build().flatten();
        entries
            .filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()))
            .map(ignore::DirEntry::into_path)
    };
    matches_on_disk(dir, written).into_iter().flat_map(walk).collect()
}

impl<'a> Keyed<'a> {
    pub fn unit(&self) -> &'a Unit {
        &self.plan.units[self.index]
    }

    /// One list of `[cache]`, from every table that holds for the step.
    pub fn listed(&self, part: fn(&Dependencies) -> &[String]) -> Result<Vec<String>, ExprError> {
        let mut words = Vec::new();
        for table in tables(self.plan, self.unit()) {
            words.extend(expr::words(part(table), self.context)?);
        }
        Ok(words)
    }

    pub fn portable(&self, text: &str) -> String {
        let repo = &self.plan.repo;
        text.replace(&*repo.root.to_string_lossy(), ROOT).replace(&*repo.home.to_string_lossy(), ROOT)
    }

    /// Where the command runs, from the root.
    pub fn folder(&self) -> String {
        let inner = self.launch.dir.strip_prefix(&self.plan.repo.root);
        inner.unwrap_or(Path::new("")).to_string_lossy().into_owned()
    }

    /// Globs, from the root, for the outputs that it names.
    pub fn named_outputs(&self) -> Result<Vec<String>, ExprError> {
        let globs = |output: &String| {
            let path = paths::join(&self.folder(), output);
            [format!("/{path}"), format!("/{path}/**")]
        };
        Ok(self.listed(|table| &table.outputs)?.iter().flat_map(globs).collect())
    }

    fn refuse_services(&self) -> Result<(), Unkeyed> {
        if !self.known.has_services {
            return Ok(());
        }
        let own = [petgraph::graph::NodeIndex::new(self.index)];
        let earlier = self.plan.dag.reach(&own, petgraph::Incoming, |edge| edge == Edge::Needs);
        let mut units = earlier.iter().filter_map(|node| self.plan.units.get(node.index()));
        let service = units.find(|unit| unit.gate.may_run() && unit.step.service.is_some());
        service.map_or(Ok(()), |service| Err(Unkeyed::Service(service.id.clone())))
    }

    fn scratch(&self) -> Result<Scratch, ExprError> {
        let reports = [&self.plan.pipeline.paths.reports[..], &self.plan.request.written].concat();
        Ok(Scratch { reports, caches: self.listed(|table| &table.scratch)? })
    }

    /// Those that decide which of its reads and writes were kept.
    fn add_settings(&self, key: &mut Key) -> Result<(), ExprError> {
        let lists = [self.listed(|table| &table.scratch)?, self.listed(|table| &table.outputs)?];
        key.add("its `cache` table", format!("{lists:?} {}", self.is_build()));
        Ok(())
    }

    /// Whether what it writes is kept and put back.
    pub fn is_build(&self) -> bool {
        self.unit().is_build()
    }

    fn add_variables(&self, key: &mut Key) -> Result<(), Unkeyed> {
        let ignored = self.listed(|table| &table.ignore_env)?;
        let (patterns, names): (Vec<String>, Vec<String>) =
            ignored.into_iter().partition(|name| name.contains(['*', '?', '[', '{', '!']));
        let patterns = Globs::new(&patterns)?;
        let mut wanted = self.listed(|table| &table.env)?;
        // A command that reads a variable by name shows that it matters. Its folder is in the key already.
        let read = re!(r"\$\{?([A-Za-z]\w*)").captures_iter(self.asked);
        wanted.extend(read.map(|found| found[1].to_owned()).filter(|name| name != "PWD"));
        let counts =
            |name: &String| !names.contains(name) && !patterns.matches(name) || wanted.contains(name);
        let inherited = std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into_owned(), value));
        let inherited = inherited.filter(|(name, _)| counts(name));
        // gate gives a job the variables of its CI system.
        let own =
            self.launch.env.iter().filter(|(name, _)| self.unit().in_job.is_none() || counts(name)).cloned();
        for (name, value) in inherited.chain(own).collect::<BTreeMap<_, _>>() {
            key.add(format!("the variable {name}"), self.portable(&value.to_string_lossy()));
        }
        Ok(())
    }

    /// Adds what some commands print, and gives that.
    pub fn add_probes(
        &self,
        key: &mut Key,
        part: fn(&Dependencies) -> &Option<String>,
    ) -> Result<String, Unkeyed> {
        let mut all = String::new();
        for probe in tables(self.plan, self.unit()).into_iter().filter_map(|table| part(table).as_ref()) {
            let command = expr::render(probe, expr::Escape::Shell, self.context)?;
            let shown = text::clip(&command, 60);
            let said = self.known.output_of(&Launch { command, ..self.launch.clone() });
            if said.is_none() && !self.known.may_probe() {
                return Err(Unkeyed::NotProbed);
            }
            let said = said.ok_or_else(|| Unkeyed::Probe(shown.clone()))?;
            key.add(format!("the output of `{shown}`"), self.portable(&said));
            all += &format!("{said}\n");
        }
        Ok(all)
    }

    /// The files below a folder that some globs match.
    fn matching(&self, folder: &str, globs: &[String]) -> Result<Vec<Input>, Unkeyed> {
        if globs.is_empty() {
            return Ok(Vec::new());
        }
        let globs = Globs::new(globs)?;
        let counts = |file: &&String| paths::within(folder, file).is_some_and(|inner| globs.matches(inner));
        let files = paths::below(self.plan.repo.files()?, folder).iter().filter(counts);
        Ok(files.cloned().map(Input::Path).collect())
    }

    fn named_files(&self) -> Result<Vec<Input>, Unkeyed> {
        self.matching("", &self.listed(|table| &table.files)?)
    }

    /// gate itself reads the sources whose coverage counts, be they loaded or not.
    fn measured_files(&self) -> Result<Vec<Input>, Unkeyed> {
        let mut files = Vec::new();
        for spec in self.unit().step.parse.iter().filter(|spec| !spec.sources.is_empty()) {
            // `asked` has refused a step whose condition cannot be evaluated.
            if Condition::holds(&spec.when, true, self.context).unwrap_or(true) {
                files
                    .extend(self.matching(self.unit().folder(), &expr::words(&spec.sources, self.context)?)?);
            }
        }
        Ok(files)
    }
}
