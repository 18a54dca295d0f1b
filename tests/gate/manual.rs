//! The manual's links lead somewhere, its pipelines load, and its generated pages are current.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::Repo;

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = glob::glob(root.join("docs/**/*.md").to_str().unwrap()).unwrap().flatten();
    let read = |path: PathBuf| (path.clone(), fs::read_to_string(path).unwrap());
    [root.join("README.md"), root.join("CHANGELOG.md")].into_iter().chain(docs).map(read).collect()
}

fn anchors(page: &str) -> Vec<String> {
    let anchor = |heading: &str| {
        let kept = |letter: &char| letter.is_alphanumeric() || " -_".contains(*letter);
        heading.to_lowercase().chars().filter(kept).collect::<String>().trim().replace(' ', "-")
    };
    page.lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^):#\s]*)(?:#([^)]+))?\)").unwrap();
    let mut broken = Vec::new();
    for (path, page) in pages() {
        for found in link.captures_iter(&page) {
            let target = if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            let has = |anchor: regex::Match| {
                anchors(&fs::read_to_string(&target).unwrap()).contains(&anchor.as_str().into())
            };
            if !target.exists() || !found.get(2).is_none_or(has) {
                broken.push(format!("{}: {}", path.display(), &found[0]));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn every_pipeline_in_it_is_valid() {
    let block = Regex::new(r"(?s)```toml\n(.*?)```").unwrap();
    let (repo, mut names) = (Repo::new(), Vec::new());
    for (path, page) in pages() {
        for (index, found) in block.captures_iter(&page).enumerate() {
            let example: toml::Table =
                found[1].parse().unwrap_or_else(|error| panic!("{}: {error}", path.display()));
            // A pack's cases are no pipeline.
            if example.contains_key("cases") {
                continue;
            }
            let page = path.file_stem().unwrap().to_str().unwrap();
            let base = match page {
                _ if example.contains_key("extends") => "",
                "app" | "policy" => "extends = ['gate:release']\n",
                "integrity" => "extends = ['gate:integrity']\n",
                "what-runs" | "importing" | "sandbox" | "add-a-tool" => "extends = ['gate:stack']\n",
                _ => "",
            };
            let own = if example.contains_key("formats") { "[steps.own]\nrun = 'true'\n" } else { "" };
            names.push(format!("{page}-{index}-{}.toml", names.len()));
            repo.write(names.last().unwrap(), format!("{base}{}{own}", &found[1]));
        }
    }
    assert!(names.len() > 20);
    repo.sh(&format!("$GATE validate {}", names.join(" ")));
}

#[test]
fn the_generated_pages_are_up_to_date() {
    for name in ["checks", "keys", "commands"] {
        let path = format!("docs/reference/{name}.md");
        let page = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(&path)).unwrap();
        assert!(
            page == Repo::plain().gate(&format!("list --{name}")).stdout,
            "run `gate list --{name} > {path}`"
        );
    }
}

#[test]
fn the_readme_links_to_every_page() {
    let pages = pages();
    let is_linked = |path: &Path| {
        let relative = path.strip_prefix(env!("CARGO_MANIFEST_DIR")).unwrap();
        pages[0].1.contains(&format!("({}", relative.display()))
    };
    let missing: Vec<_> = pages[1..].iter().map(|(path, _)| path).filter(|path| !is_linked(path)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}
