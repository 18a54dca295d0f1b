//! `.pre-commit-config.yaml`.

use std::sync::Arc;

use super::node::{FileFilter, Frame, Kind, Node, Rank};
use super::reader::Reader;
use super::words::literals;
use super::yaml::Yaml;
use crate::ecosystem::Unreadable;
use crate::shell;

const FILE: &str = ".pre-commit-config.yaml";
const STAGES: [&str; 4] = ["commit", "pre-commit", "push", "pre-push"];

impl Reader<'_> {
    /// All its hooks, or the one with this id.
    pub fn pre_commit(&self, only: Option<&str>, frame: &Frame) -> Result<Vec<Node>, Unreadable> {
        let config: Yaml = self.files("").yaml(FILE)?.unwrap_or_default();
        if config.is_there() && !config["repos"].is_list() {
            return Ok(frame.at(FILE, config.line).unread(FILE, "it has no list of `repos`"));
        }
        let skipped = frame.variables.get("SKIP").cloned().unwrap_or_default();
        let mut nodes = Vec::new();
        for repo in config["repos"].items().iter().filter(|repo| !repo["repo"].is("meta")) {
            for hook in repo["hooks"].items() {
                let id = hook["id"].text().unwrap_or_default();
                let stages = hook["stages"].or(&config["default_stages"]).texts();
                let meets_a_change =
                    stages.is_empty() || stages.iter().any(|stage| STAGES.contains(&stage.as_str()));
                if !only.map_or(meets_a_change, |only| only == id)
                    || skipped.split(',').any(|other| other == id && !id.is_empty())
                {
                    continue;
                }
                // A `ci` table is for pre-commit.ci, which runs the hooks on every pull request.
                let is_in_ci = config["ci"].is_there() && !config["ci"]["skip"].texts().contains(&id);
                let rank = if is_in_ci { Rank::Ci } else { frame.rank };
                let frame = Frame { rank, ..Frame::default() }.at(FILE, hook.line);
                nodes.extend(match self.filter(&config, hook) {
                    Ok(files) => self.hook(&id, repo, hook, Frame { files: Some(files), ..frame }),
                    Err(fault) => {
                        frame.left(&format!("the hook {id}"), &format!("its pattern cannot be read: {fault}"))
                    }
                });
            }
        }
        Ok(nodes)
    }

    /// The version that a `rev` names, or that the comment beside a commit does, as `# frozen: v1.2.0`.
    fn release_of(&self, rev: &Yaml) -> Option<String> {
        let source = self.files("").text(FILE).ok().flatten()?;
        let line = source.lines().nth((rev.line as usize).checked_sub(1)?)?;
        let comment = line.split_once('#').and_then(|(_, comment)| comment.split_whitespace().last());
        let is_version = |word: &&str| word.contains('.') && word.starts_with(|c: char| c.is_ascii_digit());
        let written = rev.text()?;
        [written.as_str()]
            .into_iter()
            .chain(comment)
            .map(|word| word.trim_start_matches('v'))
            .find(is_version)
            .map(str::to_owned)
    }

    fn filter(&self, config: &Yaml, hook: &Yaml) -> Result<FileFilter, Box<fancy_regex::Error>> {
        let patterns = |key: &str| {
            let sources = [config, hook].into_iter().filter_map(|table| table[key].text());
            sources
                .map(|source| fancy_regex::Regex::new(&source).map(Arc::new).map_err(Box::new))
                .collect::<Result<Vec<_>, _>>()
        };
        let types = [hook["types"].texts(), hook["types_or"].texts()].concat();
        let globs = |name: &String| {
            self.lists.file_types.get(name).map_or_else(|| vec![format!("*.{name}")], |globs| globs.to_vec())
        };
        let globs = types.iter().flat_map(globs).collect();
        Ok(FileFilter { globs, include: patterns("files")?, exclude: patterns("exclude")? })
    }

    fn hook(&self, id: &str, repo: &Yaml, hook: &Yaml, mut frame: Frame) -> Vec<Node> {
        let what = format!("the hook {id}");
        let arguments = hook["args"].texts();
        let arguments = literals(&arguments.iter().map(String::as_str).collect::<Vec<_>>());
        if hook["pass_filenames"].is("false") {
            frame.files = None;
        }
        if let Some(entry) = hook["entry"].text().filter(|_| repo["repo"].is("local")) {
            if ["pygrep", "fail", "docker", "docker_image"]
                .iter()
                .any(|language| hook["language"].is(language))
            {
                return frame.left(&what, "only pre-commit itself can run it");
            }
            frame.pins = hook["additional_dependencies"].texts();
            let start = if hook["language"].is("script") && !entry.starts_with('.') { "./" } else { "" };
            return self.text(&format!("{start}{} {}", entry.trim(), shell::line(&arguments)), &frame);
        }
        let Some(entry) = self.catalogue.by_hook(id) else {
            let is_idle = self.lists.idle_hooks.iter().any(|idle| idle == id);
            return if is_idle { Vec::new() } else { frame.left(&what, "gate does not know this hook") };
        };
        entry.pin(self.release_of(&repo["rev"]), &mut frame);
        frame.pins.extend(hook["additional_dependencies"].texts());
        // A hook's own definition may give it arguments, which those of the repository replace.
        let usual: Vec<&str> = entry.tool.hook_args.iter().map(String::as_str).collect();
        let call = entry.with(&if hook["args"].is_there() { arguments } else { literals(&usual) });
        frame.node(Kind::Tool(call))
    }
}
