//! Tells a command's write to a file from an edit that someone else saves later.
//!
//! A trace sees a file opened for writing, but not the writes. So the file is looked at during the command's next calls,
//! and the first new content is the command's. If unsure, a change is not the command's.

use std::collections::{HashMap, VecDeque};
use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::found::Found;

/// Content that arrives later than this after the file was opened may be anybody's.
const PATIENCE: SignedDuration = SignedDuration::from_millis(500);
/// Each of these costs a look at every call.
const MOST_AWAITED: usize = 8;

#[derive(Serialize, Deserialize)]
struct Awaited {
    path: String,
    before: Found,
    /// In milliseconds since 1970.
    deadline: i64,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Authorship {
    awaited: VecDeque<Awaited>,
    /// What the command left in each file. `None` once the file has held anything else.
    written: HashMap<String, Option<Found>>,
}

impl Authorship {
    /// The command is about to change a file that was there before it, and that now is `now`.
    pub fn expect_write(&mut self, path: &str, at_first: &Found, now: &Found) {
        if let Some(at) = self.awaited.iter().position(|one| one.path == path) {
            self.conclude(at);
        }
        let known = self.written.entry(path.to_owned()).or_insert_with(|| Some(at_first.clone()));
        if known.as_ref() != Some(now) {
            *known = None;
            return;
        }
        if self.awaited.len() == MOST_AWAITED {
            self.conclude(0);
        }
        let deadline = (Timestamp::now() + PATIENCE).as_millisecond();
        self.awaited.push_back(Awaited { path: path.to_owned(), before: now.clone(), deadline });
    }

    /// To be called at each of the command's calls.
    pub fn look(&mut self) {
        for at in (0..self.awaited.len()).rev() {
            let one = &self.awaited[at];
            let now = Found::at(Path::new(&one.path));
            // A file is emptied when it is opened, and filled later.
            let has_arrived = now != one.before && !matches!(now, Found::File([_, 0, ..]));
            if has_arrived || Timestamp::now().as_millisecond() > one.deadline {
                self.conclude(at);
            }
        }
    }

    fn conclude(&mut self, at: usize) {
        let Some(one) = self.awaited.remove(at) else { return };
        let now = Found::at(Path::new(&one.path));
        let is_late = matches!(now, Found::File([.., second, nanosecond])
            if second * 1000 + nanosecond / 1_000_000 > one.deadline);
        self.written.insert(one.path, (!is_late).then_some(now));
    }

    /// To be called when the command has ended.
    pub fn finish(&mut self) {
        while !self.awaited.is_empty() {
            self.conclude(0);
        }
    }

    /// Whether the command, and nobody else, made the file what it is `now`.
    pub fn is_sole_author(&self, path: &str, now: &Found) -> bool {
        self.written.get(path).is_some_and(|left| left.as_ref() == Some(now))
    }
}
