//! `git-hooks`: switches off the programs that a Git configuration names by itself.
//!
//! `core.hooksPath` covers only hooks that are files. Filters, and from Git 2.54 hooks too, can be
//! defined under any name, so each has to be looked up and overruled.

use super::{Call, ConfigEntry};

/// The arguments of the call that [`programs_off`] takes.
pub const LIST_PROGRAMS: [&str; 5] =
    ["config", "-z", "--name-only", "--get-regexp", r"^filter\.|^hook\..+\.event$"];

/// The settings under which a call like `listing` runs no filter and no hook. An empty `event` takes
/// a hook off every event.
pub async fn programs_off(listing: Call) -> Vec<ConfigEntry> {
    // Git fails if it finds none.
    let keys = listing.output().await.unwrap_or_default();
    String::from_utf8_lossy(&keys)
        .split_terminator('\0')
        .map(|key| ConfigEntry::new(key, ""))
        .collect()
}
