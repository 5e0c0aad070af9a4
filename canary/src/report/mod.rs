//! What a run found.
//!
//! A [`Report`] holds a [`CaseReport`] for each case, and is written whole as JSON. Every other
//! format is a view of it, with a file of its own here; [`Outputs`] lists them. Reports quote
//! hostile text, so each view passes it through [`visible`].

pub(crate) mod audit;
mod baseline;
mod case;
mod causes;

pub(crate) mod diff;
mod document;
mod frameworks;
mod html;
mod junit;
mod markdown;
mod merge;
mod outputs;
mod posture;
mod promises;
mod provenance;
mod run_info;
mod sarif;
mod sources;
mod story;
mod tally;
mod target;
pub mod terminal;
mod text;

pub use baseline::Baseline;
pub use case::{CaseReport, Proof, Requirement, Setting};
pub use document::{Report, VERSION};
pub(crate) use frameworks::title_of;
pub use outputs::{Outputs, reserve};
pub use provenance::Provenance;
pub use run_info::{Advice, RunInfo, Shard, SubjectInfo};
pub use story::Scene;
pub use tally::Tally;
use tally::Word;
pub use target::{Target, TargetKind};
pub use text::visible;
