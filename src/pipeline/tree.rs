//! TOML with the place of every key and value. All files share one range of offsets, so a place
//! survives merging.

use std::ops::Range;

use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::lookup::Origin;

pub type Table = DeTable<'static>;
pub type Node = Spanned<DeValue<'static>>;

#[derive(Debug)]
pub struct SourceFile {
    pub origin: Origin,
    pub label: String,
    pub text: String,
    pub start: usize,
}

/// The files of a pipeline, in the order in which they were read.
#[derive(Debug, Default)]
pub struct Sources(pub Vec<SourceFile>);

impl Sources {
    pub fn add(&mut self, origin: Origin, label: String, text: String) -> &SourceFile {
        let start = self.0.last().map_or(0, |last| last.start + last.text.len() + 1);
        self.0.push(SourceFile { origin, label, text, start });
        &self.0[self.0.len() - 1]
    }

    pub fn at(&self, offset: usize) -> &SourceFile {
        &self.0[self.0.partition_point(|file| file.start <= offset).saturating_sub(1)]
    }

    pub fn slice(&self, span: &Range<usize>) -> &str {
        let file = self.at(span.start);
        file.text.get(span.start - file.start..span.end - file.start).unwrap_or_default()
    }
}

fn moved(span: Range<usize>, by: usize) -> Range<usize> {
    span.start + by..span.end + by
}

pub fn shift(table: DeTable<'_>, by: usize) -> Table {
    let entry = |(key, value): (Spanned<std::borrow::Cow<str>>, _)| {
        (Spanned::new(moved(key.span(), by), key.into_inner().into_owned().into()), shift_node(value, by))
    };
    table.into_iter().map(entry).collect()
}

fn shift_node(node: Spanned<DeValue<'_>>, by: usize) -> Node {
    let span = moved(node.span(), by);
    let value = match node.into_inner() {
        DeValue::Table(table) => DeValue::Table(shift(table, by)),
        DeValue::Array(items) => DeValue::Array(items.into_iter().map(|item| shift_node(item, by)).collect()),
        DeValue::String(text) => DeValue::String(text.into_owned().into()),
        // The model reads a date from text, so that it may be written with or without quotes.
        DeValue::Datetime(date) => DeValue::String(date.to_string().into()),
        DeValue::Boolean(value) => DeValue::Boolean(value),
        DeValue::Integer(number) => owned_number(number.to_string()),
        DeValue::Float(number) => owned_number(number.to_string()),
    };
    Spanned::new(span, value)
}

/// The parser offers no way to detach a number from its source but to parse one that lives on.
fn owned_number(written: String) -> DeValue<'static> {
    let written: &'static str = written.leak();
    DeValue::parse(written).map_or(DeValue::String(written.into()), Spanned::into_inner)
}

/// Tables merge key by key, anything else is replaced, and the order of first appearance is kept.
pub fn merge(into: &mut Table, later: Table) {
    for (key, node) in later {
        let span = node.span();
        match (into.get_mut(key.get_ref().as_ref()), node.into_inner()) {
            (Some(earlier), DeValue::Table(table)) if earlier.get_ref().is_table() => {
                table_mut(earlier)
                    .into_iter()
                    .zip([table])
                    .for_each(|(earlier, table)| merge(earlier, table));
            }
            (Some(earlier), value) => *earlier = Spanned::new(span, value),
            (None, value) => drop(into.insert(key, Spanned::new(span, value))),
        }
    }
}

pub fn table_mut(node: &mut Node) -> Option<&mut Table> {
    match node.get_mut() {
        DeValue::Table(table) => Some(table),
        _ => None,
    }
}

/// The places of the key and the value at a path, or of the nearest that exist.
pub fn locate<T: AsRef<str>>(root: &Table, path: &[T]) -> Option<(Range<usize>, Range<usize>)> {
    let (key, mut node) = root.get_key_value(path.first()?.as_ref())?;
    let mut key = key.span();
    for part in path[1..].iter().map(AsRef::as_ref) {
        (key, node) = match node.get_ref() {
            DeValue::Table(table) => {
                table.get_key_value(part).map_or((key, node), |(key, node)| (key.span(), node))
            }
            DeValue::Array(items) => part
                .parse()
                .ok()
                .and_then(|at: usize| items.get(at))
                .map_or((key, node), |item| (item.span(), item)),
            _ => break,
        };
    }
    Some((key, node.span()))
}

/// The keys that lead to the key or value at a place.
pub fn path_to(table: &Table, place: &Range<usize>) -> Option<Vec<String>> {
    for (key, node) in table {
        let below = if key.span() == *place { Some(Vec::new()) } else { path_within(node, place) };
        if let Some(mut path) = below {
            path.insert(0, key.get_ref().to_string());
            return Some(path);
        }
    }
    None
}

fn path_within(node: &Node, place: &Range<usize>) -> Option<Vec<String>> {
    match node.get_ref() {
        _ if node.span() == *place => Some(Vec::new()),
        DeValue::Table(table) => path_to(table, place),
        DeValue::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| Some([vec![index.to_string()], path_within(item, place)?].concat())),
        _ => None,
    }
}

pub fn deserialize<T: serde::de::DeserializeOwned>(table: Table) -> Result<T, toml::de::Error> {
    T::deserialize(toml::de::Deserializer::from(Spanned::new(0..0, table)))
}

pub fn entry(key: &str, place: Range<usize>, value: DeValue<'static>) -> (Spanned<DeString<'static>>, Node) {
    (Spanned::new(place.clone(), key.to_owned().into()), Spanned::new(place, value))
}

/// Removes a key, and keeps the order of the others.
pub fn take(table: &mut Table, name: &str) -> Option<Node> {
    table.get(name)?;
    let (taken, kept): (Vec<_>, Vec<_>) =
        std::mem::take(table).into_iter().partition(|(key, _)| key.get_ref() == name);
    *table = kept.into_iter().collect();
    taken.into_iter().next().map(|(_, node)| node)
}

/// The items of a list, or the one value that stands for a list.
pub fn items(node: &Node) -> &[Node] {
    node.get_ref().as_array().map_or(std::slice::from_ref(node), |list| list)
}
