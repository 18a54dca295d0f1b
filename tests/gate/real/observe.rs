//! Observation of real interpreters.
#![cfg(target_os = "linux")]

use crate::cache::observe::sees_every_file;

/// `os.path.isfile` takes an interrupted call for a missing file.
#[test]
#[ignore = "needs real tools"]
fn python_under_a_timer_signal_sees_every_file() {
    sees_every_file(
        "python3 -c '
import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
found = sum(os.path.isfile(f\"t/{number}\") for number in range(300))
signal.setitimer(signal.ITIMER_REAL, 0)
print(found)'",
    );
}

#[test]
#[ignore = "needs real tools"]
fn a_child_can_be_waited_for_as_soon_as_its_pidfd_says_that_it_has_ended() {
    sees_every_file(
        "python3 -c '
import os, select
def is_reaped(number):
    child = os.posix_spawnp(\"test\", [\"test\", \"-f\", f\"t/{number}\"], os.environ)
    handle = os.pidfd_open(child)
    select.select([handle], [], [])
    os.close(handle)
    return os.waitpid(child, os.WNOHANG) == (child, 0)
print(sum(map(is_reaped, range(300))))'",
    );
}
