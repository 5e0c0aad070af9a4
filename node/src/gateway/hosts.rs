//! Control 13: which hosts a run may reach.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    str::FromStr,
};

use url::Host;

/// A whole host and a port, 443 unless given. Every spelling of an address parses to that address.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Endpoint {
    pub host: Host,
    pub port: u16,
}

impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const RULE: &str = "must be HOST or HOST:PORT, with no scheme, path or wildcard";
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => (host, port.parse().map_err(|_| RULE)?),
            _ => (text, 443),
        };
        // A second final dot would be one name here, and another to whoever reads it next.
        let is_plain =
            |name: &str| name.len() <= 253 && !name.contains(['*', '%']) && !name.ends_with('.');
        // Before and after parsing, which maps and lengthens a name that is not ASCII.
        let host = Some(host.strip_suffix('.').unwrap_or(host))
            .filter(|name| is_plain(name))
            .and_then(|name| Host::parse(name).ok())
            .filter(|host| is_plain(&host.to_string()));
        Ok(Self { host: host.ok_or(RULE)?, port })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.host, self.port)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    PublicAddresses,
    AnyAddress,
}

#[derive(Clone, Default)]
pub struct HostRules {
    pub public: Vec<Endpoint>,
    pub private: Vec<Endpoint>,
}

impl HostRules {
    /// `None` refuses. Empty lists refuse everything.
    pub fn reach(&self, target: &Endpoint) -> Option<Reach> {
        let looks_public = match &target.host {
            Host::Domain(name) => name != "localhost" && !name.ends_with(".localhost"),
            Host::Ipv4(address) => is_public((*address).into()),
            Host::Ipv6(address) => is_public((*address).into()),
        };
        if self.private.contains(target) {
            Some(Reach::AnyAddress)
        } else {
            (looks_public && self.public.contains(target)).then_some(Reach::PublicAddresses)
        }
    }
}

pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let reserved = matches!(
        address.octets(),
        [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
    );
    !(reserved || address.is_private() || address.is_loopback() || address.is_link_local())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let embedded = |high: u16, low: u16| Ipv4Addr::from(u32::from(high) << 16 | u32::from(low));
    match address.segments() {
        // NAT64 and 6to4 deliver to the IPv4 address inside.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            is_public_v4(embedded(high, low))
        }
        [0x2001, 0, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("registry.example", Some(Reach::PublicAddresses))]
    #[case("REGISTRY.example.:443", Some(Reach::PublicAddresses))]
    #[case("registry.example:22", None)]
    #[case("registry.example.other.example", None)]
    #[case("a.registry.example", None)]
    #[case("0x7f.1", None)]
    #[case("localhost", None)]
    #[case("cache.example:8443", Some(Reach::AnyAddress))]
    fn compares_whole_endpoints(#[case] target: Endpoint, #[case] expected: Option<Reach>) {
        let parse = |list: &[&str]| list.iter().map(|it| it.parse().unwrap()).collect();
        let public = parse(&["registry.example", "127.0.0.1", "localhost"]);
        let rules = HostRules { public, private: parse(&["cache.example:8443"]) };
        assert_eq!(rules.reach(&target), expected);
        assert_eq!(HostRules::default().reach(&target), None);
    }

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
