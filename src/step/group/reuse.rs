//! Looks up and keeps the results of a chain of sandboxed steps. A hit needs no workspace.

use tokio::runtime::Handle;

use super::chain::{self, Chain, Chains, Lookup, Results};
use super::reads;
use super::state::JobState;
use crate::cache::{self, Basis, Input, Key, States};
use crate::pipeline::Caching;
use crate::plan::{Gate, Plan};
use crate::step::asked::{self, OUT};
use crate::step::inputs::{self, Keyed, Unkeyed};
use crate::step::runner::Runner;
use crate::step::setup::Setup;
use crate::step::stores::Reuse;
use crate::{process, text};

/// How many lists of reads are kept for one chain.
const MOST_LISTS: usize = 4;

/// One step's command, variables and folder, with what its `cache` table names.
pub(super) fn basis_of(plan: &Plan, reuse: &Reuse, index: usize) -> Result<Basis, Unkeyed> {
    let unit = &plan.units[index];
    let group = unit.placement.map(|placement| &plan.groups[placement.group]).ok_or(Unkeyed::NoSandbox)?;
    let context =
        unit.context.with(unit.selection.names(unit.folder())).sized_for(unit.selection.files.len());
    let context = context.with([("job", JobState::new(group).value(None))]);
    let setup = Setup::at(plan, unit, &unit.id, &context, &plan.repo.root, OUT.into(), String::new())?;
    let asked = asked::command(plan, unit, &setup)?;
    let step = Keyed {
        plan,
        known: &reuse.known,
        index,
        context: &setup.context,
        launch: &setup.launch,
        asked: &asked,
    };
    let mut basis = inputs::of(&step)?;
    basis.key.add(
        "the step",
        format!("{:?}", (&unit.commands.run, &unit.step.shell, &unit.step.when, &unit.step.env)),
    );
    if unit.gate == Gate::Later {
        basis.key.add("the change", plan.scope.files.join("\0"));
    }
    Ok(basis)
}

/// What is known of a chain before it runs, or why its results cannot be reused.
fn start_of(plan: &Plan, reuse: &Reuse, units: &[usize]) -> Result<Basis, Unkeyed> {
    if !process::can_confine() {
        return Err(Unkeyed::Unobserved);
    }
    if !plan.pipeline.sandbox.connect.is_empty() {
        return Err(Unkeyed::ReachesServer);
    }
    let (mut key, mut inputs) = (Key::default(), Vec::new());
    for index in units {
        let unit = &plan.units[*index];
        if !Caching::is_on(&unit.step.cache)
            || !unit.is_sandboxed()
            || unit.step.for_each.is_some()
            || unit.reads.results()
        {
            return Err(Unkeyed::SharesSandbox(unit.id.clone()));
        }
        let basis = basis_of(plan, reuse, *index)?;
        key.add(format!("the step {}", unit.id), basis.key.name());
        inputs.extend(basis.inputs);
    }
    let group = units
        .first()
        .and_then(|unit| plan.units[*unit].placement)
        .map(|placement| &plan.groups[placement.group]);
    if group.is_some_and(|group| group.gives_artifacts || !group.receives.is_empty()) {
        return Err(Unkeyed::Artifacts);
    }
    key.add(
        "its job",
        format!(
            "{:?}",
            group.map(|group| (&group.services, &group.toolchain, &group.programs, &group.python))
        ),
    );
    key.add("the sandbox's settings", format!("{:?}", plan.pipeline.sandbox));
    Ok(Basis::new(key, reads::scratch(plan)).with(inputs, &plan.repo, &reuse.known.states())?)
}

fn lists_name(start: &Basis) -> String {
    format!("reads-{}", start.key.name())
}

/// The basis that a list of reads has now.
fn with_reads(plan: &Plan, mut start: Basis, mut reads: cache::Reads, states: &States) -> Option<Basis> {
    if reads.is_selective && !plan.selects_tests() {
        return None;
    }
    if reads.is_partial {
        let base = plan.change().ok().and_then(|change| change.commit.clone());
        let head = plan.repo.head().ok()?.map(|head| (head.commit, head.branch));
        start.key.add("git's history", format!("{:?}", (head, base, plan.repo.references().ok())));
        reads.inputs.push(Input::Tree(start.scratch.reports.clone()));
    }
    start.with(reads.inputs, &plan.repo, states).ok()
}

/// Tries this machine's lists of reads, and then the bucket's. It blocks.
pub(super) fn look_up(plan: &Plan, reuse: &Reuse, units: &[usize]) -> Lookup {
    let Ok(start) = start_of(plan, reuse, units) else { return Lookup::Nothing(None) };
    let (runtime, name) = (Handle::current(), lists_name(&start));
    for is_shared in [false, true] {
        let lists =
            if is_shared { runtime.block_on(reuse.cache.shared(&name)) } else { reuse.cache.used(&name) };
        for list in lists.unwrap_or_default() {
            let Some(basis) = basis_for(plan, reuse, &start, &list) else { continue };
            let Some(parts) = runtime.block_on(reuse.cache.get(&basis.name())) else { continue };
            let Some(results) = parts.first().and_then(|entry| serde_json::from_slice::<Results>(entry).ok())
            else {
                continue;
            };
            remember(plan, reuse, units, &basis);
            return Lookup::Found(results);
        }
    }
    Lookup::Nothing(Some(start))
}

fn basis_for(plan: &Plan, reuse: &Reuse, start: &Basis, list: &[u8]) -> Option<Basis> {
    with_reads(plan, start.clone(), serde_json::from_slice(list).ok()?, &reuse.known.states())
}

/// Notes what the steps' last pass rests on, for `gate plan` and for the scope.
fn remember(plan: &Plan, reuse: &Reuse, units: &[usize], basis: &Basis) {
    let parts = basis.to_parts();
    for unit in units.iter().map(|index| &plan.units[*index]) {
        let last = Basis::last_of(&plan.repo.root, &unit.id, unit.selection.whole);
        if reuse.cache.local(&last).is_none_or(|known| known.first() != parts.first()) {
            reuse.cache.keep_local(&last, &parts);
        }
    }
}

pub(super) fn keep_all(runner: &Runner, reuse: &Reuse, chains: Chains) {
    for chain in chains.all {
        keep(runner, reuse, chain);
    }
}

fn keep(runner: &Runner, reuse: &Reuse, chain: Chain) -> Option<()> {
    let plan = &*runner.plan;
    let Lookup::Nothing(Some(start)) = chain.lookup.into_inner()? else { return None };
    let progress =
        chain.progress.into_inner().ok().filter(|it| !it.is_spoilt && !it.reads.has_changed_meanwhile)?;
    let reads = cache::Reads {
        inputs: progress.reads.inputs.into_iter().collect(),
        is_partial: progress.reads.is_partial,
        is_selective: progress.reads.is_selective,
    };
    let basis = with_reads(plan, start.clone(), reads.clone(), &States::new(plan.repo.clone(), None))?;
    if reads::has_changed_since(plan, basis.inputs.iter(), runner.started_at) {
        return None;
    }
    let list = serde_json::to_vec(&reads).ok()?;
    let older =
        reuse.cache.local(&lists_name(&start)).unwrap_or_default().into_iter().filter(|older| *older != list);
    let lists: Vec<Vec<u8>> = [list.clone()].into_iter().chain(older).take(MOST_LISTS).collect();
    reuse.cache.put(basis.name(), &[serde_json::to_vec(&progress.results).ok()?]);
    reuse.cache.put(lists_name(&start), &lists);
    remember(plan, reuse, &chain.units, &basis);
    Some(())
}

/// For `gate plan`: `None` if a sandboxed step's result would be reused, else why not.
pub fn why_again(plan: &Plan, reuse: &Reuse, index: usize) -> Option<String> {
    let unit = &plan.units[index];
    let members = &plan.groups[unit.placement?.group].members;
    let units =
        chain::split(plan, members).into_iter().find(|units| units.contains(&index)).unwrap_or_default();
    let start = match start_of(plan, reuse, &units) {
        Ok(start) => start,
        Err(why) => return Some(why.to_string()),
    };
    for list in reuse.cache.local(&lists_name(&start)).unwrap_or_default() {
        if basis_for(plan, reuse, &start, &list)
            .is_some_and(|basis| reuse.cache.local(&basis.name()).is_some())
        {
            return None;
        }
    }
    let last = reuse.cache.local(&Basis::last_of(&plan.repo.root, &unit.id, unit.selection.whole));
    let Some(last) = last.and_then(|parts| Basis::from_parts(&parts)) else {
        return Some("no result is in the cache".into());
    };
    let changed = last.changed(&plan.repo, &reuse.known.states(), |_| true).unwrap_or_default();
    let mut names: Vec<String> = changed.into_iter().map(Input::words).collect();
    if names.is_empty() {
        names = start.key.changes_since(&last.key);
    }
    Some(format!("changed: {}", text::some_of(&names)))
}
