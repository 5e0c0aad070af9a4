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
