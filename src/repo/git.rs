//! Calls to the git command, with every setting pinned that could change an answer.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use super::error::RepoError;
use super::paths::is_gates_own;
use crate::os;

/// Set by git for its hooks. gate's own calls honour them; steps and submodules must not.
pub const HOOK_VARIABLES: &[&str] = &[
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_PREFIX",
    "GIT_IMPLICIT_WORK_TREE",
];

const PINNED: &[&str] =
    &["core.fsmonitor=false", "core.untrackedCache=false", "core.checkStat=default", "core.trustctime=true"];

#[derive(Clone, Debug)]
pub struct Git {
    folder: PathBuf,
    /// The hook variables to use, with absolute paths so that they hold in any folder.
    variables: Vec<(&'static str, OsString)>,
    /// Whether the user's own settings hold, as they must for what is committed in their name.
    as_user: bool,
    /// Further settings, as `NAME=VALUE`.
    settings: Vec<String>,
    /// In a workspace, the files that git is told not to look at are known to be unedited.
    pub(super) is_workspace: bool,
}

impl Git {
    /// The repository around `folder`, if there is one, as the environment names it.
    pub fn discover(folder: &Path) -> Result<Option<Self>, RepoError> {
        let given =
            |name: &&'static str| Some((*name, folder.join(std::env::var_os(name)?).into_os_string()));
        let mut variables: Vec<_> = HOOK_VARIABLES[..5].iter().filter_map(given).collect();
        let has = |name: &str| variables.iter().any(|(set, _)| *set == name);
        let top = folder.ancestors().find(|above| above.join(".git").exists());
        if !has("GIT_DIR") && !has("GIT_WORK_TREE") {
            let ceilings = std::env::var_os("GIT_CEILING_DIRECTORIES").unwrap_or_default();
            let fenced = |top: &&Path| {
                std::env::split_paths(&ceilings).any(|ceiling| {
                    ceiling.starts_with(top) && folder.starts_with(&ceiling) && folder != ceiling
                })
            };
            return Ok(top.filter(|top| !fenced(top)).map(|top| Self { variables, ..Self::at(top) }));
        }
        // With GIT_DIR alone, git takes the current folder for the top, which is wrong after `cd` or `-C`.
        if let (Some(top), false) = (top, has("GIT_WORK_TREE")) {
            variables.push(("GIT_WORK_TREE", top.into()));
        }
        let git = Self { variables, ..Self::at(folder) };
        let top = git.text(&["rev-parse", "--show-toplevel"])?;
        Ok(Some(Self { folder: top.into(), ..git }))
    }

    pub fn top(&self) -> &Path {
        &self.folder
    }

    /// The repository of a submodule.
    pub fn inner(&self, path: &str) -> Option<Self> {
        let folder = self.folder.join(path);
        folder.join(".git").exists().then(|| Self { is_workspace: self.is_workspace, ..Self::at(&folder) })
    }

    /// The repository whose top is this folder, whatever the environment says.
    pub fn at(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            variables: Vec::new(),
            as_user: false,
            settings: Vec::new(),
            is_workspace: false,
        }
    }

    /// A repository with a working tree of gate's choosing. No setting can lead it to another.
    pub fn of_workspace(git_folder: &Path, tree: &Path) -> Self {
        let tree: PathBuf = tree.components().collect();
        let variables = vec![("GIT_DIR", git_folder.into()), ("GIT_WORK_TREE", tree.clone().into())];
        Self { variables, is_workspace: true, ..Self::at(&tree) }
    }

    pub fn with_settings(&self, settings: &[&str]) -> Self {
        let mut git = self.clone();
        git.settings.extend(settings.iter().map(|setting| (*setting).to_owned()));
        git
    }

    pub fn without_hooks(&self) -> Self {
        self.with_settings(&[&format!("core.hooksPath={}", os::NULL_FILE)])
    }

    /// `git commit FILE` commits from an index made for the purpose, and keeps another for afterwards.
    pub fn indexes_of_commit(&self) -> Vec<Self> {
        let index = self
            .variables
            .iter()
            .rfind(|(name, _)| *name == "GIT_INDEX_FILE")
            .map(|(_, path)| Path::new(path));
        let is_passing = |index: &&Path| {
            index.file_name().is_some_and(|name| name.to_string_lossy().starts_with("next-index-"))
        };
        let lasting = index
            .filter(is_passing)
            .map(|index| index.with_file_name("index.lock"))
            .filter(|path| path.exists());
        [self.clone()].into_iter().chain(lasting.map(|path| self.with_index(&path))).collect()
    }

    pub fn as_user(&self) -> Self {
        Self { as_user: true, ..self.clone() }
    }

    /// The same repository with another index.
    pub fn with_index(&self, index: &Path) -> Self {
        self.with_variable("GIT_INDEX_FILE", index)
    }

    pub fn with_variable(&self, name: &'static str, value: impl Into<OsString>) -> Self {
        let mut git = self.clone();
        git.variables.push((name, value.into()));
        git
    }

    fn output(&self, args: &[&str], input: &[u8]) -> Result<Output, RepoError> {
        let mut command = Command::new("git");
        if !self.as_user {
            command.args(PINNED.iter().flat_map(|setting| ["-c", setting]));
            command.args(["-c", &format!("core.excludesFile={}", os::NULL_FILE)]);
        }
        command.args(self.settings.iter().flat_map(|setting| ["-c", setting]));
        command.current_dir(&self.folder).args(args);
        for name in HOOK_VARIABLES {
            command.env_remove(name);
        }
        command.envs(self.variables.iter().cloned()).env("GIT_OPTIONAL_LOCKS", "0").env("LC_ALL", "C");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let cannot_run = |error: std::io::Error| RepoError::Git(args[0].to_owned(), error.to_string());
        let mut child = command.spawn().map_err(cannot_run)?;
        let stdin = child.stdin.take().filter(|_| !input.is_empty());
        std::thread::scope(|threads| {
            if let Some(mut stdin) = stdin {
                // If git stops reading, its exit status says why.
                threads.spawn(move || stdin.write_all(input).ok());
            }
            child.wait_with_output().map_err(cannot_run)
        })
    }

    fn failure(args: &[&str], output: &Output) -> RepoError {
        let said = String::from_utf8_lossy(&output.stderr).split_whitespace().collect::<Vec<_>>().join(" ");
        RepoError::Git(args[0].to_owned(), if said.is_empty() { output.status.to_string() } else { said })
    }

    pub fn bytes(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>, RepoError> {
        let output = self.output(args, input)?;
        if output.status.success() { Ok(output.stdout) } else { Err(Self::failure(args, &output)) }
    }

    pub fn text(&self, args: &[&str]) -> Result<String, RepoError> {
        Ok(String::from_utf8_lossy(&self.bytes(args, &[])?).trim_end_matches('\n').to_owned())
    }

    /// The fields of a command run with `-z`.
    pub fn fields(&self, args: &[&str]) -> Result<Vec<String>, RepoError> {
        Ok(String::from_utf8_lossy(&self.bytes(args, &[])?)
            .split_terminator('\0')
            .map(str::to_owned)
            .collect())
    }

    /// The files that `ls-files` names with these flags, here and in each submodule. Some may be gone.
    pub fn listing(&self, flags: &[&str]) -> Result<Vec<String>, RepoError> {
        let mut files = self.fields(&[&["ls-files", "-z"], flags].concat())?;
        // A folder here is a repository of its own that nobody added.
        files.retain(|file| !file.ends_with('/') && (flags.is_empty() || !is_gates_own(file)));
        let staged = if self.folder.join(".gitmodules").exists() {
            self.fields(&["ls-files", "-z", "--stage"])?
        } else {
            Vec::new()
        };
        for folder in
            staged.iter().filter_map(|entry| Some(entry.strip_prefix("160000 ")?.split_once('\t')?.1))
        {
            files.retain(|file| file != folder);
            files.extend(
                self.inner(folder)
                    .map_or(Ok(Vec::new()), |inner| inner.listing(flags))?
                    .iter()
                    .map(|file| format!("{folder}/{file}")),
            );
        }
        Ok(files)
    }

    /// For commands whose exit code 1 means "no".
    pub fn ask(&self, args: &[&str]) -> Result<Option<String>, RepoError> {
        let output = self.output(args, &[])?;
        match output.status.code() {
            Some(0) => Ok(Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())),
            Some(1) => Ok(None),
            _ => Err(Self::failure(args, &output)),
        }
    }

    pub fn commit(&self, name: &str) -> Result<Option<String>, RepoError> {
        self.ask(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")])
    }

    /// The content of each path in a commit, where it is a file there.
    pub fn blobs(&self, commit: &str, paths: &[String]) -> Result<Vec<Option<Vec<u8>>>, RepoError> {
        // Objects are asked for by id, since a name may hold a newline.
        let listing = self.fields(&["ls-tree", "-r", "-z", "--full-tree", commit])?;
        let ids: std::collections::HashMap<&str, &str> = listing
            .iter()
            .filter_map(|entry| entry.split_once('\t'))
            .filter_map(|(facts, path)| Some((path, facts.split_once(" blob ")?.1)))
            .collect();
        let wanted: String =
            paths.iter().filter_map(|path| ids.get(path.as_str())).map(|id| format!("{id}\n")).collect();
        let reply = self.bytes(&["cat-file", "--batch=%(objectsize)"], wanted.as_bytes())?;
        let mut rest = reply.as_slice();
        let mut next = || {
            let header = rest.iter().position(|byte| *byte == b'\n')?;
            let size: usize = std::str::from_utf8(&rest[..header]).ok()?.parse().ok()?;
            let content = rest.get(header + 1..header + 1 + size)?.to_vec();
            rest = rest.get(header + size + 2..)?;
            Some(content)
        };
        Ok(paths.iter().map(|path| ids.get(path.as_str()).and_then(|_| next())).collect())
    }
}
