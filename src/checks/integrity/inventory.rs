//! The tests of one file, read from its syntax tree.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::body::{self, Body, BodyScanner};
use super::code::{self, Code, DEEPEST};
use super::knowledge::Dialect;
use crate::checks::syntax::{Language, Node};
use crate::text::{self, re};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Test,
    /// A function of test code that is no test.
    Helper,
    /// Rust's `mod NAME;`, without which the tests of that file are not built.
    Module,
}

#[derive(Clone)]
pub struct Test {
    pub kind: Kind,
    pub file: String,
    pub line: u32,
    pub name: String,
    /// With the classes, modules or groups around it.
    pub path: String,
    pub body: Body,
    /// Names its code.
    pub digest: String,
    pub words: BTreeSet<String>,
    pub labels: Vec<String>,
    pub is_focused: bool,
}

/// What the tests in a class, module or group have from it.
#[derive(Clone, Default)]
struct Scope {
    depth: usize,
    path: Vec<String>,
    skips: Vec<String>,
    labels: Vec<String>,
    is_focused: bool,
    is_test_code: bool,
}

struct Walker<'a> {
    file: &'a str,
    reader: BodyScanner<'a>,
    /// What the file's names for marks stand for.
    aliases: HashMap<String, String>,
    found: Vec<Test>,
}

fn is_attribute(node: &Node) -> bool {
    ["decorator", "attribute_item", "annotation", "marker_annotation"].contains(&&*node.kind())
}

fn is_container(node: &Node) -> bool {
    ["class_definition", "class_declaration", "mod_item"].contains(&&*node.kind())
}

impl Walker<'_> {
    /// The scope with what attributes, a callee or options say.
    fn marked(&self, scope: &Scope, marks: &[Node]) -> Scope {
        let BodyScanner { code, dialect } = self.reader;
        let mut scope = Scope { depth: scope.depth + 1, ..scope.clone() };
        for node in marks {
            let mark = code.shape(node);
            // As in `later = pytest.mark.skip`, and then `@later`.
            let mark = self.aliases.get(mark.trim_start_matches('@')).cloned().unwrap_or(mark);
            scope.is_focused |= dialect.focus.matches(&mark);
            scope.is_test_code |= re!(r"^#!?\[cfg\(.*\btest\b").is_match(&mark);
            let labels = dialect.labels.all(&mark);
            scope
                .labels
                .extend(labels.iter().filter_map(|label| label.rsplit('.').next()).map(str::to_owned));
            if dialect.cases.matches(&mark) {
                scope.skips.extend(dialect.skips.all(&mark).into_iter().map(str::to_owned));
            } else if dialect.skips.matches(&mark) {
                let reason =
                    re!(r#",?reason="[^"]*"|\("[^"]*"\)$|,"[^"]*"\)$|(^skip:|^todo:|ignore=)"[^"]*""#);
                scope.skips.push(reason.replace_all(&code.text(node), "$1").into_owned());
            }
        }
        scope
    }

    fn add(
        &mut self,
        kind: Kind,
        name: String,
        node: &Node,
        inner: Option<&Node>,
        tables: &[Node],
        scope: Scope,
    ) {
        let code = self.reader.code;
        let mut body = inner.map(|inner| self.reader.read(inner)).unwrap_or_default();
        let tables = tables.iter().filter(|table| self.reader.dialect.cases.matches(&code.shape(table)));
        body.assertions.extend(tables.flat_map(|table| self.reader.cases(table)));
        body.skips.extend(scope.skips);
        let words: Vec<&str> = inner.into_iter().flat_map(|inner| code.words(inner)).collect();
        self.found.push(Test {
            kind,
            file: self.file.to_owned(),
            line: code::line(node),
            path: [&scope.path[..], std::slice::from_ref(&name)].concat().join(" > "),
            name,
            body,
            digest: text::digest(words.iter().copied()),
            words: words
                .into_iter()
                .filter(|word| word.contains(char::is_alphanumeric))
                .map(str::to_owned)
                .collect(),
            labels: scope.labels,
            is_focused: scope.is_focused,
        });
    }

    /// A function, class or module with a name.
    fn definition<'t>(
        &mut self,
        node: &Node<'t>,
        name: String,
        mut attributes: Vec<Node<'t>>,
        outer: &Scope,
    ) {
        let BodyScanner { code, dialect } = self.reader;
        let modifiers = node.children().filter(|child| child.kind() == "modifiers");
        attributes.extend(modifiers.flat_map(|all| code::parts(&all)).filter(is_attribute));
        let marks: Vec<String> = attributes.iter().map(|mark| code.shape(mark)).collect();
        let mut scope = self.marked(outer, &attributes);
        let inner =
            node.field("body").or_else(|| node.children().find(|child| child.kind().ends_with("_body")));
        if !is_container(node) {
            let is_test =
                dialect.named.matches(&name) || marks.iter().any(|mark| dialect.marked.matches(mark));
            if is_test || scope.is_test_code {
                self.add(
                    if is_test { Kind::Test } else { Kind::Helper },
                    name,
                    node,
                    inner.as_ref(),
                    &attributes,
                    scope.clone(),
                );
            }
            // Where tests are calls, a function may hold some.
            scope.skips.extend(
                body::is_unused(node, code).then(|| "nothing calls the function that holds it".to_owned()),
            );
            return inner
                .iter()
                .filter(|_| dialect.calls.matches("test"))
                .for_each(|inner| self.visit(inner, &scope));
        }
        let Some(inner) = inner else { return self.add(Kind::Module, name, node, None, &[], scope) };
        if let Some(class) = &dialect.class {
            let is_inherited = code.count(&name) > 1;
            let has_constructor = !code.shape(node).starts_with(&format!("class {name}("))
                && code::parts(&inner)
                    .iter()
                    .any(|part| part.field("name").is_some_and(|own| own.text() == "__init__"));
            if has_constructor || !class.matches(&code.shape(node)) && !is_inherited {
                scope.skips.push("its class is not collected".to_owned());
            }
        }
        scope.path.push(name);
        self.visit(&inner, &scope);
    }

    /// A call such as `it("adds", () => {})`. Says whether it was one.
    fn call(&mut self, node: &Node, outer: &Scope) -> bool {
        let BodyScanner { code, dialect } = self.reader;
        let Some((callee, arguments)) = code.call(node) else { return false };
        let is_group = dialect.groups.matches(&callee);
        let arguments = code::parts(&arguments);
        let is_named =
            arguments.len() > 1 || arguments.first().is_some_and(|first| first.kind().contains("string"));
        if !is_group && !dialect.calls.matches(&callee) || !is_named {
            return false;
        }
        let options = arguments.iter().filter(|argument| argument.kind() == "object").flat_map(code::parts);
        let head: Vec<Node> = node.children().take(1).collect();
        let marks: Vec<Node> = head.iter().cloned().chain(options).collect();
        let mut scope = self.marked(outer, &marks);
        let name = code.text(&arguments[0]).trim_matches('"').to_owned();
        let function = arguments.iter().skip(1).rfind(|argument| body::is_function(argument));
        let inner =
            function.and_then(|function| function.field("body")).or_else(|| arguments.get(1).cloned());
        if is_group {
            scope.path.push(name);
            inner.iter().for_each(|inner| self.visit(inner, &scope));
            return true;
        }
        self.add(Kind::Test, name, node, inner.as_ref(), &head, scope);
        // A test without a function of its own hands its cases to a macro.
        if let Some(test) = self.found.last_mut().filter(|_| function.is_none()) {
            let name = inner.map(|inner| code.text(&inner)).unwrap_or_default();
            test.body.calls.push(body::Call { name, guards: 0 });
            test.digest = text::digest(code.words(node).skip(3));
        }
        true
    }

    fn visit(&mut self, node: &Node, outer: &Scope) {
        if outer.depth > DEEPEST || self.call(node, outer) {
            return;
        }
        let BodyScanner { code, dialect } = self.reader;
        let parts = code::parts(node);
        let mut scope = Scope { depth: outer.depth + 1, ..outer.clone() };
        if re!("^(module|program|source_file|block|statement_block|declaration_list)$").is_match(&node.kind())
        {
            for part in parts.iter().filter(|part| !is_container(part)) {
                let shape = code.shape(part);
                if part.kind() == "inner_attribute_item" || shape.starts_with("pytestmark=") {
                    scope = self.marked(&scope, std::slice::from_ref(part));
                } else if dialect.skips_all.matches(&shape) {
                    scope.skips.push(text::clip(&shape, 200));
                }
            }
        }
        let is_choice = ["binary_expression", "ternary_expression"].contains(&&*node.kind());
        let test = body::condition(node).or_else(|| parts.first().filter(|_| is_choice).cloned());
        scope.skips.extend(test.map(|test| format!("if {}", code.text(&test))));
        let mut attributes = Vec::new();
        for part in parts {
            if is_attribute(&part) {
                attributes.push(part);
                continue;
            }
            let attributes = std::mem::take(&mut attributes);
            // JavaScript's `const check = () => {}` is a function with a name too.
            let value = part
                .field("value")
                .filter(|value| part.kind() == "variable_declarator" && body::is_function(value));
            let defined =
                value.or_else(|| (body::is_function(&part) || is_container(&part)).then(|| part.clone()));
            match defined.zip(Language::name_of(&part)) {
                Some((defined, name)) => {
                    self.definition(&defined, name.text().into_owned(), attributes, &scope)
                }
                None => self.visit(&part, &scope),
            }
        }
    }
}

/// `is_test_code` says that the whole file is.
pub fn of(file: &str, source: &str, dialect: &Dialect, is_test_code: bool) -> Vec<Test> {
    let Some(code) = Code::parse(file, source) else { return Vec::new() };
    let alias = |statement: &Node| {
        let shape = code.shape(statement);
        let parts = re!(r"^(\w+)=(.*\bmark\..*)").captures(&shape)?;
        Some((parts[1].to_owned(), parts[2].to_owned()))
    };
    let aliases = code::parts(&code.tree.root()).iter().filter_map(alias).collect();
    let mut walker =
        Walker { file, aliases, reader: BodyScanner { code: &code, dialect }, found: Vec::new() };
    let skips = dialect.header.all(source).into_iter().map(str::to_owned).collect();
    walker.visit(&code.tree.root(), &Scope { skips, is_test_code, ..Scope::default() });
    let mut later = HashSet::new();
    for test in walker.found.iter_mut().rev().filter(|_| dialect.replaces_namesakes) {
        if !later.insert(test.path.clone()) {
            test.body.skips.push("a later test has its name".to_owned());
        }
    }
    walker.found
}
