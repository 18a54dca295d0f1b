//! The toolchain that a container image or a version file names.

use regex::Regex;

use super::output::{Job, Step};
use super::sources::Sources;
use super::yaml::Node;
use crate::import::facts::FACTS;
use crate::repo::paths;
use crate::sandbox::toolchain::in_tool_versions;
use crate::text::re;

pub fn is_version_file(name: &str) -> bool {
    name.starts_with('.') && name.ends_with("-version")
        || [".nvmrc", ".tool-versions", "go.mod", "pyproject.toml", "package.json"].contains(&name)
}

/// The version of a toolchain that a file asks for.
pub fn version_in(sources: &Sources, file: &str, toolchain: &str) -> Option<String> {
    let source = sources.peek(file).ok()?;
    let version = match paths::name(file) {
        "go.mod" => format!(">={}", re!(r"(?m)^go\s+(\S+)").captures(&source)?.get(1)?.as_str()),
        "pyproject.toml" => {
            re!(r#"(?m)^requires-python\s*=\s*["']([^"']+)"#).captures(&source)?[1].to_owned()
        }
        "package.json" => {
            let manifest: serde_json::Value = serde_json::from_str(&source).ok()?;
            manifest["volta"][toolchain].as_str().or(manifest["engines"][toolchain].as_str())?.to_owned()
        }
        ".tool-versions" => {
            in_tool_versions(&source, file).into_iter().find(|it| it.tool == toolchain)?.version
        }
        name if name.ends_with(".toml") => return None,
        _ => re!(r"(?m)^[ \t]*v?([^#\s]+)").captures(&source)?[1].to_owned(),
    };
    sources.record(&format!("{file}#{toolchain}"), &version);
    Some(version)
}

/// Gives a job the toolchain of its image. Any other image is a gap.
pub fn use_image(job: &mut Job, image: &str, at: &Node) {
    let name = paths::name(image.split('@').next().unwrap_or(image));
    let (name, tag) = name.split_once(':').unwrap_or((name, ""));
    // A mirror may stand before an official image's name. After any other owner it is another image.
    let owner = paths::name(paths::parent(image));
    let is_official = owner.is_empty() || owner == "library" || owner.contains(['.', '$']);
    let Some(toolchain) = FACTS.images.get(&paths::join(if is_official { "" } else { owner }, name)) else {
        return job.gap("container", at.unreadable(format!("CI runs the job in the image {image}")));
    };
    // A tag starts with the version of what the image is named for, as in uv's `0.9-python3.13`.
    let is_named_for_it = is_official || name == toolchain;
    let tag = if is_named_for_it { tag } else { tag.split_once(toolchain).map_or("", |(_, after)| after) };
    if let Some(version) = re!(r"^\d+(\.\d+)*").find(tag) {
        job.toolchain.insert(toolchain.clone(), version.as_str().to_owned());
    }
}

/// Whether a step only installs a toolchain, as `uv python install 3.12` does. The job then asks for that one.
pub fn use_command(job: &mut Job, step: &Step) -> bool {
    let script = step.run.as_deref().unwrap_or_default();
    for (tool, pattern) in &FACTS.toolchain_commands {
        let Some(found) = Regex::new(pattern).ok().and_then(|pattern| pattern.captures(script)) else {
            continue;
        };
        let Some(version) = found.get(1).map(|version| version.as_str()) else { return true };
        // A second version does not replace the job's first.
        return job.toolchain.entry(tool.clone()).or_insert(version.to_owned()) == version;
    }
    false
}
