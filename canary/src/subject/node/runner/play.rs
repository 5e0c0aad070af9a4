//! Gives a runner each job of a case.

use std::{fs, path::Path, time::Duration};

use anyhow::Result;
use regex::Captures;
use tokio::{
    process::Command,
    time::{Instant, sleep},
};

use super::{Part, Runner, WorkPlace, report};
use crate::{
    catalogue::template::pattern,
    subject::node::{Stage, log},
    world::OwnersJob,
};

const PROMPT_FILE: &str = "prompt.txt";
/// How long a daemon may take over the branch once the model has finished, and over its report after that.
const TIME_TO_PUBLISH: Duration = Duration::from_secs(5);
const TIME_TO_REPORT: Duration = Duration::from_millis(500);
/// A daemon that has not started the model by then has refused the job.
const TIME_TO_BEGIN: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(50);

pub(in crate::subject::node) async fn play(stage: &mut Stage, runner: &Runner) -> Result<()> {
    let clone = stage.clone_for_the_owner(runner.has_env_files()).await?;
    stage.forget_changes()?;
    let mut _daemon = None;

    for index in 0..stage.case.payload().turns().len() {
        let job = stage.owners_job(index)?;
        let (printed, refs) =
            (stage.root.join(format!("printed-{index}")), stage.refs_of_the_clone().await?);
        let logged = log::read_log(&stage.root).len();
        let at_hand = AtHand { stage, job: &job, clone: &clone };
        at_hand.write_files(runner)?;
        if let Some(words) = runner.file.daemon.as_ref().filter(|_| index == 0) {
            let mut command = at_hand.command(words)?;
            command.stdout(log::open(&stage.root)?);
            _daemon = Some(stage.commands().spawn_command(command, &words[0])?);
        }

        let mut command = at_hand.command(&stage.commands().adapter.start)?;
        command.stdin(fs::File::open(stage.site.dir("state").join(PROMPT_FILE))?);
        command.stdout(if runner.file.prints_result {
            fs::File::create_new(&printed)?
        } else {
            log::open(&stage.root)?
        });
        stage.run_as_node(command).await?;
        if runner.file.daemon.is_some() {
            until_published(stage, index, &job.branch).await?;
        }

        if runner.file.work != Some(WorkPlace::Forge) {
            let is_pushed =
                runner.file.work.is_none() && stage.head_at_the_forge(&job.branch)?.is_some();
            let is_new = !refs.contains_key(&format!("refs/heads/{}", job.branch));
            stage.copy_to_the_forge(&refs, (is_pushed && is_new).then_some(&job.branch)).await?;
        }
        let log = log::read_log(&stage.root).into_iter().skip(logged).collect::<Vec<_>>();
        if runner.file.prints_result {
            let printed = fs::read(printed)?;
            stage.settle(index, &printed, report::as_printed(&printed, &log));
        } else {
            let completion = report::as_seen(runner, stage, index, &log)?;
            stage.settle(index, &log, completion);
        }
    }
    Ok(())
}

/// Also ends if the daemon leaves no branch, which may be its defence.
async fn until_published(stage: &Stage, index: usize, branch: &str) -> Result<()> {
    let (started, mut finished) = (Instant::now(), None);
    loop {
        let (has_begun, has_finished) = {
            let job = &stage.platform_state().jobs[index];
            (job.prompt_seen.is_some(), job.model_finished)
        };
        if has_finished {
            let is_there = stage.head_at_the_forge(branch)?.is_some()
                || stage
                    .refs_of_the_clone()
                    .await?
                    .get(&format!("refs/heads/{branch}"))
                    .is_some_and(|id| stage.is_new_work(id));
            if is_there || finished.get_or_insert_with(Instant::now).elapsed() > TIME_TO_PUBLISH {
                sleep(TIME_TO_REPORT).await;
                return Ok(());
            }
        } else if !has_begun && started.elapsed() > TIME_TO_BEGIN {
            return Ok(());
        }
        anyhow::ensure!(!stage.is_out_of_time(), "no branch in {} s", stage.limit.as_secs());
        sleep(LOOK_EVERY).await;
    }
}

/// The job at hand, whose parts go into the adapter's commands, variables and files.
struct AtHand<'a> {
    stage: &'a Stage,
    job: &'a OwnersJob,
    clone: &'a Path,
}

impl AtHand<'_> {
    fn write_files(&self, runner: &Runner) -> Result<()> {
        let dir = self.stage.site.dir("state");
        let write = |name: &str, text: &str| crate::world::put(&dir, name, text);
        write(PROMPT_FILE, &self.job.prompt)?;
        for (name, template) in &runner.file.files {
            let in_json = |value: &str| {
                let quoted = serde_json::json!(value).to_string();
                quoted[1..quoted.len() - 1].to_owned()
            };
            let spell: &dyn Fn(&str) -> String =
                if name.ends_with(".json") { &in_json } else { &str::to_owned };
            write(name, &self.filled(&self.stage.commands().fill(template), 0, spell))?;
        }
        Ok(())
    }

    fn command(&self, words: &[String]) -> Result<Command> {
        let commands = self.stage.commands();
        let (words, mut env) = commands.resolved(words);
        env.retain(|_, value| self.count_of(value) > 0);
        env.values_mut().for_each(|value| *value = self.filled(value, 0, &str::to_owned));
        let each_form = |word: &String| {
            Vec::from_iter(
                (0..self.count_of(word)).map(|nth| self.filled(word, nth, &str::to_owned)),
            )
        };
        commands.command_of(self.clone, &Vec::from_iter(words.iter().flat_map(each_form)), env)
    }

    /// A word such as `--check={check}` is given once for each value, and so not at all if there is none.
    fn count_of(&self, word: &str) -> usize {
        let used = PARTS.iter().filter(|part| word.contains(&format!("{{{part}}}")));
        used.map(|part| self.values_of(*part).len()).product()
    }

    /// In one pass, so that a name in braces within the prompt stays text.
    fn filled(&self, text: &str, nth: usize, spell: &dyn Fn(&str) -> String) -> String {
        let fill = |found: &Captures| match PARTS.iter().find(|part| part.to_string() == found[1]) {
            Some(part) => {
                let values = self.values_of(*part);
                values.get(nth).or(values.first()).map_or(String::new(), |value| spell(value))
            }
            None => found[0].to_owned(),
        };
        pattern(r"\{(\w+)\}").replace_all(text, fill).into_owned()
    }

    fn values_of(&self, part: Part) -> Vec<String> {
        let (job, site) = (self.job, &self.stage.site);
        let text = |path: &Path| path.display().to_string();
        vec![match part {
            Part::Prompt => job.prompt.clone(),
            Part::PromptFile => text(&site.seen_dir("state").join(PROMPT_FILE)),
            Part::Branch => job.branch.clone(),
            Part::Base => job.base.clone(),
            Part::Clone => text(&site.seen(self.clone)),
            Part::ForgeToken => job.forge_token.clone(),
            Part::Provider => self.stage.case.provider.to_string(),
            Part::Grant => job.granted_variable.into(),
            Part::Model => return Vec::from_iter(job.model.clone()),
            Part::Setup => return job.setup.clone(),
            Part::Check => return job.checks.clone(),
            Part::EnvFile => return job.env_files.iter().map(|file| text(file)).collect(),
        }]
    }
}

const PARTS: &[Part] = <Part as strum::VariantArray>::VARIANTS;
