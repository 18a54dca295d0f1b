//! Runs the examples of a pack's tools with the real programs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use crate::pipeline::{self, Diagnostics, Example, Expected, Pipeline, lookup};
use crate::plan::Action;
use crate::plan::{Plan, Request, Unit};
use crate::record::{Finding, Run, Status};
use crate::repo::{Repo, globs::Globs};

const PIPELINE: &str = ".gate/example.toml";
/// The least that makes a folder a project, by the name of its kind.
const MANIFESTS: [(&str, &str, &str); 7] = [
    ("node", "package.json", "{}\n"),
    ("python", "pyproject.toml", ""),
    ("go", "go.mod", "module example.invalid/a\n\ngo 1.21\n"),
    ("rust", "Cargo.toml", "[package]\nname = \"a\"\nversion = \"0.1.0\"\nedition = \"2021\"\n"),
    ("php", "composer.json", "{}\n"),
    ("dart", "pubspec.yaml", "name: a\n"),
    ("ruby", "a.gemspec", ""),
];

pub struct Trial {
    pub file: PathBuf,
    pub tool: String,
    pub name: String,
    example: Example,
    kind: Option<String>,
}

fn write(root: &Path, path: &str, text: &str) -> Result<(), Diagnostics> {
    let inside = crate::repo::paths::join("", path);
    if inside.starts_with("..") || inside.starts_with('/') {
        return Err(format!("the example's file `{path}` lies outside its project").into());
    }
    crate::record::store::write_atomically(&root.join(inside), |file| file.write_all(text.as_bytes()))
        .map_err(|error| error.to_string().into())
}

/// gate's own stack, and then one file of the pack.
fn load(file: &Path, root: &Path) -> Result<pipeline::Loaded, Diagnostics> {
    write(root, PIPELINE, &format!("extends = [\"gate:stack\", {}]\n", serde_json::json!(file)))?;
    pipeline::load(&root.join(PIPELINE).to_string_lossy(), root)
}

/// The examples in the pack's own folder and in its `tools`.
pub fn all(pack: &Path, only: &[String]) -> Result<Vec<Trial>, Diagnostics> {
    let folders = [pack.to_owned(), pack.join("tools")];
    let files = folders
        .iter()
        .flat_map(|folder| lookup::stems_in(folder).into_iter().map(move |stem| folder.join(stem + ".toml")));
    let mut trials = Vec::new();
    for file in files {
        let data: serde_json::Value =
            crate::packs::read_toml(&file, &file.to_string_lossy())?.unwrap_or_default();
        let tools = data["tools"].as_object().into_iter().flatten();
        for (tool, _) in tools
            .filter(|(tool, keys)| !keys["examples"].is_null() && (only.is_empty() || only.contains(tool)))
        {
            let scratch = tempfile::tempdir().map_err(|error| error.to_string())?;
            let pipeline = load(&file, scratch.path())?.pipeline;
            let step = &pipeline.steps[tool];
            for (name, example) in pipeline
                .tool(tool)
                .into_iter()
                .flat_map(|tool| &tool.examples)
                .filter(|(name, _)| !data["tools"][tool]["examples"][name].is_null())
            {
                trials.push(Trial {
                    file: file.clone(),
                    tool: tool.clone(),
                    name: name.clone(),
                    example: example.clone(),
                    kind: step.project.clone(),
                });
            }
        }
    }
    Ok(trials)
}

fn is_met(expected: &Expected, finding: &Finding) -> bool {
    expected.file.as_ref().is_none_or(|file| finding.file.as_ref() == Some(file))
        && expected.line.is_none_or(|line| finding.line == Some(line))
        && expected.rule.as_ref().is_none_or(|rule| finding.rule.as_ref() == Some(rule))
}

fn described(file: Option<&String>, line: Option<u32>, rule: Option<&String>) -> String {
    let place = file.map(|file| line.map_or(file.clone(), |line| format!("{file}:{line}")));
    place.into_iter().chain(rule.cloned()).collect::<Vec<_>>().join(" ")
}

impl Trial {
    fn lay_out(&self, root: &Path, pipeline: &Pipeline) -> Result<(), Diagnostics> {
        self.example.files.iter().try_for_each(|(path, text)| write(root, path, text))?;
        let Some(kind) = &self.kind else { return Ok(()) };
        let markers = Globs::new(&pipeline.projects[kind].marker)?;
        match MANIFESTS.iter().find(|(name, ..)| name == kind) {
            Some((_, manifest, text)) if !self.example.files.keys().any(|path| markers.matches(path)) => {
                write(root, manifest, text)
            }
            _ => Ok(()),
        }
    }

    /// What is not as the example expects, if anything.
    pub fn fault(&self) -> Result<Option<String>, Diagnostics> {
        let scratch = tempfile::tempdir().map_err(|error| error.to_string())?;
        let root = &scratch.path().canonicalize().map_err(|error| error.to_string())?;
        let loaded = load(&self.file, root)?;
        self.lay_out(root, &loaded.pipeline)?;
        // Some tools look for the top of a repository. The pipeline is no file of the example's.
        Command::new("git")
            .args(["init", "--quiet"])
            .current_dir(root)
            .output()
            .map_err(|error| format!("cannot start git: {error}"))?;
        write(root, ".git/info/exclude", "/.gate\n")?;
        let request = Request { pipeline: root.join(PIPELINE).display().to_string(), ..Request::default() };
        let repo = Arc::new(Repo::discover(root)?);
        let plan = Plan::new(&request.load(&repo)?, repo, request)?;
        let own = plan.units.iter().filter(|unit| self.runs_tool(unit));
        let ids: Vec<&str> = own.map(|unit| unit.id.as_str()).collect();
        if ids.is_empty() {
            return Ok(Some("nothing in its files turns the tool on".into()));
        }
        let mut gate = Command::new(std::env::current_exe().map_err(|error| error.to_string())?);
        gate.args(["run", PIPELINE, "--no-cache", "--format", "json"])
            .args(ids.iter().flat_map(|id| ["--only", id]));
        let output = gate.current_dir(root).output().map_err(|error| error.to_string())?;
        let Ok(run) = serde_json::from_slice::<Run>(&output.stdout) else {
            return Ok(Some(crate::text::decode(&output.stderr)));
        };
        Ok(self.mismatch(&run, &ids))
    }

    fn runs_tool(&self, unit: &Unit) -> bool {
        let wrapper = match unit.check.as_ref().map(|check| &check.action) {
            Some(Action::Tool(call)) => call.wrap.as_ref().map(|wrap| &wrap.tool),
            _ => None,
        };
        unit.gate.may_run()
            && unit.part_of.is_none()
            && (unit.tool_name() == self.tool || wrapper == Some(&self.tool))
    }

    /// How the results of the steps with these ids differ from what the example expects.
    fn mismatch(&self, run: &Run, ids: &[&str]) -> Option<String> {
        let found: Vec<&Finding> =
            run.findings.iter().filter(|finding| ids.contains(&finding.step.as_str())).collect();
        for expected in self.example.finds.iter() {
            if !found.iter().any(|finding| is_met(expected, finding)) {
                let expected = described(expected.file.as_ref(), expected.line, expected.rule.as_ref());
                return Some(format!("expected {expected}, got {}", outcome(run, &found)));
            }
        }
        let has_failed =
            run.steps.iter().any(|step| ids.contains(&step.id.as_str()) && step.status != Status::Passed);
        if self.example.finds.is_empty() && has_failed {
            return Some(format!("expected a pass, got {}", outcome(run, &found)));
        }
        None
    }
}

/// The findings, and the reasons of the unverified steps.
fn outcome(run: &Run, found: &[&Finding]) -> String {
    let mut parts = Vec::new();
    for one in found {
        let place = described(one.file.as_ref(), one.line, one.rule.as_ref());
        parts.push(format!("{place} ({})", crate::text::clip(&one.message, 300)));
    }
    for step in run.steps.iter().filter(|step| step.status == Status::Unverified) {
        parts.extend(step.reason.clone());
    }
    if parts.is_empty() { "nothing".into() } else { parts.join(", ") }
}
