//! What an importer produces: the keys of `[jobs]` and `[hooks]` that it can set.

use indexmap::IndexMap;
use serde::Serialize;

use super::artifacts::Transfer;
use super::sources::Unreadable;
use crate::repo::paths;

/// For a script or a variable, with its values put in.
pub const LONGEST_SCRIPT: usize = 128 * 1024;

pub type Variables = IndexMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Job {
    /// The file that CI starts from.
    #[serde(skip)]
    pub file: String,
    /// Its name in that file, after the names of the jobs that call it.
    #[serde(skip)]
    pub id: Vec<String>,
    /// What tells it from the other entries of its matrix.
    #[serde(skip)]
    pub label: String,
    pub runner: &'static str,
    pub origin: String,
    pub description: Option<String>,
    pub left_to_ci: Option<String>,
    pub when: Option<String>,
    pub files: Vec<String>,
    #[serde(skip)]
    pub has_matrix: bool,
    pub only_if_checks: bool,
    pub suite: bool,
    pub advisory: bool,
    /// The ids of jobs in the same file. They become names once all jobs are known.
    #[serde(skip)]
    pub needs: Vec<Vec<String>>,
    /// Those among them whose artifacts it gets.
    #[serde(skip)]
    pub receives: Vec<Vec<String>>,
    pub toolchain: Variables,
    pub services: Vec<Service>,
    pub env: Variables,
    #[serde(skip)]
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Service {
    pub image: String,
    pub port: Option<u16>,
    pub host: Option<String>,
    pub env: Variables,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Step {
    pub name: Option<String>,
    pub origin: String,
    pub left_to_ci: Option<String>,
    pub when: Option<String>,
    pub always: bool,
    pub advisory: bool,
    /// A later step reads its results, and so may fail the job for it.
    #[serde(skip)]
    pub is_read_later: bool,
    #[serde(skip)]
    pub transfer: Option<Transfer>,
    pub new_only: bool,
    pub retries: Option<u32>,
    pub timeout: Option<String>,
    pub packages: Vec<String>,
    pub shell: Vec<String>,
    pub dir: Option<String>,
    pub env: Variables,
    pub run: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Hook {
    #[serde(skip)]
    pub name: String,
    pub origin: String,
    pub left_to_ci: Option<String>,
    pub run: Option<String>,
    pub dir: Option<String>,
    pub env: Variables,
    pub packages: Vec<String>,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    pub types: Vec<String>,
    pub types_or: Vec<String>,
    pub exclude_types: Vec<String>,
    pub always: bool,
    pub in_ci: bool,
}

impl Job {
    pub fn unread(problem: Unreadable) -> Self {
        Self {
            runner: "unread",
            origin: problem.origin(),
            id: vec![problem.file.trim_start_matches(".github/workflows/").to_owned()],
            file: problem.file,
            left_to_ci: Some(problem.reason),
            ..Self::default()
        }
    }

    /// Notes a part of the job that gate cannot reproduce.
    pub fn gap(&mut self, name: &str, problem: Unreadable) {
        let (name, origin) = (Some(name.to_owned()), problem.origin());
        self.steps.push(Step { name, origin, left_to_ci: Some(problem.reason), ..Step::default() });
    }

    /// An upload or a download has no command until it is connected.
    pub fn drop_unused_transfers(&mut self) {
        self.steps.retain(|step| step.run.is_some() || step.left_to_ci.is_some());
    }

    pub fn unread_keys(&mut self, keys: &[Unreadable]) {
        for key in keys {
            self.gap("unread key", key.clone());
        }
    }
}

impl Step {
    pub fn will_run(&self) -> bool {
        self.run.is_some() && self.left_to_ci.is_none()
    }
}

impl Hook {
    pub fn unread(problem: Unreadable) -> Self {
        let name = paths::name(&problem.file).to_owned();
        Self {
            name,
            origin: problem.origin(),
            left_to_ci: Some(problem.reason),
            always: true,
            ..Self::default()
        }
    }
}

/// A template that gives exactly this text.
pub fn verbatim(text: &str) -> String {
    if !crate::expr::is_template(text) {
        return text.to_owned();
    }
    // The block is broken where its text would end it, or would read as GitHub's own syntax.
    let text =
        text.replace("endraw", "end{% endraw %}{% raw %}raw").replace("${{", "${% endraw %}{% raw %}{{");
    format!("{{% raw %}}{text}{{% endraw %}}")
}

/// The same, for text that a `{{ value }}` follows or precedes.
pub fn fragment(text: &str) -> String {
    let is_plain = crate::expr::is_template(text) || !text.contains("{#") && !text.ends_with(['{', '$']);
    if is_plain { verbatim(text) } else { format!("{{% raw %}}{text}{{% endraw %}}") }
}
