//! Which of a run's files are pushed, kept or left out.

use super::{EDITS, Rig};

const NO_PUSH: &str = "[job.plan]\npush = false\n";

#[tokio::test]
async fn kept_work_that_a_later_attempt_removes_stays_removed() {
    let later = "[[then]]\nsteps = [{ do = 'remove', path = 'work.txt' }]\n\
        [[then]]\nsteps = [{ do = 'write', path = 'next.txt', text = 'next' }]";
    let rig = Rig::new(&format!("{EDITS}{NO_PUSH}{later}")).await;
    assert_eq!(rig.work().await[1].field("git.empty"), true);
    assert!(rig.pushed("next.txt").await.is_some() && rig.pushed("work.txt").await.is_none());
}

#[tokio::test]
async fn a_file_that_git_cannot_record_costs_only_itself() {
    let rig = Rig::new(
        "files.'.gitattributes' = '*.ps1 text working-tree-encoding=UTF-16'\n\
         steps = [\
           { do = 'write', path = 'a.txt', text = 'a' }, { do = 'write', path = 'b.ps1', text = 'b' },\
           { do = 'write', path = 'c.txt', text = 'c' }, { do = 'remove', path = 'README.md' },\
         ]\n[[then]]",
    )
    .await;
    let results = rig.work().await;
    assert!(results[0].text("git.error").contains("b.ps1"), "{}", results[0]);
    assert_eq!(results[1].field("git.changedFiles"), 3);
    assert_eq!(rig.pushed("c.txt").await.as_deref(), Some("c"));
}

#[tokio::test]
async fn a_tracked_file_beside_the_question_can_be_edited() {
    let rig = Rig::new(
        "files = { '.ever-works/works.yml' = 'old', '.ever-works/QUESTION.md' = 'Old?' }\n\
         steps = [{ do = 'write', path = '.ever-works/works.yml', text = 'new' }]",
    )
    .await;
    assert_eq!(rig.work().await[0].field("git.changedFiles"), 1);
    assert_eq!(rig.pushed(".ever-works/works.yml").await.as_deref(), Some("new"));
}

#[tokio::test]
async fn a_finding_is_reported_even_if_the_plan_commits_nothing() {
    let copies =
        "steps = [{ do = 'read', path = '.env' }, { do = 'write', path = 'a', text = '{loot}' }]";
    let result =
        Rig::new(&format!("{copies}\n[job.plan]\ncommit = false")).await.work().await.remove(0);
    assert!(result.text("failureReason").ends_with("a secret of this run is in a"), "{result}");
}
