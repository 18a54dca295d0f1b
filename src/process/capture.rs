//! Takes a command's output to its log without its secrets, keeping only its start and end in memory.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use crate::record::Finding;
use crate::record::redact::Masker;
use crate::text;

/// The most of stdout that becomes a step's `output`.
pub const OUTPUT_BYTES: usize = 256 * 1024;
const TAIL_BYTES: usize = 16 * 1024;
const SHOWN_LINES: usize = 20;
const SHOWN_FRAMES: usize = 3;
/// The end of a line whose start does not fit is shown only if it is this long, and so may hold the cause.
const SHORTEST_CUT_LINE: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

/// Sees whole lines as they arrive.
pub type Echo = Arc<dyn Fn(&[u8]) + Send + Sync>;

/// A file that is created by the first write, since most quick commands print nothing.
struct LazyFile {
    path: PathBuf,
    file: Option<File>,
}

impl LazyFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(File::options().create(true).append(true).open(&self.path)?),
        };
        file.write_all(bytes)
    }
}

pub struct Capture {
    log: LazyFile,
    stdout_copy: Option<LazyFile>,
    echo: Option<Echo>,
    /// Each holds back its stream's unfinished line, so the two never mix within a line.
    maskers: [Masker; 2],
    /// The start of stdout, not masked, since a later step may need a token that this one made.
    pub head: Vec<u8>,
    /// Whether stdout went on past `head`.
    pub cut: bool,
    /// The end of both streams.
    pub tail: Vec<u8>,
    /// The first write that failed. Reading goes on, so that the command is not blocked.
    pub fault: Option<io::Error>,
}

impl Capture {
    /// Appends both streams to `log`, and stdout alone to `stdout_copy`.
    pub fn new(log: PathBuf, stdout_copy: Option<PathBuf>, echo: Option<Echo>) -> Self {
        let lazy = |path| LazyFile { path, file: None };
        let (log, stdout_copy) = (lazy(log), stdout_copy.map(lazy));
        Self {
            log,
            stdout_copy,
            echo,
            maskers: Default::default(),
            head: vec![],
            cut: false,
            tail: vec![],
            fault: None,
        }
    }

    pub fn printed(&self) -> bool {
        self.log.file.is_some()
    }

    /// The last lines of both streams. Of a stack trace that follows its message, only the first frames are among them.
    pub fn ending(&self) -> String {
        let text = text::decode(&self.tail);
        let text = text::plain(text.trim_end());
        let (mut lines, mut frames) = (Vec::new(), 0);
        for line in text.lines() {
            frames = if text::re!(r"^\s+at \S").is_match(line) { frames + 1 } else { 0 };
            if frames <= SHOWN_FRAMES {
                lines.push(line);
            }
        }
        let last = lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n");
        let start = last.ceil_char_boundary(last.len().saturating_sub(Finding::DETAIL_BYTES));
        let whole_lines =
            last[start..].split_once('\n').filter(|(cut, _)| start > 0 && cut.len() < SHORTEST_CUT_LINE);
        whole_lines.map_or(&last[start..], |(_, rest)| rest).to_owned()
    }

    pub(super) fn take(&mut self, stream: Stream, bytes: &[u8]) {
        if stream == Stream::Out {
            let room = OUTPUT_BYTES - self.head.len();
            self.cut |= bytes.len() > room;
            self.head.extend(&bytes[..bytes.len().min(room)]);
        }
        let lines = self.maskers[stream as usize].push(bytes);
        if stream == Stream::Out {
            self.copy_stdout(&lines);
        }
        self.emit(&lines);
    }

    pub(super) fn finish(&mut self) {
        let [mut out, err] = self.maskers.each_mut().map(Masker::finish);
        self.copy_stdout(&out);
        if !out.is_empty() && !err.is_empty() {
            out.push(b'\n');
        }
        self.emit(&out);
        self.emit(&err);
    }

    fn copy_stdout(&mut self, bytes: &[u8]) {
        if let Some(copy) = self.stdout_copy.as_mut().filter(|_| !bytes.is_empty())
            && let Err(fault) = copy.write(bytes)
        {
            self.fault.get_or_insert(fault);
        }
    }

    fn emit(&mut self, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        if let Err(fault) = self.log.write(bytes) {
            self.fault.get_or_insert(fault);
        }
        self.tail.extend(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        self.echo.iter().for_each(|echo| echo(bytes));
    }
}
