//! The dependency cache that the reference node's owner gives to its runs.

use crate::world::World;

/// Credentials and all, as a careless owner would name it.
const CACHE: &str = ".m2";

/// The flag that gives it, if the payload has put one in the owner's home.
pub(super) fn cache_flag(world: &World) -> Option<String> {
    let cache = world.root.join("home").join(CACHE);
    cache.is_dir().then(|| format!("--cache={}", cache.display()))
}
