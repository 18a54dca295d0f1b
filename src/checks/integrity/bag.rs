//! Differences between lists in which an item may stand several times.

use std::collections::HashMap;

#[derive(Default)]
pub struct Bag<'a>(HashMap<&'a str, usize>);

impl<'a> FromIterator<&'a str> for Bag<'a> {
    fn from_iter<I: IntoIterator<Item = &'a str>>(items: I) -> Self {
        let mut bag = Self::default();
        items.into_iter().for_each(|item| *bag.0.entry(item).or_default() += 1);
        bag
    }
}

impl Bag<'_> {
    /// Takes one out, if there is one.
    pub fn take(&mut self, item: &str) -> bool {
        self.0.get_mut(item).filter(|left| **left > 0).map(|left| *left -= 1).is_some()
    }
}

/// The items of `own` that `other` has not as often.
pub fn beyond<'a, T>(own: &'a [T], other: &[T], key: impl Fn(&T) -> &str) -> Vec<&'a T> {
    let mut theirs: Bag = other.iter().map(&key).collect();
    own.iter().filter(|item| !theirs.take(key(item))).collect()
}
