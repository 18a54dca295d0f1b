//! The names that a `tsconfig.json` gives to files and folders.

use std::collections::HashMap;

use crate::ecosystem::Files;
use crate::repo::{Repo, paths};

struct Alias {
    /// With one `*` at most.
    pattern: String,
    /// From the root. Its `*` is what the pattern's has matched.
    target: String,
}

/// By the folder of the file that declares them.
pub struct Aliases(HashMap<String, Vec<Alias>>);

fn is_configuration(file: &str) -> bool {
    let name = paths::name(file);
    (name.starts_with("tsconfig") || name.starts_with("jsconfig")) && name.ends_with(".json")
}

/// A file that cannot be read declares none. Its tool will say so.
fn declared(repo: &Repo, file: &str) -> Vec<Alias> {
    let data = Files { repo, folder: "" }.jsonc(file).unwrap_or_default();
    let (options, folder) = (&data["compilerOptions"], paths::parent(file));
    let base = options["baseUrl"].as_str().map(|base| paths::join(folder, base));
    let mut aliases =
        Vec::from_iter(base.iter().map(|base| Alias { pattern: "*".into(), target: paths::join(base, "*") }));
    for (pattern, targets) in options["paths"].as_object().into_iter().flatten() {
        for target in targets.as_array().into_iter().flatten().filter_map(|target| target.as_str()) {
            let target = paths::join(base.as_deref().unwrap_or(folder), target);
            aliases.push(Alias { pattern: pattern.clone(), target });
        }
    }
    aliases
}

impl Aliases {
    pub fn read(repo: &Repo, files: &[String]) -> Self {
        let mut by_folder: HashMap<String, Vec<Alias>> = HashMap::new();
        for file in files.iter().filter(|file| is_configuration(file)) {
            by_folder.entry(paths::parent(file).to_owned()).or_default().extend(declared(repo, file));
        }
        by_folder.retain(|_, aliases| !aliases.is_empty());
        Self(by_folder)
    }

    /// The paths that an import may stand for, by each configuration above the file.
    pub fn targets(&self, file: &str, imported: &str) -> Vec<String> {
        let target = |alias: &Alias| {
            // The patterns that find imports leave these signs out.
            let bare = ["@/", "~/", "#/"].iter().find_map(|sign| alias.pattern.strip_prefix(sign));
            let pattern = bare.unwrap_or(&alias.pattern);
            let Some((start, end)) = pattern.split_once('*') else {
                return (pattern == imported).then(|| alias.target.clone());
            };
            Some(paths::join(
                "",
                &alias.target.replace('*', imported.strip_prefix(start)?.strip_suffix(end)?),
            ))
        };
        let above = paths::upwards(paths::parent(file)).filter_map(|folder| self.0.get(folder));
        above.flatten().filter_map(target).collect()
    }
}
