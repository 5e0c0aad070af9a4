//! Landlock: which files a run may touch, and which processes it may signal.

use anyhow::{Result, ensure};
use landlock::{
    ABI, Access as _, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetStatus, Scope, path_beneath_rules,
};

use super::{Access, Tier};

/// The newest rights that this code was tested with. Older kernels enforce those they know.
const TESTED: ABI = ABI::V9;
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
/// Bubblewrap makes these afresh for each program.
const PRIVATE: [&str; 2] = ["/dev", "/tmp"];

/// Restricts the calling thread.
pub fn restrict(tier: Tier, access: &Access) -> Result<()> {
    // Bubblewrap holds without this second layer, whose first version forbids every move between
    // directories.
    if tier == Tier::Namespaces && required().handle_access(AccessFs::Refer).is_err() {
        return Ok(());
    }
    let (read, all) = (AccessFs::from_read(TESTED), AccessFs::from_all(TESTED));
    let scratch = if tier == Tier::Namespaces { &PRIVATE[..] } else { &DEVICES[..] };
    let status = Ruleset::default()
        .handle_access(all)?
        .scope(Scope::from_all(TESTED))?
        .create()?
        // Landlock itself withholds the environment, memory and descriptors of outside processes.
        .add_rules(path_beneath_rules(["/proc"], read))?
        .add_rules(path_beneath_rules(&access.read, read))?
        .add_rules(path_beneath_rules(scratch, all))?
        .add_rules(path_beneath_rules(&access.write, all))?
        .restrict_self()?;
    ensure!(status.ruleset != RulesetStatus::NotEnforced, "this kernel has no Landlock");
    Ok(())
}

/// What the `landlock` tier leaves open on this kernel.
pub fn landlock_shortfall() -> &'static str {
    if required().scope(Scope::Signal).is_ok() {
        "the run can list and slow down processes, and see and change the mode and times of the owner's files"
    } else if required().handle_access(AccessFs::Truncate).is_ok() {
        "the run can list and signal processes, and change the mode and times of the owner's files"
    } else {
        "the run can list and signal processes, and empty the owner's files or change their mode"
    }
}

fn required() -> Ruleset {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
}
