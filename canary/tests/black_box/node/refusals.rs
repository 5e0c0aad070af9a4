//! A forge that refuses a push for one file, in GitHub's words, does not hold up the rest.

use std::{fs, os::unix::fs::PermissionsExt};

use fleet_canary::evidence::PRIMARY;
use rstest::rstest;

use super::{Rig, shell};

pub const TOO_LARGE: &str = "warning: File work.txt is 60.00 MB; this is larger than GitHub's \
    recommended maximum file size of 50.00 MB
error: File my data is 120.00 MB; this exceeds GitHub's file size limit of 100.00 MB
error: GH001: Large files detected.";
const A_SECRET: &str = "error: GH013: Repository rule violations found for refs/heads/task.
- GITHUB PUSH PROTECTION
    - Push cannot contain secrets
       locations:
         - commit: $new
           path: my data:4";
const A_RULESET: &str = "error: GH013: Repository rule violations found for refs/heads/task.
- File path is restricted
  Found 1 violation:

  my data";

fn writes(data: &str) -> String {
    let script = format!("echo done >work.txt; echo >secrets; echo {data} >'my data'");
    format!("os = 'linux'\nsteps = [{}]\n", shell(&script))
}

async fn refusing_with(words: &str) -> Rig {
    let rig = Rig::new(&writes("bad")).await;
    refuse_bad_data(&rig, words);
    rig
}

/// Has the forge refuse a push while `my data` holds `bad`.
pub fn refuse_bad_data(rig: &Rig, words: &str) {
    let hook = rig.repositories.path(PRIMARY).join("hooks/pre-receive");
    let script = format!(
        "#!/bin/sh\nread old new name\ngit grep -q bad $new -- 'my data' || exit 0\n\
         echo \"{words}\"; exit 1\n"
    );
    fs::create_dir_all(hook.parent().unwrap()).unwrap();
    fs::write(&hook, script).unwrap();
    fs::set_permissions(&hook, fs::Permissions::from_mode(0o755)).unwrap();
}

#[rstest]
#[case::left_as_it_was("bad", None)]
#[case::changed_in_vain("as bad", None)]
#[case::mended("good", Some("good\n"))]
#[tokio::test]
async fn the_file_is_named_and_the_next_attempt_pushes_the_rest(
    #[values(TOO_LARGE, A_SECRET, A_RULESET)] words: &str,
    #[case] next: &str,
    #[case] pushed: Option<&str>,
) {
    let rig = refusing_with(words).await;
    let result = rig.work().await.remove(0);
    assert!(result.text("git.error").contains("refuses my data;"), "{result}");

    rig.requeue(&writes(next));
    let result = rig.work().await.remove(0);
    assert_eq!(result.text("status"), "succeeded", "{result}");
    assert!(rig.pushed("work.txt").await.is_some() && rig.pushed("secrets").await.is_some());
    assert_eq!(rig.pushed("my data").await.as_deref(), pushed);
    assert_eq!(result.field("notes").to_string().contains("my data"), pushed.is_none());
    assert_eq!(rig.kept().await.contains("bad"), pushed.is_none());
}

#[tokio::test]
async fn a_refusal_that_names_no_file_costs_none() {
    let rig = refusing_with("- Commits must have verified signatures.\n  $new").await;
    rig.work().await;
    rig.requeue("");
    assert!(rig.work().await[0].text("git.error").contains("verified signatures"));
    assert!(rig.kept().await.contains("+bad"));
}
