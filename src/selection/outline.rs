//! A source file as its functions' bodies and its top-level statements, without comments and layout.

use std::collections::BTreeMap;

use ast_grep_language::LanguageExt;
use serde::{Deserialize, Serialize};

use super::knowledge::Knowledge;
use crate::checks::syntax::{Language, Node};
use crate::text::{self, re};

/// Stands for a function's body in the text around it.
const BODY: &str = "…";
/// Code that is nested more deeply has no outline.
const DEEPEST: usize = 200;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Outline {
    /// By qualified name, such as `Cart.total`. Functions of one name count as one.
    pub functions: BTreeMap<String, Function>,
    pub statements: Vec<Statement>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Function {
    pub digest: String,
    #[serde(skip)]
    pub text: String,
    /// The name by which V8 knows it, once for each function of this qualified name.
    pub names: Vec<String>,
}

/// A statement at the top of a file or of a class, or one name of an import.
#[derive(Clone, Serialize, Deserialize)]
pub struct Statement {
    pub digest: String,
    #[serde(skip)]
    pub text: String,
    pub kind: Kind,
    pub binds: Vec<String>,
    /// The class that it is a member of.
    pub class: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    /// It makes a module load.
    Loads(String),
    /// It takes one name, or all, from a module.
    Import,
    Function,
    /// The head of a class, and whether defining it may register it somewhere.
    Class {
        registers: bool,
    },
    Variable {
        is_private: bool,
    },
    /// It runs code, and defines something.
    Computed,
    /// It may do anything.
    Effect,
}

/// A piece of code without the bodies of its named functions.
#[derive(Default)]
struct Flat {
    text: String,
    /// The kinds of its nodes, which hold what Python's indentation says.
    shape: String,
    has_effect: bool,
}

impl Flat {
    fn push(&mut self, token: &str) {
        let is_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
        if self.text.ends_with(is_word) && token.starts_with(is_word) {
            self.text.push(' ');
        }
        self.text += token;
    }

    fn digest(&self, scope: &str) -> String {
        text::digest([scope, &self.text, &self.shape])
    }
}

/// Where a node stands.
#[derive(Clone, Copy)]
struct Place<'a> {
    /// The qualified name of the function or class around it, with a dot after it.
    scope: &'a str,
    /// It is in a function that has no name, so it does not run with its statement.
    is_deferred: bool,
    depth: usize,
}

struct Builder {
    known: &'static Knowledge,
    outline: Outline,
    is_too_deep: bool,
}

impl Outline {
    /// `None` for a file in another language, or one that cannot be parsed.
    pub fn of(file: &str, source: &str) -> Option<Self> {
        let (known, (_, grammar)) = (Knowledge::of(file)?, Language::of(file)?);
        let tree = grammar.ast_grep(source);
        if Language::flaws(&tree) > 0 || known.pragma.matches(source) {
            return None;
        }
        let mut builder = Builder { known, outline: Self::default(), is_too_deep: false };
        for node in tree.root().children() {
            builder.statement(&node, None);
        }
        (!builder.is_too_deep).then_some(builder.outline)
    }

    /// Such a module runs no code, so its variables can be reached only through the module itself.
    pub fn has_only_constants(&self) -> bool {
        self.statements
            .iter()
            .all(|one| matches!(one.kind, Kind::Variable { .. } | Kind::Loads(_) | Kind::Import))
    }
}

fn is_among(kinds: &[String], node: &Node) -> bool {
    node.is_named() && kinds.iter().any(|kind| *kind == node.kind())
}

fn is_class(node: &Node) -> bool {
    re!("^(abstract_)?class_(definition|declaration)$").is_match(&node.kind())
}

fn is_text(node: &Node) -> bool {
    node.is_named() && ["string", "template_string", "regex", "jsx_text"].contains(&&*node.kind())
}

/// A function's own name, or that of the variable or key which it is given to.
fn name_of(function: &Node) -> Option<String> {
    let holder = || {
        let parent = function.parent()?;
        let is_value = ["value", "right"].iter().filter_map(|field| parent.field(field));
        is_value.into_iter().find(|value| value.range() == function.range())?;
        ["name", "key", "left"].iter().find_map(|field| parent.field(field))
    };
    let name = function.field("name").or_else(holder)?;
    Some(re!(r"(?:^|\.)(#?[\w$]+)$").captures(&name.text())?[1].to_owned())
}

impl Builder {
    fn statement(&mut self, node: &Node, class: Option<&str>) {
        let mut inner = node.clone();
        while is_among(&self.known.wrappers, &inner)
            && let Some(wrapped) = inner.field("definition").or_else(|| inner.field("declaration"))
        {
            inner = wrapped;
        }
        if !node.is_named() || is_among(&self.known.ignored, &inner) {
            return;
        }
        let condition = inner.field("condition").filter(|it| self.known.for_types.matches(&it.text()));
        let for_types = condition.and_then(|_| inner.field("consequence"));
        if for_types.is_some() && inner.field("alternative").is_none() {
            return;
        }
        let scope = class.map(|class| format!("{class}.")).unwrap_or_default();
        let place = Place { scope: &scope, is_deferred: false, depth: 0 };
        let members = inner.field("body").filter(|_| is_class(&inner) && class.is_none());
        let mut flat = Flat::default();
        self.flatten(node, place, members.as_ref().or(for_types.as_ref()), &mut flat);
        if class.is_none() && self.add_import(&flat.text) {
            return;
        }

        let name = inner.field("name").map(|name| name.text().into_owned());
        let (kind, binds) = self.classify(&inner, &flat, name.clone(), class.is_some());
        let (digest, class) = (flat.digest(&scope), class.map(str::to_owned));
        self.outline.statements.push(Statement { digest, text: flat.text, kind, binds, class });
        for member in members.iter().flat_map(Node::children) {
            self.statement(&member, name.as_deref());
        }
    }

    fn classify(
        &self,
        node: &Node,
        flat: &Flat,
        name: Option<String>,
        is_member: bool,
    ) -> (Kind, Vec<String>) {
        let (known, text) = (self.known, &flat.text);
        let (kind, binds) = if is_class(node) {
            let head = &text[text.find("class ").unwrap_or(0)..];
            (Kind::Class { registers: !known.plain_class.matches(head) }, Vec::from_iter(name))
        } else if is_among(&known.functions, node) {
            (Kind::Function, Vec::from_iter(name))
        } else if let Some(variable) = known.variable.captures(text) {
            let assigned = re!(r"([\w$]+)=[^=>]").captures_iter(text).map(|found| found[1].to_owned());
            let mut binds = vec![variable["name"].to_owned()];
            if known.function_value.matches(text) {
                (Kind::Function, binds)
            } else {
                binds.extend(assigned);
                (Kind::Variable { is_private: known.private.matches(text) }, binds)
            }
        } else if re!(r#"^(r?""".*"""|pass|\.\.\.)$"#).is_match(&text.replace('\n', " ")) || is_member {
            (Kind::Variable { is_private: true }, Vec::from_iter(name.or(Some("__doc__".to_owned()))))
        } else {
            return (Kind::Effect, Vec::new());
        };
        (if flat.has_effect { Kind::Computed } else { kind }, binds)
    }

    /// Adds one statement for the module, and one for each name. False if the text is no import.
    fn add_import(&mut self, text: &str) -> bool {
        let Some(found) = self.known.imports.iter().find_map(|pattern| pattern.captures(text)) else {
            return false;
        };
        let (source, names) = (&found["source"], found.name("names").map_or("", |names| names.as_str()));
        if re!(r"^ type\b ?[^,]").is_match(names) {
            return true;
        }
        // It changes how the whole file is compiled.
        if source == "__future__" {
            return false;
        }
        let mut add = |kind: Kind, text: String, binds: Vec<String>| {
            let digest = text::digest([&text[..], &binds.join(" "), &found[0][..4]]);
            self.outline.statements.push(Statement { digest, text, kind, binds, class: None });
        };
        add(Kind::Loads(source.to_owned()), source.to_owned(), Vec::new());
        for piece in names.split([',', '{', '}', '(', ')']).map(str::trim) {
            if piece.starts_with("type ") || piece.is_empty() && !names.is_empty() {
                continue;
            }
            let last = re!(r"[\w$]+$")
                .find(piece)
                .or_else(|| re!(r"^\w+").find(source).filter(|_| piece.is_empty()));
            add(
                Kind::Import,
                format!("{piece} {source}"),
                Vec::from_iter(last.map(|name| name.as_str().to_owned())),
            );
        }
        true
    }

    /// `without` is a node to leave out.
    fn flatten(&mut self, node: &Node, place: Place, without: Option<&Node>, flat: &mut Flat) {
        let is_left_out = without.is_some_and(|other| other.node_id() == node.node_id());
        self.is_too_deep |= place.depth > DEEPEST;
        if is_left_out || self.is_too_deep || is_among(&self.known.ignored, node) {
            return;
        }
        if node.is_leaf() || is_text(node) {
            flat.has_effect |=
                !place.is_deferred && node.dfs().any(|part| is_among(&self.known.effects, &part));
            return flat.push(&node.text());
        }
        let mut place = Place { depth: place.depth + 1, ..place };
        if is_among(&self.known.functions, node) {
            if let Some((name, body)) = name_of(node).zip(node.field("body")) {
                return self.function(node, &name, &body, place, flat);
            }
            place.is_deferred = true;
        }
        let class_name = node.field("name").filter(|_| is_class(node) && without.is_none());
        let scope = class_name.map(|name| format!("{}{}.", place.scope, name.text()));
        place.scope = scope.as_deref().unwrap_or(place.scope);

        let start = flat.text.len();
        flat.shape += &format!("({}", node.kind_id());
        for child in node.children() {
            self.flatten(&child, place, without, flat);
        }
        flat.shape.push(')');
        let runs_code = !place.is_deferred && is_among(&self.known.effects, node);
        flat.has_effect |= runs_code && !self.known.pure.matches(flat.text[start..].trim_start());
    }

    /// Its head goes into `around`, with all else that can be seen without calling it.
    fn function(&mut self, node: &Node, name: &str, body: &Node, place: Place, around: &mut Flat) {
        for part in node.children().filter(|part| part.node_id() != body.node_id()) {
            self.flatten(&part, place, None, around);
        }
        let qualified = format!("{}{name}", place.scope);
        let mut flat = Flat::default();
        self.flatten(body, Place { scope: &format!("{qualified}."), ..place }, None, &mut flat);
        let first = body.children().find(|part| !is_among(&self.known.ignored, part));
        let docstring =
            first.filter(|first| first.child(0).is_some_and(|inner| is_text(&inner)) || is_text(first));
        around.shape += &docstring.map(|text| text.text().into_owned()).unwrap_or_default();
        around.shape += if re!(r"\byield\b").is_match(&flat.text) { "yield" } else { "" };
        around.push(BODY);

        let class = place.scope.trim_end_matches('.').rsplit('.').next().filter(|_| name == "constructor");
        let function = self.outline.functions.entry(qualified).or_default();
        function.digest = flat.digest(&function.digest);
        function.text += &flat.text;
        function.names.push(class.unwrap_or(name).to_owned());
    }
}
