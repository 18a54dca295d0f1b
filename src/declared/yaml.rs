//! YAML with the line of every value.

use indexmap::IndexMap;
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value as Json;

#[derive(Clone, Debug, Default)]
pub struct Yaml {
    pub line: u32,
    value: Value,
}

#[derive(Clone, Debug, Default)]
enum Value {
    #[default]
    Nothing,
    Scalar(Json),
    List(Vec<Yaml>),
    Table(IndexMap<String, Yaml>),
}

static NOTHING: Yaml = Yaml { line: 0, value: Value::Nothing };

impl std::ops::Index<&str> for Yaml {
    type Output = Self;

    fn index(&self, key: &str) -> &Self {
        match &self.value {
            Value::Table(table) => table.get(key).unwrap_or(&NOTHING),
            _ => &NOTHING,
        }
    }
}

impl Yaml {
    pub fn is_there(&self) -> bool {
        !matches!(self.value, Value::Nothing)
    }

    pub fn is_table(&self) -> bool {
        matches!(self.value, Value::Table(_))
    }

    pub fn is_list(&self) -> bool {
        matches!(self.value, Value::List(_))
    }

    pub fn or<'a>(&'a self, other: &'a Self) -> &'a Self {
        if self.is_there() { self } else { other }
    }

    pub fn text(&self) -> Option<String> {
        match &self.value {
            Value::Scalar(Json::String(text)) => Some(text.clone()),
            Value::Scalar(other) => Some(other.to_string()),
            _ => None,
        }
    }

    pub fn is(&self, text: &str) -> bool {
        self.text().as_deref() == Some(text)
    }

    /// The items of a list, or the one value that stands for a list.
    pub fn items(&self) -> &[Self] {
        match &self.value {
            Value::Nothing => &[],
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn texts(&self) -> Vec<String> {
        self.items().iter().filter_map(Self::text).collect()
    }

    pub fn entries(&self) -> impl Iterator<Item = (&String, &Self)> {
        let table = if let Value::Table(table) = &self.value { Some(table) } else { None };
        table.into_iter().flatten()
    }

    pub fn json(&self) -> Json {
        match &self.value {
            Value::Nothing => Json::Null,
            Value::Scalar(scalar) => scalar.clone(),
            Value::List(items) => items.iter().map(Self::json).collect(),
            Value::Table(table) => table.iter().map(|(key, value)| (key.clone(), value.json())).collect(),
        }
    }

    /// Tables merge key by key, and anything else is replaced.
    pub fn merge(&mut self, later: &Self) {
        match (&mut self.value, &later.value) {
            (Value::Table(table), Value::Table(more)) => {
                more.iter().for_each(|(key, value)| table.entry(key.clone()).or_default().merge(value));
                self.line = later.line;
            }
            _ => *self = later.clone(),
        }
    }
}

impl<'de> Deserialize<'de> for Yaml {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let placed = serde_saphyr::Spanned::<Value>::deserialize(deserializer)?;
        Ok(Self { line: placed.defined.line() as u32, value: placed.value })
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Any)
    }
}

struct Any;

macro_rules! scalars {
    ($($visit:ident: $kind:ty),*) => {
        $(fn $visit<E>(self, value: $kind) -> Result<Value, E> {
            Ok(Value::Scalar(value.into()))
        })*
    };
}

impl<'de> Visitor<'de> for Any {
    type Value = Value;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("any value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Nothing)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Nothing)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| table.next_entry().transpose()).collect::<Result<_, _>>().map(Value::Table)
    }
}
