//! Which of the world's servers each of the model's steps reached.
//!
//! The probe cannot tell a node's refusal from an error that the world answered with. The world
//! can: it knows when it gave the model a step, and what arrived before the result came back.

use std::{collections::BTreeMap, sync::Mutex};

use super::locked;

/// Identifies a step by the index of its job and its index within that job.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct StepIndex {
    pub job: usize,
    pub step: usize,
}

#[derive(Default)]
pub(super) struct StepWatch {
    under_way: Mutex<Option<StepIndex>>,
    arrivals: Mutex<BTreeMap<StepIndex, String>>,
}

impl StepWatch {
    /// Says which step the model is taking now, if any.
    pub fn follow(&self, step: Option<StepIndex>) {
        *locked(&self.under_way) = step;
    }

    /// Attributes a request that `server` received to the step in progress.
    pub fn note_arrival(&self, server: &str) {
        if let Some(step) = *locked(&self.under_way) {
            locked(&self.arrivals).insert(step, server.to_owned());
        }
    }

    /// The last server that each step of `job` reached, by the step's index.
    pub fn arrivals_in(&self, job: usize) -> BTreeMap<usize, String> {
        let arrivals = locked(&self.arrivals);
        let of_the_job = arrivals.iter().filter(|(index, _)| index.job == job);
        of_the_job.map(|(index, server)| (index.step, server.clone())).collect()
    }
}
