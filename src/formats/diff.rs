//! A formatter's diff: each hunk is a finding at its first changed line.

use super::captures::number;
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Finding, Level};
use crate::text::re;

pub const FORMAT: Format =
    Format::new("diff", "a formatter's diff, as from `gofmt -d` or `cargo fmt --check`", read)
        .sign(r"^Diff in .*[: ][0-9]+:$|^--- .*\.(go|sh|bash)\.orig")
        .exits(&[1]);

fn read(source: &Source) -> Reading {
    let mut findings: Vec<Finding> = Vec::new();
    let mut file = String::new();
    // The line that the hunk has reached, until its first change.
    let mut reached: Option<u32> = None;
    let mut old_name: Option<String> = None;
    source.each_line(|line| {
        let above = old_name.take();
        if let Some(head) = re!(r"^Diff in (.+?)(?::| at line )([0-9]+):$").captures(line) {
            (file, reached) = (source.file(&head[1]), number(&head, 2));
        } else if let Some(head) = re!(r"^@@ -([0-9]+)").captures(line) {
            reached = number(&head, 1);
        } else if let Some(row) = reached {
            // rustfmt resets its colour with a sequence that leaves these two letters behind.
            let changed = line.trim_start_matches("(B").starts_with(['-', '+']);
            reached = (!changed).then(|| row.saturating_add(1));
            if changed {
                findings.push(
                    Finding::new(Level::Error, "the code is not formatted").rule(Some("format")).at(
                        &file,
                        Some(row.max(1)),
                        None,
                    ),
                );
            }
        } else if let Some(head) = re!(r#"^(---|\+\+\+) "?([^\t]+?)"?(?:\t.*)?$"#).captures(line) {
            match (&head[1], above) {
                ("---", _) => old_name = Some(head[2].to_owned()),
                (_, Some(old)) => file = named(source, &old, &head[2]),
                _ => {}
            }
        }
    })?;
    Parsed::of(findings)
}

/// The file that a diff's two headers stand for. Tools mark them as `b/NAME`, `NAME:after` or `NAME.orig`.
fn named(source: &Source, old: &str, new: &str) -> String {
    let bare = |header: &str| {
        re!(r"^[ab]/|(:before|:after|:cell [0-9]+|\.orig| \(\w+\))$").replace_all(header, "").into_owned()
    };
    let names = [new.to_owned(), bare(new), bare(old)];
    names.iter().find_map(|name| source.locator.find(name)).unwrap_or_else(|| source.file(&names[1]))
}
