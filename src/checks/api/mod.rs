//! An HTTP API against what describes it: OpenAPI, or endpoints listed in Markdown.

mod calls;
mod conform;
mod documents;
mod fixtures;
mod interfaces;
mod openapi;
mod operation;
mod records;
mod request;
mod routes;
mod sample;
mod schema;
mod served;
mod specs;
mod unfit;

pub use calls::{Calls, Latency};
pub use fixtures::Fixtures;
pub use routes::Routes;
pub use served::Served;
