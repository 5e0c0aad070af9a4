//! The passwords in the owner's network settings, which no rule about names applies to.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;

/// The password of each URL in the setting `name`, decoded and as written. A proxy's address may
/// leave out the scheme.
pub fn url_passwords(name: &str, value: &str) -> Vec<String> {
    // The second form is a password with a slash that nobody escaped. A port comes before a path.
    static USERINFO: LazyLock<Regex> =
        pattern!(r"://[^/:@ ]*:(?:([^/ ]+)@|([0-9]*[^0-9/@ :\],;][^@ ,]*)@)");

    let scheme = if name.to_ascii_lowercase().ends_with("proxy") { "://" } else { "" };
    let value = format!("{scheme}{value}");
    let written = USERINFO.captures_iter(&value).map(|found| found.extract::<1>().1[0]);
    written.flat_map(|it| [percent_decode_str(it).decode_utf8_lossy().into(), it.into()]).collect()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("PIP_INDEX_URL", "https://me:p%40ss@index.example/", &["p@ss", "p%40ss"])]
    #[case("https_proxy", "me:a/b@proxy.example:8080", &["a/b", "a/b"])]
    #[case("PIP_INDEX_URL", "https://index.example:8443/@scope", &[])]
    #[case("NOTE", "me:later@home", &[])]
    fn only_a_urls_password_is_found(
        #[case] name: &str,
        #[case] value: &str,
        #[case] expected: &[&str],
    ) {
        assert_eq!(url_passwords(name, value), expected);
    }
}
