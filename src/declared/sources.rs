//! Reads every kind of declaration that the pipeline asks for.

use super::node::{Check, Declared, Frame, Node, Rank};
use super::patterns::{meaning, wildcard};
use super::reader::{Home, Reader, or_named};
use super::sort::Sorter;
use crate::pipeline::{Declarer, Pipeline};
use crate::repo::Repo;

/// `named` are the scripts that steps name, each with its project and its stage.
pub fn read(repo: &Repo, pipeline: &Pipeline, homes: &[Home], named: &[(&Home, &str, &str)]) -> Declared {
    let reader = Reader::new(repo, pipeline, homes);
    let mut sorter = Sorter::new(&reader);
    let reads = |kind| pipeline.declared.from.contains(&kind);
    let at = |rank| Frame { rank, ..Frame::default() };

    let mut jobs: Vec<Vec<Node>> = Vec::new();
    if reads(Declarer::Github) {
        jobs.extend(reader.workflows(&at(Rank::Ci)));
    }
    if reads(Declarer::Gitlab) {
        jobs.extend(reader.gitlab(&at(Rank::Ci)));
    }
    jobs.iter().for_each(|job| sorter.job(job));
    sorter.declared.has_ci = !sorter.declared.checks.is_empty() || sorter.has_unread;
    sorter.declared.is_ci_known = sorter.declared.has_ci && !sorter.has_unread;

    for (home, name, stage) in named {
        sorter.named(&reader.package_script(home, name, &[], &at(Rank::Task)), stage);
    }
    if reads(Declarer::Tasks) && !sorter.declared.is_ci_known {
        // Where CI is seen to run tests, the usual target would only run them again.
        let lists = &pipeline.declared;
        let of_tests = meaning("test", lists).stage;
        let is_in_ci =
            |check: &Check| check.frame.rank == Rank::Ci && Some(&check.stage) == of_tests.as_ref();
        let has_tests = sorter.declared.checks.iter().any(is_in_ci);
        let is_usual = |name: &str| {
            lists.usual.iter().any(|usual| wildcard(usual, name)) && !(has_tests && name == "test")
        };
        reader.tasks(&is_usual, &at(Rank::Task)).iter().for_each(|job| sorter.job(job));
    }

    let hook = at(Rank::Hook);
    if reads(Declarer::PreCommit) {
        sorter.job(&or_named(reader.pre_commit(None, &hook), &hook));
    }
    if reads(Declarer::Lefthook) {
        sorter.job(&or_named(reader.lefthook(&["pre-commit", "pre-push"], &hook), &hook));
    }
    if reads(Declarer::Husky) {
        sorter.job(&or_named(reader.husky(&hook), &hook));
    }
    let declared = sorter.finish();
    Declared { wants: reader.wants.take(), ..declared }
}
