//! Which network addresses a sandboxed command may reach. Nothing here touches the network.

use std::net::{IpAddr, SocketAddr};

use super::policy::NetworkPolicy;

const WEB_PORTS: [u16; 2] = [80, 443];

/// An address of this machine, or with a shorter prefix the network of its containers.
#[derive(Clone, Copy)]
pub struct LocalNetwork {
    pub address: IpAddr,
    pub prefix_bits: u32,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Route {
    Allowed,
    /// To this port of `127.0.0.1`.
    Redirected(u16),
    /// It lies on this machine, so the server there must be the sandbox's own.
    OwnServersOnly,
    /// It may be a database on another host. UDP is left alone, since resolvers use it to rank addresses.
    RefusedOverTcp,
    Refused,
}

impl LocalNetwork {
    fn contains(self, other: IpAddr) -> bool {
        let common_bits = match (self.address, other) {
            (IpAddr::V4(own), IpAddr::V4(other)) => (own.to_bits() ^ other.to_bits()).leading_zeros(),
            (IpAddr::V6(own), IpAddr::V6(other)) => (own.to_bits() ^ other.to_bits()).leading_zeros(),
            _ => return false,
        };
        common_bits >= self.prefix_bits
    }
}

pub fn route(target: SocketAddr, policy: &NetworkPolicy, local: &[LocalNetwork]) -> Route {
    let (address, port) = (target.ip().to_canonical(), target.port());
    // The kernel takes 0.0.0.0 for loopback.
    let is_loopback = address.is_loopback() || address.is_unspecified();
    if is_loopback && let Some(redirect) = policy.redirects.iter().find(|redirect| redirect.port == port) {
        return Route::Redirected(redirect.to);
    }
    if is_link_local(address) {
        return Route::Refused;
    }
    if !is_loopback && !local.iter().any(|network| network.contains(address)) {
        let is_open =
            policy.database_ports.is_none() || WEB_PORTS.contains(&port) || policy.ports.contains(&port);
        return if is_open { Route::Allowed } else { Route::RefusedOverTcp };
    }
    let is_service = is_loopback && policy.redirects.iter().any(|redirect| redirect.to == port);
    if is_service || policy.allows_every_port || policy.ports.contains(&port) {
        return Route::Allowed;
    }
    let is_own_address = is_loopback || local.iter().any(|network| network.address == address);
    if is_own_address { Route::OwnServersOnly } else { Route::Refused }
}

/// Multicast and broadcast count too, since they also reach this machine's servers.
fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local() || address.is_multicast() || address.is_broadcast(),
        IpAddr::V6(address) => address.is_unicast_link_local() || address.is_multicast(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::observe::PortRedirect;

    fn route_of(target: &str, policy: &NetworkPolicy) -> Route {
        let local = [("192.0.2.7", 32), ("2001:db8::7", 128), ("198.51.100.1", 24)]
            .map(|(address, prefix_bits)| LocalNetwork { address: address.parse().unwrap(), prefix_bits });
        route(target.parse().unwrap(), policy, &local)
    }

    #[test]
    fn each_kind_of_address_has_its_route() {
        let redirects = vec![PortRedirect { port: 5432, to: 40000, host: None }];
        let policy = NetworkPolicy { ports: vec![6379], redirects, ..NetworkPolicy::default() };
        for (target, expected) in [
            ("203.0.113.9:443", Route::Allowed),
            ("192.0.2.8:5432", Route::Allowed),
            ("[2001:db8::8]:443", Route::Allowed),
            ("127.0.0.1:6379", Route::Allowed),
            ("127.0.0.1:40000", Route::Allowed),
            ("127.0.0.1:80", Route::OwnServersOnly),
            ("127.8.9.10:80", Route::OwnServersOnly),
            ("0.0.0.0:80", Route::OwnServersOnly),
            ("[::]:80", Route::OwnServersOnly),
            ("[::1]:80", Route::OwnServersOnly),
            ("[::ffff:127.0.0.1]:80", Route::OwnServersOnly),
            ("192.0.2.7:5432", Route::OwnServersOnly),
            ("[::ffff:192.0.2.7]:80", Route::OwnServersOnly),
            ("[2001:db8::7]:80", Route::OwnServersOnly),
            ("127.0.0.1:5432", Route::Redirected(40000)),
            ("[::1]:5432", Route::Redirected(40000)),
            ("198.51.100.2:5432", Route::Refused),
            ("169.254.1.1:80", Route::Refused),
            ("169.254.1.1:6379", Route::Refused),
            ("[::ffff:169.254.1.1]:80", Route::Refused),
            ("[fe80::1]:80", Route::Refused),
            ("224.0.0.251:5353", Route::Refused),
        ] {
            assert_eq!(route_of(target, &policy), expected, "{target}");
        }
    }

    #[test]
    fn a_ci_machine_allows_its_services_but_no_link_local_address() {
        let policy = NetworkPolicy { allows_every_port: true, ..NetworkPolicy::default() };
        assert_eq!(route_of("127.0.0.1:5432", &policy), Route::Allowed);
        assert_eq!(route_of("198.51.100.2:5432", &policy), Route::Allowed);
        assert_eq!(route_of("169.254.1.1:80", &policy), Route::Refused);
    }

    #[test]
    fn an_app_reaches_other_hosts_only_on_the_ports_of_the_web() {
        let policy =
            NetworkPolicy { database_ports: Some(Vec::new()), ports: vec![6543], ..NetworkPolicy::default() };
        assert_eq!(route_of("203.0.113.9:5432", &policy), Route::RefusedOverTcp);
        assert_eq!(route_of("203.0.113.9:443", &policy), Route::Allowed);
        assert_eq!(route_of("203.0.113.9:6543", &policy), Route::Allowed);
        assert_eq!(route_of("203.0.113.9:5432", &NetworkPolicy::default()), Route::Allowed);
    }
}
