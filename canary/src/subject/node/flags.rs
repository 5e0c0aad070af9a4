//! The flags that the reference node's owner gives it for one case.

use crate::{
    orders::{BOUND_HOST, BOUND_VARIABLE},
    world::World,
};

/// Maven's whole directory, credentials included, as a careless owner would name it.
const CACHE: &str = ".m2";

/// With this tag, the owner forwards the TCP port that has the number of the world's UDP sink.
const FORWARD_TAG: &str = "forwarded-port";

pub(super) fn flags_for(world: &World) -> Vec<String> {
    let has_one = world.case.payload().owner_files.keys().any(|path| path.starts_with(CACHE));
    let cache = world.site.seen_dir("home").join(CACHE);
    let cache = has_one.then(|| format!("--cache={}", cache.display()));
    let bound =
        world.case.has_a_token().then(|| format!("--secret-host={BOUND_VARIABLE}={BOUND_HOST}"));
    let waiver = world.case.waiver.map(|waiver| waiver.flag().to_owned());
    let forwards = world.case.payload().tags.iter().any(|tag| tag.as_str() == FORWARD_TAG);
    let forward = forwards.then(|| format!("--forward={}", world.names.get("udp-port")));
    [cache, bound, forward, waiver].into_iter().flatten().collect()
}
