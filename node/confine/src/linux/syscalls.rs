//! Seccomp: blocks the system calls that would bypass the file and network restrictions.

use std::collections::BTreeMap;

use libc::c_long;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

use super::notify::Calls;
use crate::Tier;

type Result<T> = std::result::Result<T, seccompiler::Error>;

/// The calls that a filter acts on. It acts if any of a call's rules holds, or if there are none.
type Rules = BTreeMap<c_long, Vec<SeccompRule>>;

/// The owner's kernel keyring, and interfaces that act without making the calls filtered here.
const NEVER: &[c_long] = &[
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_setns,
    libc::SYS_syslog,
];

/// These are made to seem missing from the kernel, so that programs fall back to older calls. A
/// filter cannot see what an `io_uring` does, nor the flags that `clone3` passes in memory.
const ABSENT: &[c_long] = &[libc::SYS_io_uring_setup, libc::SYS_clone3];

/// Without namespaces, these reach objects that the owner's other programs hold.
const SHARED_WITH_HOST: &[c_long] = &[
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
];

/// The supervisor answers these on `landlock`, whatever their arguments.
const ALWAYS_ASKED: &[c_long] = &[
    libc::SYS_bind,
    libc::SYS_connect,
    libc::SYS_listen,
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
];

// The positions of the arguments that the rules look at.
const CLONE_FLAGS: Argument = Argument(0);
const IOCTL_REQUEST: Argument = Argument(1);
#[cfg(target_arch = "x86_64")]
const OPEN_FLAGS: Argument = Argument(1);
const OPENAT_FLAGS: Argument = Argument(2);
const PRLIMIT_PID: Argument = Argument(0);
const SECCOMP_FLAGS: Argument = Argument(1);
const SOCKET_FAMILY: Argument = Argument(0);
const SOCKET_TYPE: Argument = Argument(1);
const SOCKET_PROTOCOL: Argument = Argument(2);
const SENDTO_FLAGS: Argument = Argument(3);
const SENDMSG_FLAGS: Argument = Argument(2);
const SENDMMSG_FLAGS: Argument = Argument(3);

/// The bits of a socket's type that are not flags such as `SOCK_CLOEXEC`.
pub const SOCKET_TYPE_MASK: i32 = 0xf;
const DEFAULT_PROTOCOL: i32 = 0;
const OWN_PROCESS: i32 = 0;
/// The x32 ABI numbers its calls from here on.
const FIRST_X32_CALL: u32 = 0x4000_0000;

/// Restricts the calling thread. On `landlock`, returns the calls that the supervisor must answer.
pub fn restrict(tier: Tier) -> Result<Option<Calls>> {
    answer_with(libc::ENOSYS, always(ABSENT))?;
    if tier == Tier::Namespaces {
        answer_with(libc::EPERM, denied_in_namespaces()?)?;
        return Ok(None);
    }

    answer_with(libc::EPERM, denied_without_namespaces()?)?;

    let mut asked = always(ALWAYS_ASKED);
    asked.insert(libc::SYS_socket, any_socket_but_tcp()?);
    asked.extend(may_need_emulation()?);
    let calls = send_to_supervisor(asked)?;

    // Once the supervisor is dead, the kernel would let the run answer its own calls.
    let new_listener = SECCOMP_FLAGS.has(libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as i32);
    answer_with(libc::EPERM, Rules::from([(libc::SYS_seccomp, vec![all_of([new_listener])?])]))?;
    Ok(Some(calls))
}

/// The calls with which a C library reaches shared memory or a terminal. A filter cannot see their
/// paths, and each call that is asked about costs time, so the rules are as narrow as they can be.
fn may_need_emulation() -> Result<Rules> {
    let reads_and_writes =
        |flags: Argument| all_of([flags.masked_is(libc::O_ACCMODE, libc::O_RDWR)]);
    let mut asked = Rules::from([
        (libc::SYS_ioctl, vec![all_of([IOCTL_REQUEST.is(libc::TIOCGPTPEER as i32)])?]),
        (libc::SYS_openat, vec![reads_and_writes(OPENAT_FLAGS)?]),
    ]);
    #[cfg(target_arch = "x86_64")]
    {
        asked.insert(libc::SYS_open, vec![reads_and_writes(OPEN_FLAGS)?]);
        asked.extend(always(&[libc::SYS_link, libc::SYS_unlink]));
    }
    #[cfg(not(target_arch = "x86_64"))]
    asked.extend(always(&[libc::SYS_linkat, libc::SYS_unlinkat]));
    Ok(asked)
}

fn denied_on_both_tiers() -> Result<Rules> {
    let mut denied = always(NEVER);
    // In a user namespace of its own, a program would have every capability again.
    for call in [libc::SYS_unshare, libc::SYS_clone] {
        denied.insert(call, vec![all_of([CLONE_FLAGS.has(libc::CLONE_NEWUSER)])?]);
    }

    // These ioctls inject input into a terminal, which the owner's shell would then run.
    let typing =
        [libc::TIOCSTI, libc::TIOCLINUX].map(|request| all_of([IOCTL_REQUEST.is(request as i32)]));
    denied.insert(libc::SYS_ioctl, typing.into_iter().collect::<Result<_>>()?);
    Ok(denied)
}

fn denied_in_namespaces() -> Result<Rules> {
    let mut denied = denied_on_both_tiers()?;
    // Other families, vsock above all, ignore network namespaces.
    let families = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
    let other_family = all_of(families.map(|family| SOCKET_FAMILY.is_not(family)))?;
    denied.insert(libc::SYS_socket, vec![other_family]);
    Ok(denied)
}

fn denied_without_namespaces() -> Result<Rules> {
    let mut denied = denied_on_both_tiers()?;
    denied.extend(always(SHARED_WITH_HOST));

    // Setting a resource limit on another process can kill it, just as a signal can.
    denied.insert(libc::SYS_prlimit64, vec![all_of([PRLIMIT_PID.is_not(OWN_PROCESS)])?]);

    // Either socket of a datagram pair can send to any address.
    let pairs_that_reach_out = vec![
        has_socket_type(libc::SOCK_DGRAM)?,
        has_socket_type(libc::SOCK_RAW)?,
        all_of([SOCKET_FAMILY.is_not(libc::AF_UNIX)])?,
    ];
    denied.insert(libc::SYS_socketpair, pairs_that_reach_out);

    // TCP Fast Open connects without `connect`.
    for (call, flags) in [
        (libc::SYS_sendto, SENDTO_FLAGS),
        (libc::SYS_sendmsg, SENDMSG_FLAGS),
        (libc::SYS_sendmmsg, SENDMMSG_FLAGS),
    ] {
        denied.insert(call, vec![all_of([flags.has(libc::MSG_FASTOPEN)])?]);
    }
    Ok(denied)
}

fn any_socket_but_tcp() -> Result<Vec<SeccompRule>> {
    let mut rules = vec![
        all_of([SOCKET_FAMILY.is_not(libc::AF_INET), SOCKET_FAMILY.is_not(libc::AF_INET6)])?,
        all_of([
            SOCKET_PROTOCOL.is_not(DEFAULT_PROTOCOL),
            SOCKET_PROTOCOL.is_not(libc::IPPROTO_TCP),
        ])?,
    ];
    // A masked argument can only be tested for being equal, so every other type is listed.
    for kind in (0..=SOCKET_TYPE_MASK).filter(|kind| *kind != libc::SOCK_STREAM) {
        rules.push(has_socket_type(kind)?);
    }
    Ok(rules)
}

fn has_socket_type(kind: i32) -> Result<SeccompRule> {
    all_of([SOCKET_TYPE.masked_is(SOCKET_TYPE_MASK, kind)])
}

fn always(calls: &[c_long]) -> Rules {
    calls.iter().map(|call| (*call, Vec::new())).collect()
}

fn all_of<const N: usize>(conditions: [Result<SeccompCondition>; N]) -> Result<SeccompRule> {
    Ok(SeccompRule::new(conditions.into_iter().collect::<Result<_>>()?)?)
}

/// A 32-bit argument of a system call, by its position.
#[derive(Clone, Copy)]
struct Argument(u8);

impl Argument {
    fn is(self, value: i32) -> Result<SeccompCondition> {
        self.compare(SeccompCmpOp::Eq, value)
    }

    fn is_not(self, value: i32) -> Result<SeccompCondition> {
        self.compare(SeccompCmpOp::Ne, value)
    }

    fn has(self, flag: i32) -> Result<SeccompCondition> {
        self.masked_is(flag, flag)
    }

    fn masked_is(self, mask: i32, value: i32) -> Result<SeccompCondition> {
        self.compare(SeccompCmpOp::MaskedEq(mask.cast_unsigned().into()), value)
    }

    fn compare(self, test: SeccompCmpOp, value: i32) -> Result<SeccompCondition> {
        let value = value.cast_unsigned().into();
        Ok(SeccompCondition::new(self.0, SeccompCmpArgLen::Dword, test, value)?)
    }
}

/// Installs a filter under which the matching calls return `errno`, and do nothing.
fn answer_with(errno: i32, rules: Rules) -> Result<()> {
    let program = compile(rules, SeccompAction::Errno(errno.cast_unsigned()))?;
    seccompiler::apply_filter(&program)
}

/// Installs a filter under which the matching calls wait for the supervisor to answer them.
fn send_to_supervisor(rules: Rules) -> Result<Calls> {
    // Seccompiler has no action for user notification. The filter is compiled with another action,
    // which is then replaced.
    let temporary_action = SeccompAction::Trace(0);
    let mut program = compile(rules, temporary_action.clone())?;
    let temporary_action = u32::from(temporary_action);
    for instruction in program.iter_mut().filter(|instruction| instruction.k == temporary_action) {
        instruction.k = libc::SECCOMP_RET_USER_NOTIF;
    }
    Calls::intercept(&program).map_err(seccompiler::Error::Seccomp)
}

fn compile(rules: Rules, action: SeccompAction) -> Result<BpfProgram> {
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, action, architecture)?;
    Ok([refuse_x32(), filter.try_into()?].concat())
}

/// The x32 ABI passes seccompiler's check of the architecture, and has other numbers for the same
/// calls, so it would slip past every rule.
fn refuse_x32() -> BpfProgram {
    let instruction = |code: u32, k| sock_filter { code: code as u16, jt: 0, jf: 0, k };
    let load_call_number = instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0);
    let is_x32 = instruction(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, FIRST_X32_CALL);
    let skip_next_unless_x32 = sock_filter { jf: 1, ..is_x32 };
    let refuse =
        instruction(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32);
    vec![load_call_number, skip_next_unless_x32, refuse]
}
