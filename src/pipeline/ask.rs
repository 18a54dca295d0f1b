//! What an `ask` step may say, and what holds for all of them.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Many;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ask {
    /// A tier, such as `fast`, `standard` or `deep`. One that is not set uses `default`.
    pub model: Option<String>,
    /// A template, or a file's path. Those of a list are joined.
    pub prompt: Many<String>,
    /// The reply's JSON Schema: a table, JSON, or a file's path.
    pub schema: Value,
    /// An expression for texts that the prompt shows as `part`. What does not fit one prompt goes into several.
    pub split: Option<String>,
    /// An expression that makes one reply of several `replies`. Without it, lists are joined and all else must agree.
    pub merge: Option<String>,
    /// An expression over `reply` and `seen`, the pages shown: why the reply is not accepted, or `none`.
    pub reject: Option<String>,
    /// Lets the model use an app in a browser.
    pub browser: Option<Browser>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Browser {
    /// The app's origin. If it comes to nothing, there is no browser.
    pub url: String,
    /// A command that starts the app when the model first opens it.
    pub start: String,
    /// How long the app has to start, and each page to load.
    pub timeout: String,
}

/// Settings for every `ask` step.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Asking {
    /// What every model is told first: text, or a file's path.
    pub system: String,
    /// An expression: how many steps ask at once, apart from `-j`.
    pub concurrency: Option<String>,
    /// An expression: the most calls of a run.
    pub max_calls: Option<String>,
    /// An expression: no call is made once a run has used so many tokens.
    pub max_tokens: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum SchemaError {
    #[error("the schema is not JSON: {0}")]
    NoJson(#[from] serde_json::Error),
    #[error("`ask` needs a `schema`")]
    Missing,
}

impl Ask {
    pub fn schema(&self) -> Result<Value, SchemaError> {
        let schema = match self.schema.as_str() {
            Some(written) => serde_json::from_str(written)?,
            None => self.schema.clone(),
        };
        if schema.is_object() { Ok(schema) } else { Err(SchemaError::Missing) }
    }
}
