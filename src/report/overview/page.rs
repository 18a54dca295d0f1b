//! The overview as one page, with no script and nothing beside it.

use serde_json::{Value, json};

use super::plot;
use super::summary::{Overview, SOON_DAYS, Standing, day};
use crate::expr::{self, Context, Escape, ExprError};

fn row(standing: &Standing) -> Value {
    let provenance = &standing.provenance;
    json!({
        "repository": standing.repository,
        "pipeline": standing.pipeline,
        "verdict": standing.shown_verdict(),
        "tone": standing.tone(),
        "because": standing.verdict.reasons.first().map(|reason| &reason.because),
        "day": day(&standing.started_at),
        "commit": provenance.commit.as_ref().map(|commit| commit.chars().take(10).collect::<String>()),
        "branch": provenance.branch,
        "is_dirty": provenance.clean == Some(false),
        "policy": standing.policy.summary(),
    "loosened": standing.policy.loosening_flags(),
    "packs": standing.packs(),
    "old_packs": standing.old_packs(),
        "gate": provenance.gate,
    })
}

pub fn render(overview: &Overview) -> Result<String, ExprError> {
    let rows: Vec<Value> = overview.repositories.iter().map(row).collect();
    let waivers: Vec<Value> =
        overview.waivers().into_iter().map(|(whose, dated)| json!([whose, dated, dated.end()])).collect();
    let (quarantined, not_checked) = (overview.quarantined(), overview.not_checked());
    let size =
        overview.records + waivers.len() + quarantined.len() + not_checked.len() + overview.damaged.len();
    let context = Context::default().with([
        ("extent", overview.extent().into()),
        ("today", overview.today.as_str().into()),
        ("soon", SOON_DAYS.into()),
        ("tally", expr::value_of(&overview.tally())),
        ("assumed", overview.assumed.join(", ").into()),
        ("forecasts", expr::value_of(&overview.forecasts())),
        ("rows", expr::value_of(&rows)),
        ("waivers", expr::value_of(&waivers)),
        ("quarantined", expr::value_of(&quarantined)),
        ("not_checked", expr::value_of(&not_checked)),
        ("plots", expr::value_of(&plot::all(overview))),
        ("damaged", expr::value_of(&overview.damaged)),
        ("style", concat!(include_str!("../html/page.css"), include_str!("page.css")).into()),
    ]);
    expr::render(include_str!("page.html.j2"), Escape::Html, &context.sized_for(size))
}
