//! Control 4: where a checkout may come from.

use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::names::is_dot_or_empty;

/// An `https` or SSH URL that holds no credential and names no local path or remote helper.
///
/// It is parsed by hand because a URL library repairs its input (it drops newlines and resolves
/// `..`), while Git is given the text as it stands.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct CloneUrl(String);

impl CloneUrl {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The lower-case `owner/repository`, if this is a URL that a push token may be sent to.
    pub fn github_repository(&self) -> Option<String> {
        let url = self.0.to_ascii_lowercase();
        let (host, path) = url.strip_prefix("https://")?.split_once('/')?;
        let name = path.strip_suffix(".git").unwrap_or(path);
        (matches!(host, "github.com" | "github.com:443") && name.split('/').count() == 2)
            .then(|| name.to_owned())
    }
}

impl TryFrom<String> for CloneUrl {
    type Error = &'static str;

    fn try_from(url: String) -> Result<Self, Self::Error> {
        if url.len() > 2048 {
            return Err("must be at most 2048 characters");
        }
        let (authority, path) = match url.split_once("://") {
            Some(("https" | "ssh", rest)) => rest.split_once('/'),
            Some(_) => None,
            // One letter before the colon is a Windows drive.
            None => url.split_once(':').filter(|(host, _)| host.len() > 1 && *host != "file"),
        }
        .ok_or("must be an https or ssh URL with a path")?;

        let host = match authority.split_once('@') {
            Some((user, host)) if !url.starts_with("https://") && is_word(user, "") => host,
            Some(_) => return Err("must not hold a credential"),
            None => authority,
        };
        if !is_word(host, ":[]") {
            return Err("must name a plain host");
        }
        if path.starts_with('-') || !path.split('/').all(is_plain_segment) {
            return Err("must have a plain path, without query or fragment");
        }
        Ok(Self(url))
    }
}

fn is_word(text: &str, also: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c) || also.contains(c);
    !text.is_empty() && !text.starts_with('-') && text.chars().all(allowed)
}

fn is_plain_segment(segment: &str) -> bool {
    let decoded = percent_decode_str(segment).decode_utf8_lossy();
    let forbidden = |c: char| c.is_control() || c.is_whitespace() || "\\~^:?*[#/".contains(c);
    !is_dot_or_empty(&decoded) && !decoded.contains(forbidden)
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
