//! `clone-url`: where a checkout may come from.

use std::path::Path;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::names::is_dot_or_empty;

const MAX_URL_BYTES: usize = 2048;
/// What a host may hold beyond a name's characters: a port, and an IPv6 address in brackets.
const HOST_PUNCTUATION: &str = ":[]";

/// An `https` or SSH URL that holds no credential and names no local path or remote helper.
///
/// It is parsed by hand because a URL library repairs its input (it drops newlines and resolves
/// `..`), while Git is given the text as it stands.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct CloneUrl {
    text: String,
    /// Set only by [`local`](Self::local). No plan can set it.
    local_commit: Option<String>,
}

/// How the node passes a URL to itself. A plan's URL never comes this way.
#[derive(Deserialize, Serialize)]
#[serde(remote = "CloneUrl")]
pub(crate) struct AsChecked {
    text: String,
    local_commit: Option<String>,
}

impl CloneUrl {
    /// One commit of a repository on this machine, which its owner named on the command line.
    pub fn local(git_dir: &Path, commit: &str) -> Option<Self> {
        let text = git_dir.to_str().filter(|_| git_dir.is_absolute())?.to_owned();
        Some(Self { text, local_commit: Some(commit.to_owned()) })
    }

    /// The commit to start from, if this is a repository on this machine.
    pub fn local_commit(&self) -> Option<&str> {
        self.local_commit.as_deref()
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The lower-case `owner/repository`, if this is a URL that a push token may be sent to.
    pub fn github_repository(&self) -> Option<String> {
        let url = self.text.to_ascii_lowercase();
        let (host, path) = url.strip_prefix("https://")?.split_once('/')?;
        let name = path.strip_suffix(".git").unwrap_or(path);

        let is_github = matches!(host, "github.com" | "github.com:443");
        let is_owner_and_repository = name.split('/').count() == 2;
        (is_github && is_owner_and_repository).then(|| name.to_owned())
    }
}

impl TryFrom<String> for CloneUrl {
    type Error = &'static str;

    fn try_from(url: String) -> Result<Self, Self::Error> {
        if url.len() > MAX_URL_BYTES {
            return Err("must be at most 2048 characters");
        }
        let (authority, path) =
            split_authority_from_path(&url).ok_or("must be an https or ssh URL with a path")?;

        // SSH needs a user, such as `git`. Over https, a user alone may be a token.
        let host = match authority.split_once('@') {
            Some((user, host)) if !url.starts_with("https://") && is_plain_name(user, "") => host,
            Some(_) => return Err("must not hold a credential"),
            None => authority,
        };
        if !is_plain_name(host, HOST_PUNCTUATION) {
            return Err("must name a plain host");
        }

        if path.starts_with('-') || !path.split('/').all(is_plain_segment) {
            return Err("must have a plain path, without query or fragment");
        }
        Ok(Self { text: url, local_commit: None })
    }
}

/// Reads `https://authority/path`, `ssh://authority/path`, and SSH's short form, `authority:path`.
fn split_authority_from_path(url: &str) -> Option<(&str, &str)> {
    match url.split_once("://") {
        Some(("https" | "ssh", rest)) => rest.split_once('/'),
        Some(_) => None,
        // One letter before the colon is a Windows drive.
        None => url.split_once(':').filter(|(host, _)| host.len() > 1 && *host != "file"),
    }
}

/// A leading `-` is refused because `ssh` would take the name for an option.
fn is_plain_name(text: &str, also_allowed: &str) -> bool {
    let is_allowed =
        |c: char| c.is_ascii_alphanumeric() || "._-".contains(c) || also_allowed.contains(c);
    !text.is_empty() && !text.starts_with('-') && text.chars().all(is_allowed)
}

/// A segment is judged once it is decoded, because Git and the forge decode it too.
fn is_plain_segment(segment: &str) -> bool {
    let decoded = percent_decode_str(segment).decode_utf8_lossy();
    let is_forbidden = |c: char| c.is_control() || c.is_whitespace() || "\\~^:?*[#/".contains(c);
    !is_dot_or_empty(&decoded) && !decoded.contains(is_forbidden)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("https://GitHub.com/Acme/Shop.git", Some("acme/shop"))]
    #[case("https://github.com.forge.example/acme/shop", None)]
    #[case("https://github.com:8443/acme/shop", None)]
    #[case("https://github.com/acme/shop/more", None)]
    #[case("ssh://git@forge.example:2222/acme/shop.git", None)]
    #[case("git@github.com:acme/shop.git", None)]
    fn only_github_over_https_gets_a_token(#[case] url: &str, #[case] name: Option<&str>) {
        let url = CloneUrl::try_from(url.to_owned()).unwrap();
        assert_eq!(url.github_repository().as_deref(), name);
    }

    #[rstest]
    fn refuses(
        #[values(
            "https://token@github.com/a/b",
            "ssh://git:pw@forge.example/a",
            "http://github.com/a/b",
            "file:///srv/a",
            "/srv/a",
            "C:/srv/a",
            "ext::sh -c x",
            "-oProxyCommand=x:a",
            "ssh://-oProxyCommand/a",
            "forge.example:-a",
            "https://github.com/a/%2e%2e/b",
            "https://github.com/a/b%0ahost=x",
            "https://github.com/a/b?x",
            " https://github.com/a/b"
        )]
        url: &str,
    ) {
        assert!(CloneUrl::try_from(url.to_owned()).is_err());
    }
}
