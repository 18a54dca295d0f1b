//! The changed files that no step takes in.

use std::sync::Arc;

use super::{Gate, Plan, Project, Unit};
use crate::ecosystem::{Ecosystem, Files, Own, go, rust};
use crate::expr;
use crate::pipeline::Diagnostics;
use crate::record::{NotChecked, ScopeKind, SkipKind};
use crate::repo::globs::Globs;
use crate::repo::paths;
use crate::shell::flag_items;

/// The lines that take an entry off the list.
pub(super) fn waiver(what: &str) -> String {
    let what = serde_json::Value::from(what);
    format!("waive it in .gate/stack.toml with `settled.NAME = {{ what = {what}, reason = \"…\" }}`")
}

fn about_file(file: &str, reason: String, cover: &str, blocks: bool) -> NotChecked {
    NotChecked {
        what: file.to_owned(),
        origin: file.to_owned(),
        reason,
        fix: format!("{cover}, or {}", waiver(file)),
        blocks,
    }
}

fn step_line(command: &str) -> String {
    format!(
        "add a step to .gate/stack.toml, as in `steps.NAME = {{ stage = \"tests\", run = \"{command}\" }}`"
    )
}

/// The words that a unit's tool is given, by the repository and by the team.
fn arguments(plan: &Plan, unit: &Unit) -> Vec<String> {
    let given = unit.call().into_iter().flat_map(|call| &call.arguments);
    let mut words: Vec<String> = given.map(|word| word.text.clone()).collect();
    let own = super::check::step_for(&plan.pipeline, unit.tool_name(), unit.project.as_deref());
    words.extend(own.iter().flat_map(|step| step.args.iter().cloned()));
    words.extend(own.and_then(|step| shlex::split(step.run.as_ref()?)).unwrap_or_default());
    words.extend(
        unit.step
            .env
            .get("GOFLAGS")
            .and_then(|flags| flags.as_str())
            .into_iter()
            .flat_map(str::split_whitespace)
            .map(str::to_owned),
    );
    words
}

/// Whether it runs whole and may build anything, with whichever flags.
fn is_opaque(unit: &Unit) -> bool {
    unit.is_sandboxed()
        && unit.call().is_none()
        && !unit.check.as_ref().is_some_and(|check| matches!(check.action, super::Action::LockFile(..)))
}

struct Cover<'a> {
    plan: &'a Plan,
    /// The checks that run, each with its `files`.
    running: Vec<(&'a Unit, Option<Arc<Globs>>)>,
}

impl<'a> Cover<'a> {
    fn taking(&self, file: &'a str) -> impl Iterator<Item = &'a Unit> {
        let takes = move |(unit, globs): &&(&Unit, Option<Arc<Globs>>)| {
            paths::within(unit.folder(), file)
                .is_some_and(|inner| globs.as_ref().is_none_or(|globs| globs.matches(inner)))
        };
        self.running.iter().filter(takes).map(|(unit, _)| *unit)
    }

    fn home(&self, file: &str, is_its_kind: impl Fn(&Project) -> bool) -> Option<&'a Project> {
        self.plan
            .projects
            .iter()
            .rfind(|project| project.holds(file) && is_its_kind(project))
            .map(|project| &**project)
    }

    fn of_ecosystem(&self, file: &str, ecosystem: Ecosystem) -> Option<&'a Project> {
        self.home(file, |project| self.plan.pipeline.projects[&project.kind].ecosystem == Some(ecosystem))
    }

    fn behind_a_tag(&self, file: &'a str) -> Option<NotChecked> {
        self.of_ecosystem(file, Ecosystem::Go).filter(|_| file.ends_with(".go"))?;
        let full = self.plan.repo.root.join(file);
        let tags = go::unmet_tags(&full, &[]);
        let builds_it = |unit: &Unit| {
            if is_opaque(unit) {
                return true;
            }
            let words = arguments(self.plan, unit);
            let given: Vec<String> = flag_items(&words, &["-tags", "--tags", "--build-tags"])
                .into_iter()
                .map(str::to_owned)
                .collect();
            go::unmet_tags(&full, &given).is_empty()
        };
        if tags.is_empty() || self.taking(file).any(builds_it) {
            return None;
        }
        let own = tags.iter().find(|tag| {
            !go::is_platform(tag)
                && !tag.starts_with("go1.")
                && !["ignore", "tools", "cgo", "race"].contains(&tag.as_str())
        });
        Some(match own {
            Some(tag) => about_file(
                file,
                format!("no step builds with the tag `{tag}`"),
                &step_line(&format!("go vet -tags {tag} ./...")),
                true,
            ),
            None => about_file(
                file,
                format!("it is built only for {}", tags.join(", ")),
                "check it on that platform",
                false,
            ),
        })
    }

    fn behind_a_feature(&self, file: &'a str) -> Option<NotChecked> {
        let project = self.of_ecosystem(file, Ecosystem::Rust).filter(|_| file.ends_with(".rs"))?;
        let Own::Rust(facts) = &project.manifest.own else { return None };
        let needed = rust::features_needed(
            Files { repo: &self.plan.repo, folder: &project.dir },
            paths::within(&project.dir, file)?,
        );
        let compiles_it = |unit: &Unit| {
            is_opaque(unit)
                || facts
                    .enabled_by(&arguments(self.plan, unit))
                    .is_none_or(|on| needed.iter().all(|feature| on.contains(feature)))
        };
        // Another member of the workspace may turn the feature on.
        let is_used = || {
            self.plan.projects.iter().any(|other| {
                project.manifest.name.as_ref().is_some_and(|name| other.manifest.packages.contains(name))
            })
        };
        if needed.is_empty() || self.taking(file).any(compiles_it) {
            return None;
        }
        let (features, blocks) = (needed.join(","), !is_used());
        Some(about_file(
            file,
            format!("no step builds with the feature `{features}`"),
            &step_line(&format!("cargo test --features {features}")),
            blocks,
        ))
    }

    /// A file of a stack that no step knows.
    fn of_another_stack(&self, file: &'a str) -> Option<NotChecked> {
        let pipeline = &self.plan.pipeline;
        let is_unknown = |project: &Project| {
            let sources = &pipeline.projects[&project.kind].sources;
            !sources.is_empty() && Globs::new(sources).is_ok_and(|globs| globs.matches(file))
        };
        let project = self.home(file, is_unknown)?;
        let is_for_any_file =
            |unit: &Unit| unit.tool.is_some() && unit.step.project.as_ref() != Some(&project.kind);
        let is_of_another_kind =
            |unit: &Unit| unit.project.as_ref().is_some_and(|its| its.kind != project.kind);
        if self.taking(file).any(|unit| !is_for_any_file(unit) && !is_of_another_kind(unit)) {
            return None;
        }
        let reason =
            format!("no step builds or tests the {} project in {}", project.kind, paths::shown(&project.dir));
        Some(about_file(file, reason, &step_line("COMMAND"), true))
    }
}

fn changed_files(plan: &Plan) -> Result<Vec<NotChecked>, Diagnostics> {
    let pipeline = &plan.pipeline;
    let mut cover = Cover { plan, running: Vec::new() };
    let is_due = |unit: &&Unit| {
        unit.part_of.is_none()
            && unit.step.is_check()
            && !matches!(unit.gate, Gate::Skip(SkipKind::NotApplicable | SkipKind::OutOfScope, _))
    };
    for unit in plan.units.iter().filter(is_due) {
        let globs = expr::words(&unit.step.files, &unit.context).unwrap_or_default();
        cover.running.push((unit, (!globs.is_empty()).then(|| Globs::new(&globs)).transpose()?));
    }
    let is_full = plan.scope.kind == ScopeKind::Full;
    let (source, foreign) = (Globs::new(&pipeline.paths.source)?, Globs::new(&pipeline.paths.foreign)?);
    let status = plan.repo.status()?;
    let mut entries: Vec<NotChecked> = Vec::new();
    if is_full {
        // One entry stands for each project that nothing checks.
        for project in
            plan.projects.iter().filter(|project| !pipeline.projects[&project.kind].sources.is_empty())
        {
            let sources = Globs::new(&pipeline.projects[&project.kind].sources)?;
            let first =
                paths::below(plan.repo.files()?, &project.dir).iter().find(|file| sources.matches(file));
            let whole = format!("{}/*", paths::shown(&project.dir));
            let entry = first.and_then(|file| cover.of_another_stack(file));
            entries.extend(entry.map(|entry| NotChecked {
                origin: entry.origin,
                ..about_file(&whole, entry.reason, &step_line("COMMAND"), true)
            }));
        }
        return Ok(entries);
    }
    for file in &plan.scope.files {
        let full = plan.repo.root.join(file);
        if status.absent.contains(file) {
            entries.push(about_file(
                file,
                "it lies outside the sparse checkout".into(),
                "check it out with `git sparse-checkout add`",
                true,
            ));
        } else if status.submodules.contains(file) && !full.join(".git").exists() {
            entries.push(about_file(
                file,
                "the submodule is not checked out".into(),
                "run `git submodule update --init`",
                true,
            ));
        } else if full.is_file() && !foreign.matches(file) {
            let is_bare = || source.matches(file) && cover.taking(file).next().is_none();
            let bare = || {
                is_bare().then(|| about_file(file, "no step checks it".into(), &step_line("COMMAND"), false))
            };
            entries.extend(
                cover
                    .behind_a_tag(file)
                    .or_else(|| cover.behind_a_feature(file))
                    .or_else(|| cover.of_another_stack(file))
                    .or_else(bare),
            );
        }
    }
    Ok(entries)
}

pub(super) fn list(plan: &Plan) -> Result<Vec<NotChecked>, Diagnostics> {
    if plan.pipeline.declared.from.is_empty() || plan.no_change {
        return Ok(Vec::new());
    }
    changed_files(plan)
}
