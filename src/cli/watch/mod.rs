//! `--watch`: runs again whenever the tree has changed. Steps that the change does not concern reuse their results.

mod folders;
mod rest;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use folders::Folders;
use rest::{Next, Rest, Tree};

use super::Exit;
use crate::os::{self, Interrupts};
use crate::pipeline::Diagnostics;
use crate::repo::Repo;
use crate::repo::globs::Globs;
use crate::{engine, text};

/// An editor saves in several writes.
const DEBOUNCE: Duration = Duration::from_millis(100);
/// How often the tree is listed before a failure counts, since a folder may go while it is being listed.
const TRIES: usize = 20;

fn say(line: &str) {
    writeln!(std::io::stderr(), "{}", text::inert(line)).ok();
}

/// The tree as it is now, with all its folders watched.
fn look(repo: &Repo, reports: &Globs, folders: &mut Folders) -> Result<Tree, Diagnostics> {
    folders.follow_news(repo).map_err(|error| error.to_string())?;
    let mut survey = repo.survey_again();
    for _ in 1..TRIES {
        if survey.is_ok() {
            break;
        }
        std::thread::sleep(DEBOUNCE);
        survey = repo.survey_again();
    }
    let survey = survey?;
    folders.follow_files(repo, survey.files().map(|(file, _)| file)).map_err(|error| error.to_string())?;
    let judged = survey.files().filter(|(file, _)| !reports.matches(file));
    Ok(judged.map(|(file, digest)| (file.to_owned(), *digest)).collect())
}

/// Runs the pipeline once. Gives the exit code if a signal ends the watch.
async fn run_once(
    own: &Path,
    started_in: &Path,
    name: &str,
    signals: &mut Interrupts,
) -> std::io::Result<Option<u8>> {
    let mut run = tokio::process::Command::new(own)
        .args(std::env::args_os().skip(1).filter(|word| word != "--watch"))
        .current_dir(started_in)
        .env("GATE_WATCH", name)
        .spawn()?;
    let exit = tokio::select! {
        _ = run.wait() => return Ok(None),
        exit = signals.next() => exit,
    };
    // Ctrl-C in a terminal has reached the run too, and a second signal would kill its steps.
    if tokio::time::timeout(DEBOUNCE * 5, run.wait()).await.is_err() {
        run.id().into_iter().for_each(os::interrupt);
        run.wait().await.ok();
    }
    Ok(Some(exit))
}

/// `reports` are the globs of what a run writes itself.
pub fn run(repo: &Repo, reports: &[String], started_in: PathBuf) -> Exit {
    let mut folders = Folders::new(repo).map_err(|error| error.to_string())?;
    let (own, reports) = (std::env::current_exe().map_err(|error| error.to_string())?, Globs::new(reports)?);
    let name = format!("{}-{}", std::process::id(), crate::record::now());
    engine::with_signals(async |signals| {
        let mut tree = look(repo, &reports, &mut folders)?;
        let mut rest = Rest::default();
        loop {
            let ended = run_once(&own, &started_in, &name, signals).await;
            if let Some(exit) = ended.map_err(|error| format!("cannot start a run: {error}"))? {
                return Ok(exit);
            }
            let before = std::mem::replace(&mut tree, look(repo, &reports, &mut folders)?);
            let Next::Wait { written } = rest.after_run(&before, &tree) else { continue };
            if !written.is_empty() {
                let files = text::some_of(&written);
                say(&format!(
                    "not running again for {files}, which a step seems to write; have git ignore what steps write"
                ));
            }
            say("watching for changes; Ctrl-C ends it");
            loop {
                tokio::select! {
                    () = folders.next_change(DEBOUNCE) => {}
                    exit = signals.next() => return Ok(exit),
                }
                let before = std::mem::replace(&mut tree, look(repo, &reports, &mut folders)?);
                if rest.is_woken(&before, &tree) {
                    break;
                }
            }
        }
    })?
}
