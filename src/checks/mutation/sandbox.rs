//! One workspace in which files are edited, and which is put back after each run of tests.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use indexmap::IndexSet;

use super::probes::Probe;
use super::settings::Mutation;
use crate::host::Host;
use crate::os;
use crate::process::Launch;
use crate::repo::{Repo, files, paths};
use crate::sandbox::{Carrying, Packages, Reach, Tree, Workspace};
use crate::text::command_line;
use crate::unverified::Unverified;

macro_rules! helpers {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../../presets/tools/helpers/", $name)))),*] };
}

pub const HELPERS: &[(&str, &str)] = helpers![
    "gate_mutants.py",
    "gate_probe.py",
    "gate-channel.mjs",
    "gate-jest.mjs",
    "gate-vitest.mjs",
    "gate-vitest-worker.mjs"
];

/// Each folder is dated so long after 1970, so that one in which a file was made shows however coarse the clock is.
const UNTOUCHED: Duration = Duration::from_secs(1_000_000_000);

/// A file's path from the root, and other content for it.
pub type Edit = (String, String);

pub struct Sandbox<'a> {
    pub host: &'a Host,
    pub options: &'a Mutation,
    pub number: usize,
    pub tree: PathBuf,
    /// A folder beside the tree.
    pub own: PathBuf,
    launch: Launch,
    /// The entries of each folder, as they were at first.
    listings: Vec<(PathBuf, HashSet<PathBuf>)>,
    /// The ignored files that were copied in, each with its stamp.
    copied: HashMap<String, [i64; 4]>,
    began: State,
    pub workspace: Workspace,
}

/// What the tests must leave as it is.
struct State {
    references: Vec<String>,
    contents: Vec<Option<blake3::Hash>>,
}

fn state(host: &Host, tree: &Path) -> Result<State, Unverified> {
    let content = |file: &String| {
        Some(blake3::Hasher::new().update_reader(File::open(tree.join(file)).ok()?).ok()?.finalize())
    };
    let references = Repo::at(tree).references().unwrap_or_default();
    Ok(State { references, contents: host.repo.files()?.iter().map(content).collect() })
}

/// The lines that only one of two lists has.
pub fn differences(before: &[String], after: &[String]) -> Vec<String> {
    let all = after.iter().chain(before);
    all.filter(|line| !before.contains(line) || !after.contains(line)).cloned().collect()
}

fn entries(folder: &Path) -> std::io::Result<HashSet<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

fn mark_untouched(folder: &Path) -> std::io::Result<()> {
    File::open(folder)?.set_modified(SystemTime::UNIX_EPOCH + UNTOUCHED)
}

fn stamp(file: &Path) -> [i64; 4] {
    file.symlink_metadata().map(|facts| os::write_stamp(&facts)).unwrap_or_default()
}

/// Opens a workspace, and keeps a launch's commands within it.
fn confine(
    host: &Host,
    key: &str,
    carrying: &Carrying,
    launch: &mut Launch,
) -> Result<Workspace, Unverified> {
    let (packages, copy) = (Packages::CopyOfUsers, &host.sandbox.copy);
    let workspace = Workspace::for_sandbox(&host.repo, key, &Tree::Working, None, packages, copy, carrying)?;
    let sandbox = crate::sandbox::Sandbox::new(
        workspace,
        Reach {
            settings: &host.sandbox,
            programs: &[],
            redirects: Vec::new(),
            pass_env: &[],
            database_ports: None,
        },
    )?;
    let tool_folders: Vec<&str> = host.tool_folders.iter().map(String::as_str).collect();
    let mut path = sandbox.project_tools(&host.folder, &tool_folders);
    path.extend(sandbox.machine_tools(host.variable("PATH").unwrap_or_default().as_ref(), &host.repo));
    launch.env.push(("PATH".to_owned(), std::env::join_paths(path).map_err(|error| error.to_string())?));
    launch.isolation = Some(sandbox.isolation);
    Ok(sandbox.workspace)
}

impl<'a> Sandbox<'a> {
    pub fn new(host: &'a Host, options: &'a Mutation, number: usize) -> Result<Self, Unverified> {
        let mut carrying = host.carrying.clone();
        carrying.packages.extend(options.installed.iter().cloned());
        // An earlier run's build could hold one of its mutants.
        carrying.drops_caches = true;
        let key = format!("mutation {number}");
        let mut launch = host.launch.clone();
        let workspace = match options.sandbox {
            true => confine(host, &key, &carrying, &mut launch)?,
            false => Workspace::for_tools(&host.repo, &key, &Tree::Working, Some(&options.copy), &carrying)?,
        };
        let tree = workspace.root().to_owned();
        let listed = host.repo.files()?;
        let mut folders: IndexSet<&str> =
            listed.iter().flat_map(|file| paths::upwards(paths::parent(file))).collect();
        folders.retain(|folder| files::is_folder(&tree.join(folder)));
        let ignored = workspace.ignored_files().iter().map(|file| file.to_string_lossy().into_owned());
        let mut listings = Vec::new();
        for folder in folders.iter().map(|folder| tree.join(folder)) {
            mark_untouched(&folder)?;
            listings.push((folder.clone(), entries(&folder)?));
        }
        let mut sandbox = Self {
            began: state(host, &tree)?,
            copied: ignored.map(|file| (file.clone(), stamp(&tree.join(file)))).collect(),
            own: workspace.temp(),
            launch: Launch { dir: tree.join(&host.folder), ..launch },
            listings,
            host,
            options,
            number,
            tree,
            workspace,
        };
        sandbox.furnish()?;
        Ok(sandbox)
    }

    /// Writes the helpers, makes the links and sets the variables.
    fn furnish(&mut self) -> Result<(), Unverified> {
        let options = self.options;
        fs::create_dir_all(self.helpers())?;
        for (name, content) in HELPERS {
            fs::write(self.helpers().join(name), content)?;
        }
        for (link, target) in options.links.iter().filter(|(_, target)| Path::new(target).exists()) {
            fs::create_dir_all(self.own.join(paths::parent(link)))?;
            os::link(&self.own.join(link), Path::new(target))?;
        }
        let mut variables = options.declared_env.clone();
        variables.extend(options.env.iter().map(|(name, value)| (name.clone(), self.fill(value))));
        for (name, folders) in &options.prepend {
            let rest = variables.get(name).cloned().or_else(|| self.host.variable(name));
            let all: Vec<String> = [self.fill(folders)].into_iter().chain(rest).collect();
            variables.insert(name.clone(), all.join(":"));
        }
        self.launch.env.extend(variables.into_iter().map(|(name, value)| (name, value.into())));
        Ok(())
    }

    fn helpers(&self) -> PathBuf {
        self.own.join("helpers")
    }

    fn fill(&self, text: &str) -> String {
        text.replace("@own", &self.own.to_string_lossy())
            .replace("@helpers", &self.helpers().to_string_lossy())
            .replace("@project", &self.launch.dir.to_string_lossy())
    }

    pub fn shell(&self, command: &str) -> Launch {
        Launch { command: command.to_owned(), ..self.launch.clone() }
    }

    /// A word that stands for a test file is repeated for each.
    pub fn command(&self, written: &[String], tests: &[String]) -> Launch {
        let for_test = |word: &String, test: &String| {
            let path = paths::relative(&self.host.folder, test);
            self.fill(word)
                .replace("@file", &paths::argument(&path))
                .replace("@folder", paths::shown(paths::parent(&path)))
                .replace("@stem", paths::name(&path).split('.').next().unwrap_or_default())
        };
        let each = |word: &String| tests.iter().map(|test| for_test(word, test)).collect::<IndexSet<_>>();
        let command: Vec<String> = written.iter().flat_map(each).collect();
        self.shell(&command_line(&command.iter().map(String::as_str).collect::<Vec<_>>()))
    }

    pub fn paths_of(&self, edits: &[Edit]) -> Vec<String> {
        edits.iter().map(|(file, _)| self.tree.join(file).to_string_lossy().into_owned()).collect()
    }

    pub fn trail(&self) -> PathBuf {
        self.helpers().join("trail")
    }

    /// The probes that have run since this was last asked.
    pub fn take_trail(&self) -> Result<HashSet<Probe>, Unverified> {
        let noted = fs::read_to_string(self.trail()).unwrap_or_default();
        fs::write(self.trail(), "")?;
        Ok(noted.lines().filter_map(|line| line.parse().ok()).collect())
    }

    /// Does some work while files hold other content, and then removes what it left behind.
    pub fn with<T>(
        &mut self,
        edits: &[Edit],
        work: impl FnOnce(&Self) -> Result<T, Unverified>,
    ) -> Result<T, Unverified> {
        let mut originals = Vec::new();
        for (file, content) in edits {
            originals.push(fs::read(self.tree.join(file))?);
            fs::write(self.tree.join(file), content)?;
        }
        let done = work(self);
        for ((file, content), original) in edits.iter().zip(originals) {
            // If the tests wrote to the file, it stays as they left it and counts as drift.
            if fs::read(self.tree.join(file)).is_ok_and(|now| now == content.as_bytes()) {
                fs::write(self.tree.join(file), original)?;
            }
        }
        self.clear()?;
        done
    }

    /// What has been made in the tree, outside the folders that are kept.
    fn leftovers(&self) -> Vec<PathBuf> {
        let untouched = Some(SystemTime::UNIX_EPOCH + UNTOUCHED);
        let is_kept = |path: &PathBuf| self.options.keep.iter().any(|name| path.ends_with(name));
        let mut all = Vec::new();
        for (folder, at_first) in &self.listings {
            if folder.metadata().and_then(|facts| facts.modified()).ok() != untouched {
                let now = entries(folder).unwrap_or_default();
                all.extend(now.into_iter().filter(|path| !at_first.contains(path) && !is_kept(path)));
            }
        }
        all
    }

    /// Each file among the leftovers, with its stamp.
    pub fn made(&self) -> HashMap<PathBuf, [i64; 4]> {
        let walk = |top: PathBuf| ignore::WalkBuilder::new(top).standard_filters(false).build().flatten();
        let found = self.leftovers().into_iter().flat_map(walk).map(ignore::DirEntry::into_path);
        found.map(|path| (path.clone(), stamp(&path))).collect()
    }

    /// Removes the leftovers, and copies again the ignored files that have changed.
    pub fn clear(&mut self) -> Result<(), Unverified> {
        for path in self.leftovers() {
            let is_folder = path.symlink_metadata().is_ok_and(|facts| facts.is_dir());
            let removed = if is_folder { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
            if let Err(error) = removed
                && error.kind() != std::io::ErrorKind::NotFound
            {
                return Err(
                    format!("the tests left {}, which cannot be removed: {error}", path.display()).into()
                );
            }
        }
        for (file, known) in &mut self.copied {
            let copy = self.tree.join(file);
            if stamp(&copy) != *known {
                fs::remove_file(&copy).ok();
                fs::copy(self.host.repo.home.join(file), &copy)?;
                *known = stamp(&copy);
            }
        }
        Ok(())
    }

    /// How the workspace differs from what it was at first.
    pub fn drift(&self) -> Result<Vec<String>, Unverified> {
        let now = state(self.host, &self.tree)?;
        let mut drift = differences(&self.began.references, &now.references);
        for (at, file) in self.host.repo.files()?.iter().enumerate() {
            if now.contents[at] != self.began.contents[at] {
                drift.push(format!("{file} in a workspace"));
            }
        }
        Ok(drift)
    }
}

impl Drop for Sandbox<'_> {
    fn drop(&mut self) {
        match &self.launch.isolation {
            Some(isolation) => isolation.stop_all(),
            None => self.workspace.end_processes(),
        }
        // It may hold a whole build, of which the next run would use nothing.
        files::remove(&self.own).ok();
    }
}
