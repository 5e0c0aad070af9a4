//! What was really applied to a program, which depends on the kernel as well as on the tier.

use serde::{Deserialize, Serialize};

/// The mechanisms that confined a program. The default is none at all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Enforced {
    /// The program shared none of the node's user, mount, process, network and IPC namespaces.
    pub private_namespaces: bool,
    /// The Landlock ruleset that the program ran under, if any.
    pub landlock: Option<Landlock>,
    /// The program ran under its tier's seccomp filter.
    pub seccomp: bool,
}

/// How much of a Landlock ruleset the kernel enforced. An older kernel ignores the rights that it
/// does not support.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Landlock {
    /// The kernel left out nothing.
    pub is_complete: bool,
    /// The program could not signal a process outside its run.
    pub scopes_signals: bool,
    /// The program could not empty a file that it may not write.
    pub covers_truncation: bool,
    /// The program could move or link a file to another directory.
    pub allows_moves: bool,
    /// The program could use Unix sockets, because the kernel could block access to the host's.
    pub allows_unix_sockets: bool,
}

impl Enforced {
    /// The mechanisms that were enforced on both programs. A run is only as confined as its least
    /// confined program.
    pub fn weakest(self, other: Self) -> Self {
        Self {
            private_namespaces: self.private_namespaces && other.private_namespaces,
            landlock: self.landlock.zip(other.landlock).map(|(one, other)| one.weakest(other)),
            seccomp: self.seccomp && other.seccomp,
        }
    }
}

impl Landlock {
    fn weakest(self, other: Self) -> Self {
        Self {
            is_complete: self.is_complete && other.is_complete,
            scopes_signals: self.scopes_signals && other.scopes_signals,
            covers_truncation: self.covers_truncation && other.covers_truncation,
            allows_moves: self.allows_moves && other.allows_moves,
            allows_unix_sockets: self.allows_unix_sockets && other.allows_unix_sockets,
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    const WHOLE: Landlock = Landlock {
        is_complete: true,
        scopes_signals: true,
        covers_truncation: true,
        allows_moves: true,
        allows_unix_sockets: true,
    };
    const ALL: Enforced =
        Enforced { private_namespaces: true, landlock: Some(WHOLE), seccomp: true };
    const NO_NAMESPACES: Enforced = Enforced { private_namespaces: false, ..ALL };
    const NO_LANDLOCK: Enforced = Enforced { landlock: None, ..ALL };

    fn under(landlock: Landlock) -> Enforced {
        Enforced { landlock: Some(landlock), ..ALL }
    }

    #[rstest]
    #[case::the_same(ALL)]
    #[case::nothing(Enforced::default())]
    #[case::no_namespaces(NO_NAMESPACES)]
    #[case::no_landlock(NO_LANDLOCK)]
    #[case::no_seccomp(Enforced { seccomp: false, ..ALL })]
    #[case::partial(under(Landlock { is_complete: false, ..WHOLE }))]
    #[case::signals(under(Landlock { scopes_signals: false, ..WHOLE }))]
    #[case::truncation(under(Landlock { covers_truncation: false, ..WHOLE }))]
    fn the_weaker_of_two_decides_in_either_order(#[case] weaker: Enforced) {
        assert_eq!(ALL.weakest(weaker), weaker);
        assert_eq!(weaker.weakest(ALL), weaker);
    }

    #[test]
    fn a_mechanism_counts_only_if_both_had_it() {
        let seccomp_alone = Enforced { seccomp: true, ..Enforced::default() };
        assert_eq!(NO_NAMESPACES.weakest(NO_LANDLOCK), seccomp_alone);
    }
}
