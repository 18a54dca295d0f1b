//! A test runner that stays loaded between mutants. gate and its helper exchange lines of JSON over a socket.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

use super::probes::Probe;
use super::sandbox::Sandbox;
use crate::host::Host;
use crate::os::{LocalListener, LocalStream};
use crate::process::{self, Capture, Stop};
use crate::unverified::Unverified;

/// How often a wait looks whether the step must end.
const GLANCE: Duration = Duration::from_millis(50);

/// What a runner says of itself.
#[derive(Clone, Copy, Default, Deserialize)]
pub struct Nature {
    /// It loads the project's files for each run, and takes whole test files. Otherwise it swaps the code of functions.
    pub reloads: bool,
    /// A run may see what an earlier one left in memory, unless it is asked for `anew`.
    pub shares_state: bool,
}

#[derive(Default, Serialize)]
pub struct Request {
    pub tests: Vec<String>,
    /// The files that hold other content than at first.
    pub edited: Vec<String>,
    pub anew: bool,
    /// Run every test, and tell which probes each reaches.
    pub survey: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Answer {
    /// Why it cannot tell.
    pub declined: Option<String>,
    pub failure: Option<Failure>,
    pub tests: Vec<Surveyed>,
    /// The probes that may bear on any test.
    pub shared: Vec<Probe>,
}

#[derive(Deserialize)]
pub struct Failure {
    pub test: String,
    pub name: String,
    /// The error, where a whole file failed.
    pub unloadable: Option<String>,
}

#[derive(Deserialize)]
pub struct Surveyed {
    pub id: String,
    pub file: String,
    pub seconds: f64,
    pub probes: Vec<Probe>,
}

/// Why there is no answer. The runner is of no further use.
#[derive(Debug, thiserror::Error)]
pub enum Silence {
    #[error("it gave no answer in time")]
    TimedOut,
    #[error("it ended")]
    Ended,
    #[error("{0}")]
    Broken(#[from] std::io::Error),
    #[error("its answer cannot be read: {0}")]
    Garbled(#[from] serde_json::Error),
}

/// It is killed when this is dropped.
struct Process<'a> {
    host: &'a Host,
    stop: watch::Sender<Stop>,
    task: JoinHandle<()>,
}

impl Process<'_> {
    fn wait_for<T>(
        &self,
        work: impl Future<Output = std::io::Result<T>>,
        patience: Option<Duration>,
    ) -> Result<Result<T, Silence>, Unverified> {
        let deadline = patience.map(|time| Instant::now() + time);
        self.host.runtime.block_on(async {
            let mut work = std::pin::pin!(work);
            loop {
                if let Ok(done) = timeout(GLANCE, &mut work).await {
                    return Ok(done.map_err(Silence::from));
                }
                self.host.go_on()?;
                if self.task.is_finished() {
                    return Ok(Err(Silence::Ended));
                }
                if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                    return Ok(Err(Silence::TimedOut));
                }
            }
        })
    }
}

impl Drop for Process<'_> {
    fn drop(&mut self) {
        self.stop.send_replace(Stop::Now);
        self.host.runtime.block_on(&mut self.task).ok();
    }
}

pub struct Resident<'a> {
    channel: BufReader<LocalStream>,
    process: Process<'a>,
    pub nature: Nature,
}

impl<'a> Resident<'a> {
    /// Starts it for these test files, and these files to mutate.
    pub fn start(
        sandbox: &Sandbox<'a>,
        tests: &[String],
        files: &[String],
        patience: Option<Duration>,
    ) -> Result<Result<Self, Silence>, Unverified> {
        let (host, address) = (sandbox.host, sandbox.own.join("s"));
        std::fs::remove_file(&address).ok();
        let listener = match host.runtime.block_on(async { LocalListener::bind(&address) }) {
            Ok(listener) => listener,
            Err(error) => return Ok(Err(error.into())),
        };
        let mut launch = sandbox.command(&sandbox.options.resident, tests);
        launch.env.push(("GATE_SOCKET".into(), address.into()));
        let log = host.out.join(format!("resident-{}.log", sandbox.number));
        let mut capture = Capture::new(log, None, host.echo.clone());
        let (stop, stopped) = watch::channel(Stop::No);
        let task = host.runtime.spawn(async move {
            process::run(&launch, &mut capture, None, stopped).await.ok();
        });
        let process = Process { host, stop, task };
        let channel = match process.wait_for(listener.accept(), patience)? {
            Ok((stream, _)) => BufReader::new(stream),
            Err(silence) => return Ok(Err(silence)),
        };
        let mut resident = Self { channel, process, nature: Nature::default() };
        let files: Vec<_> = files.iter().map(|file| sandbox.tree.join(file)).collect();
        let nature = resident.exchange(&json!({ "files": files }), patience)?;
        Ok(nature.map(|nature| Self { nature, ..resident }))
    }

    pub fn ask(
        &mut self,
        request: &Request,
        patience: Option<Duration>,
    ) -> Result<Result<Answer, Silence>, Unverified> {
        self.exchange(&json!(request), patience)
    }

    fn exchange<T: DeserializeOwned>(
        &mut self,
        message: &serde_json::Value,
        patience: Option<Duration>,
    ) -> Result<Result<T, Silence>, Unverified> {
        let channel = &mut self.channel;
        let talk = async {
            channel.write_all(format!("{message}\n").as_bytes()).await?;
            let mut line = String::new();
            channel.read_line(&mut line).await?;
            Ok(line)
        };
        let read = |line: String| match line.is_empty() {
            true => Err(Silence::Ended),
            false => Ok(serde_json::from_str(&line)?),
        };
        Ok(self.process.wait_for(talk, patience)?.and_then(read))
    }
}
