//! The checks that a repository declares, and what is left over.

mod agreement;
mod artifacts;
mod builds;
mod divided;
mod gaps;
mod hooks;
mod init;
mod lock_files;
mod outdated;
mod plain;
mod properties;
mod scripts;
mod setup;
mod unchecked;

use crate::support::{Repo, text};

/// A repository with these files, each of which starts with a line `--- PATH`.
pub fn with(files: &str) -> Repo {
    let repo = Repo::new();
    for file in files.split("\n--- ").skip(1) {
        let (path, content) = file.split_once('\n').unwrap_or((file, ""));
        repo.write(path, content.trim_end().to_owned() + "\n");
    }
    repo
}

/// A workflow for pull requests with one job, whose first step is at line 6.
pub fn workflow(commands: &[&str]) -> String {
    let steps: String = commands.iter().map(|command| format!("      - run: {command}\n")).collect();
    format!(
        "\n--- .github/workflows/ci.yml\non: pull_request\njobs:\n  ci:\n    runs-on: ubuntu-latest\n    steps:\n{steps}"
    )
}

pub const PYTHON: &str = "\n--- pyproject.toml\n--- a.py";

impl Repo {
    /// `ID <- ORIGIN: COMMAND` for each step that would run, without the flags that gate adds for its own reading.
    pub fn planned(&self, arguments: &str) -> Vec<String> {
        let plan = self.gate(&format!("plan {arguments} --format json")).json();
        let runs = |step: &&serde_json::Value| step["action"] == "run" && step["id"] != "conflict-markers";
        let own = regex::Regex::new(concat!(
            r" (--no-fix\S*|--force-exclude|--(output-)?format=\S+|--no-error-on\S+|--no-pretty|--show-\S+|-p gate_pytest|--maxfail=0",
            r"|--continue-on\S+|-o junit\S+|\S*OUT/\S+|--message-format=json|--run|--bail=0|--reporter=\w+|--no-fail-fast|--ignore-unknown)"
        ))
        .unwrap();
        let line = |step: &serde_json::Value| {
            let command = text(&step["command"]).split_whitespace().collect::<Vec<_>>().join(" ");
            let origin = step["origin"]
                .as_str()
                .map(|origin| format!(" <- {}", origin.trim_start_matches(".github/workflows/")));
            let advice = if step["advisory"].is_null() { "" } else { " (advises)" };
            format!(
                "{}{}: {}{advice}",
                text(&step["id"]),
                origin.unwrap_or_default(),
                own.replace_all(&command, "")
            )
        };
        plan["steps"].as_array().unwrap().iter().filter(runs).map(line).collect()
    }

    /// `WHAT <- ORIGIN: REASON` for each entry of `not_checked`.
    pub fn left(&self, arguments: &str) -> Vec<String> {
        let plan = self.gate(&format!("plan {arguments} --format json")).json();
        let line = |entry: &serde_json::Value| {
            let origin = text(&entry["origin"]).replace(".github/workflows/", "");
            format!("{} <- {origin}: {}", text(&entry["what"]), text(&entry["reason"]))
        };
        plan["not_checked"].as_array().unwrap().iter().map(line).collect()
    }

    /// `NAME STATE` for each job of CI in the last run.
    pub fn ci_jobs(&self) -> Vec<String> {
        let record = self.gate("report --format json").json();
        let line = |job: &serde_json::Value| format!("{} {}", text(&job["name"]), text(&job["state"]));
        record["ci_jobs"].as_array().unwrap().iter().map(line).collect()
    }

    /// Stand-ins that pass, and note how they were started.
    pub fn spies(&self, names: &[&str]) -> &Self {
        for name in names {
            self.tool(name, &format!("echo {name} \"$@\" >>'{}'", self.outside("side/trace").display()));
        }
        self
    }

    pub fn trace(&self) -> Vec<String> {
        std::fs::read_to_string(self.outside("side/trace"))
            .unwrap_or_default()
            .lines()
            .map(str::to_owned)
            .collect()
    }
}
