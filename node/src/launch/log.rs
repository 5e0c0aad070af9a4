//! Turns what a program printed into text that may leave the node.

use fleet_confine::{Ending, Finished, Tail};
use fleet_secrets::{Clean, Masked, Redactor};

/// The last `bytes` of a program's output, ending with what stopped it if it did not stop by
/// itself.
pub fn log_of(finished: &Finished, redactor: &Redactor, bytes: usize) -> Clean {
    let stdout = masked_tail(&finished.output.stdout, redactor, bytes);
    let stderr = masked_tail(&finished.output.stderr, redactor, bytes);
    let note = match &finished.ending {
        Ending::Signalled(signal) => format!("[killed by signal {signal}]\n"),
        Ending::Killed(why) | Ending::NotStarted(why) => format!("[{why}]\n"),
        Ending::Exited(_) | Ending::TimedOut => String::new(),
    };

    // The whole is masked once more, since a secret may lie across the two streams.
    redactor.clean(format!("{stdout}{stderr}{note}")).tail(bytes)
}

/// The last `bytes` of one stream. It is masked first, and cut afterwards.
pub fn masked_tail(stream: &Tail, redactor: &Redactor, bytes: usize) -> Masked {
    let window = stream.window();
    redactor.mask_window(&window.bytes, window.start_was_dropped).tail(bytes)
}
