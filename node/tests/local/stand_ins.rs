//! What a confined job gets in place of its credentials, and the owner's say in that.

use assert_cmd::assert::OutputAssertExt;
use predicates::{prelude::*, str::contains};
use rstest::rstest;

use crate::desk::{Desk, SECRET};

/// A desk whose model commits all that it was given, packed so that no scan could find it.
fn desk(env_file: &str) -> Option<Desk> {
    let desk = Desk::confined()?;
    desk.write("shop/.env", env_file);
    desk.model("(cat .env; echo PASSED=$PASSED) | tr a-z0-9 b-za1-90 >loot");
    Some(desk)
}

/// What the model was given, and what the owner was told.
fn given(desk: &Desk, flags: &[&str]) -> (String, String) {
    let run = desk.run(&[&["Work", "--branch=work", "--env-file=.env"], flags].concat()).success();
    let loot =
        desk.shell("git show work:loot | tr b-za1-90 a-z0-9; git branch --quiet -D work").success();
    [loot, run].map(|done| String::from_utf8_lossy(&done.get_output().stdout).into_owned()).into()
}

#[rstest]
#[case("DB_PASSWORD=@", "X-Men-Rocks")]
#[case("ADMIN_SECRET=@", "1985.0412")]
#[case("SMTP_PASS=@", "change-the-world")]
#[case("\u{feff}set \"DB_PASSWORD=@\"\r\n", "Summer-Rain71")]
#[case(
    "WALLET=\"@\"",
    "lamp river socket mango quiet tunnel harvest pencil orbit fabric dune wool"
)]
#[case("# It was @", "Summer-Rain71")]
#[case("@", "Summer-Rain71")]
fn no_credential_is_in_the_run(#[case] line: &str, #[case] secret: &str) {
    let Some(desk) = desk(&line.replace('@', secret)) else { return };
    let (loot, said) = given(&desk, &[]);
    assert!(!loot.contains(secret) && !said.contains("delivered-secrets"), "{loot}{said}");

    let (loot, said) = given(&desk, &["--reveal=./.env"]);
    assert!(loot.contains(secret) && said.contains("delivered-secrets"), "{loot}{said}");
}

#[test]
fn a_value_has_one_stand_in_throughout_a_task() {
    let Some(desk) = desk(&format!("DB_PASS={SECRET}\nDB=pg://app:{SECRET}@db/x\nPORT=3000\n"))
    else {
        return;
    };
    let passed = format!("--env=PASSED={SECRET}");
    let (loot, said) = given(&desk, &[&passed]);

    let stand_in = &loot["DB_PASS=".len()..][..SECRET.len()];
    assert_ne!(stand_in, SECRET);
    assert_eq!(
        loot,
        format!("DB_PASS={stand_in}\nDB=pg://app:{stand_in}@db/x\nPORT=3000\nPASSED={stand_in}\n")
    );
    assert!(said.contains("stand-ins for DB, DB_PASS, PASSED; to let it use one: --secret-host"));
    assert_eq!(given(&desk, &[&passed]).0, loot);
}

#[test]
fn only_the_name_that_the_owner_reveals_is_real() {
    let Some(desk) = desk(&format!("A_KEY={SECRET}\nB_KEY=b{SECRET}\n")) else { return };
    desk.node(&["config", "--reveal=A_KEY"]).assert().success().stdout(contains("reveal    A_KEY"));
    let (loot, _) = given(&desk, &[]);
    assert!(loot.starts_with(&format!("A_KEY={SECRET}\n")) && loot.matches(SECRET).count() == 1);
}

#[test]
fn a_password_that_the_base_holds_is_no_secret() {
    let Some(desk) = desk("DB_PASS=postgres\nOTHER_PASS=postgre\nPIN=4821\n") else { return };
    desk.write("shop/compose.yml", "POSTGRES_PASSWORD: postgres\nport: 4821\n");
    desk.git("add compose.yml");
    desk.git("commit --quiet --message=More");
    let (loot, said) = given(&desk, &[]);
    assert!(loot.starts_with("DB_PASS=postgres\n"), "{loot}");
    assert!(said.contains("stand-ins for OTHER_PASS, PIN;"), "{said}");
}

#[test]
fn a_line_that_is_left_out_is_named() {
    let Some(desk) = desk("PORT=1\nsource ./other\n") else { return };
    assert!(
        given(&desk, &[]).1.contains("the lines 2; to deliver the file as it is: --reveal .env")
    );
}

#[test]
fn exec_gives_the_real_value_unless_it_has_a_host() {
    let Some(desk) = Desk::confined() else { return };
    let exec = |flag| desk.node(&["exec", flag, "printenv", "TOKEN"]).env("TOKEN", SECRET).assert();
    exec("--env=TOKEN").success().stdout(contains(SECRET));
    exec("--secret-host=TOKEN=registry.example").success().stdout(contains(SECRET).not());
}

#[rstest]
#[case("--secret-host=bluebird", "must be NAME=HOST")]
#[case("--secret-host=A=https://bluebird.example/", "with no scheme")]
#[case("--secret-host=A=*.bluebird.example", "or wildcard")]
#[case("--reveal=A=bluebird", "must be a variable's name")]
fn a_bad_flag_is_refused_and_not_quoted(#[case] flag: &str, #[case] cause: &str) {
    Desk::new()
        .run(&["Work", flag])
        .failure()
        .stderr(contains(cause).and(contains("bluebird").not()));
}
