use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::{Exit, print_wrapped};
use crate::packs::{LOCK, Lock, Manifest, PackError, Pin};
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
    print_wrapped(&(said + &usage.unwrap_or_default()))
}

/// Each value of the merged pipeline by its path.
fn flattened(name: &str, library: &Library) -> Result<BTreeMap<String, String>, Diagnostics> {
    let loaded = pipeline::load_from(name, library, &[])?;
    let value = |path: &[&str]| path.iter().fold(&loaded.definition, |table, key| &table[key]).to_string();
    Ok(loaded.origins().into_iter().map(|(path, _)| (path.join("."), value(&path))).collect())
}

/// The lines that say how a pipeline differs between two sets of packs. There are none if it does not.
fn differences(name: &str, old: &Library, new: &Library) -> Vec<String> {
    let (before, after) = match (flattened(name, old), flattened(name, new)) {
        (before, Ok(after)) => (before.unwrap_or_default(), after),
        (Ok(_), Err(faults)) => return vec![format!("{name} no longer loads: {}", faults.0[0].message)],
        (Err(_), Err(_)) => return Vec::new(),
    };
    let mut lines = Vec::new();
    for path in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        if before.get(path) == after.get(path) {
            continue;
        }
        for (mark, side) in [('-', &before), ('+', &after)] {
            if let Some(value) = side.get(path) {
                lines.push(format!("  {mark} {path} = {}", text::clip(value, 2000)));
            }
        }
    }
    if !lines.is_empty() {
        lines.insert(0, format!("{name}:"));
    }
    lines
}

/// Pins a pack anew, and says what changed in it.
fn repin(root: &Path, name: &str, pin: &mut Pin, rev: Option<&str>) -> Result<Vec<String>, PackError> {
    let before = std::mem::replace(pin, Pin::new(name, &pin.url, rev.or(pin.rev.as_deref()), root)?);
    let mut lines = vec![if before == *pin {
        format!("{name} is up to date")
    } else {
        format!("{name}: {} -> {}", short(&before), short(pin))
    }];
    if let Some(tag) = pin.newer_tag(name, root)? {
        lines.push(format!("  a newer tag exists: `gate pack update {name} --rev {}`", text::quote(&tag)));
    }
    before.open(name, root).ok();
    if let Some(files) = before.differences(pin).filter(|files| !files.is_empty()) {
        lines.push(format!("  files that differ: {}", files.join(", ")));
    }
    Ok(lines)
}

/// What new pins change in the repository's own pipelines, or else in those of the packs.
fn effects(root: &Path, old: &Lock, new: &Lock, of_packs: Vec<String>) -> Vec<String> {
    let [old, new] = [old, new].map(|lock| Library::at(root).with_lock(lock.clone()));
    // A pack that no file here extends may still be run, or applied as a policy.
    for names in [lookup::own(root), of_packs] {
        let lines: Vec<String> = names.iter().flat_map(|name| differences(name, &old, &new)).collect();
        if !lines.is_empty() {
            return lines;
        }
    }
    vec!["no merged pipeline changes".into()]
}

fn update(root: &Path, only: Option<String>, rev: Option<String>, dry_run: bool) -> Exit {
    let old = Lock::read(root)?;
    if let Some(name) = only.as_ref().filter(|name| !old.packs.contains_key(*name)) {
        return Err(Diagnostic::new(format!("there is no pack `{name}`"))
            .help(text::suggest(name, old.packs.keys()))
            .into());
    }
    let (mut new, mut lines, mut of_packs) = (old.clone(), Vec::new(), Vec::new());
    for (name, pin) in &mut new.packs {
        if only.as_ref().is_none_or(|only| only == name) {
            lines.extend(repin(root, name, pin, rev.as_deref())?);
            of_packs.extend(files_of(name, pin));
        }
    }
    if old.packs != new.packs {
        lines.extend(effects(root, &old, &new, of_packs));
        if dry_run {
            lines.push(format!("{LOCK} is unchanged; run this without --dry-run to update it"));
        } else {
            new.write(root)?;
            lines.push(format!("updated {LOCK}"));
        }
    }
    print_wrapped(&lines.iter().map(|line| text::inert(line) + "\n").collect::<String>())
}

fn list(root: &Path) -> Exit {
    let mut shown = String::new();
    for (name, pin) in &Lock::read(root)?.packs {
        let about = match pin.cached().map(|folder| Manifest::of(name, &folder)) {
            None => "not in the cache yet".to_owned(),
            Some(Ok(manifest)) => manifest.description,
            Some(Err(fault)) => fault.to_string(),
        };
        let follows = pin.rev.as_ref().map(|rev| format!(" ({rev})")).unwrap_or_default();
        let line = format!("{name}  at {}{follows} from {}  {about}", short(pin), pin.url);
        shown += &(text::inert(line.trim_end()) + "\n");
    }
    print_wrapped(if shown.is_empty() {
        "no pack is pinned; `gate pack add NAME URL` adds one\n"
    } else {
        &shown
    })
}

pub fn run(command: Command) -> Exit {
    let root = &super::repo()?.root;
    match command {
        Command::Add { name, url, rev } => add(root, name, url, rev),
        Command::Update { name, rev, dry_run } => update(root, name, rev, dry_run),
        Command::Test { pack, tool } => super::pack_test::run(&pack, &tool),
        Command::List => list(root),
    }
}
