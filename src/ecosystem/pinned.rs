//! The exact versions that a lock file or a file of requirements asks for.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

use super::python;
use crate::repo::paths;
use crate::text::re;

/// Each package's versions. It has none if any will do.
pub type Pins = BTreeMap<String, BTreeSet<String>>;

/// A kind of file that pins packages.
pub struct Format {
    /// The program that installs from it.
    pub manager: &'static str,
    pub registry: &'static str,
    /// Has the groups `name` and `version`.
    entry: &'static Regex,
}

impl Format {
    pub fn of(file: &str) -> Option<Self> {
        let (manager, registry, entry) = match paths::name(file) {
            "package-lock.json" | "npm-shrinkwrap.json" => (
                "npm",
                "npm",
                re!(r#"node_modules/(?<name>(@[^/"]+/)?[^/"]+)":\s*\{\s*"version":\s*"(?<version>[^"]+)""#),
            ),
            "pnpm-lock.yaml" => {
                ("pnpm", "npm", re!(r"(?m)^  '?/?(?<name>@?[^@\s']+)@(?<version>\d[\w.+-]*)"))
            }
            "yarn.lock" => {
                ("yarn", "npm", re!(r#"(?m)^"?(?<name>@?[^@\s"]+)@.*\n  version:? "?(?<version>\d[\w.+-]*)"#))
            }
            "bun.lock" => ("bun", "npm", re!(r#": \["(?<name>@?[^@"]+)@(?<version>\d[\w.+-]*)""#)),
            name @ ("uv.lock" | "poetry.lock") => {
                let manager = if name == "uv.lock" { "uv" } else { "poetry" };
                (manager, "pip", re!(r#"(?m)^name = "(?<name>.+)"\s+version = "(?<version>.+)""#))
            }
            name if name.ends_with(".txt") && file.contains("requirements") => {
                ("pip", "pip", re!(r"(?m)^(?<name>\w[\w.-]*)((\[.*\])? *== *(?<version>\d+(\.\d+)*)(\s|$))?"))
            }
            _ => return None,
        };
        Some(Self { manager, registry, entry })
    }

    pub fn read(&self, source: &str) -> Pins {
        let mut pins = Pins::new();
        for entry in self.entry.captures_iter(source) {
            let name = &entry["name"];
            let name = if self.registry == "pip" { python::normal(name) } else { name.to_owned() };
            pins.entry(name)
                .or_default()
                .extend(entry.name("version").map(|found| found.as_str().to_owned()));
        }
        pins
    }
}

/// As pip compares them, for which `2.1` is `2.1.0+cpu`.
pub fn is_same_version(one: &str, other: &str) -> bool {
    let tail = re!(r"(\.0)*(\+.*)?$");
    tail.replace(one, "") == tail.replace(other, "")
}
