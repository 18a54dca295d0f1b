use serde_json::{Map, Value};

use super::records;
use crate::formats::error::Unreadable;
use crate::formats::format::Format;
use crate::formats::parsed::Reading;
use crate::formats::source::Source;
use crate::record::Coverage;

pub const FORMAT: Format =
    Format::new("istanbul", "Istanbul's `coverage-summary.json` or `coverage-final.json`", read).document();

fn read(source: &Source) -> Reading {
    let mut coverage = Coverage::default();
    for report in source.json::<Map<String, Value>>()? {
        let has_files = report.keys().any(|name| name != "total");
        for (name, entry) in report.iter().filter(|(name, _)| *name != "total" || !has_files) {
            let file = coverage.file(&records::file(source, name));
            if let Some(statements) = entry["statementMap"].as_object() {
                for (id, place) in statements {
                    let line = place["start"]["line"]
                        .as_u64()
                        .ok_or(Unreadable::Incomplete { part: "a statement", lacks: "line" })?;
                    file.add(line as u32, entry["s"][id].as_f64().is_some_and(|hits| hits > 0.0));
                }
            } else {
                let sums = entry["lines"]["covered"].as_u64().zip(entry["lines"]["total"].as_u64());
                file.totals =
                    Some(sums.filter(|(covered, total)| covered <= total).ok_or_else(|| {
                        Unreadable::BadCoverage { part: "count of lines", file: name.clone() }
                    })?);
            }
        }
    }
    records::done(coverage)
}
