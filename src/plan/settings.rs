//! The values that are known before anything runs: the environment, inputs and vars.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value as Json;

use super::{Plan, Request};
use crate::expr::{self, Context, Value};
use crate::pipeline::{Diagnostic, Diagnostics, Loaded, Pipeline, parse_duration};
use crate::record::store::STATE;
use crate::repo::{Repo, RepoError};
use crate::text;

/// The input that every pipeline takes.
const TIMEOUT: &str = "timeout";

pub(super) fn surroundings(repo: &Arc<Repo>, pipeline: &Pipeline, no_cache: bool) -> Context {
    let variables = std::env::vars_os()
        .map(|(name, value)| (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned()));
    let context = with_name(&Context::default(), "branch", repo, Repo::branch);
    let context = with_name(&context, "repository", repo, |repo| Ok(repo.name()?.unwrap_or_default()));
    let context = with_name(&context, "target_branch", repo, Repo::default_branch);
    with_name(&context, "default_branch", repo, Repo::default_branch).with([
        ("env", Value::from_pairs(variables)),
        ("root", repo.root.to_string_lossy().into()),
        ("state", repo.root.join(STATE).to_string_lossy().into()),
        ("paths", expr::value_of(&pipeline.paths)),
        ("on_base", false.into()),
        ("in_checkout", repo.is_checkout().into()),
        ("no_cache", no_cache.into()),
    ])
}

/// Adds the name of a branch or of the repository. Git is asked only if an expression reads it.
fn with_name(
    context: &Context,
    name: &'static str,
    repo: &Arc<Repo>,
    find: fn(&Repo) -> Result<String, RepoError>,
) -> Context {
    let repo = repo.clone();
    context.with_lazy(name, move || match find(&repo) {
        Ok(branch) => branch.into(),
        Err(error) => expr::failure(error.to_string()),
    })
}

impl Request {
    /// The base that the user names, by a flag or in the pipeline.
    pub fn base_in<'a>(&'a self, pipeline: &'a Pipeline) -> Option<&'a str> {
        self.base.as_deref().or(pipeline.base.as_deref())
    }

    /// Whether a flag sets the input. `-` and `_` are the same in its name.
    pub fn sets_input(&self, name: &str) -> bool {
        let mut names = self.set.iter().filter_map(|given| given.split('=').next());
        names.any(|given| given.replace('-', "_") == name.replace('-', "_"))
    }
}

pub(super) fn inputs(
    loaded: &Loaded,
    given: &[String],
    context: &Context,
) -> Result<IndexMap<String, Json>, Diagnostics> {
    let declared = &loaded.pipeline.inputs;
    let mut set = IndexMap::new();
    for assignment in given {
        let (written, text) =
            assignment.split_once('=').map_or((assignment.as_str(), None), |(name, text)| (name, Some(text)));
        let same = |name: &&String| name.replace('-', "_") == written.replace('-', "_");
        let Some((name, input)) =
            declared.get_key_value(written).or_else(|| declared.iter().find(|(name, _)| same(name)))
        else {
            if written == TIMEOUT {
                parse_duration(text.unwrap_or_default())
                    .map_err(|mistake| format!("`--timeout`: {mistake}"))?;
                continue;
            }
            let help = if declared.is_empty() {
                "this pipeline has no inputs; `gate run --help` lists the flags".into()
            } else {
                text::suggest(written, declared.keys())
            };
            return Err(Diagnostic::new(format!("unknown input or flag `{written}`")).help(help).into());
        };
        let text = text.or(input.default.is_boolean().then_some("true"));
        let value = text
            .ok_or_else(|| format!("it needs a value, as in `--{name}=VALUE`"))
            .and_then(|text| input.parse(text).map_err(|mistake| mistake.to_string()));
        set.insert(
            name,
            value.map_err(|mistake| {
                Diagnostic::new(format!("the input `{name}`: {mistake}"))
                    .help(input.help.as_ref().map(|help| format!("correct `--{name}`: {help}")))
            })?,
        );
    }
    let mut values = IndexMap::new();
    for (name, input) in declared {
        let value = match set.swap_remove(name) {
            Some(value) => value,
            None => without_flag(input, context)
                .map_err(|mistake| loaded.fault(&["inputs", name, "default_from"], mistake.to_string()))?,
        };
        values.insert(name.clone(), value);
    }
    Ok(values)
}

#[derive(Debug, thiserror::Error)]
pub(super) enum BadDefault {
    #[error(transparent)]
    Expression(#[from] expr::ExprError),
    #[error(transparent)]
    Value(#[from] crate::pipeline::InputError),
}

/// The value of an input that no flag sets.
pub(super) fn without_flag(input: &crate::pipeline::Input, context: &Context) -> Result<Json, BadDefault> {
    let Some(source) = &input.default_from else { return Ok(input.default.clone()) };
    let value = expr::to_json(&expr::eval(source, context)?)?;
    if value.is_null() {
        return Ok(input.default.clone());
    }
    input.check(&value)?;
    Ok(value)
}

/// Gives `--timeout` to each step with no `timeout` of its own. It wins over a stage's.
pub(super) fn limit_time(plan: &mut Plan) {
    let given =
        plan.request.set.iter().rev().find_map(|input| input.strip_prefix(TIMEOUT)?.strip_prefix('='));
    let Some(limit) = given.and_then(|text| parse_duration(text).ok()) else { return };
    // A pipeline that declares the input says itself what its stages make of it.
    let is_declared = plan.pipeline.inputs.contains_key(TIMEOUT);
    for unit in &mut plan.units {
        let has_own = if is_declared { unit.timeout.is_some() } else { unit.step.timeout.is_some() };
        if !has_own && unit.step.service.is_none() {
            unit.timeout = Some(limit);
        }
    }
}

pub(super) fn vars(loaded: &Loaded, context: &Context) -> Result<IndexMap<String, Json>, Diagnostics> {
    let known = Facts::default();
    let context = context.with([("vars", known.value())]);
    let mut values = IndexMap::new();
    for (name, data) in &loaded.pipeline.vars {
        let json = expr::compute(data, &context).and_then(|value| expr::to_json(&value));
        let json = json.map_err(|mistake| loaded.fault(&["vars", name], mistake))?;
        known.add(name, expr::value_of(&json));
        values.insert(name.clone(), json);
    }
    Ok(values)
}

/// A table that grows while the expressions that fill it read it.
#[derive(Clone, Debug, Default)]
pub(super) struct Facts(Arc<FactTable>);

#[derive(Debug, Default)]
struct FactTable(std::sync::RwLock<IndexMap<String, Value>>);

impl minijinja::value::Object for FactTable {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.read().ok()?.get(key.as_str()?).cloned()
    }

    fn is_true(self: &Arc<Self>) -> bool {
        true
    }
}

impl Facts {
    pub fn add(&self, name: &str, value: Value) {
        self.0.0.write().into_iter().for_each(|mut table| _ = table.insert(name.to_owned(), value.clone()));
    }

    pub fn value(&self) -> Value {
        Value::from_dyn_object(self.0.clone())
    }
}
