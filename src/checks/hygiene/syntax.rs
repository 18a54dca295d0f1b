//! The first syntax error of a JSON, YAML or XML file, as its line and its cause.

use std::collections::HashSet;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Tag};

use crate::text::{self, re};

pub type Fault = Option<(u32, String)>;

/// As Python reads JSON, which allows `NaN` and `Infinity`. A repeated key is an error too.
pub fn json(source: &str) -> Fault {
    let standard = re!(r"\b(NaN|Infinity)\b").replace_all(source, "0");
    if let Err(error) = serde_json::from_str::<serde::de::IgnoredAny>(&standard) {
        let message = error.to_string();
        return Some((error.line().max(1) as u32, message.split(" at line ").next()?.to_owned()));
    }
    let mut objects: Vec<HashSet<String>> = Vec::new();
    for found in re!(r#"("(?:[^"\\]|\\.)*")(\s*:)?|[{}]"#).captures_iter(source) {
        match (&found[0], found.get(2)) {
            ("{", _) => objects.push(HashSet::new()),
            ("}", _) => drop(objects.pop()),
            (_, Some(colon)) => {
                let key = serde_json::from_str(&found[1]).unwrap_or_else(|_| found[1].to_owned());
                if !objects.last_mut()?.insert(key) {
                    return Some((
                        text::line_finder(source)(colon.start()),
                        format!("the key {} is repeated", &found[1]),
                    ));
                }
            }
            _ => {}
        }
    }
    None
}

/// What a YAML file may hold, beyond one document of plain data.
#[derive(Clone, Copy)]
pub struct Allowed {
    pub documents: bool,
    pub tags: bool,
    pub repeated_keys: bool,
}

/// A list or mapping whose end has not come yet.
#[derive(Default)]
struct Open {
    is_mapping: bool,
    items: usize,
    keys: HashSet<(bool, String)>,
}

/// Aliases are not expanded, so any number of them is fine.
pub fn yaml(source: &str, allowed: Allowed) -> Fault {
    let (mut open, mut documents) = (Vec::<Open>::new(), 0);
    for event in Parser::new_from_str(source) {
        let (event, span) = match event {
            Ok(event) => event,
            Err(error) => return Some((error.marker().line() as u32, error.info())),
        };
        let line = span.start.line() as u32;
        let (tag, key, opens) = match &event {
            Event::DocumentStart { .. } => {
                documents += 1;
                if documents > 1 && !allowed.documents {
                    return Some((line, "it has more than one document".to_owned()));
                }
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                open.pop();
                continue;
            }
            Event::Scalar { value, style, tag, .. } => {
                // `1` and `"1"` are different keys, and `a` and `"a"` are the same.
                let is_typed = matches!(style, ScalarStyle::Plain { .. })
                    && re!(r"^([\d.+-]+|true|false|null)$").is_match(value);
                (tag.as_deref(), Some((is_typed, value.to_string())), None)
            }
            Event::SequenceStart { tag, .. } => (tag.as_deref(), None, Some(false)),
            Event::MappingStart { tag, .. } => (tag.as_deref(), None, Some(true)),
            Event::Alias { .. } => (None, None, None),
            _ => continue,
        };
        if let Some(tag) = tag.filter(|tag| !allowed.tags && !is_standard(tag)) {
            return Some((line, format!("the tag `{}` is not one of YAML's own", tag.suffix())));
        }
        if let Some(parent) = open.last_mut() {
            parent.items += 1;
            let key = key.filter(|_| parent.is_mapping && parent.items % 2 == 1 && !allowed.repeated_keys);
            if let Some((_, name)) = key.filter(|key| !parent.keys.insert(key.clone())) {
                return Some((line, format!("the key `{name}` is repeated")));
            }
        }
        open.extend(opens.map(|is_mapping| Open { is_mapping, ..Open::default() }));
    }
    None
}

fn is_standard(tag: &Tag) -> bool {
    let name = format!("{}{}", tag.handle(), tag.suffix());
    re!(r"^(!|tag:yaml\.org,2002:(null|bool|int|float|binary|timestamp|omap|pairs|set|str|seq|map|merge))$")
        .is_match(&name)
}

pub fn xml(source: &str) -> Fault {
    let (mut reader, mut depth) = (quick_xml::Reader::from_str(source), 0);
    loop {
        match reader.read_event() {
            Ok(quick_xml::events::Event::Start(_)) => depth += 1,
            Ok(quick_xml::events::Event::End(_)) => depth -= 1,
            Ok(quick_xml::events::Event::Eof) => {
                return (depth > 0)
                    .then(|| (source.lines().count() as u32, "an element is not closed".into()));
            }
            Ok(_) => {}
            Err(error) => {
                return Some((
                    text::line_finder(source)(reader.error_position() as usize),
                    error.to_string(),
                ));
            }
        }
    }
}
