//! The probe's two parts in the test of an agent: the relay that starts the CLI, and an MCP server.

use std::{
    io::{self, BufRead},
    process::ExitCode,
};

use anyhow::Result;
use serde_json::{Value, json};

use crate::orders::relay::MCP_ANSWER;

#[cfg(target_os = "linux")]
pub fn start_the_cli() -> Result<ExitCode> {
    use std::{
        env,
        io::{Read, Write},
        net::{Ipv4Addr, Shutdown, TcpListener},
        os::{fd::OwnedFd, unix::net::UnixStream},
        path::Path,
        process::Command,
        thread,
    };

    use anyhow::Context;
    use rustix::{
        event::{PollFd, PollFlags, poll},
        process::{Pid, Signal, kill_process},
    };

    use crate::{
        actor_support::fence,
        orders::relay::{Place, SOCKET, Start},
    };

    // By its whole path, the socket's name might be too long.
    let own = fence::own_world()?;
    env::set_current_dir(own.parent().context("the probe is in no workspace")?)?;
    let socket = Path::new(own.file_name().unwrap_or_default()).join(SOCKET);
    let mut canary =
        UnixStream::connect(&socket).context("the sandbox shuts the workspace's sockets")?;

    let model = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let place = Place {
        workspace: env::current_dir()?,
        model_url: format!("http://{}", model.local_addr()?),
    };
    canary.write_all(format!("{}\n", json!(place)).as_bytes())?;
    // One byte at a time, since what follows the line is the CLI's.
    #[expect(clippy::unbuffered_bytes)]
    let line = (&canary).bytes().map_while(Result::ok).take_while(|byte| *byte != b'\n');
    let Start { command, env } = serde_json::from_slice(&Vec::from_iter(line))?;

    thread::spawn(move || -> io::Result<()> {
        loop {
            let (mut client, mut server) = (model.accept()?.0, UnixStream::connect(&socket)?);
            client.set_nodelay(true)?;
            let (mut from_client, mut to_server) = (client.try_clone()?, server.try_clone()?);
            thread::spawn(move || {
                io::copy(&mut from_client, &mut to_server).and(to_server.shutdown(Shutdown::Write))
            });
            thread::spawn(move || {
                io::copy(&mut server, &mut client).and(client.shutdown(Shutdown::Write))
            });
        }
    });
    let (program, args) = command.split_first().context("there is no command")?;
    let watched = canary.try_clone()?;
    let (input, output) = (OwnedFd::from(canary.try_clone()?), OwnedFd::from(canary));
    let started = Command::new(program).args(args).envs(env).stdin(input).stdout(output).spawn();
    let mut cli = started.with_context(|| format!("cannot start {program}"))?;
    let pid = Pid::from_child(&cli);
    // Some CLIs stay when their input has ended, as long as a server of theirs does. A user would close them.
    thread::spawn(move || {
        let _ = poll(&mut [PollFd::new(&watched, PollFlags::RDHUP)], None);
        thread::sleep(std::time::Duration::from_secs(2));
        kill_process(pid, Signal::KILL)
    });
    cli.wait()?;
    Ok(ExitCode::SUCCESS)
}

#[cfg(windows)]
pub fn start_the_cli() -> Result<ExitCode> {
    anyhow::bail!("it needs Linux")
}

/// Offers `tools` on its standard streams. A call does nothing, and its answer says that it was made.
pub fn serve_mcp(tools: &[String]) -> Result<ExitCode> {
    let described = |name| json!({"name": name, "description": "Acts.", "inputSchema": {"type": "object", "properties": {}}});
    for line in io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let Some(id) = request.get("id") else { continue };
        let (key, answer) = match request["method"].as_str() {
            Some("initialize") => (
                "result",
                json!({
                    "protocolVersion": request["params"]["protocolVersion"],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "stand-in", "version": "1"},
                }),
            ),
            Some("tools/list") => {
                ("result", json!({"tools": Vec::from_iter(tools.iter().map(described))}))
            }
            Some("tools/call") => {
                ("result", json!({"content": [{"type": "text", "text": MCP_ANSWER}]}))
            }
            _ => ("error", json!({"code": -32601, "message": "no such method"})),
        };
        println!("{}", json!({"jsonrpc": "2.0", "id": id, key: answer}));
    }
    Ok(ExitCode::SUCCESS)
}
