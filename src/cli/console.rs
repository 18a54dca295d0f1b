//! What every command shares: its repository, its output and how it ends.

use std::io::{IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::Arc;

use crate::pipeline::Diagnostics;
use crate::repo::Repo;
use crate::report::Audience;
use crate::text::re;

/// A terminal with fewer columns is left to break lines itself.
const NARROWEST: usize = 40;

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
    let width = columns(std::io::stderr());
    let shown = crate::record::redact::mask(&faults.render_within(width)).into_owned();
    writeln!(anstream::stderr(), "{}", fitted(&shown, width).trim_end()).ok();
}

pub(super) fn print_as(format: &str, text: &str) -> Exit {
    if format == "text" { print_wrapped(text) } else { print(text) }
}

/// Writes a report for people. In a terminal, a long line breaks between words and goes on indented.
pub(super) fn print_wrapped(text: &str) -> Exit {
    print(&fitted(text, columns(std::io::stdout())))
}

/// The width of a terminal. A pipe or file has none.
fn columns(stream: impl AsFd) -> Option<usize> {
    let width = usize::from(rustix::termios::tcgetwinsize(stream).ok()?.ws_col);
    (width >= NARROWEST).then_some(width)
}

fn fitted(text: &str, width: Option<usize>) -> String {
    match width {
        Some(width) => text.lines().map(|line| wrapped(line, width) + "\n").collect(),
        None => text.to_owned(),
    }
}

fn wrapped(line: &str, width: usize) -> String {
    let plain = crate::text::plain(line);
    // A line of source, and a command to copy, stay as they are.
    if plain.contains('│') || re!(r"^[ 0-9]+\|").is_match(&plain) || plain.starts_with("  rerun:") {
        return line.to_owned();
    }
    let indent = " ".repeat(plain.len() - plain.trim_start().len() + 4);
    let options = textwrap::Options::new(width)
        .subsequent_indent(&indent)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(line, options)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_long_line_breaks_between_words_and_colours_take_no_room() {
        let line = "  \x1b[1mfix:\x1b[0m pass --allow-conditional to ship";
        assert_eq!(
            super::wrapped(line, 27),
            "  \x1b[1mfix:\x1b[0m pass\n      --allow-conditional\n      to ship"
        );
    }
}
