//! A Gradle module. Its build file is a program, so only the usual ways of saying things are read.

use super::manifest::GradleFacts;
use super::{Manifest, Own, Site, Unreadable};
use crate::repo::paths;
use crate::text::{self, re};

/// What every module of a build is made with.
const SHARED: [&str; 3] = ["buildSrc", "build-logic", "gradle"];

/// A module's path as both `project(":a:b-c")` and `projects.a.bC` spell it.
fn spelt(path: &str) -> String {
    path.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
}

pub(super) fn read(site: &Site) -> Result<Manifest, Unreadable> {
    let files = site.files;
    let written = [files.text("build.gradle")?, files.text("build.gradle.kts")?];
    let script = text::without_comment_lines(&written.into_iter().flatten().collect::<String>());
    let outer = site.parent.as_ref().and_then(|parent| match &parent.own {
        Own::Gradle(facts) if !files.has("settings.gradle") && !files.has("settings.gradle.kts") => {
            Some(facts)
        }
        _ => None,
    });
    let top = outer.map_or(files.folder, |facts| &facts.top);

    let modules =
        re!(r#"project\s*\(\s*(?:path\s*[:=]\s*)?["']([^"']+)|\bprojects\.([\w.]+)"#).captures_iter(&script);
    let modules = modules.filter_map(|found| Some(spelt(found.get(1).or(found.get(2))?.as_str())));
    let platform = if re!(r"com\.android\.|plugins\.android|(?m:^android\s*\{)").is_match(&script) {
        "android"
    } else if script.to_lowercase().contains("multiplatform") {
        "multiplatform"
    } else {
        "jvm"
    };
    let facts = GradleFacts {
        is_top: outer.is_none(),
        platform,
        has_flavours: script.contains("productFlavors"),
        fails_fast: script.contains("failFast"),
        top: top.to_owned(),
    };
    Ok(Manifest {
        name: Some(paths::join(top, &spelt(paths::within(top, files.folder).unwrap_or_default()))),
        packages: modules.chain(SHARED.map(str::to_owned)).map(|name| paths::join(top, &name)).collect(),
        own: Own::Gradle(facts),
        ..Manifest::default()
    })
}
