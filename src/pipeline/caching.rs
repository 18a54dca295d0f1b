//! What a cached result depends on, beyond what gate can tell by itself.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Many;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Dependencies {
    /// Globs, from the root, for further files that it reads.
    pub files: Many<String>,
    /// Paths with `*` for files that git ignores and it reads, in its folder or one above.
    pub ignored: Many<String>,
    /// Makes every file that git ignores count, but for those that match these globs.
    pub ignored_except: Many<String>,
    /// Programs that it starts and its command does not name.
    pub tools: Many<String>,
    /// Paths with `*`, from the folder of each program, whose names stand for what is installed with it.
    pub beside: Many<String>,
    /// A command whose output it depends on, such as one that prints a version.
    pub probe: Option<String>,
    /// Variables that count although `ignore_env` names them.
    pub env: Many<String>,
    /// Globs for variables that do not count.
    pub ignore_env: Many<String>,
    /// Files, folders and paths with `*` that it writes. They are kept with the result, and put back.
    pub outputs: Many<String>,
}

/// `true`, or a table that says what else the result depends on and what the step writes.
#[derive(Clone, Debug, JsonSchema)]
#[serde(untagged)]
pub enum Caching {
    Switch(bool),
    With(Box<Dependencies>),
}

impl<'de> Deserialize<'de> for Caching {
    // By hand, because an untagged enum would hide which key of the table is misspelt.
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;
        impl<'de> serde::de::Visitor<'de> for Either {
            type Value = Caching;

            fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                formatter.write_str("`true`, `false` or a table")
            }

            fn visit_bool<E>(self, on: bool) -> Result<Caching, E> {
                Ok(Caching::Switch(on))
            }

            fn visit_map<A: serde::de::MapAccess<'de>>(self, table: A) -> Result<Caching, A::Error> {
                Deserialize::deserialize(serde::de::value::MapAccessDeserializer::new(table))
                    .map(Caching::With)
            }
        }
        deserializer.deserialize_any(Either)
    }
}

impl Caching {
    pub fn is_on(caching: &Option<Self>) -> bool {
        !matches!(caching, None | Some(Self::Switch(false)))
    }

    pub fn table(caching: &Option<Self>) -> Option<&Dependencies> {
        if let Some(Self::With(table)) = caching { Some(table) } else { None }
    }
}
