//! `pubspec.yaml`.

use super::{Install, Manifest, Site, Unreadable, files, words};

pub(super) fn read(site: &Site) -> Result<Manifest, Unreadable> {
    let data = site.files.data("pubspec.yaml")?;
    let packages: Vec<String> = ["dependencies", "dev_dependencies"]
        .iter()
        .flat_map(|table| files::keys(&data[table]))
        .cloned()
        .collect();
    let program = if packages.iter().any(|name| name == "flutter") { "flutter" } else { "dart" };
    let install = Install {
        folder: site.files.folder.to_owned(),
        command: words(&format!("{program} pub get")),
        is_done: site.files.above_with(&[".dart_tool"]).is_some() || packages.is_empty(),
    };
    Ok(Manifest {
        name: data["name"].as_str().map(str::to_owned),
        add: format!("{program} pub add --dev"),
        install: Some(install),
        packages,
        ..Manifest::default()
    })
}
