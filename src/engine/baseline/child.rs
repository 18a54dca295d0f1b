//! Has another gate measure the base, so that nothing of that run mixes with this one.

use std::io;
use std::process::Stdio;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::{Measured, Order};
use crate::engine::{EngineError, with_signals};
use crate::os::Interrupts;
use crate::text;

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("cannot start gate: {0}")]
    Start(#[from] io::Error),
    #[error(transparent)]
    Engine(#[from] EngineError),
    #[error("the run was interrupted")]
    Interrupted(u8),
    #[error("{0}")]
    Refused(String),
}

pub(super) fn measure(order: &Order) -> Result<Measured, Error> {
    with_signals(async |signals| ask(order, signals).await)?
}

async fn ask(order: &Order, signals: &mut Interrupts) -> Result<Measured, Error> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("measure-base").process_group(0);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    // The child stops when this pipe closes, which it also does if gate is killed.
    let mut lifeline = child.stdin.take().ok_or_else(|| io::Error::other("it has no stdin"))?;
    lifeline.write_all(format!("{}\n", serde_json::json!(order)).as_bytes()).await?;

    let mut ending = std::pin::pin!(child.wait_with_output());
    let output = tokio::select! {
        output = &mut ending => output?,
        exit = signals.next() => {
            drop(lifeline);
            tokio::select! {
                _ = ending => {}
                _ = signals.next() => {}
            }
            return Err(Error::Interrupted(exit));
        }
    };
    serde_json::from_slice(&output.stdout).map_err(|_| {
        let complaint = text::plain(&text::decode(&output.stderr)).into_owned();
        let first = complaint.lines().next().unwrap_or("gate ended with no answer");
        Error::Refused(first.trim_start_matches("error: ").to_owned())
    })
}
