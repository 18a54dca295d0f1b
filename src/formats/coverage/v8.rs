//! What Node writes into `NODE_V8_COVERAGE`: ranges of each script that it loaded, in UTF-16 units.
//! A line has run if its first token has.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;

use super::records;
use crate::formats::error::Unreadable;
use crate::formats::format::Format;
use crate::formats::parsed::Reading;
use crate::formats::source::Source;
use crate::record::Coverage;

pub const FORMAT: Format =
    Format::new("v8-coverage", "a file that Node writes into `NODE_V8_COVERAGE`", read).document();

/// No real script is longer, and a damaged file must not fill the memory.
const LONGEST_SCRIPT: usize = 1 << 28;

#[derive(Deserialize)]
struct Report {
    result: Vec<Script>,
    #[serde(default, rename = "source-map-cache")]
    maps: HashMap<String, Option<Generated>>,
}

#[derive(Deserialize)]
struct Script {
    url: String,
    functions: Vec<Function>,
}

#[derive(Deserialize)]
struct Function {
    ranges: Vec<Range>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Range {
    start_offset: usize,
    end_offset: usize,
    count: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Generated {
    line_lengths: Option<Vec<u32>>,
    data: Option<SourceMap>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SourceMap {
    sources: Vec<String>,
    mappings: String,
}

impl Script {
    /// Whether each unit of the script ran. An inner range overrules those around it.
    fn ran(&self) -> Result<Vec<bool>, Unreadable> {
        let mut ranges: Vec<&Range> = self.functions.iter().flat_map(|function| &function.ranges).collect();
        ranges.sort_by_key(|range| (range.start_offset, Reverse(range.end_offset)));
        let length = ranges.iter().map(|range| range.end_offset).max().unwrap_or(0);
        let mut ran = vec![false; length.min(LONGEST_SCRIPT)];
        for range in ranges {
            let units = ran.get_mut(range.start_offset..range.end_offset);
            units
                .ok_or_else(|| Unreadable::BadCoverage { part: "range", file: self.url.clone() })?
                .fill(range.count > 0);
        }
        Ok(ran)
    }
}

fn units(text: &str) -> usize {
    text.encode_utf16().count()
}

/// The lines that count, each with the column and the offset of its first token.
fn tokens(text: &str) -> BTreeMap<u32, (usize, usize)> {
    let mut offset = 0;
    let start = |line| {
        offset += units(line);
        offset - units(line)
    };
    let starts: Vec<usize> = text.split_inclusive('\n').map(start).collect();
    let token = |(row, line): (u32, &str)| {
        let rest = line.trim_start_matches(|it: char| it.is_whitespace() || "})];,".contains(it));
        let column = units(line) - units(rest);
        (row, (column, starts[row as usize - 1] + column))
    };
    Coverage::countable(text).map(token).collect()
}

/// The numbers of one segment of a source map, which are base-64 quantities of variable length.
fn numbers(segment: &str) -> Option<Vec<i64>> {
    const DIGITS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let (mut all, mut value, mut shift) = (Vec::new(), 0, 0);
    for letter in segment.chars() {
        let digit = DIGITS.find(letter).filter(|_| shift < 35)? as i64;
        (value, shift) = (value | (digit & 31) << shift, shift + 5);
        if digit < 32 {
            all.push(if value & 1 == 1 { -(value >> 1) } else { value >> 1 });
            (value, shift) = (0, 0);
        }
    }
    Some(all)
}

fn own(source: &Source, url: &str) -> Option<(String, String)> {
    let path = url.split('?').next().filter(|path| !path.contains("/node_modules/"))?;
    let file = source.locator.find(path)?;
    source.locator.text(&file).map(|text| (file, text))
}

fn through_map(source: &Source, map: &SourceMap, lengths: &[u32], ran: &[bool]) -> Option<Coverage> {
    let originals: Vec<_> =
        map.sources.iter().map(|url| own(source, url).map(|(file, text)| (file, tokens(&text)))).collect();
    // For each original line, its leftmost column that is mapped, and whether that ran.
    let mut lines: BTreeMap<(&str, u32), (usize, Reverse<bool>)> = BTreeMap::new();
    let (mut start, mut at) = (0, [0_i64; 4]);
    for (segments, length) in map.mappings.split(';').zip(lengths) {
        at[0] = 0;
        for segment in segments.split(',') {
            let steps = numbers(segment)?;
            at.iter_mut().zip(&steps).for_each(|(place, step)| *place = place.saturating_add(*step));
            let [offset, index, row, column] = at.map(|place| place.clamp(0, i32::MAX.into()) as usize);
            let row = row as u32 + 1;
            if let Some(Some((file, tokens))) = originals.get(index).filter(|_| steps.len() >= 4)
                && tokens.get(&row).is_some_and(|(first, _)| column >= *first)
            {
                let found = (column, Reverse(ran.get(start + offset) == Some(&true)));
                lines.entry((file, row)).and_modify(|known| *known = found.min(*known)).or_insert(found);
            }
        }
        start += *length as usize + 1;
    }
    let mut coverage = Coverage::default();
    lines.into_iter().for_each(|((file, row), (_, Reverse(ran)))| coverage.file(file).add(row, ran));
    Some(coverage)
}

fn read(source: &Source) -> Reading {
    let mut coverage = Coverage::default();
    for report in source.json::<Report>()? {
        for script in report.result.iter().filter(|script| script.url.starts_with("file:")) {
            let Some((file, text)) = own(source, &script.url) else { continue };
            let ran = script.ran()?;
            if let Some(Some(Generated { line_lengths: Some(lengths), data: Some(map) })) =
                report.maps.get(&script.url)
            {
                let mapped = through_map(source, map, lengths, &ran);
                coverage.merge(
                    mapped
                        .ok_or_else(|| Unreadable::BadCoverage { part: "source map", file: file.clone() })?,
                );
                continue;
            }
            // Node may keep a BOM, and it adds a comment to a file whose types it has blanked out.
            let comment = units(&format!("\n\n//# sourceURL={}", script.url));
            if !(units(&text)..=units(&text) + comment + 1).contains(&ran.len()) {
                return Err(Unreadable::NoSourceMap(file));
            }
            let (lines, bom) = (coverage.file(&file), usize::from(ran.len() == units(&text) + 1));
            tokens(&text)
                .into_iter()
                .for_each(|(row, (_, at))| lines.add(row, ran.get(at + bom) == Some(&true)));
        }
    }
    records::done(coverage)
}
