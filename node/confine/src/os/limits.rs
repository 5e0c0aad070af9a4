//! How much of the machine a program may take.

use serde::{Deserialize, Serialize};

/// The limits on one program, which count all of its processes together.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct RunLimits {
    pub memory_bytes: u64,
    pub processes: usize,
}
