//! Under the name of a command lie the lists of what it was seen to read. A list and the present state of all that
//! it names give the name of a result.

use tokio::runtime::Handle;

use super::{Basis, Cache, Key, Reads};

/// How many lists are kept for one command.
const MOST_LISTS: usize = 4;

pub struct ReadLists<'a> {
    cache: &'a Cache,
    name: String,
}

fn parse(list: &[u8]) -> Option<Reads> {
    serde_json::from_slice(list).ok()
}

impl<'a> ReadLists<'a> {
    pub fn of(cache: &'a Cache, command: &Key) -> Self {
        Self { cache, name: format!("reads-{}", command.name()) }
    }

    /// Tries this machine's lists, and then the bucket's, which it keeps. It blocks.
    pub fn find<T>(&self, mut result_for: impl FnMut(Reads) -> Option<T>) -> Option<T> {
        let mut lists = self.cache.used(&self.name).unwrap_or_default();
        let mut found = lists.iter().find_map(|list| result_for(parse(list)?));
        if found.is_some() {
            return found;
        }
        for list in Handle::current().block_on(self.cache.shared(&self.name))? {
            if found.is_none() && !lists.contains(&list) {
                found = parse(&list).and_then(&mut result_for);
                lists.insert(if found.is_some() { 0 } else { lists.len() }, list);
            }
        }
        lists.truncate(MOST_LISTS);
        self.cache.keep_local(&self.name, &lists);
        found
    }

    /// Whether this machine has a result for one of its lists.
    pub fn has_result(&self, mut basis_for: impl FnMut(Reads) -> Option<Basis>) -> bool {
        let lists = self.cache.local(&self.name).unwrap_or_default();
        let mut bases = lists.iter().filter_map(|list| basis_for(parse(list)?));
        bases.any(|basis| self.cache.local(&basis.name()).is_some())
    }

    pub fn add(&self, reads: &Reads) {
        self.cache.put(self.name.clone(), &self.with(reads));
    }

    pub fn add_locally(&self, reads: &Reads) {
        self.cache.keep_local(&self.name, &self.with(reads));
    }

    fn with(&self, reads: &Reads) -> Vec<Vec<u8>> {
        let new = serde_json::to_vec(reads).unwrap_or_default();
        let mut lists = self.cache.local(&self.name).unwrap_or_default();
        lists.retain(|list| *list != new);
        lists.insert(0, new);
        lists.truncate(MOST_LISTS);
        lists
    }
}
