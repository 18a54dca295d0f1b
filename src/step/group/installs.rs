//! Passes over a job's install steps while nothing that they read has changed.
//!
//! What they install survives in the workspace. What else they write, such as generated code, is removed when the
//! workspace is opened, so a copy of that is kept and put back.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

use super::programs::PYTHON;
use super::reads::{self, Namer, Reads};
use super::state::Exported;
use crate::cache::{Basis, Input, Key, States};
use crate::observe::{self, Found, Touched};
use crate::os::locked;
use crate::plan::{Group, Plan, Unit};
use crate::repo::globs::Globs;
use crate::repo::{files, paths};
use crate::sandbox::{PREFIX, TEMP, Tree, Workspace};
use crate::text::{self, re};
use crate::tools::COMMANDS;

const STAMP: &str = "installs-5.json";
const COPIES: &str = "installed-files";
/// Install scripts download programs into this, as those of Cypress and Puppeteer do. They are too large to copy.
const HOME_CACHE: &str = "home/.cache";
/// An install that writes more than this beside its packages runs each time.
const MOST_COPIES: usize = 2_000;

/// What is known of the install steps' last run.
#[derive(Default, Serialize, Deserialize)]
struct Stamp {
    basis: Vec<Vec<u8>>,
    /// By the step's id.
    exported: IndexMap<String, Exported>,
    /// What they wrote beside their packages, as the step's id and a path from the workspace's folder.
    written: IndexSet<(String, PathBuf)>,
    /// The folders of packages in the tree, which must still be there.
    packages: IndexSet<PathBuf>,
    /// The entries of [`HOME_CACHE`] that they made. Between runs, these lie among the copies.
    downloads: IndexSet<PathBuf>,
}

impl Stamp {
    fn inputs<All: FromIterator<Input>>(&self) -> Option<All> {
        Some(Basis::from_parts(&self.basis)?.inputs.into_iter().collect())
    }
}

pub struct Installs {
    plan: Arc<Plan>,
    started_at: jiff::Timestamp,
    folder: PathBuf,
    kept: PathBuf,
    start: Basis,
    /// The ids of the install steps that are due.
    due: Vec<String>,
    is_reused: bool,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    stamp: Stamp,
    /// Of the install steps, and of the steps before them, which may write what they read.
    reads: Reads,
    /// The files and folders that were not there until this run put copies back.
    put_back: Vec<PathBuf>,
    is_spoilt: bool,
}

impl Installs {
    pub(super) fn open(
        plan: &Arc<Plan>,
        group: &Group,
        tree: &Tree,
        workspace: &Workspace,
        started_at: jiff::Timestamp,
    ) -> io::Result<Self> {
        let kept = workspace.kept();
        let members: Vec<&Unit> = group.members.iter().map(|index| &plan.units[*index]).collect();
        let due: Vec<String> = members
            .iter()
            .filter(|unit| group.installs_with(unit) && unit.gate.may_run())
            .map(|unit| unit.id.clone())
            .collect();
        let mut key = Key::default();
        key.add(
            "its job",
            format!("{:?}", (&group.toolchain, &group.programs, &group.python, &due, &plan.target)),
        );
        key.add("the programs on PATH", format!("{:?}", installers_on_path()));
        for unit in &members {
            let step = &unit.step;
            key.add(&unit.id, format!("{:?}", (&step.run, &step.env, &step.dir, &step.when)));
        }
        if let Tree::Commit(commit) = tree {
            key.add("the commit", commit);
        }

        // Until the job has ended in good order, nothing says that the packages are whole.
        let stamp: Option<Stamp> =
            fs::read(kept.join(STAMP)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        files::remove(&kept.join(STAMP))?;
        let may_reuse = group.reuses_installs && !plan.request.no_cache;
        let last = stamp.as_ref().filter(|_| may_reuse).and_then(|stamp| Basis::from_parts(&stamp.basis));
        let changed = last.filter(|last| last.key == key).and_then(|last| changes(plan, tree, &last));
        let is_whole =
            |stamp: &Stamp| stamp.packages.iter().all(|folder| workspace.folder().join(folder).exists());
        let stamp = stamp.filter(|stamp| changed.as_ref().is_some_and(Vec::is_empty) && is_whole(stamp));
        let stamp =
            stamp.filter(|stamp| move_all(&kept.join(COPIES), workspace.folder(), &stamp.downloads).is_ok());
        // A package that is no longer asked for must be gone, as it would be in CI. pip replaces its copy of the project's
        // own code, which Yarn does not.
        let keeps_python =
            changed.is_some_and(|changed| changed.iter().all(|input| is_only_code(plan, input)));
        if stamp.is_none() {
            files::remove(&kept.join(COPIES))?;
            remove_packages(plan, workspace, keeps_python)?;
        }
        if !keeps_python {
            files::remove(&kept.join(PYTHON))?;
            files::remove(&kept.join(PREFIX))?;
        }
        Ok(Self {
            plan: plan.clone(),
            started_at,
            folder: workspace.folder().to_owned(),
            kept,
            start: Basis::new(key, reads::scratch(plan)),
            due,
            is_reused: stamp.is_some(),
            progress: Mutex::new(Progress { stamp: stamp.unwrap_or_default(), ..Progress::default() }),
        })
    }

    /// Puts back what an install step wrote last time. If it need not run, gives what it exported and what it had read.
    pub(super) fn reuse(&self, unit: &Unit) -> Option<(Exported, Reads)> {
        let progress = &mut *locked(&self.progress);
        // An earlier step of this run may have changed the packages, as `rm -rf node_modules` does.
        let is_current = self.is_reused && !progress.is_spoilt;
        let exported = progress.stamp.exported.get(&unit.id).filter(|_| is_current)?.clone();
        for (_, path) in progress.stamp.written.iter().filter(|(step, _)| *step == unit.id) {
            let absent = path.ancestors().take_while(|it| Found::at(&self.folder.join(it)) == Found::Absent);
            progress.put_back.extend(absent.last().map(Path::to_owned));
            copy(&self.kept.join(COPIES), &self.folder, path).ok()?;
        }
        unit.only_installs()
            .then_some((exported, Reads { inputs: progress.stamp.inputs()?, ..Reads::default() }))
    }

    /// Removes what an install script left last time, since CI starts it without that. False if nothing was left.
    pub(super) fn start_over(&self, unit: &Unit, workspace: &Workspace) -> bool {
        if !self.is_reused || !self.due.contains(&unit.id) || unit.only_installs() {
            return false;
        }
        let progress = locked(&self.progress);
        let mut left = progress.stamp.downloads.iter().chain(&progress.put_back);
        left.all(|path| remove(&self.folder, path).is_ok())
            && remove_packages(&self.plan, workspace, false).is_ok()
    }

    /// What an install script read when it had everything to install. With the packages there, it reads less.
    pub(super) fn first_reads(&self, unit: &Unit) -> Vec<Input> {
        let is_repeated = self.is_reused && self.due.contains(&unit.id);
        is_repeated.then(|| locked(&self.progress).stamp.inputs()).flatten().unwrap_or_default()
    }

    /// Takes note of a step that ran. `exported` is `None` for one that failed.
    pub(super) fn note(
        &self,
        unit: &Unit,
        namer: &Namer,
        touched: &[Touched],
        reads: &Reads,
        exported: Option<&Exported>,
    ) {
        let mut progress = locked(&self.progress);
        let is_pending = !self.is_reused && progress.stamp.exported.len() < self.due.len();
        if is_pending {
            progress.reads.absorb(reads);
        }
        if !unit.only_installs() && !self.due.contains(&unit.id) {
            let alters =
                |one| self.alters_packages(namer, one) || alters_download(&progress.stamp, namer, one);
            let is_altered = !is_pending && touched.iter().any(alters);
            progress.is_spoilt |= is_altered;
            return;
        }
        // make may skip a target whose packages are there, and would then not do the rest of what the target does.
        let does_more = exported.is_some_and(|exported| *exported != Exported::default())
            || touched.iter().any(|one| self.is_beside_modules(namer, one));
        progress.is_spoilt |= !unit.only_installs() && does_more;
        match exported {
            Some(exported) if self.keep_written(unit, namer, touched, &mut progress.stamp).is_ok() => {
                progress.stamp.exported.insert(unit.id.clone(), exported.clone());
            }
            _ => progress.is_spoilt = true,
        }
    }

    fn is_lasting(&self, namer: &Namer, one: &Touched) -> bool {
        let is_kept = namer.in_folder(one).is_some_and(|path| self.folder.join(path).starts_with(&self.kept));
        is_kept || namer.inner(one).is_some_and(|inner| namer.is_package(inner))
    }

    fn is_scratch(&self, namer: &Namer, one: &Touched) -> bool {
        let name = namer.inner(one).unwrap_or(&one.path);
        Globs::new(&self.start.scratch.caches).is_ok_and(|caches| caches.matches(name))
    }

    fn is_beside_modules(&self, namer: &Namer, one: &Touched) -> bool {
        let is_written = one.left.as_ref().is_some_and(|left| *left != one.before);
        let is_in_modules = one.path.split('/').any(|part| part == "node_modules");
        let is_temporary =
            namer.in_folder(one).is_some_and(|path| path.starts_with(TEMP)) && !self.is_scratch(namer, one);
        is_written
            && !is_in_modules
            && (namer.inner(one).is_some() || is_temporary || self.is_lasting(namer, one))
    }

    fn alters_packages(&self, namer: &Namer, one: &Touched) -> bool {
        let is_altered =
            one.left.is_some() && !one.is_in_own && matches!(one.before, Found::File(_) | Found::Link(_));
        let is_replaced = one.uses.has_moved && one.before == Found::Folder;
        // A tool may keep its own files among the packages, under a name with a dot.
        let is_added = one.before == Found::Absent
            && one.left.as_ref().is_some_and(|left| *left != Found::Absent)
            && re!(r"/((node_modules|site-packages)(/[^./][^/]*)+|bin/[^./][^/]*)$").is_match(&one.path);
        (is_altered || is_replaced || is_added) && self.is_lasting(namer, one) && !self.is_scratch(namer, one)
    }

    fn keep_written(
        &self,
        unit: &Unit,
        namer: &Namer,
        touched: &[Touched],
        stamp: &mut Stamp,
    ) -> io::Result<()> {
        for one in touched {
            let Some(path) = namer.in_folder(one) else { continue };
            let inner = namer.inner(one);
            if self.is_lasting(namer, one) {
                let is_top = inner.is_some_and(|inner| !namer.is_package(paths::parent(inner)));
                if is_top && Found::at(Path::new(&one.path)) == Found::Folder {
                    stamp.packages.insert(path.to_owned());
                }
                continue;
            }
            if path.parent() == Some(Path::new(HOME_CACHE))
                && one.before == Found::Absent
                && self.folder.join(path).exists()
            {
                stamp.downloads.insert(path.to_owned());
            }
            let is_cache =
                path.components().any(|part| part.as_os_str() == ".git" || part.as_os_str() == ".cache");
            let is_wanted =
                (inner.is_some() || path.starts_with("home")) && !is_cache && !self.is_scratch(namer, one);
            let is_new_folder =
                inner.is_some() && one.before == Found::Absent && one.left == Some(Found::Folder);
            // A removal cannot be put back.
            if is_wanted && inner.is_some() && one.before != Found::Absent && one.left == Some(Found::Absent)
            {
                return Err(io::ErrorKind::Unsupported.into());
            }
            if is_wanted && (is_new_folder || matches!(one.left, Some(Found::File(_) | Found::Link(_)))) {
                if stamp.written.len() >= MOST_COPIES {
                    return Err(io::ErrorKind::QuotaExceeded.into());
                }
                copy(&self.folder, &self.kept.join(COPIES), path)?;
                stamp.written.insert((unit.id.clone(), path.to_owned()));
            }
        }
        Ok(())
    }

    /// Writes the stamp, if the packages are as the install steps left them. Unobserved, that cannot be known.
    pub(super) fn close(self) -> Option<()> {
        let Progress { mut stamp, reads, is_spoilt, .. } = self.progress.into_inner().ok()?;
        if is_spoilt || stamp.exported.len() < self.due.len() || !observe::can_confine() {
            return None;
        }
        if !self.is_reused {
            // What lies outside the repository, such as a certificate, is no reason to install again.
            let is_source = |input: &Input| {
                matches!(input, Input::Source(_) | Input::SourceKind(_) | Input::SourceListing(_))
            };
            let inputs: Vec<Input> = reads.inputs.into_iter().filter(is_source).collect();
            let basis =
                self.start.with(inputs, &self.plan.repo, &States::new(self.plan.repo.clone(), None)).ok()?;
            if reads::has_changed_since(&self.plan, basis.inputs.iter(), self.started_at) {
                return None;
            }
            stamp.basis = basis.to_parts();
        }
        move_all(&self.folder, &self.kept.join(COPIES), &stamp.downloads).ok()?;
        fs::write(self.kept.join(STAMP), serde_json::to_vec(&stamp).ok()?).ok()
    }
}

fn alters_download(stamp: &Stamp, namer: &Namer, one: &Touched) -> bool {
    let is_written = one.left.as_ref().is_some_and(|left| *left != one.before);
    is_written
        && namer.in_folder(one).is_some_and(|path| stamp.downloads.iter().any(|own| path.starts_with(own)))
}

/// Where the package managers and toolchains lie. PATH itself differs between a terminal, an editor and a git hook.
fn installers_on_path() -> Vec<PathBuf> {
    let managers = COMMANDS.installs.iter().filter_map(|pattern| pattern.split(' ').next());
    let programs: IndexSet<&str> =
        managers.chain(COMMANDS.toolchain_programs.iter().map(String::as_str)).collect();
    programs.into_iter().filter_map(|program| which::which(program).ok()?.canonicalize().ok()).collect()
}

/// Those that earlier installs left in the tree. Any folder with a manifest may have some.
fn remove_packages(plan: &Plan, workspace: &Workspace, keeps_python: bool) -> io::Result<()> {
    let (repo, checkout) = (workspace.repo(), &plan.pipeline.checkout);
    let (sources, manifests) =
        (repo.files().map_err(io::Error::other)?, Globs::new(&checkout.manifests).map_err(io::Error::other)?);
    let folders: IndexSet<&str> =
        sources.iter().filter(|file| manifests.matches(file)).map(|file| paths::parent(file)).collect();
    for folder in folders.into_iter().chain([""]) {
        for packages in checkout.packages.iter().map(|name| paths::join(folder, name)) {
            let is_kept = keeps_python && workspace.root().join(&packages).join("pyvenv.cfg").exists();
            if !is_kept && paths::below(sources, &packages).is_empty() {
                files::remove(&workspace.root().join(packages))?;
            }
        }
    }
    Ok(())
}

/// The inputs of the last install that have changed. A commit's files never do.
fn changes(plan: &Plan, tree: &Tree, last: &Basis) -> Option<Vec<Input>> {
    let states = States::new(plan.repo.clone(), None);
    let changed = last.changed(&plan.repo, &states, |_| *tree == Tree::Working).ok()?;
    Some(changed.into_iter().cloned().collect())
}

/// Whether an input is the project's own code, which `pip install .` reads, and which names no package.
fn is_only_code(plan: &Plan, input: &Input) -> bool {
    let matches = |globs: &[String], file: &str| Globs::new(globs).is_ok_and(|globs| globs.matches(file));
    let kinds = &plan.pipeline.paths;
    match input {
        Input::Source(file) | Input::SourceKind(file) => {
            matches(&kinds.source, file) && !matches(&kinds.config, file)
        }
        _ => true,
    }
}

/// A command may have replaced a folder on either side with a link, which must not be followed.
fn move_all(from: &Path, to: &Path, downloads: &IndexSet<PathBuf>) -> io::Result<()> {
    for name in downloads.iter().filter_map(|path| path.file_name()) {
        fs::create_dir_all(to)?;
        let inside = |folder: &Path| files::make_folder(folder, Path::new(HOME_CACHE));
        fs::rename(inside(from)?.join(name), inside(to)?.join(name))?;
    }
    Ok(())
}

fn remove(from: &Path, path: &Path) -> io::Result<()> {
    let folder = files::make_folder(from, path.parent().unwrap_or(Path::new("")))?;
    files::remove(&folder.join(path.file_name().unwrap_or_default()))
}

fn copy(from: &Path, to: &Path, path: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    let target = files::make_folder(to, path.parent().unwrap_or(Path::new("")))?
        .join(path.file_name().unwrap_or_default());
    let source = from.join(path);
    if let Ok(leads_to) = source.read_link() {
        return files::point(&target, &leads_to);
    }
    if source.is_dir() {
        return files::ensure_folder(&target);
    }
    if source.metadata()?.len() > 64 * text::MIB {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    files::remove(&target)?;
    fs::copy(source, target).map(drop)
}
