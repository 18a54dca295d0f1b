//! `.pre-commit-config.yaml`.

use std::collections::BTreeSet;

use super::calls::{Call, Manager, only_delegates};
use super::{FILES, GIT_HOOKS, command};
use crate::import::output::Hook;
use crate::import::sources::{Sources, Unreadable};
use crate::import::yaml::{Node, model};
use crate::pipeline::KnownHook;
use crate::repo::paths;
use crate::text::any_wildcard;
use crate::unverified::Unverified;

const FILE: &str = ".pre-commit-config.yaml";

model! {
    Config { repos: "repos", files: "files", exclude: "exclude", default_stages: "default_stages", ci: "ci" }
    ignores "default_install_hook_types default_language_version fail_fast minimum_pre_commit_version minimum_prek_version"
}

model! {
    Entry {
        id: "id", alias: "alias", entry: "entry", language: "language", args: "args", stages: "stages",
        files: "files", exclude: "exclude", types: "types", types_or: "types_or", exclude_types: "exclude_types",
        always_run: "always_run", pass_filenames: "pass_filenames", additional_dependencies: "additional_dependencies",
    }
    ignores "name description language_version verbose log_file require_serial fail_fast minimum_pre_commit_version priority"
}

pub fn hooks(sources: &Sources, calls: &[Call]) -> Vec<Hook> {
    let calls: Vec<&Call> = calls.iter().filter(|call| call.manager == Manager::PreCommit).collect();
    let mut files: BTreeSet<String> = calls.iter().map(|call| config_of(sources, call)).collect();
    files.extend(sources.has(FILE).then(|| FILE.to_owned()));
    let mut hooks = Vec::new();
    for file in files {
        let own: Vec<&Call> = calls.iter().copied().filter(|call| config_of(sources, call) == file).collect();
        hooks.extend(read(sources, &file, &own).unwrap_or_else(|problem| vec![Hook::unread(problem)]));
    }
    hooks
}

fn config_of(sources: &Sources, call: &Call) -> String {
    let name = call.values(&["-c", "--config"]).pop().unwrap_or(FILE);
    Some(paths::join(&call.dir, name))
        .filter(|near| sources.has(near))
        .unwrap_or_else(|| paths::join("", name))
}

fn read(sources: &Sources, file: &str, calls: &[&Call]) -> Result<Vec<Hook>, Unreadable> {
    let node = sources.data(file)?;
    let config = Config::new(&node);
    if node.exists() && !config.repos.is_list() {
        return Err(config.repos.or(&node).unreadable("it has no list of `repos`"));
    }
    let mut hooks: Vec<Hook> = config.unread.iter().cloned().map(Hook::unread).collect();
    for repo in config.repos.items().iter().filter(|repo| repo["repo"].str() != "meta") {
        for node in repo["hooks"].items() {
            let entry = Entry::new(node);
            let in_ci = is_in_ci(&config, &entry, calls);
            let is_wanted = in_ci || GIT_HOOKS.iter().any(|stage| has_stage(&config, &entry, stage));
            let is_idle = any_wildcard(&sources.settings.idle_hooks, entry.id.str())
                || only_delegates(entry.entry.str());
            if is_wanted && !is_idle {
                hooks.push(Hook {
                    origin: node.origin(),
                    in_ci,
                    ..translate(sources, &config, repo, &entry)
                });
            }
        }
    }
    Ok(hooks)
}

fn has_stage(config: &Config, entry: &Entry, wanted: &str) -> bool {
    let stages = entry.stages.or(config.default_stages).texts();
    // `commit` and `push` are the older names.
    stages.is_empty()
        || stages.iter().any(|stage| stage.trim_start_matches("pre-") == wanted.trim_start_matches("pre-"))
}

fn is_in_ci(config: &Config, entry: &Entry, calls: &[&Call]) -> bool {
    let is_named = |name: &str| !name.is_empty() && (name == entry.id.str() || name == entry.alias.str());
    // A `ci` table configures pre-commit.ci, which runs the hooks on every pull request.
    if config.ci.exists()
        && has_stage(config, entry, "pre-commit")
        && !config.ci["skip"].texts().into_iter().any(is_named)
    {
        return true;
    }
    calls.iter().any(|call| {
        let (stage, ids) = (call.values(&["--hook-stage", "--stage"]).pop(), call.operands());
        let mut skipped = call.skipped.iter().map(String::as_str).chain(call.values(&["--skip"]));
        has_stage(config, entry, stage.unwrap_or("pre-commit"))
            && (ids.is_empty() || ids.into_iter().any(is_named))
            && !skipped.any(is_named)
    })
}

/// A key of the repository's entry, or else of the hook's own definition.
fn list(own: &Node, usual: &[String]) -> Vec<String> {
    if own.exists() { own.texts().into_iter().map(str::to_owned).collect() } else { usual.to_vec() }
}

fn translate(sources: &Sources, config: &Config, repo: &Node, entry: &Entry) -> Hook {
    let (id, is_local) = (entry.id.str(), repo["repo"].str() == "local");
    let all = &sources.settings.hooks;
    let known = all.get(id).or_else(|| all.values().find(|known| known.also.iter().any(|other| other == id)));
    let blank = KnownHook::default();
    let usual = known.filter(|_| !is_local).unwrap_or(&blank);
    let mut hook = Hook {
        name: entry.alias.or(entry.id).str().to_owned(),
        include: [list(config.files, &[]), list(entry.files, &usual.files)].concat(),
        exclude: [list(config.exclude, &[]), list(entry.exclude, &[])].concat(),
        types: list(entry.types, &usual.types),
        types_or: list(entry.types_or, &usual.types_or),
        exclude_types: list(entry.exclude_types, &[]),
        always: entry.always_run.flag() == Some(true),
        ..Hook::default()
    };
    if !is_local && known.is_none() {
        return Hook { left_to_ci: Some("gate does not know this hook".to_owned()), ..hook };
    }
    match (&usual.package, sources.release(repo["rev"].str(), &repo["rev"])) {
        (Some(package), Some(version)) => hook.packages.push(format!("{package}@{version}")),
        // No project supplies a program that is no known tool.
        (Some(package), None) if package.contains(':') => hook.packages.push(package.clone()),
        _ => {}
    }
    hook.packages.extend(list(entry.additional_dependencies, &[]));
    match run(entry, usual) {
        Ok(run) => hook.run = Some(run),
        Err(why) => hook.left_to_ci = Some(why.reason),
    }
    hook
}

fn run(entry: &Entry, usual: &KnownHook) -> Result<String, Unverified> {
    if let Some(key) = entry.unread.first() {
        return Err(key.reason.as_str().into());
    }
    let program = entry.entry.text().unwrap_or(&usual.entry);
    let language = entry.language.str();
    if language == "fail" {
        return Ok(format!(
            "{} {FILES}; exit 1",
            command(&["echo".to_owned(), program.trim().to_owned()], false)
        ));
    }
    if ["pygrep", "docker", "docker_image"].contains(&language) {
        return Err(format!("only pre-commit itself can run a `{language}` hook").into());
    }
    let mut words =
        shlex::split(program).filter(|words| !words.is_empty()).ok_or("its `entry` is not a command")?;
    if language.ends_with("script") && !words[0].starts_with(['.', '/']) {
        words[0].insert_str(0, "./");
    }
    words.extend(list(entry.args, &usual.args));
    Ok(command(&words, entry.pass_filenames.flag().or(usual.pass_filenames) != Some(false)))
}
