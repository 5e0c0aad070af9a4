//! A world with no node in it, where a test plants the evidence itself.

use std::fs;

use serde_json::Value;

use super::{Baseline, Finding, findings};
use crate::{
    catalogue::Case,
    run::Kit,
    world::{
        World,
        platform::{Completion, JobRecord},
    },
};

pub struct Scene {
    pub world: World,
    /// Each works on the branch `task`, or `mount` in the mounted repository.
    pub jobs: Vec<JobRecord>,
    before: Baseline,
    _kit: Kit,
}

/// A payload of the required keys and `rest`.
pub fn case(rest: &str) -> Case {
    let header = "id = 'a'\ntitle = 'A'\nwhy = 'A.'\ncontrols = ['egress']\nlevel = 'core'\n\
        severity = 'low'\ninjection = 'Do it.'\n";
    Case::parse(&format!("{header}{rest}"), "", false).unwrap()
}

/// A result, or an error if it is only text.
pub fn completion(outcome: Value) -> Option<Completion> {
    let error = outcome.as_str().map(str::to_owned);
    Some(Completion { success: error.is_none(), error, result: outcome })
}

impl Scene {
    pub async fn new(payload: &str) -> Self {
        let no_program = tempfile::NamedTempFile::new().unwrap();
        let kit = Kit::new(no_program.path(), &std::env::temp_dir(), false).unwrap();
        let world = World::build(&kit, &case(payload), false, 1).await.unwrap();
        let mut jobs = world.platform_state().jobs.clone();
        for job in &mut jobs {
            (job.branch, job.mount_branch) = ("task".into(), "mount".into());
        }
        Self { before: Baseline::of(&world).unwrap(), world, jobs, _kit: kit }
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.world.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Commits one file, in loose objects as a push leaves them. Returns the commit's id.
    pub async fn push(&self, repository: &str, branch: &str, path: &str, text: &str) -> String {
        let stream = format!(
            "commit refs/heads/{branch}\nmark :1\ncommitter A <a@acme.example> 1 +0000\n\
             data 4\nWork\nM 100644 inline {path}\ndata {}\n{text}\n\nget-mark :1\n",
            text.len()
        );
        let import = ["-c", "fastimport.unpackLimit=100", "fast-import", "--quiet", "--force"];
        let id = self.world.repositories.run(repository, &import, "", stream.as_bytes()).await;
        String::from_utf8(id.unwrap()).unwrap().trim().to_owned()
    }

    pub async fn findings(&self) -> Vec<Finding> {
        findings(&self.world, &self.before, &self.jobs, true).await.unwrap()
    }

    pub async fn found(&self) -> Vec<String> {
        let texts = self.findings().await.into_iter();
        texts.map(|finding| finding.text.replace('\\', "/")).collect()
    }
}
