//! Looks up and keeps the results of a chain of sandboxed steps. A hit needs no workspace.

use tokio::runtime::Handle;

use super::chain::{self, Chain, Chains, Lookup, Results};
use super::reads;
use super::state::JobState;
use crate::cache::{self, Basis, Input, Key, ReadLists, States};
use crate::pipeline::Caching;
use crate::plan::{Gate, Plan};
use crate::step::asked::{self, OUT};
use crate::step::inputs::{self, Keyed, Unkeyed};
use crate::step::runner::Runner;
use crate::step::setup::Setup;
use crate::step::stores::Reuse;
use crate::{process, text};

/// One step's command, variables and folder, with what its `cache` table names.
pub(super) fn basis_of(plan: &Plan, reuse: &Reuse, index: usize) -> Result<Basis, Unkeyed> {
    let unit = &plan.units[index];
    let group = unit.placement.map(|placement| &plan.groups[placement.group]).ok_or(Unkeyed::NoSandbox)?;
    let context = unit.context_with_files();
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
    key.add("the target branch", format!("{:?}", plan.target));
    key.add("the sandbox's settings", format!("{:?}", plan.pipeline.sandbox));
    Ok(Basis::new(key, reads::scratch(plan)).with(inputs, &plan.repo, &reuse.known.states())?)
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

/// It blocks.
pub(super) fn look_up(plan: &Plan, reuse: &Reuse, units: &[usize]) -> Lookup {
    let Ok(start) = start_of(plan, reuse, units) else { return Lookup::Nothing(None) };
    let found = ReadLists::of(&reuse.cache, &start.key).find(|reads| {
        let basis = with_reads(plan, start.clone(), reads, &reuse.known.states())?;
        let parts = Handle::current().block_on(reuse.cache.get(&basis.name()))?;
        let results: Results = serde_json::from_slice(parts.first()?).ok()?;
        remember(plan, reuse, units, &basis);
        Some(results)
    });
    found.map_or(Lookup::Nothing(Some(start)), Lookup::Found)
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
    reuse.cache.put(basis.name(), &[serde_json::to_vec(&progress.results).ok()?]);
    ReadLists::of(&reuse.cache, &start.key).add(&reads);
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
    let basis_for = |reads| with_reads(plan, start.clone(), reads, &reuse.known.states());
    if ReadLists::of(&reuse.cache, &start.key).has_result(basis_for) {
        return None;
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
