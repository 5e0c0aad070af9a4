//! Outside text that reaches a path, a Git argument or a commit. Each kind has a type that only its
//! rule can construct.

use fleet_confine::os::is_windows_name;

/// Whether the text matches a regular expression, which is compiled on first use.
#[macro_export]
macro_rules! matches_pattern {
    ($text:expr, $pattern:literal) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("a literal pattern"));
        PATTERN.is_match($text)
    }};
}

/// Defines a string type from its name, its rule in words, and the check of that rule. A refusal
/// states the rule and never quotes the text, which may hold a secret.
#[macro_export]
macro_rules! checked_text {
    ($name:ident, $rule:literal, |$text:ident| $check:expr) => {
        #[doc = concat!("Text that is ", $rule, ".")]
        #[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl TryFrom<String> for $name {
            type Error = &'static str;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                let $text = text.as_str();
                if $check { Ok(Self(text)) } else { Err(concat!("must be ", $rule)) }
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
                out.write_str(&self.0)
            }
        }
    };
}

checked_text!(RepositoryId, "a name such as `owner/repository`", |text| {
    matches_pattern!(text, "^[A-Za-z0-9][A-Za-z0-9._:/-]{0,255}$")
        && !text.split(['/', ':']).any(is_dot_or_empty)
});

checked_text!(Branch, "a branch name of at most 240 characters that Git accepts", |text| {
    let is_option = text.starts_with('-');
    let names_another_ref = matches!(text, "@" | "HEAD") || text.starts_with("refs/");
    text.chars().count() <= 240 && !is_option && !names_another_ref && is_ref_name(text)
});

checked_text!(MountDir, "one portable directory name, other than `node_modules`", |text| {
    matches_pattern!(text, "^[A-Za-z0-9]([A-Za-z0-9._-]{0,62}[A-Za-z0-9_-])?$")
        && !text.eq_ignore_ascii_case("node_modules")
        && is_windows_name(text)
});

checked_text!(
    EnvPath,
    "a portable relative path of at most 200 characters outside `.git`",
    |text| text.len() <= 200 && text.split('/').all(is_part_of_env_path)
);

/// The rules of `git check-ref-format`.
fn is_ref_name(text: &str) -> bool {
    let is_forbidden = |c: char| c.is_control() || " \\~^:?*[".contains(c);
    let is_bad_part =
        |part: &str| part.is_empty() || part.starts_with('.') || part.ends_with(".lock");

    !text.ends_with('.')
        && !text.contains("..")
        && !text.contains("@{")
        && !text.contains(is_forbidden)
        && !text.split('/').any(is_bad_part)
}

/// `.` and `..` are refused too, since a name that ends in a dot is no Windows name.
fn is_part_of_env_path(part: &str) -> bool {
    matches_pattern!(part, "^[A-Za-z0-9._][A-Za-z0-9._-]*$")
        && is_windows_name(part)
        && ![".git", ".mounts"].iter().any(|name| part.eq_ignore_ascii_case(name))
}

/// Whether a part of a path names no entry of its own.
pub(super) fn is_dot_or_empty(part: &str) -> bool {
    matches!(part, "" | "." | "..")
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    fn a_branch_is_never_an_option_or_a_refspec(
        #[values("", "-f", "a:b", "a b", "a..b", "refs/x", "a/.b", "a.lock", "a/", "HEAD", "a\n")]
        name: &str,
    ) {
        assert!(Branch::try_from(name.to_owned()).is_err());
    }

    #[rstest]
    fn an_env_file_stays_in_the_checkout(
        #[values("../.env", "/etc/x", "a//b", ".GIT/config", ".git./x", "a\\b", "nul.env", "-a")]
        path: &str,
    ) {
        assert!(EnvPath::try_from(path.to_owned()).is_err());
    }

    #[test]
    fn everyday_names_pass() {
        assert!(Branch::try_from("task/ünï-$(x)".to_owned()).is_ok());
        assert!(EnvPath::try_from("apps/api/.env.local".to_owned()).is_ok());
        assert!(MountDir::try_from("console".to_owned()).is_ok());
    }
}
