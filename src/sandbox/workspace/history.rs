//! A workspace's own git repository, which borrows the user's objects and shares nothing else.
//!
//! gate builds it where no command can write, and only ever runs git on that. The tree's `.git` is a fresh copy each time.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::{Tree, fault};
use crate::record::run_files::copy_all;
use crate::repo::{Git, RepoError, files, paths, plain_name};
use crate::{os, text};

/// The user's settings that say how git reads the files.
const FILE_SETTINGS: &str = r"core\.(autocrlf|eol|filemode|symlinks|ignorecase|precomposeunicode)";
/// And those that a team's own steps, and gate itself, may ask for.
const IDENTITY_SETTINGS: &str = r"user\.(name|email)|remote\..*\.url";
const ORIGIN: &str = "remote.origin.url";
const IDENTITY: [(&str, &str); 2] = [("user.name", "gate"), ("user.email", "gate@localhost")];
/// Names what the index was built from, then the commit at HEAD.
const BUILT: &str = "gate-built";
/// The paths at which git is told not to look.
const SKIPPED: &str = "gate-skipped";

/// What git shows in the workspace.
#[derive(Clone, Copy)]
pub enum View<'a> {
    /// What it shows in the user's repository, with every uncommitted edit staged.
    AsUser,
    /// What it shows in CI: a clean tree on `branch`, the tags and the base.
    AsCi { branch: Option<&'a str>, base: Option<(&'a [String], &'a str)> },
}

pub struct History {
    /// A submodule's, or empty.
    pub folder: String,
    /// The tree or commit that the files come from. For the working tree this is HEAD.
    pub content: Option<String>,
    head: Option<String>,
    source: Git,
    /// The source's git folder.
    common: PathBuf,
    object_format: String,
    own: PathBuf,
}

/// How the tree differs from the history's `content`.
#[derive(Default, Debug)]
pub struct Edits {
    pub present: Vec<String>,
    pub removed: Vec<String>,
    /// Each submodule's folder and commit.
    pub submodules: Vec<(String, String)>,
}

fn nul_separated(names: &[String]) -> Vec<u8> {
    names.iter().flat_map(|name| name.bytes().chain([0])).collect()
}

/// A store of objects, and all that it borrows from.
fn object_stores(first: PathBuf) -> Vec<PathBuf> {
    let mut stores = vec![first];
    let mut next = 0;
    while let Some(store) = stores.get(next).cloned() {
        for line in fs::read_to_string(store.join("info/alternates")).unwrap_or_default().lines() {
            if let Ok(borrowed) = store.join(line).canonicalize()
                && !stores.contains(&borrowed)
            {
                stores.push(borrowed);
            }
        }
        next += 1;
    }
    stores
}

fn quoted(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

fn config_entry(key: &str, value: &str) -> String {
    let (section, name) = key.rsplit_once('.').unwrap_or_default();
    let header = match section.split_once('.') {
        Some((section, subsection)) => format!("{section} {}", quoted(subsection)),
        None => section.to_owned(),
    };
    format!("[{header}]\n\t{name} = {}\n", quoted(value))
}

/// Tools read the repository's name from `origin`. As in CI's checkout it is an HTTPS address with no credentials, so that ssh
/// and its keys are not used. A folder of this machine gets a host that does not exist. Nothing can be pushed to it.
fn origin_as_in_ci(url: &str) -> String {
    let name = plain_name(url);
    let is_folder = name.starts_with(['/', '.']) || !url.contains(':');
    let name = if is_folder { format!("origin.invalid/{}", paths::name(&name)) } else { name };
    config_entry(ORIGIN, &format!("https://{name}"))
        + &config_entry("remote.origin.pushurl", "/dev/null/no-push")
}

/// The branch that a base such as `origin/main` stands for. `HEAD~2` or a commit's id stands for none.
fn branch_of(base: &str) -> Option<&str> {
    let mut name = base;
    for prefix in ["refs/heads/", "refs/remotes/", "origin/"] {
        name = name.strip_prefix(prefix).unwrap_or(name);
    }
    let is_name = text::re!(r"^\w[\w+-]*([./][\w+-]+)*$").is_match(name);
    (is_name && !text::re!(r"^(HEAD|[0-9a-f]{40,})$").is_match(name)).then_some(name)
}

/// A line of an ignore file that matches just this path.
fn ignore_line(path: &Path) -> String {
    let escaped = text::re!(r"[\\*?\[ ]").replace_all(&path.to_string_lossy(), r"\$0").replace('\n', "?");
    format!("/{escaped}\n")
}

impl History {
    pub fn read(source: &Git, folder: &str, tree: &Tree, state: &Path) -> Result<Self, RepoError> {
        let asked = ["rev-parse", "--show-object-format", "--git-common-dir", "--git-path", "index"];
        let answer = source.text(&[&asked[..], &["--revs-only", "HEAD"]].concat())?;
        let lines: Vec<&str> = answer.lines().collect();
        let [object_format, common, index, head @ ..] = lines.as_slice() else {
            return Err(RepoError::Git("rev-parse".into(), format!("it answered {answer:?}")));
        };
        let head = match tree {
            Tree::Commit(id) => Some(id.clone()),
            Tree::Working | Tree::Index => head.first().map(|id| (*id).to_owned()),
        };
        let mut history = Self {
            folder: folder.to_owned(),
            content: head.clone(),
            head,
            source: source.clone(),
            common: source.top().join(common),
            object_format: (*object_format).to_owned(),
            own: state.join(format!("git-{}", &text::digest([folder])[..12])),
        };
        history.borrow_objects().map_err(fault)?;
        if *tree == Tree::Index {
            history.content = Some(history.tree_of_index(&source.top().join(index))?);
        }
        Ok(history)
    }

    fn objects(&self) -> PathBuf {
        self.own.join("objects")
    }

    fn borrow_objects(&self) -> io::Result<()> {
        let theirs = self.common.join("objects").canonicalize()?;
        // The workspace is locked, so this is a killed run's.
        files::remove(&self.own.join("index.lock"))?;
        self.drop_old_objects()?;
        files::make_folder(self.own.parent().unwrap_or(&self.own), self.own.file_name().unwrap_or_default())?;
        files::write(&self.own, "objects/info/alternates", theirs.as_os_str().as_encoded_bytes())
    }

    /// Every edit that was ever judged leaves objects. They are spread evenly over 256 folders.
    fn drop_old_objects(&self) -> io::Result<()> {
        let in_one_folder = fs::read_dir(self.objects().join("17")).map_or(0, Iterator::count);
        if in_one_folder > 16 { files::remove(&self.own) } else { Ok(()) }
    }

    /// The folders that the tree's `.git` reads its objects from.
    pub fn borrowed(&self) -> Vec<PathBuf> {
        object_stores(self.objects())
    }

    /// Another repository, set to write no object, shared index or hook's output of its own.
    pub fn with_objects(&self, git: &Git) -> Git {
        let git = git.with_variable("GIT_OBJECT_DIRECTORY", self.objects());
        git.without_hooks().with_settings(&["core.splitIndex=false"])
    }

    /// git updates an index that it makes a tree of, so it is given a copy.
    fn tree_of_index(&self, index: &Path) -> Result<String, RepoError> {
        let copy = self.own.join("staged");
        files::remove(&copy.with_extension("lock")).and_then(|()| files::remove(&copy)).map_err(fault)?;
        if index.exists() {
            fs::copy(index, &copy).map_err(fault)?;
        }
        let error =
            match self.with_objects(&self.source).with_index(&copy).text(&["write-tree", "--missing-ok"]) {
                Ok(tree) => return Ok(tree),
                Err(error) => error,
            };
        let unmerged = self.source.fields(&["diff-files", "-z", "--name-only", "--diff-filter=U"])?;
        if unmerged.is_empty() {
            return Err(error);
        }
        let files = text::some_of(&unmerged);
        Err(RepoError::Files(format!(
            "the index has conflicts in {files}; resolve them and `git add` the files"
        )))
    }

    /// The repository as gate built it, for the workspace's tree at `root`.
    pub fn git(&self, root: &Path) -> Git {
        Git::of_workspace(&self.own, &root.join(&self.folder))
    }

    /// Builds the repository for the files that the tree now holds, and gives the commit at its HEAD.
    pub fn build(
        &self,
        root: &Path,
        view: View,
        edits: &Edits,
        has_changed: bool,
    ) -> Result<Option<String>, RepoError> {
        let (config, refs) = rayon::join(|| self.config(view), || self.refs(view));
        let config = config?;
        self.lay_out(&config).map_err(fault)?;

        let wanted = text::digest([format!("{:?}", (&self.content, &self.head, edits, config)).as_str()]);
        let built = fs::read_to_string(self.own.join(BUILT)).unwrap_or_default();
        let head = match built.strip_prefix(&wanted) {
            Some(head) if !has_changed => Some(head.to_owned()).filter(|head| !head.is_empty()),
            _ => {
                files::remove(&self.own.join(BUILT)).map_err(fault)?;
                let head = self.build_index(root, view, edits)?;
                fs::write(self.own.join(BUILT), wanted + head.as_deref().unwrap_or_default())
                    .map_err(fault)?;
                head
            }
        };
        self.write_refs(refs?, view, head.as_deref()).map_err(fault)?;
        Ok(head)
    }

    fn config(&self, view: View) -> Result<String, RepoError> {
        let mut config = config_entry("core.repositoryformatversion", "0");
        if self.object_format != "sha1" {
            config = config_entry("core.repositoryformatversion", "1");
            config += &config_entry("extensions.objectformat", &self.object_format);
        }
        // The index is copied by itself, and a background job must not outlive its step.
        for (key, value) in [("core.splitIndex", "false"), ("gc.auto", "0")].into_iter().chain(IDENTITY) {
            config += &config_entry(key, value);
        }
        let pattern = match view {
            View::AsUser => format!("^({FILE_SETTINGS}|{IDENTITY_SETTINGS})$"),
            View::AsCi { .. } => format!("^({FILE_SETTINGS}|{ORIGIN})$"),
        };
        let found = self.source.ask(&["config", "-z", "--get-regexp", &pattern])?.unwrap_or_default();
        for entry in found.split_terminator('\0') {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            config += &match view {
                View::AsCi { .. } if key == ORIGIN => origin_as_in_ci(value),
                _ => config_entry(key, value),
            };
        }
        Ok(config)
    }

    /// Each ref's name, and what its file would hold.
    fn refs(&self, view: View) -> Result<BTreeMap<String, String>, RepoError> {
        let format = "--format=%(refname) %(if)%(symref)%(then)ref: %(symref)%(else)%(objectname)%(end)";
        let kinds = if matches!(view, View::AsUser) { "refs" } else { "refs/tags" };
        let mut refs = BTreeMap::new();
        for line in self.source.text(&["for-each-ref", format, kinds])?.lines() {
            if let Some((name, value)) = line.split_once(' ') {
                refs.insert(name.to_owned(), value.to_owned());
            }
        }
        if let View::AsCi { base: Some((names, commit)), .. } = view {
            for branch in names.iter().filter_map(|name| branch_of(name)) {
                refs.insert(format!("refs/heads/{branch}"), commit.to_owned());
                refs.insert(format!("refs/remotes/origin/{branch}"), commit.to_owned());
            }
        }
        Ok(refs)
    }

    fn lay_out(&self, config: &str) -> io::Result<()> {
        files::remove(&self.own.join("refs"))?;
        files::make_folder(&self.own, "refs")?;
        replace(&self.own, "config", config.as_bytes())?;
        if !self.own.join("HEAD").exists() {
            replace(&self.own, "HEAD", b"ref: refs/heads/main\n")?;
        }
        for name in ["shallow", "info/attributes"] {
            match fs::read(self.common.join(name)) {
                Ok(content) => replace(&self.own, name, &content)?,
                Err(_) => files::remove(&self.own.join(name))?,
            }
        }
        Ok(())
    }

    fn write_refs(
        &self,
        mut refs: BTreeMap<String, String>,
        view: View,
        head: Option<&str>,
    ) -> io::Result<()> {
        let head = match (view, head) {
            (View::AsCi { branch: Some(branch), .. }, Some(commit)) => {
                refs.insert(format!("refs/heads/{branch}"), commit.to_owned());
                format!("ref: refs/heads/{branch}")
            }
            (_, Some(commit)) => commit.to_owned(),
            (_, None) => "ref: refs/heads/gate-unborn".to_owned(),
        };
        replace(&self.own, "HEAD", format!("{head}\n").as_bytes())?;
        let mut packed = String::new();
        for (name, value) in refs {
            if value.starts_with("ref: ") {
                files::write(&self.own, &name, format!("{value}\n").as_bytes())?;
            } else {
                packed += &format!("{value} {name}\n");
            }
        }
        replace(&self.own, "packed-refs", packed.as_bytes())
    }

    fn build_index(&self, root: &Path, view: View, edits: &Edits) -> Result<Option<String>, RepoError> {
        // Without the user's global settings no filter runs, so the index describes the files as they are.
        let git = self.git(root).without_hooks().with_variable("GIT_CONFIG_GLOBAL", os::NULL_FILE);
        let git = git.with_variable("GIT_CONFIG_NOSYSTEM", "1");
        let update = |flags: &[&str], names: &[u8]| match names {
            [] => Ok(()),
            _ => git.bytes(&[&["update-index"], flags, &["-z", "--stdin"]].concat(), names).map(drop),
        };
        let skipped_file = self.own.join(SKIPPED);
        if update(&["--no-skip-worktree"], &fs::read(&skipped_file).unwrap_or_default()).is_err() {
            files::remove(&self.own.join("index")).map_err(fault)?;
        }
        match &self.content {
            Some(content) => git.text(&["read-tree", "--reset", content])?,
            None => git.text(&["read-tree", "--empty"])?,
        };
        update(&["--force-remove"], &nul_separated(&edits.removed))?;
        update(&["--add", "--replace"], &nul_separated(&edits.present))?;
        for (folder, commit) in &edits.submodules {
            git.text(&["update-index", "--add", "--replace", "--cacheinfo", "160000", commit, folder])?;
        }
        git.ask(&["update-index", "-q", "--ignore-submodules", "--refresh"])?;

        // What still differs was decrypted by a filter, or lies outside a sparse checkout. Neither is an edit.
        let skipped = git.bytes(&["diff-files", "-z", "--name-only", "--ignore-submodules"], &[])?;
        replace(&self.own, SKIPPED, &skipped).map_err(fault)?;
        update(&["--skip-worktree"], &skipped)?;
        match view {
            View::AsUser => Ok(self.head.clone()),
            View::AsCi { .. } => self.commit_edits(&git).map(Some),
        }
    }

    /// The commit takes its parent's date, so that the same edits give the same commit.
    fn commit_edits(&self, git: &Git) -> Result<String, RepoError> {
        let tree = git.text(&["write-tree", "--missing-ok"])?;
        let mut commit = format!("tree {tree}\n");
        let mut date = jiff::Timestamp::now().as_second().to_string();
        if let Some(head) = &self.head {
            let parent = git.text(&["log", "-1", "--format=%T %ct", head, "--"])?;
            let (its_tree, its_date) = parent.split_once(' ').unwrap_or_default();
            if its_tree == tree {
                return Ok(head.clone());
            }
            commit += &format!("parent {head}\n");
            its_date.clone_into(&mut date);
        }
        let who = format!("{} <{}> {date} +0000", IDENTITY[0].1, IDENTITY[1].1);
        commit += &format!("author {who}\ncommitter {who}\n\nchore: uncommitted changes\n");
        let id = git.bytes(&["hash-object", "-w", "-t", "commit", "--stdin"], commit.as_bytes())?;
        Ok(String::from_utf8_lossy(&id).trim().to_owned())
    }

    /// Gives the tree its `.git`. `ignored` are paths from the workspace's root that git is not to list.
    pub fn publish(&self, root: &Path, ignored: &[PathBuf]) -> io::Result<()> {
        let mut exclude = fs::read_to_string(self.common.join("info/exclude")).unwrap_or_default() + "\n";
        for path in ignored {
            if let Ok(inner) = path.strip_prefix(&self.folder) {
                exclude += &ignore_line(inner);
            }
        }
        replace(&self.own, "info/exclude", exclude.as_bytes())?;

        let public = root.join(&self.folder).join(".git");
        files::remove(&public)?;
        fs::create_dir(&public)?;
        files::write(&public, "objects/info/alternates", self.objects().as_os_str().as_encoded_bytes())?;
        for name in ["HEAD", "config", "index", "packed-refs", "shallow", "info", "refs"] {
            copy_all(&self.own.join(name), &public.join(name))?;
        }
        for folder in ["refs/heads", "refs/tags", "hooks"] {
            files::make_folder(&public, folder)?;
        }
        Ok(())
    }
}

/// Writing over a file makes ext4 flush it, so one that holds the content is left alone and any other is removed first.
fn replace(folder: &Path, name: &str, content: &[u8]) -> io::Result<()> {
    if fs::read(folder.join(name)).is_ok_and(|now| now == content) {
        return Ok(());
    }
    files::remove(&folder.join(name))?;
    files::write(folder, name, content)
}
