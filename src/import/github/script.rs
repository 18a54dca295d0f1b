//! Puts the values of `${{ }}` into a script, so that no value from outside the workflow becomes shell.

use crate::expr::{Quoting, Within};
use crate::import::output::{LONGEST_SCRIPT, Step, verbatim};
use crate::import::value::Value;
use crate::repo::paths;

/// Sets `run`. What the workflow itself spells out is put in as text, and the rest is read from variables.
pub fn set_run(step: &mut Step, parts: &[Value]) {
    let is_shell =
        step.shell.first().is_none_or(|program| ["bash", "sh", "zsh"].contains(&paths::name(program)));
    let (mut script, mut quoting, mut count) = (String::new(), Quoting::default(), 0);
    for part in parts {
        if script.len() > LONGEST_SCRIPT {
            step.left_to_ci = Some("its script is over the limit of 128 KiB".to_owned());
            return;
        }
        if let Some(text) = part.known_text() {
            quoting.read(&text);
            script += &text;
            continue;
        }
        count += 1;
        let name = format!("CI_VALUE_{count}");
        match part.template() {
            Ok(template) => drop(step.env.insert(name.clone(), template)),
            Err(unknown) => step.left_to_ci = Some(unknown.to_string()),
        }
        let is_word = matches!(part, Value::Text { is_word: true, .. });
        let reference = match quoting.within() {
            Some(Within::Single) if is_shell => format!(r#"'"${{{name}}}"'"#),
            None | Some(Within::Substitution) if is_shell && is_word => format!(r#""${{{name}}}""#),
            None | Some(Within::Substitution | Within::Double | Within::Comment) if is_shell => {
                format!("${{{name}}}")
            }
            _ => {
                step.left_to_ci
                    .get_or_insert("it puts a value where gate cannot keep it from becoming code".to_owned());
                name
            }
        };
        quoting.read(&reference);
        script += &reference;
    }
    step.run = Some(verbatim(script.trim_end())).filter(|script| !script.is_empty());
}
