//! What every provider is asked, and gives.

use std::time::Duration;

use serde_json::Value;

use super::settings::Model;
use crate::doubt::Doubt;
use crate::host::Host;
use crate::text::{self, re};

pub struct Question<'a> {
    pub model: &'a Model,
    pub system: &'a str,
    pub prompt: String,
    pub schema: &'a Value,
    /// The most calls and tokens of the whole run.
    pub budget: (u64, u64),
}

impl Question<'_> {
    /// The prompt, with the schema where the server is not given that.
    pub(super) fn text(&self) -> String {
        match self.model.structured_output {
            true => self.prompt.clone(),
            false => {
                format!("{}\n\nThe JSON Schema of your reply:\n{}\n", self.prompt.trim_end(), self.schema)
            }
        }
    }
}

pub(super) struct Call {
    pub id: String,
    pub name: String,
    pub input: Value,
}

pub(super) enum Turn {
    Reply(String),
    Calls(Vec<Call>),
    /// No reply this time, though there may be one the next.
    Failed(String),
}

/// One exchange with a model, which remembers what has been said.
pub(super) trait Conversation {
    /// The model's next turn, and the tokens that it took if the provider says.
    fn next(&mut self, host: &Host) -> Result<(Turn, Option<u64>), Doubt>;
    fn tell(&mut self, text: &str);
    /// Each call with its result, or why it has none.
    fn report(&mut self, results: Vec<(Call, Result<String, Refusal>)>);
}

/// Why a call of a tool has no result. The model is told, and goes on.
#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("there is no tool {0}")]
    NoTool(String),
    #[error("{0}")]
    Browser(String),
    #[error(transparent)]
    Reading(Doubt),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum NoJson {
    #[error("it is empty")]
    Empty,
    #[error("it is not JSON: {0}")]
    Malformed(serde_json::Error),
}

/// The JSON in a reply, bare or fenced. A local model may think aloud before it.
pub(super) fn json_in(reply: &str) -> Result<Value, NoJson> {
    let reply = &*re!(r"(?s)^\s*<think>.*?</think>").replace(reply, "");
    let fenced = || {
        re!(r"(?ms)^\s*```\w*\s*?$(.*?)^\s*```")
            .captures_iter(reply)
            .filter_map(|block| serde_json::from_str(&block[1]).ok())
            .last()
    };
    serde_json::from_str(reply)
        .or_else(|error| fenced().ok_or(error))
        .map_err(|error| if reply.trim().is_empty() { NoJson::Empty } else { NoJson::Malformed(error) })
}

/// Where a provider does not count, four bytes stand for a token.
pub(super) fn tokens_in(text: &str) -> u64 {
    text.len().div_ceil(4) as u64
}

pub(super) fn refused(said: &str) -> Doubt {
    Doubt::new(
        format!("the model refused: {}", text::clip(said, 200)).trim_end_matches([':', ' ']),
        "try another model",
    )
}

pub(super) fn cut_off() -> Doubt {
    Doubt::new(
        "the model's reply was cut off",
        "raise the model's `max_tokens`, or lower its `max_prompt_bytes`",
    )
}

pub(super) fn too_slow(patience: Duration) -> Doubt {
    Doubt::new(
        format!("the model gave no answer in {}", humantime::format_duration(patience)),
        "raise the model's `timeout`, or use a faster one",
    )
}
