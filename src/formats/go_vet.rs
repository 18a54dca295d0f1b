//! `go vet`, `go build` and the tools that print like them.

use super::captures::{group, number};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Category, Finding, Level};
use crate::text::re;

pub const VET: Format =
    Format::new("go-vet", "`go vet`, staticcheck and golangci-lint", |source| read(source, Category::Lint))
        .sign(r"^(vet: )?\S.*\.go:[0-9]+:[0-9]+: ");
pub const BUILD: Format = Format::new("go-build", "`go build`, and the syntax errors of `gofmt`", |source| {
    read(source, Category::Build)
});

fn read(source: &Source, usual: Category) -> Reading {
    let mut findings = Vec::new();
    source.each_own_line(|line| {
        let Some(found) = re!(r"^(vet: )?([^\s+@-].*?\.go):([0-9]+)(?::([0-9]+))?: (.+)$").captures(line)
        else {
            return;
        };
        // golangci-lint heads a compiler's errors with the package's name.
        if found[5].starts_with(": # ") {
            return;
        }
        let linter = re!(r"^(.+) \(([a-z][a-z0-9_]+|[A-Z]+[0-9]{4})\)$")
            .captures(&found[5])
            .filter(|_| usual == Category::Lint);
        let (message, rule) =
            linter.as_ref().map_or((&found[5], ""), |parts| (group(parts, 1), group(parts, 2)));
        let uncompilable =
            re!(r"^(undefined: |syntax error|expected |cannot use |no required module|package .* is not in)");
        let category = if !group(&found, 1).is_empty()
            || matches!(rule, "typecheck" | "compile")
            || uncompilable.is_match(message)
        {
            Category::Build
        } else {
            usual
        };
        let finding = Finding::new(Level::Error, message).rule(Some(rule)).category(category);
        findings.push(finding.at(&source.file(&found[2]), number(&found, 3), number(&found, 4)));
    })?;
    Parsed::of(findings)
}
