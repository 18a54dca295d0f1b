//! `gate show`: a pipeline's values as TOML, each with the place where it was set.

use indexmap::IndexMap;

use super::{Exit, print};
use crate::pipeline::{Diagnostics, Loaded};
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = "quick")]
    pipeline: String,
    /// Also print what gate's presets and the imported CI set: the whole merged pipeline
    #[arg(long)]
    all: bool,
}

/// Who set a value, in the order in which they are shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Author {
    Team,
    Pipeline,
    Presets,
}

impl Author {
    fn of(loaded: &Loaded, path: &[&str]) -> Self {
        if loaded.is_written_by_hand(path) {
            Self::Team
        } else if loaded.is_shipped_policy(path) || ["inputs", "rules", "verdicts"].contains(&path[0]) {
            Self::Pipeline
        } else {
            Self::Presets
        }
    }

    fn heading(self) -> &'static str {
        match self {
            Self::Team => "# Set by this repository and its packs",
            Self::Pipeline => "# The pipeline's own policy",
            Self::Presets => "# From gate's presets and the imported CI",
        }
    }
}

/// The lines of one TOML table, each with who set it.
type Lines = Vec<(Author, String)>;

fn key(name: &str) -> String {
    if !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        return name.to_owned();
    }
    serde_json::Value::from(name).to_string()
}

/// The path as a file writes it. The loader keeps a tool among the steps.
fn as_written<'a>(loaded: &Loaded, path: &[&'a str]) -> Option<Vec<&'a str>> {
    match *path {
        ["steps", _, "tool"] => None,
        ["steps", name, "tool", ref rest @ ..] => Some([&["tools", name], rest].concat()),
        ["steps", name, ref rest @ ..] if loaded.pipeline.tools.contains_key(name) => {
            Some([&["tools", name], rest].concat())
        }
        _ => Some(path.to_vec()),
    }
}

/// The top-level keys come first, under the empty name, as TOML demands.
fn tables(loaded: &Loaded, all: bool) -> Result<IndexMap<String, Lines>, Diagnostics> {
    let mut tables = IndexMap::from([(String::new(), Lines::new())]);
    for (path, origin) in loaded.origins() {
        let author = Author::of(loaded, &path);
        let Some(written) = as_written(loaded, &path).filter(|_| all || author != Author::Presets) else {
            continue;
        };
        let value = path.iter().fold(&loaded.definition, |table, part| &table[part]);
        let value = toml::Value::try_from(value)
            .map_err(|error| format!("cannot show `{}`: {error}", path.join(".")))?;
        let keys: Vec<String> = written.into_iter().map(key).collect();
        let depth = if value.is_table() && keys.len() == 2 { 2 } else { (keys.len() - 1).min(2) };
        let (table, name) = keys.split_at(depth);
        let line = match name {
            [] => format!("# {}", text::inert(&origin)),
            _ => format!("{} = {value}  # {}", name.join("."), text::inert(&origin)),
        };
        tables.entry(table.join(".")).or_default().push((author, line));
    }
    Ok(tables)
}

/// A table stands with the first of those who set something in it.
fn first_author(lines: &Lines) -> Option<Author> {
    lines.iter().map(|(author, _)| *author).min()
}

pub fn run(args: Args) -> Exit {
    let loaded = super::selection::load(&args.pipeline, &*super::repo()?)?;
    let mut tables = tables(&loaded, args.all)?;
    tables.sort_by_cached_key(|name, lines| first_author(lines).filter(|_| !name.is_empty()));

    let mut shown = String::new();
    let mut section = None;
    for (name, lines) in &tables {
        if !name.is_empty() {
            let author = first_author(lines);
            if let Some(author) = author.filter(|_| section != author) {
                shown += &format!("\n{}\n", author.heading());
            }
            section = author;
            shown += &format!("\n[{name}]\n");
        }
        for (_, line) in lines {
            shown += &format!("{line}\n");
        }
    }
    if !args.all {
        shown += "\n# `--all` adds what gate's presets and the imported CI set.\n";
    }
    print(shown.trim_start())
}
