use std::collections::BTreeMap;

use super::records;
use crate::formats::captures::number;
use crate::formats::error::Unreadable;
use crate::formats::format::Format;
use crate::formats::parsed::Reading;
use crate::formats::source::Source;
use crate::record::Coverage;
use crate::text::re;

pub const FORMAT: Format = Format::new("go-cover", "`go test -coverprofile`, by statement", read).document();

/// No block of real code is longer, and a damaged file must not fill the memory.
const LONGEST_BLOCK: u32 = 10_000;

fn read(source: &Source) -> Reading {
    // With `-coverpkg`, each test binary lists every block again.
    let mut blocks: BTreeMap<(String, [u32; 5]), bool> = BTreeMap::new();
    let (mut started, mut row, mut fault) = (false, 0, None);
    source.each_line(|line| {
        row += 1;
        if let Some(block) =
            re!(r"^(.+):([0-9]+)\.([0-9]+),([0-9]+)\.([0-9]+) ([0-9]+) ([0-9]+)$").captures(line.trim())
        {
            let numbers = [2, 3, 4, 5, 6].map(|index| number(&block, index).unwrap_or(0));
            *blocks.entry((block[1].to_owned(), numbers)).or_default() |=
                records::ran(&block[7]) == Some(true);
        } else if line.starts_with("mode: ") {
            started = true;
        } else if started && !line.trim().is_empty() {
            fault.get_or_insert(row);
        }
    })?;
    if let Some(row) = fault.or((!started).then_some(1)) {
        return Err(Unreadable::BadRecord(row));
    }
    let mut coverage = Coverage::default();
    let mut names = std::collections::HashMap::new();
    for ((path, [first, _, last, _, statements]), ran) in
        blocks.into_iter().filter(|((_, block), _)| block[4] > 0)
    {
        let file = coverage.file(names.entry(path).or_insert_with_key(|path| records::file(source, path)));
        let (covered, total) = file.totals.get_or_insert_default();
        *covered += u64::from(statements) * u64::from(ran);
        *total += u64::from(statements);
        // A line that opens a block which never ran has still run itself if another block ends on it.
        (first..=last.min(first.saturating_add(LONGEST_BLOCK))).for_each(|line| file.add(line, ran));
    }
    records::done(coverage)
}
