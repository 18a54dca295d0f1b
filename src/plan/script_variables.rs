//! What a package manager tells a script, for the commands of one that gate starts by themselves.

use super::Project;
use super::templates::as_text;
use crate::ecosystem::Own;
use crate::pipeline::Step;
use crate::repo::paths;

pub(super) fn add(step: &mut Step, project: &Project, script: &str) {
    let manifest = &project.manifest;
    let Own::Node(facts) = &manifest.own else { return };
    let from_root = |path: &str| match path {
        "" => "{{ root }}".to_owned(),
        path => format!("{{{{ root }}}}/{}", as_text(path)),
    };
    let mut variables = vec![
        ("npm_lifecycle_event", as_text(script)),
        ("npm_package_name", as_text(manifest.name.as_deref().unwrap_or_default())),
        ("npm_package_version", as_text(&facts.version)),
        ("npm_package_json", from_root(&paths::join(&project.dir, "package.json"))),
        ("INIT_CWD", from_root(&project.dir)),
    ];
    let top = manifest.install.as_ref().filter(|_| facts.pm == "npm");
    variables.extend(top.map(|install| ("npm_config_local_prefix", from_root(&install.folder))));
    // It keeps a Yarn that the script starts from printing its banner.
    variables.extend((facts.pm == "yarn").then(|| ("YARN_WRAP_OUTPUT", "false".to_owned())));
    for (name, value) in variables {
        step.env.entry(name.to_owned()).or_insert(value.into());
    }
}
