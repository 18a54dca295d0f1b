//! Observation of real interpreters.
#![cfg(target_os = "linux")]

use crate::speed::observe::sees_every_file;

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
