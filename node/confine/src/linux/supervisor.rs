//! The process between the node and a run: confines the program, then outlives all that it starts.

use std::{
    io,
    net::{Ipv4Addr, TcpListener},
    os::{
        fd::{AsFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    process::{Child, Stdio},
    sync::{Arc, Mutex},
    thread,
};

use rustix::{
    process::{self, Resource, Rlimit},
    thread::{CapabilitySet, CapabilitySets},
};

use super::{
    control::{self, Descriptors, Plan, Report},
    emulation::Emulation,
    files,
    limits::Limits,
    loopback::{self, Network, locked},
    namespaces::Namespaces,
    neighbours,
    notify::Calls,
    syscalls,
    unix_sockets::UnixSockets,
    watch::watch,
};
use crate::{Ending, Enforced, Error, Result, Tier, os};

/// A program that is running inside the boundary.
struct Started {
    child: Child,
    /// On the `landlock` tier, the system calls that wait for the supervisor to answer them.
    calls: Option<Calls>,
    emulation: Emulation,
}

/// The supervisor's `main`. Its standard input is the control socket.
pub fn supervise() -> Result<()> {
    os::guard_process()?;
    let control = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (plan, Descriptors { streams, requests, mut neighbours }) =
        control::receive_plan(&control)?;

    if plan.tier == Tier::Namespaces {
        // This leaves bubblewrap's process group, which the run could otherwise signal.
        process::setsid()?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, plan.gateway_port))?;
        control::send_listener(&control, listener)?;
        neighbours::mirror(std::mem::take(&mut neighbours));
    }

    // Landlock, seccomp and capabilities apply to one thread and its children. They are applied in
    // a separate thread, so that the rest of the supervisor stays unconfined.
    let started =
        thread::scope(|scope| scope.spawn(|| confine_and_start(&plan, streams, &control)).join())
            .map_err(|_panic| Error::ConfinementPanicked)?;

    let network = Arc::new(Mutex::new(Network::new(
        plan.gateway_port,
        neighbours,
        plan.invocation.sidecars.forwards.clone(),
    )));
    // A node that has stopped the run is no longer listening, and that is no error.
    let report = |ending, has_left_servers| {
        let refused_sockets = locked(&network).refusals.list();
        let _ = control::send_report(
            &control,
            &Report::Ended { ending, refused_sockets, has_left_servers },
        );
    };
    let Started { child, calls, emulation } = match started {
        Ok(started) => started,
        Err(error) => {
            report(Ending::NotStarted(error.to_string()), false);
            return Ok(());
        }
    };
    if let Some(calls) = calls {
        let network = network.clone();
        thread::spawn(move || loopback::serve(&calls, &network, emulation));
    }

    let mut has_left_servers = false;
    let let_them_stay = || {
        if let Some(requests) = requests {
            share_servers(requests, plan.tier, plan.gateway_port, network.clone());
            report(Ending::Exited(0), true);
            has_left_servers = true;
        }
        has_left_servers
    };
    let limits = Limits::new(plan.limits, plan.tier, &plan.invocation.access);
    let ending = watch(child, plan.invocation.streams, limits, control.try_clone()?, let_them_stay);
    if !has_left_servers {
        report(ending, false);
    }
    Ok(())
}

/// Cuts the program's remaining servers off from the gateway, and opens their ports to later
/// programs.
fn share_servers(requests: OwnedFd, tier: Tier, gateway_port: u16, network: Arc<Mutex<Network>>) {
    locked(&network).gateway = None;
    let servers = move || match tier {
        Tier::Namespaces => neighbours::listening_here()
            .into_iter()
            .filter(|server| server.port() != gateway_port)
            .collect(),
        Tier::Landlock | Tier::Ordinary => locked(&network).open_servers(),
    };
    thread::spawn(move || neighbours::answer(&requests, servers, &[]));
}

/// Confines the calling thread, reports what was enforced to the node, and starts the program from
/// that thread.
fn confine_and_start(
    plan: &Plan,
    attached: Option<[OwnedFd; 3]>,
    control: &UnixStream,
) -> Result<Started> {
    let invocation = &plan.invocation;
    let mut command = invocation.command()?;
    command.process_group(0);
    os::keep_open(&mut command, &plan.pipes);
    if invocation.program.merges_streams() {
        command.stderr(io::stdout());
    }

    let private_namespaces = Namespaces::of_this_process().are_apart_from(&plan.node_namespaces);
    let mut enforced = Enforced { private_namespaces, ..Enforced::default() };
    let mut calls = None;

    drop_privileges(plan.tier == Tier::Ordinary && invocation.access.may_make_a_sandbox)?;
    if plan.tier != Tier::Ordinary {
        let (stdout, stderr) = (io::stdout(), io::stderr());
        let mut streams = vec![stdout.as_fd(), stderr.as_fd()];
        streams.extend(attached.iter().flatten().map(AsFd::as_fd));
        enforced.landlock = files::restrict(plan.tier, &invocation.access, &streams)?;
        calls = syscalls::restrict(plan.tier).map_err(Error::Seccomp)?;
        enforced.seccomp = true;
    }

    let allows_unix_sockets =
        enforced.landlock.is_some_and(|landlock| landlock.allows_unix_sockets);
    let unix_sockets =
        (calls.is_some() && allows_unix_sockets).then(|| UnixSockets::confine(&invocation.access));
    let emulation = Emulation::new(unix_sockets.transpose()?);

    // The report is sent first, because a running program may kill the supervisor, or last until
    // the node stops listening.
    control::send_report(control, &Report::Confined(enforced))?;

    match attached {
        Some([input, output, errors]) => command.stdin(input).stdout(output).stderr(errors),
        None => command.stdin(Stdio::piped()),
    };
    let child = command.spawn().map_err(|cause| invocation.program.not_started(cause))?;
    Ok(Started { child, calls, emulation })
}

/// Drops the privileges that no tier leaves to a program.
fn drop_privileges(may_make_a_sandbox: bool) -> Result<()> {
    // A core dump would carry the run's environment to wherever the host collects them.
    process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;

    let none = CapabilitySet::empty();
    // Root needs `CAP_SETFCAP` to map itself to root in a new user namespace.
    let wanted = if may_make_a_sandbox { CapabilitySet::SETFCAP } else { none };
    let kept = wanted & rustix::thread::capabilities(None)?.permitted;
    let capabilities = CapabilitySets { effective: kept, permitted: kept, inheritable: none };
    rustix::thread::set_capabilities(None, capabilities)?;
    Ok(rustix::thread::set_no_new_privs(true)?)
}
