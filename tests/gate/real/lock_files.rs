//! Each package manager's own verdict on its lock file. The packages are folders of the repository.

use super::{Trial, project};
use crate::declared::workflow;

const NODE: &str = r#"
--- .gitignore
node_modules
--- package.json
{ "name": "a", "version": "1.0.0", "dependencies": { "one": "file:one" } }
--- one/package.json
{ "name": "one", "version": "1.0.0" }
--- two/package.json
{ "name": "two", "version": "1.0.0" }"#;
const NODE_EDIT: [&str; 3] =
    ["package.json", r#""one": "file:one""#, r#""one": "file:one", "two": "file:two""#];

/// Yarn 1 hands over to the release that the project keeps.
const YARN_4: &str = r#"cp "$TOOLS/yarn4/node_modules/@yarnpkg/cli-dist/bin/yarn.js" yarn.cjs
printf 'yarnPath: yarn.cjs\nnodeLinker: node-modules\n' >.yarnrc.yml; echo .yarn >>.gitignore
yarn install --no-immutable"#;

const PYTHON: &str = "
--- pyproject.toml
[project]
name = 'a'
version = '1'
requires-python = '>=3.9'
dependencies = []";
const PYTHON_EDIT: [&str; 3] = ["pyproject.toml", "3.9", "3.10"];

const RUST: &str = "
--- Cargo.toml
package = { name = 'a', version = '1.0.0', edition = '2021' }
--- src/lib.rs";
const RUST_EDIT: [&str; 3] = ["Cargo.toml", "1.0.0", "2.0.0"];

#[test]
#[ignore = "needs real tools"]
fn a_manifest_that_its_lock_file_does_not_match_fails() {
    for (files, [manifest, from, to], lock, install) in [
        (NODE, NODE_EDIT, "npm install --package-lock-only --no-audit", "npm ci"),
        (NODE, NODE_EDIT, "pnpm install --lockfile-only", "pnpm install --frozen-lockfile"),
        (NODE, NODE_EDIT, "yarn install", "yarn install --frozen-lockfile"),
        (NODE, NODE_EDIT, YARN_4, "yarn install --immutable"),
        (NODE, NODE_EDIT, "bun install --lockfile-only", "bun install --frozen-lockfile"),
        (PYTHON, PYTHON_EDIT, "uv lock", "uv sync --locked"),
        (PYTHON, PYTHON_EDIT, "poetry lock", "poetry install"),
        (RUST, RUST_EDIT, "cargo generate-lockfile", "cargo fetch --locked"),
    ] {
        let repo = project(&[files, &workflow(&[install, "yamllint -d relaxed .github"])].concat())
            .env("TOOLS", super::tools());
        repo.sh(lock);
        repo.commit().sh("git branch -f main");
        let run = repo.trial("check --scope full --only lock-file");
        assert_eq!(run.status("lock-file"), "passed", "{install}: {}", run.step("lock-file"));
        let found = repo.edit(manifest, from, to).trial("check --only lock-file").findings();
        has!(format!("{install}: {found:?}"), "stale-lock-file");
    }
}
