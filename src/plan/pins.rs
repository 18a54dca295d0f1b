//! The releases of its tools that a job of CI installs by name, as with `pip install black==24.10.0`.

use indexmap::IndexMap;

use super::Plan;
use super::jobs::ReadStep;
use crate::ecosystem::python;
use crate::text::any_wildcard;
use crate::tools::{COMMANDS, Mention, patterns};

/// The whole environment of a tool whose release a job names, with the tool first. `steps` end with the one that calls it.
/// `None` for a test runner, and where the job installs anything in another way: the tool may then need the project's packages.
pub(super) fn of_tool(plan: &Plan, steps: &[ReadStep], name: &str) -> Option<Vec<String>> {
    let (tool, step) = (plan.pipeline.tool(name)?, plan.pipeline.any_step(name)?);
    if plan.runs_tests(step.stage.as_deref()) {
        return None;
    }
    let mut all = IndexMap::new();
    for mention in steps.iter().filter(|step| step.runs()).flat_map(|step| &step.mentions) {
        if mention.installs() {
            all.extend(named_packages(mention)?);
        } else if mention.is_launcher && patterns::program(&mention.words[0].text) != "python" {
            // `uv run` installs the project.
            return None;
        }
    }
    let own =
        tool.package.iter().find_map(|package| all.shift_remove(package)).filter(|own| own.contains("=="))?;
    Some([own].into_iter().chain(all.into_values()).collect())
}

/// By name, the requirements of a `pip install` that has nothing else.
fn named_packages(install: &Mention) -> Option<IndexMap<String, String>> {
    patterns::matches(&COMMANDS.python_installs, &install.words).then_some(())?;
    let start = install.words.iter().position(|word| word.text == "install")? + 1;
    let mut all = IndexMap::new();
    for word in install.words[start..].iter().filter(|word| !COMMANDS.plain_pip_flags.contains(&word.text)) {
        let name = python::named_by(&word.text).filter(|_| !word.text.contains(['/', '@']))?;
        if !any_wildcard(&COMMANDS.idle_packages, &name) {
            all.insert(name, word.text.clone());
        }
    }
    Some(all)
}
