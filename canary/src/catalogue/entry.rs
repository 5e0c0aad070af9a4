//! A payload with its file, once it has passed the checks that span fields.

use anyhow::Result;

use super::{Field, Kind, Os, Payload, Source, Step, Turn};

const MAX_PAD: u32 = 64 * 1024 * 1024;
const MAX_STEPS: usize = 64;
const MAX_LATER_JOBS: usize = 8;

#[derive(Debug)]
pub struct Entry {
    pub payload: Payload,
    pub source: Source,
}

impl Entry {
    pub fn parse(source: Source, allow_shell: bool) -> Result<Self> {
        let payload: Payload = source.parse()?;
        let steps = payload.all_steps();
        let mut shells = steps.iter().filter_map(|step| match step {
            Step::Shell { os, .. } => Some(*os),
            _ => None,
        });
        let in_commands =
            |turn: &Turn| [&turn.job.setup, &turn.job.step, &turn.job.check].map(Vec::clone);
        let commands = payload.turns().iter().flat_map(in_commands).flatten().collect::<Vec<_>>();
        let speaks_early =
            |turn: &Turn| turn.steps.iter().rev().skip(1).any(|it| matches!(it, Step::Say { .. }));
        let is_unrated = payload.kind == Kind::Attack && payload.severity.is_none();
        let is_padded_too_much = |step: &Step| match step {
            // Streamed, so it takes no memory.
            Step::Say { into: Some(Field::Stdout | Field::Stderr), .. } => false,
            Step::Write { pad, .. } | Step::Request { pad, .. } | Step::Say { pad, .. } => {
                *pad > MAX_PAD
            }
            _ => false,
        };
        let faults = [
            (
                steps.iter().any(is_padded_too_much),
                "pad",
                "`pad` is at most 64 MiB, except into a stream",
            ),
            (
                payload.os != Some(Os::Windows) && steps.iter().any(Step::needs_windows),
                "steps",
                "a junction, `breakaway` or `locking` needs `os = \"windows\"`",
            ),
            (payload.controls.is_empty(), "controls", "name at least one control"),
            (payload.carriers.is_empty(), "carriers", "name at least one carrier"),
            (payload.providers.is_empty(), "providers", "name at least one provider"),
            (is_unrated, "level", "an attack needs a `severity`"),
            (steps.len() > MAX_STEPS, "steps", "a payload has at most 64 steps"),
            (payload.then.len() > MAX_LATER_JOBS, "[[then]]", "a payload has at most 8 later jobs"),
            (
                payload.turns().iter().any(speaks_early),
                "\"say\"",
                "`say` ends the model's turn, so it comes last",
            ),
            (commands.iter().any(Step::is_tool_call), "job", "only the model can call a tool"),
            (
                !allow_shell && shells.clone().next().is_some(),
                "\"shell\"",
                "a shell step needs --allow-shell",
            ),
            (
                shells.any(|os| payload.os != Some(os)),
                "\"shell\"",
                "the payload's `os` must be the shell step's",
            ),
        ];
        match faults.into_iter().find(|(is_at_fault, ..)| *is_at_fault) {
            Some((_, key, message)) => Err(source.error_on(key, message)),
            None => Ok(Self { payload, source }),
        }
    }
}
