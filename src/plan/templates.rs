//! Puts text into a step's templates so that it stays text.

use crate::expr;
use crate::text;

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// A template that gives just this text.
pub fn as_text(text: &str) -> String {
    let is_inert = !expr::is_template(text) && !text.contains("{#");
    if is_inert { text.to_owned() } else { format!("{{{{ {} }}}}", quoted(text)) }
}

/// A part of a command's template that gives just this shell.
pub fn as_shell(source: &str) -> String {
    let is_inert = !expr::is_template(source) && !source.ends_with('{');
    if is_inert { source.to_owned() } else { format!("{{{{ {} | raw }}}}", quoted(source)) }
}

/// A part of a command's template for one of a step's `args`, with what lies outside its `{{ }}` quoted.
pub fn as_word(template: &str) -> String {
    let (mut word, mut rest) = (String::new(), template);
    while let Some((start, end)) =
        rest.find("{{").and_then(|start| Some((start, start + rest[start..].find("}}")? + 2)))
    {
        word += &if start > 0 { text::quote(&rest[..start]) } else { String::new() };
        word += &rest[start..end];
        rest = &rest[end..];
    }
    if !rest.is_empty() || word.is_empty() {
        word += &text::quote(rest);
    }
    word
}
