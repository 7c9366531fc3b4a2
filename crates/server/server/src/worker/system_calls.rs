//! The system calls that a worker may make. Any other fails with `ENOSYS`, which libraries take as a cue to do without.

use std::collections::BTreeMap;
use std::io;

use libc::*;
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

#[rustfmt::skip]
const ALLOWED: &[c_long] = &[
    // Memory.
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_msync, SYS_mincore, SYS_mlock, SYS_munlock,
    SYS_mbind, SYS_get_mempolicy, SYS_set_mempolicy, SYS_membarrier, SYS_memfd_create,
    // Files, where Landlock allows. It does not cover modes, owners or attributes, so nothing here changes those.
    SYS_close, SYS_close_range, SYS_read, SYS_readv, SYS_pread64, SYS_write, SYS_writev, SYS_pwrite64, SYS_lseek,
    SYS_fstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs, SYS_faccessat, SYS_faccessat2, SYS_readlinkat,
    SYS_getdents64, SYS_getcwd, SYS_mkdirat, SYS_unlinkat, SYS_renameat2, SYS_ftruncate, SYS_fallocate, SYS_fsync,
    SYS_fdatasync, SYS_flock, SYS_dup, SYS_dup3, SYS_pipe2,
    // The sockets that it is given.
    SYS_sendmsg, SYS_sendto, SYS_recvmsg, SYS_recvfrom, SYS_shutdown, SYS_getsockopt, SYS_setsockopt,
    // Waiting.
    SYS_futex, SYS_futex_waitv, SYS_ppoll, SYS_pselect6, SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait, SYS_eventfd2,
    SYS_timerfd_create, SYS_timerfd_settime, SYS_nanosleep, SYS_clock_nanosleep, SYS_sched_yield, SYS_restart_syscall,
    // Threads, and the compiler's process.
    SYS_set_tid_address, SYS_set_robust_list, SYS_rseq, SYS_execve, SYS_wait4, SYS_waitid, SYS_exit, SYS_exit_group,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigtimedwait, SYS_sigaltstack,
    // Questions.
    SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday, SYS_getrandom, SYS_getpid, SYS_getppid, SYS_gettid, SYS_getuid,
    SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getcpu, SYS_getrusage, SYS_getpriority, SYS_sysinfo, SYS_uname,
    SYS_sched_getaffinity, SYS_sched_getparam, SYS_sched_getscheduler, SYS_sched_get_priority_min,
    SYS_sched_get_priority_max,
];

/// Older forms of those, which Arm never had.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const OLD_FORMS: &[c_long] = &[
    SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_mkdir, SYS_rmdir, SYS_unlink, SYS_rename, SYS_renameat,
    SYS_dup2, SYS_pipe, SYS_poll, SYS_select, SYS_epoll_wait, SYS_time, SYS_arch_prctl,
];
/// `renameat`, which the crate has no name for.
#[cfg(not(target_arch = "x86_64"))]
const OLD_FORMS: &[c_long] = &[38];

/// These make another process the target of a descriptor's signals: `F_SETOWN_EX`, and `FIOSETOWN` and `SIOCSPGRP`.
const SET_OWNER_EX: u64 = 15;
const SET_SOCKET_OWNER: [u64; 2] = [0x8901, 0x8902];
/// These change the attributes of a file that is open only for reading: `FS_IOC_SETFLAGS` and `FS_IOC_FSSETXATTR`.
const SET_ATTRIBUTES: [u64; 2] = [0x4008_6602, 0x401c_5820];
const NAMESPACES: c_int = CLONE_NEWNS
    | CLONE_NEWCGROUP
    | CLONE_NEWUTS
    | CLONE_NEWIPC
    | CLONE_NEWUSER
    | CLONE_NEWPID
    | CLONE_NEWNET
    | CLONE_PARENT;

/// An argument's number, and how it compares with a value.
type Test = (u8, SeccompCmpOp, u64);

/// Says whether the kernel has filters. With `signals_are_confined`, something else keeps signals among its own processes.
pub fn filter(signals_are_confined: bool) -> io::Result<bool> {
    let own = |request: c_int| vec![(0, Eq, request as u64)];
    // Before Linux 6.2, Landlock lets whoever may read a file empty it as they open it.
    let open = |flags| {
        let mode = |mode: c_int| vec![(flags, MaskedEq(O_ACCMODE as u64), mode as u64)];
        vec![vec![(flags, MaskedEq(O_TRUNC as u64), 0)], mode(O_WRONLY), mode(O_RDWR)]
    };
    // A call is allowed if it passes all the tests of one of its rows. `clone3` is left out, as its flags cannot be tested.
    let tested = [
        (SYS_openat, open(2)),
        #[cfg(target_arch = "x86_64")]
        (SYS_open, open(1)),
        (SYS_clone, vec![vec![(0, MaskedEq(NAMESPACES as u64), 0)]]),
        // A pair for datagrams could send to any socket that has a name.
        (SYS_socketpair, vec![vec![(0, Eq, AF_UNIX as u64), (1, MaskedEq(0xf), SOCK_STREAM as u64)]]),
        (SYS_fcntl, vec![vec![(1, Ne, F_SETOWN as u64), (1, Ne, SET_OWNER_EX), (1, Ne, F_SETLEASE as u64)]]),
        (SYS_ioctl, vec![SET_SOCKET_OWNER.iter().chain(&SET_ATTRIBUTES).map(|&request| (1, Ne, request)).collect()]),
        (SYS_prctl, [PR_SET_NAME, PR_GET_NAME, PR_SET_PDEATHSIG, PR_SET_TIMERSLACK, PR_SET_VMA].map(own).into()),
        // Only of itself, and of a file that it has open.
        (SYS_prlimit64, vec![own(0)]),
        (SYS_sched_setaffinity, vec![own(0)]),
        (SYS_utimensat, vec![vec![(1, Eq, 0)]]),
    ];
    let mut allowed =
        BTreeMap::from_iter(ALLOWED.iter().chain(OLD_FORMS).map(|&call| (call, Vec::new())).chain(tested));
    allowed.insert(SYS_tgkill, Vec::new());
    // A compiler inherits this, and has another pid. Its `abort` must leave `errno` alone, so the call seems to succeed.
    let others = BTreeMap::from([(SYS_tgkill, vec![vec![(0, Ne, std::process::id().into())]])]);
    let has_filters = signals_are_confined || apply(others, SeccompAction::Errno(0), SeccompAction::Allow)?;
    Ok(has_filters && apply(allowed, SeccompAction::Allow, SeccompAction::Errno(ENOSYS as u32))?)
}

fn apply(calls: BTreeMap<c_long, Vec<Vec<Test>>>, listed: SeccompAction, other: SeccompAction) -> io::Result<bool> {
    let program = || -> Result<BpfProgram, seccompiler::BackendError> {
        let rules = calls.into_iter().map(|(call, rows)| {
            // The kernel reads only 32 bits of these arguments, but for the pointer.
            let width = || if call == SYS_utimensat { SeccompCmpArgLen::Qword } else { SeccompCmpArgLen::Dword };
            let test = |(argument, comparison, value)| SeccompCondition::new(argument, width(), comparison, value);
            let rule = |row: Vec<Test>| SeccompRule::new(row.into_iter().map(test).collect::<Result<_, _>>()?);
            Ok((call, rows.into_iter().map(rule).collect::<Result<_, _>>()?))
        });
        SeccompFilter::new(rules.collect::<Result<_, _>>()?, other, listed, std::env::consts::ARCH.try_into()?)?
            .try_into()
    };
    match seccompiler::apply_filter(&program().map_err(io::Error::other)?) {
        Err(seccompiler::Error::Seccomp(_)) => Ok(false),
        outcome => outcome.map(|()| true).map_err(io::Error::other),
    }
}
