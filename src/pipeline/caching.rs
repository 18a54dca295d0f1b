//! What a cached result depends on, beyond what gate can tell by itself.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Many;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Dependencies {
    /// Globs, from the root, for files that count although it is not seen to read them.
    pub files: Many<String>,
    /// Globs for the caches of tools, in the repository or outside it, which are neither input nor output.
    pub scratch: Many<String>,
    /// Whether gate observes what it reads, where it can. True by default.
    pub observe: Option<bool>,
    /// The tool examines every file once while it looks for folders, as pytest does. That does not count as a read.
    pub walks: bool,
    /// Caches a result only if the step was observed, or has `outputs`.
    pub only_observed: bool,
    /// Where it is not observed: paths with `*`, from its folder or one above, for further files that it reads.
    pub ignored: Many<String>,
    /// Where it is not observed: globs for the files that git ignores and that do not count.
    pub ignored_except: Many<String>,
    /// Globs for folders of installed packages. Where it is not observed, their files count by size and change time.
    pub installed: Many<String>,
    /// Where it is not observed: programs that it starts and its command does not name.
    pub tools: Many<String>,
    /// Where it is not observed: paths with `*`, from the folder of each program, to the packages installed with it.
    pub beside: Many<String>,
    /// Where it is not observed: a command whose output counts. Each line that is a path names installed packages.
    pub locate: Option<String>,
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
