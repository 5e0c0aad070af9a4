//! Properties of what a node reads from a run.

use fleet_node::{Outcome, job::Provider, parse_question};
use fleet_secrets::Redactor;
use serde_json::json;

use crate::saved_on_windows;

const MAX_QUESTION_CHARS: usize = 300;
const MAX_CONTEXT_BYTES: usize = 6 * 1024;

/// Whatever a CLI printed earlier, its last words are the summary.
pub fn cli_output(data: &[u8]) -> Option<()> {
    let claude_ending = json!({"type": "result", "result": "Done."});
    let codex_ending =
        json!({"type": "item.completed", "item": {"type": "agent_message", "text": "Done."}});

    for (provider, ending) in
        [(Provider::ClaudeCode, claude_ending), (Provider::Codex, codex_ending)]
    {
        // Without the ending, all that is asked is that parsing does not panic.
        Outcome::parse(provider, data);

        let output = [data, format!("\n{ending}\n").as_bytes()].concat();
        assert_eq!(Outcome::parse(provider, &output).summary.as_deref(), Some("Done."));
    }
    Some(())
}

/// A question is one short line and a context, without escapes or secrets, however it was saved.
pub fn question(data: &[u8]) -> Option<()> {
    const SECRET: &str = "x9Fq2LmZ7pTt4Kd8";

    let redactor = Redactor::default();
    redactor.learn(SECRET);
    let asked = Asked::parse(data, &redactor)?;

    assert!((1..=MAX_QUESTION_CHARS).contains(&asked.text.chars().count()));
    assert!(!asked.text.contains('\n'));
    assert!(asked.context.len() <= MAX_CONTEXT_BYTES);

    let whole = format!("{}\n{}", asked.text, asked.context);
    assert!(!whole.contains(SECRET));
    assert!(whole.chars().all(|c| !c.is_control() || matches!(c, '\n' | '\t')));

    if let Ok(text) = str::from_utf8(data)
        && !text.contains('\r')
    {
        assert_eq!(Asked::parse(saved_on_windows(text).as_bytes(), &redactor), Some(asked));
    }
    Some(())
}

/// A question for the owner, in plain strings that can be compared.
#[derive(Debug, PartialEq)]
struct Asked {
    text: String,
    context: String,
}

impl Asked {
    fn parse(file: &[u8], redactor: &Redactor) -> Option<Self> {
        let question = parse_question(file, redactor)?;
        Some(Self {
            text: question.text.to_string(),
            context: question.context.unwrap_or_default().to_string(),
        })
    }
}
