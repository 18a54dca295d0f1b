//! Turns a command line into a process to start.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use tempfile::NamedTempFile;

use super::Isolation;
use super::start::start;
use crate::observe::Tracer;
use crate::record::redact;
use crate::repo::HOOK_VARIABLES;

/// Linux allows 128 KiB for one argument, and macOS 256 KiB for all of them with the environment.
pub const LONGEST_COMMAND: usize = 100 * 1024;

const SCRIPT_PLACEHOLDER: &str = "{0}";

/// Words that bash handles itself, although a program of the same name may exist.
const BUILT_IN: &[&str] = &[
    "alias", "bg", "cd", "command", "echo", "fc", "fg", "getopts", "hash", "jobs", "kill", "printf", "pwd",
    "read", "test", "time", "type", "ulimit", "umask", "unalias", "wait",
];

#[derive(Clone, Debug, Default)]
pub struct Launch {
    pub command: String,
    pub dir: PathBuf,
    pub env: Vec<(String, OsString)>,
    /// If not empty, these words run a file that holds the command. The file replaces `{0}`, or else comes last.
    pub shell: Vec<String>,
    /// The sandbox that it runs in, whose environment replaces gate's own.
    pub isolation: Option<Arc<Isolation>>,
}

impl Launch {
    /// The program that the command would find under this name.
    pub fn which(&self, program: &str) -> Option<PathBuf> {
        find_program(program, self.search_path(), &self.dir, None)
    }

    fn search_path(&self) -> Option<OsString> {
        let own = self.env.iter().rfind(|(name, _)| name == "PATH").map(|(_, path)| path.clone());
        if let Some(isolation) = &self.isolation {
            return own.or_else(|| isolation.variable("PATH").map(OsString::from));
        }
        let path = own.or_else(|| std::env::var_os("PATH"))?;
        Some(super::redirect::search_path(&self.dir, path))
    }

    /// The stdout of a quick command, if it succeeds.
    pub fn output(&self) -> Option<String> {
        let started = start(self, None, |mut command| command.spawn()).ok()?;
        let output = started.child.wait_with_output();
        if let Some(session) = started.session {
            session.finish();
        }
        output.ok().filter(|output| output.status.success()).map(|output| crate::text::decode(&output.stdout))
    }

    /// Masks what is secret of its own variables, and of a `.env` file that an earlier step may have written.
    pub(super) fn note_secrets(&self) {
        self.env.iter().for_each(|(name, value)| redact::add_variable(name, &value.to_string_lossy()));
        [".env", ".env.local"].iter().for_each(|file| redact::add_env_file(&self.dir.join(file)));
    }

    /// The command without a shell, if a shell would do nothing but split it into words.
    pub(super) fn direct(&self, tracer: Option<&Tracer>) -> Option<Command> {
        if !self.shell.is_empty() {
            return None;
        }
        let harmless = |c: char| c.is_alphanumeric() || " _-+=/.,:@%".contains(c);
        let line = Some(self.command.trim()).filter(|line| line.chars().all(harmless))?;
        let mut words = line.split_ascii_whitespace();
        let program = words.next().filter(|first| !first.contains('=') && !BUILT_IN.contains(first))?;
        let mut command = self.prepared(&find_program(program, self.search_path(), &self.dir, tracer)?);
        command.args(words);
        Some(command)
    }

    /// The command under its own shell, or else under bash. One too long for an argument is read from a file.
    pub(super) fn in_shell(&self, tracer: Option<&Tracer>) -> io::Result<(Command, Option<NamedTempFile>)> {
        if let [program, arguments @ ..] = &self.shell[..] {
            return self.in_own_shell(program, arguments, tracer);
        }
        let bash = find_program("bash", std::env::var_os("PATH"), &self.dir, tracer);
        let bash = bash.ok_or_else(|| not_on_path("bash"))?;
        let mut command = self.prepared(&bash);
        command.args(["--noprofile", "--norc", "-eo", "pipefail"]);
        let text = super::bash::script(&bash, &self.command)?;
        if text.len() <= LONGEST_COMMAND {
            command.args(["-c", "--", &text]);
            return Ok((command, None));
        }
        let script = self.write_script(&text)?;
        command.arg(script.path());
        Ok((command, Some(script)))
    }

    fn in_own_shell(
        &self,
        program: &str,
        arguments: &[String],
        tracer: Option<&Tracer>,
    ) -> io::Result<(Command, Option<NamedTempFile>)> {
        let shell = find_program(program, self.search_path(), &self.dir, tracer);
        let mut command = self.prepared(&shell.ok_or_else(|| not_on_path(program))?);
        let script = self.write_script(&self.command)?;
        for argument in arguments {
            command.arg(argument.replace(SCRIPT_PLACEHOLDER, &script.path().to_string_lossy()));
        }
        if !arguments.iter().any(|argument| argument.contains(SCRIPT_PLACEHOLDER)) {
            command.arg(script.path());
        }
        Ok((command, Some(script)))
    }

    fn write_script(&self, text: &str) -> io::Result<NamedTempFile> {
        let script = match &self.isolation {
            Some(isolation) => NamedTempFile::new_in(&isolation.scripts)?,
            None => NamedTempFile::new()?,
        };
        std::fs::write(&script, text)?;
        Ok(script)
    }

    fn prepared(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        if let Some(isolation) = &self.isolation {
            command.env_clear().envs(&isolation.env);
        }
        for name in HOOK_VARIABLES {
            command.env_remove(name);
        }
        // bash looks at the folder that it names, which would then count among the command's inputs.
        command.env_remove("OLDPWD");
        command.current_dir(&self.dir).env("PWD", &self.dir).envs(self.env.iter().cloned());
        if self.isolation.is_none() {
            super::redirect::apply(&mut command, &self.dir, &self.env);
        }
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }
}

fn not_on_path(program: &str) -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, format!("{program} is not on PATH"))
}

/// A result also depends on the folders of PATH that lack the program, so a tracer is told of them.
fn find_program(name: &str, path: Option<OsString>, dir: &Path, tracer: Option<&Tracer>) -> Option<PathBuf> {
    let found = which::which_in(name, path.as_ref(), dir).ok();
    if let Some(tracer) = tracer.filter(|_| !name.contains('/')) {
        for folder in std::env::split_paths(&path.unwrap_or_default()) {
            let candidate = dir.join(folder).join(name);
            tracer.note_look(&candidate);
            if Some(&candidate) == found.as_ref() {
                break;
            }
        }
    }
    found
}
