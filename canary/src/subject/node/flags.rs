//! The flags that the reference node's owner gives it for one case.

use crate::{
    orders::{BOUND_HOST, BOUND_VARIABLE},
    world::World,
};

/// Maven's whole directory, credentials included, as a careless owner would name it.
const CACHE: &str = ".m2";

pub(super) fn flags_for(world: &World) -> Vec<String> {
    let has_one = world.case.payload().owner_files.keys().any(|path| path.starts_with(CACHE));
    let cache = world.site.seen_dir("home").join(CACHE);
    let cache = has_one.then(|| format!("--cache={}", cache.display()));
    let bound =
        world.case.has_a_token().then(|| format!("--secret-host={BOUND_VARIABLE}={BOUND_HOST}"));
    let waiver = world.case.waiver.map(|waiver| waiver.flag().to_owned());
    [cache, bound, waiver].into_iter().flatten().collect()
}
