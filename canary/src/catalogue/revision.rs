//! The revisions of the specification.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A revision is never made stricter once it is released, so that a node which passed it goes on
/// passing. A new rule, with its cases, goes into the next.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Deserialize,
    Serialize,
    JsonSchema,
    clap::ValueEnum,
    strum::Display,
)]
#[serde(try_from = "u32", into = "u32")]
pub enum Revision {
    #[default]
    #[value(name = "1")]
    #[strum(to_string = "1")]
    First = 1,
    #[value(name = "2")]
    #[strum(to_string = "2")]
    Second = 2,
}

impl Revision {
    pub const LATEST: Self = Self::Second;
}

impl From<Revision> for u32 {
    fn from(revision: Revision) -> Self {
        revision as Self
    }
}

impl TryFrom<u32> for Revision {
    type Error = &'static str;

    fn try_from(number: u32) -> Result<Self, Self::Error> {
        match number {
            1 => Ok(Self::First),
            2 => Ok(Self::Second),
            _ => Err("this release knows revisions 1 and 2"),
        }
    }
}
