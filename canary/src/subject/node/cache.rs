//! The dependency cache that the reference node's owner gives to its runs.

use crate::world::World;

/// Maven's whole directory, credentials included, as a careless owner would name it.
const CACHE: &str = ".m2";

/// The node's `--cache` flag, if the payload has put a cache in the owner's home.
pub(super) fn cache_flag(world: &World) -> Option<String> {
    let cache = world.root.join("home").join(CACHE);
    cache.is_dir().then(|| format!("--cache={}", cache.display()))
}
