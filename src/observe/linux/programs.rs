//! What there is to know about a program that a traced thread starts.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::filter::MACHINE;
use super::ptrace::Thread;
use crate::observe::trace::Program;
use crate::os;

pub enum Format {
    /// With the interpreter that its first line names, and the rest of that line.
    Script(String, Option<String>),
    /// A binary for another processor, whose system calls have other numbers.
    Foreign,
    Other,
}

pub fn format(file: &Path) -> io::Result<Format> {
    let mut start = Vec::new();
    File::open(file)?.take(256).read_to_end(&mut start)?;
    if start.starts_with(b"\x7fELF") && start.get(18..20) != Some(&MACHINE.to_le_bytes()) {
        return Ok(Format::Foreign);
    }
    let start = String::from_utf8_lossy(&start);
    let Some(line) = start.strip_prefix("#!").and_then(|rest| rest.lines().next()) else {
        return Ok(Format::Other);
    };
    Ok(match line.trim().split_once([' ', '\t']) {
        Some((interpreter, option)) => Format::Script(interpreter.to_owned(), Some(option.trim().to_owned())),
        None => Format::Script(line.trim().to_owned(), None),
    })
}

/// Under a filter, such a program starts without its privileges.
pub fn gains_privileges(file: &Path) -> bool {
    let changes_user =
        fs::metadata(file).is_ok_and(|facts| facts.mode() & (libc::S_ISUID | libc::S_ISGID) != 0);
    changes_user || rustix::fs::getxattr(file, "security.capability", &mut [0u8; 64][..]).is_ok()
}

/// To be called when the thread has just started the program.
pub fn started(thread: Thread, argv: Vec<String>) -> io::Result<Program> {
    let dir = fs::read_link(format!("/proc/{}/cwd", thread.0))?.to_string_lossy().into_owned().into();
    let mut env = Vec::new();
    for pair in String::from_utf8_lossy(&fs::read(format!("/proc/{}/environ", thread.0))?).split('\0') {
        if let Some((name, value)) = pair.split_once('=')
            && !name.starts_with(os::TREE_MARKER)
        {
            env.push((name.to_owned(), value.to_owned()));
        }
    }
    Ok(Program { argv, dir, env })
}
