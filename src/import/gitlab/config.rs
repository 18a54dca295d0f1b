//! A pipeline's files as one table, with `include`, inputs, `extends` and `!reference` resolved.

use std::collections::{HashMap, HashSet};

use super::rules;
use super::variables::{Source, Variables};
use crate::import::condition::{ALWAYS, Condition, NEVER};
use crate::import::patterns::matching_files;
use crate::import::sources::{Sources, Unreadable};
use crate::import::yaml::{self, Node, Value};
use crate::repo::paths;
use crate::text::re;

pub const FILE: &str = ".gitlab-ci.yml";

pub struct Config<'a> {
    sources: &'a Sources<'a>,
    variables: Variables,
    pub all: Node,
    /// For each job, the condition of the include that first defined it.
    pub conditions: HashMap<String, Condition>,
    /// The includes that could not be read.
    pub unread: Vec<Unreadable>,
    seen: HashSet<String>,
}

impl<'a> Config<'a> {
    pub fn load(sources: &'a Sources<'a>, source: Source) -> Result<Self, Unreadable> {
        let variables = Variables::new(source);
        let (conditions, unread, seen) = Default::default();
        let mut config = Self { sources, variables, all: Node::default(), conditions, unread, seen };
        config.add(FILE, &Node::default(), ALWAYS, true, 0)?;
        Ok(config)
    }

    /// A file that only some branches include adds its jobs, and overrides nothing.
    fn add(
        &mut self,
        file: &str,
        include: &Node,
        when: Condition,
        overrides: bool,
        depth: usize,
    ) -> Result<(), Unreadable> {
        let inputs = include["inputs"].or(&include["with"]);
        if !self.seen.insert(format!("{file} {}", inputs.json())) {
            return Ok(());
        }
        let mut documents = yaml::parse(file, &self.sources.text(file)?)?;
        let mut own = documents.pop().unwrap_or_default();
        if let Some(header) = documents.first() {
            self.interpolate(&mut own, &header["spec"]["inputs"], inputs)?;
        }
        self.sources.spend(include.or(&own), own.size(), depth)?;
        if own.exists() && !own.is_table() {
            return Err(own.unreadable("it is not a table of jobs"));
        }
        for inner in own["include"].flattened() {
            if let Err(problem) = self.include(inner, &when, overrides, depth) {
                self.unread.push(problem);
            }
        }
        for (name, _) in own.entries() {
            self.conditions.entry(name.to_owned()).or_insert(when.clone());
        }
        if !overrides && self.all.exists() {
            std::mem::swap(&mut self.all, &mut own);
        }
        if own.exists() {
            self.all.merge(&own);
        }
        Ok(())
    }

    fn include(
        &mut self,
        include: &Node,
        outer: &Condition,
        overrides: bool,
        depth: usize,
    ) -> Result<(), Unreadable> {
        let when = rules::applies(self.sources, include, &self.variables)?;
        if when == NEVER {
            return Ok(());
        }
        let path = self.variables.text(include["local"].or(include));
        if path.is_empty() || path.contains("://") {
            let names = ["template", "component", "project", "remote"].map(|key| include[key].str()).concat();
            return Err(
                include.unreadable(format!("it includes {names}{path}, which is not in this repository"))
            );
        }
        let on_a_topic = Variables::new(Source::PushToTopic);
        let is_usual = self.variables.source == Source::MergeRequest
            || rules::applies(self.sources, include, &on_a_topic)? != NEVER;
        // Here `**/` stands for at least one folder.
        let glob = paths::join("", path.trim_start_matches('/')).replace("**/", "*/**/");
        for file in matching_files(self.sources.files(), &glob) {
            if !self.sources.has(&file) {
                return Err(include.unreadable(format!("the repository has no file {file}")));
            }
            self.add(&file, include, outer.clone().and(when.clone()), overrides && is_usual, depth + 1)?;
        }
        Ok(())
    }

    /// Puts in each `$[[ inputs.NAME ]]`.
    fn interpolate(&self, node: &mut Node, declared: &Node, given: &Node) -> Result<(), Unreadable> {
        let at = Node::from_json(&serde_json::Value::Null, node.file(), node.line);
        let fill = |text: &str| -> Result<Node, Unreadable> {
            let (mut filled, mut end) = (String::new(), 0);
            for found in
                re!(r"\$\[\[\s*(?:inputs\.([\w-]+)\s*(?:\|\s*expand_vars\s*)?|.*?)\]\]").captures_iter(text)
            {
                let name = found.get(1).map_or("", |name| name.as_str());
                let (value, whole) = (given[name].or(&declared[name]["default"]), found.get_match());
                if !value.exists() {
                    return Err(at.unreadable(format!("gate has no value for {}", whole.as_str())));
                }
                self.sources.spend(&at, value.size(), 0)?;
                if whole.as_str() == text {
                    return Ok(value.clone());
                }
                filled += &text[end..whole.start()];
                filled += value.str();
                end = whole.end();
            }
            Ok(Node::from_json(&(filled + &text[end..]).into(), "", 0))
        };
        match &mut node.value {
            Value::Plain(text) | Value::Quoted(text) if text.contains("$[[") => {
                node.value = fill(text)?.value
            }
            Value::Table(table) => {
                for (key, value) in std::mem::take(table) {
                    table.insert(fill(&key)?.str().to_owned(), value);
                }
            }
            _ => {}
        }
        node.children_mut().into_iter().try_for_each(|child| self.interpolate(child, declared, given))
    }

    /// A top-level key, with what it extends beneath it and its references put in.
    pub fn resolved(&self, name: &str) -> Result<Node, Unreadable> {
        let mut node = self.extended(name, 0)?;
        self.dereference(&mut node, 0)?;
        Ok(node)
    }

    fn extended(&self, name: &str, depth: usize) -> Result<Node, Unreadable> {
        let (own, mut whole) = (&self.all[name], Node::default());
        self.sources.spend(own, own.size(), depth)?;
        for parent in own["extends"].texts() {
            if !self.all[parent].exists() {
                return Err(own["extends"].unreadable(format!("it extends {parent}, which gate cannot find")));
            }
            whole.merge(&self.extended(parent, depth + 1)?);
        }
        whole.merge(own);
        Ok(whole)
    }

    fn dereference(&self, node: &mut Node, depth: usize) -> Result<(), Unreadable> {
        let Value::Reference(path) = &node.value else {
            return node.children_mut().into_iter().try_for_each(|child| self.dereference(child, depth));
        };
        let name = path.first().map_or("", String::as_str);
        let extended = self.all[name]["extends"].exists().then(|| self.extended(name, depth)).transpose()?;
        let top = extended.as_ref().unwrap_or(&self.all[name]);
        let target = path.iter().skip(1).fold(top, |table, key| &table[key.as_str()]);
        self.sources.spend(node, target.size(), depth)?;
        if !target.exists() {
            return Err(
                node.unreadable(format!("it refers to [{}], which gate cannot find", path.join(", ")))
            );
        }
        *node = target.clone();
        self.dereference(node, depth + 1)
    }
}
