//! YAML in which every value knows its file and line.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value as Json;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use super::sources::Unreadable;

const DEEPEST: usize = 64;
/// For a file with its aliases expanded.
const MOST_VALUES: usize = 200_000;

#[derive(Clone, Debug, Default)]
pub struct Node {
    file: Option<Arc<str>>,
    pub line: usize,
    pub value: Value,
}

#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Null,
    /// Without quotes, so it may be a number or a boolean.
    Plain(Arc<str>),
    Quoted(Arc<str>),
    List(Vec<Node>),
    Table(IndexMap<String, Node>),
    /// GitLab's `!reference [job, key]`.
    Reference(Vec<String>),
}

static NULL: Node = Node { file: None, line: 0, value: Value::Null };

/// Declares the keys of a table that an importer understands. Any other key ends up in `unread`.
macro_rules! model {
    ($(#[$doc:meta])* $name:ident { $($field:ident: $key:literal),* $(,)? } ignores $ignored:literal) => {
        $(#[$doc])*
        pub struct $name<'a> {
            $(pub $field: &'a $crate::import::yaml::Node,)*
            pub unread: Vec<$crate::import::sources::Unreadable>,
        }

        impl<'a> $name<'a> {
            pub fn new(node: &'a $crate::import::yaml::Node) -> Self {
                Self { $($field: &node[$key],)* unread: node.keys_other_than(&[$($key),*], $ignored) }
            }
        }
    };
}
pub(super) use model;

impl std::ops::Index<&str> for Node {
    type Output = Self;

    fn index(&self, key: &str) -> &Self {
        self.get(key).unwrap_or(&NULL)
    }
}

impl Node {
    pub fn file(&self) -> &str {
        self.file.as_deref().unwrap_or_default()
    }

    pub fn origin(&self) -> String {
        format!("{}:{}", self.file(), self.line)
    }

    pub fn unreadable(&self, reason: impl Into<String>) -> Unreadable {
        Unreadable::new(self.file(), self.line, reason)
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        if let Value::Table(table) = &self.value { table.get(key) } else { None }
    }

    pub fn exists(&self) -> bool {
        !matches!(self.value, Value::Null)
    }

    pub fn is_table(&self) -> bool {
        matches!(self.value, Value::Table(_))
    }

    pub fn is_list(&self) -> bool {
        matches!(self.value, Value::List(_))
    }

    pub fn or<'a>(&'a self, other: &'a Self) -> &'a Self {
        if self.exists() { self } else { other }
    }

    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Plain(text) | Value::Quoted(text) => Some(text),
            _ => None,
        }
    }

    /// Its text, or none.
    pub fn str(&self) -> &str {
        self.text().unwrap_or_default()
    }

    /// As YAML 1.1 has it, which GitLab and pre-commit read.
    pub fn flag(&self) -> Option<bool> {
        match self.text()?.to_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => None,
        }
    }

    /// The items of a list, or the one value that stands for a list.
    pub fn items(&self) -> &[Self] {
        match &self.value {
            Value::Null => &[],
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// The same, through nested lists.
    pub fn flattened(&self) -> Vec<&Self> {
        match &self.value {
            Value::List(items) => items.iter().flat_map(Self::flattened).collect(),
            _ => self.items().iter().collect(),
        }
    }

    pub fn texts(&self) -> Vec<&str> {
        self.flattened().into_iter().filter_map(Self::text).collect()
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, &Self)> {
        let table = if let Value::Table(table) = &self.value { Some(table) } else { None };
        table.into_iter().flatten().map(|(key, value)| (key.as_str(), value))
    }

    pub fn keys_other_than(&self, read: &[&str], ignored: &str) -> Vec<Unreadable> {
        let mut unread = Vec::new();
        for (key, value) in self.entries() {
            if !read.contains(&key) && !ignored.split_whitespace().any(|known| known == key) {
                unread.push(value.unreadable(format!("gate does not read the key `{key}`")));
            }
        }
        unread
    }

    pub fn json(&self) -> Json {
        match &self.value {
            Value::Null | Value::Reference(_) => Json::Null,
            Value::Plain(text) => match serde_json::from_str(&text.to_lowercase()) {
                Ok(typed @ (Json::Bool(_) | Json::Number(_))) => typed,
                _ => Json::from(&**text),
            },
            Value::Quoted(text) => Json::from(&**text),
            Value::List(items) => items.iter().map(Self::json).collect(),
            Value::Table(table) => table.iter().map(|(key, value)| (key.clone(), value.json())).collect(),
        }
    }

    /// For data from a parser that keeps no lines.
    pub fn from_json(data: &Json, file: &str, line: usize) -> Self {
        let inner = |data| Self::from_json(data, file, line);
        let value = match data {
            Json::Null => Value::Null,
            Json::String(text) => Value::Quoted(text.as_str().into()),
            Json::Array(items) => Value::List(items.iter().map(inner).collect()),
            Json::Object(table) => {
                Value::Table(table.iter().map(|(key, it)| (key.clone(), inner(it))).collect())
            }
            other => Value::Plain(other.to_string().into()),
        };
        Self { file: Some(file.into()), line, value }
    }

    /// Tables merge key by key, and anything else is replaced.
    pub fn merge(&mut self, later: &Self) {
        let (Value::Table(table), Value::Table(more)) = (&mut self.value, &later.value) else {
            return self.clone_from(later);
        };
        for (key, value) in more {
            table.entry(key.clone()).or_default().merge(value);
        }
        (self.file, self.line) = (later.file.clone(), later.line);
    }

    pub fn children_mut(&mut self) -> Vec<&mut Self> {
        match &mut self.value {
            Value::List(items) => items.iter_mut().collect(),
            Value::Table(table) => table.values_mut().collect(),
            _ => Vec::new(),
        }
    }

    /// How many values it holds, with itself.
    pub fn size(&self) -> usize {
        match &self.value {
            Value::List(items) => 1 + items.iter().map(Self::size).sum::<usize>(),
            Value::Table(table) => 1 + table.values().map(Self::size).sum::<usize>(),
            // A long text counts as the values that would take its room.
            _ => 1 + self.str().len() / 64,
        }
    }
}

/// Each document of a file.
pub fn parse(file: &str, source: &str) -> Result<Vec<Node>, Unreadable> {
    let mut builder = Builder::default();
    let shared: Arc<str> = file.into();
    for event in Parser::new_from_str(source) {
        let (event, span) = event.map_err(|error| {
            Unreadable::new(file, error.marker().line(), format!("it is not valid YAML: {}", error.info()))
        })?;
        builder
            .take(event, Node { file: Some(shared.clone()), line: span.start.line(), value: Value::Null })?;
    }
    Ok(builder.documents)
}

#[derive(Default)]
struct Builder {
    documents: Vec<Node>,
    open: Vec<Collection>,
    anchors: HashMap<usize, Node>,
    size: usize,
}

/// A list or table whose end has not come yet. A table's keys and values alternate in `items`.
struct Collection {
    start: Node,
    anchor: usize,
    is_reference: bool,
    items: Vec<Node>,
}

impl Builder {
    fn take(&mut self, event: Event, mut node: Node) -> Result<(), Unreadable> {
        match event {
            Event::Scalar { value, style, anchor_id, .. } => {
                node.value = match (style, &*value) {
                    (ScalarStyle::Plain { .. }, "" | "~" | "null" | "Null" | "NULL") => Value::Null,
                    (ScalarStyle::Plain { .. }, text) => Value::Plain(text.into()),
                    (_, text) => Value::Quoted(text.into()),
                };
                self.add(node, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let Some(known) = self.anchors.get(&anchor_id).cloned() else {
                    return Err(node.unreadable("an alias stands within its own anchor"));
                };
                self.size += known.size();
                self.add(Node { value: known.value, ..node }, 0)
            }
            Event::SequenceStart { anchor_id, tag, .. } | Event::MappingStart { anchor_id, tag, .. } => {
                if self.open.len() >= DEEPEST {
                    return Err(node.unreadable(format!("it is nested over the limit of {DEEPEST} levels")));
                }
                let is_reference = tag.is_some_and(|tag| tag.suffix() == "reference");
                self.open.push(Collection {
                    start: node,
                    anchor: anchor_id,
                    is_reference,
                    items: Vec::new(),
                });
                Ok(())
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(Collection { start, anchor, is_reference, items }) = self.open.pop() else {
                    return Ok(());
                };
                let value = match event {
                    Event::MappingEnd { .. } => table(items),
                    _ if is_reference => Value::Reference(items.iter().map(|it| it.str().into()).collect()),
                    _ => Value::List(items),
                };
                self.add(Node { value, ..start }, anchor)
            }
            _ => Ok(()),
        }
    }

    fn add(&mut self, node: Node, anchor: usize) -> Result<(), Unreadable> {
        self.size += if anchor == 0 { 1 } else { node.size() };
        if self.size > MOST_VALUES {
            return Err(node.unreadable(format!("it is over the limit of {MOST_VALUES} values")));
        }
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        match self.open.last_mut() {
            Some(collection) => collection.items.push(node),
            None => self.documents.push(node),
        }
        Ok(())
    }
}

fn table(items: Vec<Node>) -> Value {
    let mut table = IndexMap::new();
    let mut items = items.into_iter();
    while let (Some(key), Some(value)) = (items.next(), items.next()) {
        if key.str() != "<<" {
            table.insert(key.str().to_owned(), Node { line: key.line, ..value });
            continue;
        }
        for (name, merged) in value.items().iter().flat_map(Node::entries) {
            table.entry(name.to_owned()).or_insert_with(|| merged.clone());
        }
    }
    Value::Table(table)
}
