//! Which steps share a workspace: those of one job, the repository's scripts, and what needs their builds.

use std::collections::HashMap;
use std::path::PathBuf;

use indexmap::IndexMap;
use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;

use super::check::{Action, Source};
use super::jobs::{ReadJob, Shape, StepKind};
use super::toolchains::Toolchains;
use super::{Plan, Supply, Unit, inside};
use crate::expr::{self, Escape};
use crate::pipeline::ServiceUse;
use crate::pipeline::dag::Edge;
use crate::tools::COMMANDS;
use crate::tools::Mention;
use crate::tools::patterns::{self, program};

/// The steps of one job, or steps that share a sandbox without being a job.
#[derive(Debug, Default)]
pub struct Group {
    /// Names its workspace, which is kept between runs.
    pub key: String,
    /// The job's name, and those of its steps that have one.
    pub name: String,
    pub step_names: Vec<String>,
    /// False for a job that runs in the working tree.
    pub has_sandbox: bool,
    /// Its commands come from the repository's CI or scripts, not from the team's pipeline.
    pub is_found: bool,
    pub services: Vec<ServiceUse>,
    /// The groups whose artifacts it gets, and whether any gets its own.
    pub receives: Vec<usize>,
    pub gives_artifacts: bool,
    /// Its units.
    pub members: Vec<usize>,
    /// Folders with the versions of its toolchains.
    pub toolchain: Vec<PathBuf>,
    /// Package managers and task runners that it calls, which `gate setup` can install.
    pub programs: Vec<Supply>,
    /// It installs its own packages. Otherwise it gets a copy of the user's.
    pub installs_packages: bool,
    /// Its install steps may be passed over while nothing that they read has changed.
    pub reuses_installs: bool,
    /// The id of a step such as `make install`. It runs each time, but may find the `node_modules` of its last run.
    pub install_script: Option<String>,
    /// The interpreter from which it gets a Python of its own, if it needs one.
    pub python: Option<PathBuf>,
    /// Other steps run `inside` its job. Such a sandbox is for an app, and reaches no database but its own.
    pub hosts_steps: bool,
    /// For such a job: the commands of its own steps, and why gate skips one of them, if it does.
    pub commands: Vec<String>,
    pub gap: Option<String>,
    /// For such a job: it has no variable and no step, so the app may lack its settings.
    pub is_bare: bool,
    /// It has a sandbox, and the pipeline gives that no file, variable or server of the user's.
    pub is_isolated: bool,
    /// Globs for the variables that it gets beside those of `sandbox.env`.
    pub pass_env: Vec<String>,
    /// For each of its units by id, the text that the user approves where gate cannot confine it.
    pub texts: IndexMap<String, String>,
}

impl Group {
    /// Whether what one of its steps installs may be kept for the next run.
    pub fn installs_with(&self, unit: &Unit) -> bool {
        unit.only_installs() || self.install_script.as_ref() == Some(&unit.id)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    pub group: usize,
    /// False for a step of the team's own that only needs what a sandboxed build wrote.
    pub is_confined: bool,
}

/// What a step is to its job.
#[derive(Clone, Debug)]
pub struct JobStep {
    /// The job's place among those that were read.
    pub job: usize,
    pub job_id: String,
    /// By which later steps refer to it.
    pub name: Option<String>,
    /// The variables that it sets itself, which win over those from earlier steps.
    pub own_env: Vec<String>,
    /// gate skipped something before it or substituted a server, so a failure may be gate's fault.
    pub follows_gap: bool,
    /// gate skips something after it, which may be what judges its result.
    pub precedes_gap: bool,
    /// The known tools that its command names.
    pub calls: Vec<crate::tools::Call>,
    /// Its command is nothing but those.
    pub is_plain: bool,
    pub only_installs: bool,
    /// Its failure leaves the job unverified, unless a lock file is out of date.
    pub excuses_failed_install: bool,
    /// The entries of `COMMANDS.lock_files` that it installs from.
    pub lock_files: Vec<String>,
    /// `--only` names a tool or a script that it calls, or the stage of one.
    pub is_asked_for: bool,
}

const SCRIPTS: &str = "scripts";
const HOOKS: &str = "hooks";

/// Gives each job's units their group and their order, and each other sandboxed unit its group.
pub(super) fn assign(
    plan: &Plan,
    jobs: &[ReadJob],
    units: &mut [Unit],
    toolchains: &mut Toolchains,
) -> Vec<Group> {
    let mut groups: IndexMap<String, Group> = IndexMap::new();
    let mut earlier: HashMap<usize, Vec<usize>> = HashMap::new();
    for index in 0..units.len() {
        let unit = &units[index];
        let key = match &unit.in_job {
            Some(step) => key_of(&jobs[step.job]),
            None if inside::host(unit, jobs).is_some() => continue,
            None if unit.step.sandbox == Some(true) && unit.gate.may_run() => shared_key(unit),
            None => continue,
        };
        let entry = groups.entry(key.clone());
        let place = entry.index();
        let group = entry.or_insert_with(|| match &unit.in_job {
            Some(step) => of_job(plan, key, &jobs[step.job], toolchains),
            None => shared(key, unit, toolchains),
        });
        let mentions = unit.check.as_ref().map_or(&[][..], |check| check.mentions());
        add_programs(plan, group, mentions.iter().map(|one| one.words[0].text.as_str()));
        add_programs(plan, group, unit.step.run.iter().filter_map(|run| run.split(' ').next()));
        if unit.check.is_some() {
            group.texts.insert(
                unit.id.clone(),
                text_to_approve(unit.step.run.as_deref().unwrap_or_default(), mentions),
            );
        }
        let placement = Placement { group: place, is_confined: group.has_sandbox };
        if let Some(job) = unit.in_job.as_ref().map(|step| step.job) {
            let before = earlier.entry(job).or_default();
            // A step that only advises does not stop its job.
            let needs = before.iter().rev().copied().find(|other| !units[*other].is_advisory());
            units[index].needs.extend(needs);
            units[index].after.extend(before.last().copied().filter(|last| Some(*last) != needs));
            before.push(index);
        }
        group.members.push(index);
        units[index].placement = Some(placement);
    }
    for (index, job) in
        jobs.iter().enumerate().filter(|(_, job)| job.hosts_steps && job.shape == Shape::Whole)
    {
        let key = key_of(job);
        let entry = groups.entry(key.clone());
        let place = entry.index();
        let group = entry.or_insert_with(|| of_job(plan, key, job, toolchains));
        let steps = earlier.remove(&index).unwrap_or_default();
        for (at, unit) in units.iter_mut().enumerate() {
            if inside::host(unit, jobs) == Some(index) {
                admit(plan, group, job, unit);
                unit.needs.extend(&steps);
                unit.placement = Some(Placement { group: place, is_confined: group.has_sandbox });
                group.members.push(at);
            }
        }
    }
    link_artifacts(jobs, &mut groups);
    groups.into_values().collect()
}

fn link_artifacts(jobs: &[ReadJob], groups: &mut IndexMap<String, Group>) {
    for job in jobs {
        for giver in jobs.iter().filter(|other| job.job.receives.iter().any(|name| name == other.name)) {
            let Some((to, from)) = groups.get_index_of(&key_of(job)).zip(groups.get_index_of(&key_of(giver)))
            else {
                continue;
            };
            groups[to].receives.push(from);
            groups[from].gives_artifacts = true;
        }
    }
}

fn key_of(job: &ReadJob) -> String {
    format!("job {}", job.id)
}

fn admit(plan: &Plan, group: &mut Group, job: &ReadJob, unit: &mut Unit) {
    inside::enter(unit, job);
    let written = unit.step.run.as_deref().unwrap_or_default();
    let command = expr::render(written, Escape::Shell, &unit.context).unwrap_or_else(|_| written.to_owned());
    add_programs(plan, group, command.split_whitespace());
    if !command.trim().is_empty() {
        group.texts.insert(unit.id.clone(), command.trim().to_owned());
    }
}

fn shared_key(unit: &Unit) -> String {
    match unit.check.as_ref().map(|check| (&check.source, &check.action)) {
        Some((_, Action::LockFile(manager, place, _))) => format!("lock {manager} {}", place.folder),
        Some((Source::Hook { .. }, _)) => HOOKS.to_owned(),
        _ => SCRIPTS.to_owned(),
    }
}

fn shared(key: String, unit: &Unit, toolchains: &mut Toolchains) -> Group {
    let compares_lock = matches!(unit.check.as_ref().map(|check| &check.action), Some(Action::LockFile(..)));
    Group {
        key,
        has_sandbox: true,
        is_found: true,
        installs_packages: compares_lock,
        toolchain: toolchains.for_folder("", &IndexMap::new(), "").bins,
        ..Group::default()
    }
}

fn of_job(plan: &Plan, key: String, job: &ReadJob, toolchains: &mut Toolchains) -> Group {
    let running: Vec<_> = job.running_steps().collect();
    let mentions = || running.iter().flat_map(|step| &step.mentions);
    let installing: Vec<usize> =
        (0..running.len()).filter(|at| running[*at].mentions.iter().any(Mention::installs)).collect();
    let installs_unseen = installing.is_empty() && installs_by_script(plan, job);
    let install_script = first_install_script(plan, job).filter(|_| installs_unseen);
    let uses_pip = mentions().any(|one| patterns::matches(&COMMANDS.python_installs, &one.words))
        || installs_unseen && job.toolchain.contains_key("python");
    let picked =
        toolchains.for_job(job.job.dir.as_deref().unwrap_or_default(), &job.toolchain, &job.origin());
    // No folder on PATH makes a program such as `python3.14` the job's `python`. A Python of its own does.
    let is_versioned = picked.python.as_ref().is_some_and(|python| python.extension().is_some());
    let needs_environment =
        uses_pip || is_versioned && job.toolchain.contains_key("python") && !installing.is_empty();
    let pass_env = expr::words(&job.job.pass_env, &job.context).unwrap_or_default();
    let mut group = Group {
        key,
        name: job.id.clone(),
        step_names: job.job.steps.iter().filter_map(|step| step.name.clone()).collect(),
        has_sandbox: job.job.sandbox != Some(false),
        is_found: job.is_ci(),
        services: job.services.clone(),
        installs_packages: !installing.is_empty() || installs_unseen,
        // Packages that are installed anew between two checks must not be there for the first. One may be an artifact.
        reuses_installs: job.job.receives.is_empty()
            && (!installs_unseen || install_script.is_some())
            && installing.iter().all(|at| running[*at].only_installs())
            && installing
                .windows(2)
                .all(|pair| running[pair[0]..pair[1]].iter().all(|step| step.stage.is_none())),
        install_script,
        python: needs_environment.then(|| picked.python.unwrap_or_else(|| "python3".into())),
        toolchain: picked.bins,
        hosts_steps: job.hosts_steps,
        is_bare: job.job.env.is_empty() && job.steps.is_empty(),
        is_isolated: job.job.sandbox != Some(false) && plan.pipeline.sandbox.shares_nothing(&pass_env),
        pass_env,
        ..Group::default()
    };
    for step in job.steps.iter().filter(|_| job.hosts_steps) {
        match &step.kind {
            StepKind::Gap(obstacle) => group.gap = Some(format!("{} ({})", step.label, obstacle.reason)),
            _ => group.commands.push(text_to_approve(&step.text, &step.mentions)),
        }
    }
    add_programs(plan, &mut group, mentions().map(|one| one.words[0].text.as_str()));
    for step in running.iter().filter(|step| job.is_ci() || step.step.origin.is_some()) {
        group.texts.insert(format!("{}:{}", job.id, step.label), text_to_approve(&step.text, &step.mentions));
    }
    group
}

/// Whether a job of CI gets its packages from a command such as `make install`, which expects a checkout without any.
/// After a gap or with another job's files, the packages may have come from there instead.
fn installs_by_script(plan: &Plan, job: &ReadJob) -> bool {
    if !job.is_ci() || !job.job.receives.is_empty() {
        return false;
    }
    let before_gap = job.steps.iter().take_while(|step| !step.leaves_gap()).filter(|step| step.runs());
    before_gap.flat_map(|step| &step.mentions).any(|one| one.is_install_script(&plan.pipeline.declared))
}

/// Only in a Node job, since npm and its like can run again over their packages, while `uv venv` cannot.
fn first_install_script(plan: &Plan, job: &ReadJob) -> Option<String> {
    let first = job.running_steps().find(|step| !step.only_prints())?;
    let is_script = matches!(&first.mentions[..], [one] if one.is_install_script(&plan.pipeline.declared));
    (is_script && job.toolchain.keys().eq(["node"])).then(|| format!("{}:{}", job.id, first.label))
}

/// A command, with those of the package scripts that it starts.
fn text_to_approve(command: &str, mentions: &[Mention]) -> String {
    let mut text = command.trim().to_owned();
    for one in mentions.iter().filter(|one| !one.place.scripts.is_empty() && !one.is_launcher) {
        text += &format!("\n  {}", crate::shell::line(&one.words));
    }
    text
}

fn add_programs<'a>(plan: &Plan, group: &mut Group, called: impl Iterator<Item = &'a str>) {
    for name in called.map(program) {
        let Some(supply) = Supply::of_program(plan, name) else { continue };
        if !group.programs.contains(&supply) {
            group.programs.push(supply);
        }
    }
}

/// Moves each step that needs a sandboxed build into that build's workspace, where the build's files are.
pub(super) fn follow_builds(plan: &mut Plan) {
    if plan.groups.is_empty() {
        return;
    }
    for node in petgraph::algo::toposort(&plan.dag.graph, None).unwrap_or_default() {
        let Some(unit) = plan.units.get(node.index()) else { continue };
        if unit.placement.is_some()
            || unit.part_of.is_some()
            || unit.step.value.is_some()
            || !unit.gate.may_run()
        {
            continue;
        }
        let Some(group) = build_before(plan, node) else { continue };
        let is_confined = unit.tool.is_some() && unit.step.uses.is_none() && unit.step.sandbox != Some(false);
        if unit.step.sandbox != Some(false) {
            plan.groups[group].members.push(node.index());
            plan.units[node.index()].placement = Some(Placement { group, is_confined });
        }
    }
}

/// The group of a sandboxed build that a unit names, by itself or by its stage.
fn build_before(plan: &Plan, node: NodeIndex) -> Option<usize> {
    let own_stage =
        plan.units[node.index()].stage.as_ref().and_then(|stage| plan.pipeline.stages.get_index_of(stage));
    let own_start = own_stage.map(|stage| plan.dag.stages[stage].0);
    let mut named = Vec::new();
    for edge in plan.dag.graph.edges_directed(node, Incoming) {
        let source = petgraph::visit::EdgeRef::source(&edge);
        if Some(source) != own_start {
            named.push(source);
        } else if plan.units[node.index()].commands.run.is_some() {
            let edges =
                plan.dag.graph.edges_directed(source, Incoming).filter(|edge| *edge.weight() == Edge::Needs);
            named.extend(edges.map(|edge| petgraph::visit::EdgeRef::source(&edge)));
        }
    }
    let builds =
        named.into_iter().flat_map(|source| plan.dag.members(source)).map(|index| &plan.units[index]);
    let mut builds = builds.filter(|other| {
        other.is_build()
            && other.in_job.is_none()
            && other.guest.is_none()
            && other.is_sandboxed()
            && other.gate.may_run()
    });
    builds.next()?.placement.map(|placement| placement.group)
}
