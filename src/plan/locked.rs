//! Refuses the flags that would change or leave out what is locked.

use super::{Gate, Plan};
use crate::pipeline::{Diagnostic, Loaded};

pub(super) fn check(loaded: &Loaded, plan: &Plan) -> Result<(), Diagnostic> {
    let (locks, request) = (&loaded.locks, &plan.request);
    let mut refusals = Vec::new();
    refusals.extend(
        locks
            .inputs
            .iter()
            .filter(|(name, _)| request.sets_input(name))
            .map(|(name, lock)| lock.refusal(&format!("the input `{name}` cannot be set"))),
    );
    let flags = [
        ("scope", request.scope.is_some_and(|scope| scope != plan.pipeline.scope)),
        ("base", request.base.is_some()),
    ];
    refusals.extend(
        locks
            .all
            .iter()
            .filter(|lock| flags.contains(&(&lock.entry, true)))
            .map(|lock| lock.refusal(&format!("`--{}` cannot be given", lock.entry))),
    );
    let skipped = |gate: &Gate| *gate == Gate::left_out("--skip");
    for unit in plan.units.iter().filter(|unit| skipped(&unit.gate)) {
        let is_last = |stage: &&String| {
            plan.units
                .iter()
                .all(|other| other.stage != unit.stage || !other.gate.may_run() || !other.step.is_check())
                && locks.stages.contains_key(*stage)
        };
        let lock =
            locks.steps.get(&unit.name).or_else(|| locks.stages.get(unit.stage.as_ref().filter(is_last)?));
        refusals.extend(lock.map(|lock| lock.refusal(&format!("`{}` cannot be skipped", unit.id))));
    }
    for ((name, _), _) in plan.pipeline.stages.iter().zip(&plan.stages).filter(|(_, gate)| skipped(gate)) {
        refusals.extend(
            locks.stages.get(name).map(|lock| lock.refusal(&format!("the stage `{name}` cannot be skipped"))),
        );
    }
    let Some(refusal) = refusals.into_iter().next() else { return Ok(()) };
    Err(Diagnostic::new(refusal)
        .help("remove the flag, or ask that file's owners to change the lock".to_owned()))
}
