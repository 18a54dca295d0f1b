//! The system calls that are held, and what each one's arguments mean.

use libc::*;

use crate::observe::trace::Access::{self, *};

/// Which arguments name a path.
#[derive(Clone, Copy)]
pub enum Place {
    /// One that starts at the current folder.
    Plain(usize),
    /// A descriptor of a folder, and then one that starts there.
    At(usize),
}

/// Whether a link in the last part of a path is followed.
#[derive(Clone, Copy)]
pub enum Links {
    Followed,
    Kept,
    /// Unless this argument has `AT_SYMLINK_NOFOLLOW`.
    ByFlag(usize),
}

#[derive(Clone, Copy)]
pub enum Meaning {
    Touch(Place, Links, Access),
    /// A look, or with `AT_EMPTY_PATH` in this argument a question about a file that is open already.
    Stat(usize),
    /// The flags follow the path.
    Open(Place),
    /// A structure that starts with the flags follows the path.
    OpenHow,
    Execute(Place),
    ListOpenFolder,
    Rename(Place, Place),
    HardLink(Place, Place),
    Bind,
    Listen,
    Connect,
    Ring,
    Mount,
    Filter,
    SignalHandler,
}

use Links::*;
use Meaning::*;
use Place::*;

const FCHMODAT2: c_long = 452;

const COMMON: &[(c_long, Meaning)] = &[
    (SYS_openat, Open(At(0))),
    (SYS_newfstatat, Stat(3)),
    (SYS_statx, Stat(2)),
    (SYS_getdents64, ListOpenFolder),
    (SYS_openat2, OpenHow),
    (SYS_faccessat, Touch(At(0), Followed, Look)),
    (SYS_faccessat2, Touch(At(0), ByFlag(3), Look)),
    (SYS_readlinkat, Touch(At(0), Kept, Look)),
    (SYS_chdir, Touch(Plain(0), Followed, Look)),
    (SYS_execve, Execute(Plain(0))),
    (SYS_execveat, Execute(At(0))),
    (SYS_mkdirat, Touch(At(0), Kept, Make)),
    (SYS_mknodat, Touch(At(0), Kept, Make)),
    (SYS_symlinkat, Touch(At(1), Kept, Make)),
    (SYS_unlinkat, Touch(At(0), Kept, Remove)),
    (SYS_truncate, Touch(Plain(0), Followed, Amend)),
    (SYS_fchmodat, Touch(At(0), Followed, Amend)),
    (FCHMODAT2, Touch(At(0), ByFlag(3), Amend)),
    (SYS_fchownat, Touch(At(0), ByFlag(4), Amend)),
    (SYS_utimensat, Touch(At(0), ByFlag(3), Amend)),
    (RENAMEAT, Rename(At(0), At(2))),
    (SYS_renameat2, Rename(At(0), At(2))),
    (SYS_linkat, HardLink(At(0), At(2))),
    (SYS_bind, Bind),
    (SYS_listen, Listen),
    (SYS_connect, Connect),
    (SYS_io_uring_setup, Ring),
    (SYS_mount, Mount),
    (SYS_move_mount, Mount),
    (SYS_chroot, Mount),
    (SYS_pivot_root, Mount),
    (SYS_setns, Mount),
    (SYS_open_by_handle_at, Mount),
    (SYS_seccomp, Filter),
    (SYS_rt_sigaction, SignalHandler),
];

/// The libc crate does not name it on every target.
const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

#[cfg(target_arch = "aarch64")]
const OLDER: &[(c_long, Meaning)] = &[];

#[cfg(target_arch = "x86_64")]
const OLDER: &[(c_long, Meaning)] = &[
    (SYS_open, Open(Plain(0))),
    (SYS_creat, Touch(Plain(0), Followed, Replace)),
    (SYS_stat, Touch(Plain(0), Followed, Look)),
    (SYS_lstat, Touch(Plain(0), Kept, Look)),
    (SYS_access, Touch(Plain(0), Followed, Look)),
    (SYS_readlink, Touch(Plain(0), Kept, Look)),
    (SYS_getdents, ListOpenFolder),
    (SYS_mkdir, Touch(Plain(0), Kept, Make)),
    (SYS_mknod, Touch(Plain(0), Kept, Make)),
    (SYS_symlink, Touch(Plain(1), Kept, Make)),
    (SYS_unlink, Touch(Plain(0), Kept, Remove)),
    (SYS_rmdir, Touch(Plain(0), Kept, Remove)),
    (SYS_chmod, Touch(Plain(0), Followed, Amend)),
    (SYS_chown, Touch(Plain(0), Followed, Amend)),
    (SYS_lchown, Touch(Plain(0), Kept, Amend)),
    (SYS_utime, Touch(Plain(0), Followed, Amend)),
    (SYS_utimes, Touch(Plain(0), Followed, Amend)),
    (SYS_futimesat, Touch(At(0), Followed, Amend)),
    (SYS_rename, Rename(Plain(0), Plain(1))),
    (SYS_link, HardLink(Plain(0), Plain(1))),
];

pub fn all() -> impl Iterator<Item = (c_long, Meaning)> {
    COMMON.iter().chain(OLDER).copied()
}
