//! The file names that Windows treats specially. A job is checked for them on every system, so that
//! it means the same on every node.

use std::sync::LazyLock;

use regex::Regex;

/// Whether Windows opens `name` as a file of that name. It opens `nul` and `nul.txt` as a device,
/// and drops a trailing dot or space, so that `.git.` opens `.git`.
pub fn is_windows_name(name: &str) -> bool {
    static DEVICE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)^(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[1-9¹²³]) *($|\.)")
            .expect("a literal pattern")
    });
    !name.ends_with(['.', ' ']) && !DEVICE.is_match(name)
}
