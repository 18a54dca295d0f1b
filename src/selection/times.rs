//! How long each test file of a step takes, and the split of a suite over shards.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::cache::Cache;
use crate::record::TestFile;
use crate::repo::ci;
use crate::text;

/// Milliseconds by test file.
#[derive(Default, Serialize, Deserialize)]
pub struct Times(BTreeMap<String, u64>);

impl Times {
    /// `project` tells the repository from others that share the cache.
    fn name(project: &str, step: &str) -> String {
        format!("times-{}", text::digest([project, step]))
    }

    /// All shards must see the same times, so a CI machine takes them from the shared cache or does without.
    pub async fn load(cache: &Cache, project: &str, step: &str) -> Self {
        let name = Self::name(project, step);
        let parts = cache
            .shared(&name)
            .await
            .or_else(|| cache.used(&name).filter(|_| !ci::is_running()))
            .unwrap_or_default();
        parts.first().and_then(|json| serde_json::from_slice(json).ok()).unwrap_or_default()
    }

    /// For a run of the whole suite.
    pub fn keep(cache: &Cache, project: &str, step: &str, files: &BTreeMap<String, TestFile>) {
        let times = Self(files.iter().map(|(name, file)| (name.clone(), file.duration_ms)).collect());
        cache.put(Self::name(project, step), &[serde_json::to_vec(&times).unwrap_or_default()]);
    }

    /// The files that belong to other shards than `number`, which counts from 1. The longest file goes to the lightest shard first.
    /// `size` gives the size of a file that is named as a test, which stands in where no time at all is known.
    pub fn of_others<'a>(
        &self,
        files: &'a [String],
        size: impl Fn(&str) -> Option<u64>,
        (number, count): (usize, usize),
    ) -> Vec<&'a String> {
        let average = self.0.values().sum::<u64>().checked_div(self.0.len() as u64);
        let mut weighed: Vec<(u64, &String)> = Vec::new();
        for file in files {
            let known = self.0.get(file).copied().or_else(|| size(file).map(|size| average.unwrap_or(size)));
            weighed.push((known.map_or(0, |time| time.max(1)), file));
        }
        weighed.sort_by_key(|(time, file)| (Reverse(*time), *file));
        let (mut loads, mut others) = (vec![0; count.min(files.len())], Vec::new());
        for (time, file) in weighed {
            let lightest = (0..loads.len()).min_by_key(|shard| loads[*shard]).unwrap_or(0);
            loads[lightest] += time;
            others.extend((lightest + 1 != number).then_some(file));
        }
        others
    }
}
