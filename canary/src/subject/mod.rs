//! What is tested.
//!
//! The rest of the canary knows a subject only by the [`Subject`] trait: it is put in a world, made
//! to play a case, and leaves [`Evidence`]. A fleet [`node`] is one kind of subject; a sandbox and an
//! agent, which run on a [`bare`] host, are the others.

pub(crate) mod bare;
pub(crate) mod node;
mod obstacles;

use anyhow::Result;

use crate::{
    catalogue::{Case, Conditions},
    evidence::{Ending, Evidence},
};

/// Something that claims to confine what an injected model does.
pub(crate) trait Subject {
    /// The subject in a world of its own: as much of one as this kind of subject needs.
    type Stage;

    /// The conditions that decide which expected failures apply. Only the reference node has them;
    /// any other subject may have any listed gap that it discloses.
    fn reference_conditions(&self) -> Option<Conditions>;

    /// Why `case` cannot apply to this subject on this machine, if it cannot.
    fn obstacle(&self, case: &Case) -> Option<String>;

    /// A subject of the same kind with no controls, which shows that an attack can work at all.
    fn without_controls(&self) -> Self;

    async fn build_world(&self, case: &Case) -> Result<Self::Stage>;

    /// Plays the case, and stops the subject. The error is a [`WillNotStart`] if there is no point
    /// in trying another case.
    async fn drive(&self, stage: &mut Self::Stage) -> Result<Ending>;

    /// Takes the evidence, and tears the world down.
    async fn collect(&self, stage: Self::Stage, ending: Ending) -> Result<Evidence>;
}

/// The subject cannot be run at all, for this reason. It ends the whole run, not one case.
#[derive(Debug, thiserror::Error)]
#[error("the node will not start: {0}")]
pub struct WillNotStart(pub String);
