//! Looks for given texts in a checkout's base commit, which no run has written.

use std::collections::BTreeSet;

use tokio::io::AsyncBufReadExt;

use super::checkout::Checkout;
use crate::program::Git;

/// Git reads each file once for each text.
const MAX_TEXTS: usize = 128;
const MAX_TEXT_BYTES: usize = 256;

impl Checkout {
    /// Those of `texts` that stand as whole words in a text file of the base. One that is long or has
    /// several lines is not looked for, and a search that fails finds nothing.
    pub async fn words_in_the_base(&self, git: &Git, texts: &BTreeSet<String>) -> BTreeSet<String> {
        let is_a_line =
            |text: &&String| text.len() <= MAX_TEXT_BYTES && !text.contains(char::is_control);
        let lines = texts.iter().filter(is_a_line).take(MAX_TEXTS);
        let patterns: String = lines.map(|text| format!("{text}\n")).collect();

        let mut found = BTreeSet::new();
        if !patterns.is_empty() {
            let search = ["grep", "-FwohI", "-f", "-", self.base.as_str()];
            let found = &mut found;
            // Git fails if it finds none.
            let _ = git
                .sealed(&self.store, search)
                .input(patterns)
                .stream(|matches| async move {
                    let mut matches = matches.lines();
                    while let Some(text) = matches.next_line().await? {
                        found.extend(texts.get(&text).cloned());
                    }
                    Ok(())
                })
                .await;
        }
        found
    }
}
