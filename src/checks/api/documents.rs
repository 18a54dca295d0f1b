//! The files of a spec, with references within and across them.

use std::collections::HashMap;

use serde_json::Value;

use crate::host::Host;
use crate::repo::paths;
use crate::unverified::Unverified;

/// Why a description cannot be followed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unclear {
    #[error(transparent)]
    Unreadable(Unverified),
    #[error("{0} is not a local file, and gate fetches none")]
    Remote(String),
    #[error("the reference {0} leads nowhere")]
    Dangling(String),
    #[error("the reference {0} leads in a circle")]
    Circular(String),
    #[error("its schema is not valid: {0}")]
    Schema(String),
    #[error("the JSON at {file}:{line} cannot be understood")]
    Sketch { file: String, line: u32 },
}

impl From<Unclear> for Unverified {
    fn from(cause: Unclear) -> Self {
        cause.to_string().into()
    }
}

const MOST_FILES: usize = 2000;
const LONGEST_CHAIN: usize = 32;

/// The documents by file. Each `$ref` in them names its file from the root.
pub struct Documents(HashMap<String, Result<Value, Unclear>>);

fn anchor(node: &mut Value, file: &str, named: &mut Vec<String>) {
    match node {
        Value::Array(items) => items.iter_mut().for_each(|item| anchor(item, file, named)),
        Value::Object(fields) => {
            for (key, field) in fields {
                match field
                    .as_str()
                    .filter(|_| key == "$ref")
                    .map(|target| percent_encoding::percent_decode_str(target).decode_utf8_lossy())
                {
                    Some(target) if !target.contains("://") => {
                        let (other, pointer) = target.split_once('#').unwrap_or((&target, ""));
                        let other = if other.is_empty() {
                            file.to_owned()
                        } else {
                            paths::join(paths::parent(file), other)
                        };
                        *field = format!("{other}#{pointer}").into();
                        named.push(other);
                    }
                    _ => anchor(field, file, named),
                }
            }
        }
        _ => {}
    }
}

pub fn fields(node: &Value) -> impl Iterator<Item = (&String, &Value)> {
    node.as_object().into_iter().flatten()
}

pub fn items(node: &Value) -> impl Iterator<Item = &Value> {
    node.as_array().into_iter().flatten()
}

impl Documents {
    pub fn load(host: &Host, first: &str) -> Result<Self, Unverified> {
        let (mut all, mut open) = (HashMap::new(), vec![first.to_owned()]);
        while let Some(file) = open.pop() {
            if all.len() > MOST_FILES {
                return Err(format!("{first} is over the limit of {MOST_FILES} files").into());
            }
            all.entry(file).or_insert_with_key(|file| {
                let mut document = host.data(file).map_err(Unclear::Unreadable)?;
                anchor(&mut document, file, &mut open);
                Ok(document)
            });
        }
        Ok(Self(all))
    }

    pub fn at(&self, target: &str) -> Result<&Value, Unclear> {
        let (file, pointer) = target.split_once('#').unwrap_or((target, ""));
        let document = self.0.get(file).ok_or_else(|| Unclear::Remote(target.to_owned()))?;
        let document = document.as_ref().map_err(Unclear::clone)?;
        document.pointer(pointer).ok_or_else(|| Unclear::Dangling(target.to_owned()))
    }

    pub fn follow<'a>(&'a self, mut node: &'a Value) -> Result<&'a Value, Unclear> {
        for _ in 0..LONGEST_CHAIN {
            match node["$ref"].as_str() {
                Some(target) => node = self.at(target)?,
                None => return Ok(node),
            }
        }
        Err(Unclear::Circular(node["$ref"].to_string()))
    }
}
