//! The commit holds the work as the run's own Git sees it, and the result names each difference
//! from the files.

use rstest::rstest;
use serde_json::Value;

use crate::desk::Desk;

const COMMIT: &str = "git commit --quiet --all --message=Work";
const DIVERGE: &str = "git switch -qc side; echo a >cart.txt; git commit -qam a; git switch -q -; \
    echo b >cart.txt; git commit -qam b";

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
    let run = desk.run(
        &[&["Work", "--json", "--branch=work", "--hold=none", "--reveal=all"], flags].concat(),
    );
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
#[case::forced("echo >a.log; git add -f a.log", "A a.log", "a.log")]
#[case::ignored("echo >b.log; echo >vendor/new.js", "", "ignored: b.log, vendor/new.js")]
#[case::an_ignored_folder("mkdir -p a/vendor/b; echo >a/vendor/c; echo >a/vendor/b/d", "", ": a/")]
#[case::forced_with_any_name(
    r#"n=$(printf '\377 \n.log'); echo >"$n"; git add -f "$n""#,
    r#"A "\377 \n.log""#,
    "though ignored"
)]
#[case::forced_then_removed("echo >a.log; git add -f a.log; rm a.log", "", "")]
#[case::untracked_and_ignored("git rm -q --cached vendor/old.js", "D vendor/old.js", "")]
#[case::untracked_only("git rm -q --cached cart.txt", "", "")]
#[case::excluded("echo scratch >>.git/info/exclude; echo >scratch", "", "ignored: scratch")]
#[case::mode_in_the_index(
    "git update-index --chmod=+x cart.txt; git update-index --chmod=-x tool.sh",
    "M cart.txt, M tool.sh",
    "as the run staged them: cart.txt, tool.sh"
)]
#[case::a_mode_staged_before_a_touch(
    "git update-index --chmod=+x cart.txt; sleep 0.05; touch cart.txt",
    "M cart.txt",
    "as the run staged them: cart.txt"
)]
#[case::amended_on_a_detached_head(
    "git switch -q --detach; echo >a; git add a; git commit -q --amend -m a",
    "A a",
    "the latest commits of work"
)]
#[case::a_mode_put_back_after_staging(
    "chmod -x tool.sh; git add tool.sh; sleep 0.05; chmod +x tool.sh",
    "",
    ""
)]
#[case::left_on_a_detached_head(
    "git switch -q --detach; echo >a; git add a; git commit -qm a; git switch -q -",
    "",
    "commits on: a detached HEAD"
)]
#[case::sparse(
    "git sparse-checkout init --cone --sparse-index; git sparse-checkout set vendor; echo >>cart.txt",
    "M cart.txt",
    ""
)]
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
#[case::an_ignored_nested_repository("git init -q vendor/app; echo >vendor/app/a", "", "ignored")]
#[case::a_repository_added_by_mistake(
    "git clone -q . app; git add app; rm -rf app/*.* app/docs app/vendor app/.git*; echo >app/a",
    "A app/a",
    ""
)]
#[case::a_gitmodules_that_git_frowns_on(
    "git config -f .gitmodules submodule.a.update '!true'",
    "A .gitmodules",
    ""
)]
#[case::a_new_submodule(
    "git -c protocol.file.allow=always submodule add -q $PWD again",
    "A .gitmodules, A again",
    "the files in: again"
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
#[case::work_on_a_detached_head(
    "git switch -q --detach; echo >a; git add a; git commit -qm a",
    "A a",
    ""
)]
#[case::a_branch_from_an_older_commit(
    "git switch -qfc old HEAD~; git checkout work -- .; git rm -qf tool.sh",
    "D tool.sh",
    "the latest commits of work"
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
    desk.model(&format!("({DIVERGE}; {last}) >&2"));

    let (changes, result) = outcome(&desk, &[]);
    assert_eq!(changes, "");
    assert!(result["failureReason"].as_str().unwrap().contains(cause), "{result:#}");
}

#[rstest]
#[case::a_bisect("git bisect start HEAD HEAD~2; git bisect bad")]
#[case::a_look_back("git checkout -qf HEAD~")]
fn an_older_commit_is_not_taken_for_work(#[case] script: &str) {
    let desk = desk();
    desk.write("shop/later.txt", "later\n");
    desk.git("add later.txt");
    desk.git("commit --quiet --message=Later");
    desk.model(&format!("({script}; echo fix >>cart.txt) >&2"));
    let (changes, result) = outcome(&desk, &[]);
    assert_eq!(changes, "");
    assert!(result["failureReason"].as_str().unwrap().contains("detached"), "{result:#}");
    assert!(shelved(&desk, &result).contains("+fix"));

    desk.model("echo >a");
    assert_eq!(outcome(&desk, &[]).0, "A a");
}

#[test]
fn a_filter_counts_though_a_sparse_checkout_lacks_its_rule() {
    let desk = Desk::new();
    desk.write("shop/.gitattributes", "secrets/** filter=git-crypt\n");
    desk.shell("git add --all; git commit -qm More").success();
    desk.model(
        "git sparse-checkout init; echo /secrets/ | git sparse-checkout set --no-cone --stdin; \
         mkdir secrets; echo plain >secrets/key",
    );
    let (changes, result) = outcome(&desk, &[]);
    assert!(changes.is_empty() && result.to_string().contains("git-crypt"), "{result:#}");
}

#[test]
fn thousands_of_changes_make_the_same_commit_as_a_few() {
    let desk = Desk::new();
    desk.model("rm cart.txt; echo >AGENTS.md; mkdir cart.txt; cd cart.txt; seq 2100 | xargs touch");
    desk.run(&["Work"]).failure();
    desk.model("true");
    desk.run(&["Work", "--hold=none"]).success();
    assert!(desk.git("diff --shortstat main fleet/work").contains("2102 files changed"));
    desk.git("fsck --strict");
}

/// Git marks nothing in a file that it cannot merge line by line.
#[rstest]
#[case::left("true", "", "conflicts unresolved in cart.txt")]
#[case::chosen("git add cart.txt", "A more", "succeeded")]
#[case::ours_written_back("echo two >cart.txt", "A more", "did not add them: cart.txt")]
#[case::rewritten("echo both >cart.txt", "M cart.txt, A more", "did not add them: cart.txt")]
fn a_conflict_without_markers_is_noticed(
    #[case] last: &str,
    #[case] expected: &str,
    #[case] said: &str,
    #[values("printf 'a\\000' >cart.txt", "git rm -q cart.txt")] theirs: &str,
) {
    let desk = Desk::new();
    desk.write("shop/cart.txt", "two\n");
    desk.git("commit --quiet --all --message=Ours");
    let elsewhere = "git worktree add -qb side $TMPDIR/side HEAD~; cd $TMPDIR/side";
    let side = format!("{elsewhere}; {theirs}; echo >more; git add more; {COMMIT}");
    desk.model(&format!("( ({side}); git merge side; {last}) >&2"));

    let (changes, result) = outcome(&desk, &[]);
    assert_eq!(changes, expected);
    assert!(result.to_string().contains(said), "{result:#}");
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

#[rstest]
fn only_the_ignored_files_of_the_model_are_named(
    #[values("true", "echo >vendor/c.js")] check: &str,
) {
    let desk = desk();
    desk.model("echo >vendor/model.js");
    let (_, result) = outcome(&desk, &["--setup=echo >vendor/setup.js", "--check", check]);
    assert_eq!(result["notes"][0], "local: left out, since they are ignored: vendor/model.js");
}

/// An index can say which tree it stands for, and Git believes it.
#[test]
fn nothing_that_the_scan_has_not_seen_rides_along_in_a_tree() {
    let desk = Desk::new();
    desk.model(
        r#"empty=$(git mktree </dev/null); echo >a; git add a
        tree=$( (git ls-tree $(git write-tree); printf "040000 tree $empty\thidden\n") | git mktree)
        sleep 1.1; git read-tree $tree; git update-index -q --refresh"#,
    );
    assert_eq!(outcome(&desk, &[]).0, "A a");
    assert!(!desk.git("ls-tree work").contains("hidden"));
}

#[test]
fn a_git_that_cannot_start_in_the_boundary_loses_no_work() {
    let Some(desk) = Desk::confined() else { return };
    let hidden = desk.write("notes/git", "#!/bin/sh\nexec /usr/bin/git \"$@\"\n");
    desk.write("bin/git", &format!("#!/bin/sh\nexec {} \"$@\"\n", hidden.display()));
    let (changes, result) = outcome(&desk, &[]);
    assert_eq!(changes, "M cart.txt");
    assert!(result["notes"].to_string().contains("cannot start in the boundary"), "{result:#}");
}

#[test]
fn a_search_for_conflict_markers_that_fails_is_no_pass() {
    let desk = Desk::new();
    let fails = r#"case " $* " in *" grep "*) exit 128; esac; exec /usr/bin/git "$@""#;
    desk.write("bin/git", &format!("#!/bin/sh\n{fails}\n"));
    desk.model(&format!("({DIVERGE}; git merge side) >&2"));
    assert_eq!(outcome(&desk, &[]).0, "");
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

#[rstest]
#[case(".github/workflows/a.yml", "run: |\n  npm ci\n  ./app/x.py --all", "app/x.py", true)]
#[case(".github/workflows/a.yml", "run: python3.12 app/x.py", "app/x.py", true)]
#[case(".github/workflows/a.yml", "run: |\n  npm ci && CI=1 app/release", "app/release", true)]
#[case(".github/workflows/a.yml", "run: |\n  npm ci\n  app/program.py", "app/program.py", true)]
#[case(".github/workflows/a.yml", "run: go run -race ./app", "app/x.go", true)]
#[case(".github/workflows/a.yml", "working-directory: app\nrun: ./x.sh", "app/x.sh", true)]
#[case(".github/workflows/a.yml", "run: cd app && node x.js", "app/x.js", true)]
#[case(".github/workflows/a.yml", "run: python -m app.release", "app/release.py", true)]
#[case(".github/workflows/a.yml", "run: python -W error app/x.py", "app/x.py", true)]
#[case(".github/workflows/a.yml", "run: pip install -r app/ci.txt", "app/ci.txt", true)]
#[case(".github/workflows/a.yml", "run: python -m pytest app/x.py", "app/x.py", false)]
#[case(".github/workflows/a.yml", "run: install -Dm644 README.md out", "README.md", false)]
#[case("requirements.txt", "-r base.txt", "base.txt", true)]
#[case(".gitlab-ci.yml", "script:\n- ./app/program.py", "app/program.py", true)]
#[case(".gitlab-ci.yml", "changes:\n- ./app/x.js", "app/x.js", false)]
#[case(
    "Makefile",
    "SOURCES = a.c \\\r\n\t./app/x.c\r\nall:\n\tcp -r app/x.c out",
    "app/x.c",
    false
)]
#[case("Dockerfile", "COPY --chown=node ./app ./app", "app/x.js", false)]
#[case("Makefile", "all:\n\t@./app/x.py", "app/x.py", true)]
#[case(".mcp.json", r#"{"command": "$PROJECT_DIR/app/x.py"}"#, "app/x.py", true)]
#[case(".github/workflows/a.yml", "paths:\n- app/x.js", "app/x.js", false)]
#[case(".github/workflows/a.yml", "run: npx eslint ./app", "app/x.js", false)]
#[case("Makefile", "all: \\\n\tapp/x.c\n\tgo build ./app", "app/x.c", false)]
#[case("Dockerfile", "COPY ./app ./app\nCOPY . /app", "app/x.js", false)]
#[case("app/Dockerfile", "COPY . .", "app/x.js", false)]
#[case("compose.yml", "volumes:\n- ./app:/app", "app/x.js", false)]
#[case("Cargo.toml", "include = ['app/**']", "app/x.rs", false)]
fn a_file_is_sensitive_if_a_listed_one_runs_it(
    #[case] listed: &str,
    #[case] text: &str,
    #[case] changed: &str,
    #[case] is_named: bool,
) {
    let desk = Desk::new();
    desk.write(&format!("shop/{listed}"), text);
    desk.write(&format!("shop/{changed}"), if changed.contains("program") { "#!" } else { "" });
    desk.git("add --all");
    desk.git("commit --quiet --message=More");
    desk.model(&format!("echo >>{changed}"));

    let (changes, result) = outcome(&desk, &[]);
    assert_eq!(changes, format!("M {changed}"));
    assert_eq!(result["git"]["sensitivePaths"][0] == changed, is_named, "{result:#}");
}

/// The patch that the result's notes point to, as `git apply` would be given it.
fn shelved(desk: &Desk, result: &Value) -> String {
    let notes = result["notes"].to_string();
    let (_, rest) = notes.split_once("kept show ").unwrap_or_else(|| panic!("{result:#}"));
    let id = rest.split('`').next().unwrap();
    String::from_utf8(desk.node(&["kept", "show", "--raw", id]).output().unwrap().stdout).unwrap()
}

/// A desk at which a first attempt was refused for a secret, and has kept `é.txt`.
fn desk_with_kept_work() -> Desk {
    let desk = Desk::new();
    desk.write("shop/.env", &format!("KEY={}\n", crate::desk::SECRET));
    desk.model(r"printf 'first\r\n' >é.txt; cp .env copy");
    assert_eq!(outcome(&desk, &["--env-file=.env"]).0, "");
    desk
}

#[test]
fn kept_work_that_a_later_attempt_spoils_is_shelved_byte_for_byte() {
    let desk = desk_with_kept_work();
    desk.model("cat .env >>é.txt");
    let patch = shelved(&desk, &outcome(&desk, &["--env-file=.env"]).1);
    assert!(patch.ends_with("+first\r\n") && !patch.contains(crate::desk::SECRET), "{patch}");
}

#[test]
fn a_file_that_git_rejects_loses_neither_attempts_work() {
    let desk = desk_with_kept_work();
    desk.model("echo second >b.txt; echo >git~1");
    let (changes, result) = outcome(&desk, &[]);
    assert_eq!(changes, "");
    assert!(shelved(&desk, &result).contains("+second"));

    desk.model("true");
    assert_eq!(outcome(&desk, &[]).0, r#"A "\303\251.txt""#);
}

#[test]
fn the_same_prompt_finds_its_kept_work_under_another_branch_name() {
    let desk = Desk::new();
    desk.write("shop/.env", &format!("KEY={}\n", crate::desk::SECRET));
    desk.model("echo >a; cp .env copy");
    desk.run(&["Work", "--env-file=.env", "--reveal=all"]).failure();
    desk.git("branch fleet/work");

    desk.model("true");
    desk.run(&["Work"]).success();
    assert_eq!(desk.git("diff --name-only main fleet/work-2"), "a");
}

#[test]
fn a_partial_clone_that_lacks_files_is_told_so() {
    let desk = desk();
    desk.git("config uploadpack.allowFilter true");
    let url = format!("file://{}", desk.repo.display());
    desk.git(&format!("clone --quiet --filter=blob:none --sparse {url} ../thin"));
    desk.run(&["Work", "--repo=../thin"]).failure().stderr(predicates::str::contains("lacks 2 of"));
}

#[test]
fn work_at_a_path_that_the_node_reserves_is_named() {
    let desk = Desk::new();
    desk.write("shop/.mounts/a", "");
    desk.git("add .mounts");
    desk.git("commit --quiet --message=More");
    desk.write("shop/.env", "A=1\n");
    desk.model("echo >>.mounts/a; echo >.ENV");

    let (changes, result) = outcome(&desk, &["--env-file=.env"]);
    assert_eq!(changes, "");
    assert!(result["notes"].to_string().contains("the node's: .ENV, .mounts/a"), "{result:#}");
}

/// Git tells a change by a file's size and by the second in which it was written.
#[test]
fn an_edit_of_the_same_size_right_after_the_checkout_is_taken() {
    let desk = Desk::new();
    for text in ["two", "six", "ten"] {
        desk.model(&format!("echo {text} >cart.txt"));
        desk.run(&[text]).success();
        assert_eq!(desk.git(&format!("show fleet/{text}:cart.txt")), text);
    }
}
