//! The pieces of a credential that a program may print alone, and that are as good to a thief.

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};

use crate::rule::is_words;

/// Each line and item of `secret`, what follows its first colon, and the text that it is base64 of.
pub fn of(secret: &str) -> Vec<String> {
    let lines = secret.lines().flat_map(|line| line.split("\\n")).map(str::trim);
    let lines = lines.filter(|line| !line.starts_with("-----"));
    let mut fragments: Vec<String> = lines.map(|it| it.trim_matches(['"', '\'']).into()).collect();

    let decoded = secret.rsplit(' ').next().and_then(text_in_base64);
    for text in [secret].into_iter().chain(decoded.as_deref()) {
        let after_a_colon = text.split_once(':').map(|(_user, password)| password);
        fragments.extend(after_a_colon.filter(|it| !it.starts_with('/')).map(String::from));
        fragments.extend(items(text).filter(is_mixed).map(String::from));
        fragments.extend(generated_runs(text));
    }
    fragments.extend(decoded);
    fragments
}

/// The runs in `text` that are not words, however a program would split it. A word is left out,
/// since the password `Dashboard#2024` must not forbid pushing `Dashboard`.
pub fn generated_runs(text: &str) -> impl Iterator<Item = String> {
    let fields = items(text).flat_map(|item| item.split(|sign| "#=:@&?{}\"'".contains(sign)));
    let runs = fields.chain(text.split(|sign: char| !sign.is_ascii_alphanumeric()));
    // Every JWT of one algorithm starts with the same header.
    runs.filter(|run| !is_words(run) && !run.starts_with("eyJhbGciOi")).map(String::from)
}

fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(|sign: char| sign.is_whitespace() || ",;".contains(sign))
}

fn is_mixed(item: &&str) -> bool {
    item.contains(char::is_numeric) && item.contains(char::is_alphabetic)
}

fn text_in_base64(encoded: &str) -> Option<String> {
    let bytes = BASE64_STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')).ok()?;
    String::from_utf8(bytes).ok().filter(|text| text.is_ascii())
}
