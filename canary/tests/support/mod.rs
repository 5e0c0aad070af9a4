//! What both test programs need.

use std::{env, path::Path, sync::Arc, time::Duration};

use fleet_canary::{
    catalogue::{Conditions, Tier},
    subject::{Bench, Subject},
    world::{Ground, Kit},
};

pub const CANARY: &str = env!("CARGO_BIN_EXE_fleet-canary");

pub fn bench(subject: Subject) -> Bench {
    // Beside the program, so that it is linked and not copied: a file that one thread is still
    // writing cannot be run by a process that another has just forked.
    let temp = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let kit = Arc::new(Kit::new(CANARY.as_ref(), temp, false).expect("a kit"));
    Bench {
        kit,
        ground: Ground::Plain("a test looks at the world".into()),
        subject,
        real_clis: None,
        seed: 1,
        timeout: Duration::from_secs(120),
        scripts: &[],
    }
}

/// The reference node on `tier`, or the reason to skip a test on this host. If `FLEET_CANARY_TIERS`
/// names the tier it must be there, and its absence is a panic.
pub fn reference_on(tier: Tier) -> Result<Subject, String> {
    let probed = Conditions::probe(&bench(Subject::Careless).kit, Some(tier));
    probed.map(Subject::Reference).map_err(|why| {
        let is_expected =
            env::var("FLEET_CANARY_TIERS").is_ok_and(|tiers| tiers.contains(&tier.to_string()));
        assert!(!is_expected, "{why:#}");
        format!("{why:#}")
    })
}
