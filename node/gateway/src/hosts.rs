//! `egress`: a host and its port, and which addresses are public.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    str::FromStr,
};

use url::Host;

const HTTPS_PORT: u16 = 443;
/// The longest name that DNS can carry.
const MAX_NAME_BYTES: usize = 253;

/// A whole host and a port, 443 unless given. Every spelling of an address parses to that address.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Endpoint {
    pub host: Host,
    pub port: u16,
}

impl Endpoint {
    pub(crate) fn is_this_machine(&self) -> bool {
        match &self.host {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.is_loopback(),
        }
    }

    /// Whether the host could be a public one, as far as can be told without looking it up.
    pub(crate) fn looks_public(&self) -> bool {
        match &self.host {
            Host::Domain(name) => name != "localhost" && !name.ends_with(".localhost"),
            Host::Ipv4(address) => is_public((*address).into()),
            Host::Ipv6(address) => is_public((*address).into()),
        }
    }
}

impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const RULE: &str = "must be HOST or HOST:PORT, with no scheme, path or wildcard";

        // A colon inside the brackets of an IPv6 address starts no port.
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => (host, port.parse().map_err(|_| RULE)?),
            _ => (text, HTTPS_PORT),
        };
        Ok(Self { host: parse_host(host).ok_or(RULE)?, port })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.host, self.port)
    }
}

/// The name is checked both before and after parsing, because parsing changes a name that is not
/// ASCII: it can grow longer, and a full-width `＊` becomes `*`.
fn parse_host(text: &str) -> Option<Host> {
    let name = text.strip_suffix('.').unwrap_or(text);
    if !is_plain_name(name) {
        return None;
    }
    Host::parse(name).ok().filter(|host| is_plain_name(&host.to_string()))
}

/// One trailing dot has been dropped already. If a second were accepted, the next parser of the
/// name would drop it, and dial a name that was never checked.
fn is_plain_name(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES && !name.contains(['*', '%']) && !name.ends_with('.')
}

/// Whether `address` is on the internet, and not this machine, its network or its cloud's services.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    match address.octets() {
        // "This network", which Linux delivers to the machine itself.
        [0, ..] => false,
        // Carrier-grade NAT, which VPNs and some clouds' metadata services use too.
        [100, 64..=127, ..] => false,
        // Reserved for protocols, and for benchmarks.
        [192, 0, 0, _] | [198, 18 | 19, ..] => false,
        // Multicast, the reserved range above it, and broadcast.
        [224..=255, ..] => false,
        _ => !(address.is_private() || address.is_loopback() || address.is_link_local()),
    }
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // NAT64 and 6to4 deliver to the IPv4 address inside.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            is_public_v4(Ipv4Addr::from(u32::from(high) << u16::BITS | u32::from(low)))
        }
        // Teredo, which tunnels to IPv4 addresses too.
        [0x2001, 0, ..] => false,
        // Global unicast.
        [0x2000..0x4000, ..] => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    fn the_rules_hold_of_the_name_that_is_dialled(
        #[values("\u{ff0a}.example".into(), "a.example..".into(), "é.".repeat(80) + "example")]
        name: String,
    ) {
        assert!(name.parse::<Endpoint>().is_err());
    }

    #[rstest]
    fn private_addresses(
        #[values(
            "0.0.0.0",
            "10.1.2.3",
            "100.100.100.200",
            "169.254.169.254",
            "172.31.0.1",
            "192.168.0.1",
            "255.255.255.255",
            "::",
            "::1",
            "::ffff:10.0.0.1",
            "64:ff9b::a9fe:a9fe",
            "2002:7f00:1::",
            "fd00:ec2::254",
            "fe80::1"
        )]
        address: IpAddr,
    ) {
        assert!(!is_public(address));
    }

    #[rstest]
    fn public_addresses(#[values("203.0.113.7", "2001:db8::1")] address: IpAddr) {
        assert!(is_public(address));
    }
}
