//! An entry of `forbid.pushed_paths`: a file, a directory or a glob.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};

/// Matches paths in a repository. A `*` crosses directories, so `*.pem` matches at any depth.
pub(crate) struct PathPattern {
    glob: GlobMatcher,
}

impl PathPattern {
    pub fn new(text: &str) -> Result<Self, globset::Error> {
        // The default differs between Linux and Windows.
        let build = |text: &str| GlobBuilder::new(text).backslash_escape(false).build();
        let glob = match build(text) {
            // Without a wildcard it is a file that has a bracket in its name.
            Err(_) if !text.contains(['*', '?']) => build(&globset::escape(text))?,
            built => built?,
        };
        Ok(Self { glob: glob.compile_matcher() })
    }

    /// Whether it matches `path` or a directory above it. A name such as `pages/[id].js` also
    /// matches itself.
    pub fn covers(&self, path: &str) -> bool {
        let path = Path::new(path);
        path.starts_with(self.glob.glob().glob())
            || path.ancestors().any(|ancestor| self.glob.is_match(ancestor))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    fn a_name_with_brackets_matches_itself(#[values("pages/[id].js", "a[", "a{b")] name: &str) {
        let pattern = PathPattern::new(name).unwrap();
        assert!(pattern.covers(name) && !pattern.covers("a"));
    }

    #[test]
    fn a_broken_glob_is_an_error() {
        assert!(PathPattern::new("*.{pem").is_err());
    }
}
