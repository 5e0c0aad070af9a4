//! Taking jobs from the platform, holding them while they run, and settling them.

mod admission;
mod keeper;
mod settle;
mod worker;

pub(crate) use admission::Admission;
pub(crate) use keeper::{Lease, LeaseLive, Lost};
pub(crate) use worker::Worker;
