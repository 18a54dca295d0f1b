//! Notices a command that does nothing but wait for a server which nobody will start.

use std::time::{Duration, Instant};

use super::ptrace::Thread;

/// How long a command may keep trying to connect.
const PATIENCE: Duration = Duration::from_secs(20);
/// The share of one processor above which it is still at work, perhaps on starting that server.
const BUSY: f64 = 0.1;

#[derive(Default)]
pub struct Stall {
    /// When the present series of refused connections began, and how much processor time had been used by then.
    since: Option<(Instant, Duration)>,
}

impl Stall {
    /// To be called when nobody answers a connection. Says whether the command has waited long enough.
    pub fn note_refusal(&mut self, processes: impl FnOnce() -> Vec<Thread>) -> bool {
        if self.since.is_some_and(|(start, _)| start.elapsed() < PATIENCE) {
            return false;
        }
        let used = processes().into_iter().filter_map(processor_time).sum::<Duration>();
        let Some((start, used_before)) = self.since.replace((Instant::now(), used)) else { return false };
        // The sum falls when a process ends that has no parent here.
        used.checked_sub(used_before).is_some_and(|used| used < start.elapsed().mul_f64(BUSY))
    }

    /// To be called when one of the sandbox's own servers answers.
    pub fn note_answer(&mut self) {
        self.since = None;
    }
}

/// That of a process and of the children that it has waited for.
fn processor_time(process: Thread) -> Option<Duration> {
    let facts = std::fs::read_to_string(format!("/proc/{}/stat", process.0)).ok()?;
    let (_, after_name) = facts.rsplit_once(") ")?;
    let ticks: u64 =
        after_name.split(' ').skip(11).take(4).filter_map(|field| field.parse::<u64>().ok()).sum();
    Some(Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second()))
}
