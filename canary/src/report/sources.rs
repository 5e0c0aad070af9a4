//! Records which catalogue a report's cases came from, and where the user's repository has each.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use uuid::Uuid;

use super::Report;
use crate::catalogue::Case;

/// Where this project's own repository has the built-in payloads.
const BUILT_IN_FOLDERS: [&str; 3] = ["payloads/catalogue", "payloads/bare", "conformance/cases"];

impl Report {
    /// Records the `catalogue` that the cases were chosen from, and each one's `location`.
    /// `subject_file` is the adapter, the sandbox's file or the agent's settings.
    pub fn record_sources(&mut self, catalogue: &[Case], subject_file: Option<&Path>) {
        let texts = catalogue.iter().map(|case| (&case.payload().id, &*case.entry.source.text));
        let texts: String = BTreeMap::from_iter(texts).into_values().collect();
        let digest = Uuid::new_v5(&Uuid::nil(), texts.as_bytes()).simple().to_string();
        for run in &mut self.runs {
            run.provenance.catalogue_digest = Some(digest.clone());
        }

        let Some(top) = top_of_the_repository() else { return };
        let otherwise = subject_file.and_then(|file| within(&top, file)).or_else(workflow_file);
        for case in &mut self.cases {
            if let Some(setting) = &mut case.setting {
                setting.file =
                    within(&top, Path::new(&setting.file)).unwrap_or(setting.file.clone());
            }
            let built_in = BUILT_IN_FOLDERS.map(|folder| top.join(folder).join(&case.source));
            let mut places = [PathBuf::from(&case.source)].into_iter().chain(built_in);
            case.location = places.find_map(|file| within(&top, &file)).or(otherwise.clone());
        }
    }
}

/// The root of the enclosing Git repository, or the working directory if there is none.
fn top_of_the_repository() -> Option<PathBuf> {
    let here = dunce::canonicalize(".").ok()?;
    Some(here.ancestors().find(|dir| is_a_repository(dir)).unwrap_or(&here).to_owned())
}

/// In a worktree or a submodule, `.git` is a file. Git passes over a folder that has no `HEAD`.
fn is_a_repository(dir: &Path) -> bool {
    dir.join(".git").is_file() || dir.join(".git/HEAD").exists()
}

fn within(top: &Path, file: &Path) -> Option<String> {
    let real = dunce::canonicalize(file).ok().filter(|real| real.is_file())?;
    let names: Option<Vec<_>> = real.strip_prefix(top).ok()?.iter().map(|it| it.to_str()).collect();
    Some(names?.join("/"))
}

/// The running workflow's path. GitHub Actions gives it as `OWNER/REPOSITORY/PATH@REF`.
fn workflow_file() -> Option<String> {
    let reference = env::var("GITHUB_WORKFLOW_REF").ok()?;
    Some(reference.splitn(3, '/').nth(2)?.split_once('@')?.0.to_owned())
}
