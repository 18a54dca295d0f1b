use super::records;
use crate::formats::error::Unreadable;
use crate::formats::format::Format;
use crate::formats::parsed::Reading;
use crate::formats::source::Source;
use crate::record::Coverage;
use crate::text::re;

pub const FORMAT: Format = Format::new("lcov", "lcov coverage", read).document();
pub const RUST: Format =
    Format::new("lcov-rust", "lcov coverage, less the items under `#[cfg(test)]` or `#[test]`", rust)
        .document();

fn rust(source: &Source) -> Reading {
    let mut parsed = read(source)?;
    for (name, file) in parsed.coverage.iter_mut().flat_map(|coverage| &mut coverage.files) {
        let text = source.locator.text(name).unwrap_or_default();
        // An item ends on the first line at its attribute's indent that closes something.
        let mut indent = None;
        for (row, line) in (1..).zip(text.lines()) {
            let depth = line.len() - line.trim_start().len();
            if re!(r"^\s*#\[(cfg\((all\()?test[,)]|(\w+::)*test[\](])").is_match(line) {
                indent.get_or_insert(depth);
            }
            if indent.is_some() {
                file.lines.remove(&row);
            }
            indent.take_if(|indent| depth <= *indent && re!(r"^\s*\}|^[^/]*[};,]\s*(//.*)?$").is_match(line));
        }
    }
    Ok(parsed)
}

fn read(source: &Source) -> Reading {
    let mut coverage = Coverage::default();
    let (mut open, mut number, mut fault) = (None::<String>, 0, None);
    source.each_line(|line| {
        number += 1;
        match line.trim().split_once(':') {
            Some(("SF", path)) => coverage.file(open.insert(records::file(source, path))).totals = None,
            Some(("DA", record)) => {
                let mut fields = record.split(',');
                match (
                    &open,
                    fields.next().and_then(|row| row.trim().parse().ok()),
                    fields.next().and_then(records::ran),
                ) {
                    (Some(file), Some(row), Some(ran)) => coverage.file(file).add(row, ran),
                    _ => drop(fault.get_or_insert(number)),
                }
            }
            // gate's plugin for pytest adds these, for the lines that are left out and did not run.
            Some(("GATE_EXCLUDED", row)) => {
                open.iter().for_each(|file| coverage.file(file).excluded.extend(row.parse::<u32>().ok()))
            }
            None if line.trim() == "end_of_record" => open = None,
            _ => {}
        }
    })?;
    match (fault, open) {
        (Some(number), _) => Err(Unreadable::BadRecord(number)),
        (_, Some(_)) => Err(Unreadable::RecordCutShort),
        _ if coverage.files.is_empty() => Err(Unreadable::HoldsNo("lcov record")),
        _ => records::done(coverage),
    }
}
