//! What every provider is asked, and gives.

use std::time::Duration;

use serde_json::Value;

use super::settings::Model;
use crate::host::Host;
use crate::text::{self, re};
use crate::unverified::Unverified;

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
    /// The turn is over and there is no use in asking again, as after a refusal.
    Stopped(Unverified),
    /// The server has paused, and goes on when it is asked again.
    Paused,
    /// The server refuses the first request, and names the Responses API as the place for it.
    Moved(Unverified),
}

/// The tokens of one call, as far as the provider counts them. Cached ones are among those that were read.
#[derive(Clone, Copy, Default)]
pub(super) struct Tokens {
    pub read: Option<u64>,
    pub written: Option<u64>,
}

impl Tokens {
    /// As the Messages API and Claude Code have it, which count cached tokens beside the others.
    pub fn of_messages(usage: &Value) -> Self {
        let cached =
            ["cache_creation_input_tokens", "cache_read_input_tokens"].map(|key| usage[key].as_u64());
        let with_cached = |fresh: u64| cached.into_iter().flatten().fold(fresh, u64::saturating_add);
        Self {
            read: usage["input_tokens"].as_u64().map(with_cached),
            written: usage["output_tokens"].as_u64(),
        }
    }

    pub fn total(self) -> Option<u64> {
        Some(self.read?.saturating_add(self.written.unwrap_or_default())).filter(|total| *total > 0)
    }
}

/// One exchange with a model, which remembers what has been said.
pub(super) trait Conversation {
    fn next(&mut self, host: &Host) -> Result<(Turn, Tokens), Unverified>;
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
    Reading(Unverified),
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

/// Fewer tokens than any tokenizer makes of a text: two for every three words, and one for every 16 bytes of a long word.
pub(super) fn fewest_tokens_in(text: &str) -> u64 {
    let words: usize = re!(r"[\p{L}\p{N}]+").find_iter(text).map(|word| word.len().div_ceil(16)).sum();
    (words * 2 / 3) as u64
}

pub(super) fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// A tool's arguments, which come as JSON in a string.
pub(super) fn arguments(written: &Value) -> Value {
    serde_json::from_str(&string(written)).unwrap_or_else(|_| written.clone())
}

fn with_reason(what: &str, said: &str) -> String {
    format!("{what}: {}", text::clip(said, 300)).trim_end_matches([':', ' ']).to_owned()
}

impl Turn {
    pub fn refused(said: &str) -> Self {
        Self::Stopped(Unverified::new(with_reason("the model refused", said), "try another model"))
    }

    /// `reason` is the server's word for it.
    pub fn cut_off(reason: &str) -> Self {
        let fix = "raise the model's `max_tokens`, or lower its `max_prompt_bytes`";
        Self::Stopped(Unverified::new(with_reason("the model's reply was cut off", reason), fix))
    }

    pub fn broken_off(said: &str) -> Self {
        Self::Failed(with_reason("the server broke off its answer", said))
    }

    /// Such a turn stays out of the conversation, since a server refuses to be sent an empty message.
    pub fn empty(said: &str) -> Self {
        Self::Failed(with_reason("the server's answer holds no reply", said))
    }

    pub fn is_remembered(&self) -> bool {
        matches!(self, Self::Reply(_) | Self::Calls(_) | Self::Paused)
    }
}

pub(super) fn too_slow(patience: Duration) -> Unverified {
    Unverified::new(
        format!("the model gave no answer in {}", humantime::format_duration(patience)),
        "raise the model's `timeout`, or use a faster one",
    )
}
