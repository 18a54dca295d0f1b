//! Throwaway servers for jobs. What each kind of server needs is in `presets/services/`.

mod container;
mod native;
mod watchdog;

use std::net::TcpListener;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::shapes::Many;
use crate::unverified::Unverified;
use watchdog::Watchdog;

const POLL: Duration = Duration::from_millis(25);
/// Enough to pull an image.
const LONGEST_START: Duration = Duration::from_secs(300);

/// A server that a job needs.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ServiceUse {
    /// The name of a `[services]` table, or an image that one of them lists, such as `postgres:16`.
    pub image: String,
    /// The port on which the job reaches it. By default, the server's usual one.
    pub port: Option<u16>,
    /// A host name by which the job reaches it, beside `localhost`.
    pub host: Option<String>,
    /// Its settings, under the names that its image reads, such as `POSTGRES_USER`.
    pub env: IndexMap<String, String>,
}

impl From<String> for ServiceUse {
    fn from(image: String) -> Self {
        Self { image, ..Self::default() }
    }
}

/// How to start one kind of server.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ServiceSpec {
    /// The images that it stands for, without registry or tag. A container runs the first if the job names none.
    pub images: Many<String>,
    /// The port on which jobs expect it.
    pub port: u16,
    /// The names of the server's program. One that starts with the name of the job's image is preferred.
    pub programs: Many<String>,
    /// Globs for the folders that may hold the program, where it is not on PATH.
    pub folders: Many<String>,
    /// The variables of the job's service that `run` is given.
    pub settings: Many<String>,
    /// A bash script that prepares the empty folder `$DATA`, then runs `$SERVER` on `$PORT` of 127.0.0.1 with `exec`.
    pub run: String,
    /// A regular expression for what the server prints when it is ready.
    pub ready: String,
    /// The signal that stops it soonest. By default `TERM`.
    pub stop_signal: Option<String>,
    /// How to install the server.
    pub install: Option<String>,
    /// How it runs where only a container engine is installed.
    pub container: Option<ContainerSpec>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ContainerSpec {
    /// Variables for the image, beneath the job's own.
    pub env: IndexMap<String, String>,
    /// A script for `sh` in the container. It is repeated until it succeeds, and the server is then ready.
    pub ready: String,
}

impl ServiceSpec {
    /// What is wrong with the table, to follow "the service NAME".
    pub fn mistake(&self) -> Option<&'static str> {
        if self.port == 0 {
            return Some("needs `port`");
        }
        if self.programs.is_empty() && (self.container.is_none() || self.images.is_empty()) {
            return Some("needs `programs`, or `images` and `container`");
        }
        if !self.programs.is_empty() && (self.run.is_empty() || self.ready.is_empty()) {
            return Some("needs `run` and `ready` to go with `programs`");
        }
        None
    }

    fn missing(&self) -> Unverified {
        let program = self.programs.first().or(self.images.first()).map_or("the server", String::as_str);
        let fix = self.install.clone().unwrap_or_else(|| format!("install {program}, or Docker or Podman"));
        Unverified::new(format!("neither {program} nor a container engine is installed"), fix)
    }
}

/// A server with fresh data. Dropping it stops the server and removes the data.
pub struct RunningService {
    /// The port of 127.0.0.1 on which it listens.
    pub port: u16,
    /// The port on which the job expects it.
    pub usual_port: u16,
    /// Set where an installed server stands in for an image, whose version or extensions it may lack.
    pub note: Option<String>,
    _watchdog: Watchdog,
}

/// `postgis/postgis` for `docker.io/postgis/postgis:16-3.4`.
fn image_name(image: &str) -> &str {
    let image = image.split('@').next().unwrap_or(image);
    let untagged = match image.rsplit_once(':') {
        Some((name, tag)) if !tag.contains('/') => name,
        _ => image,
    };
    let path = match untagged.split_once('/') {
        Some((registry, path)) if registry.contains(['.', ':']) || registry == "localhost" => path,
        _ => untagged,
    };
    // Mirrors keep Docker's official images under `library/` too.
    path.rsplit_once("library/").map_or(path, |(_, name)| name)
}

/// `postgis` for `postgis/postgis:16`.
pub fn host_name(image: &str) -> String {
    crate::repo::paths::name(image_name(image)).to_owned()
}

/// The table for a job's service, by the table's name or by one of its images.
pub fn find<'a>(services: &'a IndexMap<String, ServiceSpec>, wanted: &ServiceUse) -> Option<&'a ServiceSpec> {
    let name = image_name(&wanted.image);
    services
        .get(name)
        .or_else(|| services.values().find(|spec| spec.images.iter().any(|image| image == name)))
}

/// Whether the server or a container engine is installed. It starts nothing.
pub fn is_available(spec: &ServiceSpec) -> Result<(), Unverified> {
    if native::find_server(spec, "").is_some()
        || spec.container.is_some() && container::find_engine().is_some()
    {
        return Ok(());
    }
    Err(spec.missing())
}

/// Whether another product would run in place of the image, as MariaDB may for `mysql`, or PostgreSQL for `postgis/postgis`.
pub fn is_substituted(spec: &ServiceSpec, wanted: &ServiceUse) -> bool {
    let name = image_name(&wanted.image);
    native::find_server(spec, name).is_some_and(|server| !native::is_named_after(&server, name))
}

/// Starts a server, and blocks until it is ready.
pub fn start(
    spec: &ServiceSpec,
    wanted: &ServiceUse,
    cancelled: &dyn Fn() -> bool,
) -> Result<RunningService, Unverified> {
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    let usual_port = wanted.port.unwrap_or(spec.port);
    let name = image_name(&wanted.image);
    if let Some(server) = native::find_server(spec, name) {
        let ready = regex::Regex::new(&spec.ready).map_err(|error| crate::text::regex_fault(&error))?;
        let mut watchdog = native::start(spec, wanted, &server, port)?;
        wait_until(&mut watchdog, wanted, cancelled, &|watchdog| ready.is_match(&watchdog.log()))?;
        let is_exact = name == wanted.image && native::is_named_after(&server, name);
        let real = server.canonicalize()?;
        let note =
            (!is_exact).then(|| format!("{} ran in place of the image {}", real.display(), wanted.image));
        return Ok(RunningService { port, usual_port, note, _watchdog: watchdog });
    }
    let (Some(in_container), Some(engine)) = (&spec.container, container::find_engine()) else {
        return Err(spec.missing());
    };
    let mut watchdog = container::start(&engine, spec, in_container, wanted, port)?;
    wait_until(&mut watchdog, wanted, cancelled, &|watchdog| {
        container::is_ready(&engine, in_container, watchdog)
    })?;
    Ok(RunningService { port, usual_port, note: None, _watchdog: watchdog })
}

fn wait_until(
    watchdog: &mut Watchdog,
    wanted: &ServiceUse,
    cancelled: &dyn Fn() -> bool,
    is_ready: &dyn Fn(&Watchdog) -> bool,
) -> Result<(), Unverified> {
    let started = Instant::now();
    while !is_ready(watchdog) {
        if cancelled() {
            return Err(format!("the run was interrupted while {} started", wanted.image).into());
        }
        if watchdog.has_ended() || started.elapsed() > LONGEST_START {
            let log = watchdog.log();
            let lines: Vec<&str> = log.lines().filter(|line| !line.trim().is_empty()).collect();
            let last = lines[lines.len().saturating_sub(3)..].join("; ");
            return Err(format!(
                "the service {} did not start: {}",
                wanted.image,
                crate::text::clip(&last, 600)
            )
            .into());
        }
        std::thread::sleep(POLL);
    }
    Ok(())
}

#[cfg(test)]
mod tests;
