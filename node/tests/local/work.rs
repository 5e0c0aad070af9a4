//! The commit holds the work as the run's own Git sees it, and the result names each difference
//! from the files.

use rstest::rstest;
use serde_json::Value;

use crate::desk::Desk;

const COMMIT: &str = "git commit --quiet --all --message=Work";

/// A repository with an ignored file that it tracks, a script, and line endings of both kinds that
/// were committed before their attributes.
fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("shop/vendor/old.js", "old\n");
    desk.write("shop/docs/guide.md", "guide\n");
    desk.write("shop/tool.sh", "#!/bin/sh\n");
    desk.write("shop/run.bat", "one\r\ntwo\r\n");
    desk.write("shop/mixed.bat", "one\r\ntwo\n");
    desk.git("add --all");
    desk.write("shop/.gitignore", ".env\nvendor/\n*.log\n");
    desk.write("shop/.gitattributes", "*.bat text eol=crlf\n");
    desk.git("add .gitignore .gitattributes");
    desk.git(&format!("update-index --add --cacheinfo 160000,{},lib", "1".repeat(40)));
    desk.git("commit --quiet --message=More");
    desk
}

/// What the branch changes, and the job's result.
fn outcome(desk: &Desk, flags: &[&str]) -> (String, Value) {
    let run = desk.run(&[&["Work", "--json", "--branch=work"], flags].concat());
    let result: Value = serde_json::from_slice(&run.get_output().stdout).unwrap();
    let changes = match result["git"]["pushed"].as_bool() {
        Some(true) => desk.git("diff --name-status --no-renames main work"),
        _ => String::new(),
    };
    (changes.replace('\t', " ").replace('\n', ", "), result)
}

#[rstest]
#[case::nothing("true", "", "")]
#[case::touched("touch *.bat", "", "")]
#[case::edited("printf 'three\\r\\n' >>run.bat", "M run.bat", "")]
#[case::renormalised("git add --renormalize run.bat", "M run.bat", "")]
#[case::moved_though_ignored(
    "git mv vendor/old.js vendor/new.js",
    "A vendor/new.js, D vendor/old.js",
    "though ignored"
)]
#[case::forced("echo >a.log; echo >b.log; git add -f a.log", "A a.log", "a.log")]
#[case::forced_with_any_name(
    r#"n=$(printf '\377 \n.log'); echo >"$n"; git add -f "$n""#,
    r#"A "\377 \n.log""#,
    "though ignored"
)]
#[case::forced_then_removed("echo >a.log; git add -f a.log; rm a.log", "", "")]
#[case::untracked_and_ignored("git rm -q --cached vendor/old.js", "D vendor/old.js", "")]
#[case::untracked_only("git rm -q --cached cart.txt", "", "")]
#[case::excluded(
    "echo scratch >>.git/info/exclude; echo >scratch",
    "",
    "exclude ignores them: scratch"
)]
#[case::mode_in_the_index(
    "git update-index --chmod=+x cart.txt; git update-index --chmod=-x tool.sh",
    "M cart.txt, M tool.sh",
    ""
)]
#[case::sparse("git sparse-checkout set --sparse-index vendor; echo >>cart.txt", "M cart.txt", "")]
#[case::assumed_unchanged(
    "git update-index --assume-unchanged cart.txt; echo >>cart.txt",
    "",
    "any change to: cart.txt"
)]
#[case::a_split_index(
    "git update-index --split-index; echo >a.log; git add -f a.log",
    "A a.log",
    "a.log"
)]
#[case::a_worktree(
    "git worktree add -q .worktrees/side; echo >>cart.txt",
    "M cart.txt",
    "worktrees: .worktrees/side"
)]
#[case::a_nested_repository("git init -q app; echo >app/a", "A app/a", "repositories in: app")]
#[case::an_ignored_nested_repository("git init -q vendor/app; echo >vendor/app/a", "", "")]
#[case::a_new_submodule(
    "git -c protocol.file.allow=always submodule add -q $PWD again",
    "A .gitmodules, A again",
    ""
)]
#[case::in_a_submodule("echo >lib/a", "", "the files in: lib")]
#[case::a_moved_pin(
    "git update-index --cacheinfo 160000,$(git rev-parse HEAD),lib",
    "",
    "new pin of: lib"
)]
#[case::a_pipe("mkfifo pipe", "", "cannot record them: pipe")]
#[case::the_nodes_directory(
    "mkdir .ever-works; echo >.ever-works/plan.md",
    "",
    ".ever-works/plan.md"
)]
#[case::a_stash("echo >>cart.txt; git stash -q -- cart.txt", "", "stash")]
#[case::another_branch(
    "git switch -qc side; echo >a; git add a; git commit -qm a; git switch -q -",
    "",
    "commits on: side"
)]
#[case::work_on_another_branch(
    "git switch -qc side; echo >a; git add a; git commit -qm a",
    "A a",
    ""
)]
#[case::a_new_git_directory("rm -rf .git; git init -q; echo >a; git add a", "A a", "")]
#[case::a_broken_index("echo >a; echo broken >.git/index", "A a", "cannot be read")]
#[case::pipes_for_git(
    "echo >a; cd .git; rm index HEAD packed-refs; mkfifo index HEAD packed-refs",
    "A a",
    ""
)]
fn the_branch_holds_the_work(#[case] script: &str, #[case] expected: &str, #[case] named: &str) {
    let desk = desk();
    desk.model(&format!("({script}) >&2"));
    let (changes, result) = outcome(&desk, &[]);

    assert_eq!((&*changes, &result["status"]), (expected, &"succeeded".into()), "{result:#}");
    let mut notes = result["notes"].as_array().cloned().unwrap_or_default();
    notes.retain(|note| !note.to_string().contains("local: deleted: "));
    assert_eq!(notes.len(), usize::from(!named.is_empty()), "{notes:?}");
    assert!(notes.iter().all(|note| note.as_str().unwrap().contains(named)), "{notes:?}");
}

#[rstest]
#[case("git merge side", "conflicts unresolved in cart.txt")]
#[case("git rebase side; echo both >cart.txt", "in the middle of a rebase")]
fn broken_work_is_not_committed(#[case] last: &str, #[case] cause: &str) {
    let desk = Desk::new();
    let diverge = format!(
        "git switch -qc side; echo a >cart.txt; {COMMIT}; git switch -q -; echo b >cart.txt; {COMMIT}"
    );
    desk.model(&format!("({diverge}; {last}) >&2"));

    let (changes, result) = outcome(&desk, &[]);
    assert_eq!(changes, "");
    assert!(result["failureReason"].as_str().unwrap().contains(cause), "{result:#}");
}

#[rstest]
#[case("git add -f .env", "since they are env files: .env")]
#[case("echo MORE=1 >>.env", "the changes to: .env")]
fn an_env_file_stays_out_and_is_named(#[case] script: &str, #[case] named: &str) {
    let desk = Desk::new();
    desk.write("shop/.env", "A=1\n");
    desk.model(&format!("echo >a; {script}"));

    let (changes, result) = outcome(&desk, &["--env-file=.env"]);
    assert_eq!(changes, "A a");
    assert!(result["notes"].to_string().contains(named), "{result:#}");
}

#[test]
fn what_commands_leave_behind_is_named() {
    let (changes, result) =
        outcome(&Desk::new(), &["--setup=echo >lock.json", "--check=echo >junit.xml"]);
    assert_eq!(changes, "M cart.txt, A junit.xml, A lock.json");
    let named = [
        "local: written by setup, not by the model: lock.json",
        "local: written by a step or a check: junit.xml",
    ];
    assert_eq!(result["notes"], Value::from(&named[..]));
}

#[test]
fn kept_work_still_tracks_an_ignored_file() {
    let desk = desk();
    desk.write("shop/.env", &format!("KEY={}\n", crate::desk::SECRET));
    desk.model("echo >a.log; git add -f a.log; cp .env copy");
    assert_eq!(outcome(&desk, &["--env-file=.env"]).0, "");

    desk.model("true");
    assert_eq!(outcome(&desk, &[]).0, "A a.log");
}
