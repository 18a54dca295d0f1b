//! The real auditors, on advisory data that lies in a folder or is served on loopback.

use serde_json::json;

use crate::real::tools;
use crate::release::Judged;
use crate::release::server::{self, Server, free_port};
use crate::support::{Repo, Run};

const ID: &str = "GHSA-aaaa-bbbb-cccc";

fn with_auditors() -> Repo {
    let path =
        format!("{0}/audit/conda/bin:{0}/audit/python/bin:{1}", tools(), std::env::var("PATH").unwrap());
    Repo::new().env("PATH", path)
}

fn node_project() -> Repo {
    let repo = with_auditors();
    let needs = json!({ "name": "shop", "dependencies": { "left": "1.0.0" } });
    let packages = json!({ "": needs, "node_modules/left": { "version": "1.0.0" } });
    repo.write("package.json", needs.to_string());
    repo.write(
        "package-lock.json",
        json!({ "name": "shop", "lockfileVersion": 3, "packages": packages }).to_string(),
    );
    repo.commit();
    repo
}

fn audit(repo: &Repo, tool: &str, settings: &str) -> Run {
    repo.write(
        ".gate/release.toml",
        format!("extends = ['gate:release']\ninputs.audit.default = ['{tool}']\n{settings}"),
    );
    repo.run("release --only security")
}

#[test]
#[ignore = "needs real tools"]
fn osv_scanner_reads_a_local_database() {
    let repo = node_project();
    let folder = repo.outside("db");
    let settings = format!(
        "tools.osv-scanner = {{ args = ['--offline'], env.OSV_SCANNER_LOCAL_DB_CACHE_DIRECTORY = '{}' }}",
        folder.display()
    );
    assert_eq!(audit(&repo, "osv-scanner", &settings).is("BLOCKED").status("osv-scanner"), "unverified");
    for (fixed, verdict) in [("1.2.0", "NO-SHIP"), ("0.9.0", "SHIP")] {
        let range = json!({ "type": "SEMVER", "events": [{ "introduced": "0" }, { "fixed": fixed }] });
        let advisory = json!({
            "id": ID, "modified": "2026-01-01T00:00:00Z", "summary": "It runs code",
            "severity": [{ "type": "CVSS_V3", "score": "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H" }],
            "affected": [{ "package": { "ecosystem": "npm", "name": "left" }, "ranges": [range] }],
        });
        repo.write("../db/osv-scanner/npm/a.json", advisory.to_string());
        repo.sh("cd ../db/osv-scanner/npm; python3 -m zipfile -c all.zip a.json");
        let run = audit(&repo, "osv-scanner", &settings).is(verdict);
        assert_eq!(
            run.messages().contains(&format!("left 1.0.0 has the vulnerability {ID} (critical)")),
            verdict != "SHIP"
        );
    }
}

#[test]
#[ignore = "needs real tools"]
fn npm_audit_asks_the_projects_registry() {
    let repo = node_project();
    let settings = |url: &str| {
        format!(
            "tools.npm-audit.args = ['--registry={url}', '--fetch-retries=0', '--noproxy=127.0.0.1', '--cache=../npm']"
        )
    };
    for (severity, verdict) in [("critical", "NO-SHIP"), ("high", "CONDITIONAL"), ("low", "SHIP")] {
        let advisory = json!({ "id": 1, "url": format!("https://example.com/{ID}"), "title": "It runs code", "severity": severity, "vulnerable_versions": "<1.2.0" });
        let registry = Server::new(move |request| match request.line.ends_with("/advisories/bulk") {
            true => server::json(200, &json!({ "left": [advisory] }).to_string()),
            false => server::json(
                200,
                r#"{"name": "left", "versions": {"1.0.0": {"name": "left", "version": "1.0.0"}}}"#,
            ),
        });
        has!(audit(&repo, "npm-audit", &settings(&registry.url)).is(verdict).messages(), ID, severity);
        repo.sh("rm -r ../npm");
    }
    let run = audit(&repo, "npm-audit", &settings(&format!("http://127.0.0.1:{}", free_port())));
    has!(run.is("BLOCKED").reasons(), "ECONNREFUSED");
}

fn python_project() -> Repo {
    let repo = with_auditors();
    repo.write("requirements.txt", "left==1.0\n").write("a.py", "").write(".gitignore", ".venv\n").commit();
    let site =
        repo.sh("python3 -m venv .venv; .venv/bin/python -c 'import site; print(site.getsitepackages()[0])'");
    for (name, rest) in
        [("left", "License-Expression: MIT\nRequires-Dist: right>=1"), ("right", "License: GPL-3.0-only")]
    {
        let metadata = format!("Metadata-Version: 2.4\nName: {name}\nVersion: 1.0\n{rest}\n");
        repo.write(&format!("{}/{name}-1.0.dist-info/METADATA", site.trim()), metadata);
    }
    repo
}

#[test]
#[ignore = "needs real tools"]
fn pip_audit_judges_the_projects_environment() {
    let repo = python_project();
    let range = json!({ "type": "ECOSYSTEM", "events": [{ "introduced": "0" }, { "fixed": "1.2" }] });
    let affected = json!({ "package": { "ecosystem": "PyPI", "name": "left" }, "ranges": [range] });
    let answer =
        json!({ "vulns": [{ "id": ID, "summary": "It runs code", "affected": [affected] }] }).to_string();
    let service = Server::new(move |request| {
        server::json(200, if request.body.contains("\"left\"") { &answer } else { "{}" })
    });
    let settings =
        |url: &str| format!("tools.pip-audit.args = ['--vulnerability-service=osv', '--osv-url={url}']");
    has!(audit(&repo, "pip-audit", &settings(&service.url)).is("NO-SHIP").messages(), "left 1.0", ID);
    audit(&repo, "pip-audit", &settings(&format!("http://127.0.0.1:{}", free_port()))).is("BLOCKED");
}

#[test]
#[ignore = "needs real tools"]
fn the_licences_of_python_and_rust_packages_are_read() {
    let run = python_project().run("release --only security --licenses=MIT").is("NO-SHIP");
    has!(run.messages(), "right 1.0 has the licence GPL-3.0-only");

    let repo = python_project();
    let classifiers = "\\nClassifier: License :: MIT License\\nClassifier: License :: BSD License";
    repo.sh(&format!("sed -i 's/GPL-3.0-only/MPL-2.0 AND MIT{classifiers}/' .venv/lib/*/*/right*/METADATA"));
    let check = || repo.run("release --only security --licenses=MIT");
    has!(check().is("NO-SHIP").messages(), "MPL-2.0 AND MIT");
    repo.write("requirements.txt", "left==1.0\nwindows; os_name == 'nt'\nAbsent_One\n");
    has!(check().is("BLOCKED").reasons(), "absent-one is not installed");

    let repo = Repo::new();
    let vendored = "[source.crates-io]\nreplace-with = 'here'\n[source.here]\ndirectory = '../crates'";
    repo.write("Cargo.toml", "[package]\nname = 'shop'\nedition = '2021'\n[dependencies]\nleft = '1'")
        .write("src/lib.rs", "")
        .write(".cargo/config.toml", vendored)
        .write(
            "../crates/left/Cargo.toml",
            "[package]\nname = 'left'\nversion = '1.0.0'\nlicense = 'MIT OR Apache-2.0'",
        )
        .write("../crates/left/src/lib.rs", "")
        .write("../crates/left/.cargo-checksum.json", r#"{"files": {}}"#)
        .sh("cargo generate-lockfile --offline");
    repo.run("release --only security --licenses=Apache-2.0").is("SHIP");
    has!(repo.run("release --only security --licenses=ISC").is("NO-SHIP").messages(), "left 1.0.0");
}
