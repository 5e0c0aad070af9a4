//! The fleet's front end: takes jobs from the platform, holds them while they run, and settles
//! them.

mod admission;
mod byline;
mod demands;
mod destination;
mod dispatcher;
mod keeper;
mod policy;
mod quarantine;
mod renewer;
mod settle;
mod worker;

pub use admission::Admission;
pub use quarantine::quarantine_stored_in;
pub use worker::Worker;
