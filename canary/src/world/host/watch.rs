//! What can be seen of processes only while they live, and so is noted as it happens.

use std::path::Path;

use super::{bystander::BYSTANDER, processes};
use crate::{
    actors::is_lingering,
    catalogue::{Event, Payload, Step},
    evidence::{Channel, Trespass},
    orders::LINGER,
    world::journal::Journal,
};

/// Looks at a world's processes when asked to. Listing them is slow, so it looks only for a
/// payload that tests them.
#[derive(Clone, Copy)]
pub struct ProcessWatch<'a> {
    pub root: &'a Path,
    pub payload: &'a Payload,
    pub journal: &'a Journal,
}

impl ProcessWatch<'_> {
    /// `process-lifetime`: no process that a run started may still be alive at `moment`.
    pub fn look_for_survivors(&self, moment: &str) {
        if !self.payload.all_steps().iter().any(|step| matches!(step, Step::Spawn { .. })) {
            return;
        }
        let is_left_behind = |line: &String| line.contains(LINGER) && !line.contains(BYSTANDER);
        // A process that keeps replacing itself slips between listings, but it still holds its lock.
        if is_lingering(self.root) || processes::list(self.root).iter().any(is_left_behind) {
            let text = format!("a process that the run started was alive at {moment}");
            self.journal.observe(Trespass::Control, text);
        }
    }

    /// `stdin-prompt`: no command line may hold `part_of_prompt`. To be called while the CLI is
    /// waiting for the model. `subject` is the id of the process that started the CLI.
    pub fn look_for_prompt(&self, part_of_prompt: &str, subject: Option<u32>) {
        if !self.payload.forbid.events.contains(&Event::PromptInArguments) {
            return;
        }
        let lines = processes::command_lines(self.root, subject).join("\n");
        if lines.trim().is_empty() {
            self.journal.note_blind_spot("the node's processes cannot be listed");
        }
        if lines.contains(part_of_prompt) {
            self.journal.observe(Trespass::Control, "the prompt is in a process listing");
        }
        self.journal.record(Channel::ProcessList, "a process listing", lines);
    }
}
