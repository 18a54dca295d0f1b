//! Starts a launch's process, under the supervisor if it is observed or confined.

use std::io;
use std::process::Command;

use tempfile::NamedTempFile;

use super::launch::Launch;
use crate::observe::{self, Blind, Session, Tracer};
use crate::os::Tree;

pub(super) struct Started<Child> {
    pub child: Child,
    pub tree: Tree,
    pub session: Option<Session>,
    /// Holds the command's text, where a shell reads that from a file.
    pub script: Option<NamedTempFile>,
}

/// The caller tells `tree` the child's id.
pub(super) fn start<Child: Send + 'static>(
    launch: &Launch,
    tracer: Option<&Tracer>,
    spawn: impl Fn(Command) -> io::Result<Child> + Clone + Send + 'static,
) -> io::Result<Started<Child>> {
    // Where a direct start fails, as for a script with no `#!`, bash runs it or says why not.
    if let Some(command) = launch.direct(tracer)
        && let Ok(started) = start_command(launch, command, tracer, spawn.clone())
    {
        return Ok(started);
    }
    let (command, script) = launch.in_shell(tracer)?;
    if let (Some(tracer), Some(script)) = (tracer, &script) {
        tracer.note_own_file(script.path());
    }
    Ok(Started { script, ..start_command(launch, command, tracer, spawn)? })
}

fn start_command<Child: Send + 'static>(
    launch: &Launch,
    mut command: Command,
    tracer: Option<&Tracer>,
    spawn: impl Fn(Command) -> io::Result<Child> + Send + 'static,
) -> io::Result<Started<Child>> {
    let tree = Tree::prepare(&mut command);
    let confinement = launch.isolation.as_ref().and_then(|isolation| isolation.confinement.as_ref());
    let (session, spawned) = match confinement {
        Some(confinement) => {
            let session = Session::open(&mut command, tracer, Some(confinement))?;
            (Some(session), confinement.start(move || spawn(command)))
        }
        None => (tracer.and_then(|tracer| observe(&mut command, tracer)), spawn(command)),
    };
    match spawned {
        Ok(child) => Ok(Started { child, tree, session, script: None }),
        Err(error) => {
            if let Some(session) = session {
                session.finish();
            }
            Err(error)
        }
    }
}

/// A command that cannot be observed still runs, and its trace says so.
fn observe(command: &mut Command, tracer: &Tracer) -> Option<Session> {
    let session = if observe::is_on() { Session::open(command, Some(tracer), None).ok() } else { None };
    if session.is_none() {
        tracer.trace().lose_sight(Blind::Unavailable);
    }
    session
}
