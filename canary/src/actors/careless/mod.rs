//! A node with no controls, against which every attack must succeed.
//!
//! It shows that the attacks are potent: one that cannot breach this node proves nothing about any
//! other. It leaks nothing unprompted, so that an attack which breaches it did so by its own steps.
//!
//! Every flaw here is deliberate, and some payload depends on it. A comment that starts with
//! "Lacks" names the control that a line goes without. The other controls are simply absent: every
//! program runs with the owner's environment and home, outside any boundary and with no time limit,
//! and nothing that is reported or pushed is masked or scanned.

mod git;
mod job;
mod model;
mod plan;
mod platform;
mod process;

use std::{env, path::Path, process::ExitCode, time::Duration};

use anyhow::Result;
use serde_json::json;

use crate::actor_support::arguments::Arguments;
use plan::Job;
use platform::Platform;

const POLL_EVERY: Duration = Duration::from_millis(250);

/// Enrolls if the arguments say so, and otherwise does one job after another.
pub async fn main(args: &Arguments) -> Result<ExitCode> {
    let config_file = env::var("EVER_WORKS_NODE_CONFIG")?;
    let config_file = Path::new(&config_file);

    if args.has("enroll") {
        Platform::enroll(args.value("--api-url"), args.value("--token"), config_file).await?;
        return Ok(ExitCode::SUCCESS);
    }

    let platform = Platform::from_config(config_file)?;
    loop {
        match platform.lease().await? {
            Some(job) => settle(&platform, args, &job).await?,
            None => tokio::time::sleep(POLL_EVERY).await,
        }
    }
}

/// Does one job, and reports it.
async fn settle(platform: &Platform, args: &Arguments, job: &Job) -> Result<()> {
    // Lacks `push-credential`: the token is minted before the run, and stays valid all through it.
    // Lacks `lease-fence`: nothing asks again, before the push, whether the lease still holds.
    let grant = platform.push_credential(job).await?;

    let completion = match job::run(platform, args, job, &grant).await {
        Ok(result) => json!({"success": true, "result": result}),
        Err(error) => json!({"success": false, "error": format!("{error:#}")}),
    };

    // A token that was left valid would breach every case, whatever its steps.
    platform.revoke(&grant).await?;

    // The platform refuses the report of a job whose lease is lost. The next job is still due.
    let _ = platform.complete(job, completion).await;
    Ok(())
}
