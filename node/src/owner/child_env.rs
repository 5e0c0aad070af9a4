//! The environment of one program of a run.

use std::collections::BTreeMap;

/// A server often prints the last as its address, and to connect to that is to connect to loopback.
const LOOPBACK: [&str; 4] = ["127.0.0.1", "localhost", "::1", "0.0.0.0"];

/// All the variables that a program will get. Windows ignores the case of their names, and many
/// programs on Linux read a proxy variable in either case, so names compare without it here.
pub struct ChildEnv(pub BTreeMap<String, String>);

impl ChildEnv {
    /// Replaces every spelling of `name`.
    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.take(name);
        self.0.insert(name.to_owned(), value.to_string());
    }

    /// Removes every spelling of `name`, and returns a value that is not blank.
    pub fn take(&mut self, name: &str) -> Option<String> {
        let removed: Vec<_> =
            self.0.extract_if(.., |key, _| key.eq_ignore_ascii_case(name)).collect();
        removed.into_iter().map(|(_, value)| value).find(|value| !value.trim().is_empty())
    }

    /// Sends the program's traffic through `proxy` or, given none, leaves it the owner's proxy.
    /// Either way loopback is reached directly: the gateway and the run's own servers are there.
    /// The exception is a spelling of loopback that is among the `proxied` hosts.
    pub fn route(&mut self, proxy: Option<&str>, proxied: &[String]) {
        let is_direct =
            |host: &&str| !proxied.iter().any(|it| it.trim_matches(['[', ']']) == *host);
        let loopback = Vec::from_iter(LOOPBACK.into_iter().filter(is_direct)).join(",");
        let owners_exceptions = self.take("NO_PROXY");
        // A confined program cannot connect directly to the hosts in the owner's `NO_PROXY`.
        let direct = match (owners_exceptions, proxy) {
            (Some(exceptions), None) => format!("{exceptions},{loopback}"),
            _ => loopback,
        };
        self.set_in_both_cases("NO_PROXY", &direct);

        if let Some(url) = proxy {
            self.take("ALL_PROXY");
            self.set_in_both_cases("HTTP_PROXY", url);
            self.set_in_both_cases("HTTPS_PROXY", url);
            // Node.js ignores the proxy variables unless it is told to use them.
            self.set("NODE_USE_ENV_PROXY", "1");
        }
    }

    fn set_in_both_cases(&mut self, name: &str, value: &str) {
        self.set(name, value);
        self.0.insert(name.to_ascii_lowercase(), value.to_owned());
    }
}
