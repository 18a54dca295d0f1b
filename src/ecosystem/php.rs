//! `composer.json`.

use serde_json::Value;

use super::{Install, Manifest, Site, Unreadable, files, node, words};

const MANIFEST: &str = "composer.json";

pub(super) fn read(site: &Site) -> Result<Manifest, Unreadable> {
    let data = site.files.json(MANIFEST)?;
    let packages: Vec<String> =
        ["require", "require-dev"].iter().flat_map(|table| files::keys(&data[table])).cloned().collect();
    let is_done = site.files.has("vendor/autoload.php") || packages.is_empty();
    Ok(Manifest {
        name: data["name"].as_str().map(str::to_owned),
        scripts: node::scripts(site.files, MANIFEST, &data, |script| Some(as_shell(script)))?,
        script_runner: words("composer run-script"),
        add: "composer require --dev".into(),
        install: Some(Install {
            folder: site.files.folder.to_owned(),
            command: words("composer install"),
            is_done,
        }),
        packages,
        ..Manifest::default()
    })
}

/// A script is a command or a list of them, in which `@` starts what Composer itself resolves.
fn as_shell(script: &Value) -> String {
    let command =
        |line: &str| match line.strip_prefix('@').map(|rest| rest.split_once(' ').unwrap_or((rest, ""))) {
            Some((program @ ("php" | "composer"), rest)) => format!("{program} {rest}"),
            Some(("putenv", rest)) => format!("export {rest}"),
            Some((script, rest)) => format!("composer run-script {script} -- {rest}"),
            None => line.to_owned(),
        };
    let commands =
        files::strings(script).into_iter().filter(|line| !line.ends_with("::disableProcessTimeout"));
    commands.map(command).collect::<Vec<_>>().join(" && ")
}
