//! `egress`: the hosts that the owner allowed, by name or with a wildcard.

use std::{fmt, str::FromStr};

use url::Host;

use super::hosts::Endpoint;

const WILDCARD: &str = "*.";

/// One value of `--allow-host`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostPattern {
    Exactly(Endpoint),
    /// `*.example.org`: every name below the domain, at any depth, and not the domain itself.
    Below {
        domain: String,
        port: u16,
    },
}

impl HostPattern {
    fn matches(&self, target: &Endpoint) -> bool {
        match (self, &target.host) {
            (Self::Exactly(endpoint), _) => endpoint == target,
            (Self::Below { domain, port }, Host::Domain(name)) => {
                let labels = name.strip_suffix(domain).and_then(|rest| rest.strip_suffix('.'));
                *port == target.port && labels.is_some_and(are_plain_labels)
            }
            (Self::Below { .. }, Host::Ipv4(_) | Host::Ipv6(_)) => false,
        }
    }
}

/// The run chooses these labels, and a resolver or a corporate proxy parses them next, so only
/// plain ones are accepted.
fn are_plain_labels(labels: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    labels.split('.').all(|label| !label.is_empty() && label.bytes().all(is_plain))
}

impl FromStr for HostPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const RULE: &str = "must be HOST or *.DOMAIN, with or without :PORT, and no scheme or path";

        let text = text.trim();
        let Some(rest) = text.strip_prefix(WILDCARD) else {
            return text.parse().map(Self::Exactly).map_err(|_| RULE);
        };
        match rest.parse().map_err(|_| RULE)? {
            Endpoint { host: Host::Domain(domain), port }
                if domain.contains('.') && are_plain_labels(&domain) =>
            {
                Ok(Self::Below { domain, port })
            }
            _ => Err("a wildcard needs a domain of two parts or more, as in *.example.org"),
        }
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exactly(endpoint) => endpoint.fmt(out),
            Self::Below { domain, port } => write!(out, "{WILDCARD}{domain}:{port}"),
        }
    }
}

/// The hosts that the owner allowed.
#[derive(Clone, Default)]
pub struct AllowList {
    /// From `--allow-host`: reachable only at a public address.
    pub public: Vec<HostPattern>,
    /// From `--allow-private-host`: reachable at a private or loopback address too.
    pub private: Vec<HostPattern>,
}

/// The addresses at which an allowed endpoint may be dialled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    PublicAddresses,
    AnyAddress,
}

impl AllowList {
    /// The addresses at which `target` may be dialled, or `None` if it is refused. Empty lists
    /// refuse everything.
    pub fn reach(&self, target: &Endpoint) -> Option<Reach> {
        let is_in =
            |patterns: &[HostPattern]| patterns.iter().any(|pattern| pattern.matches(target));
        if is_in(&self.private) {
            return Some(Reach::AnyAddress);
        }

        // Behind a corporate proxy the node resolves no names, so a host that is plainly private
        // must be refused here.
        let looks_public = target.looks_public();
        (looks_public && is_in(&self.public)).then_some(Reach::PublicAddresses)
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
        let parse = |list: &[&str]| list.iter().map(|host| host.parse().unwrap()).collect();
        let public = parse(&["registry.example", "127.0.0.1", "localhost"]);
        let rules = AllowList { public, private: parse(&["cache.example:8443"]) };
        assert_eq!(rules.reach(&target), expected);
        assert_eq!(AllowList::default().reach(&target), None);
    }

    #[rstest]
    #[case("*.example.org", "files.example.org", true)]
    #[case("*.Example.ORG.", "a.b.EXAMPLE.org.", true)]
    #[case("*.example.org:8443", "a.example.org:8443", true)]
    #[case("*.example.org", "a.example.org:8443", false)]
    #[case("*.example.org", "example.org", false)]
    #[case("*.example.org", "badexample.org", false)]
    #[case("*.example.org", "a.example.org.evil.example", false)]
    #[case("*.example.org", ".example.org", false)]
    #[case("*.example.org", "a..example.org", false)]
    #[case("*.example.org", "evil.example;.example.org", false)]
    #[case("*.app.localhost", "a.app.localhost", false)]
    #[case("example.org", "a.example.org", false)]
    fn a_wildcard_covers_the_names_below_its_domain(
        #[case] pattern: &str,
        #[case] target: &str,
        #[case] is_allowed: bool,
    ) {
        let list = AllowList { public: vec![pattern.parse().unwrap()], private: Vec::new() };
        let reach = list.reach(&target.parse().unwrap());
        assert_eq!(reach, is_allowed.then_some(Reach::PublicAddresses));
    }

    #[rstest]
    fn a_wildcard_that_is_too_wide_or_misplaced_is_refused(
        #[values(
            "*",
            "*.",
            "*.org",
            "*example.org",
            "a.*.org",
            "*.*.example.org",
            "*.0.0.1",
            "*..org"
        )]
        pattern: &str,
    ) {
        assert!(pattern.parse::<HostPattern>().is_err());
    }
}
