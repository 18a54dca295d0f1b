//! Writes lists of words as a command's template, in which the repository's own text stays text.

use crate::expr;
use crate::shell::Word;
use crate::text;

#[derive(Default, PartialEq)]
pub struct Line(Vec<String>);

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

/// One word of a tool's file, with what lies outside its `{{ }}` quoted.
fn as_word(template: &str) -> String {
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

impl Line {
    pub fn raw(&mut self, template: &str) -> &mut Self {
        self.0.extend((!template.is_empty()).then(|| template.to_owned()));
        self
    }

    pub fn templates(&mut self, words: &[String]) -> &mut Self {
        self.0.extend(words.iter().map(|word| as_word(word)));
        self
    }

    pub fn literals(&mut self, words: &[String]) -> &mut Self {
        self.0.extend(words.iter().map(|word| as_shell(&text::quote(word))));
        self
    }

    pub fn words(&mut self, words: &[Word]) -> &mut Self {
        self.0.extend(words.iter().map(|word| as_shell(&word.source)));
        self
    }

    pub fn then(&mut self, rest: Self) -> &mut Self {
        self.0.extend(rest.0);
        self
    }

    /// Takes a file away afterwards, if the command makes it and git would show it.
    pub fn removing(&mut self, file: &str) {
        let name = file
            .strip_prefix("{{")
            .and_then(|inner| inner.strip_suffix("}}"))
            .map_or_else(|| quoted(file), str::to_owned);
        let trap = format!("made={{{{ {name} }}}}; trap 'rm -f \"$made\"' EXIT;");
        self.0.push(format!("{{% if not exists({name}) and not ignored({name}) %}}{trap}{{% endif %}}"));
    }

    pub fn for_each_nested(&mut self, words: &[String]) {
        if !words.is_empty() {
            let mut each = Self::default();
            self.0.push(format!(
                "{{% for folder in nested %}}{} {{% endfor %}}",
                each.templates(words).0.join(" ")
            ));
        }
    }

    pub fn excusing(&mut self, codes: &[i32]) {
        let codes: Vec<String> = codes.iter().map(i32::to_string).collect();
        self.0.push(format!("|| {{ code=$?; case $code in {}) ;; *) exit $code;; esac; }}", codes.join("|")));
    }

    pub fn by_scope(whole: Self, part: Self) -> Self {
        if whole == part {
            return whole;
        }
        Self(vec![format!(
            "{{% if whole %}}{}{{% else %}}{}{{% endif %}}",
            whole.0.join(" "),
            part.0.join(" ")
        )])
    }

    /// The template. With items it runs for each, and one that fails does not stop the rest.
    pub fn for_each(&self, items: &[String]) -> String {
        let (command, list) = (self.0.join(" "), serde_json::json!(items));
        match items.len() {
            0 => command,
            1 => format!("{{% for item in {list} %}}{command}{{% endfor %}}"),
            _ => {
                format!("{{% for item in {list} %}}{command} || failed=$?; {{% endfor %}}exit ${{failed:-0}}")
            }
        }
    }
}
