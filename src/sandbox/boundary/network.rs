//! Which servers of this machine a sandbox may reach, and which names lead to its services.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::Boundary;
use crate::observe::NetworkPolicy;
use crate::repo::{ci, files};
use crate::sandbox::environment::preset::PRESET;

const DNS_PORT: u16 = 53;

/// `servers` are the proxies and registries that the sandbox's settings name.
pub fn policy(boundary: &Boundary, mut servers: Vec<(String, u16)>) -> io::Result<NetworkPolicy> {
    servers.extend(name_servers().into_iter().map(|address| (address, DNS_PORT)));
    let mut policy = NetworkPolicy {
        // An app's settings may name any server, so it gets only those that the team names.
        allows_every_port: ci::is_on_runner() && boundary.database_ports.is_none(),
        servers,
        bridges: PRESET.network.bridges.clone(),
        redirects: boundary.redirects.clone(),
        database_ports: boundary.database_ports.clone(),
        ..NetworkPolicy::default()
    };
    for entry in &boundary.connect {
        let path = Path::new(entry);
        match entry.parse() {
            Ok(port) => policy.ports.push(port),
            Err(_) if path.is_absolute() => policy.sockets.push(path.canonicalize().unwrap_or(path.into())),
            Err(_) => {
                return Err(io::Error::other(format!(
                    "`{entry}` is neither a port nor the absolute path of a socket"
                )));
            }
        }
    }
    Ok(policy)
}

fn name_servers() -> Vec<String> {
    let mut servers = Vec::new();
    for line in fs::read_to_string("/etc/resolv.conf").unwrap_or_default().lines() {
        if let ["nameserver", address, ..] = line.split_ascii_whitespace().collect::<Vec<_>>()[..] {
            servers.push(address.to_owned());
        }
    }
    // The resolver asks this machine if the file names no server.
    if servers.is_empty() {
        servers.push("127.0.0.1".into());
    }
    servers
}

/// The machine's `/etc/hosts` with the names of the services before it. `None` if no service has a name.
pub fn write_hosts(boundary: &Boundary) -> io::Result<Option<PathBuf>> {
    let mut content = String::new();
    for host in boundary.redirects.iter().filter_map(|redirect| redirect.host.as_ref()) {
        content += &format!("127.0.0.1 {host}\n");
    }
    if content.is_empty() {
        return Ok(None);
    }
    content += &fs::read_to_string("/etc/hosts").unwrap_or_default();
    files::write_anew(&boundary.folder, "hosts", &content)?;
    Ok(Some(boundary.folder.join("hosts")))
}
