//! Keeps a command alive for the steps that need it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, oneshot, watch};
use tokio::time::{Instant, sleep};

use super::attempt::crash;
use super::job::{Done, Job};
use super::setup::Setup;
use super::{group, label, served};
use crate::expr::{self, Escape};
use crate::http::{Port, Ready};
use crate::observe::Tracer;
use crate::pipeline::Service;
use crate::process::{self, Capture, Ending, Stop};
use crate::record::{Outcome, Status};
use crate::recorder::Recorder;
use crate::text;
use crate::unverified::Unverified;

/// How long it has to get ready, without a `timeout`.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(25);

async fn is_up(ready: &Ready) -> bool {
    let ready = ready.clone();
    tokio::task::spawn_blocking(move || ready.answers()).await.unwrap_or(false)
}

async fn is_taken(port: &Port) -> bool {
    let port = port.clone();
    tokio::task::spawn_blocking(move || port.stays_taken(process::GRACE)).await.unwrap_or(true)
}

fn record(port: &serde_json::Value, service: Option<&Port>, file: &Path) -> Result<Recorder, Unverified> {
    let number = port.as_u64().and_then(|number| u16::try_from(number).ok());
    let number =
        number.ok_or_else(|| Unverified::new(format!("`{port}` is no port"), "correct `service.record`"))?;
    let service =
        service.ok_or_else(|| Unverified::new("the service's own port is unknown", "set `service.port`"))?;
    Recorder::open(number, service.clone(), file).map_err(|error| {
        Unverified::new(
            format!("gate cannot record on port {number}: {error}"),
            "give `service.record` another port",
        )
    })
}

impl Job {
    /// Runs until `release` is dropped. `announce` hears when it is ready.
    pub async fn serve(self, release: oneshot::Receiver<()>, announce: impl FnOnce(Outcome)) -> Done {
        let (started, mut outcome) = (Instant::now(), self.blank());
        if self.unit().placement.is_none_or(|placement| !self.plan().groups[placement.group].has_sandbox) {
            self.keep_originals();
        }
        if let Some(service) = &self.unit().step.service
            && let Err(unverified) = self.keep_alive(service, &mut outcome, release, announce).await
        {
            unverified.mark(&mut outcome);
        }
        label::apply(&self, &mut outcome);
        self.clock(&mut outcome, started);
        Done { outcome: self.conclude(outcome), parts: Vec::new() }
    }

    async fn keep_alive(
        &self,
        service: &Service,
        outcome: &mut Outcome,
        release: oneshot::Receiver<()>,
        announce: impl FnOnce(Outcome),
    ) -> Result<(), Unverified> {
        let Setup { context, mut launch, log, shown_log, out, .. } = Setup::complete(self).await?;
        let understand = |data: &serde_json::Value| {
            Ok::<_, Unverified>(Ready::new(&expr::fill(data, &context).map_err(String::from)?)?)
        };
        let ready = understand(&service.ready)?;
        let declared = service.port.as_ref().map(understand).transpose()?;
        let ports: Vec<Port> = [&ready].into_iter().chain(&declared).filter_map(Ready::port).collect();
        for port in &ports {
            if is_taken(port).await {
                return Err(Unverified::new(
                    format!("something else already answers on {port}"),
                    "stop it, or give the service another port",
                ));
            }
        }
        let _recorder = match &service.record {
            Some(port) => {
                let file = out.join("responses.jsonl");
                outcome.step.output =
                    file.strip_prefix(&self.plan().repo.root).unwrap_or(&file).to_string_lossy().into();
                Some(record(&expr::fill(port, &context).map_err(String::from)?, ports.first(), &file)?)
            }
            None => None,
        };
        launch.command =
            expr::render(self.unit().step.run.as_deref().unwrap_or_default(), Escape::Shell, &context)
                .map_err(String::from)?;
        std::fs::write(&log, "")?;
        (outcome.step.command, outcome.step.log) = (Some(launch.command.clone()), Some(shown_log));

        let said_so = Arc::new(Notify::new());
        let (echo, listener, sign) = (self.echo(), said_so.clone(), ready.clone());
        let watch_output = move |lines: &[u8]| {
            echo.iter().for_each(|echo| echo(lines));
            if matches!(&sign, Ready::Line(pattern) if text::plain(&text::decode(lines)).lines().any(|line| pattern.is_match(line)))
            {
                listener.notify_one();
            }
        };
        let mut capture = Capture::new(log, None, Some(Arc::new(watch_output)));
        let (stop, stopping) = watch::channel(Stop::No);
        let patience = self.unit().timeout.unwrap_or(PATIENCE);
        let (mut was_ready, mut too_slow) = (false, false);
        let lifetime = async {
            let polled = async {
                while !is_up(&ready).await {
                    sleep(POLL).await;
                }
            };
            tokio::select! {
                () = polled => was_ready = true,
                () = said_so.notified() => was_ready = true,
                () = sleep(patience) => too_slow = true,
            }
            if was_ready {
                let mut so_far = outcome.clone();
                so_far.step.status = Status::Passed;
                let isolation = launch.isolation.clone();
                self.runner.served.add(served::Service { unit: self.unit, ports: ports.clone(), isolation });
                announce(so_far);
                release.await.ok();
            }
        };
        let supervise = async {
            let mut interrupts = self.stop.clone();
            tokio::select! {
                () = lifetime => {}
                _ = interrupts.wait_for(|level| *level != Stop::No) => {}
            }
            stop.send_replace(Stop::Politely);
            interrupts.wait_for(|level| *level == Stop::Now).await.ok();
            stop.send_replace(Stop::Now);
            std::future::pending().await
        };
        let tracer = (launch.isolation.is_some() && process::can_confine()).then(Tracer::default);
        let ending = tokio::select! {
            biased;
            ending = process::run_observed(&launch, &mut capture, None, stopping, tracer.as_ref()) => ending,
            never = supervise => never,
        };
        self.runner.served.remove(self.unit);
        let ending = ending?;
        let when = if was_ready { "while steps needed it" } else { "before it was ready" };
        let what = match ending {
            _ if too_slow => format!(
                "the service was not ready after {}: gate waited for {ready}",
                humantime::format_duration(patience)
            ),
            Ending::Exited(126 | 127) if !was_ready => {
                return Err(Unverified::new(
                    format!("its command could not be started: {}", capture.ending()),
                    "install the tool, or correct the command",
                ));
            }
            Ending::Exited(code) => format!("the service exited with code {code} {when}"),
            Ending::Killed { signal, .. } => format!("the service was killed by signal {signal} {when}"),
            _ if was_ready => return Ok(()),
            _ => return Err("the run was interrupted".into()),
        };
        let seen = tracer.map(|tracer| std::mem::take(&mut *tracer.trace()).finish()).unwrap_or_default();
        if let Some(obstacle) = group::obstacle_of_service(self, &seen) {
            return Err(obstacle);
        }
        outcome.findings.push(crash("service", what, &capture.ending()));
        Ok(())
    }
}
