//! What the importers of CI and hook files need to know about actions and hooks.

use schemars::JsonSchema;
use serde::Deserialize;

/// How CI and hook files are translated into jobs and hooks.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Importing {}
