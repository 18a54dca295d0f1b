//! The steps of a job: commands, local actions, and the actions that run a known tool.

use super::expression::Contexts;
use crate::declared::node::{Frame, Kind, Node};
use crate::declared::patterns::wildcard;
use crate::declared::reader::{Reader, SCRATCH, or_named};
use crate::declared::words::{UNKNOWN, literals};
use crate::declared::yaml::Yaml;
use crate::repo::paths;
use crate::shell;

const DEEPEST_USES: usize = 8;
const MOST_STEPS: usize = 2_000;

#[derive(Clone)]
pub struct Context<'a> {
    pub file: &'a str,
    pub contexts: Contexts<'a>,
    pub frame: Frame,
    /// How many actions and workflows it lies within.
    pub depth: usize,
}

/// A step with its `${{ }}` put in, before its commands are followed.
pub enum Planned {
    Shell(String, Box<Frame>),
    Nodes(Vec<Node>),
    /// Why none of the job can run here.
    Obstacle(String),
}

impl Planned {
    pub fn key(&self) -> String {
        match self {
            Self::Shell(source, frame) => {
                format!("{source} {} {} {:?}", frame.folder, frame.may_fail, frame.env)
            }
            Self::Nodes(nodes) => nodes.iter().map(Node::shown).collect(),
            Self::Obstacle(reason) => reason.clone(),
        }
    }
}

impl Reader<'_> {
    pub(super) fn follow(&self, job: &[Planned]) -> Vec<Node> {
        let (mut nodes, mut obstacle) = (Vec::new(), None);
        for step in job {
            match step {
                Planned::Shell(source, frame) => nodes.extend(self.text(source, frame)),
                Planned::Nodes(ready) => nodes.extend(ready.iter().cloned()),
                Planned::Obstacle(reason) => obstacle = Some(reason.as_str()),
            }
        }
        self.unless(obstacle, nodes)
    }

    /// The file that `uses` names.
    pub(super) fn included(&self, file: &str, context: &Context) -> Result<Yaml, Vec<Node>> {
        if context.depth >= DEEPEST_USES {
            return Err(context
                .frame
                .unread(file, &format!("it is over the limit of {DEEPEST_USES} files that use each other")));
        }
        self.followed.set(self.followed.get() + 1);
        match self.files("").yaml(file) {
            _ if self.followed.get() > MOST_STEPS * 10 => {
                Err(context.frame.unread(file, "the declarations are over their limit"))
            }
            Ok(Some(included)) => Ok(included),
            Ok(None) => Err(context.frame.unread(file, "there is no such file")),
            Err(fault) => Err(or_named(Err(fault), &context.frame)),
        }
    }

    pub(super) fn steps(
        &self,
        steps: &Yaml,
        defaults: &[&Yaml],
        context: &Context,
        planned: &mut Vec<Planned>,
    ) {
        let checkout_of = |is_other: bool| {
            let is_it = |step: &&Yaml| {
                let repository = step["with"]["repository"].text().filter(|named| !named.contains("${{"));
                step["uses"].text().is_some_and(|uses| uses.starts_with("actions/checkout"))
                    && repository.is_some() == is_other
            };
            let path = steps.items().iter().find(is_it)?["with"]["path"].text().unwrap_or_default();
            Some(self.folder("", &context.contexts.fill(&path, |_| true)))
        };
        let (top, other) = (checkout_of(false).unwrap_or_default(), checkout_of(true));
        for step in steps.items() {
            if planned.len() > MOST_STEPS
                || step["if"].text().is_some_and(|condition| !context.contexts.may_hold(&condition))
            {
                continue;
            }
            let mut context = context.with_env(&step["env"]).allowing(step);
            let setting = |key: &str| [step].iter().chain(defaults).find_map(|table| table[key].text());
            let place = step["run"].or(&step["uses"]).or(step);
            context.frame = context.frame.at(context.file, place.line);
            match (step["run"].text(), step["uses"].text()) {
                (Some(source), _) => {
                    let folder =
                        context.contexts.fill(&setting("working-directory").unwrap_or_default(), |_| true);
                    let folder = self.folder("", &folder);
                    let inside = |top: &str| (folder == top).then_some("").or(paths::within(top, &folder));
                    // Of this repository and another that the job checks out, the innermost holds the folder.
                    let folder = match (inside(&top), other.as_deref().and_then(inside)) {
                        (Some(own), Some(others)) if others.len() < own.len() => "..",
                        (None, Some(_)) => "..",
                        (own, _) => own.unwrap_or(&folder),
                    };
                    let frame = context.frame.in_folder(folder);
                    let shell = setting("shell").unwrap_or_else(|| "bash".into());
                    let shell = context.contexts.fill(&shell, |_| true);
                    if !shell.is_empty()
                        && !["bash", "sh", UNKNOWN].iter().any(|known| shell.starts_with(known))
                    {
                        let first = source.lines().next().unwrap_or_default();
                        planned
                            .push(Planned::Nodes(frame.left(first, &format!("it is written for {shell}"))));
                        continue;
                    }
                    let source = source
                        .replace("${{ runner.temp }}", "${RUNNER_TEMP}")
                        .replace("RUNNER_TEMP", SCRATCH);
                    planned.push(Planned::Shell(context.contexts.fill_command(&source), Box::new(frame)));
                }
                (None, Some(uses)) => self.action(&uses, &step["with"], &context, planned),
                (None, None) => planned
                    .push(Planned::Nodes(context.frame.left("a step", "it has neither `run` nor `uses`"))),
            }
        }
    }

    fn action(&self, uses: &str, with: &Yaml, context: &Context, planned: &mut Vec<Planned>) {
        if let Some(folder) = uses.strip_prefix("./") {
            return self.local_action(folder.trim_end_matches('/'), with, context, planned);
        }
        let uses = context.contexts.fill(uses, |_| true);
        let (name, version) = uses.split_once('@').unwrap_or((&uses, ""));
        let input = |key: &str| with[key].text().map(|source| context.contexts.fill_command(&source));
        let toolchain =
            input("toolchain").or_else(|| input("rust-version")).unwrap_or_else(|| version.to_owned());
        if toolchain.starts_with("nightly") || toolchain == "miri" {
            planned.push(Planned::Obstacle("it needs a nightly toolchain".into()));
        }
        let hindering = self.lists.elsewhere.iter().find(|(_, list)| list.iter().any(|known| known == name));
        planned.extend(hindering.map(|(reason, _)| Planned::Obstacle(reason.clone())));
        let folder = ["working-directory", "working_directory", "workdir"].into_iter().find_map(input);
        let mut frame = context.frame.in_folder(&self.folder("", &folder.unwrap_or_default()));
        let is_differential =
            self.lists.differential_actions.iter().any(|pattern| wildcard(pattern, &name.to_lowercase()));
        frame.judges_new = is_differential || input("only-new-issues").is_some_and(|only| only == "true");
        // An action gets a token to post its results with.
        frame.env.retain(|_, value| !value.text.contains(crate::declared::words::SECRET));

        if let Some((_, command)) =
            self.lists.actions.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))
        {
            let word = |word: &str| word.strip_prefix('$').map_or(Some(word.to_owned()), input);
            let source = command.split(' ').filter_map(word).collect::<Vec<_>>().join(" ");
            return planned.push(Planned::Shell(source.replace('\n', " "), Box::new(frame)));
        }
        let Some(entry) = self.catalogue.by_action(name) else {
            if !self.lists.idle_actions.iter().any(|idle| wildcard(idle, &name.to_lowercase())) {
                planned.push(Planned::Nodes(frame.left(name, "gate does not know this action")));
            }
            return;
        };
        let arguments = ["args", "options", "flags", "src", "globs", "files"]
            .into_iter()
            .filter_map(input)
            .collect::<Vec<_>>()
            .join(" ");
        let version = input("version").filter(|version| version.contains('.') && !version.contains(UNKNOWN));
        entry.pin(version.map(|version| version.trim_start_matches('v').to_owned()), &mut frame);
        let call = entry.with(&[]);
        let own = literals(&[&call.program[0].text, arguments.split(' ').next().unwrap_or_default()]);
        // `args: format --check` names another subcommand than the action's usual one.
        let names_its_tool = self.catalogue.recognise(&own).is_some_and(|(_, other)| other.program.len() > 1);
        planned.push(match (arguments.is_empty(), names_its_tool) {
            (true, _) => Planned::Nodes(frame.node(Kind::Tool(call))),
            (false, true) => Planned::Shell(
                format!("{} {}", call.program[0].source, arguments.replace('\n', " ")),
                Box::new(frame),
            ),
            (false, false) => Planned::Shell(
                format!("{} {}", shell::line(&call.program), arguments.replace('\n', " ")),
                Box::new(frame),
            ),
        });
    }

    fn local_action(&self, folder: &str, with: &Yaml, context: &Context, planned: &mut Vec<Planned>) {
        let names = ["action.yaml", "action.yml"].map(|name| paths::join(folder, name));
        let file = if self.is_listed(&names[0]) { &names[0] } else { &names[1] };
        match self.included(file, context) {
            Ok(action) if action["runs"]["using"].is("composite") => {
                let mut contexts = context.contexts.with("inputs", context.inputs(&action["inputs"], with));
                contexts.known["github"]["action_path"] =
                    self.repo.root.join(folder).to_string_lossy().into();
                let inner =
                    Context { file, contexts, frame: context.frame.clone(), depth: context.depth + 1 };
                self.steps(&action["runs"]["steps"], &[], &inner, planned);
            }
            Ok(_) => planned
                .push(Planned::Nodes(context.frame.unread(file, "it is a program that only CI can start"))),
            Err(nodes) => planned.push(Planned::Nodes(nodes)),
        }
    }
}
