//! The `spec` reporter of `node --test`, its default from Node 23 on.

use super::captures::number;
use super::error::NO_SUMMARY;
use super::failure::{Case, Excerpt};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use super::summary::tally;
use crate::text::re;

pub const FORMAT: Format = Format::new("node-test", "the `spec` reporter of `node --test`", read)
    .tests()
    .sign(r"^ℹ (tests|duration_ms) [0-9]")
    .exits(&[1]);

fn read(source: &Source) -> Reading {
    let mut failures: Vec<(Case, Excerpt)> = Vec::new();
    let (mut summary, mut listing, mut place) = (None::<String>, false, None);
    source.each_line(|line| {
        if let Some(count) = re!(r"^ℹ (tests|pass|fail|cancelled|skipped|todo) ([0-9]+)$").captures(line) {
            match &count[1] {
                "tests" => (summary, listing) = (Some(String::new()), false),
                kind => summary.iter_mut().for_each(|all| {
                    *all += &format!("{} {}, ", &count[2], kind.replace("cancelled", "fail"))
                }),
            }
        } else if line == "✖ failing tests:" {
            listing = true;
        } else if let Some(at) = re!(r"^test at (.+):([0-9]+):[0-9]+$").captures(line) {
            place = Some((source.file(&at[1]), number(&at, 2)));
        } else if let Some(head) = re!(r"^✖ (.+?)(?: \([0-9.]+ms\))?$").captures(line).filter(|_| listing) {
            let (file, line) = place.take().map_or((None, None), |(file, line)| (Some(file), line));
            failures.push((Case { file, line, ..Case::named(&head[1]) }, Excerpt::default()));
        } else if let Some((_, text)) = failures.last_mut().filter(|_| listing && line.starts_with(' ')) {
            text.push(line);
        }
    })?;
    let mut parsed = Parsed::default();
    for (case, text) in failures {
        let is_whole_file = case.file.as_ref() == Some(&source.file(&case.name));
        (if is_whole_file { Parsed::broke } else { Parsed::fail })(
            &mut parsed,
            case.text(text.text()),
            source,
        );
    }
    parsed.summarised(tally(&summary.ok_or(NO_SUMMARY)?))
}
