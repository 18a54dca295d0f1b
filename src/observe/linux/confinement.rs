//! A sandbox as gate holds it: a policy, and a thread under Landlock that starts the commands.
//!
//! Landlock applies to a thread and to all that it starts. One thread serves all commands of a sandbox, so that they
//! share a domain, within which they may signal each other.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Sender};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    RulesetStatus, Scope, path_beneath_rules,
};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use super::protocol::{self, Request};
use super::registry::SandboxId;
use super::session;
use crate::observe::policy::{FilePolicy, Policy, Refusal};

/// The oldest version that lets a file move between folders. It came with Linux 5.19.
const OLDEST_LANDLOCK: ABI = ABI::V2;
/// The version whose rights to files are restricted, where the kernel has it.
const LANDLOCK_FOR_FILES: ABI = ABI::V3;

/// What root keeps: enough to own files and to become another user, but not to change the system.
const KEPT_CAPABILITIES: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::NET_BIND_SERVICE)
    .union(CapabilitySet::AUDIT_WRITE);

type Task = Box<dyn FnOnce() + Send>;

pub struct Confinement {
    pub(super) id: SandboxId,
    pub(super) policy: Policy,
    starter: Sender<Task>,
}

pub fn has_landlock() -> bool {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    ruleset.handle_access(AccessFs::from_all(OLDEST_LANDLOCK)).and_then(Ruleset::create).is_ok()
}

impl Confinement {
    pub fn new(policy: Policy) -> io::Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (starter, tasks) = mpsc::channel::<Task>();
        std::thread::Builder::new().spawn(move || {
            for task in tasks {
                task();
            }
        })?;
        let files = policy.files.clone();
        let confinement = Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), policy, starter };
        confinement.start(move || restrict_this_thread(&files))?;
        Ok(confinement)
    }

    /// Calls `spawn` on the restricted thread.
    pub fn start<T: Send + 'static>(
        &self,
        spawn: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (answer, spawned) = mpsc::channel();
        // If the thread is gone, so is the sender of the answer.
        self.starter.send(Box::new(move || _ = answer.send(spawn()))).ok();
        spawned.recv().map_err(io::Error::other)?
    }

    /// What its running commands have been refused so far.
    pub fn refusals(&self) -> io::Result<Vec<Refusal>> {
        protocol::receive(&session::ask(&Request::Refusals(self.id))?.0)
    }

    /// Kills all its processes, and waits until they are gone. Without a supervisor they are dead already.
    pub fn stop_all(&self) {
        if let Ok((channel, _)) = session::ask(&Request::StopAll(self.id)) {
            protocol::receive_bytes::<1>(&channel).ok();
        }
    }
}

fn restrict_this_thread(files: &FilePolicy) -> io::Result<()> {
    if apply_landlock(files).map_err(io::Error::other)? == RulesetStatus::NotEnforced {
        return Err(io::Error::other("this kernel does not enforce Landlock"));
    }
    // Landlock has set `no_new_privs`, so no program gets the others back.
    let mut sets = capabilities(None)?;
    sets.effective &= KEPT_CAPABILITIES;
    sets.permitted &= KEPT_CAPABILITIES;
    sets.inheritable &= KEPT_CAPABILITIES;
    Ok(set_capabilities(None, sets)?)
}

fn apply_landlock(files: &FilePolicy) -> Result<RulesetStatus, RulesetError> {
    let read = AccessFs::from_read(LANDLOCK_FOR_FILES);
    let all = AccessFs::from_all(LANDLOCK_FOR_FILES);
    let status = Ruleset::default()
        .handle_access(all)?
        .scope(Scope::Signal | Scope::AbstractUnixSocket)?
        .create()?
        // Tools list the folders above their own, and a rule for one folder holds for all below it.
        .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(files.readable_roots(), read))?
        .add_rules(path_beneath_rules(&files.devices, read | AccessFs::WriteFile | AccessFs::Truncate))?
        .add_rules(path_beneath_rules(&files.writable, all))?
        .restrict_self()?;
    Ok(status.ruleset)
}
