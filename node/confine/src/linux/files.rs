//! Landlock: which files a run may touch, and which processes it may signal.

use std::{io::IsTerminal, os::fd::BorrowedFd};

use landlock::{
    ABI, Access as _, AccessFs, CompatLevel, Compatible, PathBeneath, RestrictionStatus, Ruleset,
    RulesetAttr, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope, path_beneath_rules,
};

use super::caller;
use crate::{Access, Error, Landlock, Result, Tier};

/// The newest Landlock ABI that this code was tested with. Older kernels enforce the part they
/// know.
const TESTED: ABI = ABI::V9;
/// The host's devices that any program expects, and that give nothing away. A run starts with no
/// controlling terminal, so `/dev/tty` can only be one that it has made.
const HARMLESS_DEVICES: &[&str] = &[
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/ptmx",
    "/dev/tty",
];
/// Bubblewrap creates these afresh for each program, so the program may have full access to them.
const MADE_BY_BUBBLEWRAP: &[&str] = &["/dev", "/tmp"];

/// Restricts the calling thread, and returns how much of the ruleset the kernel enforces.
///
/// Landlock's first version forbids every move between directories, which breaks honest builds. On
/// the `namespaces` tier, which holds without Landlock, such a kernel therefore gets no ruleset.
pub fn restrict(tier: Tier, access: &Access, streams: &[BorrowedFd]) -> Result<Option<Landlock>> {
    if tier == Tier::Namespaces && !can_allow_moves() {
        return Ok(None);
    }

    let read = AccessFs::from_read(TESTED);
    let all = AccessFs::from_all(TESTED);
    // A run reaches its own Unix sockets without `ResolveUnix`. That right would also let it reach
    // any socket of the owner's that lies in a project directory.
    let write = if tier == Tier::Namespaces { all } else { all & !AccessFs::ResolveUnix };
    let scratch = if tier == Tier::Namespaces { MADE_BY_BUBBLEWRAP } else { HARMLESS_DEVICES };
    // Opening `/dev/stderr` opens the terminal behind it anew. A pipe needs no rule for that.
    let terminals = streams.iter().filter(|stream| stream.is_terminal()).map(|terminal| {
        let use_it = AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::IoctlDev;
        Ok::<_, RulesetError>(PathBeneath::new(terminal, use_it))
    });
    let status = Ruleset::default()
        .handle_access(all)?
        .scope(Scope::from_all(TESTED))?
        .create()?
        // Landlock itself withholds the environment, memory and descriptors of outside processes.
        .add_rules(path_beneath_rules(["/proc"], read))?
        .add_rules(path_beneath_rules(&access.read, read))?
        .add_rules(path_beneath_rules(scratch, all))?
        .add_rules(path_beneath_rules(&access.write, write))?
        .add_rules(terminals)?
        .restrict_self()?;

    if status.ruleset == RulesetStatus::NotEnforced {
        return Err(Error::NoLandlock);
    }
    Ok(Some(installed(&status)))
}

/// The ruleset holds the rights that were both asked for and known to the kernel.
fn installed(status: &RestrictionStatus) -> Landlock {
    let version = ABI::from(status.landlock).min(TESTED);
    Landlock {
        is_complete: status.ruleset == RulesetStatus::FullyEnforced,
        scopes_signals: Scope::from_all(version).contains(Scope::Signal),
        covers_truncation: AccessFs::from_all(version).contains(AccessFs::Truncate),
        allows_moves: AccessFs::from_all(version).contains(AccessFs::Refer),
        allows_unix_sockets: AccessFs::from_all(version).contains(AccessFs::ResolveUnix)
            && caller::can_borrow(),
    }
}

fn can_allow_moves() -> bool {
    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    strict.handle_access(AccessFs::Refer).is_ok()
}
