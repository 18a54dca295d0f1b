//! Which model a tier means. gate never picks one by itself.

use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::unverified::Unverified;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    /// A command that takes the prompt on stdin and prints JSON.
    #[default]
    Command,
    /// OpenAI's Responses API. With a `url`, any chat-completions server, unless that ends in `/responses`.
    Openai,
    /// The Messages API.
    Anthropic,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Model {
    /// How it is reached. By default `command`.
    pub provider: Provider,
    /// For `command`. It gets `GATE_STEP`, `GATE_SCHEMA` and `GATE_MODEL_NAME`.
    pub command: String,
    /// For a command that wraps the reply in JSON of its own: the field that holds it.
    pub reply_field: Option<String>,
    /// The server's base URL, in place of the provider's own.
    pub url: Option<String>,
    /// The model's name.
    #[serde(alias = "model")]
    pub name: String,
    /// The environment variable that holds the key. For the provider's own URL, its usual one.
    pub key_env: Option<String>,
    /// Further headers, none of them secret.
    pub headers: IndexMap<String, String>,
    /// Further fields of each request, such as `reasoning.effort`. They win over gate's own.
    pub request: serde_json::Map<String, serde_json::Value>,
    /// Whether it gets the read-only tools, over HTTP.
    pub tools: bool,
    /// Whether the server is asked to hold the reply to the schema. If not, the prompt shows it. gate checks the reply either way.
    pub structured_output: bool,
    /// How long one call may take.
    pub timeout: String,
    /// The longest reply, in tokens.
    pub max_tokens: u32,
    /// A longer prompt is split where the step says how, and otherwise not sent.
    pub max_prompt_bytes: usize,
}

impl Default for Model {
    fn default() -> Self {
        let (provider, command, reply_field, url, name, key_env, headers, request) = Default::default();
        Self {
            provider,
            command,
            reply_field,
            url,
            name,
            key_env,
            headers,
            request,
            tools: true,
            structured_output: true,
            timeout: "10m".into(),
            max_tokens: 16_000,
            max_prompt_bytes: 300_000,
        }
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Model {
    pub(super) fn patience(&self) -> Result<Duration, Unverified> {
        Ok(humantime::parse_duration(&self.timeout)
            .map_err(|error| format!("the model's `timeout` is not valid: {error}"))?)
    }

    pub(super) fn takes_responses(&self) -> bool {
        let Some(url) = &self.url else { return true };
        crate::http::url(url).is_ok_and(|url| {
            url.host_str() == Some("api.openai.com") && !url.path().contains("/chat/")
                || url.path().trim_end_matches('/').ends_with("/responses")
        })
    }

    /// A provider's usual key goes to its own URL alone.
    pub(super) fn key_variable(&self) -> Option<&str> {
        let usual = match self.provider {
            Provider::Openai => Some("OPENAI_API_KEY"),
            Provider::Anthropic => Some("ANTHROPIC_API_KEY"),
            Provider::Command => None,
        };
        self.key_env.as_deref().or(usual.filter(|_| self.url.is_none()))
    }

    pub(super) fn key(&self) -> Result<Option<String>, Unverified> {
        let read = |name: &str| {
            variable(name).ok_or_else(|| {
                Unverified::new(
                    format!("the model's key is missing: {name} is not set"),
                    format!("set {name}"),
                )
            })
        };
        self.key_variable().map(read).transpose()
    }

    /// The key that is wrong, and why.
    pub fn mistake(&self) -> Option<(&'static str, &'static str)> {
        match self.provider {
            Provider::Command if self.command.trim().is_empty() => {
                Some(("provider", "a model needs a `command`, or `provider = \"openai\"` or `\"anthropic\"`"))
            }
            Provider::Command if !self.request.is_empty() => {
                Some(("request", "a `command` makes no request; give it arguments instead"))
            }
            Provider::Anthropic | Provider::Openai if self.name.is_empty() && self.url.is_none() => {
                Some(("provider", "the model needs a `name`"))
            }
            _ if self.url.as_ref().is_some_and(|url| crate::http::url(url).is_err()) => {
                Some(("url", "expected a URL such as http://localhost:8080/v1"))
            }
            _ if self.patience().is_err() => Some(("timeout", "expected a time such as 90s or 10m")),
            _ => None,
        }
    }
}

fn from_environment() -> Option<Result<Model, Unverified>> {
    let name = variable("GATE_MODEL_NAME").unwrap_or_default();
    let key_env = variable("GATE_MODEL_KEY").map(|_| "GATE_MODEL_KEY".to_owned());
    if let Some(command) = variable("GATE_MODEL_COMMAND") {
        return Some(Ok(Model { command, name, key_env, ..Model::default() }));
    }
    let url = Some(variable("GATE_MODEL_URL")?);
    let provider = match variable("GATE_MODEL_PROVIDER").as_deref() {
        None | Some("openai") => Ok(Provider::Openai),
        Some("anthropic") => Ok(Provider::Anthropic),
        Some(other) => {
            Err(Unverified::new(format!("GATE_MODEL_PROVIDER is `{other}`"), "set it to openai or anthropic"))
        }
    };
    Some(provider.map(|provider| Model { provider, url, name, key_env, ..Model::default() }))
}

pub fn choose(models: &IndexMap<String, Model>, tier: &str) -> Result<Model, Unverified> {
    let own = models.get(tier).filter(|_| tier != "default").cloned();
    let fix = "set GATE_MODEL_COMMAND or GATE_MODEL_URL, or write `[models.default]` in .gate/models.toml";
    own.map(Ok)
        .or_else(from_environment)
        .or_else(|| models.get("default").cloned().map(Ok))
        .ok_or_else(|| Unverified::new("no model is configured", fix))?
}

/// The value of every key that one of the models would use.
pub fn keys(models: &IndexMap<String, Model>) -> Vec<String> {
    let names = models.values().filter_map(Model::key_variable).chain(["GATE_MODEL_KEY"]);
    // Masking a shorter one, such as `none` for a local server, would garble ordinary words.
    names.filter_map(variable).filter(|key| key.len() >= 8).collect()
}
