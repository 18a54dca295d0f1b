//! Runs one command: captures its output, times it out, and stops all that it started.

mod bash;
mod capture;
mod helpers;
mod isolation;
mod launch;
mod redirect;
mod start;
mod watchdog;

use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, ChildStderr, ChildStdout};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use capture::Stream;
pub use capture::{Capture, Echo, OUTPUT_BYTES};
pub use helpers::write_helper;
pub use isolation::Isolation;
pub use launch::{LONGEST_COMMAND, Launch};
pub use redirect::{Redirect, SITECUSTOMIZE, WORKSPACE_MARK};
use start::Started;
use watchdog::Watchdog;

use crate::observe::Tracer;
pub use crate::observe::can_confine;
use crate::os;

/// How long a command has to end after it is asked to.
pub const GRACE: Duration = Duration::from_secs(3);
/// How long to wait for output once the command has ended, as from a `tee` that it left running.
const LINGER: Duration = Duration::from_millis(100);

/// How urgently the run wants its commands to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stop {
    No,
    Politely,
    Now,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(i32),
    /// Ended by a signal that gate did not send. A shell may have passed it on as an exit code.
    Killed {
        signal: i32,
        code: Option<i32>,
    },
    // Once gate has signalled a command, its exit code says nothing.
    TimedOut,
    Interrupted,
}

pub async fn run(
    launch: &Launch,
    capture: &mut Capture,
    deadline: Option<Instant>,
    stop: watch::Receiver<Stop>,
) -> io::Result<Ending> {
    run_observed(launch, capture, deadline, stop, None).await
}

/// With a tracer, notes in it what the command touches.
/// Outside a sandbox, a command that tries what cannot work under observation is ended, and its trace says why.
pub async fn run_observed(
    launch: &Launch,
    capture: &mut Capture,
    deadline: Option<Instant>,
    mut stop: watch::Receiver<Stop>,
    tracer: Option<&Tracer>,
) -> io::Result<Ending> {
    if *stop.borrow() != Stop::No {
        return Ok(Ending::Interrupted);
    }
    launch.note_secrets();
    // Declared before the tree and so dropped after it: while the watchdog lives, no other group can get the id.
    let mut watchdog = None;
    let runtime = tokio::runtime::Handle::current();
    let spawn = move |command| {
        let _within = runtime.enter();
        tokio::process::Command::from(command).spawn()
    };
    let Started { mut child, mut tree, session, script: _script } = start::start(launch, tracer, spawn)?;
    tree.started(child.id());
    // In a sandbox even a quick command may leave a server running. With confinement the supervisor ends that.
    if launch.isolation.as_ref().is_some_and(|isolation| isolation.confinement.is_none()) {
        watchdog = Watchdog::of(&tree);
    }
    let is_guarded = session.is_some() || watchdog.is_some();
    let mut pipes = Pipes { out: child.stdout.take(), err: child.stderr.take(), buffers: [vec![], vec![]] };
    let guarded_until_deadline = async {
        if !is_guarded {
            sleep(watchdog::DELAY).await;
            watchdog = Watchdog::of(&tree);
        }
        match deadline {
            Some(deadline) => sleep_until(deadline).await,
            None => std::future::pending().await,
        }
    };
    let ending = tokio::select! {
        biased;
        () = asked(&mut stop, Stop::Politely) => Ending::Interrupted,
        status = pipes.until_exit(&mut child, capture) => {
            let status = status?;
            match os::fatal_signal(status) {
                Some(signal) => Ending::Killed { signal, code: status.code() },
                None => Ending::Exited(status.code().unwrap_or(-1)),
            }
        }
        () = guarded_until_deadline => Ending::TimedOut,
    };
    if matches!(ending, Ending::TimedOut | Ending::Interrupted) {
        tree.terminate();
        tokio::select! {
            _ = async { (pipes.drain(capture).await, child.wait().await) } => {}
            () = sleep(GRACE) => {}
            () = asked(&mut stop, Stop::Now) => {}
        }
        tree.kill();
        child.wait().await?;
    }
    let is_output_open = timeout(LINGER, pipes.drain(capture)).await.is_err();
    if is_output_open && launch.isolation.is_none() {
        tree.kill();
        timeout(LINGER, pipes.drain(capture)).await.ok();
    }
    capture.finish();
    if let Some(isolation) = &launch.isolation {
        pipes.discard_the_rest();
        isolation.adopt(tree, watchdog);
    } else {
        drop(tree);
    }
    if let Some(session) = session {
        tokio::task::spawn_blocking(move || session.finish()).await?;
    }
    Ok(ending)
}

async fn asked(stop: &mut watch::Receiver<Stop>, at_least: Stop) {
    if stop.wait_for(|level| *level >= at_least).await.is_err() {
        std::future::pending().await
    }
}

struct Pipes {
    out: Option<ChildStdout>,
    err: Option<ChildStderr>,
    buffers: [Vec<u8>; 2],
}

impl Pipes {
    /// Reads until every writer has closed both pipes. Safe to cancel.
    async fn drain(&mut self, capture: &mut Capture) {
        let [out, err] = &mut self.buffers;
        while self.out.is_some() || self.err.is_some() {
            tokio::select! {
                () = read(&mut self.out, out) => capture.take(Stream::Out, out),
                () = read(&mut self.err, err) => capture.take(Stream::Err, err),
            }
        }
    }

    /// A server that lives on must be able to print, or it would block or get SIGPIPE.
    fn discard_the_rest(self) {
        let pipes = [self.out.map(ChildStdout::into_owned_fd), self.err.map(ChildStderr::into_owned_fd)];
        for pipe in pipes.into_iter().flatten().flatten() {
            std::thread::spawn(move || io::copy(&mut std::fs::File::from(pipe), &mut io::sink()));
        }
    }

    /// The step ends with its command, even if a child of that keeps the pipes open.
    async fn until_exit(
        &mut self,
        child: &mut Child,
        capture: &mut Capture,
    ) -> io::Result<std::process::ExitStatus> {
        tokio::select! {
            status = child.wait() => return status,
            () = self.drain(capture) => {}
        }
        child.wait().await
    }
}

/// Fills `buffer` from a pipe, and forgets the pipe at its end. A forgotten one never answers.
async fn read(pipe: &mut Option<impl AsyncRead + Unpin>, buffer: &mut Vec<u8>) {
    let Some(open) = pipe else { return std::future::pending().await };
    // Most quick commands print nothing, and need no large buffer.
    let room = if buffer.is_empty() { 512 } else { 64 * 1024 };
    buffer.clear();
    buffer.reserve(room);
    if !matches!(open.read_buf(buffer).await, Ok(1..)) {
        *pipe = None;
    }
}
