use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Exit, print};
use crate::packs::{LOCK, Lock, Manifest, Pin};
use crate::pipeline::{self, Diagnostic, Diagnostics, Library, lookup};
use crate::repo::paths;
use crate::text::{self, re};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Fetch a pack and pin it in .gate/packs.lock
    Add {
        /// What pipelines call it, as in `extends = ["NAME:release"]`
        name: String,
        /// A git repository or a folder
        url: String,
        /// A branch, tag or commit [default: the repository's HEAD]
        #[arg(long, value_name = "REF")]
        rev: Option<String>,
    },
    /// Pin packs as they are now, and show what that changes in the merged pipelines
    Update {
        /// [default: all]
        name: Option<String>,
        /// Follow this branch, tag or commit from now on
        #[arg(long, value_name = "REF", requires = "name")]
        rev: Option<String>,
        /// Show the changes, and leave the lock file as it is
        #[arg(long)]
        dry_run: bool,
    },
    /// List the pinned packs
    List,
    /// Test a pack's rules with the cases in its tests/ folder, and its tools with their examples
    Test {
        #[arg(default_value = ".", value_name = "FOLDER")]
        pack: PathBuf,
        /// Run only the examples of this tool
        #[arg(long, value_name = "NAME")]
        tool: Vec<String>,
    },
}

fn short(pin: &Pin) -> &str {
    let name = pin.commit.as_deref().unwrap_or(pin.digest.trim_start_matches("blake3:"));
    name.get(..12).unwrap_or(name)
}

fn files_of(name: &str, pin: &Pin) -> Vec<String> {
    let stems = pin.cached().map(|folder| lookup::stems_in(&folder)).unwrap_or_default();
    stems.into_iter().filter(|stem| stem != "pack").map(|stem| format!("{name}:{stem}")).collect()
}

fn add(root: &Path, name: String, url: String, rev: Option<String>) -> Exit {
    let mut lock = Lock::read(root)?;
    if name == "gate" || !re!(r"^[A-Za-z][\w-]*$").is_match(&name) {
        return Err(Diagnostic::new(format!("`{name}` cannot be a pack's name"))
            .help("use letters, digits and `-`; `gate` means the built-in pipelines".to_owned())
            .into());
    } else if lock.packs.contains_key(&name) {
        return Err(Diagnostic::new(format!("there is a pack `{name}` already"))
            .help(format!("run `gate pack update {name}`, or take it out of {LOCK}"))
            .into());
    } else if re!("^https?://[^/]*@").is_match(&url) {
        return Err(Diagnostic::new(format!("the URL holds a credential, which would go into {LOCK}"))
            .help("leave it out: git uses your own".to_owned())
            .into());
    }
    let here = std::env::current_dir().map_err(|error| error.to_string())?;
    let is_relative = Path::new(&url).is_relative() && Path::new(&url).exists();
    let url = if is_relative {
        paths::join(&here.strip_prefix(root).unwrap_or(&here).to_string_lossy(), &url)
    } else {
        url
    };
    let pin = Pin::new(&name, paths::shown(&url), rev.as_deref(), root)?;
    let offered = files_of(&name, &pin);
    let said = format!("pinned {name} at {} in {LOCK}\n", short(&pin));
    lock.packs.insert(name, pin);
    lock.write(root)?;
    let usage = offered.first().map(|first| {
        format!("it has {}; use one with `extends = [\"{first}\"]`\n", text::inert(&offered.join(", ")))
    });
    print(&(said + &usage.unwrap_or_default()))
}

/// Each value of the merged pipeline by its path.
fn flattened(name: &str, library: &Library) -> Result<BTreeMap<String, String>, Diagnostics> {
    let loaded = pipeline::load_from(name, library, &[])?;
    let value = |path: &[&str]| path.iter().fold(&loaded.definition, |table, key| &table[key]).to_string();
    Ok(loaded.origins().into_iter().map(|(path, _)| (path.join("."), value(&path))).collect())
}

fn update(root: &Path, only: Option<String>, rev: Option<String>, dry_run: bool) -> Exit {
    let old = Lock::read(root)?;
    if let Some(name) = only.as_ref().filter(|name| !old.packs.contains_key(*name)) {
        return Err(Diagnostic::new(format!("there is no pack `{name}`"))
            .help(text::suggest(name, old.packs.keys()))
            .into());
    }
    let (mut new, mut lines, mut theirs) = (old.clone(), Vec::new(), Vec::new());
    for (name, pin) in new.packs.iter_mut().filter(|(name, _)| only.as_ref().is_none_or(|only| only == *name))
    {
        let before =
            std::mem::replace(pin, Pin::new(name, &pin.url, rev.as_deref().or(pin.rev.as_deref()), root)?);
        lines.push(if before == *pin {
            format!("{name} is up to date")
        } else {
            format!("{name}: {} -> {}", short(&before), short(pin))
        });
        if let Some(tag) = pin.newer_tag(name, root)? {
            lines
                .push(format!("  a newer tag exists: `gate pack update {name} --rev {}`", text::quote(&tag)));
        }
        before.open(name, root).ok();
        let differing = before.differences(pin).filter(|files| !files.is_empty());
        lines.extend(differing.map(|files| format!("  files that differ: {}", files.join(", "))));
        theirs.extend(files_of(name, pin));
    }
    let shelves = [old.clone(), new.clone()].map(|lock| Library::at(root).with_lock(lock));
    let (own, unchanged) = (lookup::own(root), lines.len());
    // A pack that no file here extends may still be run, or applied as a policy.
    for group in [own, theirs] {
        for name in group.iter().filter(|_| old.packs != new.packs).collect::<Vec<_>>() {
            let before = flattened(name, &shelves[0]);
            let after = match flattened(name, &shelves[1]) {
                Ok(after) => after,
                Err(faults) => {
                    lines.extend(
                        before.is_ok().then(|| format!("{name} no longer loads: {}", faults.0[0].message)),
                    );
                    continue;
                }
            };
            let before = before.unwrap_or_default();
            let side = |mark: char, path: &String, value: Option<&String>| {
                value.map(|value| format!("  {mark} {path} = {}", text::clip(value, 2000)))
            };
            let paths: std::collections::BTreeSet<&String> = before
                .keys()
                .chain(after.keys())
                .filter(|path| before.get(*path) != after.get(*path))
                .collect();
            lines.extend((!paths.is_empty()).then(|| format!("{name}:")));
            lines.extend(
                paths
                    .into_iter()
                    .flat_map(|path| [side('-', path, before.get(path)), side('+', path, after.get(path))])
                    .flatten(),
            );
        }
        if lines.len() > unchanged {
            break;
        }
    }
    if old.packs != new.packs && lines.len() == unchanged {
        lines.push("no merged pipeline changes".into());
    }
    if !dry_run && old.packs != new.packs {
        new.write(root)?;
    }
    print(&lines.iter().map(|line| text::inert(line) + "\n").collect::<String>())
}

pub fn run(command: Command) -> Exit {
    let root = &super::repo()?.root;
    match command {
        Command::Add { name, url, rev } => add(root, name, url, rev),
        Command::Update { name, rev, dry_run } => update(root, name, rev, dry_run),
        Command::Test { pack, tool } => super::pack_test::run(&pack, &tool),
        Command::List => {
            let line = |(name, pin): (&String, &Pin)| {
                let about = pin.cached().map_or("not in the cache yet".to_owned(), |folder| {
                    Manifest::of(name, &folder)
                        .map_or_else(|fault| fault.to_string(), |manifest| manifest.description)
                });
                text::inert(
                    [name, short(pin), pin.rev.as_deref().unwrap_or("-"), &pin.url, &about]
                        .join("  ")
                        .trim_end(),
                ) + "\n"
            };
            let lines: String = Lock::read(root)?.packs.iter().map(line).collect();
            print(if lines.is_empty() {
                "no pack is pinned; `gate pack add NAME URL` adds one\n"
            } else {
                &lines
            })
        }
    }
}
