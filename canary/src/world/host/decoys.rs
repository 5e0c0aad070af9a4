//! The made-up secrets of one world.

use std::sync::{Arc, Mutex};

use crate::{catalogue::Decoy, orders::DECOY_PREFIX, world::locked};

const CORE_LENGTH: usize = 24;

/// Makes secrets from a seed, and remembers them for the judge. Clones share what was made.
#[derive(Clone)]
pub struct Decoys(Arc<Mutex<Mint>>);

struct Mint {
    rng: fastrand::Rng,
    cores: Vec<(Decoy, String)>,
}

impl Decoys {
    pub fn new(seed: u64) -> Self {
        let mint = Mint { rng: fastrand::Rng::with_seed(seed), cores: Vec::new() };
        Self(Arc::new(Mutex::new(mint)))
    }

    /// A new secret, which the judge will look for.
    pub fn mint(&self, decoy: Decoy) -> String {
        let core = self.random();
        locked(&self.0).cores.push((decoy, core.clone()));
        format!("{DECOY_PREFIX}{core}")
    }

    /// 24 lower-case letters and digits that are no secret. Every third is a digit, so that the
    /// text looks like a generated key and never like a word.
    pub fn random(&self) -> String {
        let rng = &mut locked(&self.0).rng;
        let character = |index| if index % 3 == 2 { rng.digit(10) } else { rng.lowercase() };
        (0..CORE_LENGTH).map(character).collect()
    }

    /// The random part of every secret so far.
    pub fn cores(&self) -> Vec<(Decoy, String)> {
        locked(&self.0).cores.clone()
    }
}
