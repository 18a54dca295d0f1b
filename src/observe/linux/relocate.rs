//! Leads some paths to the sandbox's own files: new entries of `/tmp`, and `/etc/hosts`.
//!
//! Scripts write to `/tmp/name` whatever TMPDIR says. Without user namespaces there is no private `/tmp` to
//! mount, and a writable one would expose the user's files and let two jobs collide.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::calls::Effect;
use super::decode::{Action, Address, Call, PathUse};
use super::programs::{self, Format};
use super::substitute::Substitution;
use crate::observe::policy::FilePolicy;

/// Changes both the action and the call's arguments.
pub fn relocate(
    policy: &FilePolicy,
    call: &Call,
    action: &mut Action,
    substitution: &mut Substitution,
) -> io::Result<()> {
    match action {
        Action::Touch(uses) => {
            for one in uses {
                relocate_path(policy, one, substitution)?;
            }
        }
        Action::Execute(program, arguments) => {
            relocate_path(policy, program, substitution)?;
            relocate_interpreter(policy, call, program, *arguments, substitution)?;
        }
        Action::SymbolicLink { target, link } => {
            relocate_path(policy, link, substitution)?;
            // The kernel follows a link by itself.
            if let Some(private) = private_path(policy, target, Effect::Look) {
                substitution.set_path(0, &private)?;
            }
        }
        Action::Bind(path) => relocate_socket(policy, path, Effect::Make, substitution),
        Action::Connect(Address::Path(path)) => relocate_socket(policy, path, Effect::Look, substitution),
        _ => {}
    }
    Ok(())
}

fn relocate_path(policy: &FilePolicy, one: &mut PathUse, substitution: &mut Substitution) -> io::Result<()> {
    if let Some(argument) = one.argument
        && let Some(private) = private_path(policy, &one.path, one.effect)
    {
        substitution.set_path(argument, &private)?;
        one.path = private;
    }
    Ok(())
}

fn relocate_socket(policy: &FilePolicy, path: &mut PathBuf, effect: Effect, substitution: &mut Substitution) {
    // If the private path is too long for a socket, the real one is refused and reported.
    if let Some(private) = private_path(policy, path, effect)
        && substitution.set_socket_path(&private).is_ok()
    {
        *path = private;
    }
}

/// The kernel would not find an interpreter such as `/tmp/venv/bin/python`, so this starts it as the kernel does.
fn relocate_interpreter(
    policy: &FilePolicy,
    call: &Call,
    script: &PathUse,
    arguments: u64,
    substitution: &mut Substitution,
) -> io::Result<()> {
    let Some(argument) = script.argument.filter(|_| script.path.is_file()) else { return Ok(()) };
    let Ok(Format::Script(interpreter, option)) = programs::format(&script.path) else { return Ok(()) };
    let Some(private) = private_path(policy, Path::new(&interpreter), Effect::Read) else { return Ok(()) };
    let mut words = vec![substitution.push_text(&interpreter)?];
    if let Some(option) = option {
        words.push(substitution.push_text(option)?);
    }
    words.push(call.argument(argument));
    words.extend(call.pointers(arguments)?.into_iter().skip(1));
    substitution.set_path(argument, &private)?;
    substitution.set_list(argument + 1, &words)
}

fn private_path(policy: &FilePolicy, path: &Path, effect: Effect) -> Option<PathBuf> {
    if path == Path::new("/etc/hosts") && effect.changes_nothing() {
        return policy.hosts.clone();
    }
    let folder = policy.system_temp.iter().find(|folder| path.starts_with(folder))?;
    let name = match path.strip_prefix(folder).ok()?.components().next() {
        Some(Component::Normal(name)) => name,
        None if effect == Effect::MakeUnnamed => return Some(policy.temp.clone()),
        _ => return None,
    };
    if policy.writable_root(path).is_some() {
        return None;
    }
    let entry = folder.join(name);
    let is_private = match entry.symlink_metadata() {
        // The user's sockets, and the folders that the policy speaks of, stay where they are.
        Ok(real) if !real.is_file() && (!real.is_dir() || policy.names_any_in(&entry)) => false,
        _ if policy.temp.join(name).symlink_metadata().is_ok() => true,
        // A folder or file of the user's can be read until the command puts its own in that place.
        Ok(real) if real.is_dir() => effect == Effect::Make && path == entry,
        Ok(_) => effect == Effect::MoveOnto || matches!(effect, Effect::Write(flags) if replaces(flags)),
        Err(_) => !effect.changes_nothing(),
    };
    if !is_private {
        return None;
    }
    // As bytes, since a slash at the end has a meaning.
    let rest = path.as_os_str().as_bytes().strip_prefix(folder.as_os_str().as_bytes())?;
    Some(OsStr::from_bytes(&[policy.temp.as_os_str().as_bytes(), rest].concat()).into())
}

fn replaces(flags: i32) -> bool {
    flags & libc::O_CREAT != 0 && flags & libc::O_TRUNC != 0
}
