//! The arguments that `run`, `fix`, `plan` and the hooks share: which pipeline, on what.

use std::ffi::OsString;

use clap::ValueEnum;

use crate::pipeline::{Diagnostics, Loaded};
use crate::plan::Request;
use crate::record::ScopeKind;
use crate::repo::Repo;

pub const DEFAULT: &str = "quick";

#[derive(clap::Args)]
pub struct Selection {
    /// A name such as `check`, or a file such as `release.toml`
    #[arg(default_value = DEFAULT)]
    pipeline: String,
    /// Refused as an unknown input is, so that a pipeline's verdict for a bad argument holds.
    #[arg(hide = true)]
    stray: Vec<String>,
    /// Which files to check [default: the pipeline's]
    #[arg(long)]
    scope: Option<ScopeKind>,
    /// The commit or branch to compare with [default: the base that CI names, else the default branch]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Check this commit instead of the working tree
    #[arg(long, value_name = "REF")]
    commit: Option<String>,
    /// Run just these steps or stages, with what they need
    #[arg(long, value_name = "A,B")]
    only: Vec<String>,
    /// Leave out these steps or stages
    #[arg(long, value_name = "A,B")]
    skip: Vec<String>,
    /// Set an input. `--NAME=VALUE` does the same
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
    /// Block on every step that could not run, even where the pipeline only warns
    #[arg(long)]
    strict: bool,
    /// Lower to `info` the lint findings that were there before the change
    #[arg(long)]
    new_only: bool,
    /// Go on after a failure, even where the pipeline stops at the first
    #[arg(long)]
    keep_going: bool,
    /// Also report deleted tests, loosened settings and other edits that weaken the checks
    #[arg(long)]
    integrity: bool,
    /// Report the verdict, and exit with 0 even if it blocks
    #[arg(long)]
    warn_only: bool,
    /// Merge this file last, even where the repository does not extend it: PACK:NAME, or URL#REV:NAME for a pack that is not pinned
    #[arg(long, value_name = "POLICY")]
    policy: Vec<String>,
    /// Read .gate/ from this commit
    #[arg(long, value_name = "REF")]
    policy_from: Option<String>,
    /// Run this machine's share of the steps; `gate merge` gives the verdict
    #[arg(long, value_name = "K/N", value_parser = shard)]
    shard: Option<(usize, usize)>,
}

fn shard(text: &str) -> Result<(usize, usize), &'static str> {
    let numbers =
        text.split_once('/').and_then(|(number, count)| number.parse().ok().zip(count.parse().ok()));
    numbers
        .filter(|(number, count)| (1..=*count).contains(number) && *count <= 10_000)
        .ok_or("expected K/N with K from 1 to N, as in 2/3")
}

impl From<Selection> for Request {
    fn from(selection: Selection) -> Self {
        Self {
            pipeline: selection.pipeline,
            stray: selection.stray,
            scope: selection.scope,
            base: selection.base,
            commit: selection.commit,
            only: names_in(selection.only),
            skip: names_in(selection.skip),
            set: selection.set,
            strict: selection.strict,
            new_only: selection.new_only,
            warn_only: selection.warn_only,
            keep_going: selection.keep_going,
            integrity: selection.integrity,
            policy: selection.policy,
            policy_from: selection.policy_from,
            shard: selection.shard,
            ..Self::default()
        }
    }
}

/// The arguments that ask for the same again, limited to some steps.
pub fn again(request: &Request, only: &[&str]) -> Vec<String> {
    let only = only.iter().map(|id| (*id).to_owned()).collect();
    [vec![request.pipeline.clone()], flags(&Request { only, ..request.clone() })].concat()
}

/// The arguments that ask for the same, without the default pipeline's name.
pub fn words(request: &Request) -> Vec<String> {
    let pipeline = (request.pipeline != DEFAULT).then(|| request.pipeline.clone());
    pipeline.into_iter().chain(flags(request)).collect()
}

fn flags(request: &Request) -> Vec<String> {
    let scope =
        request.scope.and_then(|scope| scope.to_possible_value()).map(|scope| scope.get_name().to_owned());
    let list = |names: &[String]| (!names.is_empty()).then(|| names.join(","));
    let valued = [
        ("--only", list(&request.only)),
        ("--skip", list(&request.skip)),
        ("--scope", scope),
        ("--base", request.base.clone()),
        ("--commit", request.commit.clone()),
        ("--policy-from", request.policy_from.clone()),
    ];
    let valued = valued
        .into_iter()
        .filter_map(|(flag, value)| Some((flag, value?)))
        .chain(request.policy.iter().map(|policy| ("--policy", policy.clone())))
        .chain(request.set.iter().map(|input| ("--set", input.clone())));
    let switches = [
        ("--strict", request.strict),
        ("--new-only", request.new_only),
        ("--warn-only", request.warn_only),
        ("--keep-going", request.keep_going),
        ("--integrity", request.integrity),
    ];
    let switches = switches.into_iter().filter(|(_, on)| *on).map(|(flag, _)| flag.to_owned());
    valued.flat_map(|(flag, value)| [flag.to_owned(), value]).chain(switches).collect()
}

/// Turns each long flag that `run`, `fix` or `plan` lacks into `--set`, since a pipeline's inputs are flags too.
pub fn inputs_as_flags(mut args: Vec<OsString>, command: fn() -> clap::Command) -> Vec<OsString> {
    let is_word = |at: &usize| !args[*at].to_string_lossy().starts_with('-') && args[at - 1] != "-C";
    let Some(at) = (1..args.len())
        .find(is_word)
        .filter(|at| ["run", "fix", "plan"].iter().any(|name| args[*at] == *name))
    else {
        return args;
    };
    let command = command();
    let known: Vec<&str> = command
        .find_subcommand(&args[at])
        .into_iter()
        .flat_map(|sub| sub.get_arguments())
        .filter_map(|arg| arg.get_long())
        .collect();
    for arg in args[at..].iter_mut().take_while(|arg| *arg != "--") {
        let Some(flag) = arg.to_str().and_then(|text| text.strip_prefix("--")) else { continue };
        let name = flag.split('=').next().unwrap_or(flag);
        if name != "help" && !known.contains(&name) {
            *arg = format!("--set={flag}").into();
        }
    }
    args
}

/// A pipeline as a run would load it, with the repository's CI.
pub fn load(name: &str, repo: &Repo) -> Result<Loaded, Diagnostics> {
    Request { pipeline: name.to_owned(), ..Request::default() }.load(repo)
}

/// Splits lists at the commas that are not within an id such as `test[3.12, postgres]`.
fn names_in(lists: Vec<String>) -> Vec<String> {
    let mut names = Vec::new();
    for list in lists {
        let mut name = String::new();
        let mut depth = 0_usize;
        for character in list.chars() {
            match character {
                ',' if depth == 0 => {
                    names.push(std::mem::take(&mut name));
                    continue;
                }
                '[' => depth += 1,
                ']' => depth = depth.saturating_sub(1),
                _ => {}
            }
            name.push(character);
        }
        names.push(name);
    }
    names
}
