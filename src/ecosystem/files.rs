//! Reads a folder's files by their parsers. What cannot be read is named with its line.

use std::io::ErrorKind;
use std::path::PathBuf;

use jsonc_parser::common::Ranged;
use serde_json::Value;

use crate::repo::{Repo, paths};
use crate::text;

const LARGEST_FILE: u64 = 16 * text::MIB;

#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot read {file}: {cause} at line {line}")]
pub struct Unreadable {
    /// From the root.
    pub file: String,
    pub line: u32,
    pub cause: String,
}

#[derive(Clone, Copy)]
pub struct Files<'a> {
    pub repo: &'a Repo,
    pub folder: &'a str,
}

impl<'a> Files<'a> {
    pub fn at(self, folder: &'a str) -> Self {
        Self { folder, ..self }
    }

    pub fn full(&self, name: &str) -> PathBuf {
        self.repo.root.join(self.folder).join(name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.full(name).exists()
    }

    /// The nearest folder, this one or one above, that holds one of the names.
    pub fn above_with(&self, names: &[&str]) -> Option<&'a str> {
        paths::upwards(self.folder).find(|folder| names.iter().any(|name| self.at(folder).has(name)))
    }

    /// The repository's files below the folder, each from the folder.
    pub fn listed(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let (folder, all) = (self.folder, self.repo.files().unwrap_or_default());
        paths::below(all, folder).iter().filter_map(move |file| paths::within(folder, file))
    }

    pub fn fault(&self, name: &str, line: usize, cause: impl ToString) -> Unreadable {
        Unreadable {
            file: paths::join(self.folder, name),
            line: line.max(1) as u32,
            cause: cause.to_string(),
        }
    }

    /// `None` if there is no such file.
    pub fn text(&self, name: &str) -> Result<Option<String>, Unreadable> {
        match text::read(&self.full(name), LARGEST_FILE) {
            Ok(source) => Ok(Some(source)),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            Err(error) => Err(self.fault(name, 1, error)),
        }
    }

    /// Each of these gives `null` for a file that is not there.
    pub fn json(&self, name: &str) -> Result<Value, Unreadable> {
        let Some(source) = self.text(name)? else { return Ok(Value::Null) };
        serde_json::from_str(&source).map_err(|error| {
            let said = error.to_string();
            self.fault(name, error.line(), said.split(" at line ").next().unwrap_or_default())
        })
    }

    /// JSON with comments and trailing commas.
    pub fn jsonc(&self, name: &str) -> Result<Value, Unreadable> {
        let Some(source) = self.text(name)? else { return Ok(Value::Null) };
        jsonc_parser::parse_to_serde_value(&source, &Default::default())
            .map_err(|error| self.fault(name, error.line_display(), error.kind()))
    }

    pub fn toml(&self, name: &str) -> Result<Value, Unreadable> {
        let Some(source) = self.text(name)? else { return Ok(Value::Null) };
        toml::from_str(&source).map_err(|error| {
            let line = error.span().map_or(1, |span| text::line_finder(&source)(span.start));
            self.fault(name, line as usize, error.message())
        })
    }

    pub fn yaml<T: serde::de::DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Unreadable> {
        let Some(source) = self.text(name)? else { return Ok(None) };
        let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
        serde_saphyr::from_str_with_options(&source, options).map_err(|error| {
            let (line, said) = (error.location().map_or(1, |place| place.line()), error.to_string());
            self.fault(name, line as usize, said.split(" at line ").next().unwrap_or_default())
        })
    }

    /// Sections of keys, whose values may go on over indented lines.
    pub fn ini(&self, name: &str) -> Result<Value, Unreadable> {
        self.text(name)?.map_or(Ok(Value::Null), |source| self.ini_of(name, source))
    }

    pub fn ini_of(&self, name: &str, source: String) -> Result<Value, Unreadable> {
        let mut reader = configparser::ini::Ini::new_cs();
        reader.set_multiline(true);
        reader.set_inline_comment_symbols(Some(&[]));
        let sections = reader.read(source).map_err(|said| {
            let (place, cause) = said.split_once(": ").unwrap_or(("", &said));
            let line = place.trim_start_matches("line ").split(':').next().and_then(|line| line.parse().ok());
            self.fault(name, line.map_or(1, |line: usize| line + 1), cause)
        })?;
        Ok(serde_json::json!(sections))
    }

    /// A file by the parser for its ending.
    pub fn data(&self, name: &str) -> Result<Value, Unreadable> {
        match name.rsplit_once('.').map(|(_, ending)| ending) {
            Some("toml") => self.toml(name),
            Some("json" | "jsonc") => self.jsonc(name),
            Some("yaml" | "yml") => self.yaml(name).map(Option::unwrap_or_default),
            _ => self.ini(name),
        }
    }
}

pub fn keys(table: &Value) -> impl Iterator<Item = &String> {
    table.as_object().into_iter().flat_map(|table| table.keys())
}

pub fn values(table: &Value) -> impl Iterator<Item = &Value> {
    table.as_object().into_iter().flat_map(|table| table.values())
}

/// Every string within a value, at any depth.
pub fn strings(data: &Value) -> Vec<&str> {
    match data {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

/// The line of each key of a JSON object that is itself under `table`.
pub fn lines_of_keys(source: &str, table: &str) -> std::collections::HashMap<String, u32> {
    let tree = jsonc_parser::parse_to_ast(source, &Default::default(), &Default::default()).ok();
    let inner = tree.as_ref().and_then(|tree| tree.value.as_ref()?.as_object()?.get_object(table));
    let line = text::line_finder(source);
    let keys = inner.into_iter().flat_map(|inner| &inner.properties);
    keys.map(|key| (key.name.as_str().to_owned(), line(key.range().start))).collect()
}
