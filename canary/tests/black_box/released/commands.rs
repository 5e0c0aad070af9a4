//! The commands and flags of the canary and of the node.

use std::{env::consts::EXE_SUFFIX, path::Path};

use fleet_canary::catalogue::Tier;

use super::command_lists::assert_all_are_accepted;
use crate::{rig::Rig, support::CANARY};

#[test]
fn the_canary_accepts_every_released_command() {
    assert_all_are_accepted("fleet-canary", Path::new(CANARY));
}

#[tokio::test]
async fn the_node_accepts_every_released_command() {
    let rig = Rig::unenrolled(Tier::Ordinary, "").await;
    let node = rig.root.join("bin").join(format!("reference-node{EXE_SUFFIX}"));
    assert_all_are_accepted("fleet-node", &node);
}
