//! svelte-check, for people or with `--output=machine`.

use super::captures::number;
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Category, Finding, Level};
use crate::text::re;

pub const FORMAT: Format = Format::new("svelte-check", "svelte-check's `human` and `machine` output", read)
    .sign(r"^svelte-check found [0-9]+ error|^[0-9]+ COMPLETED [0-9]+ FILES ")
    .exits(&[1]);

/// The compiler's own messages end in a link that is named after their code.
fn finding(level: &str, said: &str) -> Finding {
    let rule = re!(r"https://svelte\.dev/e/(\w+)").captures(said).map(|link| link[1].to_owned());
    let message =
        re!(r"\s*https://svelte\.dev/e/\w+| \((ts|js|svelte|css)\)$").replace_all(said.trim_end(), "");
    let level = Level::from_word(level);
    let category = if level == Level::Error { Category::Type } else { Category::Lint };
    Finding::new(level, message).rule(rule.as_deref()).category(category)
}

fn read(source: &Source) -> Reading {
    let mut findings = Vec::new();
    let mut place: Option<(String, Option<u32>, Option<u32>)> = None;
    source.each_line(|line| {
        let above = place.take();
        let unquoted = |quoted: &str| serde_json::from_str(quoted).unwrap_or_else(|_| quoted.to_owned());
        if let Some(found) =
            re!(r#"^[0-9]+ (ERROR|WARNING) (".+?") ([0-9]+):([0-9]+) (".*")$"#).captures(line)
        {
            let file = source.file(&unquoted(&found[2]));
            findings.push(finding(&found[1], &unquoted(&found[5])).at(
                &file,
                number(&found, 3),
                number(&found, 4),
            ));
        } else if let Some((file, row, column)) = above
            && let Some(said) = re!(r"^(Error|Warn): (.+)$").captures(line)
        {
            findings.push(finding(&said[1], &said[2]).at(&source.file(&file), row, column));
        } else if let Some(at) = re!(r"^(\S.*):([0-9]+):([0-9]+)$").captures(line) {
            place = Some((at[1].to_owned(), number(&at, 2), number(&at, 3)));
        }
    })?;
    Parsed::of(findings)
}
