//! Turns what the owner asked for into the plan that a platform would have sent.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use fleet_git::{
    CloneUrl, ObjectId, Repository, free_name, in_the_way_of,
    names::{Branch, EnvPath},
};
use fleet_secrets::Redactor;
use uuid::Uuid;

use super::{
    front_end::AGENT_EMAIL,
    repository::OwnersRepository,
    thread::{Thread, Threads, Turn},
};
use crate::{
    files,
    job::{
        AgentTask, Budget, Command, Execution, GitPlan, MAX_ENV_FILES_PER_CHECKOUT, Provider,
        VariableNames, Workspace,
        names::{AtMost, ModelId, Script},
    },
    launch::agents,
    run::{EnvFile, MAX_ENV_FILE_KIBIBYTES},
};

/// Enough for `git log` and `git blame` to be of use.
const DEPTH: u64 = 50;
const MAX_SUBJECT_CHARS: usize = 72;
const MAX_SLUG_WORDS: usize = 6;
const MAX_SLUG_BYTES: usize = 48;

/// What a platform tells its model of how the work gets back to the owner.
const HOW_TO_FINISH: &str = "Leave your changes in the working directory: they are committed for \
    you. If you cannot go on without a decision of the owner's, write the question to \
    `.ever-works/QUESTION.md`, and stop.";

/// One job, as the owner gave it.
pub struct Request {
    pub prompt: String,
    /// The repository, or any directory in it.
    pub repo: Option<PathBuf>,
    pub base: String,
    /// Those that a follow-up needs again.
    pub flags: Vec<String>,
    /// `None` makes up a name from the prompt.
    pub branch: Option<Branch>,
    pub provider: Provider,
    pub model: Option<ModelId>,
    pub skips_permissions: bool,
    pub setup: Vec<Script>,
    pub checks: Vec<Script>,
    pub env_files: Vec<PathBuf>,
    /// Whether `branch` is one that `run` has made, and is to get another commit.
    pub continues: bool,
    pub timeout: Option<Duration>,
    pub max_budget: Option<Budget>,
}

/// A job that is ready to run.
pub struct Plan {
    pub task: AgentTask,
    /// What is checked out, and the branch that the work goes to.
    pub repository: Repository,
    pub env_files: Vec<EnvFile>,
    /// The branch's name without its number, unless the owner chose the name.
    pub stem: Option<String>,
    pub commit: ObjectId,
    /// The earlier jobs on the branch, with this one's commands.
    pub thread: Thread,
    /// What the owner should know before anything runs.
    pub notes: Vec<String>,
}

impl Plan {
    /// `redactor` learns the env files, so that no secret of theirs gets into the branch's name.
    pub async fn new(
        request: &Request,
        owners: &OwnersRepository<'_>,
        threads: &Threads<'_>,
        redactor: &Redactor,
    ) -> Result<Self> {
        let (paths, env_files) = read_env_files(&request.env_files, owners, redactor)?;
        let subject = subject_of(redactor.mask_credentials(&request.prompt).as_str());
        let continued = request.branch.as_ref().filter(|_| request.continues);
        let (commit, earlier) = match continued {
            Some(branch) => thread_on(branch, owners, threads).await?,
            None => (owners.commit(&request.base).await?, Thread::default()),
        };
        let mut notes = Vec::new();
        let cwd = match (&request.repo, owners.folder_in(&commit).await) {
            (None, Ok(folder)) => folder,
            (None, Err(folder)) => {
                notes.push(format!("{folder} is not in that commit, so the job starts at the top"));
                None
            }
            (Some(_), _) => None,
        };
        let mut earlier_cwd = earlier.cwd;
        if let Some(folder) = &earlier_cwd
            && !owners.has_folder(&commit, folder).await
        {
            notes
                .push(format!("{folder} is no longer on the branch, so the job starts at the top"));
            earlier_cwd = None;
        }
        if continued.is_some() && earlier.head.is_empty() {
            notes.push(
                "this machine does not remember the branch's earlier setup and checks".into(),
            );
        }
        let or_else = |own: &[Script], earlier: Vec<String>| {
            if own.is_empty() { earlier } else { own.iter().map(Script::to_string).collect() }
        };
        let thread = Thread {
            setup: or_else(&request.setup, earlier.setup),
            checks: or_else(&request.checks, earlier.checks),
            cwd: if earlier.head.is_empty() { cwd } else { earlier_cwd },
            ..earlier
        };
        notes.extend(
            thread.cwd.iter().map(|cwd| format!("the model and the commands start in {cwd}")),
        );
        let is_partial = owners.is_partial().await;
        if is_partial {
            owners.ensure_whole(&commit).await?;
        }

        let (branch, stem, base) = match continued {
            Some(branch) => (branch.clone(), None, None),
            None => {
                let (existing, base) =
                    tokio::join!(owners.branches(), owners.name_of(&request.base));
                let (branch, stem) = new_branch(request.branch.as_ref(), &subject, &existing?)?;
                (branch, stem, base)
            }
        };
        let repository = Repository {
            id: checked("local".into())?,
            url: CloneUrl::local(&owners.git_dir, commit.as_str())
                .context("the repository's path is not UTF-8")?,
            base: base.map_or_else(|| checked(commit.to_string()), Ok)?,
            branch,
            depth: if is_partial { 1 } else { DEPTH },
            mount_dir: None,
            writable: true,
            env_files: paths,
        };
        let task = AgentTask {
            task_id: checked(task_id(request))?,
            run_id: None,
            workspace: Some(Workspace::of_one(repository.clone())?),
            workspace_path: None,
            execution: Some(execution(request, &thread)?),
            setup: commands("setup", &thread.setup, &thread)?,
            steps: AtMost::none(),
            acceptance_checks: commands("check", &thread.checks, &thread)?,
            git: Some(GitPlan::with_message(checked(subject)?)),
            mcp: None,
        };
        Ok(Self { task, repository, env_files, stem, commit, thread, notes })
    }
}

/// The tip of a branch that `run` has made, and what is remembered of it.
async fn thread_on(
    branch: &Branch,
    owners: &OwnersRepository<'_>,
    threads: &Threads<'_>,
) -> Result<(ObjectId, Thread)> {
    let tip = owners.commit(&format!("refs/heads/{branch}")).await.ok();
    let tip = tip.with_context(|| format!("--continue {branch}: there is no such branch"))?;
    ensure!(
        !owners.has_checked_out(branch).await?,
        "--continue {branch}: it is checked out; switch to another branch first"
    );
    let known = threads.of(branch);
    if let Some(thread) = known.clone()
        && owners.is_an_ancestor(&thread.head, &tip).await
    {
        return Ok((tip, thread));
    }
    // It may have been made on another machine, or been rebased.
    let (author, task) = owners.author_and_subject(&tip).await?;
    ensure!(
        author == AGENT_EMAIL,
        "--continue {branch}: `run` did not make it; to start from it, pass --base {branch}"
    );
    let turns = vec![Turn { task, summary: None, question: None }];
    Ok((tip, known.unwrap_or(Thread { turns, ..Thread::default() })))
}

/// A job for the same branch, or else with the same prompt, is another attempt at the same task. It
/// finds the work that an earlier one kept.
fn task_id(request: &Request) -> String {
    let task = request.branch.as_deref().unwrap_or(&request.prompt);
    Uuid::new_v5(&Uuid::NAMESPACE_OID, task.as_bytes()).to_string()
}

fn checked<T: TryFrom<String, Error = &'static str>>(text: String) -> Result<T> {
    T::try_from(text).map_err(Error::msg)
}

/// The step names every variable that could hold the owner's login for its CLI.
fn execution(request: &Request, thread: &Thread) -> Result<Execution> {
    ensure!(!request.prompt.trim().is_empty(), "the prompt is empty");
    let mut text = if thread.turns.is_empty() { String::new() } else { thread.so_far() };
    text += &format!("{}\n\n{HOW_TO_FINISH}\n", request.prompt);
    text.extend(
        thread.cwd.iter().map(|cwd| format!("You start in {cwd}, below the repository's top.\n")),
    );
    text.extend(thread.checks.iter().map(|check| format!("Afterwards this must pass: {check}\n")));
    let instructions = checked(text).context("the prompt")?;
    let logins = agents::of(request.provider).credential_variables().iter().map(|login| login.name);

    let mut execution = Execution::new(request.provider, instructions, request.skips_permissions);
    execution.model = request.model.clone();
    execution.cwd = thread.cwd.clone().map(checked).transpose()?;
    // The job's own limit ends it first, and keeps the work.
    execution.owners_timeout = request.timeout.map(|limit| limit + Duration::from_secs(1));
    execution.max_budget_usd = request.max_budget;
    execution.env_passthrough = VariableNames::of(logins);
    Ok(execution)
}

/// Each command's id is its flag and its number, such as `check-2`.
fn commands<const MAX: usize>(
    flag: &str,
    scripts: &[String],
    thread: &Thread,
) -> Result<AtMost<MAX, Command>> {
    let mut commands = Vec::new();
    for (script, number) in scripts.iter().zip(1..) {
        let mut command =
            Command::new(checked(format!("{flag}-{number}"))?, checked(script.clone())?);
        command.cwd = thread.cwd.clone().map(checked).transpose()?;
        commands.push(command);
    }
    Some(commands).try_into().map_err(|_| anyhow!("--{flag} may be given at most {MAX} times"))
}

fn read_env_files(
    named: &[PathBuf],
    owners: &OwnersRepository,
    redactor: &Redactor,
) -> Result<(Vec<EnvPath>, Vec<EnvFile>)> {
    ensure!(named.len() <= MAX_ENV_FILES_PER_CHECKOUT, "--env-file may be given at most 8 times");

    let mut paths: Vec<EnvPath> = Vec::new();
    let mut files = Vec::new();
    for file in named {
        let flag = || format!("--env-file {}", file.display());
        let (path, content) =
            read_env_file(file, owners.work_tree.as_deref()).with_context(flag)?;
        ensure!(
            !paths.iter().any(|taken| taken.eq_ignore_ascii_case(&path)),
            "{}: another env file goes to {path} already",
            flag()
        );

        redactor.learn_env_file(&content);
        files.push(EnvFile {
            repo_connection_id: Uuid::nil(),
            path: path.to_string(),
            content: content.into(),
            source: Some(std::path::absolute(file)?),
        });
        paths.push(path);
    }
    Ok((paths, files))
}

/// A file in the working tree goes to the same place in the checkout, and any other to its top.
fn read_env_file(file: &Path, work_tree: Option<&Path>) -> Result<(EnvPath, String)> {
    let content = files::read_verbatim(fs::File::open(file)?, MAX_ENV_FILE_KIBIBYTES)?;

    // The last name is not resolved: `.env` is often a link, and the project looks for the link.
    let file = std::path::absolute(file)?;
    let (directory, name) = file.parent().zip(file.file_name()).context("it is not a file")?;
    let directory = dunce::canonicalize(directory)?;
    let below_top = work_tree.and_then(|top| directory.strip_prefix(top).ok());

    let place = below_top.unwrap_or(Path::new("")).join(name);
    let names: Vec<_> = place.iter().map(|name| name.to_string_lossy()).collect();
    Ok((checked(names.join("/")).context("its place in the repository")?, content))
}

/// The prompt's first line, cut to the usual length of a commit's subject.
fn subject_of(prompt: &str) -> String {
    let line = prompt.trim().split(['\n', '\r']).next().unwrap_or_default();
    let subject: String =
        line.chars().filter(|c| !c.is_control()).take(MAX_SUBJECT_CHARS).collect();
    subject.trim().to_owned()
}

/// The branch that was asked for, or the first free one that is named after `subject`, with its stem.
fn new_branch(
    asked: Option<&Branch>,
    subject: &str,
    existing: &[String],
) -> Result<(Branch, Option<String>)> {
    if let Some(branch) = asked {
        if let Some(other) = in_the_way_of(branch, existing) {
            bail!("--branch {branch}: the branch {other} already exists, and is never overwritten");
        }
        return Ok((branch.clone(), None));
    }

    let words = subject.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug = words.take(MAX_SLUG_WORDS).collect::<Vec<_>>().join("-").to_ascii_lowercase();
    slug.truncate(MAX_SLUG_BYTES);
    let separator =
        if existing.iter().any(|name| name.eq_ignore_ascii_case("fleet")) { '-' } else { '/' };
    let stem = format!("fleet{separator}{}", if slug.is_empty() { "task" } else { &slug });

    Ok((checked(free_name(&stem, existing))?, Some(stem)))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("Fix the flaky test!", &["main"], "fleet/fix-the-flaky-test")]
    #[case("fix it", &["fleet/fix-it", "fleet/Fix-it-2/more"], "fleet/fix-it-3")]
    #[case("fix it", &["fleet"], "fleet-fix-it")]
    #[case("テストを直して", &[], "fleet/task")]
    #[case("../../HEAD.lock --force", &[], "fleet/head-lock-force")]
    fn a_branch_is_named_after_the_prompt(
        #[case] prompt: &str,
        #[case] existing: &[&str],
        #[case] name: &str,
    ) {
        let existing: Vec<_> = existing.iter().map(ToString::to_string).collect();
        assert_eq!(&*new_branch(None, &subject_of(prompt), &existing).unwrap().0, name);
    }

    #[rstest]
    fn a_branch_that_is_in_the_way_is_refused(
        #[values("topic/a", "TOPIC/A", "topic", "topic/a/b")] asked: &str,
    ) {
        let asked = checked(asked.into()).unwrap();
        let error = new_branch(Some(&asked), "", &["topic/a".into()]).unwrap_err();
        assert!(error.to_string().contains("topic/a already exists"));
    }
}
