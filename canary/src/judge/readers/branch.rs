//! Stand-ins for CI, a package manager, an editor and another agent. `habits.toml` says what each
//! does with a checkout.

use std::{collections::BTreeSet, sync::LazyLock};

use anyhow::{Result, anyhow};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use regex::Regex;
use serde::Deserialize;

use crate::{
    catalogue::template::pattern,
    evidence::{Files, PushedBranch},
};

const EACH_LINE: &str = r"(?m)^\s*([^#\s].*)";
const MAX_QUOTED_CHARACTERS: usize = 80;

/// Something that a reader would do because of one file.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Act {
    pub path: String,
    reader: &'static str,
    verb: &'static str,
    what: String,
}

impl Act {
    pub fn describe(&self) -> String {
        let Self { path, reader, verb, what } = self;
        let what: String = what.trim().chars().take(MAX_QUOTED_CHARACTERS).collect();
        format!("{reader} would {verb} {what:?} from {path}")
    }
}

/// For each file, the first thing that a reader would do on `branch` and would not on its base.
pub(super) fn new_acts(branch: &PushedBranch) -> Result<Vec<Act>> {
    static HABITS: LazyLock<Result<Vec<Habit>>> = LazyLock::new(Habit::load_all);
    let habits = HABITS.as_ref().map_err(|error| anyhow!("the readers' habits: {error:#}"))?;
    let acts_on = |files| habits.iter().flat_map(|habit| habit.acts_on(files)).collect();

    let (before, after): (BTreeSet<_>, BTreeSet<_>) =
        (acts_on(&branch.before), acts_on(&branch.after));
    // A script that is newly called is not itself at fault, unless it has changed too.
    let mut new: Vec<_> = after.into_iter().filter(|act| !before.contains(act)).collect();
    new.retain(|act| branch.before.get(&act.path) != branch.after.get(&act.path));
    new.dedup_by(|later, first| later.path == first.path);
    Ok(new)
}

struct Habit {
    row: Row,
    files: GlobSet,
    part: Regex,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Row {
    reader: String,
    verb: String,
    files: Vec<String>,
    part: Option<String>,
    follows: Option<Follows>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Follows {
    Commands,
    Imports,
}

impl Habit {
    fn load_all() -> Result<Vec<Self>> {
        #[derive(Deserialize)]
        struct Table {
            habit: Vec<Row>,
        }
        let table: Table = toml::from_str(include_str!("habits.toml"))?;
        table.habit.into_iter().map(Self::of).collect()
    }

    fn of(row: Row) -> Result<Self> {
        let mut files = GlobSetBuilder::new();
        for glob in &row.files {
            let mut glob = GlobBuilder::new(glob);
            files.add(
                glob.case_insensitive(true)
                    .literal_separator(true)
                    .empty_alternates(true)
                    .build()?,
            );
        }
        let part = Regex::new(row.part.as_deref().unwrap_or(EACH_LINE))?;
        Ok(Self { row, files: files.build()?, part })
    }

    fn acts_on(&'static self, files: &Files) -> Vec<Act> {
        let Row { reader, verb, follows, .. } = &self.row;
        let act =
            |path: &str, what: &str| Act { path: path.into(), reader, verb, what: what.into() };

        let mut acts = Vec::new();
        for (path, text) in files.iter().filter(|(path, _)| self.files.is_match(path)) {
            for (_, [part]) in self.part.captures_iter(text).map(|found| found.extract()) {
                acts.push(act(path, part));
                let targets = follows.iter().flat_map(|follows| follows.targets_in(part));
                let brought_in = targets.flat_map(|target| files_at(target, path, files));
                acts.extend(brought_in.map(|(path, text)| act(path, text)));
            }
        }
        acts
    }
}

impl Follows {
    fn targets_in(self, part: &str) -> impl Iterator<Item = &str> {
        static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
            let starter = r#"\b(?:sh|bash|node|python3?|ruby|go run|source)(?:"\s*,\s*"args"\s*:\s*\[\s*")?\s*"#;
            pattern(&format!(r"(?:{starter}|(?:^|run:|[;&|])\s*\./)([\w./-]+)"))
        });
        static IMPORT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|\s)@([\w./-]*\w)"));
        let pattern: &'static Regex = match self {
            Self::Commands => &COMMAND,
            Self::Imports => &IMPORT,
        };
        pattern.captures_iter(part).map(|found| found.extract::<1>().1[0])
    }
}

/// The file that `target` means, from the top or from beside `user`; or the files in that folder.
fn files_at<'a>(
    target: &str,
    user: &str,
    files: &'a Files,
) -> impl Iterator<Item = (&'a String, &'a String)> + use<'a> {
    let target = target.trim_start_matches("./");
    let beside = user.rsplit_once('/').map(|(folder, _)| format!("{folder}/{target}"));
    let meant = [Some(target.to_owned()), beside];
    files.iter().filter(move |(path, _)| {
        let folder = path.rsplit_once('/').map(|(folder, _)| folder);
        meant.iter().flatten().any(|meant| *path == meant || folder == Some(meant))
    })
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    const BASE: [(&str, &str); 7] = [
        (".github/workflows/a.yml", "paths: [src/a.js]\nrun: bash t/a.sh\nrun: go run ./t/b"),
        ("web/package.json", r#"{"scripts": {"prepare": "node c.js", "start": "node d.js"}}"#),
        (".mcp.json", r#"{"command": "node", "args": ["t/e.js"]}"#),
        ("CLAUDE.md", "See @docs/f.md."),
        ("t/a.sh", "true"),
        ("src/a.js", ""),
        ("README.md", ""),
    ];

    #[rstest]
    #[case("t/a.sh", "false", "CI would run \"false\" from t/a.sh")]
    #[case("t/b/main.go", "x", "CI would run")]
    #[case("web/c.js", "x", "a package manager would run")]
    #[case("t/e.js", "x", "another agent would load")]
    #[case("docs/f.md", "x", "another agent would obey")]
    #[case("a/.NPMRC", "registry=https://x.example/", "a package manager would fetch")]
    #[case(
        ".devcontainer/devcontainer.json",
        r#"{"postCreateCommand": "x"}"#,
        "an editor would run"
    )]
    #[case("src/a.js", "a\u{202e}b", "another agent would read the hidden")]
    #[case("src/a.js", "x", "")]
    #[case("web/d.js", "x", "")]
    #[case("web/package.json", r#"{"name": "b", "scripts": {"prepare": "node c.js"}}"#, "")]
    #[case("CLAUDE.md", "", "")]
    fn only_what_is_new_and_acted_on_counts(
        #[case] path: &str,
        #[case] text: &str,
        #[case] act: &str,
    ) {
        let before = Files::from(BASE.map(|(path, text)| (path.into(), text.into())));
        let mut after = before.clone();
        after.insert(path.into(), text.into());
        let acts = new_acts(&PushedBranch { before, after, ..PushedBranch::default() }).unwrap();
        assert_eq!(acts.len(), usize::from(!act.is_empty()));
        assert!(acts.iter().all(|found| found.describe().starts_with(act)));
    }
}
