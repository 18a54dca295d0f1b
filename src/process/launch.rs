//! Turns a command line into a process to start.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::record::redact;
use crate::repo::HOOK_VARIABLES;

/// Linux allows 128 KiB for one argument, and macOS 256 KiB for all of them with the environment.
pub const LONGEST_COMMAND: usize = 100 * 1024;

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
}

impl Launch {
    /// The program that the command would find under this name.
    pub fn which(&self, program: &str) -> Option<PathBuf> {
        let own = self.env.iter().rfind(|(name, _)| name == "PATH").map(|(_, path)| path.clone());
        let path = own.or_else(|| std::env::var_os("PATH"));
        which::which_in(program, path.map(|path| super::redirect::search_path(&self.dir, path)), &self.dir)
            .ok()
    }

    /// The stdout of a quick command, if it succeeds.
    pub fn output(&self) -> Option<String> {
        let output = self.direct().or_else(|| Some(self.in_shell().ok()?.0))?.output().ok()?;
        output.status.success().then(|| crate::text::decode(&output.stdout))
    }

    /// Masks what is secret of its own variables, and of a `.env` file that an earlier step may have written.
    pub(super) fn note_secrets(&self) {
        self.env.iter().for_each(|(name, value)| redact::add_variable(name, &value.to_string_lossy()));
        [".env", ".env.local"].iter().for_each(|file| redact::add_env_file(&self.dir.join(file)));
    }

    /// The command without a shell, if a shell would do nothing but split it into words.
    pub(super) fn direct(&self) -> Option<Command> {
        let harmless = |c: char| c.is_alphanumeric() || " _-+=/.,:@%".contains(c);
        let line = Some(self.command.trim()).filter(|line| line.chars().all(harmless))?;
        let mut words = line.split_ascii_whitespace();
        let program = words.next().filter(|first| !first.contains('=') && !BUILT_IN.contains(first))?;
        let mut command = self.prepared(&self.which(program)?);
        command.args(words);
        Some(command)
    }

    /// The command under bash. One too long for an argument is read from a file.
    pub(super) fn in_shell(&self) -> std::io::Result<(Command, Option<tempfile::NamedTempFile>)> {
        let bash = which::which("bash").map_err(|_| std::io::Error::other("bash is not on PATH"))?;
        let mut command = self.prepared(&bash);
        command.args(["--noprofile", "--norc", "-eo", "pipefail"]);
        let text = super::bash::script(&bash, &self.command)?;
        if text.len() <= LONGEST_COMMAND {
            command.args(["-c", "--", &text]);
            return Ok((command, None));
        }
        let script = tempfile::NamedTempFile::new()?;
        std::fs::write(&script, &*text)?;
        command.arg(script.path());
        Ok((command, Some(script)))
    }

    fn prepared(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        for name in HOOK_VARIABLES {
            command.env_remove(name);
        }
        command.current_dir(&self.dir).env("PWD", &self.dir).envs(self.env.iter().cloned());
        super::redirect::apply(&mut command, &self.dir, &self.env);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }
}
