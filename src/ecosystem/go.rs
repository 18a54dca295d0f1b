//! `go.mod`, and the build constraints of Go files.

use std::io::{BufRead, BufReader};
use std::path::Path;

use super::{Manifest, Site, Unreadable};
use crate::text::re;

const SYSTEMS: &str = "aix android darwin dragonfly freebsd hurd illumos ios js linux nacl netbsd openbsd plan9 solaris wasip1 windows zos";
const PROCESSORS: &str =
    "386 amd64 arm arm64 loong64 mips mips64 mips64le mipsle ppc64 ppc64le riscv64 s390x wasm";

pub(super) fn read(site: &Site) -> Result<Manifest, Unreadable> {
    let files = site.files;
    let mut manifest = Manifest::default();
    for line in files.text("go.mod")?.unwrap_or_default().lines() {
        let code = line.split("//").next().unwrap_or_default();
        match code.split_whitespace().map(|word| word.trim_matches('"')).collect::<Vec<_>>()[..] {
            ["module", name] => manifest.name = Some(name.to_owned()),
            ["require", name, _] | [name, _] if name.contains(['.', '/']) => {
                manifest.packages.push(name.to_owned())
            }
            ["require", name, _] => manifest.packages.push(name.to_owned()),
            _ => {}
        }
    }
    // A workspace's modules import each other without saying so in go.mod.
    let reads_imports = !site.is_alone && files.above_with(&["go.work"]).is_some();
    for file in files.listed().filter(|file| file.ends_with(".go") && reads_imports) {
        let source = files.text(file)?.unwrap_or_default();
        let imports = re!(r#"(?m)^\s*(?:import\s+)?(?:[\w.]+\s+)?"([\w.~/-]+)""#).captures_iter(&source);
        manifest.packages.extend(imports.map(|found| found[1].to_owned()));
    }
    manifest.packages.sort();
    manifest.packages.dedup();
    Ok(manifest)
}

pub fn is_platform(tag: &str) -> bool {
    tag == "unix" || SYSTEMS.split(' ').chain(PROCESSORS.split(' ')).any(|known| known == tag)
}

fn is_set(tag: &str, given: &[String]) -> bool {
    let system = if cfg!(target_os = "macos") { "darwin" } else { std::env::consts::OS };
    let processor = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    [system, processor, "unix", "gc", "cgo"].contains(&tag)
        || tag.starts_with("go1.")
        || given.iter().any(|own| own == tag)
}

/// The tags that a file's constraint names, if a build on this machine with the `given` tags leaves the file out.
pub fn unmet_tags(file: &Path, given: &[String]) -> Vec<String> {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let endings = stem.trim_end_matches("_test").split('_').skip(1).collect::<Vec<_>>();
    let mut named = endings.into_iter().rev().take(2).take_while(|tag| *tag != "unix" && is_platform(tag));
    if let Some(other) = named.find(|tag| !is_set(tag, given)) {
        return vec![other.to_owned()];
    }
    let lines = std::fs::File::open(file)
        .into_iter()
        .flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
    let mut head = lines.take_while(|line| !line.starts_with("package "));
    let Some(constraint) = head.find_map(|line| Some(line.split_once("//go:build ")?.1.to_owned())) else {
        return Vec::new();
    };
    // It is a boolean expression, which the expression language evaluates once each tag is a value.
    let tags = re!(r"[A-Za-z0-9_.]+");
    let source = tags.replace_all(&constraint, |tag: &regex::Captures| is_set(&tag[0], given).to_string());
    let source = source.replace("&&", " and ").replace("||", " or ").replace('!', " not ");
    let environment = minijinja::Environment::empty();
    match environment.compile_expression(&source).and_then(|expression| expression.eval(())) {
        Ok(holds) if !holds.is_true() => {
            tags.find_iter(&constraint).map(|tag| tag.as_str().to_owned()).collect()
        }
        _ => Vec::new(),
    }
}
