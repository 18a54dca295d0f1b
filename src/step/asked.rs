//! What a step does, as text for its key: its command or its prompts, and how the answer is read.

use super::inputs::Unkeyed;
use super::setup::{self, Setup};
use crate::expr;
use crate::pipeline::Condition;
use crate::plan::{Plan, Unit};
use crate::record::ScopeKind;
use crate::text;

/// Stands for the step's own folder, which is another in each run.
pub const OUT: &str = "/gate-out";

pub fn command(plan: &Plan, unit: &Unit, setup: &Setup) -> Result<String, Unkeyed> {
    let step = &unit.step;
    let derives_from_out = step.sites().iter().any(|site| {
        ["findings", "metrics"].contains(&site.key[0].as_str())
            && expr::inspect::inspect(site.source, site.form).names("out")
    });
    let command = unit.commands.run.as_ref().filter(|_| !derives_from_out).ok_or(Unkeyed::ReadsOut)?;
    // A folder whose name needs quotes must not change the text.
    let context = &setup.context.with([("out", OUT.into())]);
    let mut facts = Vec::new();
    for spec in step.parse.iter() {
        if Condition::holds(&spec.when, true, context)? {
            let is_used = |(name, _): &(&String, _)| **name == spec.format || spec.format.starts_with("auto");
            let own: Vec<_> = plan.pipeline.formats.iter().filter(is_used).collect();
            let (file, sources) =
                (expr::words(spec.file.as_slice(), context)?, expr::words(&spec.sources, context)?);
            facts.push(format!("{:?}", (&spec.format, &spec.stage, spec.add_unloaded, file, sources, own)));
        }
    }
    // What is missing decides the advice that comes with the result.
    for (stage, unverified) in setup::absent(unit, context, |tool, missing| setup.lacks(tool, missing))? {
        facts.push(format!("{:?}", (stage, unverified.reason, unverified.fix)));
    }
    let helpers = unit.tool.iter().flat_map(|tool| tool.helpers.iter()).map(|helper| helper.text.as_str());
    let facts = text::digest(facts.iter().map(String::as_str).chain(step.part_stages(None)).chain(helpers));
    Ok(format!("{}\n-{facts}", command.lines(context)?.join("\n")))
}

/// All that a model is given, but for what its tools read. What an app shows cannot be told from the tree.
pub fn question(plan: &Plan, unit: &Unit, setup: &Setup) -> Option<String> {
    let ask = unit.step.ask.as_ref()?;
    let has_browser = ask
        .browser
        .as_ref()
        .is_some_and(|browser| expr::text(&browser.url, &setup.context).map_or(true, |url| !url.is_empty()));
    let model = crate::model::choose(&plan.pipeline.models, ask.model.as_deref().unwrap_or("default"))
        .ok()
        .filter(|_| !has_browser)?;
    let parts = ask.split.as_ref().map(|source| expr::eval(source, &setup.context)).transpose().ok()?;
    let context =
        setup.context.with([("part", parts.map(|parts| parts.to_string()).unwrap_or_default().into())]);
    let prompts =
        ask.prompt.iter().map(|prompt| expr::text(prompt, &context).ok()).collect::<Option<Vec<_>>>()?;
    let base = (plan.scope.kind != ScopeKind::Full).then(|| plan.change().ok().map(|change| &change.commit));
    let facts = format!("{:?}", (&model, &plan.pipeline.asking.system, ask, prompts, base));
    Some(format!("{}\n-{}", model.command, text::digest([facts.as_str()])))
}
