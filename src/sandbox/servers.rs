//! A job's servers, and how its commands reach them on the ports that they expect.

use std::io;
use std::net::{Ipv4Addr, TcpListener};

use indexmap::IndexMap;
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::task::JoinSet;

use super::PortRedirect;
use super::services::{self, RunningService, ServiceSpec, ServiceUse};
use crate::unverified::Unverified;

/// Dropping it stops them.
#[derive(Default)]
pub struct Servers {
    forwarders: JoinSet<io::Result<()>>,
    running: Vec<RunningService>,
    /// For the supervisor, where there is one.
    pub redirects: Vec<PortRedirect>,
    pub notes: Vec<String>,
}

impl Servers {
    /// Blocks until all are ready. A server that gate does not know is left out. Without `can_redirect`, gate itself
    /// listens on the expected port, so it refuses if another program is there: the job would use that in its place.
    pub fn start(
        known: &IndexMap<String, ServiceSpec>,
        wanted: &[ServiceUse],
        can_redirect: bool,
        cancelled: &dyn Fn() -> bool,
    ) -> Result<Self, Unverified> {
        let mut servers = Self::default();
        for service in wanted {
            let Some(spec) = services::find(known, service) else { continue };
            let listener = if can_redirect { None } else { Some(listen(service.port.unwrap_or(spec.port))?) };
            let running = services::start(spec, service, cancelled)?;
            match listener {
                Some(listener) => {
                    _ = servers.forwarders.spawn_on(forward(listener, running.port), &Handle::current())
                }
                None => {
                    // In CI a job often reaches a server by the name of its image.
                    let host = service.host.clone().or_else(|| Some(services::host_name(&service.image)));
                    servers.redirects.push(PortRedirect { port: running.usual_port, to: running.port, host });
                }
            }
            servers.notes.extend(running.note.clone());
            servers.running.push(running);
        }
        Ok(servers)
    }
}

/// Whether a program of this machine listens on a port.
pub fn is_taken(port: u16) -> bool {
    ["127.0.0.1", "::1"].into_iter().any(|host| {
        TcpListener::bind((host, port)).is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse)
    })
}

fn listen(port: u16) -> Result<TcpListener, Unverified> {
    if is_taken(port) {
        return Err(Unverified::new(
            format!("another program listens on port {port}, where the job expects a server of its own"),
            "stop that program, or give the job's service another `port`",
        ));
    }
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, port))?)
}

async fn forward(listener: TcpListener, port: u16) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let mut connections = JoinSet::new();
    loop {
        let (mut client, _) = listener.accept().await?;
        while connections.try_join_next().is_some() {}
        connections.spawn(async move {
            let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
            tokio::io::copy_bidirectional(&mut client, &mut server).await
        });
    }
}
