//! Where a step runs, with which environment, and whether it has what it requires.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::expr::{self, Context};
use crate::pipeline::Condition;
use crate::plan::{Plan, Unit};
use crate::process::Launch;
use crate::repo::paths;
use crate::unverified::Unverified;

#[derive(Clone)]
pub struct Setup {
    /// With `out`, and with `files` as seen from `folder`.
    pub context: Context,
    pub launch: Launch,
    /// Where it runs, from the root.
    pub folder: String,
    pub out: PathBuf,
    pub log: PathBuf,
    /// The log's path from the root.
    pub shown_log: String,
}

impl Setup {
    pub fn at(
        plan: &Plan,
        unit: &Unit,
        id: &str,
        context: &Context,
        root: &Path,
        out: PathBuf,
        shown_log: String,
    ) -> Result<Self, Unverified> {
        let context = context.with([("out", out.to_string_lossy().into())]);
        let dir = expr::text(unit.step.dir.as_deref().unwrap_or_default(), &context)
            .map_err(|mistake| Unverified::of_key("dir", mistake))?;
        // A job may name its folder by way of `root`.
        let dir = Path::new(&dir)
            .strip_prefix(root)
            .map_or(dir.clone(), |inner| paths::relative(unit.folder(), &inner.to_string_lossy()));
        let folder = paths::join(unit.folder(), &dir);
        let context =
            context.with((!dir.is_empty()).then(|| unit.selection.names(&folder)).into_iter().flatten());
        let launch = Launch {
            command: String::new(),
            dir: root.join(&folder).components().collect(),
            env: environment(plan, unit, id, &folder, &context)?,
            shell: unit.step.shell.clone(),
            ..Launch::default()
        };
        Ok(Self { context, launch, folder, out, log: plan.repo.root.join(&shown_log), shown_log })
    }

    /// A tool that is known by the output that says it is `missing` cannot be told absent yet.
    pub fn lacks(&self, tool: &str, missing: Option<&str>) -> bool {
        missing.is_none() && self.launch.which(tool).is_none()
    }
}

/// The requirements that are not met, each with the stage that alone depends on it.
pub fn absent(
    unit: &Unit,
    context: &Context,
    is_absent: impl Fn(&str, Option<&str>) -> bool,
) -> Result<Vec<(Option<String>, Unverified)>, Unverified> {
    let fault = |mistake| Unverified::of_key("requires", mistake);
    let say = |text: &Option<String>| {
        text.as_ref().map(|text| expr::text(text, context)).transpose().map_err(fault)
    };
    let mut all = Vec::new();
    for need in unit.step.requires.iter() {
        if !Condition::holds(&need.when, true, context).map_err(fault)? {
            continue;
        }
        let tool = expr::text(&need.tool, context).map_err(fault)?;
        let found = match need.found {
            Some(_) => Condition::holds(&need.found, true, context).map_err(fault)?,
            None => !is_absent(&tool, need.missing.as_deref()),
        };
        if !found {
            let install = say(&need.install)?
                .map_or_else(|| format!("install {tool}"), |command| format!("run `{command}`"));
            let reason = say(&need.reason)?.unwrap_or_else(|| format!("{tool} is not installed"));
            all.push((need.stage.clone(), Unverified::new(reason, say(&need.fix)?.unwrap_or(install))));
        }
    }
    Ok(all)
}

fn environment(
    plan: &Plan,
    unit: &Unit,
    id: &str,
    folder: &str,
    context: &Context,
) -> Result<Vec<(String, OsString)>, Unverified> {
    let mut variables = vec![("GATE_STEP".to_owned(), OsString::from(id))];
    variables.extend(unit.path(plan, folder).map(|path| ("PATH".to_owned(), path)));
    let of_project = unit
        .project
        .iter()
        .flat_map(|project| &plan.pipeline.projects[&project.kind].env)
        .map(|(name, text)| (name, text.clone()));
    let own = unit.step.env.iter().map(|(name, value)| (name, crate::text::of_value(value)));
    for (name, template) in of_project.chain(own) {
        let value = expr::text(&template, context)
            .map_err(|mistake| Unverified::of_key(&format!("env.{name}"), mistake))?;
        // A template that comes to nothing leaves the variable as it is.
        if !value.is_empty() || template.is_empty() || unit.in_job.is_some() {
            variables.push((name.clone(), value.into()));
        }
    }
    Ok(variables)
}
