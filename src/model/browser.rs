//! A browser that a model drives, and the app that it shows. Both end when it is dropped.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::sync::watch;

use super::conversation::Refusal;
use crate::host::Host;
use crate::http::{self, Port};
use crate::process::{self, Capture, Launch, Stop};
use crate::record::store;
use crate::text;
use crate::unverified::Unverified;

const SCRIPT: &str = concat!(include_str!("../checks/browser/session.mjs"), include_str!("browser.mjs"));
const POLL: Duration = Duration::from_millis(20);

pub struct App {
    pub url: String,
    /// Empty for an app that is running already.
    pub command: String,
    /// How long it has to start, and to answer each action.
    pub patience: Duration,
}

/// A command that runs until it is dropped.
struct Background {
    stop: watch::Sender<Stop>,
    task: tokio::task::JoinHandle<String>,
    runtime: tokio::runtime::Handle,
}

impl Background {
    fn start(host: &Host, launch: Launch, log: &str) -> Self {
        let ((stop, stopping), mut capture) =
            (watch::channel(Stop::No), Capture::new(host.out.join(log), None, None));
        let task = host.runtime.spawn(async move {
            process::run(&launch, &mut capture, None, stopping)
                .await
                .map_or_else(|error| error.to_string(), |_| capture.ending())
        });
        Self { stop, task, runtime: host.runtime.clone() }
    }

    fn wait_until(
        &self,
        host: &Host,
        patience: Duration,
        what: &str,
        holds: impl Fn() -> bool,
    ) -> Result<(), Unverified> {
        let started = Instant::now();
        loop {
            let has_ended = self.task.is_finished();
            if holds() {
                return Ok(());
            } else if has_ended || started.elapsed() > patience {
                let how = if has_ended {
                    "has exited".to_owned()
                } else {
                    format!("does not answer in {}", humantime::format_duration(patience))
                };
                return Err(Unverified::new(
                    format!("{what} {how}"),
                    format!("see the logs in {}", host.scratch("")),
                ));
            }
            host.go_on()?;
            std::thread::sleep(POLL);
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.stop.send_replace(Stop::Politely);
        self.runtime.block_on(&mut self.task).ok();
    }
}

pub struct Browser {
    script: Background,
    _app: Option<Background>,
    answer: PathBuf,
    patience: Duration,
}

impl Browser {
    pub fn open(host: &Host, app: &App) -> Result<Self, Unverified> {
        let url = http::url(&app.url)?;
        let port = Port::of(&url).ok_or("the app's URL has no port")?;
        let is_taken = if app.command.is_empty() { port.answers() } else { port.stays_taken(process::GRACE) };
        let started = match (app.command.is_empty(), is_taken) {
            (true, true) => None,
            (true, false) => {
                return Err(Unverified::new(
                    format!("nothing answers at {url}"),
                    "start the app, or say how to",
                ));
            }
            (false, true) => {
                return Err(Unverified::new(
                    format!("something else already answers on {port}"),
                    "stop it, or give the app another port",
                ));
            }
            (false, false) => {
                let mut launch = Launch { command: app.command.clone(), ..host.launch.clone() };
                launch.env.extend(url.port().map(|port| ("PORT".to_owned(), port.to_string().into())));
                let started = Background::start(host, launch, "app.log");
                started.wait_until(host, app.patience, "the app", || port.answers())?;
                Some(started)
            }
        };
        host.launch
            .which("node")
            .ok_or_else(|| Unverified::new("node is not installed", "install Node.js"))?;
        let [program, request, answer] =
            ["browser.mjs", "request.json", "answer.json"].map(|name| host.out.join(name));
        std::fs::write(&program, SCRIPT)?;
        std::fs::write(
            &request,
            json!({ "origin": url.as_str(), "packages": crate::checks::BrowserPackages::pinned().for_script(), "patience": app.patience.as_millis() as u64 }).to_string(),
        )?;
        let command = [&program, &request, &answer]
            .iter()
            .fold("node".to_owned(), |line, path| format!("{line} {}", text::quote(&path.to_string_lossy())));
        Ok(Self {
            script: Background::start(host, Launch { command, ..host.launch.clone() }, "browser.log"),
            _app: started,
            answer,
            patience: app.patience,
        })
    }

    /// The page after the action, or why the action cannot be done.
    pub(super) fn act(
        &mut self,
        host: &Host,
        action: &str,
        input: &Value,
    ) -> Result<Result<String, Refusal>, Unverified> {
        store::write_atomically(&self.answer.with_file_name("action.json"), |file| {
            write!(file, "{}", json!({ "action": action, "input": input }))
        })?;
        let read = || serde_json::from_slice::<Value>(&std::fs::read(&self.answer).ok()?).ok();
        // The browser itself may take long to start.
        self.script
            .wait_until(host, self.patience + Duration::from_secs(30), "the page", || read().is_some())?;
        let answer = read().unwrap_or_default();
        std::fs::remove_file(&self.answer)?;
        let said = |key: &str| answer[key].as_str().map(str::to_owned);
        match said("unverified") {
            Some(reason) => Err(Unverified { reason, fix: said("fix").map(Into::into) }),
            None => Ok(said("page").ok_or_else(|| Refusal::Browser(said("refusal").unwrap_or_default()))),
        }
    }
}
