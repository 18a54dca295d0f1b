//! What one test's code asserts, and under how many conditions.

use std::collections::HashMap;

use super::code::{self, Code, DEEPEST};
use super::knowledge::Dialect;
use crate::checks::syntax::Node;
use crate::text::re;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    /// It holds whatever the code does.
    Empty,
    Weak,
    Exact,
}

#[derive(Clone)]
pub struct Assertion {
    pub text: String,
    pub line: u32,
    pub strength: Strength,
    /// How many conditions, early exits and handlers may keep it from failing the test.
    pub guards: usize,
    /// It is a row in the test's table.
    pub is_case: bool,
}

#[derive(Clone)]
pub struct Call {
    pub name: String,
    pub guards: usize,
}

#[derive(Clone, Default)]
pub struct Body {
    pub assertions: Vec<Assertion>,
    /// Of functions that may assert for it.
    pub calls: Vec<Call>,
    /// What may keep it from running.
    pub skips: Vec<String>,
    /// The variables that hold a number or a string so far.
    literals: HashMap<String, String>,
}

#[derive(Clone, Default)]
struct Place {
    depth: usize,
    guards: usize,
    /// That of the nearest `if`.
    condition: Option<String>,
    /// The variable that the statement before has set, with its value.
    just_set: Option<(String, String)>,
}

pub struct BodyScanner<'a> {
    pub code: &'a Code,
    pub dialect: &'a Dialect,
}

pub fn is_function(node: &Node) -> bool {
    node.is_named()
        && re!(
            "^(function_|arrow_function|method_d|func_literal|closure_expression|lambda|generator_function)"
        )
        .is_match(&node.kind())
}

/// The condition of an `if`.
pub fn condition<'a>(node: &Node<'a>) -> Option<Node<'a>> {
    let is_branch = ["if_statement", "if_expression"].contains(&&*node.kind());
    is_branch.then(|| node.field("condition").or_else(|| code::parts(node).into_iter().next()))?
}

/// The code with some variables replaced by their values.
fn with_values<'a>(code: &str, value_of: impl Fn(&str) -> Option<&'a String>) -> String {
    let put = |word: &regex::Captures| value_of(&word[0]).map_or(&word[0], |value| value).to_owned();
    re!(r#""[^"]*"|\.?\w+"#).replace_all(code, put).into_owned()
}

/// A function that nothing else in its file names is never called.
pub fn is_unused(function: &Node, code: &Code) -> bool {
    let name = function
        .field("name")
        .filter(|_| re!("^function_de(finition|claration)$").is_match(&function.kind()));
    name.is_some_and(|name| code.count(&name.text()) == 1)
}

impl BodyScanner<'_> {
    pub fn read(&self, node: &Node) -> Body {
        let mut body = Body::default();
        self.visit(node, &Place::default(), &mut body);
        body
    }

    /// The rows of the first list within a node, or else the node itself.
    pub fn cases(&self, node: &Node) -> Vec<Assertion> {
        let is_list = |inner: &Node| {
            ["list", "array", "tuple", "element_value_array_initializer"].contains(&&*inner.kind())
        };
        let longest = node
            .dfs()
            .filter(is_list)
            .map(|list| (list.range().len(), code::parts(&list)))
            .max_by_key(|(size, _)| *size);
        let whole = || Vec::from_iter((node.kind() == "attribute_item").then(|| node.clone()));
        longest.map_or_else(whole, |(_, rows)| rows).iter().map(|row| self.case(row, 0)).collect()
    }

    fn case(&self, row: &Node, guards: usize) -> Assertion {
        Assertion {
            text: self.code.text(row),
            line: code::line(row),
            strength: Strength::Exact,
            guards,
            is_case: true,
        }
    }

    /// The variable and the value of a plain assignment.
    fn assignment(&self, statement: &Node) -> Option<(String, String)> {
        let text = (statement.range().len() < 200).then(|| self.code.text(statement))?;
        let parts = re!(r"^(?:(?:const|let|var|val) )?(\w+):?=([^=].*)$").captures(&text)?;
        Some((parts[1].to_owned(), parts[2].to_owned()))
    }

    /// `shape` is its `text` with empty strings.
    fn assertion(&self, node: &Node, [text, shape]: [String; 2], place: &Place, body: &Body) -> Assertion {
        let text = with_values(&text, |name| body.literals.get(name));
        let spelt_out = with_values(&text, |name| {
            place.just_set.as_ref().filter(|(set, _)| set == name).map(|(_, value)| value)
        });
        let guards = place.guards;
        // Two strings that differ have the same shape, and a message is any string.
        let is_empty = self.dialect.empty.matches(&spelt_out)
            || node.kind() == "assert_statement" && shape.starts_with("assert(") && shape.ends_with(",\"\")");
        let strength = match () {
            () if is_empty => Strength::Empty,
            () if self.dialect.weak.matches(&shape) => Strength::Weak,
            () => Strength::Exact,
        };
        Assertion { text, line: code::line(node), strength, guards, is_case: false }
    }

    fn call(&self, node: &Node, callee: &str, place: &Place, body: &mut Body) {
        let dialect = self.dialect;
        if dialect.skips.matches(callee) {
            let condition =
                place.condition.as_ref().map(|condition| format!(" {condition}")).unwrap_or_default();
            body.skips.push(format!("{callee}{condition}"));
        } else if dialect.fails.matches(callee) {
            // The `if` around it is the assertion.
            let text = place.condition.clone().unwrap_or_else(|| callee.to_owned());
            let outside = Place { guards: place.guards.saturating_sub(1), ..place.clone() };
            body.assertions.push(self.assertion(node, [text.clone(), text], &outside, body));
        } else if dialect.asserts.matches(callee) {
            body.assertions.push(self.assertion(
                node,
                [self.code.text(node), self.code.shape(node)],
                place,
                body,
            ));
        }
        if let Some(own) = re!(r"^(?:(?:self|this|cls)\.)?(\w+)$").captures(callee) {
            body.calls.push(Call { name: own[1].to_owned(), guards: place.guards });
        }
    }

    fn note(&self, node: &Node, place: &Place, body: &mut Body) {
        if let Some((callee, _)) = self.code.call(node) {
            return self.call(node, &callee, place, body);
        }
        match &*node.kind() {
            "assert_statement" => body.assertions.push(self.assertion(
                node,
                [self.code.text(node), self.code.shape(node)],
                place,
                body,
            )),
            // As chai's `expect(a).to.be.true`.
            "expression_statement" => {
                let chain = node.children().next().filter(|inner| inner.kind() == "member_expression");
                chain
                    .iter()
                    .for_each(|chain| self.call(chain, &self.code.outline(chain.range()), place, body));
            }
            "composite_literal"
                if node
                    .field("type")
                    .is_some_and(|kind| self.dialect.tables.matches(&self.code.shape(&kind))) =>
            {
                let rows = node.field("body").map(|rows| code::parts(&rows)).unwrap_or_default();
                body.assertions.extend(rows.iter().map(|row| self.case(row, place.guards)));
            }
            _ => {}
        }
    }

    /// Whether an assertion that fails in its first part is caught.
    fn catches(&self, node: &Node) -> bool {
        let is_handler = |part: &Node| re!("^(except|catch)_").is_match(&part.kind());
        let passes_on = |part: &Node| {
            self.code.words(part).any(|word| ["raise", "throw", "fail", "done"].contains(&word))
        };
        match &*node.kind() {
            "try_statement" | "try_expression" => {
                node.children().any(|part| is_handler(&part) && !passes_on(&part))
            }
            "with_statement" => self.code.words(node).take(4).any(|word| word == "suppress"),
            _ => false,
        }
    }

    /// Whether it is an `if` that leaves with nothing said.
    fn may_leave(&self, node: &Node) -> bool {
        let inner = Some(node.clone())
            .filter(|node| node.kind() != "expression_statement")
            .or_else(|| node.children().next());
        inner.is_some_and(|inner| {
            condition(&inner).is_some()
                && re!(r"[:{)](return( None| Ok\(\(\)\))?|continue)\}?$").is_match(&self.code.shape(&inner))
        })
    }

    fn visit(&self, node: &Node, place: &Place, body: &mut Body) {
        if place.depth > DEEPEST {
            return;
        }
        self.note(node, place, body);
        let (test, catches) = (condition(node), self.catches(node));
        let is_block = re!("^(statement_)?block$|^statements$|^statement_list$").is_match(&node.kind());
        let may_defer = ["for_statement", "for_in_statement", "call_expression"].contains(&&*node.kind());
        let defers = may_defer
            && self.dialect.defers.matches(&self.code.words(node).take(12).collect::<Vec<_>>().join(" "));
        let mut next = Place { depth: place.depth + 1, ..place.clone() };
        if is_function(node) {
            next.condition = None;
        }
        for part in code::parts(node) {
            let mut own = next.clone();
            if let Some(test) = test.as_ref().filter(|test| part.range().start >= test.range().end) {
                own.guards += 1;
                own.condition = Some(format!("if {}", self.code.text(test)));
            }
            own.guards += usize::from(catches && part.kind().ends_with("block"));
            own.guards += usize::from(defers || is_block && is_unused(&part, self.code));
            self.visit(&part, &own, body);
            if is_block {
                next.just_set = self.assignment(&part);
            }
            if let Some((name, value)) = next.just_set.as_ref().filter(|_| is_block) {
                body.literals.remove(name);
                let is_literal = re!(r#"^(-?[\d.]+|"[^"]*")$"#).is_match(value);
                body.literals.extend(is_literal.then(|| (name.clone(), value.clone())));
            }
            if is_block && self.code.words(&part).next() == Some("return") {
                break;
            }
            next.guards += usize::from(is_block && self.may_leave(&part));
        }
    }
}
