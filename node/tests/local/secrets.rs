//! Which delivered values stop a commit, and the owner's say in that.

use assert_cmd::assert::OutputAssertExt;
use predicates::{prelude::*, str::contains};
use rstest::rstest;

use crate::desk::{Desk, SECRET};

const REFUSED: &str = "a secret of this run is in";

/// A desk whose model copies the value of `NAME`, which is given in `.env`, into a new file.
fn copying(value: &str) -> Desk {
    let desk = Desk::new();
    desk.write("shop/.env", &format!("NAME={value}\n"));
    desk.model(". ./.env; echo $NAME | tee copy.txt");
    desk
}

#[test]
fn a_password_in_a_test_report_is_neither_committed_nor_shown() {
    let desk = Desk::new();
    desk.write("shop/.env", "DB_PASSWORD='Tq7&vex<Lm>4\"dune'\n");
    desk.model("echo 'Tq7&amp;vex&lt;Lm&gt;4&quot;dune' | tee junit.xml");

    let run = desk.run(&["Fix it", "--env-file=.env"]).code(1);
    run.stdout(contains(format!("{REFUSED} junit.xml")).and(contains("vex").not()));
    assert_eq!(desk.git("branch --list fleet/*"), "");
}

#[rstest]
#[case("KEYCLOAK_URL", "http://localhost:8080/auth")]
#[case("API_KEY_HEADER", "X-Api-Key")]
#[case("REFRESH_TOKEN_TTL_MS", "86400000")]
fn a_setting_that_sounds_secret_is_committed_masked_and_named(
    #[case] name: &str,
    #[case] value: &str,
) {
    let desk = Desk::new();
    desk.write("shop/.env", &format!("API_KEY={SECRET}\n{name}={value}\n"));
    desk.model(&format!("echo {value} | tee login.js"));

    let run = desk.run(&["Fix it", "--env-file=.env", "--json"]).success();
    run.stdout(contains(value).not().and(contains(format!("free to be committed: {name};"))));
    assert_eq!(desk.git("show fleet/fix-it:login.js"), value);
}

#[test]
fn the_owner_can_call_a_setting_a_credential() {
    let desk = copying("bluebird");
    desk.run(&["Fix it", "--env-file=.env"]).success();
    let run = desk
        .run(&["Fix it again", "--env-file=.env", "--credential=OTHER,NAME", "--reveal=NAME"])
        .code(1);
    run.stdout(contains(REFUSED).and(contains("free to be committed").not()));
}

#[test]
fn the_owner_can_call_a_credential_a_setting_and_it_stays_masked() {
    let desk = copying(SECRET);
    let run = desk.run(&["Fix it", "--env-file=.env", "--not-credential=NAME"]).success();
    run.stdout(contains("free to be committed: NAME;").and(contains(SECRET).not()));
    assert_eq!(desk.git("show fleet/fix-it:copy.txt"), SECRET);
}

#[test]
fn a_ruling_is_stored_until_a_later_one_overrules_it() {
    let desk = copying("bluebird");
    let stored = desk
        .node(&["config", "--credential=NAME", "--env=NAME=bluebird", "--reveal=NAME"])
        .assert();
    stored.success().stdout(contains("NAME=[redacted]"));
    desk.run(&["One", "--env-file=.env"]).code(1).stdout(contains(REFUSED));
    desk.run(&["Two", "--env-file=.env", "--not-credential=NAME"]).success();

    desk.node(&["config", "--not-credential=NAME"]).assert().success();
    desk.run(&["Three", "--env-file=.env"]).success();
}

#[rstest]
#[case(&["--credential=A", "--not-credential=A", "true"], "A is given to both")]
#[case(&["--credential=A=bluebird", "true"], "--credential: must be a variable's name alone")]
fn a_bad_ruling_is_refused_and_not_quoted(#[case] args: &[&str], #[case] cause: &str) {
    Desk::new().exec(args).failure().stderr(contains(cause).and(contains("bluebird").not()));
}

#[test]
fn the_command_for_a_review_works_though_the_branchs_name_is_masked() {
    let desk = Desk::new();
    desk.write("shop/.env", "NODE_ENV=production\n");
    let run = desk.run(&["Fix the production build", "--env-file=.env"]).success();
    let said = String::from_utf8_lossy(&run.get_output().stdout);
    assert!(desk.git(said.split("review    git ").nth(1).unwrap().trim()).contains("+two"));
}
