//! The variables, settings and package caches of a sandbox.

mod mentions;
pub mod packages;
pub mod preset;
mod settings;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::sync::LazyLock;

use globset::GlobSet;

pub use mentions::Mentions;
use preset::{Machine, PRESET, Places, name_globs};

static ALLOWED: LazyLock<GlobSet> =
    LazyLock::new(|| name_globs(&PRESET.variables.pass).expect("a valid preset"));

pub struct Environment {
    pub variables: BTreeMap<OsString, OsString>,
    pub mentions: Mentions,
}

/// Also fills the sandbox's home. `pass_env` are the team's globs for further variables.
pub fn prepare(machine: &Machine, places: &Places, pass_env: &[String]) -> io::Result<Environment> {
    let mut mentions = Mentions::default();
    let mut variables = allowed_variables(machine, &mut mentions);
    for (name, default) in &PRESET.variables.defaults {
        let condition = default.when.as_ref().unwrap_or(&default.folder);
        if let Some(home) = machine.homes.iter().find(|home| home.join(without_home(condition)).exists()) {
            variables.entry(name.into()).or_insert_with(|| home.join(without_home(&default.folder)).into());
        }
    }
    for (name, template) in &PRESET.variables.set {
        variables.insert(name.into(), places.fill(template).into());
    }
    pass_requested(machine, pass_env, &mut variables)?;

    let mut path = OsString::from(places.prefix.join("bin"));
    if let Some(rest) = machine.variable("PATH") {
        path.push(":");
        path.push(rest);
    }
    variables.insert("PATH".into(), path);

    settings::copy_all(machine, places.home, &mut mentions)?;
    mentions.paths.extend(packages::link(places, machine)?);
    Ok(Environment { variables, mentions })
}

fn without_home(path: &str) -> &str {
    path.trim_start_matches("~/")
}

fn allowed_variables(machine: &Machine, mentions: &mut Mentions) -> BTreeMap<OsString, OsString> {
    let mut variables = BTreeMap::new();
    for (name, value) in machine.variables.iter().filter(|(name, _)| ALLOWED.is_match(name)) {
        // What is exempt from the proxy is not thereby a registry.
        let value = match value.to_str() {
            Some(text) if !name.eq_ignore_ascii_case("no_proxy") => mentions.admit(text).into(),
            _ => value.clone(),
        };
        variables.insert(name.clone(), value);
    }
    variables
}

/// These are passed as they are, but a glob such as `*` never undoes what the sandbox sets.
fn pass_requested(
    machine: &Machine,
    pass_env: &[String],
    variables: &mut BTreeMap<OsString, OsString>,
) -> io::Result<()> {
    let requested = requested_names(pass_env)?;
    for (name, value) in machine.variables.iter().filter(|(name, _)| requested.is_match(name)) {
        if !PRESET.variables.set.contains_key(&*name.to_string_lossy()) {
            variables.insert(name.clone(), value.clone());
        }
    }
    Ok(())
}

fn requested_names(pass_env: &[String]) -> io::Result<GlobSet> {
    let mut patterns = pass_env.to_vec();
    if let Some(list) = std::env::var_os("GATE_SANDBOX_ENV") {
        patterns.extend(list.to_string_lossy().split(',').map(|name| name.trim().to_owned()));
    }
    name_globs(&patterns)
}

/// Whether a requested variable holds a URL, which may be that of a real database. Those that every sandbox gets do not count.
pub fn passes_url(pass_env: &[String]) -> bool {
    let Ok(requested) = requested_names(pass_env) else { return true };
    std::env::vars_os().any(|(name, value)| {
        requested.is_match(&name) && !ALLOWED.is_match(&name) && value.to_string_lossy().contains("://")
    })
}
