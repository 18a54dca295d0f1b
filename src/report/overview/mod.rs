//! One report for the records of many runs and repositories.

mod forecast;
mod page;
mod plot;
mod records;
mod summary;
mod text;

use super::error::Cause;

pub use summary::Overview;

pub type Renderer = fn(&Overview) -> Result<String, Cause>;

pub const FORMATS: [(&str, Renderer); 3] = [
    ("text", |overview| Ok(text::render(overview))),
    ("json", |overview| Ok(serde_json::to_string_pretty(overview).map_err(Cause::format)? + "\n")),
    ("html", |overview| Ok(page::render(overview)?)),
];
