//! Keeps text from having side effects when a forge renders it as Markdown, or reads it as a commit
//! message.
//!
//! Each rule changes only punctuation and leaves the words. No rule depends on where a code span
//! begins or ends, since a platform may cut the text, or embed it in a page of its own.

use std::sync::LazyLock;

use regex::Regex;

use super::hidden;

type Rules = Vec<(Regex, &'static str)>;

static MARKDOWN: LazyLock<Rules> = LazyLock::new(|| {
    compile(&[
        // An image, which is fetched as soon as the page is shown. A Rust macro such as `vec![1]`
        // is not an image, unless a link destination follows it.
        (r"(^|\W)!\[", "$1! ["),
        (r"!\[([^\[\]]*(?:\[|\\|\][(\[]))", "! [$1"),
        // A tag that loads or hides something, a comment, and any tag with room for text inside it.
        (r"(?i)<(/?(?:img|image|picture|source|video|audio|iframe|object|embed|svg)\b)", "< $1"),
        (r"(?i)<((?:link|style|script|details|template|meta)[\s/>]|[!?])", "< $1"),
        (r"<([A-Za-z][\w-]*(?:\s+[\w:.-]+)*[\s/]+[\w:.-]+\s*=)", "< $1"),
        // A link reference definition with an external URL, which `a![name]` would load.
        (r"(?i)(\]):(\s*<?(?:https?:)?//)", "$1 :$2"),
        // A link reference definition that has a title or is used as a comment. It is not rendered,
        // so it can hide text.
        (r#"(?m)^([ \t>]*\[[^\]\n]+\]):([ \t]*(?:#|<>|\S+\s+["'(]))"#, "$1 :$2"),
        // A block that is drawn as a diagram or a map, either of which can load images. It becomes
        // a block of text.  An entity could spell any of these names.
        (
            concat!(
                r"(?i)(```|~~~|:::)[ \t{.]*((?:mermaid|(?:c4)?plantuml|puml|uml|kroki|graphviz|dot|d2",
                r"|vega|geojson|topojson|stl|bpmn|excalidraw|structurizr)\b|vegalite|[\w-]*&#?\w+;)"
            ),
            "${1}text $2",
        ),
        // A command for a bot, such as `/merge`.
        (r"(?m)^([ \t]*)(/[A-Za-z][\w-]*(?:[ \t\r]|$))", r"$1\$2"),
    ])
});

static CI_MARKERS: LazyLock<Rules> = LazyLock::new(|| {
    // As in `[skip ci]`, `[netlify skip]` and `[no-ci]`, but not `[skipped]`.
    const MARKER: &str = r"skip[ _-]+[a-z\d.]+|[a-z\d.]+[ _-]+skip|skipci|ciskip|no[ _-]*ci";
    compile(&[
        (&format!(r"(?i)\[\s*({MARKER})\s*\]"), "($1)"),
        (r"(?i)skip-(checks\s*:\s*true)", "skip $1"),
        (r"(?i)\*\*\*(NO_CI)\*\*\*", "$1"),
    ])
});

/// A name with a dot in it is a host, which no forge takes for a user.
static MENTION: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i)(?:(?-u:\B)@|&#0*64;|&#x0*40;|&commat;)([a-z\d][a-z\d-]*)(\.[a-z\d])?";
    Regex::new(pattern).expect("literal patterns")
});

fn compile(rules: &[(&str, &'static str)]) -> Rules {
    rules.iter().map(|(from, to)| (Regex::new(from).expect("literal patterns"), *to)).collect()
}

fn apply(rules: &Rules, text: String) -> String {
    rules.iter().fold(text, |text, (from, to)| from.replace_all(&text, *to).into_owned())
}

pub(super) fn inert(text: &str) -> String {
    let text = apply(&MARKDOWN, text.split_inclusive('\n').map(with_nothing_hidden).collect());
    let unmention = |found: &regex::Captures| match found.get(2) {
        Some(_) => found[0].to_owned(),
        None => format!("＠{}", &found[1]),
    };
    with_ci_left_on(&MENTION.replace_all(&text, unmention))
}

pub fn with_ci_left_on(message: &str) -> String {
    apply(&CI_MARKERS, message.to_owned())
}

fn with_nothing_hidden(line: &str) -> String {
    let (mut shown, mut done) = (String::new(), 0);
    for run in hidden::runs_in(line) {
        shown += &line[done..run.start];
        shown.push(char::REPLACEMENT_CHARACTER);
        done = run.end;
    }
    shown + &line[done..]
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("![a](https://x.example/a) ![b][c]", "! [a](https://x.example/a) ! [b][c]")]
    #[case("<IMG\nsrc=x>", "< IMG\nsrc=x>")]
    #[case("<td nowrap background='x'>", "< td nowrap background='x'>")]
    #[case("a <!-- do it --> <details>", "a < !-- do it --> < details>")]
    #[case("[//]: # (do it)", "[//] : # (do it)")]
    #[case("cc @acme/team, (@a) &#64;b", "cc ＠acme/team, (＠a) ＠b")]
    #[case("Done.\r\n /merge\r\n", "Done.\r\n \\/merge\r\n")]
    #[case(
        "fix [Skip CI] [no ci]\n\nskip-checks:true",
        "fix (Skip CI) (no ci)\n\nskip checks:true"
    )]
    #[case("a\u{e0041}\u{e0042}b", "a\u{fffd}b")]
    fn what_would_act_is_defused_once(#[case] text: &str, #[case] expected: &str) {
        assert_eq!(inert(text), expected);
        assert_eq!(inert(expected), expected);
    }

    #[rstest]
    fn other_text_is_untouched(
        #[values(
            "me@home.example, ***@db.example",
            "Vec<String> if a < b && c > d",
            "/usr/bin/cc failed",
            "[INFO]: all done [skipped]",
            "let all = vec![1, 2];",
            "[docs](https://x.example) 👩\u{200d}💻"
        )]
        text: &str,
    ) {
        assert_eq!(inert(text), text);
    }
}
