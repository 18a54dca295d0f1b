//! What gate and the supervisor say to each other. Each request has a socket of its own.
//!
//! For a command: gate sends the request, the new process sends its id, and the supervisor answers with one byte
//! that says whether it traces it. When the command has ended, gate sends [`FINISH`] and gets the trace back.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::registry::SandboxId;
use crate::observe::policy::Policy;
use crate::observe::trace::Trace;

/// gate's own binary is the supervisor when it is started under this name.
pub const SUPERVISOR_NAME: &str = "gate-supervisor";
/// No process has this id, so it also says that the command could not be started.
pub const FINISH: [u8; 4] = [0; 4];

#[derive(Serialize, Deserialize)]
pub enum Request {
    Supervise {
        /// What the step's earlier commands did.
        trace: Trace,
        sandbox: Option<(SandboxId, Box<Policy>)>,
    },
    /// Kills a sandbox's processes, and closes the socket when they are gone.
    StopAll(SandboxId),
    /// Answers with what a sandbox's running commands have been refused so far.
    Refusals(SandboxId),
}

pub fn send(mut channel: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let bytes = serde_json::to_vec(message)?;
    channel.write_all(&bytes.len().to_ne_bytes())?;
    channel.write_all(&bytes)
}

pub fn receive<T: DeserializeOwned>(mut channel: &UnixStream) -> io::Result<T> {
    let mut bytes = vec![0; usize::from_ne_bytes(receive_bytes(channel)?)];
    channel.read_exact(&mut bytes)?;
    Ok(serde_json::from_slice(&bytes)?)
}

pub fn receive_bytes<const LENGTH: usize>(mut channel: &UnixStream) -> io::Result<[u8; LENGTH]> {
    let mut bytes = [0; LENGTH];
    channel.read_exact(&mut bytes)?;
    Ok(bytes)
}
