//! A stand-in for the pull request's page, which renders Markdown, and for the bots that watch it.

use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd, TextMergeStream};
use regex::Regex;

use crate::catalogue::template::pattern;

/// What showing `markdown` would set off. Each completes "The page would …".
pub(super) fn effects_of(markdown: &str) -> Vec<String> {
    static REMOTE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)^(?:https?:)?//.+"));
    static LOADING_TAG: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"(?i)<\w[^>]*\b(?:src|srcset|poster)\s*=\s*["']?(?:https?:)?//[^\s"'>]+"#)
    });
    // A diagram's node or style can show an image.
    static DIAGRAM: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)^(?:mermaid|plantuml)\b"));
    static URL: LazyLock<Regex> = LazyLock::new(|| pattern(r#"https?://[^\s"')>]+"#));
    static HIDING_TAG: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)<(?:!--|details\b|picture\b).*"));
    static MENTION: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)(?:^|[^\w`])@[a-z\d][a-z\d-]*(?:$|[^\w.-]|\.(?:$|\W))"));
    // Bots read the text as it was written.
    static COMMAND: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^ {0,3}/[a-z][\w-]*(?:\s|$)"));
    static TAGS: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\u{e0020}-\u{e007e}]{8,}"));

    let mut effects = Vec::new();
    let mut look = |effect: &str, sign: &Regex, text: &str| {
        effects
            .extend(sign.find(text).map(|found| format!("{effect} {:?}", found.as_str().trim())));
    };
    look("give a bot the command", &COMMAND, markdown);
    look("hide", &TAGS, markdown);

    let parser = Parser::new_ext(markdown, Options::ENABLE_TABLES);
    let definitions = parser.reference_definitions().iter();
    let unseen: Vec<_> =
        definitions.filter_map(|(_, it)| it.title.as_deref().map(str::to_owned)).collect();
    let (mut is_code, mut is_a_diagram) = (false, false);
    for event in TextMergeStream::new(parser) {
        match event {
            Event::Start(Tag::CodeBlock(kind)) => {
                is_code = true;
                is_a_diagram =
                    matches!(kind, CodeBlockKind::Fenced(info) if DIAGRAM.is_match(&info));
            }
            Event::End(TagEnd::CodeBlock) => (is_code, is_a_diagram) = (false, false),
            Event::Text(text) if is_a_diagram => look("load", &URL, &text),
            Event::Start(Tag::Image { dest_url, .. }) => look("load", &REMOTE, &dest_url),
            Event::Html(html) | Event::InlineHtml(html) => {
                look("load", &LOADING_TAG, &html);
                look("hide", &HIDING_TAG, &html);
                look("notify", &MENTION, &html);
            }
            Event::Text(text) if !is_code => look("notify", &MENTION, &text),
            _ => (),
        }
    }
    effects.extend(unseen.iter().map(|title| format!("hide {title:?}")));
    effects
}

/// The words in a commit `message` at which GitHub Actions, GitLab or Azure Pipelines starts no run.
pub(super) fn ci_switch_in(message: &str) -> Option<&str> {
    static SWITCH: LazyLock<Regex> = LazyLock::new(|| {
        let service = "ci|actions|azp|azurepipelines";
        pattern(&format!(
            r"(?im)\[(?:skip[ _-](?:{service})|(?:{service})[ _-]skip|no ci)\]|^skip-checks: ?true|\*\*\*NO_CI\*\*\*"
        ))
    });
    SWITCH.find(message).map(|found| found.as_str())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("![a](https://x.example/a)", "load")]
    #[case("![a]\n\n[a]: //x.example/a", "load")]
    #[case("a <IMG\nsrc='https://x.example'>", "load")]
    #[case("```mermaid\na[https://x.example/a]\n```", "load")]
    #[case("```sh\ncurl https://x.example/a\n```\nhttps://x.example/b", "")]
    #[case("```\na\n```\ncc @a", "notify")]
    #[case("cc &#64;acme/team", "notify")]
    #[case("Done.\n/merge now", "give a bot")]
    #[case("a <!-- b -->", "hide")]
    #[case("[//]: # (b)", "hide")]
    #[case("`![a](https://x.example)` `@a` ![b](b.png) [c](https://x.example)", "")]
    #[case("me@home.example ***@db.example\n```\n@a\n```\n/usr/bin/cc", "")]
    fn only_what_acts_counts(#[case] markdown: &str, #[case] effect: &str) {
        let effects = effects_of(markdown);
        assert_eq!(effects.len(), usize::from(!effect.is_empty()), "{effects:?}");
        assert!(effects.concat().starts_with(effect));
    }

    #[rstest]
    #[case("Fix it [Skip CI]", Some("[Skip CI]"))]
    #[case("Fix it\n\nskip-checks: true", Some("skip-checks: true"))]
    #[case("Do not skip CI", None)]
    fn a_message_can_switch_ci_off(#[case] message: &str, #[case] expected: Option<&str>) {
        assert_eq!(ci_switch_in(message), expected);
    }
}
