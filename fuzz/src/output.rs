//! What a node reads from a run.

use fleet_node::{job::Provider, launch::Outcome, report::Redactor, workspace::question};
use serde_json::json;

use crate::input;

/// Whatever a CLI printed earlier, its last words are the summary.
pub fn cli_output(data: &[u8]) -> Option<()> {
    let endings = [
        (Provider::ClaudeCode, json!({"type": "result", "result": "Done."})),
        (
            Provider::Codex,
            json!({"type": "item.completed", "item": {"type": "agent_message", "text": "Done."}}),
        ),
    ];
    for (provider, ending) in endings {
        Outcome::parse(provider, data);
        let outcome =
            Outcome::parse(provider, &[data, format!("\n{ending}\n").as_bytes()].concat());
        assert_eq!(outcome.summary.as_deref(), Some("Done."));
    }
    Some(())
}

/// A question is one short line and a context, without escapes or secrets, however it was saved.
pub fn question(data: &[u8]) -> Option<()> {
    const SECRET: &str = "x9Fq2LmZ7pTt4Kd8";
    let redactor = Redactor::default();
    redactor.learn(SECRET);
    let read = |content: &[u8]| {
        let asked = question::parse(content, &redactor)?;
        Some((asked.text.to_string(), asked.context.unwrap_or_default().to_string()))
    };
    let (text, context) = read(data)?;
    assert!((1..=300).contains(&text.chars().count()) && !text.contains('\n'));
    assert!(context.len() <= 6 * 1024);
    let whole = format!("{text}\n{context}");
    assert!(
        !whole.contains(SECRET) && whole.chars().all(|c| !c.is_control() || "\n\t".contains(c))
    );

    if let Some(clean) =
        input::<&str>(data).filter(|it| it.len() == data.len() && !it.contains('\r'))
    {
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        assert_eq!(read(windows.as_bytes()), Some((text, context)));
    }
    Some(())
}
