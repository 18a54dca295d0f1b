//! Notices a command that does nothing but wait for a server which nobody will start.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::ptrace::Thread;

/// How long a command may keep trying to connect.
const PATIENCE: Duration = Duration::from_secs(20);
/// Attempts that lie further apart have nothing to do with each other.
const LONGEST_PAUSE: Duration = Duration::from_secs(6);
/// The share of one processor above which it is still at work, perhaps on starting that server.
const BUSY: f64 = 0.33;

/// By port, the connections that nobody has answered.
#[derive(Default)]
pub struct Stall(HashMap<u16, Series>);

#[derive(Clone, Copy)]
struct Series {
    first: Instant,
    last: Instant,
    /// The processor time that had been used at its start.
    used: Duration,
}

impl Stall {
    /// To be called when nobody answers a connection. Says whether the command has waited long enough.
    pub fn note_refusal(&mut self, port: u16, processes: impl FnOnce() -> Vec<Thread>) -> bool {
        let now = Instant::now();
        let earlier = self.0.get(&port).copied().filter(|series| now - series.last < LONGEST_PAUSE);
        if let Some(series) = earlier.filter(|series| now - series.first < PATIENCE) {
            self.0.insert(port, Series { last: now, ..series });
            return false;
        }
        let used = processes().into_iter().filter_map(processor_time).sum();
        self.0.insert(port, Series { first: now, last: now, used });
        let Some(series) = earlier else { return false };
        // The sum falls when a process ends that has no parent here.
        used.checked_sub(series.used).is_some_and(|used| used < (now - series.first).mul_f64(BUSY))
    }

    /// To be called when any connection is let through, since the command then has something else to do.
    pub fn note_answer(&mut self) {
        self.0.clear();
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
