//! `gate fix`: the tools rewrite files in a workspace, and gate takes what they did to the files in scope.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use similar::TextDiff;

use super::run::{self, Output};
use super::selection::Selection;
use super::subject::Subject;
use super::{Exit, print};
use crate::pipeline::Diagnostics;
use crate::plan::{Plan, Purpose, Request};
use crate::record::redact;
use crate::repo::Repo;
use crate::repo::fixes::{self, Applied, Fix};
use crate::sandbox::Tree;
use crate::step::fix;
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    output: Output,
    /// Print the fixes as a diff, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args, folder: Option<PathBuf>) -> Exit {
    let (home, request) = (super::repo()?, Request::from(args.selection));
    if !args.dry_run {
        return and_judge(home, request, &args.output, folder);
    }
    let (_, _, fixed) = try_fixes(&home, request, &args.output)?;
    if !fixed.faults.is_empty() {
        super::complain(&fixed.faults.join("\n").into());
    }
    print(&redact::mask(&diff(&fixed.fixes)))
}

pub fn and_judge(home: Arc<Repo>, request: Request, output: &Output, folder: Option<PathBuf>) -> Exit {
    let fix_notes = Some(apply(&home, request.clone(), output)?);
    run::judge(super::repo()?, Request { fix_notes, ..request }, output, folder)
}

fn try_fixes(
    home: &Arc<Repo>,
    mut request: Request,
    output: &Output,
) -> Result<(Subject, Tree, fix::Fixed), Diagnostics> {
    if request.commit.is_some() || request.shard.is_some() {
        return Err("`gate fix` fixes the working tree, and takes no `--commit` or `--shard`"
            .to_owned()
            .into());
    }
    let own = home.clone();
    redact::add_env_files(move || own.env_files());
    let (tree, _) = Subject::tree(home, &mut request)?;
    let subject = Subject::apart(home, &tree, &mut request)?;
    output.check(&subject.loaded)?;
    let plan =
        Plan::new(&subject.loaded, subject.repo.clone(), Request { purpose: Purpose::Fixing, ..request })?;
    let fixed = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .and_then(|runtime| runtime.block_on(fix::run(&plan)))
        .map_err(|error| format!("cannot run the fixes: {error}"))?;
    Ok((subject, tree, fixed))
}

/// Gives the lines for the run's notes.
fn apply(home: &Arc<Repo>, request: Request, output: &Output) -> Result<Vec<String>, Diagnostics> {
    let (subject, tree, fixed) = try_fixes(home, request, output)?;
    // The pre-commit framework has set the unstaged edits aside, and can put them back only onto the index that it found.
    let stages = tree == Tree::Index && std::env::var_os("PRE_COMMIT").is_none();
    let applied = match stages {
        true => fixes::into_index(home, &subject.repo, &fixed.fixes)?,
        false => fixes::into_working_tree(home, &fixed.fixes),
    };
    let mut notes = describe(&applied, &fixed.fixes, stages);
    notes.extend(fixed.faults);
    Ok(notes)
}

fn describe(applied: &Applied, fixes: &BTreeMap<String, Fix>, is_staged: bool) -> Vec<String> {
    let done: Vec<&str> =
        applied.iter().filter(|(_, result)| result.is_ok()).map(|(file, _)| *file).collect();
    let steps: BTreeSet<&String> = done.iter().flat_map(|file| &fixes[*file].steps).collect();
    let mut notes = vec![match done.len() {
        0 => "no file was fixed".to_owned(),
        count => format!(
            "{} fixed {}{}: {}",
            text::some_of(&Vec::from_iter(steps)),
            text::count(count, "file"),
            if is_staged { ", now staged" } else { "" },
            text::some_of(&done)
        ),
    }];
    for (file, result) in applied {
        notes.extend(result.as_ref().err().map(|why| format!("{file} was left alone: {why}")));
    }
    notes
}

fn diff(fixes: &BTreeMap<String, Fix>) -> String {
    let one = |(file, fix): (&String, &Fix)| {
        let [before, after] = [&fix.before, &fix.after].map(|content| String::from_utf8_lossy(content));
        let diff =
            TextDiff::configure().timeout(std::time::Duration::from_secs(2)).diff_lines(&*before, &*after);
        diff.unified_diff().header(&format!("a/{file}"), &format!("b/{file}")).to_string()
    };
    let whole: String = fixes.iter().map(one).collect();
    match super::audience() {
        crate::report::Audience::Terminal => whole.lines().map(|line| text::inert(line) + "\n").collect(),
        crate::report::Audience::Log => whole,
    }
}
