//! Picks the installed versions of Python, Node and the like that a job or a folder asks for.

use std::collections::HashMap;
use std::path::PathBuf;

use indexmap::{IndexMap, IndexSet};

use crate::repo::Repo;
use crate::sandbox::toolchain::{self, Prefer};

#[derive(Clone, Debug, Default)]
pub struct Picked {
    /// Folders to put before PATH.
    pub bins: Vec<PathBuf>,
    pub python: Option<PathBuf>,
}

pub struct Toolchains<'a> {
    repo: &'a Repo,
    /// By folder: what the repository's version files ask for, as tool, version and origin.
    files: HashMap<String, Vec<(String, String, String)>>,
    /// A line for each version that another had to stand in for.
    pub notes: IndexSet<String>,
    /// Those versions, each with its tool.
    pub missing: IndexSet<(String, String)>,
}

impl<'a> Toolchains<'a> {
    pub fn new(repo: &'a Repo) -> Self {
        Self { repo, files: HashMap::new(), notes: IndexSet::new(), missing: IndexSet::new() }
    }

    /// A job that names no Python gets an installed one that its project allows, since uv would download one in CI.
    pub fn for_job(&mut self, folder: &str, asked: &IndexMap<String, String>, origin: &str) -> Picked {
        let mut picked = self.pick(folder, asked, origin, Prefer::Newest);
        if picked.python.is_none()
            && let Some(range) = toolchain::required_python(self.repo, folder)
        {
            let found = toolchain::pick("python", &range, "pyproject.toml", Prefer::Own);
            picked.bins.extend(found.bin);
            picked.python = found.program;
        }
        picked
    }

    /// For a step that uses the packages which the user has installed.
    pub fn for_folder(&mut self, folder: &str, asked: &IndexMap<String, String>, origin: &str) -> Picked {
        self.pick(folder, asked, origin, Prefer::Own)
    }

    /// What a job asks for at `origin` wins over the version files.
    fn pick(
        &mut self,
        folder: &str,
        asked: &IndexMap<String, String>,
        origin: &str,
        prefer: Prefer,
    ) -> Picked {
        let of_files = self.files.entry(folder.to_owned()).or_insert_with(|| {
            let wanted = toolchain::wanted(self.repo, folder).into_iter();
            wanted.map(|wanted| (wanted.tool, wanted.version, wanted.origin)).collect()
        });
        let mut wanted: Vec<_> =
            of_files.iter().filter(|(tool, ..)| !asked.contains_key(tool)).cloned().collect();
        let origin = if origin.is_empty() { "the job" } else { origin };
        for (tool, version) in asked {
            // A job often takes its version from such a file, which is then the place to change it.
            let alike =
                of_files.iter().find(|(its_tool, its_version, _)| its_tool == tool && its_version == version);
            wanted.push(alike.cloned().unwrap_or_else(|| (tool.clone(), version.clone(), origin.to_owned())));
        }

        let mut picked = Picked::default();
        for (tool, version, origin) in wanted {
            let found = toolchain::pick(&tool, &version, &origin, prefer);
            picked.bins.extend(found.bin);
            if tool == "python" {
                picked.python = found.program;
            }
            if let Some(note) = found.note
                && self.missing.insert((tool, version))
            {
                self.notes.insert(note);
            }
        }
        picked
    }
}
