//! The scripts of `package.json` and `composer.json`, and the commands that start them.

use super::{parted, passed_on, values};
use crate::declared::node::{Frame, Node, Script};
use crate::declared::patterns::{program, wildcard};
use crate::declared::reader::{Home, Reader};
use crate::declared::words::{after_flags, literals, texts};
use crate::ecosystem::Ecosystem;
use crate::shell::{self, Word};

const FOLDER_FLAGS: [&str; 4] = ["--prefix", "-C", "--dir", "--cwd"];
const FILTER_FLAGS: [&str; 4] = ["--filter", "-F", "--workspace", "--include"];
const EVERY_MEMBER: [&str; 4] = ["-r", "--recursive", "--workspaces", "-ws"];
/// What a package manager does itself, even where a script has the name.
const OWN_COMMANDS: [&str; 12] = [
    "install", "i", "ci", "add", "publish", "pack", "audit", "dedupe", "link", "update", "version", "config",
];

impl Reader<'_> {
    /// With the scripts that run before and after it.
    pub fn package_script(&self, home: &Home, name: &str, arguments: &[Word], frame: &Frame) -> Vec<Node> {
        let manifest = &home.manifest;
        let runner: Vec<&str> = manifest.script_runner.iter().map(String::as_str).chain([name]).collect();
        let needs_dashes = !arguments.is_empty() && matches!(runner[0], "npm" | "composer");
        let whole =
            [&literals(&runner)[..], &literals(&["--"][..usize::from(needs_dashes)]), arguments].concat();
        let splits = !manifest.scripts_run_whole && manifest.launcher.is_empty();
        let script = Script {
            name: name.to_owned(),
            whole: Some(whole),
            splits,
            is_packaged: true,
            is_file: false,
            nodes: Vec::new(),
        };
        self.script(script, &frame.in_folder(&home.folder), |inner| {
            let mut nodes = Vec::new();
            for part in ["pre", "", "post"]
                .into_iter()
                .filter(|part| part.is_empty() || home.ecosystem == Ecosystem::Node)
            {
                let Some(script) = manifest.scripts.get(&format!("{part}{name}")) else { continue };
                let source = if part.is_empty() {
                    format!("{} {}", script.text, shell::line(arguments))
                } else {
                    script.text.clone()
                };
                nodes.extend(self.text(&source, &inner.at(&script.file, script.line)));
            }
            nodes
        })
    }

    fn missing(&self, name: &str, frame: &Frame) -> Vec<Node> {
        frame.unread(&format!("the script {name}"), "no manifest that gate has read holds it")
    }

    pub(super) fn package_manager(&self, words: &[Word], frame: &Frame) -> Option<Vec<Node>> {
        let manager = program(&words[0].text);
        let mut valued: Vec<String> =
            FOLDER_FLAGS.iter().chain(&FILTER_FLAGS).map(|flag| (*flag).to_owned()).collect();
        valued.extend((manager == "npm").then(|| "-w".to_owned()));
        let valued_names: Vec<&str> = valued.iter().map(String::as_str).collect();
        let mut rest = after_flags(&words[1..], &valued);
        let (mut selectors, mut is_for_all) = (Vec::new(), false);
        match texts(rest)[..] {
            ["workspace", member, ..] => (selectors, rest) = (vec![member.to_owned()], &rest[2..]),
            ["workspaces", "foreach", ..] => (is_for_all, rest) = (true, after_flags(&rest[2..], &valued)),
            ["workspaces" | "recursive", ..] => (is_for_all, rest) = (true, &rest[1..]),
            _ => {}
        }
        let verb = rest.first()?.text.as_str();
        let is_explicit = ["run", "run-script"].contains(&verb);
        if is_explicit || verb == "exec" {
            rest = after_flags(&rest[1..], &valued);
        } else if OWN_COMMANDS.contains(&verb) || manager == "bun" && ["test", "build"].contains(&verb) {
            return None;
        }
        let (first, after) = rest.split_first()?;
        let name = if !is_explicit && ["t", "tst"].contains(&verb) { "test" } else { &first.text };
        // npm keeps every flag for itself up to a `--`. The others hand on all that follows the name.
        let (flags, operands) = parted(
            if manager == "npm" { &words[1..] } else { &words[1..words.len() - rest.len()] },
            &valued_names,
        );
        let arguments = match after.first() {
            _ if manager == "npm" && verb != "exec" => {
                let own = operands.iter().skip_while(|word| word.text != first.text).skip(1);
                own.chain(passed_on(after)).cloned().collect()
            }
            Some(dashes) if dashes.text == "--" => after[1..].to_vec(),
            _ => after.to_vec(),
        };
        let folder = values(&flags, &FOLDER_FLAGS)
            .first()
            .map_or(frame.folder.clone(), |named| self.folder(&frame.folder, named));
        let frame = &frame.in_folder(
            if manager == "pnpm" && !values(&flags, &["-w", "--workspace-root"]).is_empty() {
                ""
            } else {
                &folder
            },
        );
        selectors.extend(values(&flags, &valued_names[FOLDER_FLAGS.len()..]).into_iter().map(str::to_owned));
        is_for_all |= !values(&flags, &EVERY_MEMBER).is_empty();

        let homes: Vec<&Home> = match is_for_all || !selectors.is_empty() {
            true => self.members(&frame.folder, &selectors),
            false => self.home(Ecosystem::Node, &frame.folder).into_iter().collect(),
        };
        // pnpm takes a regular expression between slashes.
        let pattern = name.strip_prefix('/').and_then(|rest| regex::Regex::new(rest.strip_suffix('/')?).ok());
        let is_meant = |script: &&String| {
            verb != "exec" && pattern.as_ref().map_or(*script == name, |pattern| pattern.is_match(script))
        };
        let meant: Vec<(&Home, &String)> = homes
            .iter()
            .flat_map(|home| home.manifest.scripts.keys().filter(is_meant).map(move |script| (*home, script)))
            .collect();
        if !meant.is_empty() {
            return Some(
                meant
                    .into_iter()
                    .flat_map(|(home, script)| self.package_script(home, script, &arguments, frame))
                    .collect(),
            );
        }
        if manager == "bun" && self.is_listed(&self.folder(&frame.folder, name)) {
            return self.own_file(&[&words[..1], rest].concat(), frame);
        }
        if verb == "exec" && (is_for_all || !selectors.is_empty()) {
            return Some(
                homes.iter().flat_map(|home| self.command(rest, &frame.in_folder(&home.folder))).collect(),
            );
        }
        if is_for_all || !values(&flags, &["--if-present"]).is_empty() {
            return Some(Vec::new());
        }
        if manager == "npm" && verb != "exec" {
            return (is_explicit || name == "test").then(|| self.missing(name, frame));
        }
        let is_fetched = frame.is_fetched || manager == "npm" && !values(&flags, &["-y", "--yes"]).is_empty();
        let frame = &Frame { is_fetched, ..frame.clone() };
        let nodes = self.command(&[std::slice::from_ref(first), &arguments].concat(), frame);
        (!matches!(&nodes[..], [Node { kind: crate::declared::node::Kind::Unknown(_), .. }])
            || verb == "exec")
            .then_some(nodes)
    }

    pub(super) fn composer(&self, words: &[Word], frame: &Frame) -> Option<Vec<Node>> {
        let (_, operands) = parted(words, &[]);
        let name = match texts(&operands)[..] {
            ["run" | "run-script", name, ..] | [name, ..] => name,
            [] => return None,
        };
        let home = self
            .home(Ecosystem::Php, &frame.folder)
            .filter(|home| home.manifest.scripts.contains_key(name))?;
        Some(self.package_script(home, name, passed_on(words), frame))
    }

    /// The scripts whose names fit a pattern, which may have arguments after it.
    fn scripts_like(&self, written: &str, frame: &Frame) -> Option<Vec<Node>> {
        let home = self.home(Ecosystem::Node, &frame.folder)?;
        let words: Vec<&str> = written.split_whitespace().collect();
        let pattern = words.first()?;
        let depth = |name: &str| name.matches(':').count();
        let fits = |name: &&String| {
            wildcard(pattern, name) && (pattern.contains("**") || depth(name) == depth(pattern))
        };
        let arguments = literals(&words[1..]);
        let names = home.manifest.scripts.keys().filter(fits);
        Some(names.flat_map(|name| self.package_script(home, name, passed_on(&arguments), frame)).collect())
    }

    pub(super) fn run_all(&self, words: &[Word], frame: &Frame) -> Option<Vec<Node>> {
        let (_, patterns) = parted(words, &["--max-parallel", "--npm-path"]);
        patterns
            .iter()
            .map(|pattern| self.scripts_like(&pattern.text, frame))
            .collect::<Option<Vec<_>>>()
            .map(|all| all.concat())
    }

    pub(super) fn concurrently(&self, words: &[Word], frame: &Frame) -> Option<Vec<Node>> {
        let valued = [
            "-n",
            "--names",
            "-c",
            "--prefix-colors",
            "-p",
            "--prefix",
            "-m",
            "--max-processes",
            "-s",
            "--success",
        ];
        let each = |command: &Word| match command.text.split_once(':') {
            Some(("npm" | "pnpm" | "yarn" | "bun", pattern)) => self.scripts_like(pattern, frame),
            _ => Some(self.text(&command.text, frame)),
        };
        parted(words, &valued).1.iter().map(each).collect::<Option<Vec<_>>>().map(|all| all.concat())
    }
}
