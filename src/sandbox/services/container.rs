//! Runs a server's image through Docker or Podman.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::watchdog::{self, Watchdog};
use super::{ContainerSpec, ServiceSpec, ServiceUse};
use crate::sandbox::programs;
use crate::text;

pub(super) fn find_engine() -> Option<PathBuf> {
    let folders = programs::path_folders();
    ["docker", "podman"].into_iter().find_map(|name| programs::find(name, &folders))
}

/// The image with its registry, since Podman does not assume one.
pub(super) fn full_image(spec: &ServiceSpec, wanted: &ServiceUse) -> String {
    let name = super::image_name(&wanted.image);
    let image = match spec.images.first() {
        // The job named the table, and not an image.
        Some(first) if !spec.images.iter().any(|image| image == name) => {
            wanted.image.replacen(name, first, 1)
        }
        _ => wanted.image.clone(),
    };
    match image.split_once('/') {
        Some((registry, _)) if registry.contains(['.', ':']) || registry == "localhost" => image,
        Some(_) => format!("docker.io/{image}"),
        None => format!("docker.io/library/{image}"),
    }
}

pub(super) fn start(
    engine: &Path,
    spec: &ServiceSpec,
    in_container: &ContainerSpec,
    wanted: &ServiceUse,
    port: u16,
) -> io::Result<Watchdog> {
    let folder = watchdog::new_folder()?;
    let name = watchdog::name_of(&folder);
    let remove = text::command_line(&[&*engine.to_string_lossy(), "rm", "--force", "--volumes", &name]);
    let mut command = Watchdog::command(folder.path(), "KILL", &remove)?;
    command.arg(engine).args(["run", "--rm", "--name", &name]);
    command.arg("--publish").arg(format!("127.0.0.1:{port}:{}", spec.port));
    for (variable, value) in in_container.env.iter().chain(&wanted.env) {
        command.arg("--env").arg(format!("{variable}={value}"));
    }
    command.arg("--").arg(full_image(spec, wanted));
    Watchdog::start(command, folder)
}

pub(super) fn is_ready(engine: &Path, in_container: &ContainerSpec, watchdog: &Watchdog) -> bool {
    let mut probe = Command::new(engine);
    probe.args(["exec", &watchdog.name(), "sh", "-ec", &in_container.ready]);
    probe.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    probe.status().is_ok_and(|status| status.success())
}
