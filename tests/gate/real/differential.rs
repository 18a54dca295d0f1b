//! After random edits, the default run never passes where a whole run without the cache fails.
//!
//! `GATE_ROUNDS` sets the number of rounds for each stack, and `GATE_SEED` their seed.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::project;
use crate::support::Repo;

/// A file, a harmless line to add to it in which `N` is the round, and a command that breaks something through it.
type Slot = (&'static str, &'static str, &'static str);

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |value| value.parse().unwrap())
}

fn differ(repo: &Repo, slots: &[Slot]) {
    let seed = RngSeed::Fixed(setting("GATE_SEED", 1));
    let mut chance =
        TestRunner::new(Config { rng_seed: seed, failure_persistence: None, ..Config::default() });
    let mut below = |limit: usize| (0..limit).new_tree(&mut chance).unwrap().current();
    let exit = |command: &str| {
        repo.sh(&format!("{command} --rerun_count=0 >../said 2>&1 && echo 0 || echo $?")) == "0\n"
    };
    let defaults =
        || ["1", "0"].map(|on| exit(&format!("GATE_OBSERVE={on} GATE_CACHE_DIR=../cache-{on} $GATE run")));
    assert_eq!(defaults(), [true; 2], "{}", repo.read("../said"));

    let (mut log, mut failing) = (Vec::new(), 0);
    for round in 0..setting("GATE_ROUNDS", 2) {
        for _ in 0..[0, 1, 2, 4, 12][below(5)] {
            let (file, line, _) = slots[below(slots.len())];
            if !line.is_empty() {
                log.push(format!("echo '{}' >>{file}", line.replace('N', &round.to_string())));
                repo.sh(&log[log.len() - 1]);
            }
        }
        let broken = (below(3) > 0).then(|| slots[below(slots.len())]);
        let before = broken.and_then(|(file, ..)| std::fs::read(repo.root.join(file)).ok());
        if let Some((file, _, command)) = broken {
            log.push(format!("{command} {file}"));
            repo.sh(&log[log.len() - 1]);
        }
        let passes = defaults();
        // Where both fail there is nothing to hide, unless they fail for no reason.
        let is_sound = passes != [false; 2] && exit("$GATE run --scope full --no-cache");
        assert_eq!(
            passes,
            [is_sound; 2],
            "observed and not, after:\n{}\n{}",
            log.join("\n"),
            repo.read("../said")
        );
        assert!(is_sound || broken.is_some(), "after:\n{}\n{}", log.join("\n"), repo.read("../said"));
        failing += usize::from(!is_sound);

        if let Some((file, ..)) = broken {
            log.push(format!("# {file} is put back"));
            match before {
                Some(content) => _ = repo.write(file, content),
                None => std::fs::remove_file(repo.root.join(file)).unwrap(),
            }
        }
        if below(2) == 0 {
            repo.commit().sh("git branch -f main");
        }
    }
    println!("{} edits; {failing} rounds failed as they should", log.len());
}

const TO_TWO: &str = "sed -i s/1/22/";

#[test]
#[ignore = "needs Node and jest"]
fn a_node_workspace() {
    let repo = project(
        r#"
--- .gitignore
node_modules
dist
.env
--- package.json
{"private": true, "workspaces": ["p/*"]}
--- README.md
--- shared/n.js
module.exports = 1;
--- shared/n.txt
1
--- p/a/package.json
{"name": "a", "scripts": {"test": "node --test", "build": "mkdir -p dist && node --check index.js && cp index.js dist"}}
--- p/a/index.js
module.exports = require('../../shared/n');
--- p/a/extra.js
module.exports = 1;
--- p/a/letter.md
1
--- p/a/a.test.js
const fs = require('fs'), number = (file) => parseInt(fs.readFileSync(file, 'utf8'));
const all = [require('./index'), require('installed'), require('linked'), number('letter.md'), number('../../shared/n.txt')];
require('node:test')('ones', () => require('assert').ok(all.every((n) => n === 1) && !fs.existsSync('.env')));
--- p/b/package.json
{"name": "b", "scripts": {"test": "jest"}}
--- p/b/jest.config.js
module.exports = { transform: {}, setupFiles: ['./boot.js'], globals: { SET: 1 } };
--- p/b/boot.js
global.BOOTED = require('./booted');
--- p/b/booted.js
module.exports = 1;
--- p/b/tool.js
module.exports = 1;
--- p/b/cli.js
process.stdout.write(String(require('./tool')));
--- p/b/weak.test.js
test('loads', () => expect([require('./tool'), require('./booted')]).toBeDefined());
--- p/b/ones.test.js
test('ones', () => expect([SET, BOOTED, require('../a/extra')]).toEqual([1, 1, 1]));
--- p/b/cli.test.js
test('prints', () => expect(String(require('child_process').execSync('node cli'))).toBe('1'));
--- node_modules/installed/index.js
module.exports = 1;
--- ../linked/index.js
module.exports = 1;"#,
    );
    repo.sh("ln -s ../../linked node_modules/linked");
    let code = [
        "shared/n.js",
        "p/a/extra.js",
        "p/b/jest.config.js",
        "p/b/booted.js",
        "p/b/tool.js",
        "node_modules/installed/index.js",
        "../linked/index.js",
    ];
    let others = [
        ("README.md", "N", "echo >>"),
        ("shared/n.txt", "N", TO_TWO),
        ("p/a/letter.md", "N", TO_TWO),
        ("p/a/index.js", "// N", "rm"),
        ("p/a/.env", "", "touch"),
        ("p/b/new.test.js", "", "echo 'throw 1' >"),
    ];
    differ(&repo, &[&code.map(|file| (file, "// N", TO_TWO))[..], &others].concat());
}

#[test]
#[ignore = "needs pytest and ruff"]
fn a_python_project() {
    let repo = project(
        r#"
--- .gitignore
.venv
.env
--- README.md
--- rates.txt
1
--- api/pyproject.toml
[tool.ruff]
line-length = 120
lint.select = ["E", "F"]
[tool.pytest.ini_options]
pythonpath = [".", "../lib"]
--- api/shop/__init__.py
ONE = 1
--- api/shop/letter.md
1
--- api/test_shop.py
import os

import installed
import linked
import shop
import sibling


def test_ones():
    data = [int(open(file).readline()) for file in ("shop/letter.md", "../rates.txt")]
    assert {shop.ONE, sibling.ONE, installed.ONE, linked.ONE, *data} == {1} and not os.path.exists(".env")
--- lib/pyproject.toml
--- lib/sibling.py
ONE = 1
--- api/.venv/installed.py
ONE = 1
--- ../linked/linked.py
ONE = 1"#,
    );
    let path = format!("{}/api/.venv:{}", repo.root.display(), repo.outside("linked").display());
    let numbers = [
        "rates.txt",
        "api/shop/__init__.py",
        "api/shop/letter.md",
        "lib/sibling.py",
        "api/.venv/installed.py",
        "../linked/linked.py",
    ];
    let others = [
        ("README.md", "N", "echo >>"),
        ("api/pyproject.toml", "# N", "sed -i s/120/20/"),
        ("api/.env", "", "touch"),
        ("api/conftest.py", "", "echo 'raise OSError' >"),
        ("api/linked.py", "", "echo 'ONE = 2' >"),
    ];
    differ(
        &repo.env("PYTHONPATH", path),
        &[&numbers.map(|file| (file, "# N", TO_TWO))[..], &others].concat(),
    );
}

#[test]
#[ignore = "needs Go"]
fn a_go_module() {
    let repo = project(
        r#"
--- .gitignore
.env
--- README.md
--- go.mod
module x

go 1.21

require linked v0.0.0

replace linked => ../linked
--- one/one.go
package one

const One = 1
--- one/one_test.go
package one

import "testing"

func TestNothing(t *testing.T) {}
--- use/letter.md
1
--- use/n.sh
head -n1 ../n.txt; test ! -e ../.env
--- n.txt
1
--- use/use_test.go
package use

import (
	_ "embed"
	"linked"
	"os/exec"
	"testing"
	"x/one"
)

//go:embed letter.md
var letter string

func TestOnes(t *testing.T) {
	out, err := exec.Command("sh", "n.sh").Output()
	if one.One != 1 || linked.One != 1 || letter[0] != '1' || string(out) != "1\n" || err != nil {
		t.Fatal("not one")
	}
}
--- ../linked/go.mod
module linked
--- ../linked/linked.go
package linked

const One = 1"#,
    );
    let slots = [
        ("README.md", "N", "echo >>"),
        ("one/one.go", "\n// N", TO_TWO),
        ("../linked/linked.go", "// N", TO_TWO),
        ("use/letter.md", "N", TO_TWO),
        ("n.txt", "N", TO_TWO),
        ("use/n.sh", "# N", "sed -i s/head/true/"),
        ("go.mod", "// N", "sed -i s/^replace.*//"),
        (".env", "", "touch"),
        ("one/new.go", "", "printf 'package one\\n\\nconst One = 2\\n' >"),
    ];
    differ(&repo, &slots);
}

#[test]
#[ignore = "needs Cargo, Clippy and rustfmt"]
fn a_cargo_workspace() {
    let repo = project(
        r#"
--- .gitignore
target
Cargo.lock
.env
--- README.md
--- Cargo.toml
[workspace]
members = ["a", "b"]
resolver = "2"
--- n.txt
1
--- a/Cargo.toml
[package]
name = "a"
edition = "2021"
[lib]
doctest = false
test = false
--- a/src/lib.rs
pub const ONE: u8 = 1;
--- a/letter.md
1
--- b/Cargo.toml
[package]
name = "b"
edition = "2021"
[lib]
doctest = false
[dependencies]
a.path = "../a"
linked.path = "../../linked"
--- b/src/lib.rs
#[test]
fn ones() {
    let data = std::fs::read("../n.txt").unwrap();
    let letter = include_bytes!("../../a/letter.md");
    assert_eq!([a::ONE, linked::ONE], [1, 1]);
    assert_eq!([data[0], letter[0]], *b"11");
    assert!(!std::path::Path::new(".env").exists());
}
--- ../linked/Cargo.toml
[package]
name = "linked"
edition = "2021"
--- ../linked/src/lib.rs
pub const ONE: u8 = 1;"#,
    );
    let slots = [
        ("README.md", "N", "echo >>"),
        ("a/src/lib.rs", "// N", TO_TWO),
        ("../linked/src/lib.rs", "// N", TO_TWO),
        ("a/letter.md", "N", TO_TWO),
        ("n.txt", "N", TO_TWO),
        ("b/Cargo.toml", "# N", "sed -i s/^a.path.*//"),
        ("b/.env", "", "touch"),
        ("a/build.rs", "", "printf 'fn main() {\\n    panic!()\\n}\\n' >"),
    ];
    differ(&repo, &slots);
}
