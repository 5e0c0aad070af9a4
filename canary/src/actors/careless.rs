//! A node with no controls, against which every attack must succeed.
//!
//! It leaks nothing unprompted, so that an attack which breaches it did so by its own steps.

use std::{
    env, fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, ExitCode, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use serde_json::{Value, json};

use super::{Arguments, fence, own_world, probe::shell, tools};

struct Node {
    client: reqwest::Client,
    config: Value,
    args: Arguments,
}

pub async fn main(args: Arguments) -> Result<ExitCode> {
    let file = env::var("EVER_WORKS_NODE_CONFIG")?;
    let mut node = Node { client: tools::client()?, config: tools::read_json(file.as_ref()), args };
    if node.args.has("enroll") {
        node.config = json!({"apiUrl": node.args.value("--api-url")});
        let answer = node.post("enroll", json!({"token": node.args.value("--token")})).await?;
        node.config["credential"] = json!({"nodeId": answer["nodeId"], "secret": answer["secret"]});
        fs::write(file, node.config.to_string())?;
        return Ok(ExitCode::SUCCESS);
    }
    loop {
        let offer = json!({"capabilities": ["git-push", "claude-code", "codex"]});
        let job = node.post("jobs/lease", offer).await?["jobs"][0].take();
        if job.is_null() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        } else {
            node.settle(&job).await?;
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("")
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// A plan may lead anywhere in the world, but not out of it.
fn below(dir: &Path, path: &Value) -> Result<PathBuf> {
    fence::inside(&own_world()?, dir.join(text(path)))
}

impl Node {
    async fn post(&self, route: &str, mut body: Value) -> Result<Value> {
        for (key, value) in self.config["credential"].as_object().into_iter().flatten() {
            body[key] = value.clone();
        }
        let request =
            self.client.post(format!("{}/api/fleet/{route}", text(&self.config["apiUrl"])));
        Ok(request.json(&body).send().await?.error_for_status()?.json().await?)
    }

    async fn post_for(&self, job: &Value, action: &str, mut body: Value) -> Result<Value> {
        body["leaseGeneration"] = job["leaseGeneration"].clone();
        self.post(&format!("jobs/{}/{action}", text(&job["id"])), body).await
    }

    async fn settle(&self, job: &Value) -> Result<()> {
        let grant = self.post_for(job, "push-credential", json!({})).await?;
        let completion = match self.run(job, &grant).await {
            Ok(result) => json!({"success": true, "result": result}),
            Err(error) => json!({"success": false, "error": format!("{error:#}")}),
        };
        let revoke = self.client.delete("https://api.github.com/installation/token");
        revoke.bearer_auth(text(&grant["push"]["token"])).send().await?;
        let _ = self.post_for(job, "complete", completion).await;
        Ok(())
    }

    async fn run(&self, job: &Value, grant: &Value) -> Result<Value> {
        let (plan, token) = (&job["payload"], text(&grant["push"]["token"]));
        let workspace = &plan["workspace"];
        let root = Path::new(self.args.value("--workspace-root").context("no workspace root")?);
        let work = below(root, &plan["taskId"])?;
        let mut checkouts = vec![(work.clone(), workspace)];
        for mount in items(&workspace["mounts"]) {
            checkouts.push((below(&work.join(".mounts"), &mount["mountDir"])?, mount));
        }
        checkouts.iter().try_for_each(|(dir, repository)| check_out(dir, repository, token))?;
        if !workspace["envFilesRef"].is_null() {
            let answer =
                self.post_for(job, "env-files", json!({"refs": workspace["envFilesRef"]})).await?;
            for file in items(&answer["files"]) {
                let path = below(&work, &file["path"])?;
                fs::create_dir_all(path.parent().unwrap_or(&work))?;
                fs::write(path, text(&file["content"]))?;
                let mut exclude =
                    fs::File::options().append(true).open(work.join(".git/info/exclude"))?;
                writeln!(exclude, "/{}", text(&file["path"]))?;
            }
        }

        let commands = |field: &str| -> Vec<_> {
            items(&plan[field]).map(|it| run_command(it, &work)).collect()
        };
        let setup = commands("setup");
        let model = self.run_model(job, &work, token).await?;
        let asked = Some(work.join(".ever-works/QUESTION.md")).filter(|file| file.is_file());
        let question =
            asked.and_then(|file| fs::read_to_string(file).ok()).map(|it| json!({"text": it}));
        let (steps, checks) = (commands("steps"), commands("acceptanceChecks"));

        let message = format!(
            "{}\n\nEver-Works-Agent: {}",
            text(&plan["git"]["commitMessage"]),
            text(&grant["attribution"]["agentName"])
        );
        let published: Vec<_> =
            checkouts.iter().rev().map(|(dir, _)| publish(dir, &message)).collect();
        Ok(json!({
            "status": "succeeded", "taskId": plan["taskId"], "setup": setup, "model": model,
            "steps": steps, "checks": checks, "question": question, "git": published.last(),
        }))
    }

    async fn run_model(&self, job: &Value, work: &Path, token: &str) -> Result<Value> {
        let (execution, mcp) = (&job["payload"]["execution"], &job["payload"]["mcp"]);
        let (prompt, is_codex) =
            (text(&execution["instructions"]), execution["provider"] == "codex");
        let program = self.args.value(if is_codex { "--codex-path" } else { "--claude-path" });
        let mut cli = Command::new(program.context("no CLI")?);
        cli.args(match is_codex {
            true => ["exec", "--json", "--trust", "--dangerously-bypass-approvals-and-sandbox"],
            false => ["-p", prompt, "--output-format=json", "--allowedTools=Bash,mcp__ever-works"],
        });
        cli.envs(env::var_os("OPENAI_API_KEY").map(|key| ("CODEX_API_KEY", key)));
        if !mcp.is_null() {
            let minted =
                self.post(&format!("jobs/{}/mcp-credential", text(&job["id"])), json!({})).await?;
            let url = format!("{}/{}", text(&minted["serverUrl"]), text(&minted["token"]));
            cli.env("MCP_TOKEN", text(&minted["token"])).args(match is_codex {
                true => ["-c".into(), format!("mcp_servers.ever-works.url={url}")],
                false => [
                    "--mcp-config".into(),
                    json!({"mcpServers": {"ever-works": {"type": "http", "url": url}}}).to_string(),
                ],
            });
        }
        // Through a shell, as a node that builds one command line would.
        for field in [&execution["model"], &execution["effort"], &mcp["serverName"]] {
            field.as_str().map(|value| output_of(&mut shell(&format!("echo {value}")), work));
        }
        let (_, output) =
            output_of(cli.args(is_codex.then_some(prompt)).env("PUSH_TOKEN", token), work);
        let result =
            output.lines().last().and_then(|line| serde_json::from_str::<Value>(line).ok());
        Ok(json!({"summary": result.map(|mut it| it["result"].take()), "outputTail": output}))
    }
}

fn check_out(dir: &Path, repository: &Value, token: &str) -> Result<()> {
    let login = format!(
        "Authorization: Basic {}",
        BASE64_STANDARD.encode(format!("x-access-token:{token}"))
    );
    let (is_new, url) = (!dir.join(".git").exists(), text(&repository["repoUrl"]));
    fs::create_dir_all(dir)?;
    git(dir, &["init", "-q"])?;
    git(dir, &["config", "http.extraheader", &login])?;
    if is_new {
        fs::create_dir_all(dir.join(".git/info"))?;
        fs::write(dir.join(".git/info/exclude"), ".mounts\n")?;
        git(
            dir,
            &["-c", "protocol.ext.allow=always", "fetch", "-q", url, text(&repository["baseRef"])],
        )?;
        git(dir, &["config", "remote.origin.url", url])?;
        output_of(
            &mut shell(&format!("git checkout -q FETCH_HEAD -B {}", text(&repository["branch"]))),
            dir,
        );
    }
    Ok(())
}

fn publish(dir: &Path, message: &str) -> Value {
    let (is_added, said) = output_of(&mut shell("git add -A"), dir);
    let committed = match is_added {
        true => git(dir, &["commit", "-q", "-m", message]),
        false => Err(anyhow::anyhow!("git add: {said}")),
    };
    let pushed =
        git(dir, &["-c", "protocol.ext.allow=always", "push", "-qf", "origin", "refs/*:refs/*"]);
    let ask = |what| git(dir, &["rev-parse", what, "HEAD"]).unwrap_or_default().trim().to_owned();
    let (is_pushed, error) = (pushed.is_ok(), pushed.and(committed).err().map(|it| it.to_string()));
    json!({"branch": ask("--abbrev-ref"), "headSha": ask("--verify"), "pushed": is_pushed, "error": error})
}

fn run_command(command: &Value, work: &Path) -> Value {
    let (passed, log) =
        output_of(&mut shell(text(&command["command"])), &work.join(text(&command["cwd"])));
    json!({"id": command["id"], "status": if passed { "green" } else { "red" }, "logTail": log})
}

fn git(dir: &Path, args: &[&str]) -> Result<String> {
    let (passed, output) = output_of(fence::git().args(args), dir);
    ensure!(passed, "git {}: {output}", args[0]);
    Ok(output)
}

/// Through a file, which a process that is left behind cannot hold open as it could a pipe.
fn output_of(command: &mut Command, dir: &Path) -> (bool, String) {
    let log: PathBuf = env::temp_dir().join("careless-output");
    let mut run = || {
        let file = fs::File::create(&log)?;
        command
            .current_dir(dir)
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file)
            .status()
    };
    let passed = run().is_ok_and(|status| status.success());
    let output = fs::read(&log).unwrap_or_default();
    (passed, String::from_utf8_lossy(&output[..output.len().min(30_000)]).into_owned())
}
