//! Puts serde's errors into the user's words, with what to write.

use super::Loader;
use crate::pipeline::{Diagnostic, Tool, habits, tree};
use crate::text::{self, re};

fn in_plain_words(said: &str) -> String {
    let said = re!(r"expected (struct \w+|a map)").replace(said, "expected a table");
    let said = re!(r"expected (u8|u16|u32|i32|usize)").replace(&said, "expected a whole number");
    said.replace("field `", "key `")
        .replace("a sequence", "a list")
        .replace("type: sequence", "type: list")
        .replace("type: map", "type: table")
        .replace("f64", "a number")
}

impl Loader<'_> {
    pub(super) fn misread(&self, error: &toml::de::Error) -> Diagnostic {
        let path = error.span().and_then(|place| tree::path_to(&self.merged, &place));
        let example = path.and_then(|path| habits::example_for(&path));
        let said = error.message();
        let Some(unknown) = re!(r"(?s)^unknown (field|variant) `(.*?)`, (.*)$").captures(said) else {
            let help = match example {
                _ if said.starts_with("missing") => None,
                None if said.ends_with("a boolean") => {
                    Some("write `true` or `false`, without quotes".to_owned())
                }
                example => example,
            };
            return self.fault(in_plain_words(said), error.span()).help(help);
        };
        let name = &unknown[2];
        let mut known: Vec<String> =
            re!("`([^`]+)`").captures_iter(&unknown[3]).map(|name| name[1].to_owned()).collect();
        if &unknown[1] == "variant" {
            return self
                .fault(format!("unknown value `{name}`"), error.span())
                .help(text::suggest(name, known));
        }
        let unknown_key = self.fault(format!("unknown key `{name}`"), error.span());
        if let Some(help) = habits::foreign_key(name).or(example) {
            return unknown_key.help(help);
        }
        if known.iter().any(|key| key == "jobs") && text::did_you_mean(name, &known).is_none() {
            return unknown_key
                .help(format!("for a job or a step, write `[jobs.{name}]` or `[steps.{name}]`"));
        }
        let is_in_step = known.iter().any(|key| key == "as_tool") && known.iter().any(|key| key == "run");
        if is_in_step {
            if Tool::keys().contains(&name) {
                let help = "write it under `[tools.NAME]`".to_owned();
                return self.fault(format!("`{name}` is a key of a tool"), error.span()).help(help);
            }
            known.extend(Tool::keys().iter().map(|key| (*key).to_owned()));
        }
        unknown_key.help(text::suggest(name, known))
    }
}
