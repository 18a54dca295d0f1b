//! Makes comparisons refuse values of different kinds.
//!
//! In minijinja `none < 5` and `"80" > 90` are true, and `"3" == 3` is false. It has no hook for
//! operators, so an expression that compares is written out again with a function in their place.

use std::borrow::Cow;

use minijinja::machinery::ast::{BinOpKind, CallArg, CompareOpKind, Expr, UnaryOpKind};
use minijinja::machinery::parse_expr;
use minijinja::value::ValueKind;
use minijinja::{Environment, Error, Value};

use super::fault;

pub(super) fn register(env: &mut Environment) {
    env.add_function("_compare", compare);
    let tests: [(&str, &[&str]); 4] =
        [("<", &["lt", "lessthan"]), ("<=", &["le"]), (">", &["gt", "greaterthan"]), (">=", &["ge"])];
    for (operator, names) in tests {
        for name in names.iter().chain([&operator]) {
            env.add_test(*name, move |left: Value, right: Value| compare(left, operator, right, None));
        }
    }
}

/// `written` is how the two sides stood in the source.
fn compare(left: Value, operator: &str, right: Value, written: Option<Vec<String>>) -> Result<bool, Error> {
    if let Some(side) = [&left, &right].iter().position(|value| value.is_undefined()) {
        let name = written.as_ref().and_then(|sides| sides.get(side)).map_or("a value", String::as_str);
        return Err(fault(format!("`{name}` is undefined")));
    }
    if matches!(operator, "==" | "!=") {
        return Ok(equal(&left, operator, &right)? == (operator == "=="));
    }
    let is_nan = |value: &Value| f64::try_from(value.clone()).is_ok_and(f64::is_nan);
    if left.kind() != right.kind() || left.kind() == ValueKind::None || is_nan(&left) || is_nan(&right) {
        let (left, right) = (left.kind(), right.kind());
        return Err(fault(format!(
            "`{operator}` cannot compare a {left} with a {right}; `| int` and `| float` convert text"
        )));
    }
    Ok(match operator {
        "<" => left < right,
        "<=" => left <= right,
        ">" => left > right,
        _ => left >= right,
    })
}

/// Refuses text that spells a number or a boolean beside a real one. Other text honestly differs from both.
fn equal(left: &Value, operator: &str, right: &Value) -> Result<bool, Error> {
    for (text, other) in [(left, right), (right, left)] {
        let Some(text) = text.as_str().map(str::trim) else { continue };
        let help = match other.kind() {
            ValueKind::Number if text.parse().is_ok_and(f64::is_finite) => {
                "`| int` and `| float` convert text"
            }
            ValueKind::Bool if ["true", "false"].contains(&text) => "compare it with 'true' or 'false'",
            _ => continue,
        };
        return Err(fault(format!(
            "`{operator}` cannot compare the text '{text}' with a {}; {help}",
            other.kind()
        )));
    }
    Ok(left == right)
}

/// Most conditions only compare with a word, as in `status == 'passed'`, and need no second parse.
fn may_mix_kinds(source: &str) -> bool {
    let after_operators = source.split("==").skip(1).chain(source.split("!=").skip(1));
    source.contains(['<', '>']) || after_operators.map(str::trim_start).any(|rest| !starts_with_word(rest))
}

fn starts_with_word(source: &str) -> bool {
    let Some(text) = source.strip_prefix(['\'', '"']) else { return false };
    let is_boolean = text.starts_with("true") || text.starts_with("false");
    !is_boolean && !text.starts_with(|first: char| first.is_ascii_digit() || first == '-')
}

pub(super) fn checked(source: &str) -> Cow<'_, str> {
    match may_mix_kinds(source).then(|| parse_expr(source)) {
        Some(Ok(tree)) => write(&tree).into(),
        _ => source.into(),
    }
}

fn literal(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn binary(left: &Expr, operator: &str, right: &Expr) -> String {
    let (a, b) = (write(left), write(right));
    if !operator.starts_with(['<', '>', '=', '!']) {
        return format!("({a} {operator} {b})");
    }
    let name = |side: &str| literal(&crate::text::clip(side, 80));
    format!("_compare({a}, \"{operator}\", {b}, [{}, {}])", name(&a), name(&b))
}

fn list(items: &[Expr]) -> String {
    items.iter().map(|item| write(item) + ",").collect()
}

fn arguments(args: &[CallArg]) -> String {
    let one = |arg: &CallArg| match arg {
        CallArg::Pos(value) => write(value),
        CallArg::Kwarg(name, value) => format!("{name}={}", write(value)),
        CallArg::PosSplat(value) => format!("*{}", write(value)),
        CallArg::KwargSplat(value) => format!("**{}", write(value)),
    };
    args.iter().map(one).collect::<Vec<_>>().join(", ")
}

fn write(tree: &Expr) -> String {
    let optional = |part: &Option<Expr>| part.as_ref().map(write).unwrap_or_default();
    match tree {
        Expr::Var(var) => var.id.to_owned(),
        Expr::Const(constant) => {
            constant.value.as_str().map_or_else(|| format!("({})", constant.value), literal)
        }
        Expr::Slice(s) => {
            format!("{}[{}:{}:{}]", write(&s.expr), optional(&s.start), optional(&s.stop), optional(&s.step))
        }
        Expr::UnaryOp(u) => {
            format!("({}{})", if matches!(u.op, UnaryOpKind::Not) { "not " } else { "-" }, write(&u.expr))
        }
        Expr::BinOp(b) => binary(&b.left, operator(b.op), &b.right),
        Expr::Compare(chain) => {
            let lefts = std::iter::once(&chain.expr).chain(chain.ops.iter().map(|link| &link.expr));
            let links =
                lefts.zip(&chain.ops).map(|(left, link)| binary(left, comparison(link.op), &link.expr));
            format!("({})", links.collect::<Vec<_>>().join(" and "))
        }
        Expr::IfExpr(i) => {
            let otherwise =
                i.false_expr.as_ref().map(|value| format!(" else {}", write(value))).unwrap_or_default();
            format!("({} if {}{otherwise})", write(&i.true_expr), write(&i.test_expr))
        }
        Expr::Filter(f) => format!("({} | {}({}))", optional(&f.expr), f.name, arguments(&f.args)),
        Expr::Test(t) => format!("({} is {}({}))", write(&t.expr), t.name, arguments(&t.args)),
        Expr::GetAttr(g) => format!("{}.{}", write(&g.expr), g.name),
        Expr::GetItem(g) => format!("{}[{}]", write(&g.expr), write(&g.subscript_expr)),
        Expr::Call(c) => format!("{}({})", write(&c.expr), arguments(&c.args)),
        Expr::List(l) => format!("[{}]", list(&l.items)),
        Expr::Tuple(t) => format!("({})", list(&t.items)),
        Expr::Map(m) => {
            let pairs = m
                .keys
                .iter()
                .zip(&m.values)
                .map(|(key, value)| format!("{}: {}, ", write(key), write(value)));
            format!("{{{}}}", pairs.collect::<String>())
        }
    }
}

fn operator(kind: BinOpKind) -> &'static str {
    use BinOpKind::*;
    match kind {
        Eq => "==",
        Ne => "!=",
        Lt => "<",
        Lte => "<=",
        Gt => ">",
        Gte => ">=",
        ScAnd => "and",
        ScOr => "or",
        Add => "+",
        Sub => "-",
        Mul => "*",
        Div => "/",
        FloorDiv => "//",
        Rem => "%",
        Pow => "**",
        Concat => "~",
        In => "in",
    }
}

fn comparison(kind: CompareOpKind) -> &'static str {
    use CompareOpKind::*;
    match kind {
        Eq => "==",
        Ne => "!=",
        Lt => "<",
        Lte => "<=",
        Gt => ">",
        Gte => ">=",
        In => "in",
        NotIn => "not in",
    }
}
