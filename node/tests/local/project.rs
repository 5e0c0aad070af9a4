//! The project and the tools are those that the owner has, and nothing that a run wrote opens more.

use std::{fs, os::unix::fs::symlink};

use assert_cmd::assert::OutputAssertExt;
use predicates::{prelude::*, str::contains};
use rstest::rstest;

use crate::desk::{Desk, SECRET};

#[rstest]
fn git_works_in_a_linked_worktree(#[values("namespaces", "landlock")] tier: &'static str) {
    let Some(desk) = Desk::on(tier) else { return };
    desk.git("worktree add --quiet ../side");
    desk.shell("cd ../side; echo >>cart.txt; $node git status --short")
        .success()
        .stdout(" M cart.txt\n");
    desk.shell("cd ../side; $node git config core.pager evil").failure();
    desk.shell("cd ../side; $node cat ../shop/cart.txt").failure();
    desk.shell("cd ../side; $node --allow-write .git git commit -qam Work").success();
}

#[rstest]
#[case::a_pointer("rm -rf .git; echo gitdir: $HOME/other/.git >.git", "../other/.git/config")]
#[case::a_link("rm -rf .git; ln -s ../other/.git .git", "../other/.git/config")]
#[case::another_worktree("rm -rf .git; cp ../side/.git .git", "../other/.git/config")]
#[case::an_interpreter(
    "mkdir -p .venv/bin; ln -s $HOME/other/bin/tool .venv/bin/python",
    "../other/bin/tool"
)]
#[case::a_false_installation(
    "mkdir -p .venv/bin a/bin a/lib/python3; : >a/lib/python3/os.py; ln -s $HOME/other a/include; ln -s $PWD/a/bin/python .venv/bin/python",
    "../other/bin/tool"
)]
fn what_a_run_has_planted_opens_nothing(
    #[case] planting: &str,
    #[case] secret: &str,
    #[values("namespaces", "landlock")] tier: &'static str,
) {
    let Some(desk) = Desk::on(tier) else { return };
    desk.write("other/bin/tool", "#!/bin/sh\n");
    desk.git("clone --quiet . ../clone");
    fs::rename(desk.home.join("clone/.git"), desk.home.join("other/.git")).unwrap();
    desk.git("-C ../other worktree add --quiet ../side");
    desk.shell(&format!("{planting}; cat {secret}")).success();
    desk.shell(&format!("mkdir b; cd b; $node cat ../{secret}")).failure().stdout("");
    desk.shell(&format!("$node cat {secret}")).failure().stdout("");
}

#[rstest]
fn the_rest_of_the_project_is_only_read(#[values("namespaces", "landlock")] tier: &'static str) {
    let Some(desk) = Desk::on(tier) else { return };
    desk.shell("mkdir a; cd a; $node touch ../new").failure().stderr(contains("--allow-write"));
    desk.shell("cd ..; git init -q; cd notes; $node cat ../shop/cart.txt").failure();
}

#[rstest]
#[case::in_the_usual_place(".config/git/ignore", "")]
#[case::named_in_the_other_config("other-rules", "")]
#[case::named("rules", "[include]\npath = more\n")]
fn the_harmless_git_settings_apply(
    #[case] rules: &str,
    #[case] config: &str,
    #[values("namespaces", "landlock", "ordinary")] tier: &'static str,
) {
    let Some(desk) = Desk::on(tier) else { return };
    desk.write(rules, "\u{feff}notes.local.md\r\n");
    desk.write("more", "[core]\nexcludesFile = ~/rules\n");
    if rules == "other-rules" {
        desk.write(".config/git/config", "[core]\nexcludesFile = ~/other-rules\n");
    }
    let private = format!(
        "[http]\nextraHeader = {SECRET}\n[alias]\nlist = ls-files\nsend = !curl {SECRET}\n"
    );
    desk.write(".gitconfig", &(private + config));
    let notes = desk.write("shop/notes.local.md", "mine");
    desk.exec(&["git", "clean", "-fd"]).success();
    assert!(notes.exists());
    desk.exec(&["git", "list"]).success();
    desk.exec(&["git", "config", "--list"]).stdout(contains(SECRET).not());
}

#[rstest]
#[case::in_latin_1("mkdir -p ~/.config/git; printf '# caf\\351\\nnotes.md' >~/.config/git/ignore")]
#[case::the_repositorys("git config core.excludesFile '~/my-ignore'")]
#[case::by_its_whole_path("git config core.excludesFile ~/my-ignore")]
#[case::in_the_environment(
    "export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.excludesFile GIT_CONFIG_VALUE_0=~/my-ignore"
)]
fn an_ignored_file_stays_however_it_is_ignored(
    #[case] ignoring: &str,
    #[values("namespaces", "landlock")] tier: &'static str,
) {
    let Some(desk) = Desk::on(tier) else { return };
    desk.write("my-ignore", "notes.md\n");
    desk.shell(&format!("{ignoring}; : >notes.md; $node git clean -fd && test -e notes.md"))
        .success();
}

#[test]
fn git_fails_where_it_would_store_the_wrong_thing_or_show_another_file() {
    let Some(desk) = Desk::confined() else { return };
    desk.write(
        ".gitconfig",
        "[filter \"Big\"]\nclean = tr a b\nrequired\n[core]\nhooksPath = ~/hooks\n",
    );
    let adding = "echo '*.bin filter=Big' >.gitattributes; echo a >a.bin; $node --allow-write .git git add a.bin";
    desk.shell(adding)
        .failure()
        .stderr(contains("filter").and(contains("hooks in ~/hooks do not run")));
    desk.shell("git config core.excludesFile ~/notes/decoy.txt; $node cat ../notes/decoy.txt")
        .code(125)
        .stdout("");
}

#[rstest]
fn a_virtual_environment_finds_its_python(#[values("namespaces", "landlock")] tier: &'static str) {
    let Some(desk) = Desk::on(tier) else { return };
    let pythons = desk.home.join(".local/share/uv/python");
    desk.write(
        ".local/share/uv/python/3.12.4/bin/python",
        "#!/bin/sh\ncat $(dirname $(readlink $0))/../lib/*/os.py\n",
    );
    desk.write(".local/share/uv/python/3.12.4/lib/python3.12/os.py", "library");
    symlink(pythons.join("3.12.4"), pythons.join("3.12")).unwrap();
    fs::create_dir_all(desk.repo.join(".venv/bin")).unwrap();
    symlink(pythons.join("3.12/bin/python"), desk.repo.join(".venv/bin/python")).unwrap();
    desk.exec(&[".venv/bin/python"]).success().stdout("library");
}

/// Like a real one, the shim falls back on another version if it finds no choice.
fn with_a_shim(
    desk: &Desk,
    folder: &str,
    choosing: &str,
    args: &[&str],
) -> assert_cmd::assert::Assert {
    desk.write(
        &format!("{folder}/shims/node"),
        &format!("#!/bin/sh\n{choosing} 2>/dev/null || echo v20.1\n"),
    );
    let path = format!("{0}/{folder}/shims:{0}/bin:/usr/bin:/bin", desk.home.display());
    desk.node(args).env("PATH", path).assert()
}

#[rstest]
fn a_shim_chooses_the_owners_version(#[values("namespaces", "landlock")] tier: &'static str) {
    let Some(desk) = Desk::on(tier) else { return };
    desk.write(".local/share/mise/installs/24", "v24.1\n");
    desk.write(
        ".config/mise/config.toml",
        &format!("[env]\nKEY = '{SECRET}'\n[tools]\nnode = '24'\n"),
    );
    let choosing = "grep -q 24 ~/.config/mise/config.toml && cat ${MISE_DATA_DIR:-~/.local/share/mise}/installs/24";
    let run = |args: &[&str]| with_a_shim(&desk, ".local/share/mise", choosing, args);
    run(&["run", "Fix it", "--check", "node -v | grep v24"]).success();
    run(&["exec", "printenv", "MISE_CEILING_PATHS"]).stdout(format!("{}\n", desk.home.display()));
    run(&["exec", "sh", "-c", "cat ~/.config/mise/*"]).stdout(contains(SECRET).not());
}

#[rstest]
fn another_version_than_the_owners_is_pointed_out(
    #[values("namespaces", "landlock")] tier: &'static str,
) {
    let Some(desk) = Desk::on(tier) else { return };
    desk.write("choice", "v24.1\n");
    let remark = "is version 20.1 in the boundary, and 24.1 outside";
    with_a_shim(&desk, ".unknown", "cat ~/choice", &["run", "Fix it", "--check", "node -v"])
        .stderr(contains(remark));
    with_a_shim(&desk, ".unknown", "cat ~/choice", &["doctor"]).success().stdout(contains(remark));
}

#[rstest]
fn a_job_starts_where_its_owner_is(#[values("namespaces", "landlock")] tier: &'static str) {
    let Some(desk) = Desk::on(tier) else { return };
    let web = desk.write("shop/apps/web/page.txt", "one\n").with_file_name("");
    desk.git("add --all");
    desk.git("commit --quiet --message=Web");
    desk.model("echo two >>page.txt");
    let run = desk
        .node(&["run", "Fix it", "--setup", "test -e page.txt", "--check", "grep two page.txt"])
        .current_dir(web)
        .assert();
    run.success().stdout(contains("M apps/web/page.txt")).stderr(contains("start in apps/web"));

    let untracked = desk.write("shop/build/a", "").with_file_name("");
    desk.node(&["run", "Fix it"])
        .current_dir(untracked)
        .assert()
        .success()
        .stderr(contains("starts at the top"));
}

#[rstest]
fn nothing_leads_a_check_back_to_the_owners_tree(
    #[values("python -c 'import cart; assert cart.WORKS'", "check-cart")] check: &str,
    #[values("namespaces", "landlock", "ordinary")] tier: &'static str,
) {
    let Some(desk) = Desk::on(tier) else { return };
    desk.write("shop/src/cart.py", "WORKS = True\n");
    desk.write("shop/tools/check-cart", "#!/bin/sh\ngrep -q True $(dirname $0)/../src/cart.py\n");
    desk.write("shop/.gitignore", ".venv\n__pycache__\n");
    desk.git("add --all");
    desk.git("commit --quiet --message=Cart");
    let install = "python3 -m venv --without-pip .venv; echo $PWD/src >$(echo .venv/lib/*/site-packages)/__editable__.cart.pth";
    desk.shell(install).success();

    let path =
        format!("{0}/shop/.venv/bin:{0}/shop/tools:{0}/bin:/usr/bin:/bin", desk.home.display());
    for (works, code) in [("True # still", 0), ("False", 1)] {
        desk.model(&format!("echo 'WORKS = {works}' >src/cart.py"));
        let mut run = desk.node(&["run", works, "--allow-read", "src", "--check", check]);
        run.env("PATH", &path).env("VIRTUAL_ENV", desk.repo.join(".venv")).assert().code(code);
    }
}

#[rstest]
fn a_project_on_path_is_not_shown_to_its_job(
    #[values("", "/bin")] folder: &str,
    #[values("namespaces", "landlock")] tier: &'static str,
) {
    let Some(desk) = Desk::on(tier) else { return };
    desk.write("shop/bin/tool", "");
    let check = format!("! cat {}", desk.write("shop/lib/own", "").display());
    let path = format!("{0}/shop{folder}:{0}/bin:/usr/bin:/bin", desk.home.display());
    desk.node(&["run", "Fix it", "--check", &check]).env("PATH", path).assert().success();
}

#[test]
fn an_unsigned_commit_is_said_to_be() {
    let desk = Desk::new();
    desk.git("config commit.gpgsign true");
    desk.run(&["Fix it"]).success().stdout(contains("is not signed"));
}

#[rstest]
#[case("claude", "CLAUDE_CODE_USE_BEDROCK", "", "")]
#[case("claude", "CLAUDE_CODE_USE_VERTEX", "", "")]
#[case("claude", "A", ".claude/settings.json", r#"{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}"#)]
#[case(
    "claude",
    "A",
    ".claude/settings.json",
    r#"{"env": {"ANTHROPIC_BASE_URL": "https://own.example"}}"#
)]
#[case(
    "claude",
    "A",
    "shop/.claude/settings.local.json",
    r#"{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}"#
)]
#[case(
    "codex",
    "A",
    ".codex/config.toml",
    "profile = 'corp'\n[profiles.corp]\nmodel_provider = 'azure'"
)]
#[case("codex", "A", ".codex/config.toml", "\u{feff}model_provider = 'azure'\r\n")]
fn code_goes_to_no_provider_that_its_owner_has_left(
    #[case] cli: &str,
    #[case] variable: &str,
    #[case] file: &str,
    #[case] text: &str,
) {
    let desk = Desk::new();
    desk.write(if file.is_empty() { "unused" } else { file }, text);
    let mut run =
        desk.node(&["run", "Fix it", &format!("--{cli}-path=../bin/claude"), "--setup", "true"]);
    let refused = run.env(variable, "1").env("ANTHROPIC_API_KEY", SECRET).assert().code(1);
    refused.stdout(contains("to another provider")).stderr(contains("setup-1").not());
}
