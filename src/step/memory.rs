//! The cache, as a check sees it that keeps parts of its result.

use super::inputs::{self, Keyed};
use super::job::Job;
use super::setup::Setup;
use super::unseen;
use crate::host::Memory;
use crate::pipeline::Caching;

struct Cached {
    job: Job,
    setup: Setup,
}

pub(super) fn of(job: &Job, setup: &Setup) -> Option<Box<dyn Memory>> {
    let is_on = job.runner.reuse.is_some() && Caching::is_on(&job.unit().step.cache);
    is_on.then(|| Box::new(Cached { job: job.clone(), setup: setup.clone() }) as Box<dyn Memory>)
}

impl Memory for Cached {
    fn surroundings(&self, command: &str) -> Option<String> {
        let (job, Setup { context, launch, .. }) = (&self.job, &self.setup);
        let known = &job.runner.reuse.as_ref()?.known;
        let step = Keyed { plan: job.plan(), known, index: job.unit, context, launch, asked: command };
        Some(unseen::surroundings(&step, inputs::of(&step).ok()?).ok()?.name())
    }

    fn recall(&self, name: &str) -> Option<Vec<u8>> {
        self.job.runner.reuse.as_ref()?.cache.local(name)?.pop()
    }

    fn keep(&self, name: &str, content: Vec<u8>) {
        if let Some(reuse) = &self.job.runner.reuse {
            reuse.cache.keep_local(name, &[content]);
        }
    }
}
