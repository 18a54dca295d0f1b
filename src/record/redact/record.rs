//! The last pass over a run: its record, and the files that tools wrote into its folder.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;
use serde_json::ser::{CharEscape, Formatter};

use super::finder::{holds_secret, mask};
use super::known;
use super::stream::Masker;
use crate::record::{Run, store};

#[derive(Debug, thiserror::Error)]
pub enum MaskError {
    #[error("cannot mask the secrets in {}: {}", .0.display(), .1)]
    File(PathBuf, io::Error),
    #[error("cannot mask the secrets in the record: {0}")]
    Record(#[from] serde_json::Error),
}

/// Masks each secret in the record, and in every file of its folder.
pub fn remove_from(run: Run, folder: &Path) -> Result<Run, MaskError> {
    mask_files(&folder.join("out"), is_text)?;
    let run = mask_record(run)?;
    // Logs are masked as they are written, with what is known by then.
    if known::has_latecomers() {
        mask_files(&folder.join("logs"), |_| Ok(true))?;
    }
    Ok(run)
}

fn is_text(path: &Path) -> io::Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(8000).read_to_end(&mut start)?;
    Ok(!start.contains(&0))
}

fn mask_files(folder: &Path, counts: fn(&Path) -> io::Result<bool>) -> Result<(), MaskError> {
    let mask_file = |path: &Path| {
        if counts(path)? && copy_masked(path, &mut io::sink())? {
            store::write_atomically(path, |file| copy_masked(path, file).map(drop))?;
        }
        Ok(())
    };
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    for file in entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file())) {
        mask_file(file.path()).map_err(|error| MaskError::File(file.path().to_owned(), error))?;
    }
    Ok(())
}

/// Tells whether there was anything to mask.
fn copy_masked(path: &Path, to: &mut dyn Write) -> io::Result<bool> {
    let (mut from, mut masker) = (BufReader::with_capacity(1 << 16, File::open(path)?), Masker::default());
    while let piece @ [_, ..] = from.fill_buf()? {
        let length = piece.len();
        to.write_all(&masker.push(piece))?;
        from.consume(length);
    }
    to.write_all(&masker.finish())?;
    Ok(masker.has_masked())
}

/// Writes JSON with its strings as they are, so that a secret looks in it as it does anywhere else.
struct Unescaped;

impl Formatter for Unescaped {
    fn write_char_escape<W: ?Sized + Write>(&mut self, to: &mut W, escape: CharEscape) -> io::Result<()> {
        to.write_all(&[match escape {
            CharEscape::Quote => b'"',
            CharEscape::ReverseSolidus => b'\\',
            CharEscape::Solidus => b'/',
            CharEscape::Tab => b'\t',
            CharEscape::CarriageReturn => b'\r',
            CharEscape::AsciiControl(byte) => byte,
            CharEscape::LineFeed | CharEscape::FormFeed | CharEscape::Backspace => b'\n',
        }])
    }
}

fn mask_record(run: Run) -> Result<Run, serde_json::Error> {
    // One search clears most records, however many findings they have.
    let mut text = Vec::new();
    run.serialize(&mut serde_json::Serializer::with_formatter(&mut text, Unescaped))?;
    if !holds_secret(&text) {
        return Ok(run);
    }
    let mut data = serde_json::to_value(run)?;
    mask_data(&mut data);
    serde_json::from_value(data)
}

fn mask_data(data: &mut Value) {
    match data {
        Value::String(text) => {
            if let Cow::Owned(masked) = mask(text) {
                *text = masked;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(mask_data),
        Value::Object(fields) => {
            fields.values_mut().for_each(mask_data);
            if fields.keys().any(|key| holds_secret(key.as_bytes())) {
                let renamed =
                    std::mem::take(fields).into_iter().map(|(key, field)| (mask(&key).into_owned(), field));
                *fields = renamed.collect();
            }
        }
        _ => {}
    }
}
