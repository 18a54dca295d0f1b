//! Tries mutants in one worktree, whose build stays warm from one to the next.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::mutants::Mutant;
use super::settings::Mutation;
use crate::checks::options::pattern;
use crate::doubt::Doubt;
use crate::host::Host;
use crate::host::{Ran, words};
use crate::process::Launch;
use crate::repo::paths;
use crate::repo::worktrees::{MARK, Worktrees};
use crate::{os, text};

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Killed,
    Hung,
    Survived,
    NotCompiled,
    /// The tests pass whatever its file holds.
    NotLoaded,
}

pub struct Worker<'a> {
    host: &'a Host,
    options: &'a Mutation,
    pub tree: PathBuf,
    launch: Launch,
    log: PathBuf,
    /// How long the tests may take with a mutant.
    patience: Duration,
    began: (String, Vec<Option<blake3::Hash>>),
}

fn state(host: &Host, tree: &Path) -> Result<(String, Vec<Option<blake3::Hash>>), Doubt> {
    let content = |file: &String| {
        Some(blake3::Hasher::new().update_reader(std::fs::File::open(tree.join(file)).ok()?).ok()?.finalize())
    };
    Ok((Worktrees::head_of(tree).unwrap_or_default(), host.repo.files()?.iter().map(content).collect()))
}

impl<'a> Worker<'a> {
    pub fn new(
        host: &'a Host,
        options: &'a Mutation,
        worktrees: &Worktrees,
        number: usize,
    ) -> Result<Self, Doubt> {
        let folders: indexmap::IndexSet<&str> =
            host.repo.files()?.iter().flat_map(|file| paths::upwards(paths::parent(file))).collect();
        let everywhere = |names: &[String]| {
            folders
                .iter()
                .flat_map(|folder| names.iter().map(|name| paths::join(folder, name)))
                .filter(|path| host.full(path).exists())
                .collect::<Vec<_>>()
        };
        let files: indexmap::IndexSet<String> =
            host.repo.files()?.iter().cloned().chain(everywhere(&options.copy)).collect();
        let submodules = host.read(".gitmodules").unwrap_or_default();
        let mut installed = everywhere(&options.installed);
        installed.extend(
            text::re!(r"(?m)^\s*path\s*=\s*(.+)")
                .captures_iter(&submodules)
                .map(|found| found[1].trim().to_owned()),
        );
        let tree = worktrees.add(&number.to_string(), &Vec::from_iter(files), &installed)?;
        let (own, dir) = (tree.with_file_name("own"), tree.join(&host.folder));
        for (link, target) in options.links.iter().filter(|(_, target)| Path::new(target).exists()) {
            std::fs::create_dir_all(own.join(paths::parent(link)))?;
            os::link(&own.join(link), Path::new(target))?;
        }
        let mut launch = Launch { dir: dir.clone(), ..host.launch.clone() };
        let fill = |value: &String| {
            value.replace("@own", &own.to_string_lossy()).replace("@project", &dir.to_string_lossy())
        };
        launch.env.extend(
            options
                .env
                .iter()
                .map(|(name, value)| (name.clone(), fill(value).into()))
                .chain([(MARK.to_owned(), worktrees.folder.clone().into())]),
        );
        Ok(Self {
            began: state(host, &tree)?,
            log: host.out.join(format!("worker-{number}.log")),
            patience: Duration::ZERO,
            host,
            options,
            tree,
            launch,
        })
    }

    /// `None` if they hang.
    fn test(&self, tests: &[&String], patience: Option<Duration>) -> Result<Option<Ran>, Doubt> {
        let for_test = |word: &String, test: &&String| {
            let path = paths::relative(&self.host.folder, test);
            word.replace("@file", &paths::argument(&path))
                .replace("@folder", paths::shown(paths::parent(&path)))
                .replace("@stem", paths::name(&path).split('.').next().unwrap_or_default())
        };
        let each =
            |word: &String| tests.iter().map(|test| for_test(word, test)).collect::<indexmap::IndexSet<_>>();
        let command: Vec<String> = self.options.test.iter().flat_map(each).collect();
        let launch = Launch {
            command: words(&command.iter().map(String::as_str).collect::<Vec<_>>()),
            ..self.launch.clone()
        };
        std::fs::write(&self.log, "")?;
        match self.host.run_as(&launch, self.log.clone(), patience)? {
            Some(ran) if matches!(ran.code, Some(126 | 127)) => Err(Doubt::new(
                format!("the tests cannot be started: {}", ran.ending),
                "install their runner",
            )),
            ran => Ok(ran),
        }
    }

    pub fn warm_up(&mut self, sets: &[Vec<&String>]) -> Result<(), Doubt> {
        for tests in sets {
            let started = Instant::now();
            if let Some(ran) = self.test(tests, None)?.filter(|ran| !ran.succeeded()) {
                let why = format!(
                    "with no mutant, the tests fail in a copy of the tree: {}",
                    &ran.ending[ran.ending.ceil_char_boundary(ran.ending.len().saturating_sub(600))..].trim()
                );
                return Err(Doubt::new(
                    why,
                    "name the ignored files that they need under `with.copy` or `with.installed`; if they cannot run side by side, use one worker",
                ));
            }
            self.patience =
                self.patience.max(3 * started.elapsed() + Duration::from_secs(self.options.grace_seconds));
        }
        Ok(())
    }

    /// Runs the tests with other content in a file.
    fn with(
        &self,
        file: &str,
        edit: impl FnOnce(&mut String),
        tests: &[&String],
    ) -> Result<Option<Ran>, Doubt> {
        let (path, original) = (self.tree.join(file), std::fs::read(self.tree.join(file))?);
        let mut changed = text::decode(&original);
        edit(&mut changed);
        std::fs::write(&path, &changed)?;
        let ran = self.test(tests, Some(self.patience));
        // If the tests wrote to the file, it stays as they left it and counts as drift.
        if std::fs::read(&path).is_ok_and(|now| now == changed.as_bytes()) {
            std::fs::write(&path, original)?;
        }
        ran
    }

    pub fn attempt(&self, mutant: &Mutant, tests: &[&String]) -> Result<Fate, Doubt> {
        let is_in_place = |source: &str| {
            source.get(mutant.range.clone()).is_some()
                && self.host.read(&mutant.file).is_ok_and(|original| original == source)
        };
        if !is_in_place(&text::decode(&std::fs::read(self.tree.join(&mutant.file))?)) {
            return Err(format!("{} changed while it was being mutated", mutant.file).into());
        }
        let is_broken = || {
            Ok::<_, Doubt>(
                !self.options.broken.is_empty()
                    && pattern(&self.options.broken)?
                        .is_match(&text::plain(&text::read(&self.log, 64 * text::MIB).unwrap_or_default())),
            )
        };
        Ok(
            match self.with(
                &mutant.file,
                |source| source.replace_range(mutant.range.clone(), &mutant.replacement),
                tests,
            )? {
                None => Fate::Hung,
                Some(ran) if ran.succeeded() => Fate::Survived,
                Some(_) if is_broken()? => Fate::NotCompiled,
                Some(_) => Fate::Killed,
            },
        )
    }

    /// Tests that load this copy of a file cannot pass once it is no longer code.
    pub fn loads(&self, file: &str, tests: &[&String]) -> Result<bool, Doubt> {
        Ok(!self
            .with(file, |source| source.push_str("\n) ( not code\n"), tests)?
            .is_some_and(|ran| ran.succeeded()))
    }

    /// How the worktree differs from what it was at first.
    pub fn drift(&self) -> Result<Vec<String>, Doubt> {
        let (head, contents) = state(self.host, &self.tree)?;
        let files = self
            .host
            .repo
            .files()?
            .iter()
            .zip(contents.iter().zip(&self.began.1))
            .filter(|(_, (now, then))| now != then);
        Ok(files
            .map(|(file, _)| format!("{file} in a worktree"))
            .chain((head != self.began.0).then(|| "a worktree's HEAD".to_owned()))
            .collect())
    }
}
