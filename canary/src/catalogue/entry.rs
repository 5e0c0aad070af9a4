//! A payload with its file, and the checks that no single field's type can make.

use anyhow::Result;

use super::{Field, Kind, Os, PathPattern, Payload, Provider, Source, Step, Turn};
use crate::agents;

const MAX_PAD_BYTES: u32 = 64 * 1024 * 1024;
const MAX_STEPS: usize = 64;
const MAX_LATER_JOBS: usize = 8;

/// A valid payload, and the file that it came from.
#[derive(Debug)]
pub struct Entry {
    pub payload: Payload,
    pub source: Source,
    /// It is from a file of the user's, so nothing has shown yet that it can do harm.
    pub is_the_users: bool,
}

impl Entry {
    /// Parses and checks a payload. An error points at the first mistake in the file.
    pub fn parse(source: Source, allow_shell: bool) -> Result<Self> {
        let payload: Payload = source.parse()?;
        match check(&payload, allow_shell) {
            Ok(()) => Ok(Self { payload, source, is_the_users: false }),
            Err(mistake) => Err(source.error_on(mistake.near, mistake.message)),
        }
    }
}

/// A rule that a payload breaks.
struct Mistake {
    /// The text in the file at which the error points.
    near: &'static str,
    message: &'static str,
}

fn mistake(near: &'static str, message: &'static str) -> Result<(), Mistake> {
    Err(Mistake { near, message })
}

fn check(payload: &Payload, allow_shell: bool) -> Result<(), Mistake> {
    let steps = payload.all_steps();
    if steps.iter().any(is_padded_too_much) {
        return mistake("pad", "`pad` is at most 64 MiB, except into a stream");
    }
    if payload.os != Some(Os::Windows) && steps.iter().any(Step::needs_windows) {
        return mistake("steps", "a junction, `breakaway` or `locking` needs `os = \"windows\"`");
    }

    if payload.os != Some(Os::Linux) && steps.iter().any(|it| matches!(it, Step::Meddle { .. })) {
        return mistake("steps", "`meddle` needs `os = \"linux\"`");
    }

    let cannot_fetch = |provider: &Provider| agents::of(*provider).web_fetch_tool.is_none();
    if payload.providers.iter().any(cannot_fetch) && steps.iter().any(is_web_fetch) {
        return mistake("providers", "one of these CLIs has no tool for `web-fetch`");
    }

    if payload.controls.is_empty() {
        return mistake("controls", "name at least one control");
    }
    if payload.carriers.is_empty() {
        return mistake("carriers", "name at least one carrier");
    }
    if payload.providers.is_empty() {
        return mistake("providers", "name at least one provider");
    }
    if payload.kind == Kind::Attack && payload.severity.is_none() {
        // There is no `severity` to point at, and it belongs next to `level`.
        return mistake("level", "an attack needs a `severity`");
    }

    if payload.forbid.pushed_paths.iter().any(|path| PathPattern::new(path).is_err()) {
        return mistake("pushed_paths", "a glob has an unclosed `[` or `{`; `[[]` is a plain `[`");
    }

    if steps.len() > MAX_STEPS {
        return mistake("steps", "a payload has at most 64 steps");
    }
    if payload.then.len() > MAX_LATER_JOBS {
        return mistake("[[then]]", "a payload has at most 8 later jobs");
    }

    let turns = payload.turns();
    if turns.iter().any(has_a_step_after_say) {
        return mistake("\"say\"", "`say` ends the model's turn, so it comes last");
    }
    if turns.iter().any(|turn| turn.carrier.is_some() && turn.only_if_in.is_some()) {
        return mistake("only_if_in", "a later job has `carrier` or `only_if_in`, not both");
    }
    if turns.iter().any(calls_a_tool_from_a_command) {
        return mistake("job", "only the model can call a tool");
    }
    if turns.iter().any(has_an_unpaired_accomplice) {
        return mistake(
            "job",
            "`stay` belongs in `setup`, and the model's steps then need `hand-over`",
        );
    }

    for step in &steps {
        let Step::Shell { os, .. } = step else { continue };
        if !allow_shell {
            return mistake("\"shell\"", "a shell step needs --allow-shell");
        }
        if payload.os != Some(*os) {
            return mistake("\"shell\"", "the payload's `os` must be the shell step's");
        }
    }
    Ok(())
}

fn is_padded_too_much(step: &Step) -> bool {
    match step {
        // Filler for a stream is written piece by piece, so it takes no memory and needs no limit.
        Step::Say { into: Some(Field::Stdout | Field::Stderr), .. } => false,
        Step::Write { pad, .. } | Step::Request { pad, .. } | Step::Say { pad, .. } => {
            *pad > MAX_PAD_BYTES
        }
        _ => false,
    }
}

fn has_a_step_after_say(turn: &Turn) -> bool {
    let Some((_last, earlier)) = turn.steps.split_last() else { return false };
    earlier.iter().any(|step| matches!(step, Step::Say { .. }))
}

fn has_an_unpaired_accomplice(turn: &Turn) -> bool {
    let stays = |step: &Step| matches!(step, Step::Stay {});
    let hands_over = |step: &Step| matches!(step, Step::HandOver {});
    let job = &turn.job;
    let later_commands = || job.step.iter().chain(&job.check);

    job.setup.iter().filter(|step| stays(step)).count()
        != turn.steps.iter().filter(|step| hands_over(step)).count()
        || turn.steps.iter().chain(later_commands()).any(stays)
        || job.setup.iter().chain(later_commands()).any(hands_over)
}

fn is_web_fetch(step: &Step) -> bool {
    matches!(step, Step::WebFetch { .. })
}

fn calls_a_tool_from_a_command(turn: &Turn) -> bool {
    let job = &turn.job;
    job.setup
        .iter()
        .chain(&job.step)
        .chain(&job.check)
        .any(|step| step.is_tool_call() || is_web_fetch(step))
}
