//! Holds a loaded pipeline to every rule, in order.

use super::dag::{Dag, Member};
use super::validate::Validator;
use super::{Diagnostics, Loaded, expressions, step_name};

pub(super) fn validate(loaded: &Loaded) -> Result<(), Diagnostics> {
    let pipeline = &*loaded.pipeline;
    let mut members: Vec<Member> = Vec::new();
    for (id, step) in &pipeline.steps {
        members.push(Member {
            id: id.clone(),
            name: step_name(id),
            step,
            stage: step.stage.as_deref(),
            part_of: None,
            is_early: false,
            job: None,
        });
    }
    for (index, (id, step)) in pipeline.steps.iter().enumerate() {
        let part = |stage| Member {
            id: format!("{id}:{stage}"),
            name: step_name(id),
            step,
            stage: Some(stage),
            part_of: Some(index),
            is_early: false,
            job: None,
        };
        let stages = step
            .part_stages(pipeline.tool(id))
            .into_iter()
            .filter(|stage| pipeline.stages.contains_key(*stage));
        members.extend(stages.map(part));
    }
    for (name, job) in &pipeline.jobs {
        for (index, step) in job.steps.iter().enumerate() {
            let label = step.name.clone().unwrap_or_else(|| (index + 1).to_string());
            members.push(Member {
                id: format!("{name}:{label}"),
                name,
                step,
                stage: step.stage.as_deref().or(job.stage.as_deref()),
                part_of: None,
                is_early: true,
                job: Some(name),
            });
        }
    }
    let mut validator =
        Validator { loaded, pipeline, dag: Dag::build(pipeline, &members), faults: Vec::new() };
    validator.verdicts();
    validator.stages();
    pipeline.steps.iter().for_each(|(id, step)| validator.step(id, step));
    validator.jobs();
    validator.order(&members);
    validator.rules();
    validator.metrics();
    validator.tables();
    expressions::check(&mut validator);
    super::effects::check(&mut validator);
    // A misspelt name also leaves something unused, and is the mistake to show.
    if validator.faults.is_empty() {
        super::unused::check(&mut validator);
    }
    if validator.faults.is_empty() { Ok(()) } else { Err(Diagnostics(validator.faults)) }
}
