//! Applies a step's `parse` to what one command printed and wrote.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::attempt::Reading;
use super::job::Job;
use crate::expr::{self, Context};
use crate::formats::coverage::hints;
use crate::formats::{Locator, Parsed, Reader, Source, Unreadable};
use crate::os;
use crate::pipeline::Condition;
use crate::record::Coverage;
use crate::repo::{Repo, RepoError, globs::Globs, paths};
use crate::unverified::Unverified;

/// Why a report or the output cannot be read.
#[derive(Debug, thiserror::Error)]
enum Unread {
    #[error("the step did not write it")]
    Missing,
    #[error("it is left from before the step")]
    Stale,
    #[error("it is empty")]
    Empty,
    #[error("it names {0} and none of the sources; a build needs source maps")]
    NoSourceMaps(String),
    #[error(transparent)]
    Format(#[from] Unreadable),
    #[error(transparent)]
    Repo(#[from] RepoError),
}

/// One entry of `parse`, made ready before the command runs.
pub struct Wanted {
    format: String,
    reader: Reader,
    /// The other stage that it counts for.
    stage: Option<String>,
    file: Option<Report>,
    sources: Option<Sources>,
}

/// The files whose coverage counts.
struct Sources {
    globs: Arc<Globs>,
    repo: Arc<Repo>,
    folder: String,
    own: Vec<String>,
    /// The folders of the projects of this kind.
    kin: HashSet<String>,
    /// Whether no other folder holds a project.
    alone: bool,
    add_unloaded: bool,
}

impl Sources {
    fn new(job: &Job, globs: &[String], add_unloaded: bool) -> Result<Self, Unverified> {
        let (globs, unit, repo) = (Globs::new(globs)?, job.unit(), job.plan().repo.clone());
        let files = paths::below(repo.files()?, unit.folder());
        let counts = |file: &&String| {
            paths::within(unit.folder(), file).is_some_and(|inner| globs.matches(inner))
                && unit.selection.nested.iter().all(|nested| paths::within(nested, file).is_none())
        };
        let own = files.iter().filter(counts).cloned().collect();
        let kin = job.plan().projects.iter().filter(|other| Some(&other.kind) == unit.step.project.as_ref());
        let kin = kin.map(|other| other.dir.clone()).collect();
        let alone = job.plan().projects.iter().all(|other| other.dir == unit.folder());
        Ok(Self { alone, globs, repo, folder: unit.folder().to_owned(), own, kin, add_unloaded })
    }

    fn narrow(&self, coverage: &mut Coverage, locator: &Locator) -> Result<(), Unread> {
        let listed = self.repo.files()?;
        let is_own = |file: &String| self.own.binary_search(file).is_ok();
        let is_built = |file: &&String| {
            listed.binary_search(file).is_err()
                && paths::within(&self.folder, file).is_some()
                && locator.is_own(file)
                && locator.text(file).is_some()
        };
        if let Some(built) = coverage.files.keys().find(is_built)
            && !self.own.is_empty()
            && !coverage.files.keys().any(is_own)
        {
            return Err(Unread::NoSourceMaps(built.clone()));
        }
        // What these tests reach in another project is covered too.
        let is_neighbours = |file: &String| {
            let home = paths::upwards(paths::parent(file)).find(|folder| self.kin.contains(*folder));
            let inner = home.and_then(|home| paths::within(home, file));
            inner.is_some_and(|inner| self.globs.matches(inner)) && listed.binary_search(file).is_ok()
        };
        coverage.files.retain(|file, lines| is_own(file) || lines.has_run() && is_neighbours(file));
        // coverage.py says itself what it has left out.
        for (file, lines) in
            coverage.files.iter_mut().filter(|(file, lines)| !file.ends_with(".py") && lines.totals.is_none())
        {
            let source = locator.text(file).unwrap_or_default();
            lines.excluded.extend(hints::left_out(&source).into_iter().map(|(number, _)| number));
        }
        for file in self.own.iter().filter(|_| self.add_unloaded) {
            if !coverage.files.contains_key(file) {
                coverage.add_unloaded(file, &locator.text(file).unwrap_or_default());
            }
        }
        Ok(())
    }
}

struct Report {
    written: String,
    dir: PathBuf,
    /// What was there already, so that a report left by an earlier run is not believed.
    before: HashMap<PathBuf, [i64; 4]>,
}

impl Report {
    fn stamps(written: &str, dir: &Path) -> HashMap<PathBuf, [i64; 4]> {
        // Only `*` is special, so that brackets in a folder's name are not.
        let pattern = dir
            .join(written)
            .to_string_lossy()
            .split('*')
            .map(glob::Pattern::escape)
            .collect::<Vec<_>>()
            .join("*");
        let stamp = |path: PathBuf| {
            path.metadata().ok().filter(|found| found.is_file()).map(|found| (path, os::write_stamp(&found)))
        };
        glob::glob(&pattern).into_iter().flatten().flatten().filter_map(stamp).collect()
    }

    fn fresh(&self) -> Result<Vec<PathBuf>, Unread> {
        let now = Self::stamps(&self.written, &self.dir);
        let mut fresh: Vec<PathBuf> = now
            .iter()
            .filter(|(path, stamp)| self.before.get(*path) != Some(stamp))
            .map(|(path, _)| path.clone())
            .collect();
        fresh.sort();
        match (fresh.is_empty(), now.is_empty()) {
            (false, _) => Ok(fresh),
            (true, true) => Err(Unread::Missing),
            (true, false) => Err(Unread::Stale),
        }
    }
}

impl Wanted {
    pub fn reads_stdout(&self) -> bool {
        self.file.is_none() && self.reader.reads_stdout_alone()
    }

    pub fn expects_exit(&self, code: i32) -> bool {
        self.stage.is_none() && self.reader.expects_exit(code)
    }

    fn read(&self, streams: &Streams, locator: &Locator) -> Result<Parsed, Unread> {
        let printed = streams.stdout.as_ref().filter(|_| self.reads_stdout()).unwrap_or(&streams.both);
        let printed = || vec![if printed.exists() { printed.clone() } else { os::NULL_FILE.into() }];
        let mut parsed = Parsed::default();
        for path in self.file.as_ref().map_or_else(|| Ok(printed()), Report::fresh)? {
            if self.file.is_some()
                && !matches!(self.reader, Reader::Line(_))
                && path.metadata().is_ok_and(|found| found.len() == 0)
            {
                return Err(Unread::Empty);
            }
            parsed.absorb(self.reader.read(&Source { path: &path, locator, passed: streams.passed })?);
        }
        if let Some(sources) = &self.sources {
            sources.narrow(parsed.coverage.get_or_insert_default(), locator)?;
            // Among several projects, one may hold nothing but tests.
            parsed
                .coverage
                .take_if(|coverage| coverage.files.is_empty() && sources.own.is_empty() && !sources.alone);
        }
        parsed.coverage.iter_mut().for_each(|coverage| locator.drop_generated(coverage));
        Ok(parsed)
    }
}

pub fn wanted(job: &Job, context: &Context, dir: &Path) -> Result<Vec<Wanted>, Unverified> {
    let step = &job.unit().step;
    let fault = |mistake| Unverified::of_key("parse", mistake);
    let mut all = Vec::new();
    for spec in step.parse.iter() {
        if Condition::holds(&spec.when, true, context).map_err(fault)? {
            let reader = Reader::find(&spec.format, &job.plan().pipeline.formats)
                .ok_or_else(|| format!("unknown format `{}`", spec.format))?;
            let file = spec.file.as_ref().map(|file| expr::text(file, context)).transpose().map_err(fault)?;
            let file = file.map(|written| Report {
                before: Report::stamps(&written, dir),
                written,
                dir: dir.to_owned(),
            });
            let globs = expr::words(&spec.sources, context).map_err(fault)?;
            all.push(Wanted {
                sources: (!globs.is_empty())
                    .then(|| Sources::new(job, &globs, spec.add_unloaded))
                    .transpose()?,
                format: spec.format.clone(),
                reader,
                stage: spec.stage.clone().filter(|stage| Some(stage) != step.stage.as_ref()),
                file,
            });
        }
    }
    Ok(all)
}

/// Where a command's output lies, and where it ran.
pub struct Streams {
    pub both: PathBuf,
    pub stdout: Option<PathBuf>,
    /// Whether the command exited with 0.
    pub passed: bool,
    pub root: PathBuf,
    pub folder: String,
}

/// The step's own reading, and one for each entry that counts for another stage.
pub async fn read(job: &Job, wanted: Vec<Wanted>, streams: Streams) -> (Reading, Vec<(String, Reading)>) {
    if wanted.is_empty() {
        return Default::default();
    }
    let repo = job.plan().repo.clone();
    let work = move || {
        let locator = Locator::new(&streams.root, &streams.folder, Some(&repo));
        let (mut own, mut parts) = (Reading::default(), Vec::new());
        for spec in wanted {
            let subject = match &spec.file {
                Some(file) if file.written.starts_with('/') => {
                    format!("the report {}", paths::name(&file.written))
                }
                Some(file) => format!("the report {}", file.written),
                None => "the output".to_owned(),
            };
            let reading = match spec.read(&streams, &locator) {
                Ok(parsed) => Reading { parsed, asked: 1, ..Reading::default() },
                Err(cause) => Reading {
                    unverified: Some(format!("{subject} cannot be read as {}: {cause}", spec.format)),
                    asked: 1,
                    ..Reading::default()
                },
            };
            own.about_tests |=
                spec.stage.is_none() && (spec.reader.reads_tests() || reading.parsed.tests.is_some());
            match spec.stage {
                Some(stage) => parts.push((stage, reading)),
                None => own.absorb(reading),
            }
        }
        (own, parts)
    };
    let broke = |error| {
        (
            Reading {
                unverified: Some(format!("gate failed to read the output: {error}")),
                ..Reading::default()
            },
            Vec::new(),
        )
    };
    tokio::task::spawn_blocking(work).await.unwrap_or_else(broke)
}

/// The findings that one more format has in the step's log. `folder` is where its tool ran.
pub async fn read_log(job: &Job, reader: Reader, folder: &str) -> Vec<crate::record::Finding> {
    let wanted = Wanted { format: String::new(), reader, stage: None, file: None, sources: None };
    let both = job.plan().repo.root.join(job.log_name(&job.tag));
    let streams =
        Streams { both, stdout: None, passed: false, root: job.root().to_owned(), folder: folder.to_owned() };
    read(job, vec![wanted], streams).await.0.parsed.findings
}
