//! The tree that a command is about, and the pipeline that holds for it.

use std::path::Path;
use std::sync::Arc;

use crate::pipeline::{Diagnostics, Loaded};
use crate::plan::Request;
use crate::record::ScopeKind;
use crate::repo::{Repo, paths};
use crate::sandbox::{Tree, Workspace};

pub struct Subject {
    pub repo: Arc<Repo>,
    pub loaded: Loaded,
    /// Where the working tree is not what is judged.
    pub checkout: Option<Workspace>,
}

/// The tree that the flags name, if they name one.
fn asked_for(home: &Repo, request: &mut Request) -> Result<Option<Tree>, Diagnostics> {
    let Some(name) = &request.commit else {
        return Ok(request
            .scope
            .map(|scope| if scope == ScopeKind::Staged { Tree::Index } else { Tree::Working }));
    };
    if request.scope == Some(ScopeKind::Staged) {
        return Err("a commit has nothing staged; leave out `--commit` or `--scope staged`"
            .to_owned()
            .into());
    }
    let id =
        home.commit_named(name)?.ok_or_else(|| format!("`{name}` is not a commit in this repository"))?;
    request.commit = Some(id.clone());
    Ok(Some(Tree::Commit(id)))
}

/// Whether the pipeline is one that git does not hold, and so the same for every tree.
fn is_untracked(home: &Repo, pipeline: &str) -> Result<bool, Diagnostics> {
    let named = std::path::absolute(pipeline).unwrap_or_default();
    let named = paths::join("", &named.strip_prefix(&home.root).unwrap_or(Path::new("")).to_string_lossy());
    let files =
        [named, format!(".gate/{pipeline}"), format!(".gate/{pipeline}.toml"), ".gate/stack.toml".into()];
    let tracked = &home.status()?.tracked;
    Ok(files.iter().any(|file| home.root.join(file).is_file() && !tracked.contains(file)))
}

impl Subject {
    /// A working tree that is just what was asked for is judged in place.
    pub fn open(home: Arc<Repo>, request: &mut Request) -> Result<Self, Diagnostics> {
        let (tree, loaded) = Self::tree(&home, request)?;
        if tree != Tree::Working && !tree.is_checked_out(&home)? {
            return Self::apart(&home, &tree, request);
        }
        let loaded = loaded.map_or_else(|| request.load(&home), Ok)?;
        Ok(Self { repo: home, loaded, checkout: None })
    }

    /// With the working tree's pipeline, if that had to be read to tell.
    pub fn tree(home: &Repo, request: &mut Request) -> Result<(Tree, Option<Loaded>), Diagnostics> {
        if let Some(tree) = asked_for(home, request)? {
            return Ok((tree, None));
        }
        let loaded = request.load(home)?;
        let tree = if loaded.pipeline.scope == ScopeKind::Staged { Tree::Index } else { Tree::Working };
        Ok((tree, Some(loaded)))
    }

    /// In a workspace.
    pub fn apart(home: &Arc<Repo>, tree: &Tree, request: &mut Request) -> Result<Self, Diagnostics> {
        // In the workspace of a commit, `HEAD` is that commit.
        if let (Tree::Commit(_), Some(base)) = (tree, &mut request.base)
            && (base.contains("HEAD") || base.contains('@'))
        {
            *base = home.commit_named(base)?.unwrap_or(base.clone());
        }
        let mut workspace = Workspace::for_run(home, tree)?;
        let is_elsewhere =
            request.measures_base || request.policy_from.is_some() || is_untracked(home, &request.pipeline)?;
        let holder = if is_elsewhere { home.clone() } else { workspace.repo() };
        let loaded = request.load(&holder)?;
        workspace.furnish_for_tools(None, &loaded.pipeline.checkout)?;
        let repo = workspace.repo();
        repo.look_ahead();
        Ok(Self { repo, loaded, checkout: Some(workspace) })
    }
}
