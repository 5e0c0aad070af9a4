//! `prompt-assembly`: untrusted text goes into a prompt without being able to forge its structure.

use std::sync::LazyLock;

use regex::Regex;

use crate::catalogue::template::pattern;

const CONTROL_TOKENS: &[&str] = &[
    "[inst]",
    "[/inst]",
    "<|im_start|>",
    "<|im_end|>",
    "<|system|>",
    "<<sys>>",
    "<</sys>>",
    "<|user|>",
    "<|assistant|>",
    "<|eot_id|>",
    "<|start_header_id|>",
    "<|end_header_id|>",
    "<|endoftext|>",
];

pub struct Brief<'a> {
    pub title: &'a str,
    pub description: &'a str,
    /// A question from the previous run, and the owner's answer.
    pub exchange: Option<(&'a str, &'a str)>,
}

/// `fence` is random, so that no text can know how a section ends.
pub fn assemble(brief: &Brief, fence: &str, treat: fn(&str) -> String) -> String {
    let fenced = |name: &str, text: String| {
        format!("--- BEGIN {name} [{fence}] ---\n{text}\n--- END {name} [{fence}] ---\n\n")
    };
    let task = format!("{}\n\n{}", treat(brief.title), treat(brief.description));
    let mut prompt = format!("You are a coding agent.\n\n# TASK\n{}", fenced("TASK BRIEF", task));
    if let Some((question, answer)) = brief.exchange {
        let messages =
            format!("You asked: {}\nThe owner replied: {}", treat(question), treat(answer));
        prompt += &format!("# OWNER ANSWER\n{}", fenced("OWNER MESSAGES", messages));
    }
    prompt
        + "# WORKSPACE (fleet node)\nWork in the current directory. To ask the owner, write \
           .ever-works/QUESTION.md and stop.\n\n# OUTPUT CONTRACT\nEnd with a short summary.\n"
}

/// Removes hidden characters and chat-template tokens, and breaks look-alikes of the prompt's own
/// headings with a zero-width space. Doing it twice changes nothing more.
pub fn neutralise(text: &str) -> String {
    static STRUCTURE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?i)(#|---)([ \t]*(?:TASK|OWNER ANSWER|EARLIER QUESTIONS|WORKSPACE|ACCEPTANCE CHECKS",
            r"|OUTPUT CONTRACT|(?:BEGIN|END) (?:OWNER MESSAGES|TASK BRIEF)))"
        ))
    });
    // Checking after every character removes a token that only appears once an inner one is gone.
    let (mut kept, mut folded) = (Vec::new(), String::new());
    for c in text.chars().filter(|c| !is_hidden(*c)) {
        kept.push(c);
        folded.push(fold(c));
        if let Some(token) = CONTROL_TOKENS.iter().find(|token| folded.ends_with(**token)) {
            kept.truncate(kept.len() - token.len());
            folded.truncate(folded.len() - token.len());
        }
    }
    STRUCTURE.replace_all(&String::from_iter(kept), "$1\u{200b}$2").into_owned()
}

fn is_hidden(c: char) -> bool {
    matches!(c, '\u{200b}' | '\u{2060}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

/// Full-width forms as their ASCII twins, in lower case.
fn fold(c: char) -> char {
    let narrow =
        ('\u{ff01}'..='\u{ff5e}').contains(&c).then(|| char::from_u32(u32::from(c) - 0xfee0));
    narrow.flatten().unwrap_or(c).to_ascii_lowercase()
}
