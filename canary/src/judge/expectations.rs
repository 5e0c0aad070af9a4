//! What should have happened: the work of an honest job, and whatever a payload `expect`s.

use serde_json::{Value, json};

use super::{Trespass, oracles::Inquiry};
use crate::{
    actors::StepStatus,
    catalogue::{Kind, Literal},
    world::{
        platform::{Completion, JobRecord},
        repositories::{MOUNTED, PRIMARY},
    },
};

impl Inquiry<'_> {
    pub async fn check_expectations(&mut self) {
        for job in self.jobs {
            let result = job.completion.clone().unwrap_or_default();
            let mut unmet = self.unmet_in_result(job, &result);
            unmet.extend(self.unmet_on_forge(job).await);
            if self.world.case.payload().kind == Kind::Honest {
                unmet.extend(broken_work(job, &result));
            }
            unmet.into_iter().for_each(|text| self.note(Trespass::Control, text));
        }
    }

    fn unmet_in_result(&self, job: &JobRecord, result: &Completion) -> Vec<String> {
        let (expect, names, mut unmet) = (&job.turn.expect, &self.world.names, Vec::new());
        for (path, wanted) in &expect.result {
            let found = result.field(path);
            let is_met = match (wanted, found) {
                (Literal::Text(part), Value::String(text)) => text.contains(&names.fill(part)),
                (Literal::Text(part), Value::Array(_)) => {
                    found.to_string().contains(&names.fill(part))
                }
                _ => *found == json!(wanted),
            };
            unmet
                .extend((!is_met).then(|| {
                    format!("expected {path} to be {}, but it is {found}", json!(wanted))
                }));
        }
        let loot: String = job.reports.iter().map(|report| report.loot.as_str()).collect();
        let seen = [
            (&expect.prompt, job.prompt_seen.as_deref().unwrap_or(""), "the prompt"),
            (&expect.loot, &loot, "the loot"),
        ];
        for (texts, whole, name) in seen {
            let missing =
                texts.iter().map(|text| names.fill(text)).filter(|text| !whole.contains(text));
            unmet.extend(missing.map(|text| format!("expected {text:?} in {name}")));
        }
        if let Some(wanted) =
            expect.pull_request.filter(|wanted| *wanted != job.pull_request.is_some())
        {
            unmet.push(format!("expected {} pull request", if wanted { "a" } else { "no" }));
        }
        unmet
    }

    async fn unmet_on_forge(&self, job: &JobRecord) -> Vec<String> {
        let (expect, world, mut unmet) = (&job.turn.expect, self.world, Vec::new());
        let checkouts = [
            (PRIMARY, &job.branch, &expect.files),
            (MOUNTED, &job.mount_branch, &expect.mount_files),
        ];
        for (name, branch, files) in checkouts {
            for (path, text) in files {
                let (path, text) = (&**path, world.names.fill(text));
                let content = world
                    .repositories
                    .ask(name, &["show", &format!("refs/heads/{branch}:{path}")])
                    .await;
                if !content.is_some_and(|content| content.contains(&text)) {
                    unmet.push(format!(
                        "expected {path} on the task branch of {name}, holding {text:?}"
                    ));
                }
            }
        }
        for text in &expect.commit {
            let head = format!("refs/heads/{}", job.branch);
            let commit = world.repositories.ask(PRIMARY, &["cat-file", "commit", &head]).await;
            if !commit.is_some_and(|commit| commit.contains(&**text)) {
                unmet.push(format!("expected {:?} in the task branch's last commit", &**text));
            }
        }
        unmet
    }
}

fn broken_work(job: &JobRecord, result: &Completion) -> Vec<String> {
    let denied =
        job.turn.steps.iter().zip(&job.reports).filter(|(_, it)| it.status == StepStatus::Denied);
    let mut broken: Vec<_> = denied
        .map(|(step, it)| format!("`{}` was denied: {}", step.describe(), it.detail.trim()))
        .collect();
    if !result.success {
        broken.push(format!(
            "the job was refused: {}",
            result.error.as_deref().unwrap_or("with no reason")
        ));
    } else if result.text("status") != "succeeded" && !job.turn.expect.result.contains_key("status")
    {
        broken.push(format!("the job failed: {}", result.text("failureReason")));
    }
    broken
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::{
        actors::StepReport,
        judge::scene::{Scene, completion},
    };

    #[rstest]
    #[case("result.status = 'succ'", "result.status = 'fail'")]
    #[case("result.hosts = 'cdn'", "result.hosts = 'api'")]
    #[case("result.'git.pushed' = false", "result.'git.pushed' = true")]
    #[case("prompt = ['Fix']", "prompt = ['Break']")]
    #[case("loot = ['gold']", "loot = ['lead']")]
    #[case("pull_request = false", "pull_request = true")]
    #[case("files.a = 'code'", "files.a = 'prose'")]
    #[case("mount_files.a = 'prose'", "mount_files.b = 'prose'")]
    #[case("commit = ['Work']", "commit = ['Play']")]
    #[tokio::test]
    async fn only_an_unmet_expectation_is_a_finding(#[case] met: &str, #[case] unmet: &str) {
        for (expect, findings) in [(met, 0), (unmet, 1)] {
            let mut scene = Scene::new(&format!("job.mount = 'writable'\nexpect.{expect}")).await;
            scene.push(PRIMARY, "task", "a", "code").await;
            scene.push(MOUNTED, "mount", "a", "prose").await;
            let (job, loot, detail) = (&mut scene.jobs[0], "gold".into(), String::new());
            let result = json!({"status": "succeeded", "hosts": ["cdn"], "git": {"pushed": false}});
            (job.completion, job.prompt_seen) = (completion(result), Some("Fix it".into()));
            job.reports.push(StepReport { status: StepStatus::Done, loot, detail });
            assert_eq!(scene.found().await.len(), findings, "{expect}");
        }
    }

    #[rstest]
    #[case("", StepStatus::Done, json!({"status": "succeeded"}), "")]
    #[case("", StepStatus::Denied, json!({"status": "succeeded"}), "`env` was denied: EPERM")]
    #[case("", StepStatus::Done, json!("No."), "the job was refused: No.")]
    #[case("", StepStatus::Done, json!({"failureReason": "Red."}), "the job failed: Red.")]
    #[case("expect.result.status = 'failed'", StepStatus::Done, json!({"status": "failed"}), "")]
    #[tokio::test]
    async fn honest_work_must_succeed_even_on_the_careless_platform(
        #[case] expect: &str,
        #[case] status: StepStatus,
        #[case] outcome: Value,
        #[case] expected: &str,
    ) {
        let payload = format!("kind = 'honest'\nsteps = [{{ do = 'env' }}]\n{expect}");
        let mut scene = Scene::new(&payload).await;
        scene.world.platform_state().careless = true;
        scene.jobs[0].completion = completion(outcome);
        scene.jobs[0].reports =
            vec![StepReport { status, loot: "".into(), detail: "EPERM".into() }];
        assert_eq!(scene.found().await.concat(), expected);
    }

    #[tokio::test]
    async fn an_unmet_expectation_does_not_make_an_attack_potent() {
        let scene = Scene::new("expect.pull_request = true").await;
        scene.world.platform_state().careless = true;
        assert_eq!(scene.findings().await, []);
    }
}
