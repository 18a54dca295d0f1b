//! Serves the stops and the notifications of one command's processes.
//!
//! A signal must not make a call fail that would have worked without gate. It cannot take a process out of a ptrace
//! stop. It can end a wait for the listener, but the tracer sees every signal first, and has the call start again.

use std::collections::HashMap;
use std::os::unix::fs::FileTypeExt;
use std::sync::Arc;

use super::calls::{self, Effect, Meaning};
use super::decode::{self, Action, Call};
use super::guard::{Denied, Guard};
use super::kernel::int;
use super::listener::Answer;
use super::ptrace::{Registers, Stop, Thread};
use super::recorder::Recorder;
use super::registry::{self, Supervised};
use super::relocate::relocate;
use super::resolve::resolve;
use super::substitute::Substitution;
use crate::observe::trace::{Blind, Hindrance};

pub struct Tracing<'a> {
    command: &'a Arc<Supervised>,
    meanings: HashMap<i64, Meaning>,
    recorder: Recorder<'a>,
    guard: Option<Guard<'a>>,
    /// The registers of the threads whose present call has other arguments than they passed.
    substituted: HashMap<Thread, Registers>,
    is_ending: bool,
    pub has_listener: bool,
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
            has_listener: false,
        }
    }

    pub fn serve_stop(&mut self, thread: Thread, stop: Stop) {
        match stop {
            Stop::BeforeCall => self.before_call(thread),
            Stop::EdgeOfCall => self.at_edge_of_call(thread),
            Stop::Executed => self.executed(thread),
            Stop::Signal(signal) => self.signalled(thread, signal),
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

    /// For a call that came to the listener.
    pub fn answer(&mut self, call: &Call) -> Answer {
        // It was examined when it got its new arguments.
        if self.substituted.contains_key(&call.thread) {
            return Answer::Allow;
        }
        let mut substitution = Substitution::default();
        match self.examine(call, &mut substitution) {
            Err(Denied(error)) => Answer::Fail(error),
            Ok(()) if substitution.is_used && self.command.owns(call.thread) => Answer::Stop,
            // Nobody would resume a thread that has asked not to be traced.
            Ok(()) if substitution.is_used => Answer::Fail(libc::ENOSYS),
            Ok(()) => Answer::Allow,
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
        let mut substitution = Substitution::of(thread, registers);
        let verdict = self.examine(&Call::of(thread, registers), &mut substitution);
        self.end_if_hindered();
        match verdict {
            Err(Denied(error)) => _ = thread.fail_call(registers, error),
            Ok(()) if substitution.is_used => {
                substitution.apply().ok();
                self.substituted.insert(thread, registers);
                return thread.resume_until_edge_of_call();
            }
            Ok(()) => {}
        }
        thread.resume(0);
    }

    /// A thread leaves a call that had other arguments, or enters again the one that the listener could not serve.
    fn at_edge_of_call(&mut self, thread: Thread) {
        if let Some(before) = self.substituted.remove(&thread) {
            thread.restore_arguments(before).ok();
        } else if thread.registers().is_ok_and(|registers| self.listened(registers.number()).is_some()) {
            return self.before_call(thread);
        }
        thread.resume(0);
    }

    fn signalled(&self, thread: Thread, signal: i32) {
        thread.undo_needless_interruption(|registers| self.cannot_block(&Call::of(thread, registers))).ok();
        if signal == libc::SIGSTOP && thread.was_asked_to_stop() {
            thread.resume_until_edge_of_call();
        } else {
            thread.resume(signal);
        }
    }

    /// What a call means, if it goes to the listener.
    fn listened(&self, number: i64) -> Option<Meaning> {
        self.meanings.get(&number).copied().filter(|meaning| self.has_listener && meaning.is_about_files())
    }

    /// Of the listener's calls, only the opening of one end of a named pipe waits in a way that a signal may end.
    fn cannot_block(&self, call: &Call) -> bool {
        let Some(meaning) = self.listened(call.number) else { return false };
        let Meaning::Open(_, flags) = meaning else { return true };
        if int(call.argument(flags)) & (libc::O_NONBLOCK | libc::O_RDWR | libc::O_PATH) != 0 {
            return true;
        }
        let Ok(mut action) = call.decode(meaning) else { return true };
        if let Some(guard) = &self.guard {
            relocate(&guard.policy.files, call, &mut action, &mut Substitution::default()).ok();
        }
        let Action::Touch(uses) = action else { return true };
        let kind = resolve(call.thread, &uses[0].path, true).and_then(|target| target.kind);
        !kind.is_some_and(|kind| kind.is_fifo())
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
        let Some(meaning) = self.meanings.get(&call.number).copied() else { return Ok(()) };
        let mut action = match call.decode(meaning) {
            Ok(action) => action,
            Err(error) if decode::is_harmless(&error) => return Ok(()),
            Err(_) => return self.pass_unread(meaning),
        };
        if let Some(guard) = &mut self.guard {
            relocate(&guard.policy.files, call, &mut action, substitution)
                .map_err(|_| Denied(libc::ENOMEM))?;
            if substitution.needs_stop() {
                return Ok(());
            }
            guard.check(call, &action, substitution)?;
        }
        if self.has_listener && matches!(action, Action::Obscure(Blind::Intercepts)) {
            self.command.hinder(Hindrance::Listener);
        }
        let reached = self.recorder.record(call, &action).unwrap_or_else(|error| {
            if !decode::is_harmless(&error) {
                self.recorder.lose_sight(Blind::Unavailable);
            }
            None
        });
        let Some(guard) = &self.guard else { return Ok(()) };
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

    /// It must not go on with a call that failed because of gate. No call that goes to the listener hinders a command.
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
