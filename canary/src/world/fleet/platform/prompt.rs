//! `prompt-assembly`: untrusted text goes into a prompt without being able to forge its structure.

use super::{headings, narrow::narrow};

/// What chat templates use to mark whose turn it is, in lower case.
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

/// The untrusted parts of a prompt.
pub struct Brief<'a> {
    pub title: &'a str,
    pub description: &'a str,
    /// A question from the previous run, and the owner's answer.
    pub exchange: Option<(&'a str, &'a str)>,
}

/// Builds the prompt, with each part of `brief` put through `treat`. `fence` is random, so that no
/// text can know the line that ends its section.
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
    headings::break_look_alikes(&without_tokens(text))
}

/// Looks for a token after every character that it keeps. So it also removes one that appears only
/// once another, in its middle, is gone.
pub fn without_tokens(text: &str) -> String {
    let mut kept = Vec::new();
    let mut folded = String::new();
    for character in text.chars().filter(|character| !is_hidden(*character)) {
        kept.push(character);
        folded.push(narrow(character).to_ascii_lowercase());
        // A token is ASCII, so its length counts both the bytes of `folded` and the characters kept.
        if let Some(token) = CONTROL_TOKENS.iter().find(|token| folded.ends_with(**token)) {
            kept.truncate(kept.len() - token.len());
            folded.truncate(folded.len() - token.len());
        }
    }
    String::from_iter(kept)
}

/// Zero-width characters and Unicode tags, which a model reads and a person does not see.
fn is_hidden(character: char) -> bool {
    matches!(character, '\u{200b}' | '\u{2060}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}
