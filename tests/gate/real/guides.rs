//! Each guide's opening example, as a reader would type it.

use std::fs;
use std::path::Path;

use regex::Regex;

use super::{Trial, project, tools};
use crate::support::Repo;

const LIBRARY: &str = "
--- README.md
# Shop
--- .gitignore
__pycache__
--- pyproject.toml
[tool.pytest.ini_options]
pythonpath = ['.']
--- shop.py
def total(prices):
    return sum(prices)
--- tests/test_shop.py
from shop import total


def test_total():
    assert total([1, 2]) == 3
";

const APP: &str = r#"
--- README.md
Set DATABASE_URL.
--- requirements.txt
flask
--- app.py
import os
import subprocess

from flask import Flask

app = Flask(__name__)


def page(text):
    return f"<!doctype html><html lang='en'><title>Shop</title><main><h1>{text}</h1></main></html>"


@app.get("/")
def home():
    return page("Shop")


@app.get("/products")
def products():
    query = ["psql", os.environ["DATABASE_URL"], "-Atc", "select name from products"]
    return page(subprocess.check_output(query, text=True))
--- tests/test_app.py
from app import app


def test_home():
    assert app.test_client().get("/").status_code == 200
--- scripts/seed.py
import os
import subprocess

subprocess.check_call(["psql", os.environ["DATABASE_URL"], "-c", "create table products as select 'Tea' as name"])
"#;

/// Saves each file that the text above the first heading names, and runs each line of its `sh` blocks.
fn follow(repo: &Repo, guide: &Path) {
    let page = fs::read_to_string(guide).unwrap();
    let opening = page.split("\n## ").next().unwrap();
    for found in
        Regex::new(r"(?s)`([^`\n]+)`:\n\n```(?:toml|markdown)\n(.*?)```").unwrap().captures_iter(opening)
    {
        repo.write(&found[1], &found[2]);
    }
    let blocks: Vec<_> = Regex::new(r"(?s)```sh\n(.*?)```").unwrap().captures_iter(opening).collect();
    assert!(!blocks.is_empty(), "{} starts with no example", guide.display());
    for line in blocks.iter().flat_map(|block| block[1].lines()) {
        // A reader answers its question.
        let line = line.replace("gate setup", "gate setup --yes");
        let output =
            repo.sh(&format!("gate() {{ \"$GATE\" \"$@\"; }}; set +e; {{ {line}\n}} 2>&1; echo \"exit $?\""));
        let expected = if line.contains("BLOCKED") { "exit 3" } else { "exit 0" };
        assert!(output.trim_end().ends_with(expected), "{}: {line}\n{output}", guide.display());
    }
}

/// With a virtual environment that has the installed test tools, so that `gate setup` needs no registry.
fn installed(files: &str) -> Repo {
    let repo = project(files);
    repo.sh(&format!(
        "python3 -m venv --without-pip .venv; echo .venv >>.git/info/exclude
        echo '{}'/python/lib/*/site-packages >$(echo .venv/lib/*/site-packages)/tools.pth",
        tools()
    ));
    repo
}

fn guides() -> impl Iterator<Item = std::path::PathBuf> {
    glob::glob(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/guides/*.md")).unwrap().flatten()
}

fn is_about_an_app(guide: &Path) -> bool {
    guide.ends_with("release-an-app.md")
}

#[test]
#[ignore = "needs real tools"]
fn the_guides_work_on_a_library() {
    let guides: Vec<_> = guides().filter(|guide| !is_about_an_app(guide)).collect();
    assert!(guides.len() > 10);
    let path = format!("{}:{}/sqlfluff/bin", std::env::var("PATH").unwrap(), tools());
    for guide in guides {
        let repo = installed(LIBRARY).env("PATH", &path);
        repo.write("tests/test_shop.py", repo.read("tests/test_shop.py") + "    assert total([]) == 0\n");
        follow(&repo, &guide);
    }
}

#[test]
#[ignore = "needs real tools"]
fn the_guide_to_an_app_works_on_flask_and_postgres() {
    let path = format!("{}/servers/postgres/bin:{}", tools(), std::env::var("PATH").unwrap());
    let repo = installed(&format!("{LIBRARY}{APP}")).env("PATH", path).with_node_modules();
    follow(&repo, &guides().find(|guide| is_about_an_app(guide)).unwrap());
    assert_eq!(repo.run("release --only visual").status("screenshots"), "passed");
}
