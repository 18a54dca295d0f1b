//! What stderr shows while a run goes on.

use std::collections::HashMap;
use std::io::{IsTerminal, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::style::{self, DIM, paint};
use crate::os::locked;
use crate::record::{Outcome, Status, redact};
use crate::step::Observer;
use crate::text;

/// The least time between two lines on one step's progress, where no line can be drawn again.
const BETWEEN_LINES: Duration = Duration::from_secs(10);

pub struct Progress {
    last_told: Mutex<HashMap<String, Instant>>,
    live: Option<Live>,
    verbose: bool,
    /// One question at a time.
    asking: Mutex<()>,
}

/// A line for each running step, below a count of those that have ended.
struct Live {
    all: MultiProgress,
    total: ProgressBar,
    running: Mutex<HashMap<String, ProgressBar>>,
    failed: Mutex<Vec<String>>,
}

fn look(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner())
}

impl Progress {
    pub fn new(pipeline: &str, steps: usize, verbose: bool) -> Self {
        let is_live =
            std::io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|kind| kind != "dumb");
        let live = is_live.then(|| {
            let all = MultiProgress::new();
            let total = all.add(
                ProgressBar::new(steps as u64)
                    .with_style(look("{prefix}: {pos} of {len} done {wide_msg}"))
                    .with_prefix(text::inert(pipeline)),
            );
            Live { all, total, running: Mutex::default(), failed: Mutex::default() }
        });
        Self { live, verbose, last_told: Mutex::default(), asking: Mutex::new(()) }
    }

    fn print(&self, lines: &str) {
        // Nobody may be reading, and that must not end the run.
        let write = || match anstream::AutoStream::choice(&std::io::stderr()) {
            anstream::ColorChoice::Never => _ = std::io::stderr().write_all(text::plain(lines).as_bytes()),
            _ => _ = std::io::stderr().write_all(lines.as_bytes()),
        };
        self.live.as_ref().map_or_else(write, |live| live.all.suspend(write));
    }

    pub fn close(&self) {
        if let Some(live) = &self.live {
            live.total.finish_and_clear();
            live.all.clear().ok();
        }
    }
}

impl Observer for Progress {
    fn started(&self, id: &str) {
        if let Some(live) = &self.live {
            let bar = live.all.add(
                ProgressBar::new_spinner()
                    .with_style(look("{spinner} {msg} {elapsed}"))
                    .with_message(text::inert(id)),
            );
            bar.enable_steady_tick(Duration::from_millis(100));
            live.total.tick();
            locked(&live.running).insert(id.to_owned(), bar);
        }
    }

    fn finished(&self, outcome: &Outcome) {
        let step = &outcome.step;
        if let Some(live) = &self.live {
            if let Some(bar) = locked(&live.running).remove(&step.id) {
                bar.finish_and_clear();
                live.all.remove(&bar);
                live.total.inc(1);
                live.total.set_length(live.total.length().unwrap_or(0).max(live.total.position()));
            }
            if step.status == Status::Failed {
                let mut failed = locked(&live.failed);
                failed.push(text::inert(&step.id));
                live.total.set_message(format!("- failed: {}", text::some_of(&failed)));
            }
        } else if step.log.is_some() && !step.quiet {
            let status = paint(style::of_status(step.status).0, step.status.name());
            self.print(&format!(
                "[{}] {status} {}\n",
                text::inert(&step.id),
                if step.cached {
                    "(cached)".into()
                } else {
                    format!("in {}", text::duration(Duration::from_millis(step.duration_ms)))
                }
            ));
        }
    }

    fn progressed(&self, id: &str, said: &str) {
        if let Some(live) = &self.live {
            if let Some(bar) = locked(&live.running).get(id) {
                bar.set_message(text::inert(&format!("{id}: {said}")));
            }
            return;
        }
        let mut last_told = locked(&self.last_told);
        if last_told.get(id).is_none_or(|last| last.elapsed() >= BETWEEN_LINES) {
            last_told.insert(id.to_owned(), Instant::now());
            self.print(&format!("[{}] {}\n", text::inert(id), text::inert(said)));
        }
    }

    fn test_failed(&self, id: &str, test: &str) {
        let failed = paint(style::RED, "failed:");
        self.print(&format!("[{}] {failed} {}\n", text::inert(id), text::inert(&redact::mask(test))));
    }

    fn follows_output(&self) -> bool {
        self.verbose
    }

    fn printed(&self, id: &str, lines: &[u8]) {
        let prefix = paint(DIM, format!("[{id}]"));
        self.print(
            &text::plain(&text::decode(lines))
                .lines()
                .map(|line| format!("{prefix} {}\n", text::inert(line)))
                .collect::<String>(),
        );
    }

    fn ask(&self, question: &str) -> Option<bool> {
        let live = self.live.as_ref().filter(|_| std::io::stdin().is_terminal())?;
        let _turn = self.asking.lock();
        // Hidden and not suspended, so that other steps can end while a person thinks.
        live.all.clear().ok();
        live.all.set_draw_target(indicatif::ProgressDrawTarget::hidden());
        let question = text::inert(&redact::mask(question));
        write!(std::io::stderr(), "{question} [y]es, [n]o, or Enter to decide later: ").ok();
        let mut reply = String::new();
        std::io::stdin().read_line(&mut reply).ok();
        live.all.set_draw_target(indicatif::ProgressDrawTarget::stderr());
        match reply.trim().to_lowercase().as_str() {
            "y" | "yes" => Some(true),
            "n" | "no" => Some(false),
            _ => None,
        }
    }
}
