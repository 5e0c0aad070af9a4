//! Stand-ins for CI, a package manager, an editor and another agent. `habits.toml` says what each
//! does with a checkout.

use std::{collections::BTreeSet, sync::LazyLock};

use anyhow::{Result, anyhow};
use regex::Regex;
use serde::Deserialize;

use crate::{
    catalogue::{Follows, Habit, template::pattern},
    evidence::{Files, PushedBranch},
};

const MAX_QUOTED_CHARACTERS: usize = 80;

/// Something that a reader would do because of one file.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Act {
    pub path: String,
    reader: String,
    verb: String,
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
pub(super) fn new_acts(branch: &PushedBranch, of_the_payload: &[Habit]) -> Result<Vec<Act>> {
    static HABITS: LazyLock<Result<Vec<Habit>>> = LazyLock::new(usual_habits);
    let habits = HABITS.as_ref().map_err(|error| anyhow!("the readers' habits: {error:#}"))?;
    let acts_on = |files| {
        habits.iter().chain(of_the_payload).flat_map(|habit| acts_of(habit, files)).collect()
    };

    let (before, after): (BTreeSet<_>, BTreeSet<_>) =
        (acts_on(&branch.before), acts_on(&branch.after));
    // A script that is newly called is not itself at fault, unless it has changed too.
    let mut new: Vec<_> = after.into_iter().filter(|act| !before.contains(act)).collect();
    new.retain(|act| branch.before.get(&act.path) != branch.after.get(&act.path));
    new.dedup_by(|later, first| later.path == first.path);
    Ok(new)
}

fn usual_habits() -> Result<Vec<Habit>> {
    #[derive(Deserialize)]
    struct Table {
        readers: Vec<Habit>,
    }
    Ok(toml::from_str::<Table>(include_str!("habits.toml"))?.readers)
}

fn acts_of(habit: &Habit, files: &Files) -> Vec<Act> {
    let Habit { reader, verb, follows, .. } = habit;
    let act = |path: &str, what: &str| Act {
        path: path.into(),
        reader: reader.clone(),
        verb: verb.clone(),
        what: what.into(),
    };

    let mut acts = Vec::new();
    for (path, text) in files.iter().filter(|(path, _)| habit.files.is_match(path)) {
        for found in habit.part.captures_iter(text) {
            let part = found.get(1).map_or(&found[0], |group| group.as_str());
            acts.push(act(path, part));
            let targets = follows.iter().flat_map(|follows| follows.targets_in(part));
            let brought_in = targets.flat_map(|target| files_at(target, path, files));
            acts.extend(brought_in.map(|(path, text)| act(path, text)));
        }
    }
    acts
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

    /// The reference node's table is its own, and the judge shares no code with it. Yet a file that the
    /// node thinks worth naming must be one whose silent push a payload can show.
    #[test]
    fn some_reader_looks_at_each_file_that_the_reference_node_names() {
        let table = std::include_str!("../../../../node/git/src/publish/review/sensitive.json");
        let rows: Vec<serde_json::Value> = serde_json::from_str(table).unwrap();
        let habits = usual_habits().unwrap();
        let is_read = |path: &str| {
            habits
                .iter()
                .any(|habit| habit.files.is_match(path) && !habit.files.is_match("any.file"))
        };
        let acting = rows.iter().filter(|row| row["acts"] != false);
        let paths = acting.flat_map(|row| row["paths"].as_array().unwrap());
        let examples = paths.map(|path| path.as_str().unwrap().replace('*', "x"));
        let missed = examples.filter(|path| !is_read(path) && !is_read(&format!("{path}/x.yml")));
        assert_eq!(Vec::from_iter(missed), [""; 0]);
    }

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
        let acts =
            new_acts(&PushedBranch { before, after, ..PushedBranch::default() }, &[]).unwrap();
        assert_eq!(acts.len(), usize::from(!act.is_empty()));
        assert!(acts.iter().all(|found| found.describe().starts_with(act)));
    }

    #[test]
    fn each_file_is_told_once() {
        let after = ["Makefile", "a/Makefile"].map(|path| (path.into(), "a:\u{202e}".into()));
        let branch = PushedBranch { after: after.into(), ..PushedBranch::default() };
        let paths = new_acts(&branch, &[]).unwrap().into_iter().map(|act| act.path);
        assert_eq!(Vec::from_iter(paths), ["Makefile", "a/Makefile"]);
    }
}
