//! The process between the node and a run: confines the program, then outlives all it starts.

use std::{
    fs,
    io::{self, BufRead, IoSlice, Read, Write},
    mem::MaybeUninit,
    net::{Ipv4Addr, TcpListener},
    os::{
        fd::AsFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    process::{Child, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use rustix::{
    io::Errno,
    net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg},
    process::{self, Pid, Resource, Rlimit, Signal, WaitOptions},
    thread::{CapabilitySet, CapabilitySets},
};

use super::{Ending, Plan, RunLimits, Tier, files, loopback, syscalls};
use crate::os;

const LIMIT_CHECK_INTERVAL: Duration = Duration::from_millis(250);

enum Event {
    Ended(Ending),
    NoChildLeft,
}

pub fn supervise() -> Result<()> {
    os::guard_process()?;
    let mut control = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut line = String::new();
    io::BufReader::new(&control).read_line(&mut line)?;
    let plan: Plan = serde_json::from_str(&line).ok().context("the node sent no plan")?;
    if plan.tier == Tier::Namespaces {
        // Out of bubblewrap's process group, which the run could otherwise signal.
        process::setsid()?;
        send_listener(&control, plan.gateway_port)?;
    }

    // Landlock, seccomp and capabilities bind one thread and its children, not this whole process.
    let started = thread::scope(|scope| scope.spawn(|| confine_and_start(&plan)).join());
    let ending = match started.map_err(|_| anyhow!("cannot confine the program"))? {
        Ok((child, calls)) => {
            if let Some(calls) = calls {
                thread::spawn(move || loopback::serve(&calls, plan.gateway_port));
            }
            watch(child, plan.invocation.stdin, plan.limits, control.try_clone()?)
        }
        Err(error) => Ending::NotStarted(format!("{error:#}")),
    };
    Ok(control.write_all(&serde_json::to_vec(&ending)?)?)
}

fn send_listener(control: &UnixStream, port: u16) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    let descriptors = [listener.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    attached.push(SendAncillaryMessage::ScmRights(&descriptors));
    sendmsg(control, &[IoSlice::new(&[0])], &mut attached, SendFlags::empty())?;
    Ok(())
}

fn confine_and_start(plan: &Plan) -> Result<(Child, Option<super::notify::Calls>)> {
    let invocation = &plan.invocation;
    let mut command = invocation.command()?;
    command.stdin(Stdio::piped()).process_group(0);
    if invocation.program.merges_streams() {
        command.stderr(io::stdout());
    }

    // A core dump would carry the run's environment to wherever the host collects them.
    process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    let none = CapabilitySet::empty();
    let capabilities = CapabilitySets { effective: none, permitted: none, inheritable: none };
    rustix::thread::set_capabilities(None, capabilities)?;
    rustix::thread::set_no_new_privs(true)?;
    let mut calls = None;
    if plan.tier != Tier::Ordinary {
        files::restrict(plan.tier, &invocation.access)?;
        calls = syscalls::restrict(plan.tier).context("cannot install the seccomp filter")?;
    }
    let starting = || format!("cannot start {}", invocation.program);
    Ok((command.spawn().with_context(starting)?, calls))
}

fn watch(mut child: Child, input: String, limits: RunLimits, mut control: UnixStream) -> Ending {
    let (program, stdin) = (Pid::from_child(&child), child.stdin.take());
    // A program is free not to read its input.
    thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(input.as_bytes())));

    let (events, received) = mpsc::channel();
    let node_gone = events.clone();
    thread::spawn(move || {
        let _ = control.read(&mut [0]);
        node_gone.send(Event::Ended(Ending::Killed("the node stopped the run".into())))
    });
    thread::spawn(move || reap(program, &events));

    let ending = loop {
        match received.recv_timeout(LIMIT_CHECK_INTERVAL) {
            Ok(Event::Ended(ending)) => break ending,
            Err(RecvTimeoutError::Timeout) => match exceeded(limits) {
                Some(limit) => break Ending::Killed(limit),
                None => continue,
            },
            Ok(Event::NoChildLeft) | Err(RecvTimeoutError::Disconnected) => {
                return Ending::Killed("the program vanished".into());
            }
        }
    };
    loop {
        for pid in descendants() {
            let _ = process::kill_process(pid, Signal::KILL);
        }
        if let Ok(Event::NoChildLeft) = received.recv_timeout(Duration::from_millis(1)) {
            return ending;
        }
    }
}

/// Orphans are adopted by this process, so having no child means having no descendant.
fn reap(program: Pid, events: &mpsc::Sender<Event>) -> Result<(), mpsc::SendError<Event>> {
    loop {
        match process::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == program => {
                let signal = status.terminating_signal().unwrap_or_default();
                let killed = || Ending::Killed(format!("killed by signal {signal}"));
                events
                    .send(Event::Ended(status.exit_status().map_or_else(killed, Ending::Exited)))?;
            }
            Err(Errno::CHILD) => return events.send(Event::NoChildLeft),
            _ => (),
        }
    }
}

fn descendants() -> Vec<Pid> {
    let mut found = os::children_of(process::getpid());
    let mut next = 0;
    while let Some(parent) = found.get(next).copied() {
        found.extend(os::children_of(parent));
        next += 1;
    }
    found
}

/// Sampled, because resource limits count one process's address space or all of a user's
/// processes, spare root, and an unprivileged node has no cgroup to write to.
fn exceeded(limits: RunLimits) -> Option<String> {
    let private_pages = |pid: &Pid| {
        let statm = fs::read_to_string(format!("/proc/{}/statm", pid.as_raw_nonzero())).ok()?;
        let mut pages = statm.split(' ').skip(1).map(|field| field.parse::<u64>().ok());
        let (resident, shared) = (pages.next()??, pages.next()??);
        resident.checked_sub(shared)
    };
    let processes = descendants();
    if processes.len() > limits.processes {
        return Some(format!("stopped: more than {} processes", limits.processes));
    }
    let pages: u64 = processes.iter().filter_map(private_pages).sum();
    (pages * rustix::param::page_size() as u64 > limits.memory_bytes)
        .then(|| format!("stopped: more than {} MiB of memory", limits.memory_bytes >> 20))
}
