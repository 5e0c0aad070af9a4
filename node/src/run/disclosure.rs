//! `disclosure`: puts what was enforced on a run, and what it was given, into its result's words.

use std::collections::BTreeSet;

use fleet_confine::{Enforced, Landlock, Tier};
use fleet_secrets::{Clean, Record, Redactor};

use crate::{
    launch::Exposure,
    owner::Passed,
    report::{Containment, Downgrade},
};

const MAX_REFUSED_HOSTS: usize = 64;
const MAX_NAMES: usize = 200;
const MAX_DENIALS: usize = 20;
const MAX_DENIAL_BYTES: usize = 1024;

const OPEN_FILES: Downgrade = Downgrade {
    control: "process-containment",
    reason: "the run can read and write whatever the node's user can",
};
const OPEN_NETWORK: Downgrade =
    Downgrade { control: "network-egress", reason: "the run can reach any address" };
const DELIVERED_SECRETS: Downgrade = Downgrade {
    control: "delivered-secrets",
    reason: "the run can read secrets, and hide them in its output with an encoding of its own",
};

const SETUP_SERVERS: Downgrade = Downgrade {
    control: "setup-servers",
    reason: "what setup left running shared the checkout and the home, and could have written the question",
};

/// A result's `containment` block. `tier` is the owner's choice, and is only copied into it. What
/// the block says was confined, or left open, comes from `exposure`.
pub fn containment(tier: Tier, exposure: &Exposure, redactor: &Redactor) -> Containment {
    let execution_path = match Confinement::of(exposure.enforced) {
        Confinement::Namespaces | Confinement::Landlock(_) => "hardened",
        Confinement::None => "ordinary",
    };

    let mut downgrades = downgrades_of(exposure.enforced);

    if exposure.had_servers {
        downgrades.push(SETUP_SERVERS);
    }
    if exposure.delivered.has_revealed {
        downgrades.push(DELIVERED_SECRETS);
    }

    // Two hosts can become the same text once they are masked.
    let refused_hosts: BTreeSet<_> =
        exposure.refused_hosts.iter().map(|host| redactor.clean(host)).collect();

    Containment {
        execution_path,
        tier: tier.to_string(),
        isolated_home: true,
        local_session_home: (),
        downgrades,
        refused_hosts: refused_hosts.into_iter().take(MAX_REFUSED_HOSTS).collect(),
    }
}

/// A note for the credentials that the run could not use, for what hindered the model, and for the
/// first few things that the boundary refused to a program that failed.
pub fn notes(exposure: &Exposure, redactor: &Redactor) -> Vec<Clean> {
    let denials = exposure.denials.iter().map(|denial| denial.explain_for_a_job());
    let denials = exposure.model_notes.iter().cloned().chain(denials).take(MAX_DENIALS);
    let mut notes: Vec<_> =
        denials.map(|note| redactor.clean(note).head(MAX_DENIAL_BYTES)).collect();

    let stand_ins = named(&exposure.delivered.replaced).map(|names| {
        format!(
            "the run had stand-ins for {names}; to let it use one: --secret-host NAME=HOST, or \
             --reveal NAME"
        )
    });
    let of_credentials = stand_ins.into_iter().chain(unusable_hosts(&exposure.delivered));
    notes.extend(of_credentials.map(|note| redactor.clean(note)));
    notes
}

/// Says for which names `--secret-host` did nothing, and why.
pub fn unusable_hosts(delivered: &Record) -> impl Iterator<Item = String> {
    let too_short = named(&delivered.too_short_to_bind).map(|names| {
        format!(
            "--secret-host cannot mask a value of under 8 bytes, so these stayed stand-ins: {names}"
        )
    });
    let unconfined = named(&delivered.bound_in_vain).map(|names| {
        format!("--secret-host needs a confined tier, so the run had the real value of {names}")
    });
    too_short.into_iter().chain(unconfined)
}

/// Names the values that were delivered as settings. `passed` are the owner's own.
pub fn settings(passed: &Passed, delivered: &Record, redactor: &Redactor) -> Option<Clean> {
    let names = named(&delivered.settings.iter().chain(passed.settings.keys()).cloned().collect())?;
    Some(redactor.clean(format!(
        "not treated as credentials, so free to be committed: {names}; to change that: \
         --credential NAME"
    )))
}

/// `None` if there are none.
fn named(names: &BTreeSet<String>) -> Option<String> {
    let listed =
        names.iter().take(MAX_NAMES).map(|name| if name.is_empty() { "a JSON file" } else { name });
    let more = match names.len().saturating_sub(MAX_NAMES) {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    (!names.is_empty()).then(|| Vec::from_iter(listed).join(", ") + &more)
}

/// The protections that a program lacks, if `enforced` is all that confines it.
pub fn downgrades_of(enforced: Enforced) -> Vec<Downgrade> {
    match Confinement::of(enforced) {
        Confinement::Namespaces => Vec::new(),
        Confinement::Landlock(landlock) => {
            vec![Downgrade { control: "process-containment", reason: left_open_by(landlock) }]
        }
        Confinement::None => vec![OPEN_FILES, OPEN_NETWORK],
    }
}

/// The strongest boundary that a set of mechanisms adds up to.
enum Confinement {
    Namespaces,
    Landlock(Landlock),
    None,
}

impl Confinement {
    /// Neither namespaces nor Landlock count without seccomp, which closes the ways round both.
    fn of(enforced: Enforced) -> Self {
        match enforced {
            Enforced { seccomp: true, private_namespaces: true, .. } => Self::Namespaces,
            Enforced { seccomp: true, landlock: Some(landlock), .. } => Self::Landlock(landlock),
            _ => Self::None,
        }
    }
}

/// Landlock learnt to allow moves in its second version, to cover truncation in its third, and
/// signals in its sixth.
fn left_open_by(landlock: Landlock) -> &'static str {
    if !landlock.allows_moves {
        "the run can list and signal processes, and empty the owner's files or change their mode; it cannot move a file between directories, so many build tools fail"
    } else if !landlock.covers_truncation {
        "the run can list and signal processes, and empty the owner's files or change their mode"
    } else if !landlock.scopes_signals {
        "the run can list and signal processes, and change the mode and times of the owner's files"
    } else {
        "the run can list and slow down processes, and see and change the mode and times of the owner's files"
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    const LANDLOCK_9: Landlock = Landlock {
        is_complete: true,
        scopes_signals: true,
        covers_truncation: true,
        allows_moves: true,
        allows_unix_sockets: true,
    };
    const LANDLOCK_6: Landlock =
        Landlock { is_complete: false, allows_unix_sockets: false, ..LANDLOCK_9 };
    const LANDLOCK_3: Landlock = Landlock { scopes_signals: false, ..LANDLOCK_6 };
    const LANDLOCK_2: Landlock = Landlock { covers_truncation: false, ..LANDLOCK_3 };
    const LANDLOCK_1: Landlock = Landlock { allows_moves: false, ..LANDLOCK_2 };

    const UNCONFINED: &[&str] = &[
        "process-containment: the run can read and write whatever the node's user can",
        "network-egress: the run can reach any address",
    ];
    const CAN_SLOW: &[&str] = &[
        "process-containment: the run can list and slow down processes, and see and change the mode and times of the owner's files",
    ];
    const CAN_SIGNAL: &[&str] = &[
        "process-containment: the run can list and signal processes, and change the mode and times of the owner's files",
    ];
    const CAN_TRUNCATE: &[&str] = &[
        "process-containment: the run can list and signal processes, and empty the owner's files or change their mode",
    ];
    const CANNOT_MOVE: &[&str] = &[
        "process-containment: the run can list and signal processes, and empty the owner's files or change their mode; it cannot move a file between directories, so many build tools fail",
    ];

    fn in_namespaces(landlock: Option<Landlock>) -> Enforced {
        Enforced { private_namespaces: true, landlock, seccomp: true }
    }

    fn under(landlock: Landlock) -> Enforced {
        Enforced { private_namespaces: false, landlock: Some(landlock), seccomp: true }
    }

    fn given_nothing(enforced: Enforced) -> Exposure {
        Exposure {
            enforced,

            had_servers: false,
            delivered: Record::default(),
            refused_hosts: BTreeSet::new(),
            denials: BTreeSet::new(),
            model_notes: Vec::new(),
        }
    }

    /// The tier is always the strongest, to show that it decides nothing.
    fn disclosed(exposure: &Exposure) -> Containment {
        containment(Tier::Namespaces, exposure, &Redactor::default())
    }

    #[rstest]
    #[case::namespaces(in_namespaces(Some(LANDLOCK_9)), "hardened", &[])]
    #[case::namespaces_on_an_old_kernel(in_namespaces(None), "hardened", &[])]
    #[case::landlock_9(under(LANDLOCK_9), "hardened", CAN_SLOW)]
    #[case::landlock_6(under(LANDLOCK_6), "hardened", CAN_SLOW)]
    #[case::landlock_3(under(LANDLOCK_3), "hardened", CAN_SIGNAL)]
    #[case::landlock_2(under(LANDLOCK_2), "hardened", CAN_TRUNCATE)]
    #[case::landlock_1(under(LANDLOCK_1), "hardened", CANNOT_MOVE)]
    #[case::ordinary(Enforced::default(), "ordinary", UNCONFINED)]
    #[case::no_seccomp(Enforced { seccomp: false, ..in_namespaces(Some(LANDLOCK_9)) }, "ordinary", UNCONFINED)]
    #[case::seccomp_alone(Enforced { seccomp: true, ..Enforced::default() }, "ordinary", UNCONFINED)]
    fn what_was_enforced_decides(
        #[case] enforced: Enforced,
        #[case] execution_path: &str,
        #[case] downgrades: &[&str],
    ) {
        let containment = disclosed(&given_nothing(enforced));
        let said: Vec<_> = (containment.downgrades.iter())
            .map(|Downgrade { control, reason }| format!("{control}: {reason}"))
            .collect();
        assert_eq!(containment.execution_path, execution_path);
        assert_eq!(said, downgrades);
    }

    #[test]
    fn what_the_run_was_given_follows_what_the_boundary_lacks() {
        let exposure = Exposure {
            delivered: Record { has_revealed: true, ..Record::default() },
            ..given_nothing(Enforced::default())
        };
        let downgrades = disclosed(&exposure).downgrades;
        let controls: Vec<_> = downgrades.iter().map(|downgrade| downgrade.control).collect();
        assert_eq!(controls, ["process-containment", "network-egress", "delivered-secrets"]);
    }
}
