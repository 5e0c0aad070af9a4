//! A Git command that talks to a forge, and what its failure means.

use std::{sync::LazyLock, time::Duration};

use regex::Regex;
use uuid::Uuid;

use super::Call;
use crate::{Error, Result, pattern};

const FIRST_ANSWER_TIMEOUT: Duration = Duration::from_mins(1);

impl Call {
    /// Like [`Call::output`], with [`Error::ForgeUnavailable`] or [`Error::ForgeRefused`] if Git
    /// says which it was.
    ///
    /// Git has no setting for how long connecting may take, and would wait five minutes. It is told
    /// to trace the forge's answers instead, and is ended if there are none.
    pub async fn over_the_network(self) -> Result<Vec<u8>> {
        let trace = self.git_dir.join(format!("trace-{}", Uuid::new_v4()));
        let silence =
            Error::ForgeUnavailable(format!("git {} had no answer within 60 s", self.name));
        let is_silent = async {
            tokio::time::sleep(FIRST_ANSWER_TIMEOUT).await;
            !trace.metadata().is_ok_and(|trace| trace.len() > 0)
        };
        tokio::select! {
            output = self.env("GIT_TRACE_PACKET", &trace).output() => output.map_err(classified),
            true = is_silent => Err(silence),
        }
    }
}

/// Git has one exit code for all of these failures, so its message decides. The node's Git calls
/// never have their messages translated.
fn classified(error: Error) -> Error {
    const STATUS: &str = "(returned error:|HTTP|response|HTTP code) ";
    static PASSING_STATUS: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!(r"{STATUS}(408|429|5\d\d)\b")));
    static REFUSAL: LazyLock<Regex> = LazyLock::new(|| {
        let refusals = [
            &format!(r"{STATUS}[34]\d\d\b"),
            r"Authentication failed|could not read Username|Permission denied \(",
            // The next word is matched too, so that a repository or a branch of that name does not
            // count.
            "certificate [a-z]|exists; cannot create",
            r"epository.* not found|couldn't find remote ref|\[rejected\]",
        ];
        pattern(&refusals.join("|"))
    });
    static BROKEN_LINE: LazyLock<Regex> = LazyLock::new(|| {
        let faults = [
            "Could(n't| not) (resolve|connect)|Failed to connect|Network is unreachable",
            "Connection (reset|refused|closed|timed out)|Operation (timed out|too slow)",
            "RPC failed; curl|Empty reply|transfer closed|bytes missing|early EOF|Recv failure",
            "unexpected (disconnect|eof)|non-properly terminated|SSL_ERROR_SYSCALL|Broken pipe",
            "Error in the (pull|push) function|Internal Server Error|No route to host",
            "HTTP2 framing|HTTP/2 stream|CONNECT aborted|Send failure|connection timeout",
            "Resolving timed out|Timeout was reached|Temporary failure in name resolution",
            // Git may itself repeat a push whose reply was lost. The next one finds out whether it landed.
            "cannot lock ref|failed to update ref",
        ];
        pattern(&faults.join("|"))
    });

    let words = error.to_string();
    if PASSING_STATUS.is_match(&words) {
        Error::ForgeUnavailable(words)
    } else if REFUSAL.is_match(&words) {
        Error::ForgeRefused(words)
    } else if BROKEN_LINE.is_match(&words) {
        Error::ForgeUnavailable(words)
    } else {
        error
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("unable to access 'x': The requested URL returned error: 502", "passing")]
    #[case("RPC failed; HTTP 429 curl 22 The requested URL returned error: 429", "passing")]
    #[case("unable to access 'x': CONNECT tunnel failed, response 503", "passing")]
    #[case("unable to access 'x': Could not resolve host: forge.example", "passing")]
    #[case("ssh: connect to host forge.example port 22: Connection refused", "passing")]
    #[case("RPC failed; HTTP 403 curl 22\nsend-pack: unexpected disconnect", "refused")]
    #[case("repository 'https://forge.example/a/b/' not found", "refused")]
    #[case("git@forge.example: Permission denied (publickey).", "refused")]
    #[case(" ! [rejected] abc -> task/1 (fetch first)", "refused")]
    #[case(" ! [remote rejected] abc -> task/1 (failed to update ref)", "passing")]
    #[case("unable to access 'https://x/certificate-tool/': Could not resolve host: x", "passing")]
    #[case("unable to access 'x': Error in the HTTP2 framing layer", "passing")]
    #[case("unable to access 'x': HTTP/2 stream 1 was not closed cleanly", "passing")]
    #[case("unable to access 'x': Proxy CONNECT aborted", "passing")]
    #[case("unable to access 'x': SSL connection timeout", "passing")]
    #[case("ssh: connect to host forge.example port 22: No route to host", "passing")]
    #[case("unable to access 'x': SSL certificate problem: self-signed certificate", "refused")]
    #[case("unable to access 'x': server certificate verification failed.", "refused")]
    #[case("cannot lock ref 'refs/heads/a/1': 'refs/heads/a' exists; cannot create", "refused")]
    #[case("write error: No space left on device", "neither")]
    fn what_gits_words_mean(#[case] words: &'static str, #[case] expected: &str) {
        let meaning = match classified(Error::GitFailed {
            command: "push".into(),
            stderr: words.into(),
            code: None,
        }) {
            Error::ForgeUnavailable(_) => "passing",
            Error::ForgeRefused(_) => "refused",
            _ => "neither",
        };
        assert_eq!(meaning, expected);
    }
}
