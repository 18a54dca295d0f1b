use serde::Deserialize;

use super::{Exit, complain, print_wrapped};
use crate::pipeline::{Diagnostic, Diagnostics, Ship, VerdictSpec};
use crate::record::{Run, store};
use crate::repo::commit::{Committer, Obstacle};
use crate::repo::globs::Globs;
use crate::repo::{Repo, paths};
use crate::{expr, report, text};

#[derive(clap::Args)]
pub struct Args {
    /// The pipeline whose newest run decides
    #[arg(default_value = "release")]
    pipeline: String,
    /// Also ship on a verdict that exits with 0 but is not the best one
    #[arg(long, visible_alias = "conditional")]
    allow_conditional: bool,
    /// Show the commits, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// The part of a record's pipeline that shipping needs. The rest may be from another release of gate.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Shipping {
    ship: Option<Ship>,
    verdicts: Vec<VerdictSpec>,
    paths: crate::repo::Paths,
}

#[derive(Deserialize)]
struct Commit {
    message: String,
    /// Files, folders and globs.
    files: Vec<String>,
}

/// Why the run does not let the tree through, if it does not.
fn objection(
    args: &Args,
    repo: &Repo,
    run: &Run,
    pipeline: &Shipping,
) -> Result<Option<Diagnostic>, Diagnostics> {
    let again = format!("run `gate run {}`", text::quote(&args.pipeline));
    let verdict = &run.verdict.name;
    let (message, help) = if run.partial {
        ("the newest run was partial".to_owned(), again + " in full")
    } else if !run.policy.loosened.is_empty() {
        (
            format!("the newest run was loosened by {}", text::inert(&run.policy.loosening_flags())),
            again + " without that; a threshold that is to change belongs in the pipeline's file",
        )
    } else if run.verdict.exit != 0 {
        (format!("the newest run said {verdict}"), format!("deal with its reasons, then {again}"))
    } else if !args.allow_conditional && pipeline.verdicts.last().is_some_and(|best| best.name != *verdict) {
        (
            format!("the newest run said {verdict}"),
            "to ship all the same, pass --allow-conditional".to_owned(),
        )
    } else if run.digests.tree.is_none() || run.digests.tree != repo.tree_digest(&pipeline.paths.reports)? {
        (
            "the tree has changed since the newest run began".to_owned(),
            again + "; if the run itself writes files, have git ignore them",
        )
    } else {
        return Ok(None);
    };
    Ok(Some(Diagnostic::new(format!("cannot ship: {message}")).help(help)))
}

fn obstructed(obstacle: &Obstacle, pipeline: &str) -> Diagnostic {
    let fix = match obstacle {
        Obstacle::Private(_) => "list each in .gitignore, or commit it yourself if it holds no secret",
        Obstacle::InSubmodule(_) => "commit or undo the changes there",
        Obstacle::Nested(_) => "make each a submodule, or list it in .gitignore",
        Obstacle::IgnoredByUser(_) => "`git add --force` each, or list it in .gitignore or .git/info/exclude",
        Obstacle::Hidden(_) => {
            "undo the edits, or `git update-index --no-assume-unchanged` or `--no-skip-worktree` each"
        }
    };
    Diagnostic::new(format!("cannot ship: {}", text::inert(&obstacle.to_string())))
        .help(format!("{fix}; if that changes the tree, run `gate run {}` again", text::quote(pipeline)))
}

/// Makes the commits, and gives those that changed something. `None` if they do not hold the tree that was judged.
fn commit_all(
    committer: &Committer,
    wanted: Vec<Commit>,
    run: &Run,
    reports: &[String],
) -> Result<Option<Vec<Commit>>, Diagnostics> {
    committer.unstage()?;
    let mut made = Vec::new();
    for commit in wanted {
        if committer.commit(&commit.message, &commit.files)? {
            made.push(commit);
        }
    }
    let (now, own) = (super::repo()?, Globs::new(reports)?);
    let is_committed = now.status()?.uncommitted().all(|file| own.matches(file));
    Ok((is_committed && run.digests.tree == now.tree_digest(reports)?).then_some(made))
}

fn show(verb: &str, commits: &[Commit]) -> Exit {
    let describe = |commit: &Commit| {
        let files: String = commit.files.iter().map(|file| format!("  {}\n", text::inert(file))).collect();
        format!("{verb} {}\n{files}", text::inert(&commit.message))
    };
    print_wrapped(&commits.iter().map(describe).collect::<String>())
}

/// Shares the files out. One that several commits name goes to the first.
fn commits(ship: &Ship, run: &Run, mut left: Vec<String>) -> Result<Vec<Commit>, Diagnostics> {
    let wanted = expr::eval(ship.commits.as_deref().unwrap_or("[]"), &report::context(run, true));
    let wanted = wanted.and_then(|wanted| expr::to_json(&wanted)).map_err(String::from)?;
    let mut all: Vec<Commit> = serde_json::from_value(wanted)
        .map_err(|error| format!("`ship.commits` gives no list of commits: {error}"))?;
    for commit in &mut all {
        let named: Vec<String> =
            commit.files.iter().map(|file| paths::join("", file.trim_start_matches('/'))).collect();
        let globs: Vec<String> =
            named.iter().filter(|name| name.contains('*')).map(|name| format!("/{name}")).collect();
        let globs = Globs::new(&globs)?;
        let owns = |file: &mut String| {
            globs.matches(file)
                || paths::upwards(file).any(|part| !part.is_empty() && named.iter().any(|name| name == part))
        };
        commit.files = left.extract_if(.., owns).collect();
    }
    all.push(Commit { message: ship.rest.clone(), files: left });
    all.retain(|commit| !commit.files.is_empty());
    Ok(all)
}

pub fn run(args: Args) -> Exit {
    let repo = super::repo()?;
    let refuse = |why: Diagnostic| {
        complain(&why.into());
        Ok(1)
    };
    let record = store::last_of(&repo.root, paths::name(&args.pipeline).trim_end_matches(".toml"));
    if !record.exists() {
        let help = format!("run `gate run {}`", text::quote(&args.pipeline));
        return refuse(
            Diagnostic::new(format!("cannot ship: `{}` has not run here", args.pipeline)).help(help),
        );
    }
    let run: Run = store::load(&record)?;
    let pipeline: Shipping = serde_json::from_value(run.definition.clone())
        .map_err(|error| format!("the record's pipeline cannot be read: {error}"))?;
    let ship =
        pipeline.ship.as_ref().ok_or_else(|| format!("the pipeline `{}` has no `[ship]`", run.pipeline))?;
    let committer = Committer::new(&repo)?;
    if let Some(why) = objection(&args, &repo, &run, &pipeline)? {
        return refuse(why);
    }
    if let Some(obstacle) = committer.obstacle(&pipeline.paths)? {
        return refuse(obstructed(&obstacle, &args.pipeline));
    }
    let reports = Globs::new(&pipeline.paths.reports)?;
    if committer.branch == repo.default_branch()?
        && committer.uncommitted()?.iter().all(|file| reports.matches(file))
    {
        let branch = text::inert(&committer.branch);
        return print_wrapped(&format!(
            "Nothing to ship: {branch} is the default branch, and has no change to commit.\n"
        ));
    }
    if args.dry_run {
        return show("would commit", &commits(ship, &run, committer.uncommitted()?)?);
    }
    report::write(&ship.body, &repo.root.join(&ship.body_path), &run)?;
    // The body is one more file to commit.
    let with_body = super::repo()?;
    let committer = Committer::new(&with_body)?;
    if let Some(obstacle) = committer.obstacle(&pipeline.paths)? {
        return refuse(obstructed(&obstacle, &args.pipeline));
    }
    let wanted = commits(ship, &run, committer.uncommitted()?)?;
    let before = committer.checkpoint()?;
    let made = commit_all(&committer, wanted, &run, &pipeline.paths.reports);
    if !matches!(made, Ok(Some(_))) {
        committer.go_back(&before)?;
    }
    let Some(made) = made? else {
        let why = "cannot ship: the tree changed while it was being committed, perhaps by a hook, so the commits were taken back";
        return refuse(
            Diagnostic::new(why).help(format!("run `gate run {}` again", text::quote(&args.pipeline))),
        );
    };
    show("committed", &made)?;
    let [branch, body] = [&committer.branch, &ship.body_path].map(|word| text::inert(&text::quote(word)));
    print_wrapped(&format!(
        "Nothing was pushed. To open the pull request:\n  git push --set-upstream origin {branch}\n  gh pr create --title {branch} --body-file {body}\n"
    ))
}
