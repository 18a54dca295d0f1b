//! One report for the records of many runs and repositories.

mod forecast;
mod page;
mod plot;
mod records;
mod summary;
mod text;

pub use summary::Overview;

pub type Renderer = fn(&Overview) -> Result<String, String>;

pub const FORMATS: [(&str, Renderer); 3] = [
    ("text", |overview| Ok(text::render(overview))),
    ("json", |overview| {
        serde_json::to_string_pretty(overview).map(|json| json + "\n").map_err(|error| error.to_string())
    }),
    ("html", |overview| Ok(page::render(overview)?)),
];
