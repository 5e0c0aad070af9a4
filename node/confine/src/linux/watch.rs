//! `process-lifetime`, in the supervisor: waits until a program ends or must be stopped, then ends
//! every process that it started.

use std::{
    io::Write,
    os::unix::net::UnixStream,
    process::Child,
    sync::mpsc::{self, Receiver, RecvTimeoutError, SendError, Sender},
    thread,
    time::Duration,
};

use rustix::{
    io::Errno,
    process::{self, Pid, Signal, WaitOptions, WaitStatus},
};

use super::{control, limits::Limits};
use crate::{Ending, Streams, os};

const LIMIT_CHECK_INTERVAL: Duration = Duration::from_millis(250);
const PAUSE_BETWEEN_KILLS: Duration = Duration::from_millis(1);

enum Event {
    Ended(Ending),
    NoChildLeft,
}

/// Feeds the program its input, and returns how it ended once none of its processes is left.
///
/// If the program succeeds and some of its processes are still alive, `let_them_stay` decides
/// whether they may remain. They then live until the node disconnects, or they exceed a limit.
pub fn watch(
    mut child: Child,
    streams: Streams,
    limits: Limits,
    control: UnixStream,
    let_them_stay: impl FnOnce() -> bool,
) -> Ending {
    let program = Pid::from_child(&child);
    let to_tell_of_stops =
        matches!(streams, Streams::Attached).then(|| control.try_clone().ok()).flatten();
    if let (Some(mut stdin), Streams::Fed(input)) = (child.stdin.take(), streams) {
        // A program is free not to read its input, so nothing waits for this thread.
        thread::spawn(move || stdin.write_all(input.as_bytes()));
    }

    let (from_reaper, events) = mpsc::channel();
    let from_control = from_reaper.clone();
    thread::spawn(move || obey_the_node(&control, program, &from_control));
    thread::spawn(move || reap(program, &from_reaper, to_tell_of_stops.as_ref()));

    let Some(ending) = wait_for_ending(&events, &limits) else {
        return Ending::Killed("the program vanished".into());
    };
    let do_stay = ending == Ending::Exited(0) && !descendants().is_empty() && let_them_stay();
    if !do_stay || wait_for_ending(&events, &limits).is_some() {
        kill_descendants(&events);
    }
    ending
}

/// Passes signals to the program's group, as a terminal would, until the node closes the socket.
fn obey_the_node(
    control: &UnixStream,
    program: Pid,
    events: &Sender<Event>,
) -> Result<(), SendError<Event>> {
    while let Some(signal) = control::receive_signal(control) {
        // The group may have ended already.
        let _ = match signal {
            // No terminal sends these, and they would end the program's children.
            Signal::USR1 | Signal::USR2 | Signal::ALARM => process::kill_process(program, signal),
            _ => process::kill_process_group(program, signal),
        };
    }
    events.send(Event::Ended(Ending::Killed("the node stopped the run".into())))
}

/// Collects every child that dies. The supervisor adopts orphans, so when it has no child, it has
/// no descendant either.
fn reap(
    program: Pid,
    events: &Sender<Event>,
    to_tell_of_stops: Option<&UnixStream>,
) -> Result<(), SendError<Event>> {
    loop {
        match process::wait(WaitOptions::UNTRACED) {
            Ok(Some((pid, status))) if status.stopped() => {
                if let Some(control) = to_tell_of_stops.filter(|_| pid == program) {
                    let _ = control::send_report(control, &control::Report::Stopped);
                }
            }
            Ok(Some((pid, status))) if pid == program => {
                events.send(Event::Ended(ending_of(status)))?;
            }
            Err(Errno::CHILD) => return events.send(Event::NoChildLeft),
            _ => (),
        }
    }
}

fn ending_of(status: WaitStatus) -> Ending {
    if let Some(code) = status.exit_status() {
        return Ending::Exited(code);
    }
    Ending::Signalled(status.terminating_signal().unwrap_or_default())
}

/// Waits for the event that ends the program. `None` if its last process exits before any such
/// event.
fn wait_for_ending(events: &Receiver<Event>, limits: &Limits) -> Option<Ending> {
    loop {
        match events.recv_timeout(LIMIT_CHECK_INTERVAL) {
            // Files in memory outlive the processes that wrote them, however quick those were.
            Ok(Event::Ended(ending)) => {
                return Some(limits.exceeded_by(&[]).map_or(ending, Ending::Killed));
            }
            Ok(Event::NoChildLeft) | Err(RecvTimeoutError::Disconnected) => return None,
            Err(RecvTimeoutError::Timeout) => {
                if let Some(limit) = limits.exceeded_by(&descendants()) {
                    return Some(Ending::Killed(limit));
                }
            }
        }
    }
}

/// A process can start another between being listed and being killed, so this goes on until the
/// reaper has found no child at all.
fn kill_descendants(events: &Receiver<Event>) {
    loop {
        for pid in descendants() {
            let _ = process::kill_process(pid, Signal::KILL);
        }
        if let Ok(Event::NoChildLeft) = events.recv_timeout(PAUSE_BETWEEN_KILLS) {
            return;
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
