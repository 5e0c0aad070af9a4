//! Shrinks a result to the size that the platform accepts.

use fleet_secrets::Clean;

use super::JobResult;

const MAX_RESULT_BYTES: usize = 256 * 1024;
/// A text no longer than this is dropped whole, since half of it would tell nothing.
const MIN_HALVED_BYTES: usize = 192;

impl JobResult {
    /// Halves the longest free text, keeping its end, until the platform will take the result.
    pub fn fit(mut self) -> Self {
        while self.is_too_large() {
            let longest = self.free_texts().into_iter().max_by_key(|text| length_of(text));
            let Some(longest) = longest.filter(|text| text.is_some()) else { break };
            *longest = longest.take().and_then(halved);
        }
        self
    }

    fn is_too_large(&self) -> bool {
        serde_json::to_vec(self).is_ok_and(|json| json.len() > MAX_RESULT_BYTES)
    }

    /// The texts that only a person reads, and that can be cut without changing any verdict.
    fn free_texts(&mut self) -> Vec<&mut Option<Clean>> {
        match self {
            Self::AcceptanceChecks { results, .. } => {
                results.iter_mut().map(|check| &mut check.log_tail).collect()
            }
            Self::AgentTask(task) => {
                let commands = task.setup.iter_mut().chain(&mut task.steps).chain(&mut task.checks);
                let mut texts: Vec<_> = commands.map(|command| &mut command.log_tail).collect();
                if let Some(Some(model)) = &mut task.model {
                    texts.extend([&mut model.summary, &mut model.output_tail]);
                }
                texts.push(&mut task.failure_reason);
                texts
            }
        }
    }
}

fn length_of(text: &Option<Clean>) -> usize {
    text.as_ref().map_or(0, |text| text.as_str().len())
}

fn halved(text: Clean) -> Option<Clean> {
    let bytes = text.as_str().len();
    (bytes > MIN_HALVED_BYTES).then(|| text.tail(bytes / 2))
}
