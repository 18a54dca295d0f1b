//! A report in any of the formats, and none at all.

use super::{clover, cobertura, go_cover, istanbul, jacoco, lcov};
use crate::formats::format::Format;
use crate::formats::parsed::{Parsed, Reading};
use crate::formats::source::Source;

pub const ANY: Format =
    Format::new("coverage", "any of the coverage formats, told by its content", any).document();
pub const NONE: Format =
    Format::new("no-coverage", "nothing: with `add_unloaded`, every source is uncovered", |_| {
        Ok(Parsed::default())
    });

fn any(source: &Source) -> Reading {
    let text = source.text()?;
    let start = text.trim_start();
    let format = match start.starts_with('<') {
        true if start.contains("<report") => jacoco::FORMAT,
        true if start.contains("<project") => clover::FORMAT,
        true => cobertura::FORMAT,
        false if start.starts_with('{') => istanbul::FORMAT,
        false if start.starts_with("mode:") => go_cover::FORMAT,
        false => lcov::FORMAT,
    };
    format.apply(source)
}
