//! Starts another gate, for the commands that make several runs or must outlive one.

use std::io::{self, BufRead, BufReader, Read};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use crate::os::locked;
use crate::record::Run;
use crate::{os, text};

/// What is kept of its stderr, which says why it could not run.
const KEPT_BYTES: usize = 16 * 1024;

#[derive(Default)]
struct State {
    process: Option<u32>,
    is_interrupted: bool,
}

/// Lets another thread end it.
#[derive(Clone, Default)]
pub struct Handle(Arc<Mutex<State>>);

impl Handle {
    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.0)
    }

    pub fn interrupt(&self) {
        let mut state = self.state();
        state.is_interrupted = true;
        state.process.into_iter().for_each(os::terminate);
    }

    pub fn interrupt_after(&self, time: Duration) {
        let handle = self.clone();
        std::thread::spawn(move || {
            std::thread::sleep(time);
            handle.interrupt();
        });
    }

    pub fn is_interrupted(&self) -> bool {
        self.state().is_interrupted
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ChildError {
    #[error("cannot start gate: {0}")]
    Start(#[from] io::Error),
    #[error("it was stopped before it had a result")]
    Interrupted,
    #[error("{0}")]
    Refused(String),
}

impl From<ChildError> for crate::pipeline::Diagnostics {
    fn from(error: ChildError) -> Self {
        error.to_string().into()
    }
}

fn command(name: &str, arguments: &[String]) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(name).args(arguments).stdin(Stdio::null());
    Ok(command)
}

fn exit_code(status: ExitStatus) -> u8 {
    status.code().or(os::fatal_signal(status).map(|signal| 128 + signal)).map_or(3, |code| code as u8)
}

/// It prints where this one does.
pub fn in_view(name: &str, arguments: &[String]) -> io::Result<u8> {
    command(name, arguments)?.status().map(exit_code)
}

/// Its stdout. `progress` gets each line of its stderr.
pub fn output(
    name: &str,
    arguments: &[String],
    handle: &Handle,
    mut progress: impl FnMut(&str),
) -> Result<String, ChildError> {
    let mut command = command(name, arguments)?;
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = {
        let mut state = handle.state();
        if state.is_interrupted {
            return Err(ChildError::Interrupted);
        }
        let child = command.spawn()?;
        state.process = Some(child.id());
        child
    };
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    let (mut printed, mut complaint) = (Vec::new(), String::new());
    std::thread::scope(|threads| {
        threads.spawn(|| stdout.map(|mut stdout| stdout.read_to_end(&mut printed)));
        for line in
            stderr.into_iter().flat_map(|stderr| BufReader::new(stderr).split(b'\n')).map_while(Result::ok)
        {
            let line = text::plain(&text::decode(&line)).into_owned();
            progress(&line);
            if complaint.len() < KEPT_BYTES {
                complaint += &format!("{line}\n");
            }
        }
    });
    // Once it is waited for, its id may be another's.
    handle.state().process = None;
    match exit_code(child.wait()?) {
        _ if !printed.is_empty() => Ok(text::plain(&text::decode(&printed)).into_owned()),
        0 => Ok(complaint),
        _ if handle.is_interrupted() => Err(ChildError::Interrupted),
        _ => Err(ChildError::Refused(complaint.trim().trim_start_matches("error: ").to_owned())),
    }
}

/// The record of a `run` or a `fix`.
pub fn record(
    name: &str,
    arguments: &[String],
    handle: &Handle,
    progress: impl FnMut(&str),
) -> Result<Run, ChildError> {
    let arguments = [&["--format=json".to_owned()], arguments].concat();
    serde_json::from_str(&output(name, &arguments, handle, progress)?)
        .map_err(|error| ChildError::Refused(format!("the run's record cannot be read: {error}")))
}
