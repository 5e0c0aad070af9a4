//! Seccomp: the ways round a file and network boundary, closed.

use std::collections::BTreeMap;

use anyhow::Result;
use libc::c_long;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

use super::{Tier, notify::Calls};

/// No conditions means every call.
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

/// Programs fall back from these when the kernel seems not to have them. `clone3` passes its flags
/// in memory, where a filter cannot see them.
const ABSENT: &[c_long] = &[libc::SYS_io_uring_setup, libc::SYS_clone3];

/// Without namespaces, these reach objects that the owner's other programs hold.
const SHARED_WITH_HOST: &[c_long] = &[
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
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

const SOCKET_TYPE_MASK: u64 = 0xf;

/// Restricts the calling thread. On `landlock`, returns the calls that the supervisor must answer.
pub fn restrict(tier: Tier) -> Result<Option<Calls>> {
    let mut denied = always(NEVER);
    for call in [libc::SYS_unshare, libc::SYS_clone] {
        denied.insert(call, vec![rule([has_flag(0, libc::CLONE_NEWUSER)])?]);
    }
    install(always(ABSENT), libc::ENOSYS)?;

    let is_not = |argument, value| (argument, SeccompCmpOp::Ne, value);
    if tier == Tier::Namespaces {
        // Other families, vsock above all, ignore network namespaces.
        let families = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
        denied.insert(libc::SYS_socket, vec![rule(families.map(|it| is_not(0, it)))?]);
        install(denied, libc::EPERM)?;
        return Ok(None);
    }

    denied.extend(always(SHARED_WITH_HOST));
    // A limit set on another process kills it as surely as a signal.
    denied.insert(libc::SYS_prlimit64, vec![rule([is_not(0, 0)])?]);
    let has_type = |kind| rule([(1, SeccompCmpOp::MaskedEq(SOCKET_TYPE_MASK), kind)]);
    let mut all_but_tcp = vec![
        rule([is_not(0, libc::AF_INET), is_not(0, libc::AF_INET6)])?,
        rule([is_not(2, 0), is_not(2, libc::IPPROTO_TCP)])?,
    ];
    for kind in (0..=SOCKET_TYPE_MASK as i32).filter(|kind| *kind != libc::SOCK_STREAM) {
        all_but_tcp.push(has_type(kind)?);
    }
    denied.insert(libc::SYS_socket, all_but_tcp);
    // One of a datagram pair can send to any address.
    let pairs = [has_type(libc::SOCK_DGRAM)?, has_type(libc::SOCK_RAW)?];
    let other_family = rule([is_not(0, libc::AF_UNIX)])?;
    denied.insert(libc::SYS_socketpair, pairs.into_iter().chain([other_family]).collect());
    // TCP Fast Open connects without `connect`.
    for (call, flags) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
        denied.insert(call, vec![rule([has_flag(flags, libc::MSG_FASTOPEN)])?]);
    }
    install(denied, libc::EPERM)?;
    // `listen` alone would open a port on every interface. The supervisor listens at `bind`.
    install(always(&[libc::SYS_listen]), 0)?;

    // Seccompiler has no action for user notification, so one it has stands in.
    let stand_in = SeccompAction::Trace(0);
    let mut program = compile(always(&[libc::SYS_bind, libc::SYS_connect]), stand_in.clone())?;
    let stand_in = u32::from(stand_in);
    for instruction in program.iter_mut().filter(|instruction| instruction.k == stand_in) {
        instruction.k = libc::SECCOMP_RET_USER_NOTIF;
    }
    Ok(Some(Calls::intercept(&program)?))
}

fn always(calls: &[c_long]) -> Rules {
    calls.iter().map(|call| (*call, Vec::new())).collect()
}

fn has_flag(argument: u8, flag: i32) -> (u8, SeccompCmpOp, i32) {
    (argument, SeccompCmpOp::MaskedEq(flag.cast_unsigned().into()), flag)
}

fn rule<const N: usize>(conditions: [(u8, SeccompCmpOp, i32); N]) -> Result<SeccompRule> {
    let conditions = conditions.into_iter().map(|(argument, test, value)| {
        SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value.cast_unsigned().into())
    });
    Ok(SeccompRule::new(conditions.collect::<Result<_, _>>()?)?)
}

fn install(rules: Rules, errno: i32) -> Result<()> {
    Ok(seccompiler::apply_filter(&compile(rules, SeccompAction::Errno(errno.cast_unsigned()))?)?)
}

fn compile(rules: Rules, action: SeccompAction) -> Result<BpfProgram> {
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, action, architecture)?;
    // The x32 ABI passes the architecture check with other numbers for the same calls.
    let instruction = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    let refuse_x32 = vec![
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 1, 0x4000_0000),
        instruction(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
    ];
    Ok([refuse_x32, filter.try_into()?].concat())
}
