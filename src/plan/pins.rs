//! The releases of its tools that a job of CI installs by name, as with `pip install black==24.10.0`.

use super::Plan;
use super::jobs::ReadJob;
use crate::ecosystem::python;
use crate::pipeline::Tool;
use crate::text::any_wildcard;
use crate::tools::{COMMANDS, patterns};

/// The flags of an install that take no value, and do not change which packages it asks for.
const PLAIN_FLAGS: [&str; 7] = ["-U", "--upgrade", "-q", "--quiet", "--user", "--system", "--no-cache-dir"];

/// The whole environment of a tool whose release the job names, with the tool first. `None` for a test runner, and where
/// the job also installs the project or a list of requirements. Such a tool may need the project's environment.
pub(super) fn of_tool(plan: &Plan, job: &ReadJob, name: &str) -> Option<Vec<String>> {
    let (tool, step) = (plan.pipeline.tool(name)?, plan.pipeline.any_step(name)?);
    if plan.runs_tests(step.stage.as_deref()) {
        return None;
    }
    let mut all = named_packages(job)?;
    let own = all.iter().position(|requirement| pins(requirement, tool))?;
    all.swap(0, own);
    Some(all)
}

fn pins(requirement: &str, tool: &Tool) -> bool {
    requirement.contains("==")
        && python::named_by(requirement).is_some_and(|name| tool.package.contains(&name))
}

/// `None` if the job installs anything in another way.
fn named_packages(job: &ReadJob) -> Option<Vec<String>> {
    let mut all = Vec::new();
    for install in job.running_steps().flat_map(|step| &step.mentions).filter(|one| one.installs()) {
        patterns::matches(&COMMANDS.python_installs, &install.words).then_some(())?;
        let start = install.words.iter().position(|word| word.text == "install")? + 1;
        for word in install.words[start..]
            .iter()
            .map(|word| &word.text)
            .filter(|word| !PLAIN_FLAGS.contains(&word.as_str()))
        {
            let name = python::named_by(word)
                .filter(|_| !word.starts_with(['-', '.']) && !word.contains(['/', '@']))?;
            if !any_wildcard(&COMMANDS.idle_packages, &name) {
                all.push(word.clone());
            }
        }
    }
    Some(all)
}
