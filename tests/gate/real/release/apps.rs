//! Apps that gate finds and starts by itself, and the builds of Next.js and Vite.

use super::super::{Trial, project, tools};
use super::is_quiet;
use crate::release::Judged;
use crate::support::Repo;

const FASTAPI: &str = "
--- shop/__init__.py
--- shop/web.py
from fastapi import FastAPI
from fastapi.responses import JSONResponse
app = FastAPI()

@app.get('/health')
def health() -> dict[str, int]:
    return JSONResponse({'up': 'yes'})";

const FLASK: &str = "
--- web.py
from flask import Flask
app = Flask(__name__)
app.get('/health')(lambda: {'up': 'yes'})";

const DJANGO: &str = "
--- manage.py
import os, sys
from django.core.management import execute_from_command_line
os.environ['DJANGO_SETTINGS_MODULE'] = 'web'
execute_from_command_line(sys.argv)
--- web.py
from django.http import JsonResponse
from django.urls import path
DEBUG, SECRET_KEY, ROOT_URLCONF = True, 'x', 'web'
urlpatterns = [path('health', lambda _: JsonResponse({'up': 'yes'}))]";

const EXPRESS: &str = r#"
--- package.json
{ "dependencies": { "express": "*" }, "scripts": { "start": "node web.js" } }
--- web.js
require("express")().get("/health", (_, response) => response.json({ up: "yes" })).listen(process.env.PORT, "127.0.0.1");"#;

const FASTIFY: &str = r#"
--- package.json
{ "dependencies": { "fastify": "*" } }
--- web.js
require("fastify")().get("/health", async () => ({ up: "yes" })).listen({ port: process.env.PORT });"#;

#[test]
#[ignore = "needs real tools"]
fn each_server_is_started_with_no_configuration() {
    for files in [FASTAPI, FLASK, DJANGO, EXPRESS, FASTIFY] {
        let repo = project(files).with_node_modules();
        // FastAPI serves its own spec.
        if files != FASTAPI {
            repo.write("INTERFACES.md", "GET /health returns { up: integer }");
        }
        repo.trial("release --only api").because("NO-SHIP", "api", &["body.up: expected type integer"]);
        is_quiet(&repo);
    }
}

#[test]
#[ignore = "needs real tools"]
fn playwright_runs_against_the_app_and_its_responses_meet_the_spec_that_it_serves() {
    let suite = r#"
--- package.json
{ "devDependencies": { "@playwright/test": "*" }, "scripts": { "test:e2e": "playwright test" } }
--- playwright.config.js
module.exports = { testDir: "e2e", use: { baseURL: process.env.BASE_URL } };
--- e2e/health.spec.js
const { test, expect } = require("@playwright/test");
test("health", async ({ request }) => expect(await (await request.get("/health")).json()).toEqual({ up: "yes" }));"#;
    let repo = project(&format!("{FASTAPI}{suite}")).with_node_modules();
    let run = repo.trial("release --only tests,contracts,served-spec");
    let run = run.because("NO-SHIP", "contracts", &["GET /health: body.up: expected type integer"]);
    assert_eq!(run.stage("tests")["tests"]["passed"], 1);
    is_quiet(&repo);
}

/// A project whose first page needs 300 KB of its own, and loads 500 KB more on demand.
fn built_by(files: &str) -> Repo {
    let path = format!("{}/node24/bin:{}", tools(), std::env::var("PATH").unwrap());
    let repo = project(files).env("PATH", path).env("NEXT_TELEMETRY_DISABLED", "1");
    for (name, kb) in [("first", 300), ("later", 500)] {
        repo.write(&format!("{name}.js"), format!("export default '{}';", name[..1].repeat(kb * 1024)));
    }
    // Turbopack follows no link out of the project.
    let modules = format!("'{}/web/node_modules'", tools());
    repo.sh(&format!("cp -al {modules} . || {{ rm -rf node_modules; cp -a {modules} .; }}"));
    repo.write(".gitignore", "node_modules\n.next\ndist\n").write("INTERFACES.md", "GET /");
    repo.write(
        "PERF_BUDGET.json",
        r#"{"bundle_total_kb": 9000, "initial_chunk_kb": 9000, "api_p50_ms": 60000, "api_p95_ms": 60000}"#,
    );
    repo
}

/// The size of the scripts that a built page names, and gate's figure for the first load.
fn first_load(repo: &Repo, page: &str, folder: &str) -> [f64; 2] {
    let run = repo.run("release --only build,api,performance --build_warnings=99").is("SHIP");
    assert_eq!(run.label("api"), "RUNTIME_CONTRACT_PASS");
    let built = repo.sh(&format!("cd ../cache/workspaces; ls -d $PWD/*/w/top/*/{page}"));
    let root = built.trim().strip_suffix(page).unwrap();
    let (page, script) = (
        repo.read(built.trim()),
        regex::Regex::new(r#"<script[^>]* src="/(?:_next/)?([^"?]+)[^>]*>"#).unwrap(),
    );
    let loaded = script.captures_iter(&page).filter(|found| !found[0].contains("noModule"));
    let bytes: usize = loaded.map(|found| repo.read(&format!("{root}{folder}/{}", &found[1])).len()).sum();
    let [initial, total] =
        ["initial_chunk_kb", "bundle_total_kb"].map(|name| run.record["metrics"][name].as_f64().unwrap());
    assert!(initial > 300.0 && total > initial + 500.0, "{initial} of {total}");
    [bytes as f64 / 1024.0, initial]
}

#[test]
#[ignore = "needs real tools"]
fn the_first_load_of_next_is_what_its_page_names() {
    let repo = built_by(
        r#"
--- package.json
{ "dependencies": { "next": "*", "react": "*", "react-dom": "*" }, "scripts": { "build": "next build", "start": "next start" } }
--- app/layout.js
export default function Layout({ children }) { return <html lang="en"><body>{children}</body></html>; }
--- app/page.js
"use client";
import first from "../first.js";
export default function Page() { return <button onClick={async () => alert(first + (await import("../later.js")).default)}>Go</button>; }"#,
    );
    let [named, measured] = first_load(&repo, ".next/server/app/index.html", ".next");
    assert!((named - measured).abs() < 1.0, "{named} {measured}");
}

#[test]
#[ignore = "needs real tools"]
fn the_first_load_of_vite_is_what_its_page_names_with_or_without_a_manifest() {
    for build in ["vite build", "vite build --manifest"] {
        let repo = built_by(&format!(
            r#"
--- package.json
{{ "type": "module", "devDependencies": {{ "vite": "*" }}, "scripts": {{ "build": "{build}" }} }}
--- index.html
<script type="module" src="/main.js"></script>
--- main.js
import first from "./first.js";
onclick = async () => alert(first + (await import("./later.js")).default);"#
        ));
        let [named, measured] = first_load(&repo, "dist/index.html", "dist");
        assert!((named - measured).abs() < 1.0, "{named} {measured}");
    }
}
