use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use super::{Exit, print_wrapped};
use crate::expr::{self, Context};
use crate::import;
use crate::packs::{Lock, PackError};
use crate::plan::{Gate, Plan, Project, Request, Unit};
use crate::record::{NotChecked, ScopeKind, store};
use crate::repo::paths;
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// Keep the imported CI jobs and hooks as .gate/ci.toml, which then replaces the automatic import
    #[arg(long)]
    keep_import: bool,
    /// Also write a workflow for this system
    #[arg(long, value_enum)]
    ci: Option<Ci>,
    /// Split the workflow's runs over this many machines
    #[arg(long, value_name = "N", requires = "ci", value_parser = clap::value_parser!(u8).range(1..=100))]
    shards: Option<u8>,
    /// The git URL that the workflow installs gate from [default: the CI variable GATE_SOURCE]
    #[arg(long, value_name = "URL", requires = "ci")]
    source: Option<String>,
    /// The tag or commit of gate that it installs
    #[arg(long, value_name = "REV", requires = "ci", default_value = concat!("v", env!("CARGO_PKG_VERSION")))]
    version: String,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Ci {
    Github,
    Gitlab,
}

const FILES: [(&str, &str); 3] = [
    (".gate/stack.toml", include_str!("../../presets/init/stack.toml.j2")),
    (".gate/quick.toml", include_str!("../../presets/init/quick.toml.j2")),
    (".gate/release.toml", include_str!("../../presets/init/release.toml.j2")),
];

const INSTALL: &str =
    r#"cargo install --locked --git "${GATE_SOURCE:?is not set}" --rev "$GATE_VERSION" gate-cli"#;

/// A line for each project, with the steps that check it.
fn found(plan: &Plan) -> Vec<String> {
    let line = |project: &Arc<Project>| {
        let is_its = |unit: &&Unit| unit.project.as_ref().is_some_and(|its| Arc::ptr_eq(its, project));
        let mut own: Vec<&Unit> = plan
            .units
            .iter()
            .filter(|unit| unit.gate.may_run() && unit.part_of.is_none())
            .filter(|unit| unit.gate == Gate::Open || !unit.reads.results())
            .filter(is_its)
            .collect();
        own.sort_by_key(|unit| {
            unit.stage.as_ref().and_then(|stage| plan.pipeline.stages.get_index_of(stage))
        });
        let names: indexmap::IndexSet<&str> = own.into_iter().map(|unit| unit.name.as_str()).collect();
        let steps =
            if names.is_empty() { "no tool is set up".to_owned() } else { Vec::from_iter(names).join(", ") };
        text::inert(&format!("{} in {}: {steps}", project.kind, paths::shown(&project.dir)))
    };
    plan.projects.iter().map(line).collect()
}

/// A line for each check that the repository declares and gate runs.
fn adopted(plan: &Plan) -> Vec<String> {
    let mut lines = Vec::new();
    for unit in plan.units.iter().filter(|unit| unit.gate.may_run() && unit.part_of.is_none()) {
        let command = match (&unit.check, &unit.in_job) {
            (Some(check), _) => check.shown(),
            (None, Some(_)) => {
                unit.step.run.as_deref().unwrap_or_default().lines().next().unwrap_or_default().to_owned()
            }
            (None, None) => continue,
        };
        let Some(origin) = &unit.origin else { continue };
        lines.push(text::inert(&format!("took  {command} ({origin}) as {}", unit.id)));
    }
    lines
}

fn default_branch(plan: &Plan) -> String {
    let base =
        plan.change().ok().and_then(|change| change.base.clone()).filter(|base| !base.starts_with("HEAD"));
    base.map_or("main".to_owned(), |base| base.trim_start_matches("origin/").to_owned())
}

/// For `stack`, `quick` and `release`: the file of that name in the first pinned pack that has one, as `PACK:NAME`.
/// Adds a line for each pack that has none of them.
fn from_packs(root: &Path, lines: &mut Vec<String>) -> Result<BTreeMap<&'static str, String>, PackError> {
    let mut files = BTreeMap::new();
    for (pack, pin) in &Lock::read(root)?.packs {
        let folder = pin.open(pack, root)?;
        for name in ["stack", "quick", "release"]
            .into_iter()
            .filter(|name| folder.join(format!("{name}.toml")).is_file())
        {
            files.entry(name).or_insert_with(|| format!("{pack}:{name}"));
        }
        if !files.values().any(|file| file.starts_with(&format!("{pack}:"))) {
            let names = crate::pipeline::lookup::stems_in(&folder);
            let first = names.iter().find(|name| *name != "pack").map_or("NAME", String::as_str);
            lines.push(text::inert(&format!("warning: nothing applies the pack {pack}, since it has no quick.toml or release.toml; add `--policy {pack}:{first}` to `gate setup` and `gate run` in CI")));
        }
    }
    Ok(files)
}

pub fn run(args: Args) -> Exit {
    let repo = super::repo()?;
    let request = Request { pipeline: "stack".into(), scope: Some(ScopeKind::Full), ..Request::default() };
    let loaded = request.load(&repo)?;
    let plan = Plan::new(&loaded, repo.clone(), request)?;
    let (found, adopted) = (found(&plan), adopted(&plan));
    let kinds: Vec<&String> = plan.projects.iter().map(|project| &project.kind).collect();
    let comment = |entry: &NotChecked| {
        let what = serde_json::Value::from(entry.what.as_str()).to_string();
        serde_json::json!({ "what": what, "origin": text::inert(&entry.origin), "reason": text::inert(&entry.reason) })
    };
    let mut unused_packs = Vec::new();
    let packs = from_packs(&repo.root, &mut unused_packs).map_err(|error| error.to_string())?;
    let context = Context::default().with([
        ("packs", expr::value_of(&packs)),
        ("found", expr::value_of(&found)),
        ("kinds", expr::value_of(&kinds)),
        ("not_checked", expr::value_of(&plan.not_checked.iter().map(comment).collect::<Vec<_>>())),
        ("branch", default_branch(&plan).into()),
        ("install", INSTALL.into()),
        ("source", args.source.clone().into()),
        (
            "step",
            plan.units
                .iter()
                .find(|unit| {
                    unit.gate == Gate::Open
                        && unit.in_job.is_none()
                        && unit.stage.is_some()
                        && unit.step.is_check()
                })
                .map(|unit| unit.name.clone())
                .into(),
        ),
        ("version", args.version.into()),
        ("shards", args.shards.unwrap_or(1).into()),
    ]);
    let workflow = args.ci.map(|ci| match ci {
        Ci::Github => (".github/workflows/gate.yml", include_str!("../../presets/init/github.yml.j2")),
        Ci::Gitlab
            if repo.root.join(".gitlab-ci.yml").exists()
                && !std::fs::read_to_string(repo.root.join(".gitlab-ci.yml"))
                    .is_ok_and(|own| own.contains("gate run")) =>
        {
            (".gate/gitlab-ci.yml", include_str!("../../presets/init/gitlab.yml.j2"))
        }
        Ci::Gitlab => (".gitlab-ci.yml", include_str!("../../presets/init/gitlab.yml.j2")),
    });
    let mut lines: Vec<String> = found.iter().map(|project| format!("found {project}")).collect();
    lines.extend(
        found.is_empty().then(|| "found no project; name your checks in .gate/stack.toml".to_owned()),
    );
    lines.extend(packs.values().map(|file| format!("took  {file} from the pinned pack")));
    lines.extend(adopted);
    lines.extend(
        plan.not_checked
            .iter()
            .map(|entry| text::inert(&format!("left  {} ({}): {}", entry.what, entry.origin, entry.reason))),
    );
    let mut rendered = FILES
        .into_iter()
        .chain(workflow)
        .map(|(path, template)| Ok((path, expr::render(template, expr::Escape::Terminal, &context)?)))
        .collect::<Result<Vec<_>, expr::ExprError>>()
        .map_err(String::from)?;
    let imported = import::translate(&repo, &loaded.pipeline);
    let offers_import = !import::is_empty(&imported) && !repo.root.join(import::KEPT_FILE).exists();
    if args.keep_import {
        rendered.push((import::KEPT_FILE, imported));
    } else if offers_import {
        lines.push(format!(
            "gate imports your CI jobs and hooks on each run; to edit them, `gate init --keep-import` writes them to {}",
            import::KEPT_FILE
        ));
    }
    for (path, content) in
        rendered.into_iter().chain([(".gate/pipeline.schema.json", super::schema::of_pipelines())])
    {
        let is_there = repo.root.join(path).symlink_metadata().is_ok();
        if !is_there {
            store::write_atomically(&repo.root.join(path), |file: &mut dyn Write| {
                file.write_all(content.as_bytes())
            })
            .map_err(|error| format!("cannot write {path}: {error}"))?;
        }
        lines.push(if is_there {
            format!("kept  {path}, which is there already")
        } else {
            format!("wrote {path}")
        });
    }
    lines.extend(
        workflow
            .filter(|(path, _)| path.starts_with(".gate"))
            .map(|(path, _)| format!("add `include: {path}` to your .gitlab-ci.yml")),
    );
    lines.extend(unused_packs);
    if args.ci.is_some() && args.source.is_none() {
        lines.push(
            "set the CI variable GATE_SOURCE to the git URL of gate, or write it in with `--source`".into(),
        );
    }
    print_wrapped(
        &(lines.join("\n")
            + "\nnext: `gate setup` installs what is missing, `gate plan` shows what would run, and `gate run` runs it\n"),
    )
}
