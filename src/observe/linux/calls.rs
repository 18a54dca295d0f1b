//! The system calls at which a process is stopped, and what each one's arguments mean.

use libc::*;

use crate::observe::trace::Access;

/// Which arguments name a path.
#[derive(Clone, Copy)]
pub enum Place {
    /// One that starts at the current folder.
    Plain(usize),
    /// A descriptor of a folder, and then one that starts there.
    At(usize),
    /// A descriptor of the file itself.
    Descriptor(usize),
}

/// Whether a link in the last part of a path is followed.
#[derive(Clone, Copy)]
pub enum Links {
    Followed,
    Kept,
    /// Unless this argument has `AT_SYMLINK_NOFOLLOW`.
    ByFlag(usize),
    /// Only if this argument has `AT_SYMLINK_FOLLOW`.
    OnRequest(usize),
}

/// What a call does to a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Look,
    /// Asks whether it may be written.
    AskToWrite,
    Read,
    /// Opens it if it is a folder.
    OpenFolder,
    List,
    /// Opens it for writing with these flags.
    Write(c_int),
    /// Makes a file without a name in this folder.
    MakeUnnamed,
    Make,
    Remove,
    /// Changes its mode, owner or extended attributes.
    SetAttributes,
    SetTimes,
    MoveAway,
    MoveOnto,
    /// Gives it a second name.
    LinkFrom,
}

impl Effect {
    pub fn of_open(flags: c_int) -> Self {
        let only_reads = flags & (O_ACCMODE | O_CREAT | O_TRUNC) == O_RDONLY;
        if flags & O_PATH != 0 {
            Self::Look
        } else if flags & O_TMPFILE == O_TMPFILE {
            Self::MakeUnnamed
        } else if flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL {
            Self::Make
        } else if only_reads && flags & O_DIRECTORY != 0 {
            Self::OpenFolder
        } else if only_reads {
            Self::Read
        } else {
            Self::Write(flags)
        }
    }

    pub fn changes_nothing(self) -> bool {
        matches!(self, Self::Look | Self::AskToWrite | Self::Read | Self::OpenFolder | Self::List)
    }

    /// How a trace notes it.
    pub fn accesses(self) -> &'static [Access] {
        match self {
            Self::Look | Self::AskToWrite | Self::OpenFolder | Self::MakeUnnamed => &[Access::Look],
            Self::Read | Self::LinkFrom => &[Access::Read],
            Self::List => &[Access::List],
            Self::Write(flags) if flags & O_TRUNC != 0 => &[Access::Replace],
            Self::Write(flags) if flags & O_ACCMODE == O_WRONLY => &[Access::Amend],
            Self::Write(_) => &[Access::Read, Access::Amend],
            Self::Make => &[Access::Make],
            Self::Remove => &[Access::Remove],
            Self::SetAttributes => &[Access::Amend],
            Self::SetTimes => &[Access::SetTimes],
            Self::MoveAway => &[Access::Read, Access::MoveAway],
            Self::MoveOnto => &[Access::Replace],
        }
    }
}

#[derive(Clone, Copy)]
pub enum Meaning {
    Touch(Place, Links, Effect),
    /// A look, or with `AT_EMPTY_PATH` in this argument a question about a file that is open already.
    Stat(usize),
    /// `access`, with the argument that holds the rights in question.
    Ask(Place, Links, usize),
    /// With the argument that holds the flags.
    Open(Place, usize),
    /// A structure that starts with the flags follows the path.
    OpenHow,
    /// With the argument that holds the program's arguments.
    Execute(Place, usize),
    Rename(Place, Place),
    /// A rename that can also exchange the two.
    RenameWithFlags,
    HardLink(Place, Links, Place),
    /// The first argument is the link's target.
    SymbolicLink(Place),
    /// An `ioctl`. Only those in [`ATTRIBUTE_REQUESTS`] matter.
    Control,
    Bind,
    Connect,
    SendTo,
    SendMessage,
    SendMessages,
    Signal,
    Ring,
    Mount,
    /// A `seccomp`. Only one that asks for a listener matters.
    Filter,
    Debug,
    /// Only one that asks not to be traced matters.
    Spawn,
}

impl Meaning {
    /// Whether the call is about files alone, and so can go to the listener.
    pub fn is_about_files(self) -> bool {
        matches!(
            self,
            Touch(..)
                | Stat(_)
                | Ask(..)
                | Open(..)
                | OpenHow
                | Rename(..)
                | RenameWithFlags
                | HardLink(..)
                | SymbolicLink(_)
        )
    }
}

use Effect::*;
use Links::*;
use Meaning::*;
use Place::*;

/// `FS_IOC_SETFLAGS`, `FS_IOC_SETVERSION` and `FS_IOC_FSSETXATTR`, which `chattr` uses.
pub const ATTRIBUTE_REQUESTS: [u32; 3] = [0x4008_6602, 0x4008_7602, 0x401c_5820];

// The libc crate does not name these on every target.
const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const GETXATTRAT: c_long = 464;
const LISTXATTRAT: c_long = 465;
const REMOVEXATTRAT: c_long = 466;
const FILE_GETATTR: c_long = 468;
const FILE_SETATTR: c_long = 469;

const COMMON: &[(c_long, Meaning)] = &[
    (SYS_openat, Open(At(0), 2)),
    (SYS_newfstatat, Stat(3)),
    (SYS_statx, Stat(2)),
    (SYS_getdents64, Touch(Descriptor(0), Followed, List)),
    (SYS_openat2, OpenHow),
    (SYS_faccessat, Ask(At(0), Followed, 2)),
    (SYS_faccessat2, Ask(At(0), ByFlag(3), 2)),
    (SYS_readlinkat, Touch(At(0), Kept, Look)),
    (SYS_chdir, Touch(Plain(0), Followed, Look)),
    (SYS_statfs, Touch(Plain(0), Followed, Look)),
    (SYS_inotify_add_watch, Touch(Plain(1), Followed, Look)),
    (SYS_name_to_handle_at, Touch(At(0), OnRequest(4), Look)),
    (SYS_getxattr, Touch(Plain(0), Followed, Look)),
    (SYS_lgetxattr, Touch(Plain(0), Kept, Look)),
    (SYS_listxattr, Touch(Plain(0), Followed, Look)),
    (SYS_llistxattr, Touch(Plain(0), Kept, Look)),
    (GETXATTRAT, Touch(At(0), ByFlag(2), Look)),
    (LISTXATTRAT, Touch(At(0), ByFlag(2), Look)),
    (FILE_GETATTR, Touch(At(0), ByFlag(4), Look)),
    (SYS_execve, Execute(Plain(0), 1)),
    (SYS_execveat, Execute(At(0), 2)),
    (SYS_mkdirat, Touch(At(0), Kept, Make)),
    (SYS_mknodat, Touch(At(0), Kept, Make)),
    (SYS_symlinkat, SymbolicLink(At(1))),
    (SYS_unlinkat, Touch(At(0), Kept, Remove)),
    (SYS_truncate, Touch(Plain(0), Followed, Write(O_WRONLY))),
    (SYS_fchmod, Touch(Descriptor(0), Kept, SetAttributes)),
    (SYS_fchmodat, Touch(At(0), Followed, SetAttributes)),
    (FCHMODAT2, Touch(At(0), ByFlag(3), SetAttributes)),
    (SYS_fchown, Touch(Descriptor(0), Kept, SetAttributes)),
    (SYS_fchownat, Touch(At(0), ByFlag(4), SetAttributes)),
    (SYS_utimensat, Touch(At(0), ByFlag(3), SetTimes)),
    (SYS_setxattr, Touch(Plain(0), Followed, SetAttributes)),
    (SYS_lsetxattr, Touch(Plain(0), Kept, SetAttributes)),
    (SYS_fsetxattr, Touch(Descriptor(0), Kept, SetAttributes)),
    (SETXATTRAT, Touch(At(0), ByFlag(2), SetAttributes)),
    (SYS_removexattr, Touch(Plain(0), Followed, SetAttributes)),
    (SYS_lremovexattr, Touch(Plain(0), Kept, SetAttributes)),
    (SYS_fremovexattr, Touch(Descriptor(0), Kept, SetAttributes)),
    (REMOVEXATTRAT, Touch(At(0), ByFlag(2), SetAttributes)),
    (FILE_SETATTR, Touch(At(0), ByFlag(4), SetAttributes)),
    (SYS_ioctl, Control),
    (RENAMEAT, Rename(At(0), At(2))),
    (SYS_renameat2, RenameWithFlags),
    (SYS_linkat, HardLink(At(0), OnRequest(4), At(2))),
    (SYS_bind, Bind),
    (SYS_connect, Connect),
    (SYS_io_uring_setup, Ring),
    (SYS_mount, Mount),
    (SYS_umount2, Mount),
    (SYS_open_tree, Mount),
    (SYS_fsmount, Mount),
    (SYS_move_mount, Mount),
    (SYS_chroot, Mount),
    (SYS_pivot_root, Mount),
    (SYS_setns, Mount),
    (SYS_open_by_handle_at, Mount),
    (SYS_seccomp, Filter),
    (SYS_ptrace, Debug),
    (SYS_clone, Spawn),
];

#[cfg(target_arch = "aarch64")]
const OLDER: &[(c_long, Meaning)] = &[];

#[cfg(target_arch = "x86_64")]
const OLDER: &[(c_long, Meaning)] = &[
    (SYS_open, Open(Plain(0), 1)),
    (SYS_creat, Touch(Plain(0), Followed, Write(O_WRONLY | O_CREAT | O_TRUNC))),
    (SYS_stat, Touch(Plain(0), Followed, Look)),
    (SYS_lstat, Touch(Plain(0), Kept, Look)),
    (SYS_access, Ask(Plain(0), Followed, 1)),
    (SYS_readlink, Touch(Plain(0), Kept, Look)),
    (SYS_getdents, Touch(Descriptor(0), Followed, List)),
    (SYS_mkdir, Touch(Plain(0), Kept, Make)),
    (SYS_mknod, Touch(Plain(0), Kept, Make)),
    (SYS_symlink, SymbolicLink(Plain(1))),
    (SYS_unlink, Touch(Plain(0), Kept, Remove)),
    (SYS_rmdir, Touch(Plain(0), Kept, Remove)),
    (SYS_chmod, Touch(Plain(0), Followed, SetAttributes)),
    (SYS_chown, Touch(Plain(0), Followed, SetAttributes)),
    (SYS_lchown, Touch(Plain(0), Kept, SetAttributes)),
    (SYS_utime, Touch(Plain(0), Followed, SetTimes)),
    (SYS_utimes, Touch(Plain(0), Followed, SetTimes)),
    (SYS_futimesat, Touch(At(0), Followed, SetTimes)),
    (SYS_rename, Rename(Plain(0), Plain(1))),
    (SYS_link, HardLink(Plain(0), Kept, Plain(1))),
];

/// These tell nothing about a command's inputs, so only a confined one is stopped at them.
const CONFINED: &[(c_long, Meaning)] = &[
    (SYS_sendto, SendTo),
    (SYS_sendmsg, SendMessage),
    (SYS_sendmmsg, SendMessages),
    (SYS_kill, Signal),
    (SYS_tkill, Signal),
    (SYS_rt_sigqueueinfo, Signal),
];

pub fn all(is_confined: bool) -> impl Iterator<Item = (c_long, Meaning)> {
    let confined = if is_confined { CONFINED } else { &[] };
    COMMON.iter().chain(OLDER).chain(confined).copied()
}
