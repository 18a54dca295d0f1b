use std::sync::{Arc, LazyLock};

use minijinja::Value;
use minijinja::value::Object;

/// Work that any one expression may do: about one unit an instruction, or for 64 bytes of data.
const FUEL: u64 = 2_000_000;
/// What each file, step or finding in sight adds to that, so that large runs are not refused.
const FUEL_PER_RECORD: u64 = 1_000;

/// The names that an expression sees. Adding some shares the rest.
#[derive(Clone, Debug, Default)]
pub struct Context {
    names: Arc<Layer>,
    records: u64,
}

type Lazy = LazyLock<Value, Box<dyn FnOnce() -> Value + Send>>;

#[derive(Debug, Default)]
struct Layer {
    own: Vec<(&'static str, Value)>,
    lazy: Option<(&'static str, Lazy)>,
    outer: Option<Arc<Layer>>,
}

impl Object for Layer {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        if let Some((_, value)) = self.lazy.as_ref().filter(|(name, _)| *name == key) {
            return Some(Value::clone(value));
        }
        let own = self.own.iter().find(|(name, _)| *name == key).map(|(_, value)| value.clone());
        own.or_else(|| self.outer.as_ref()?.get_value_by_str(key))
    }
}

impl Context {
    pub fn with(&self, names: impl IntoIterator<Item = (&'static str, Value)>) -> Self {
        let layer = Layer { own: names.into_iter().collect(), lazy: None, outer: Some(self.names.clone()) };
        Self { names: Arc::new(layer), records: self.records }
    }

    /// Adds a name whose value is worked out when an expression first reads it.
    pub fn with_lazy(&self, name: &'static str, value: impl FnOnce() -> Value + Send + 'static) -> Self {
        let lazy = Some((name, Lazy::new(Box::new(value))));
        let layer = Layer { own: Vec::new(), lazy, outer: Some(self.names.clone()) };
        Self { names: Arc::new(layer), records: self.records }
    }

    /// Allows the work that so many more records take.
    pub fn sized_for(self, records: usize) -> Self {
        Self { records: self.records + records as u64, ..self }
    }

    pub(super) fn get(&self, name: &str) -> Option<Value> {
        self.names.get_value_by_str(name)
    }

    pub(super) fn fuel(&self) -> u64 {
        FUEL + FUEL_PER_RECORD * self.records
    }

    pub(super) fn value(&self) -> Value {
        Value::from_dyn_object(self.names.clone())
    }
}
