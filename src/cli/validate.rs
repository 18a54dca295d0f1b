use super::selection::load;
use super::{Exit, complain, print};
use crate::pipeline::{Pipeline, lookup};
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// [default: every file in .gate/, and the shipped pipelines as they change them]
    pipelines: Vec<String>,
}

/// As `3 steps` or `3 steps and 1 job`.
fn size(pipeline: &Pipeline) -> String {
    match (pipeline.declared_steps().count(), pipeline.jobs.len()) {
        (steps, 0) => text::count(steps, "step"),
        (0, jobs) => text::count(jobs, "job"),
        (steps, jobs) => format!("{} and {}", text::count(steps, "step"), text::count(jobs, "job")),
    }
}

pub fn run(args: Args) -> Exit {
    let repo = super::repo()?;
    let root = &repo.root;
    let mut names: indexmap::IndexSet<String> = args.pipelines.into_iter().collect();
    let mut parts = Vec::new();
    if names.is_empty() {
        names.extend(lookup::own(root).into_iter().chain(lookup::shipped()));
        // A file that another extends need not stand alone.
        let loaded = names.iter().filter_map(|name| load(name, &repo).ok());
        parts.extend(loaded.flat_map(|loaded| loaded.files().skip(1).map(str::to_owned).collect::<Vec<_>>()));
    }
    let mut said = std::collections::HashSet::new();
    for name in &names {
        // The saved import is no pipeline. It is checked with the stack that it lies beneath.
        let is_import = lookup::saved_import(root).is_some()
            && name.trim_start_matches(".gate/").trim_end_matches(".toml") == lookup::SAVED_IMPORT;
        match load(if is_import { "stack" } else { name }, &repo) {
            Ok(loaded) => _ = print(&format!("{}: valid, {}\n", text::inert(name), size(&loaded.pipeline)))?,
            Err(_) if parts.contains(&format!(".gate/{name}.toml")) => {}
            // A mistake in a shared file is shown once.
            Err(faults) if said.insert(faults.render()) => complain(&faults),
            Err(_) => {}
        }
    }
    Ok(if said.is_empty() { 0 } else { 2 })
}
