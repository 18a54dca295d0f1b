//! Serves the stops of one command's processes until the last of them has ended.
//!
//! A signal cannot take a process out of a ptrace stop. It waits, and arrives once the call goes on, as it would
//! have without a tracer.

use std::collections::HashMap;
use std::sync::Arc;

use super::calls::{self, Effect, Meaning};
use super::decode::{self, Action, Call};
use super::guard::{Denied, Guard};
use super::ptrace::{self, Registers, Stop, Thread};
use super::recorder::Recorder;
use super::registry::{self, Supervised};
use super::relocate::relocate;
use super::substitute::Substitution;
use crate::observe::trace::Blind;

pub struct Tracing<'a> {
    command: &'a Arc<Supervised>,
    meanings: HashMap<i64, Meaning>,
    recorder: Recorder<'a>,
    guard: Option<Guard<'a>>,
    /// The registers of the threads whose present call has other arguments than they passed.
    substituted: HashMap<Thread, Registers>,
    is_ending: bool,
}

impl<'a> Tracing<'a> {
    pub fn new(command: &'a Arc<Supervised>, guard: Option<Guard<'a>>) -> Self {
        Self {
            command,
            meanings: calls::all(guard.is_some()).collect(),
            recorder: Recorder::new(command),
            guard,
            substituted: HashMap::new(),
            is_ending: false,
        }
    }

    pub fn serve(&mut self) {
        while let Some((thread, stop)) = ptrace::next_stop() {
            match stop {
                Stop::BeforeCall => self.before_call(thread),
                Stop::AfterCall => self.after_call(thread),
                Stop::Executed => self.executed(thread),
                Stop::Signal(signal) => {
                    thread.undo_needless_interruption().ok();
                    thread.resume(signal);
                }
                Stop::Suspended => {
                    self.command.threads().insert(thread);
                    thread.leave_suspended();
                }
                Stop::Other => {
                    self.command.threads().insert(thread);
                    thread.resume(0);
                }
                // A parent cannot wait for a traced child until the tracer has, although the child's pidfd
                // already says that it has ended. Programs that use tokio panic at that.
                Stop::Ending => {
                    self.forget(thread);
                    thread.release();
                }
                Stop::Ended => self.forget(thread),
            }
        }
    }

    fn forget(&mut self, thread: Thread) {
        self.command.note_end(thread);
        self.substituted.remove(&thread);
        self.recorder.forget(thread);
    }

    fn before_call(&mut self, thread: Thread) {
        // This and the requests below fail only if the thread has been killed.
        let Ok(registers) = thread.registers() else { return };
        let call = Call { thread, registers };
        let mut substitution = Substitution::of(&call);
        match self.examine(&call, &mut substitution) {
            Err(Denied(error)) => _ = thread.fail_call(registers, error),
            Ok(()) if substitution.is_used => {
                substitution.apply().ok();
                self.substituted.insert(thread, registers);
                return thread.resume_until_call_ends();
            }
            Ok(()) => {}
        }
        thread.resume(0);
    }

    fn after_call(&mut self, thread: Thread) {
        if let Some(before) = self.substituted.remove(&thread) {
            thread.restore_arguments(before).ok();
        }
        thread.resume(0);
    }

    fn executed(&mut self, thread: Thread) {
        let former = thread.former_self().unwrap_or(thread);
        if former != thread {
            self.command.threads().remove(&former);
        }
        self.substituted.remove(&former);
        // The thread that had this id was forgotten when it ended.
        self.command.threads().insert(thread);
        self.recorder.record_start(thread, former);
        thread.resume(0);
    }

    fn examine(&mut self, call: &Call, substitution: &mut Substitution) -> Result<(), Denied> {
        // What a command outside a sandbox left running is only let through.
        if self.guard.is_none() && !self.command.is_running() {
            return Ok(());
        }
        // A filter of the program's own may ask for other stops.
        let Some(meaning) = self.meanings.get(&call.registers.number()).copied() else { return Ok(()) };
        let mut action = match call.decode(meaning) {
            Ok(action) => action,
            Err(error) if decode::is_harmless(&error) => return Ok(()),
            Err(_) => return self.pass_unread(meaning),
        };
        if let Some(guard) = &mut self.guard {
            relocate(&guard.policy.files, call, &mut action, substitution)
                .map_err(|_| Denied(libc::ENOMEM))?;
            guard.check(call, &action, substitution)?;
        }
        let reached = self.recorder.record(call, &action).unwrap_or_else(|error| {
            if !decode::is_harmless(&error) {
                self.recorder.lose_sight(Blind::Unavailable);
            }
            None
        });
        let Some(guard) = &self.guard else {
            self.end_if_hindered();
            return Ok(());
        };
        // The trace has resolved the path already, which spares most reads a second walk.
        if !reached.is_some_and(|path| guard.policy.files.hides(&path)) {
            return Ok(());
        }
        match &action {
            Action::Touch(uses) if uses[0].effect.changes_nothing() => {
                guard.check_read(call.thread, &uses[0])
            }
            Action::Execute(program, _) => guard.check_read(call.thread, program),
            _ => Ok(()),
        }
    }

    /// A process can close its memory to others, as `ssh-agent` does. Only what Landlock covers may then go on.
    fn pass_unread(&self, meaning: Meaning) -> Result<(), Denied> {
        self.recorder.lose_sight(Blind::Unavailable);
        let needs_guard = matches!(
            meaning,
            Meaning::Touch(_, _, Effect::SetAttributes | Effect::SetTimes)
                | Meaning::Control
                | Meaning::Connect
                | Meaning::SendTo
        );
        if needs_guard && self.guard.is_some() { Err(Denied(libc::EPERM)) } else { Ok(()) }
    }

    /// Outside a sandbox the command can run without the supervisor, so it must not go on with a failed call.
    fn end_if_hindered(&mut self) {
        if self.is_ending || !self.command.is_being_ended() {
            return;
        }
        self.is_ending = true;
        self.command.signal(libc::SIGTERM);
        let commands = [self.command.clone()];
        std::thread::spawn(move || registry::terminate(&commands));
    }
}
