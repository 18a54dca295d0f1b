//! The supervisor's process. It has threads for each command, and is also the watchdog of those commands.
//!
//! It outlives gate for as long as a daemon does that a step left running, because without a tracer every call
//! that the filter lists would fail.

use std::io::{self, PipeReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::thread;

use super::guard::Guard;
use super::kernel;
use super::listener::Listener;
use super::protocol::{self, FINISH, Request, SUPERVISOR_NAME};
use super::ptrace::{self, Thread};
use super::registry::{self, SandboxId, Supervised};
use super::tracing::Tracing;
use crate::observe::policy::Policy;
use crate::observe::trace::{Blind, Trace};
use crate::os::locked;

/// Returns only if this process is not the supervisor.
pub fn serve_if_supervisor() {
    if std::env::args_os().next().is_none_or(|name| name != SUPERVISOR_NAME) {
        return;
    }
    thread::scope(|threads| {
        while let Some(channel) = kernel::receive_descriptor(io::stdin()) {
            // After a failure here or in the thread, gate finds the socket closed.
            thread::Builder::new().spawn_scoped(threads, || serve(&channel.into()).ok()).ok();
        }
        registry::terminate(&registry::in_any_sandbox());
    });
    std::process::exit(0);
}

fn serve(channel: &UnixStream) -> io::Result<()> {
    match protocol::receive(channel)? {
        Request::Supervise { trace, sandbox } => supervise(channel, trace, sandbox),
        Request::Refusals(sandbox) => {
            let mut refusals = Vec::new();
            for command in registry::in_sandbox(sandbox) {
                refusals.extend(command.trace().refusals.iter().cloned());
            }
            protocol::send(channel, &refusals)
        }
        Request::StopAll(sandbox) => {
            registry::kill(&registry::in_sandbox(sandbox));
            Ok(())
        }
    }
}

fn supervise(
    mut channel: &UnixStream,
    mut trace: Trace,
    sandbox: Option<(SandboxId, Box<Policy>)>,
) -> io::Result<()> {
    let listener_socket = trace.may_listen.then(|| kernel::receive_descriptor(channel)).flatten();
    let id = protocol::receive_bytes(channel)?;
    if id == FINISH {
        return protocol::send(channel, &trace);
    }
    let first = Thread(i32::from_ne_bytes(id));
    if first.seize().is_err() {
        channel.write_all(&[0])?;
        trace.lose_sight(Blind::Unavailable);
        protocol::receive_bytes::<4>(channel)?;
        return protocol::send(channel, &trace);
    }
    let command = registry::add(sandbox.as_ref().map(|(id, _)| *id), trace, first);
    let guard = sandbox.as_ref().map(|(id, policy)| Guard::new(policy, *id, &command));
    let watched = command.clone();
    let answers = channel.try_clone()?;
    thread::Builder::new().spawn(move || await_finish(&answers, watched))?;
    let tracing = Mutex::new(Tracing::new(&command, guard));
    let served = thread::scope(|threads| {
        let (end, _open_until_end) = io::pipe()?;
        if let Some(socket) = listener_socket {
            thread::Builder::new().spawn_scoped(threads, || listen(socket, end, &tracing))?;
        }
        channel.write_all(&[1]).ok();
        while let Some((thread, stop)) = ptrace::next_stop() {
            locked(&tracing).serve_stop(thread, stop);
        }
        Ok(())
    });
    registry::remove(&command);
    served
}

/// The command's first process sends its listener through the socket, if it could make one.
fn listen(socket: OwnedFd, end: PipeReader, tracing: &Mutex<Tracing>) {
    let Some(descriptor) = kernel::receive_descriptor(socket) else { return };
    locked(tracing).has_listener = true;
    Listener::new(descriptor, end).serve(|call| locked(tracing).answer(call));
}

/// Hands gate the trace when it asks. If the socket closes first, gate was killed, and the command must end too.
fn await_finish(channel: &UnixStream, command: Arc<Supervised>) {
    if protocol::receive_bytes::<4>(channel).is_err() {
        return registry::terminate(&[command]);
    }
    if command.is_being_ended() {
        registry::terminate(std::slice::from_ref(&command));
    }
    protocol::send(channel, &command.finish()).ok();
}
