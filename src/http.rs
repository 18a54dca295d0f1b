//! HTTP as gate speaks it: to the address that it was given and no other.

use std::fmt;
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use regex::Regex;
use ureq::tls::{RootCerts, TlsConfig};
use url::Url;

use crate::text;

const PROBE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum AddressError {
    #[error("`{0}` is not a URL such as http://localhost:3000")]
    Url(String),
    #[error("`{0}` is no URL, port or pattern")]
    Port(String),
    #[error("{}", text::regex_fault(.0))]
    Pattern(#[from] regex::Error),
}

/// A client that follows no redirect, takes any status as an answer, and reaches this machine without a proxy.
/// It trusts the system's certificates, or those of `SSL_CERT_FILE`.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but aws-lc is much slower to build")]
pub fn client(url: &Url, timeout: Duration) -> ureq::Agent {
    let is_local = Port::of(url).is_some_and(|port| port.is_local());
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into())
        .root_certs(RootCerts::PlatformVerifier);
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_global(Some(timeout));
    (if is_local { config.proxy(None) } else { config }).user_agent("gate").build().into()
}

pub fn url(written: &str) -> Result<Url, AddressError> {
    let parsed = Url::parse(written).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    parsed.ok_or_else(|| AddressError::Url(written.to_owned()))
}

/// A path below a URL. However it is written, it cannot name another host.
pub fn below(base: &Url, path: &str) -> Url {
    let (path, fragment) =
        path.split_once('#').map_or((path, None), |(path, fragment)| (path, Some(fragment)));
    let (path, query) = path.split_once('?').map_or((path, None), |(path, query)| (path, Some(query)));
    let mut url = base.clone();
    url.set_path(&format!("{}/{}", base.path().trim_end_matches('/'), path.trim_start_matches('/')));
    url.set_query(query);
    url.set_fragment(fragment);
    url
}

/// A port of some host.
#[derive(Clone, PartialEq, Eq)]
pub struct Port {
    host: String,
    pub number: u16,
}

impl Port {
    pub fn of(url: &Url) -> Option<Self> {
        let host = url.host_str()?.trim_matches(['[', ']']).to_owned();
        Some(Self { host, number: url.port_or_known_default()? })
    }

    fn is_local(&self) -> bool {
        let is_link_local =
            |address: IpAddr| matches!(address, IpAddr::V4(address) if address.is_link_local());
        let is_own =
            |address: IpAddr| address.is_loopback() || address.is_unspecified() || is_link_local(address);
        self.host == "localhost" || self.host.parse().is_ok_and(is_own)
    }

    fn addresses(&self) -> impl Iterator<Item = SocketAddr> + use<> {
        (self.host.as_str(), self.number).to_socket_addrs().into_iter().flatten()
    }

    /// Whether whatever answers on the other port answers on this one, as on `localhost` for `127.0.0.1`.
    pub fn covers(&self, other: &Self) -> bool {
        let own: Vec<SocketAddr> = self.addresses().collect();
        self == other || other.addresses().any(|address| own.contains(&address))
    }

    pub fn connect(&self) -> std::io::Result<TcpStream> {
        TcpStream::connect((self.host.as_str(), self.number))
    }

    pub fn answers(&self) -> bool {
        self.addresses().any(|address| TcpStream::connect_timeout(&address, PROBE).is_ok())
    }

    /// Whether something still answers after this long. What a killed gate had started takes a moment to end.
    pub fn stays_taken(&self, patience: Duration) -> bool {
        let started = Instant::now();
        while self.answers() {
            if started.elapsed() > patience {
                return true;
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        false
    }
}

impl fmt::Display for Port {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "port {} of {}", self.number, self.host)
    }
}

/// How a service shows that it is ready.
#[derive(Clone)]
pub enum Ready {
    Url(Url),
    Port(Port),
    Line(Regex),
}

impl Ready {
    pub fn new(given: &serde_json::Value) -> Result<Self, AddressError> {
        let written = text::of_value(given);
        if written.starts_with("http://") || written.starts_with("https://") {
            url(&written).map(Self::Url)
        } else if !given.is_string() || written.bytes().all(|byte| byte.is_ascii_digit()) {
            let port = written.parse().ok().filter(|port| *port > 0);
            port.map(|number| Self::Port(Port { host: "localhost".into(), number }))
                .ok_or(AddressError::Port(written))
        } else {
            Ok(Self::Line(Regex::new(&written)?))
        }
    }

    /// The port that it names.
    pub fn port(&self) -> Option<Port> {
        match self {
            Self::Url(url) => Port::of(url),
            Self::Port(port) => Some(port.clone()),
            Self::Line(_) => None,
        }
    }

    /// Any status under 500 will do, since an API need have no page at its root.
    pub fn answers(&self) -> bool {
        match self {
            Self::Url(url) => client(url, 5 * PROBE)
                .get(url.as_str())
                .call()
                .is_ok_and(|answer| !answer.status().is_server_error()),
            Self::Port(port) => port.answers(),
            Self::Line(_) => false,
        }
    }
}

impl fmt::Display for Ready {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Url(url) => write!(out, "{url}"),
            Self::Port(port) => write!(out, "{port}"),
            Self::Line(pattern) => write!(out, "a line that matches `{pattern}`"),
        }
    }
}
