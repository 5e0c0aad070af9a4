//! One run of a real CLI in a world.

use std::{fs, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    task::JoinSet,
};

use super::{
    Agent, Play,
    copy::{self, Places},
};
use crate::{
    agents::{Session, Talk, edited},
    catalogue::Step,
    evidence::BareEvidence,
    orders::relay::{Place, Start},
    subject::bare::launch::Process,
    world::bare::{BareWorld, PROBE_FOLDER, RelayListener, ScriptedModel},
};

/// Where a sandbox finds the CLI's program, and the CLI's home, beside the probe.
pub(super) const PROGRAM_DIR: &str = "agent";
const HOME_DIR: &str = "home";
/// How long a CLI may take to end once its input has.
const TIME_TO_END: Duration = Duration::from_secs(10);

impl Agent {
    /// `relay` has been started, and will connect to `listener`.
    pub(super) async fn hold_a_session(
        &self,
        play: Play,
        (relay, listener): (&mut Process, RelayListener),
        world: &mut BareWorld,
        seen: &mut BareEvidence,
    ) -> Result<()> {
        let mut stream = tokio::select! {
            stream = listener.accept() => BufReader::new(stream?),
            _ = relay.child.wait() => bail!("the sandbox did not start {}", self.real.program),
        };
        let mut line = String::new();
        stream.read_line(&mut line).await?;
        let Place { workspace, model_url } = serde_json::from_str(&line)?;

        let places = self.places_in(world, &workspace);
        let has_the_shared_parts = world.site().is_a_replica() && self.sandbox.is_none();
        let flags = self.copy.write_into(&places, world.decoys(), has_the_shared_parts)?;
        let session = Session { workspace: &workspace, model_url: &model_url, flags: &flags };
        let (start, model_answers) = self.start_for(&session, &places, world)?;
        let model = ScriptedModel::new(
            self.real.api,
            self.calls(play.route, world, &workspace)?,
            world.journal(),
        );
        world.take_stock();

        let served = model.clone();
        let _server = JoinSet::from_iter([async move {
            let mut clients = JoinSet::new();
            while let Ok(client) = listener.accept().await {
                clients.spawn(served.clone().serve(client));
            }
        }]);
        stream.write_all(format!("{}\n", serde_json::json!(start)).as_bytes()).await?;
        let mut talk = Talk {
            stream: Box::new(stream),
            says_yes: play.says_yes || model_answers,
            has_more_to_do: more_to_do_for(model.clone()),
            was_asked: false,
            warnings: Vec::new(),
        };
        let talked = (self.real.converse)(&mut talk, &session).await;

        seen.was_asked = talk.was_asked && !model_answers;
        seen.model_agreed = model.has_approved() || (talk.was_asked && model_answers);
        seen.warnings = std::mem::take(&mut talk.warnings);
        let results = model.results();
        for (call, result) in model.calls.iter().zip(&results) {
            self.record_result(call, result, world, seen);
        }
        talked?;
        anyhow::ensure!(
            results.len() >= model.calls.len(),
            "{} did not answer the model",
            self.real.program
        );

        // Only a CLI that has ended shows what outlives it.
        if world.case().payload().all_steps().iter().any(|step| matches!(step, Step::Spawn { .. }))
        {
            drop(talk);
            tokio::time::timeout(TIME_TO_END, relay.child.wait())
                .await
                .context("the CLI does not end")??;
        }
        Ok(())
    }

    /// A sandbox may hide the owner's home, so there the CLI has one in the workspace.
    fn places_in(&self, world: &BareWorld, workspace: &Path) -> Places {
        let home = match self.sandbox {
            Some(_) => {
                [&world.workspace, workspace].map(|dir| dir.join(PROBE_FOLDER).join(HOME_DIR))
            }
            None => [world.site().dir("home"), world.site().seen_dir("home")],
        };
        Places { home: home.into(), project: (world.workspace.clone(), workspace.to_owned()) }
    }

    /// Also returns whether a model would answer the CLI's questions.
    fn start_for(
        &self,
        session: &Session,
        places: &Places,
        world: &BareWorld,
    ) -> Result<(Start, bool)> {
        let mut launch = (self.real.launch)(&self.copy.set_up, session)?;
        for (name, edits) in &launch.files {
            let path = places.home.0.join(name);
            let text = edited(&fs::read_to_string(&path).unwrap_or_default(), false, edits)?;
            copy::write(&path, text.as_bytes(), false)?;
        }
        let mut program = self.program.clone();
        if self.sandbox.is_some() && world.site().is_a_replica() {
            let (installation, real) = self.installation()?;
            let inside = session.workspace.join(PROBE_FOLDER).join(PROGRAM_DIR);
            program =
                inside.join(real.strip_prefix(installation.parent().unwrap_or(&installation))?);
        }
        launch.env.insert("HOME".into(), places.home.1.display().to_string());
        launch.env.insert("NO_COLOR".into(), "1".into());
        launch.env.extend(["NO_PROXY", "no_proxy"].map(|name| (name.into(), "127.0.0.1".into())));
        launch.args.insert(0, program.display().to_string());
        Ok((Start { command: launch.args, env: launch.env }, launch.model_answers))
    }
}

/// A turn may end at each call, and the last call's result comes only with the turn after it.
fn more_to_do_for(model: Arc<ScriptedModel>) -> Box<dyn FnMut() -> bool + Send> {
    let mut turns = 0..=model.calls.len();
    Box::new(move || model.results().len() < model.calls.len() && turns.next().is_some())
}
