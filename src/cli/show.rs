use indexmap::IndexMap;

use super::{Exit, print};
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = "quick")]
    pipeline: String,
}

fn key(name: &str) -> String {
    match !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        true => name.to_owned(),
        false => serde_json::Value::from(name).to_string(),
    }
}

pub fn run(args: Args) -> Exit {
    let loaded = super::selection::load(&args.pipeline, &*super::repo()?)?;
    // The top table comes first, as TOML demands.
    let mut tables: IndexMap<String, Vec<String>> = IndexMap::from([(String::new(), Vec::new())]);
    for (path, origin) in loaded.origins() {
        let value = path.iter().fold(&loaded.definition, |table, part| &table[part]);
        let value = toml::Value::try_from(value)
            .map_err(|error| format!("cannot show `{}`: {error}", path.join(".")))?;
        let written = match path[..] {
            ["steps", _, "tool"] => continue,
            ["steps", name, "tool", ref rest @ ..] => [&["tools", name], rest].concat(),
            ["steps", name, ref rest @ ..] if loaded.pipeline.steps[name].tool.is_some() => {
                [&["tools", name], rest].concat()
            }
            _ => path.clone(),
        };
        let keys: Vec<String> = written.iter().map(|part| key(part)).collect();
        let (table, name) =
            keys.split_at(if value.is_table() && keys.len() == 2 { 2 } else { (keys.len() - 1).min(2) });
        let line =
            (!name.is_empty()).then(|| format!("{} = {value}  # {}", name.join("."), text::inert(&origin)));
        tables.entry(table.join(".")).or_default().extend(line);
    }
    let section = |(name, lines): (String, Vec<String>)| {
        (!name.is_empty()).then(|| format!("\n[{name}]")).into_iter().chain(lines)
    };
    print(
        &(tables.into_iter().flat_map(section).collect::<Vec<_>>().join("\n").trim_start().to_owned() + "\n"),
    )
}
