use super::{Exit, print};
use crate::expr;
use crate::formats::Reader;
use crate::pipeline::{self, Condition, lookup};
use crate::text;

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Args {
    /// List the formats that `parse` can name
    #[arg(long)]
    formats: bool,
    /// Describe the checks that `uses` can name, in Markdown
    #[arg(long)]
    checks: bool,
    /// List the tools, in Markdown
    #[arg(long)]
    tools: bool,
    /// Describe every key of a pipeline file, in Markdown
    #[arg(long)]
    keys: bool,
    /// Describe every command and flag, in Markdown
    #[arg(long)]
    commands: bool,
}

/// Those of the repository's `stack`, which takes in its own and its packs'.
fn tools() -> Exit {
    let loaded = pipeline::load("stack", &super::repo()?.root)?;
    let mut table =
        "| Tool | Stage | Project | Turned on by | Tested with |\n|---|---|---|---|---|\n".to_owned();
    let mut steps: Vec<_> = loaded
        .pipeline
        .declared_steps()
        .filter_map(|(name, step)| Some((name, step, loaded.pipeline.tool(name)?)))
        .collect();
    steps.sort_by_key(|(name, step, _)| {
        (step.project.is_none(), step.project.clone(), step.uses.is_some(), *name)
    });
    for (name, step, tool) in steps {
        let mut signs: Vec<String> =
            tool.config.iter().take(2).map(|file| format!("`{}`", file.replace(['`', '|'], ""))).collect();
        signs.extend((tool.config.len() > 2).then(|| "…".to_owned()));
        signs.extend((!tool.package.is_empty() && !tool.needs_config).then(|| "a dependency".to_owned()));
        match &tool.default {
            Some(Condition::Expression(_)) => signs.push("the project's files".into()),
            Some(Condition::Fixed(true)) => signs = vec!["always".into()],
            None if tool.config.is_empty() && tool.package.is_empty() => signs.push("always".into()),
            _ if signs.is_empty() => signs.push("a call".into()),
            _ => {}
        }
        let tested = if step.uses.is_some() {
            "built in"
        } else {
            tool.tested.as_deref().unwrap_or("not the real tool")
        };
        let [name, stage, project, tested] = [
            name,
            step.stage.as_deref().unwrap_or_default(),
            step.project.as_deref().unwrap_or("any"),
            tested,
        ]
        .map(expr::markdown);
        table +=
            &format!("| {name} | {stage} | {project} | {} | {tested} |\n", text::inert(&signs.join(", ")));
    }
    print(&table)
}

pub fn run(args: Args) -> Exit {
    if args.tools {
        return tools();
    }
    if args.checks {
        return print(&crate::checks::manual());
    }
    if args.keys {
        return print(&super::reference::keys());
    }
    if args.commands {
        return print(&super::reference::commands(<super::Cli as clap::CommandFactory>::command()));
    }
    let mut rows: Vec<[String; 3]> = Vec::new();
    if args.formats {
        rows.extend(
            Reader::catalogue(&Default::default())
                .into_iter()
                .map(|(name, about)| [name.into(), String::new(), about.into()]),
        );
    } else {
        let root = &super::repo()?.root;
        let own = lookup::own(root);
        for name in lookup::shipped().iter().chain(&own).collect::<indexmap::IndexSet<_>>() {
            let origin =
                if own.contains(name) { format!(".gate/{name}.toml  ") } else { "built in  ".to_owned() };
            let about = pipeline::load(name, root).map(|loaded| loaded.pipeline.description.clone());
            rows.push([
                name.clone(),
                origin,
                about.unwrap_or_else(|_| format!("has mistakes: see `gate validate {name}`")),
            ]);
        }
    }
    let [first, second] =
        [0, 1].map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |[name, origin, about]: &[String; 3]| {
        text::inert(format!("{name:first$}  {origin:second$}{about}").trim_end()) + "\n"
    };
    super::print_wrapped(&rows.iter().map(line).collect::<String>())
}
