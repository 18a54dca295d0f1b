//! Copies the registry, proxy and certificate settings of the user's tools into the sandbox's home.
//!
//! Only listed keys are copied, so a token stays behind whatever it is called.

use std::io;
use std::path::Path;

use globset::GlobSet;
use quick_xml::events::{BytesText, Event};
use serde_json::Value;

use super::mentions::Mentions;
use super::preset::{Machine, PRESET, SettingsFormat, name_globs};
use crate::repo::files;
use crate::text;

pub fn copy_all(machine: &Machine, home: &Path, mentions: &mut Mentions) -> io::Result<()> {
    for file in &PRESET.settings {
        let Some(source) = machine.existing(&file.from).into_iter().next() else { continue };
        // The tool itself could not use a file that cannot be read or parsed.
        let Ok(content) = text::read(&source, text::MIB) else { continue };
        let mut filter = Filter { keep: name_globs(&file.keep)?, mentions };
        let Some(kept) = filter.apply(file.format, &content) else { continue };
        files::write_anew(home, &file.to, &kept)?;
    }
    Ok(())
}

struct Filter<'a> {
    keep: GlobSet,
    mentions: &'a mut Mentions,
}

impl Filter<'_> {
    fn apply(&mut self, format: SettingsFormat, content: &str) -> Option<String> {
        match format {
            SettingsFormat::Lines => Some(self.lines(content)),
            SettingsFormat::Toml => toml::to_string(&self.value("", toml::from_str(content).ok()?)?).ok(),
            // JSON is YAML too.
            SettingsFormat::Yaml => Some(self.value("", text::from_yaml(content).ok()?)?.to_string()),
            SettingsFormat::Xml => self.xml(content),
        }
    }

    fn lines(&mut self, content: &str) -> String {
        let mut kept = String::new();
        let mut is_keeping = false;
        for line in content.lines() {
            let trimmed = line.trim();
            if trimmed.is_empty() || trimmed.starts_with(['#', ';']) {
                continue;
            }
            // In pip's files, a value goes on in indented lines.
            let is_continued = line.starts_with([' ', '\t']) && !text::re!(r"^\S+\s*=").is_match(trimmed);
            if !is_continued {
                is_keeping = trimmed.starts_with('[') || self.keep.is_match(key_of(trimmed));
            }
            if is_keeping {
                kept += &self.mentions.admit(line);
                kept.push('\n');
            }
        }
        kept
    }

    /// `None` if nothing of it is kept. The items of a list have the key of the list.
    fn value(&mut self, key: &str, value: Value) -> Option<Value> {
        match value {
            Value::Object(entries) => {
                let mut kept = serde_json::Map::new();
                for (name, inner) in entries {
                    let inner_key = if key.is_empty() { name.clone() } else { format!("{key}.{name}") };
                    kept.extend(self.value(&inner_key, inner).map(|inner| (name, inner)));
                }
                (!kept.is_empty()).then_some(kept.into())
            }
            Value::Array(items) => {
                let kept: Vec<Value> = items.into_iter().filter_map(|item| self.value(key, item)).collect();
                (!kept.is_empty()).then_some(kept.into())
            }
            _ if !self.keep.is_match(key) => None,
            Value::String(text) => Some(self.mentions.admit(&text).into()),
            other => Some(other),
        }
    }

    /// Writes an element only once it is known to hold text that is kept.
    fn xml(&mut self, content: &str) -> Option<String> {
        let mut reader = quick_xml::Reader::from_str(content);
        let mut names: Vec<String> = Vec::new();
        let mut contents = vec![String::new()];
        loop {
            match reader.read_event().ok()? {
                Event::Start(element) => {
                    names.push(String::from_utf8_lossy(element.name().as_ref().as_ref()).into_owned());
                    contents.push(String::new());
                }
                Event::Text(text) if self.keep.is_match(names.join(".")) => {
                    *contents.last_mut()? += &self.mentions.admit(raw_text(&text).trim());
                }
                Event::End(_) => {
                    let (name, inner) = (names.pop()?, contents.pop()?);
                    if !inner.is_empty() {
                        *contents.last_mut()? += &format!("<{name}>{inner}</{name}>");
                    }
                }
                Event::Eof => return contents.pop().filter(|kept| !kept.is_empty()),
                _ => {}
            }
        }
    }
}

fn raw_text(text: &BytesText) -> String {
    String::from_utf8_lossy((**text).as_ref()).into_owned()
}

/// The key ends at `=` or a space. pip also allows a colon after it, and Yarn quotes around it.
fn key_of(line: &str) -> &str {
    let key = line.split(['=', ' ', '\t']).next().unwrap_or_default();
    key.trim_end_matches(':').trim_matches('"')
}
