//! Takes from what the declarations start the checks to run, and names the rest.

use std::collections::{HashMap, HashSet};

use super::expand::CALLS_ITSELF;
use super::node::{Action, Call, Check, Declared, Frame, Kind, Leftover, Node, Rank, Script};
use super::patterns::{self, BUILD, Meaning};
use super::reader::Reader;
use super::words::UNKNOWN;
use crate::repo::paths;
use crate::shell::{self, IndexedWords, Word};

const REPEATS: &str = "this job runs it again with other variables";

/// What the scripts around a command make of it.
#[derive(Clone, Default)]
struct Around {
    /// The stage of the nearest script whose name says that it checks or builds.
    stage: Option<String>,
    /// Its commands run one after another, and so in one stage.
    is_chain: bool,
    is_suite: bool,
    /// A step names the next script.
    is_named: bool,
    /// The stage of the step that names one of the scripts.
    of_step: Option<String>,
    scripts: Vec<(String, String)>,
}

/// What has come before in one job.
#[derive(Default)]
struct Earlier {
    builds: Vec<usize>,
    last: Option<usize>,
    /// The last command that gate cannot see into. The next may read what it wrote.
    last_unknown: Option<usize>,
    /// A build that gate left out.
    unbuilt: Option<String>,
    /// The commands that gate passed over because they install.
    installs: Vec<String>,
}

pub struct Sorter<'a> {
    reader: &'a Reader<'a>,
    pub declared: Declared,
    known: HashMap<String, usize>,
    /// For each call of a tool, what was installed before it where it first stood, and its variables there.
    first_calls: HashMap<String, (Vec<String>, String)>,
    /// The commands that gate runs, in whole or by their parts, as they are written.
    taken: HashSet<String>,
    /// Whether CI starts something that may hold any check.
    pub has_unread: bool,
}

/// Whether all that it starts are scripts of projects in other folders.
fn only_starts_others(node: &Node, folder: &str) -> bool {
    let Kind::Script(script) = &node.kind else { return false };
    node.frame.folder != folder
        || !script.nodes.is_empty() && script.nodes.iter().all(|other| only_starts_others(other, folder))
}

/// A command with its folder.
fn placed(node: &Node) -> String {
    match paths::shown(&node.frame.folder) {
        folder if folder == "." || folder.contains(UNKNOWN) => node.shown(),
        folder => format!("{} (in {folder})", node.shown()),
    }
}

impl<'a> Sorter<'a> {
    /// What one job cannot run here is not left out where another runs it.
    pub fn finish(mut self) -> Declared {
        self.declared.left.retain(|left| {
            !self.taken.contains(&left.what)
                || left.reason == CALLS_ITSELF
                || left.reason.starts_with(REPEATS)
        });
        self.declared
    }

    pub fn new(reader: &'a Reader<'a>) -> Self {
        Self {
            reader,
            declared: Declared::default(),
            known: HashMap::new(),
            first_calls: HashMap::new(),
            taken: HashSet::new(),
            has_unread: false,
        }
    }

    /// Commands that are declared to run one after another.
    pub fn job(&mut self, nodes: &[Node]) {
        // A job that fixes files and then looks for a change asks for those tools as checks.
        let compares =
            |node: &Node| matches!(&node.kind, Kind::Left { what, .. } if what.starts_with("git "));
        if nodes.iter().any(compares) {
            nodes.iter().for_each(|node| self.ask(node));
        }
        let mut earlier = Earlier::default();
        nodes.iter().for_each(|node| self.node(node, &Around::default(), &mut earlier));
    }

    /// A script that a step of this stage names, whatever it is called.
    pub fn named(&mut self, nodes: &[Node], stage: &str) {
        let stage = Some(stage.to_owned());
        let around = Around { of_step: stage.clone(), stage, is_named: true, ..Around::default() };
        nodes.iter().for_each(|node| self.node(node, &around, &mut Earlier::default()));
    }

    fn name(&mut self, node: &Node, reason: &str) -> &mut Leftover {
        let tool = if let Kind::Tool(call) = &node.kind { Some(call.tool.clone()) } else { None };
        let what = placed(node).replace(&format!(" {}/", self.reader.repo.root.display()), " ");
        // A script that nothing calls stands where its commands do.
        let origin = [node]
            .into_iter()
            .chain(node.leaves())
            .map(|node| &node.frame.origin)
            .find(|origin| origin.line > 0);
        let origin = origin.map(ToString::to_string).unwrap_or_default();
        let left = &mut self.declared.left;
        let at = left.iter().position(|other| other.what == what).unwrap_or(left.len());
        if at == left.len() {
            left.push(Leftover { what, origin, reason: reason.to_owned(), tool, stage: None });
        }
        &mut left[at]
    }

    fn ask(&mut self, node: &Node) {
        for leaf in node.leaves() {
            if let Kind::Tool(call) = &leaf.kind {
                self.declared.asked.insert(call.tool.clone());
            }
        }
    }

    fn node(&mut self, node: &Node, around: &Around, earlier: &mut Earlier) {
        match &node.kind {
            Kind::Never(what) => earlier.installs.extend(what.contains(" install ").then(|| what.clone())),
            Kind::Left { what, reason, hides_checks } => {
                if what.split(' ').any(|word| word == BUILD) {
                    earlier.unbuilt = Some(what.clone());
                }
                self.has_unread |= *hides_checks && node.frame.rank == Rank::Ci;
                let entry = self.name(node, reason);
                entry.stage = entry.stage.take().or(around.of_step.clone().filter(|_| *hides_checks));
            }
            Kind::Script(script) => self.script(node, script, around, earlier),
            Kind::Setup(_) if !around.is_chain => {}
            _ if node.frame.is_entangled => {
                self.ask(node);
                self.name(node, "it is part of a pipe, a branch or a loop that gate does not take apart");
            }
            Kind::Tool(call) => self.tool(node, call, around, earlier),
            Kind::Unknown(words) | Kind::Setup(words) if around.is_chain => {
                let is_setup = matches!(node.kind, Kind::Setup(_));
                let is_interpreter = self.reader.lists.interpreters.contains(&words[0].text);
                let file =
                    words.iter().find(|word| word.text.contains('.') && !word.text.contains([' ', '(']));
                let label =
                    paths::name(&file.filter(|_| is_interpreter).unwrap_or(&words[0]).text).to_owned();
                self.add(Action::Command { words: words.clone(), label, is_setup }, node, around, earlier);
            }
            Kind::Unknown(_) | Kind::Setup(_) => _ = self.name(node, "gate does not know this command"),
        }
    }

    fn tool(&mut self, node: &Node, call: &Call, around: &Around, earlier: &mut Earlier) {
        let Some(entry) = self.reader.catalogue.get(&call.tool) else { return };
        let variables = format!("{:?}", self.variables_of(&node.frame));
        let first = self
            .first_calls
            .entry(placed(node))
            .or_insert_with(|| (earlier.installs.clone(), variables.clone()));
        if let Some(install) =
            earlier.installs.iter().find(|one| !first.0.contains(one) && first.1 != variables)
        {
            let (what, origin) = (placed(node), node.frame.origin.to_string());
            let reason = format!("{REPEATS} after `{install}`");
            return self.declared.left.push(Leftover { what, origin, reason, ..Leftover::default() });
        }
        let stages = &self.reader.lists.names;
        // A tool that only advises elsewhere, as knip does, blocks where the repository asks for it.
        let own = entry.step.stage.as_ref().filter(|stage| stages.is_empty() || stages.contains_key(*stage));
        let fallback = around.stage.clone().or_else(|| patterns::meaning("lint", self.reader.lists).stage);
        let stage = if around.is_chain { around.stage.clone() } else { own.cloned().or(fallback) };
        let is_suite = entry.step.suite || around.is_suite && (around.is_chain || stage == around.stage);
        self.add(Action::Tool(call.clone()), node, &Around { stage, is_suite, ..around.clone() }, earlier);
    }

    fn script(&mut self, node: &Node, script: &Script, around: &Around, earlier: &mut Earlier) {
        let mut meaning = patterns::meaning_of(script, self.reader.lists);
        if around.is_named {
            (meaning.stage, meaning.is_no_check) = (around.stage.clone(), false);
        }
        let Meaning { stage, is_suite, is_no_check, .. } = meaning;
        if is_no_check && !around.is_chain && !script.is_file {
            return;
        }
        let mut inner = Around { is_named: false, ..around.clone() };
        let own_stage = stage.filter(|_| !is_no_check);
        if own_stage.is_some()
            && (script.is_packaged || !around.is_chain || own_stage.as_deref() == Some(BUILD))
        {
            (inner.stage, inner.is_chain) = (own_stage.clone(), false);
        }
        inner.is_suite |= is_suite;
        if script.is_packaged {
            let folder = &node.frame.folder;
            inner.scripts.retain(|(outer, _)| outer == folder);
            inner.scripts.insert(0, (folder.clone(), script.name.clone()));
            if !script.nodes.is_empty() && script.nodes.iter().all(|other| only_starts_others(other, folder))
            {
                self.declared.fan_outs.insert((folder.clone(), script.name.clone()));
            }
        }

        let is_plain = |other: &Node| match &other.kind {
            Kind::Tool(_) => !other.frame.is_entangled,
            Kind::Script(inner) => !other.frame.is_entangled && (!inner.is_file || script.whole.is_none()),
            Kind::Never(_) | Kind::Left { .. } => true,
            Kind::Unknown(_) | Kind::Setup(_) => false,
        };
        let is_check = inner.stage.is_some();
        let is_build = own_stage.as_deref() == Some(BUILD)
            && script.nodes.iter().any(|other| !matches!(other.kind, Kind::Script(_)));
        let is_judge = |leaf: &&Node| match &leaf.kind {
            Kind::Tool(call) => {
                self.reader.catalogue.get(&call.tool).is_some_and(|entry| !entry.tool.prepares)
            }
            _ => false,
        };
        let prepares = |other: &Node| match &other.kind {
            Kind::Tool(_) => !is_judge(&other),
            Kind::Script(inner) => {
                let its = patterns::meaning_of(inner, self.reader.lists);
                inner.is_file
                    || its.is_no_check
                    || its.stage.is_none() && !other.leaves().iter().all(is_judge)
            }
            _ => !is_plain(other),
        };
        let is_chain = script.nodes.len() > 1 && script.nodes.iter().any(prepares);
        let is_understood = !script.nodes.is_empty() && script.nodes.iter().all(is_plain) && !is_build;
        let can_split = script.splits && script.nodes.iter().all(|other| !other.frame.is_entangled);
        let writes = |leaf: &&Node| matches!(&leaf.kind, Kind::Tool(call) if call.writes) && !is_build;
        let writing = node
            .leaves()
            .into_iter()
            .find(writes)
            .map(|leaf| format!("`{}` would change files", leaf.shown()));
        let unbuilt = earlier.unbuilt.as_ref().filter(|_| script.is_file && around.scripts.is_empty());
        let unbuilt = unbuilt.map(|build| format!("it follows `{build}`, which gate does not run"));
        let hazard = node.hazard().or(writing).or(unbuilt);
        let wants_whole = !is_understood && (is_build || !can_split || script.nodes.len() < 2);

        match &script.whole {
            Some(words) if wants_whole && is_check && hazard.is_none() && !node.frame.is_entangled => {
                self.whole(node, script, words, &inner, earlier);
            }
            _ if is_understood || can_split && is_check => {
                self.taken.insert(placed(node));
                inner.is_chain |= is_check && (is_chain || !is_understood);
                if inner.is_chain && !around.is_chain {
                    earlier.last = None;
                }
                script.nodes.iter().for_each(|other| self.node(other, &inner, earlier));
            }
            _ => {
                // Its known tools are still run, and the rest of it is named.
                let apart = Around { is_chain: false, ..inner };
                let (taken, rest): (Vec<&Node>, Vec<&Node>) =
                    script.nodes.iter().partition(|other| is_plain(other) && !script.is_file);
                taken.into_iter().for_each(|other| self.node(other, &apart, earlier));
                if rest.iter().any(|other| !matches!(other.kind, Kind::Setup(_))) || script.is_file {
                    if is_build {
                        earlier.unbuilt.get_or_insert(node.shown());
                    }
                    self.ask(node);
                    self.has_unread |= node.frame.rank == Rank::Ci && script.is_file && own_stage.is_some();
                    let reason = match hazard {
                        _ if node.frame.is_entangled => "it is part of a pipe, a branch or a loop".to_owned(),
                        Some(hazard) if is_check => hazard,
                        _ => "its name does not say that it checks or builds".to_owned(),
                    };
                    let entry = self.name(node, &reason);
                    entry.stage = entry.stage.take().or(around.of_step.clone());
                }
            }
        }
    }

    fn whole(
        &mut self,
        node: &Node,
        script: &Script,
        words: &[Word],
        around: &Around,
        earlier: &mut Earlier,
    ) {
        let label = match script.is_file || script.is_packaged {
            true => script.name.clone(),
            false => format!("{} {}", words[0].text, script.name),
        };
        let action = Action::Command { words: words.to_vec(), label, is_setup: false };
        let index = self.add(action, node, around, earlier);
        self.taken.extend(script.nodes.iter().map(placed));
        for leaf in node.leaves() {
            if let Kind::Tool(call) = &leaf.kind {
                let check = &mut self.declared.checks[index];
                check.covers.push((call.tool.clone(), leaf.frame.folder.clone()));
                check.inner_words.extend(call.arguments.iter().map(|word| word.text.clone()));
            }
        }
        self.declared.checks[index].stops_early = node.leaves().len() > 1;
        if script.is_packaged
            && let Some(first) = script.nodes.first()
        {
            self.declared.checks[index].frame.origin.clone_from(&first.frame.origin);
        }
    }

    /// Those that can make a difference.
    fn variables_of(&self, frame: &Frame) -> IndexedWords {
        let is_idle =
            |name: &str| self.reader.lists.idle_variables.iter().any(|idle| patterns::wildcard(idle, name));
        frame
            .env
            .iter()
            .filter(|(name, _)| !is_idle(name))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    }

    /// Equal invocations from several places are one check.
    fn add(&mut self, action: Action, node: &Node, around: &Around, earlier: &mut Earlier) -> usize {
        self.taken.insert(placed(node));
        let frame = Frame {
            variables: Default::default(),
            env: self.variables_of(&node.frame),
            ..node.frame.clone()
        };
        let stage = around.stage.clone().unwrap_or_default();
        let what = match &action {
            Action::Tool(call) => format!("{} {}", call.tool, shell::line(&call.arguments)),
            Action::Command { words, .. } => shell::line(words),
        };
        let what = format!("{}\0{what}\0{}", frame.folder, frame.files.is_some());
        // One line that a matrix repeats is one check, whatever each entry puts in the environment.
        // So is a build that several jobs repeat, since each would write over the other's outputs.
        let is_own_build = stage == BUILD && matches!(action, Action::Command { .. });
        let variables = if is_own_build { String::new() } else { format!("{:?}", frame.env) };
        let keys = [format!("{what}\0{variables}"), format!("{what}\0{}", frame.origin)];
        let checks = &mut self.declared.checks;
        let index = keys.iter().find_map(|key| self.known.get(key).copied()).unwrap_or(checks.len());
        self.known.extend(keys.map(|key| (key, index)));
        match checks.get_mut(index) {
            Some(check) => {
                check.frame.may_fail &= frame.may_fail || frame.rank < check.frame.rank;
                check.frame.rank = check.frame.rank.max(frame.rank);
                check.is_suite &= around.is_suite;
                check.scripts.extend(around.scripts.iter().cloned());
            }
            None => checks.push(Check {
                action,
                frame,
                stage,
                is_suite: around.is_suite,
                scripts: around.scripts.clone(),
                after: Vec::new(),
                builds: Vec::new(),
                covers: Vec::new(),
                inner_words: Vec::new(),
                stops_early: false,
            }),
        }
        let check = &mut checks[index];
        if around.is_chain {
            check.after.extend(earlier.last.filter(|last| *last < index));
            earlier.last = Some(index);
        }
        if matches!(check.action, Action::Command { .. }) && check.frame.rank == Rank::Ci {
            check.after.extend(earlier.last_unknown.replace(index).filter(|last| *last < index));
        }
        // A compiler that the next tool runs again, as `cargo build` before `cargo test`, is no build that it needs.
        let prepares = match &check.action {
            Action::Tool(call) => {
                self.reader.catalogue.get(&call.tool).is_some_and(|entry| entry.tool.prepares)
            }
            Action::Command { .. } => true,
        };
        let is_build = check.stage == BUILD;
        check.builds.extend(earlier.builds.iter().filter(|build| !is_build || **build < index));
        if is_build && prepares && !earlier.builds.contains(&index) {
            earlier.builds.push(index);
        }
        index
    }
}
