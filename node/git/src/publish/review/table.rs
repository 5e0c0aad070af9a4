//! Which paths act on whoever next uses a branch. `sensitive.json` has the data.

use std::str::FromStr;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::Deserialize;

use crate::{Error, Result, SensitiveKind};

/// One row. The first that matches a path decides.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    pub kind: SensitiveKind,
    /// Completes "This file …".
    pub reason: String,
    acts: Option<bool>,
    /// In code, digits can spell anything, so a change of numbers alone acts too.
    #[serde(default)]
    pub(super) is_code: bool,
    /// Globs for a file, or for a folder and all in it, at any depth and in any letter case.
    paths: Vec<String>,
}

pub struct Table {
    rules: Vec<Rule>,
    globs: GlobSet,
    rule_of_glob: Vec<usize>,
}

/// As `--sensitive` takes it: `KIND=GLOB`.
impl FromStr for Rule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (kind, glob) = text.split_once('=').ok_or(Error::InvalidRule("must be KIND=GLOB"))?;
        let kind = kind
            .parse()
            .map_err(|_| Error::InvalidRule("the kind is ci, editor, agent or dependencies"))?;
        let glob = glob.trim_start_matches("./").trim_matches('/');
        if glob.is_empty() {
            return Err(Error::InvalidRule("the glob is empty"));
        }
        GlobBuilder::new(glob).build()?;
        Ok(Self {
            kind,
            reason: "is on the owner's list".into(),
            acts: Some(true),
            is_code: false,
            paths: vec![glob.into()],
        })
    }
}

impl Rule {
    /// Whether a change to such a file acts, whatever it is. For dependencies, one of version numbers
    /// does only in code, and the content of the other files decides.
    pub fn acts(&self) -> bool {
        self.acts.unwrap_or(self.kind != SensitiveKind::Dependencies)
    }
}

impl Table {
    pub fn with(owners_rules: &[Rule]) -> Result<Self> {
        let mut rules = owners_rules.to_vec();
        let built_in = serde_json::from_str::<Vec<Rule>>(include_str!("sensitive.json"));
        rules.extend(built_in.expect("a literal table"));

        let (mut globs, mut rule_of_glob) = (GlobSetBuilder::new(), Vec::new());
        for (index, rule) in rules.iter().enumerate() {
            for path in &rule.paths {
                // In lower case, most globs are plain names, which need no regular expression.
                let path = format!("**/{}", path.to_lowercase());
                globs.add(GlobBuilder::new(&path).literal_separator(true).build()?);
                rule_of_glob.push(index);
            }
        }
        Ok(Self { rules, globs: globs.build()?, rule_of_glob })
    }

    pub fn rule_for(&self, path: &str) -> Option<&Rule> {
        let path = path.to_lowercase();
        let ends = path.match_indices('/').map(|(index, _)| index).chain([path.len()]);
        let first = ends.flat_map(|end| self.globs.matches(&path[..end])).min()?;
        self.rules.get(*self.rule_of_glob.get(first)?)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(".github/workflows/a.yml", "ci")]
    #[case("dev-requirements.txt", "dependencies")]
    #[case("compose.override.yaml", "dependencies")]
    #[case("buildSrc/src/main/kotlin/A.kt", "dependencies")]
    #[case("ios/fastlane/Fastfile", "ci")]
    #[case(".mise/config.toml", "editor")]
    #[case(".qwen/settings.json", "agent")]
    #[case(".github/ISSUE_TEMPLATE/bug.md", "ci")]
    #[case(".github/copilot-instructions.md", "agent")]
    #[case("web/Package.JSON", "dependencies")]
    #[case("a/.cargo/config.toml", "dependencies")]
    #[case("makefile", "dependencies")]
    #[case("Shop.code-workspace", "editor")]
    #[case(".devcontainer/a/b", "editor")]
    #[case(".cursor/mcp.json", "agent")]
    #[case("deploy/keys/a.sh", "ci")]
    #[case("src/config.toml", "")]
    #[case("src/package.json.rs", "")]
    #[case("docs/github/workflows.md", "")]
    fn a_path_has_the_kind_of_its_first_rule(#[case] path: &str, #[case] kind: &str) {
        let table = Table::with(&["CI=./deploy/keys/".parse().unwrap()]).unwrap();
        assert_eq!(
            table.rule_for(path).map(|rule| rule.kind.to_string()).unwrap_or_default(),
            kind
        );
    }
}
