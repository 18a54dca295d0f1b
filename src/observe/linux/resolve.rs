//! Follows a path as the kernel would for a traced thread, by what is on the disk now.

use std::fs::{self, FileType};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

use super::ptrace::Thread;
use crate::observe::trace::MOST_LINKS;

pub struct Resolved {
    /// With no link in it but perhaps its last part.
    pub path: PathBuf,
    /// `None` if nothing is there yet.
    pub kind: Option<FileType>,
}

/// `None` where a folder on the way is missing, or the path leads to something without a name, such as a pipe.
pub fn resolve(thread: Thread, path: &Path, follows: bool) -> Option<Resolved> {
    let bytes = path.as_os_str().as_encoded_bytes();
    let follows = follows || bytes.ends_with(b"/") || bytes.ends_with(b"/.");
    let (mut at, mut rest) = match path.parent().zip(path.file_name()) {
        Some((folder, name)) if is_direct(folder) => (folder.components().collect(), name.into()),
        _ => (PathBuf::from("/"), path.to_owned()),
    };
    for _ in 0..MOST_LINKS {
        match walk_to_link(thread, &mut at, &rest, follows)? {
            Walked::End(kind) => return Some(Resolved { path: at, kind }),
            Walked::Link { remaining } => rest = remaining,
        }
    }
    None
}

/// Whether a path leads to a folder without a link or `..`. One call tells that, where a walk takes one for each part.
fn is_direct(folder: &Path) -> bool {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    !folder.components().any(|part| part == Component::ParentDir)
        && openat2(CWD, folder, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).is_ok()
}

enum Walked {
    End(Option<FileType>),
    /// The link's target, and after it what was left of the path.
    Link {
        remaining: PathBuf,
    },
}

fn walk_to_link(thread: Thread, at: &mut PathBuf, path: &Path, follows: bool) -> Option<Walked> {
    let mut parts = path.components();
    while let Some(part) = parts.next() {
        if part == Component::ParentDir {
            at.pop();
        } else if part != Component::CurDir {
            at.push(part);
        }
        let is_last = parts.clone().next().is_none();
        let kind = at.symlink_metadata().ok().map(|facts| facts.file_type());
        if kind.is_some_and(|kind| kind.is_symlink()) && (follows || !is_last) {
            let remaining = link_target(thread, at)?.join(parts.as_path());
            at.pop();
            return Some(Walked::Link { remaining });
        }
        if is_last {
            return Some(Walked::End(kind));
        }
        kind.filter(FileType::is_dir)?;
    }
    None
}

fn link_target(thread: Thread, link: &Path) -> Option<PathBuf> {
    // These would lead to the supervisor.
    if link == Path::new("/proc/self") || link == Path::new("/proc/thread-self") {
        return Some(thread.0.to_string().into());
    }
    let target = fs::read_link(link).ok()?;
    let has_no_name = link.starts_with("/proc") && link.with_file_name(&target).symlink_metadata().is_err();
    (!has_no_name).then_some(target)
}
