//! The program that a script names after `#!`.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::repo::paths;

/// The kernel reads no more of the line than this.
const LONGEST_LINE: u64 = 256;

/// As it is written there, and without `env` and its flags.
pub fn interpreter(script: &str) -> Option<&str> {
    let line = script.strip_prefix("#!")?.lines().next()?;
    line.split_whitespace().find(|word| paths::name(word) != "env" && !word.starts_with('-'))
}

pub fn interpreter_of(file: &Path) -> Option<String> {
    let mut start = Vec::new();
    File::open(file).ok()?.take(LONGEST_LINE).read_to_end(&mut start).ok()?;
    interpreter(&String::from_utf8_lossy(&start)).map(str::to_owned)
}
