//! gate's side of the supervision of one command.

use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use super::confinement::Confinement;
use super::filter;
use super::kernel::{self, Handshake};
use super::protocol::{self, FINISH, Request, SUPERVISOR_NAME};
use crate::observe::trace::{Blind, Trace};
use crate::observe::tracer::Tracer;

/// Its socket and its process id. It is started when it is first needed, and serves all of gate's commands.
static SUPERVISOR: LazyLock<io::Result<(UnixStream, u32)>> = LazyLock::new(start_supervisor);

fn start_supervisor() -> io::Result<(UnixStream, u32)> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = Command::new("/proc/self/exe");
    command.arg0(SUPERVISOR_NAME).env_clear().current_dir("/").process_group(0);
    // A binary that was built to need a library path needs it here too.
    command.envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
    command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
    Ok((ours, command.spawn()?.id()))
}

/// Gives the socket of the request, and the supervisor's process id.
pub fn ask(request: &Request) -> io::Result<(UnixStream, u32)> {
    let (socket, supervisor) = SUPERVISOR
        .as_ref()
        .map_err(|error| io::Error::other(format!("the supervisor did not start: {error}")))?;
    let (ours, theirs) = UnixStream::pair()?;
    kernel::send_descriptor(socket, theirs.as_fd())?;
    drop(theirs);
    protocol::send(&ours, request)?;
    Ok((ours, *supervisor))
}

/// If it is dropped before it is finished, the supervisor ends the command.
pub struct Session {
    channel: UnixStream,
    tracer: Tracer,
}

impl Session {
    /// Has the command come under the supervisor when it is spawned, which may be tried once.
    pub fn open(
        command: &mut Command,
        tracer: Option<&Tracer>,
        sandbox: Option<&Confinement>,
    ) -> io::Result<Self> {
        let tracer = tracer.cloned().unwrap_or_default();
        // This stands in until the real trace is back, and stays if that never happens.
        let mut incomplete = Trace::default();
        incomplete.lose_sight(Blind::Unavailable);
        let trace = std::mem::replace(&mut *tracer.trace(), incomplete);
        let is_confined = sandbox.is_some();
        let may_listen = trace.may_listen;
        let sandbox = sandbox.map(|sandbox| (sandbox.id, Box::new(sandbox.policy.clone())));
        let (channel, supervisor) = ask(&Request::Supervise { trace, sandbox })?;
        let mut listening = None;
        if may_listen {
            let (ours, theirs) = UnixStream::pair()?;
            kernel::send_descriptor(&channel, theirs.as_fd())?;
            listening = Some((filter::notifying(is_confined), ours));
        }
        let filter = filter::stopping(is_confined);
        Handshake { supervisor, channel: channel.try_clone()?, filter, listening, is_required: is_confined }
            .add_to(command);
        Ok(Self { channel, tracer })
    }

    /// To be called when the command has ended or could not be started. Puts its trace into the tracer.
    pub fn finish(mut self) {
        if let Ok(trace) = self.channel.write_all(&FINISH).and_then(|()| protocol::receive(&self.channel)) {
            *self.tracer.trace() = trace;
        }
    }
}
