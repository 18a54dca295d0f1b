//! A tool's output on disk, read as lines or as one document.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;

use super::error::Unreadable;
use super::locate::Locator;
use crate::text::{self, MIB};

const LARGEST_DOCUMENT: u64 = 256 * MIB;
/// The rest of a longer line is passed over.
const LONGEST_LINE: u64 = 4 * MIB;

pub struct Source<'a> {
    pub path: &'a Path,
    pub locator: &'a Locator<'a>,
    /// Whether the tool is known to have exited with 0.
    pub passed: bool,
}

impl Source<'_> {
    /// The repository's name for a path that the tool printed.
    pub(super) fn file(&self, printed: &str) -> String {
        self.locator.resolve(printed)
    }

    /// Streams the lines, without colour and line ends.
    pub(super) fn each_line(&self, mut take: impl FnMut(&str)) -> Result<(), Unreadable> {
        let mut stream = || -> std::io::Result<()> {
            let decoded = DecodeReaderBytesBuilder::new().strip_bom(true).build(File::open(self.path)?);
            let mut reader = BufReader::with_capacity(1 << 16, decoded);
            let mut bytes = Vec::new();
            while reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes)? > 0 {
                if !bytes.ends_with(b"\n") {
                    reader.skip_until(b'\n')?;
                }
                let line = String::from_utf8_lossy(&bytes);
                // A progress display redraws its line; what stands last is what the user saw.
                let line =
                    text::plain(line.trim_end_matches(['\n', '\r']).rsplit('\r').next().unwrap_or_default());
                take(&line);
                bytes.clear();
            }
            Ok(())
        };
        Ok(stream()?)
    }

    /// Streams the lines, less the source that the tool quotes: a line behind a numbered margin, or
    /// above one that only underlines. A line comes without the annotation for GitHub that may lead it.
    pub(super) fn each_own_line(&self, mut take: impl FnMut(&str)) -> Result<(), Unreadable> {
        let (mut held, mut is_held) = (String::new(), false);
        self.each_line(|line| {
            let underlines = text::re!(r"^\s*(~*\^[~^]*|\s~+)\s*$").is_match(line);
            if is_held && !underlines {
                take(&held);
            }
            is_held = !underlines && !text::re!(r"^[\s>]*[0-9]+ +[|│+]( |$)").is_match(line);
            without_annotation(line).clone_into(&mut held);
        })?;
        if is_held {
            take(&held);
        }
        Ok(())
    }

    pub(super) fn text(&self) -> Result<String, Unreadable> {
        let text = text::read(self.path, LARGEST_DOCUMENT)?;
        if text.trim().is_empty() { Err(Unreadable::Empty) } else { Ok(text) }
    }

    /// Each JSON document of the right shape that starts a line, past any banner or other noise.
    pub(super) fn json<T: DeserializeOwned>(&self) -> Result<Vec<T>, Unreadable> {
        let text = self.text()?;
        let text = text::plain(&text);
        let (mut documents, mut fault, mut at) = (Vec::new(), None, 0);
        while let Some(start) =
            text::re!(r#"(?m)^[ \t]*(\{\s*("|\}|\z)|\[\s*([\[{\]]|\z))"#).find_at(&text, at)
        {
            let rest = &text[start.start()..];
            let mut stream =
                serde_json::Deserializer::from_str(rest).into_iter::<&serde_json::value::RawValue>();
            match stream.next() {
                Some(Ok(raw)) => {
                    at = start.start() + stream.byte_offset();
                    match serde_json::from_str(raw.get()) {
                        Ok(document) => documents.push(document),
                        Err(error) => fault = Some(Unreadable::JsonShape(error)),
                    }
                }
                Some(Err(error)) if error.is_eof() => return Err(Unreadable::JsonCutShort),
                other => {
                    // Go on after the damage: a list within a broken document is not a document.
                    let line = other.and_then(Result::err).map_or(1, |error| error.line());
                    let invalid =
                        || Unreadable::JsonInvalid(line + text[..start.start()].matches('\n').count());
                    if !documents.is_empty() || line > 1 {
                        return Err(invalid());
                    }
                    at = start.start() + rest.find('\n').unwrap_or(rest.len());
                    fault.get_or_insert_with(invalid);
                }
            }
        }
        match documents.is_empty() {
            true => Err(fault.unwrap_or(Unreadable::HoldsNo("JSON"))),
            false => Ok(documents),
        }
    }

    /// Streams the lines that are JSON of the right shape, and gives how many there were.
    pub(super) fn each_json<T: DeserializeOwned>(
        &self,
        mut take: impl FnMut(T),
    ) -> Result<usize, Unreadable> {
        let mut count = 0;
        self.each_line(|line| {
            if let Some(Ok(item)) = line.starts_with('{').then(|| serde_json::from_str(line)) {
                count += 1;
                take(item);
            }
        })?;
        Ok(count)
    }
}

/// A tool that writes for GitHub Actions puts its usual line after a command such as `::error file=a.py::`.
fn without_annotation(line: &str) -> &str {
    if !line.starts_with("::") {
        return line;
    }
    text::re!(r"^::(error|warning|notice) .*?::(?<said>\S+:\d+.*)")
        .captures(line)
        .and_then(|found| found.name("said"))
        .map_or(line, |said| said.as_str())
}
