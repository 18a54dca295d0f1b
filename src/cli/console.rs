//! What every command shares: its repository, its output and how it ends.

use std::io::{IsTerminal, Write};
use std::sync::Arc;

use crate::pipeline::Diagnostics;
use crate::repo::Repo;
use crate::report::Audience;

/// The exit code, or why nothing ran.
pub(super) type Exit = Result<u8, Diagnostics>;

pub(super) fn repo() -> Result<Arc<Repo>, Diagnostics> {
    let here = std::env::current_dir().map_err(|error| format!("cannot tell the current folder: {error}"))?;
    Ok(Arc::new(Repo::discover(&here)?))
}

pub(super) fn audience() -> Audience {
    if std::io::stdout().is_terminal() { Audience::Terminal } else { Audience::Log }
}

/// Writes to stdout. A reader that has gone away, as with `| head`, is no error.
pub(super) fn print(text: &str) -> Exit {
    let coloured = anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never;
    let text = if coloured { text.into() } else { crate::text::plain(text) };
    // GitHub Actions takes `##[` for a command anywhere in a line. In JSON, this is the same text.
    let text = if text.starts_with(['{', '[']) && text.contains("##[") {
        text.replace("##[", "#\\u0023[").into()
    } else {
        text
    };
    match std::io::stdout().write_all(text.as_bytes()).and_then(|()| std::io::stdout().flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write to stdout: {error}").into())
        }
        _ => Ok(0),
    }
}

pub(super) fn complain(faults: &Diagnostics) {
    writeln!(anstream::stderr(), "{}", crate::record::redact::mask(&faults.render())).ok();
}
