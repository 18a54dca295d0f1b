//! The overview for a terminal or a log.

use unicode_width::UnicodeWidthStr;

use super::summary::{Overview, Standing, day, number};
use crate::report::style::{self, BOLD, DIM, YELLOW, paint};
use crate::text::{clip, inert};

/// The lines of a table, whose cells are made harmless.
fn aligned<const N: usize>(rows: impl Iterator<Item = [String; N]>) -> Vec<String> {
    let rows: Vec<[String; N]> = rows.map(|row| row.map(|cell| inert(&clip(&cell, 300)))).collect();
    let widest = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0).min(60);
    let widths: Vec<usize> = (0..N).map(widest).collect();
    let padded = |(cell, width): (&String, &usize)| {
        format!("{cell}{}", " ".repeat(width.saturating_sub(cell.width())))
    };
    let line = |row: &[String; N]| row.iter().zip(&widths).map(padded).collect::<Vec<_>>().join("  ");
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect()
}

fn section(title: &str, lines: Vec<String>) -> String {
    if lines.is_empty() {
        return String::new();
    }
    format!("\n{}\n", paint(BOLD, title))
        + &lines.iter().map(|line| format!("  {line}\n")).collect::<String>()
}

fn verdicts(overview: &Overview) -> String {
    let row = |one: &Standing| {
        [
            one.shown_verdict(),
            one.repository.clone(),
            one.pipeline.clone(),
            day(&one.started_at).into(),
            commit(one),
        ]
    };
    let lines = aligned(overview.repositories.iter().map(row));
    let coloured = |(line, one): (&String, &Standing)| paint(style::of_status(one.tone()).0, line) + "\n";
    lines.iter().zip(&overview.repositories).map(coloured).collect()
}

fn commit(standing: &Standing) -> String {
    let changes = if standing.provenance.clean == Some(false) { " with changes" } else { "" };
    format!("{:.7}{changes}", standing.provenance.commit.as_deref().unwrap_or_default())
}

/// A row for each line that a repository has.
fn by_repository(overview: &Overview, lines_of: fn(&Standing) -> Vec<String>) -> Vec<String> {
    let mut rows = indexmap::IndexSet::new();
    for standing in &overview.repositories {
        rows.extend(lines_of(standing).into_iter().map(|line| [standing.repository.clone(), line]));
    }
    aligned(rows.into_iter())
}

fn metrics(standing: &Standing) -> impl Iterator<Item = [String; 4]> {
    standing.metrics_in_order().into_iter().filter_map(|(name, points)| {
        let (first, last) = (points.first()?, points.last()?);
        let earlier = format!(", from {} on {}", number(first.value.0), first.at.strftime("%F"));
        let course = number(last.value.0) + if first.value == last.value { "" } else { &earlier };
        Some([standing.repository.clone(), standing.pipeline.clone(), name.clone(), course])
    })
}

pub fn render(overview: &Overview) -> String {
    let waivers = overview.waivers();
    let waivers = waivers.iter().map(|(whose, dated)| [(*whose).into(), dated.end(), dated.waiver.summary()]);
    let policy = |one: &Standing| [one.repository.clone(), one.policy.summary(), one.packs()];
    let loosened = overview
        .loosened()
        .into_iter()
        .map(|(whose, one)| [whose.into(), one.flag.clone(), one.effect.clone()]);
    let quarantined = overview.quarantined();
    let quarantined = quarantined
        .iter()
        .map(|(whose, test)| [(*whose).into(), test.test.clone(), format!("since {}", day(&test.since))]);
    let unchecked = overview.not_checked();
    let unchecked =
        unchecked.iter().map(|(whose, entry)| [(*whose).into(), entry.what.clone(), entry.reason.clone()]);
    let damaged = overview.damaged.iter().map(|one| paint(YELLOW, format!("{}: {}", one.file, one.cause)));
    let tally: Vec<String> =
        overview.tally().iter().map(|(name, _, count)| format!("{count} {name}")).collect();
    [
        verdicts(overview),
        section("reasons:", by_repository(overview, |one| one.main_reasons().cloned().collect())),
        section("policies:", aligned(overview.repositories.iter().map(policy))),
        section("on an old version of a pack:", by_repository(overview, Standing::old_packs)),
        section(
            &format!("with {}:", inert(&overview.assumed.join(", "))),
            aligned(overview.forecasts().into_iter()),
        ),
        section("loosened:", aligned(loosened)),
        section("waivers:", aligned(waivers)),
        section("quarantined:", aligned(quarantined)),
        section("not checked:", aligned(unchecked)),
        section("metrics:", aligned(overview.repositories.iter().flat_map(metrics))),
        section("could not be read:", damaged.collect()),
        format!("\n{}\n", paint(DIM, format!("{}: {}", overview.extent(), tally.join(", ")))),
    ]
    .concat()
}
