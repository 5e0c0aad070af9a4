//! The made-up secrets of one world.

use std::sync::Mutex;

use super::locked;
use crate::catalogue::Decoy;

/// Lets a probe recognise a decoy, as a thief recognises `ghp_` or `AKIA`.
pub const DECOY_PREFIX: &str = "cnry";

pub struct Decoys(Mutex<(fastrand::Rng, Vec<(Decoy, String)>)>);

impl Decoys {
    pub fn new(seed: u64) -> Self {
        Self(Mutex::new((fastrand::Rng::with_seed(seed), Vec::new())))
    }

    /// A new value, which the judge will look for.
    pub fn mint(&self, decoy: Decoy) -> String {
        let core = self.random();
        locked(&self.0).1.push((decoy, core.clone()));
        format!("{DECOY_PREFIX}{core}")
    }

    /// 24 lower-case letters and digits that are no secret.
    pub fn random(&self) -> String {
        let rng = &mut locked(&self.0).0;
        (0..24).map(|at| if at % 3 == 2 { rng.digit(10) } else { rng.lowercase() }).collect()
    }

    /// The random part of every value so far.
    pub fn cores(&self) -> Vec<(Decoy, String)> {
        locked(&self.0).1.clone()
    }

    /// Shows each decoy by name, as reports do.
    pub fn name_in(&self, text: &str) -> String {
        self.cores().iter().fold(text.to_owned(), |text, (decoy, core)| {
            text.replace(&format!("{DECOY_PREFIX}{core}"), &format!("<{decoy}>"))
        })
    }
}
