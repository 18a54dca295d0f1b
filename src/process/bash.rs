//! Makes a script end at its first failure under any bash.

use std::borrow::Cow;
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use crate::shell::errexit;

fn goes_on_after_failures(bash: &Path) -> bool {
    static ANSWER: OnceLock<bool> = OnceLock::new();
    *ANSWER.get_or_init(|| {
        let mut trial = Command::new(bash);
        trial.args(["--noprofile", "--norc", "-ec", "[[ 1 = 2 ]]; exit 0"]).stdin(Stdio::null());
        trial.output().is_ok_and(|output| output.status.success())
    })
}

pub(super) fn script<'a>(bash: &Path, command: &'a str) -> io::Result<Cow<'a, str>> {
    if !errexit::may_need_guards(command) || !goes_on_after_failures(bash) {
        return Ok(command.into());
    }
    let why = "this bash is too old to stop at every failure, and gate cannot read the command to make it; install bash 4.1 or later";
    errexit::guarded(command).map(Cow::Owned).ok_or_else(|| io::Error::other(why))
}
