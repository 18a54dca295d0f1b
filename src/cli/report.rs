use std::path::{Path, PathBuf};

use super::{Exit, audience, print_as};
use crate::pipeline::Diagnostic;
use crate::record::store;
use crate::report;
use crate::report::overview::{FORMATS, Overview};
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// A run's id, a record's path, or a pipeline's name for its newest run. Several, or a folder of records, give an overview
    #[arg(default_value = "latest", value_name = "RUN")]
    runs: Vec<String>,
    /// text, json, markdown, html, sarif, junit, gitlab, github, in-toto, or a report that the pipeline defines. An overview: text, json or html
    #[arg(long, value_name = "NAME", default_value = "text")]
    format: String,
    /// Show which of the runs would be blocked if an input had this value
    #[arg(long, value_name = "NAME=VALUE", value_parser = setting)]
    set: Vec<(String, String)>,
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE, as in coverage_floor=80")?;
    Ok((name.to_owned(), value.to_owned()))
}

pub fn run(args: Args) -> Exit {
    let root = super::repo()?.root.clone();
    let mut paths = Vec::new();
    for name in &args.runs {
        let folder = || Path::new(name).is_dir().then(|| PathBuf::from(name));
        let missing = || {
            Diagnostic::new(format!("there is no run `{name}`"))
                .help(format!("`gate run` keeps its records in {}/runs", store::OUT))
        };
        paths.push(store::locate(&root, name).or_else(folder).ok_or_else(missing)?);
    }
    match &paths[..] {
        [record] if !record.is_dir() && args.set.is_empty() => {
            let run = store::load(record)?;
            print_as(
                &args.format,
                &report::render(&args.format, &crate::record::Run { root, ..run }, audience())?,
            )
        }
        _ => overview(&paths, &args.format, &args.set),
    }
}

fn overview(paths: &[PathBuf], format: &str, settings: &[(String, String)]) -> Exit {
    let Some((_, render)) = FORMATS.iter().find(|(name, _)| *name == format) else {
        let help = text::suggest(format, FORMATS.map(|(name, _)| name));
        return Err(Diagnostic::new(format!("an overview has no format `{format}`")).help(help).into());
    };
    let mut overview = Overview::of(paths);
    if overview.repositories.is_empty() {
        let first = overview.damaged.first().map(|one| format!("{}: {}", one.file, one.cause));
        let help = first.unwrap_or_else(|| "`gate run --report json=FILE.json` writes one".to_owned());
        return Err(Diagnostic::new("there is no record that can be read").help(help).into());
    }
    if !settings.is_empty() {
        overview.assume(settings)?;
    }
    print_as(format, &render(&overview).map_err(|cause| format!("the overview cannot be made: {cause}"))?)
}
