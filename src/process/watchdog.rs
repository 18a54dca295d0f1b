//! Ends a command if gate itself is killed, so that it keeps no port or lock from the next run.
//!
//! The supervisor does this for the commands that it traces. The others get a watchdog of their own.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::os::Tree;

/// A command that ends sooner needs no watchdog.
pub(super) const DELAY: Duration = Duration::from_millis(20);

/// A shell in the command's process group that sleeps until gate's end of a pipe closes.
pub(super) struct Watchdog(Child);

impl Watchdog {
    /// The command must not have been waited for, so that its group's id is still its own.
    /// Without a watchdog it runs as well, unless gate is killed.
    pub fn of(tree: &Tree) -> Option<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", include_str!("watchdog.sh"), "gate-watchdog", tree.marker()]);
        shell.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).current_dir("/");
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        tree.start_within(shell).map(Self)
    }
}

impl Drop for Watchdog {
    /// Ends it before its pipe closes, or it would end the daemons that are meant to live on.
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}
