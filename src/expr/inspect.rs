//! What an expression or template names, found without running it.

use std::ops::Range;

use minijinja::machinery::ast::{BinOpKind, CallArg, Expr, Stmt};
use minijinja::machinery::{Span, Token, parse, parse_expr, tokenize};
pub use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind};

pub use super::functions::NAMES as REPO_FUNCTIONS;
use super::quoting::Quoting;
use super::{BASE, Escape, ExprError, is_template, syntax};
use crate::text;

const LONGEST_SOURCE: usize = 256 * 1024;
const MOST_TOKENS: usize = 2_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Expression,
    Template(Escape),
}

/// A name with the fields that follow it, such as `steps.build.status`.
#[derive(Clone, Debug)]
pub struct Reference {
    pub path: Vec<String>,
    pub span: Range<usize>,
    /// The text that it is compared with.
    pub compared: Vec<String>,
}

/// A field that a filter picks from the records of `list`, and the values that it asks for.
#[derive(Debug)]
pub struct Selection {
    pub list: Reference,
    pub field: String,
    pub values: Vec<String>,
}

/// One side of `==` or `!=`.
#[derive(Debug)]
pub enum Operand {
    Name(Vec<String>),
    Constant(ValueKind),
}

#[derive(Debug)]
pub struct Equality {
    pub sides: [Operand; 2],
    pub span: Range<usize>,
}

#[derive(Debug)]
pub struct Flaw {
    pub message: String,
    pub help: Option<String>,
    pub span: Range<usize>,
}

#[derive(Debug, Default)]
pub struct Uses {
    pub references: Vec<Reference>,
    pub selections: Vec<Selection>,
    pub equalities: Vec<Equality>,
    pub flaws: Vec<Flaw>,
    /// What filters such as `get` take from a table, which may be absent.
    pub lookups: Vec<Reference>,
    locals: Vec<String>,
    quoting: Option<Quoting>,
}

pub fn is_global(name: &str) -> bool {
    BASE.globals().any(|(global, _)| global == name)
}

pub fn inspect(source: &str, form: Form) -> Uses {
    let mut uses =
        Uses { quoting: (form == Form::Template(Escape::Shell)).then(Quoting::default), ..Uses::default() };
    let parsed = match form {
        Form::Template(_) if !is_template(source) => Ok(()),
        _ if too_long(source, form) => {
            let message =
                format!("this is over the limit of {MOST_TOKENS} tokens in an expression, or 256 KiB in all");
            uses.flaws.push(Flaw { message, help: None, span: 0..1 });
            Ok(())
        }
        Form::Expression => parse_expr(source).map(|tree| uses.expr(&tree)),
        Form::Template(escape) => parse(source, "", syntax(escape)).map(|tree| uses.statement(&tree)),
    };
    if let Err(error) = parsed {
        let help = match form {
            Form::Expression if is_template(source) => Some("this key takes an expression: drop the `{{ }}`"),
            Form::Expression if source.contains("&&") || source.contains("||") => {
                Some("write `and`, `or` and `not` in place of `&&`, `||` and `!`")
            }
            Form::Expression if source.trim_start().starts_with('!') => Some("write `not` in place of `!`"),
            Form::Expression if source.contains(" = ") => Some("compare with `==`"),
            Form::Expression if source.contains('$') => Some("read a variable as `env.NAME`"),
            Form::Template(Escape::Shell) => {
                Some("put braces that belong to the tool in `{% raw %}…{% endraw %}`")
            }
            _ => None,
        };
        let span = error.range().unwrap_or(0..source.len());
        uses.flaws.push(Flaw { message: ExprError::from(error).0, help: help.map(str::to_owned), span });
    }
    let locals = std::mem::take(&mut uses.locals);
    uses.references.retain(|reference| !locals.contains(&reference.path[0]));
    uses.selections.retain(|selection| !locals.contains(&selection.list.path[0]));
    let is_local = |side: &Operand| matches!(side, Operand::Name(path) if locals.contains(&path[0]));
    uses.equalities.retain(|equality| !equality.sides.iter().any(is_local));
    uses
}

/// A long chain of operators is as deep as it is long, and minijinja walks it by recursion.
fn too_long(source: &str, form: Form) -> bool {
    if source.len() <= MOST_TOKENS {
        return false;
    }
    let config = syntax(if let Form::Template(escape) = form { escape } else { Escape::None });
    let mut run = 0;
    source.len() > LONGEST_SOURCE
        || tokenize(source, form == Form::Expression, config).map_while(Result::ok).any(|(token, _)| {
            run = if matches!(token, Token::VariableStart | Token::BlockStart) { 0 } else { run + 1 };
            run > MOST_TOKENS
        })
}

fn range(span: Span) -> Range<usize> {
    span.start_offset as usize..span.end_offset as usize
}

fn reference(tree: &Expr) -> Option<Reference> {
    let (outer, field) = match tree {
        Expr::Var(var) => {
            return Some(Reference {
                path: vec![var.id.to_owned()],
                span: range(var.span()),
                compared: vec![],
            });
        }
        Expr::GetAttr(get) => (&get.expr, get.name.to_owned()),
        Expr::GetItem(get) => (&get.expr, get.subscript_expr.as_const()?.as_str()?.to_owned()),
        _ => return None,
    };
    let mut found = reference(outer)?;
    found.path.push(field);
    found.span.end = range(tree.span()).end;
    Some(found)
}

fn equality(tree: &Expr) -> Option<Equality> {
    let Expr::BinOp(binary) = tree else { return None };
    if !matches!(binary.op, BinOpKind::Eq | BinOpKind::Ne) {
        return None;
    }
    let (left, left_span) = operand(&binary.left)?;
    let (right, right_span) = operand(&binary.right)?;
    Some(Equality { sides: [left, right], span: left_span.start..right_span.end })
}

fn operand(tree: &Expr) -> Option<(Operand, Range<usize>)> {
    match reference(tree) {
        Some(found) => Some((Operand::Name(found.path), found.span)),
        None => Some((Operand::Constant(tree.as_const()?.kind()), range(tree.span()))),
    }
}

fn constants(tree: &Expr) -> Vec<String> {
    let is_text = |value: &super::Value| value.as_str().is_some() || super::is_list(value);
    tree.as_const().filter(is_text).and_then(|value| super::strings(&value).ok()).unwrap_or_default()
}

/// The list that a chain of filters starts from, if each of them keeps its records as they are.
fn records(tree: &Expr) -> Option<Reference> {
    const KEEPING: &[&str] = &["where", "selectattr", "rejectattr", "list", "sort", "reverse", "unique_by"];
    match tree {
        Expr::Filter(filter) if KEEPING.contains(&filter.name) => records(filter.expr.as_ref()?),
        other => reference(other),
    }
}

fn argument<'a>(arg: &'a CallArg<'a>) -> &'a Expr<'a> {
    let (CallArg::Pos(value)
    | CallArg::Kwarg(_, value)
    | CallArg::PosSplat(value)
    | CallArg::KwargSplat(value)) = arg;
    value
}

impl Uses {
    pub fn names(&self, root: &str) -> bool {
        self.references.iter().any(|reference| reference.path[0] == root)
    }

    fn flaw(&mut self, span: Range<usize>, message: String, help: String) {
        self.flaws.push(Flaw { message, help: Some(help), span });
    }

    fn bind(&mut self, target: &Expr) {
        match target {
            Expr::Var(var) => self.locals.push(var.id.to_owned()),
            Expr::List(list) => list.items.iter().for_each(|item| self.bind(item)),
            Expr::Tuple(tuple) => tuple.items.iter().for_each(|item| self.bind(item)),
            _ => {}
        }
    }

    /// Only one branch runs, so each starts within the same quotes.
    fn branches(&mut self, first: &[Stmt], second: &[Stmt]) {
        let before = self.quoting.clone();
        self.block(second);
        self.quoting = before;
        self.block(first);
    }

    fn block(&mut self, statements: &[Stmt]) {
        statements.iter().for_each(|statement| self.statement(statement));
    }

    fn statement(&mut self, tree: &Stmt) {
        match tree {
            Stmt::Template(template) => self.block(&template.children),
            Stmt::EmitRaw(raw) => self.quoting.iter_mut().for_each(|quoting| quoting.read(raw.raw)),
            Stmt::EmitExpr(emit) => {
                let is_raw =
                    matches!(&emit.expr, Expr::Filter(filter) if matches!(filter.name, "raw" | "safe"));
                if let Some(within) = self.quoting.as_mut().and_then(Quoting::value).filter(|_| !is_raw) {
                    let help = "gate quotes every value: leave it bare, as in `\"text \"{{ value }}`, or pass it in `env`";
                    let span = range(emit.span()).start..range(emit.expr.span()).end;
                    self.flaw(span, format!("a value inside {within} would lose its quoting"), help.into());
                }
                self.expr(&emit.expr);
            }
            Stmt::ForLoop(each) => {
                self.locals.push("loop".into());
                self.bind(&each.target);
                self.all([&each.iter].into_iter().chain(&each.filter_expr));
                self.branches(&each.body, &each.else_body);
            }
            Stmt::IfCond(branch) => {
                self.expr(&branch.expr);
                self.branches(&branch.true_body, &branch.false_body);
            }
            Stmt::WithBlock(with) => {
                with.assignments.iter().for_each(|(target, _)| self.bind(target));
                self.all(with.assignments.iter().map(|(_, value)| value));
                self.block(&with.body);
            }
            Stmt::Set(set) => {
                self.bind(&set.target);
                self.expr(&set.expr);
            }
            Stmt::SetBlock(set) => {
                self.bind(&set.target);
                self.block(&set.body);
            }
            Stmt::Macro(definition) => {
                self.locals.extend([definition.name, "caller"].map(str::to_owned));
                definition.args.iter().for_each(|arg| self.bind(arg));
                self.all(&definition.defaults);
                self.block(&definition.body);
            }
            Stmt::CallBlock(call) => {
                call.macro_decl.args.iter().for_each(|arg| self.bind(arg));
                self.all(call.call.args.iter().map(argument));
                self.block(&call.macro_decl.body);
            }
            Stmt::AutoEscape(block) => self.block(&block.body),
            Stmt::FilterBlock(block) => self.block(&block.body),
            Stmt::Block(block) => self.block(&block.body),
            Stmt::Do(call) => self.all(call.call.args.iter().map(argument)),
            Stmt::Import(_) | Stmt::FromImport(_) | Stmt::Extends(_) | Stmt::Include(_) => {
                self.flaw(0..1, "a template cannot load another".into(), "define a macro in this one".into());
            }
            Stmt::Continue(_) | Stmt::Break(_) => {}
        }
    }

    fn all<'a>(&mut self, trees: impl IntoIterator<Item = &'a Expr<'a>>) {
        trees.into_iter().for_each(|tree| self.expr(tree));
    }

    fn expr(&mut self, tree: &Expr) {
        if let Some(found) = reference(tree) {
            return self.references.push(found);
        }
        self.equalities.extend(equality(tree));
        match tree {
            Expr::Var(_) | Expr::Const(_) => {}
            Expr::Slice(s) => self.all([&s.expr].into_iter().chain(&s.start).chain(&s.stop).chain(&s.step)),
            Expr::UnaryOp(unary) => self.expr(&unary.expr),
            Expr::BinOp(binary) => match (binary.op, reference(&binary.left)) {
                (BinOpKind::Eq | BinOpKind::Ne | BinOpKind::In, Some(left)) => {
                    self.references.push(Reference { compared: constants(&binary.right), ..left });
                    self.expr(&binary.right);
                }
                _ => self.all([&binary.left, &binary.right]),
            },
            Expr::Compare(chain) => {
                self.all([&chain.expr].into_iter().chain(chain.ops.iter().map(|link| &link.expr)))
            }
            Expr::IfExpr(i) => self.all([&i.test_expr, &i.true_expr].into_iter().chain(&i.false_expr)),
            Expr::Filter(filter) => {
                self.known(BASE.empty_state().apply_filter(filter.name, &[]).err(), filter.name, tree);
                if let Some(table) = filter.expr.as_ref().and_then(reference)
                    && ["get", "pick", "attr"].contains(&filter.name)
                {
                    let paths = filter.args.iter().take(if filter.name == "pick" { usize::MAX } else { 1 });
                    for path in paths.map(argument).flat_map(constants) {
                        let path =
                            table.path.iter().cloned().chain(path.split('.').map(str::to_owned)).collect();
                        self.lookups.push(Reference { path, ..table.clone() });
                    }
                }
                if let Some(list) = filter.expr.as_ref().and_then(records) {
                    self.select(&list, filter.name, &filter.args);
                }
                self.all(filter.expr.iter().chain(filter.args.iter().map(argument)));
            }
            Expr::Test(test) => {
                self.known(BASE.empty_state().perform_test(test.name, &[]).err(), test.name, tree);
                self.all([&test.expr].into_iter().chain(test.args.iter().map(argument)));
            }
            Expr::GetAttr(get) => self.expr(&get.expr),
            Expr::GetItem(get) => self.all([&get.expr, &get.subscript_expr]),
            Expr::Call(call) => self.all([&call.expr].into_iter().chain(call.args.iter().map(argument))),
            Expr::List(list) => self.all(&list.items),
            Expr::Tuple(tuple) => self.all(&tuple.items),
            Expr::Map(map) => self.all(map.keys.iter().chain(&map.values)),
        }
    }

    /// `trial` is what came of calling it with nothing.
    fn known(&mut self, trial: Option<Error>, name: &str, tree: &Expr) {
        const COMMON: &str = "length default join map first last list sort sum min max round int float bool trim lower \
            upper replace split lines select reject selectattr rejectattr unique tojson raw where unique_by merge \
            flatten get keys values matching from_json defined undefined none startingwith endingwith";
        let kind = match trial.map(|error| error.kind()) {
            Some(ErrorKind::UnknownFilter) => "filter",
            Some(ErrorKind::UnknownTest) => "test",
            _ => return,
        };
        self.flaw(
            range(tree.span()),
            format!("unknown {kind} `{name}`"),
            text::suggest(name, COMMON.split_whitespace()),
        );
    }

    fn select(&mut self, list: &Reference, filter: &str, args: &[CallArg]) {
        let mut add = |fields: Vec<String>, values: Vec<String>| {
            let selection = |field| Selection { list: list.clone(), field, values: values.clone() };
            self.selections.extend(fields.into_iter().map(selection));
        };
        for (index, arg) in args.iter().enumerate() {
            match (filter, arg) {
                ("where", CallArg::Kwarg(field, value)) => add(vec![(*field).to_owned()], constants(value)),
                (_, CallArg::Kwarg("attribute", field)) | ("unique_by", CallArg::Pos(field)) => {
                    add(constants(field), vec![])
                }
                ("selectattr" | "rejectattr" | "groupby", CallArg::Pos(field)) if index == 0 => {
                    let test = args.get(1).map(argument).map(constants).unwrap_or_default().concat();
                    let exact = ["eq", "equalto", "==", "ne", "!=", "in"].contains(&test.as_str());
                    add(
                        constants(field),
                        args.get(2).filter(|_| exact).map(argument).map(constants).unwrap_or_default(),
                    );
                }
                _ => {}
            }
        }
    }
}
