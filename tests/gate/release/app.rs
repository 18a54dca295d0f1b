//! One planted fault for each blocker and condition of the phases that need the app, a browser or a container.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use super::server::{self, Server, free_port};
use super::{HANDOFF, Judged, png, project};
use crate::processes::{signal, started};
use crate::support::Repo;

const BUDGET: &str = ".agent/PERF_BUDGET.json";
const HEALTH: &str = "### GET /health\nResponse: `{ \"status\": \"ok\" }`\n";

fn serving(status: u16, body: &'static str) -> String {
    format!("release --app_url={}", Server::new(move |_| server::json(status, body)).url)
}

#[test]
fn a_missing_field_and_a_wrong_status_fail_the_running_api() {
    let repo = project();
    let run = repo.write("INTERFACES.md", HEALTH).run(&serving(200, r#"{"status": "up"}"#)).is("SHIP");
    assert_eq!([run.label("api"), run.label("visual")], ["RUNTIME_CONTRACT_PASS", "skipped"]);
    repo.run(&serving(200, "{}")).because(
        "NO-SHIP",
        "api",
        &["GET /health", "expected the field \"status\", got {}"],
    );
    repo.run(&serving(404, "{}")).because("NO-SHIP", "api", &["expected 2XX, got 404"]);
    assert_eq!(repo.json(HANDOFF)["runtime_contract_testing"], "RUNTIME_CONTRACT_FAIL");
    repo.run("release").because("BLOCKED", "api", &["set the input app"]);
}

#[test]
fn an_app_that_does_not_start_fails_with_its_log_and_leaves_its_speed_unknown() {
    let repo = project();
    repo.write("INTERFACES.md", HEALTH).write(BUDGET, "{}");
    let run = repo
        .run(&format!("release --app='echo no database; exit 3' --app_url=http://127.0.0.1:{}", free_port()));
    let run = run.is("NO-SHIP");
    has!(run.messages(), "exited with code 3", "no database");
    assert_eq!([run.label("api"), run.label("performance")], ["RUNTIME_CONTRACT_FAIL", "unverified"]);
}

#[test]
fn another_app_on_the_port_is_not_tested() {
    let (repo, other) = (project(), Server::new(|_| server::json(200, r#"{"status": "up"}"#)));
    let run = repo
        .write("INTERFACES.md", HEALTH)
        .run(&format!("release --app='sleep 300' --app_url={}", other.url));
    has!(run.is("BLOCKED").reasons(), "something else already answers");
    assert_eq!((other.lines().len(), &repo.json(HANDOFF)["runtime_contract_testing"]), (0, &json!(null)));
}

#[test]
fn recorded_responses_are_held_to_the_spec() {
    let repo = project();
    let schema = "{ content: { application/json: { schema: { required: [id] } } } }";
    repo.write(
        "openapi.yaml",
        format!("openapi: 3.1.0\npaths:\n  /a/{{id}}: {{ get: {{ responses: {{ 200: {schema} }} }} }}"),
    );
    let judged = |path: &str, status: u16, body| {
        let fixture = json!({"method": "get", "path": path, "status": status, "body": body});
        repo.write("seen/a.json", format!("{fixture:#}")).resave("seen/a.json");
        repo.run("release --only contracts --fixtures=seen")
    };
    judged("/a/7?full=1", 200, json!({"id": 7})).is("SHIP");
    judged("/a/7", 200, json!({})).because("NO-SHIP", "contracts", &["the field \"id\"", "seen/a.json"]);
    judged("/a/7", 500, json!({})).because("NO-SHIP", "contracts", &["expected 200, got 500"]);
    judged("/b", 200, json!({})).because("NO-SHIP", "contracts", &["no such operation"]);
    repo.write("seen/a.json", "[{}]").run("release --only contracts --fixtures=seen").because(
        "BLOCKED",
        "contracts",
        &["seen/a.json"],
    );
    repo.write("src/app.js", "app.get('/b', show);").run("release").because(
        "NO-SHIP",
        "contracts",
        &["routes"],
    );
    assert_eq!(repo.json(HANDOFF)["contract_verdict"], "VIOLATIONS");
}

#[test]
fn a_slow_endpoint_is_over_budget() {
    let slow = Server::new(|_| {
        std::thread::sleep(Duration::from_millis(60));
        server::json(200, r#"{"status": "up"}"#)
    });
    let (repo, arguments) = (project(), format!("release --app_url={}", slow.url));
    repo.write("INTERFACES.md", HEALTH).write(BUDGET, r#"{"api_p50_ms": 50, "api_p95_ms": 60000}"#);
    repo.run(&arguments).because("NO-SHIP", "performance", &["api_p50_ms", "budget of 50", "speed up"]);
    has!(repo.read("artifacts/verification/PERF_REPORT.md"), "PERF_FAIL", "| GET /health |", "| 50 | over |");
    // The check of the API, one request to warm up, and five that are timed.
    assert_eq!(slow.lines().iter().filter(|line| *line == "GET /health").count(), 7);
}

#[test]
fn a_bundle_may_weigh_its_budget_and_no_more() {
    let repo = project();
    let run = repo.write("dist/a.js", vec![b' '; 300 * 1024]).run("release").is("SHIP");
    assert_eq!(
        (run.label("performance"), run.findings()),
        ("PERF_SKIP".into(), vec!["low no-budget no-budget".into()])
    );
    repo.write(BUDGET, "{\n\"budgets\": {\"initial_chunk_kb\": 300}\n}").resave(BUDGET);
    assert_eq!(
        repo.write("dist/b.css", vec![b' '; 200 * 1024]).run("release").is("SHIP").label("performance"),
        "PERF_PASS"
    );
    repo.write("dist/c.js", " ").run("release").because(
        "NO-SHIP",
        "performance",
        &["bundle_total_kb is 500.01"],
    );

    let run = repo.run("release --update=performance").is("BLOCKED");
    has!(run.reasons(), "without --update");
    assert_eq!(
        repo.json(BUDGET),
        json!({"budgets": {"initial_chunk_kb": 330}, "bundle_total_kb": 551, "build_warnings": 0})
    );
    repo.run("release").is("SHIP");
    repo.write("said/build", "src/app.js:1:1: warning: old\n").run("release").because(
        "NO-SHIP",
        "performance",
        &["build_warnings is 1"],
    );
}

#[test]
fn the_first_load_comes_from_the_manifest_of_next_or_vite() {
    let next = r#"{"pages": {"/_app": ["static/a.js"], "/": ["static/b.js"]}}"#;
    let vite = r#"{"a": {"file": "static/a.js", "isEntry": true, "imports": ["b"], "dynamicImports": ["c"]},
        "b": {"file": "static/b.js"}, "c": {"file": "static/c.js"}}"#;
    for (folder, name, manifest) in
        [(".next", "build-manifest.json", next), ("dist", ".vite/manifest.json", vite)]
    {
        let repo = project();
        repo.write(BUDGET, "{}").write(&format!("{folder}/{name}"), manifest);
        for (file, size) in [("a", 101), ("b", 100), ("c", 150)] {
            repo.write(&format!("{folder}/static/{file}.js"), vec![b' '; size * 1024]);
        }
        let run = repo.run("release").because("NO-SHIP", "performance", &["initial_chunk_kb is 201"]);
        assert_eq!(run.record["metrics"]["bundle_total_kb"], 351);
    }
}

#[test]
fn a_budget_that_cannot_be_judged_is_never_within() {
    let repo = project();
    for (written, cause) in [
        ("{\"bundle_total_kb\": 5,}", "cannot be understood"),
        ("{\"bundle_totl_kb\": 5}", "did you mean"),
        ("{\"build_warnings\": \"few\"}", "not a number"),
        ("{\"budgets\": {\"build_warnings\": 0, \"bundle_totl_kb\": 5}}", "did you mean"),
        ("[]", "no JSON object"),
    ] {
        repo.write(BUDGET, written).run("release").because("BLOCKED", "performance", &[cause]);
    }
    has!(
        repo.write(BUDGET, "{\"bundle_total_kb\": 5}").run("release").is("BLOCKED").reasons(),
        "nothing measured bundle_total_kb"
    );
    has!(repo.read("artifacts/verification/PERF_REPORT.md"), "| 5 | not measured |");
    let run = repo.write("said/build", "src/app.js:1:1: error: no\n").run(&serving(200, "{}"));
    assert_eq!(run.label("performance"), "unverified");
}

/// A project with a page, and in place of Node a script that shows `page.png` and finds the violations of `axe.json`.
fn with_page() -> (Repo, String) {
    let repo = project();
    repo.write("page.png", png(100, 100, 0)).write("axe.json", "[]").tool(
        "node",
        r#"for image in $(grep -o '"image":"[^"]*' "$2" | cut -c10-); do cp page.png "$image"; done
           grep -o '"width"' "$2" | sed "s|.*|{\"violations\": $(cat axe.json)}|" | paste -sd, - | sed 's/.*/[&]/' > "$3""#,
    );
    (repo, format!("release --app_url={}", Server::new(|_| server::html("<p>")).url))
}

#[test]
fn a_tenth_of_a_percent_of_a_screenshot_may_differ() {
    let (repo, release) = with_page();
    repo.run(&release).because("BLOCKED", "visual", &["there is no baseline", "--update=visual"]);
    repo.run(&format!("{release} --update=visual")).is("BLOCKED");
    let baselines = repo.sh("ls artifacts/verification/screenshots/baselines");
    assert_eq!(baselines, "index-1024.png\nindex-1440.png\nindex-390.png\nindex-768.png\n");
    repo.write("page.png", png(100, 100, 10)).run(&release).is("SHIP");
    has!(repo.gate("report --format html").stdout, "<h3>", ": passed</h3>", "390 px</figcaption>");
    let release = format!("{release} --widths=390");
    let run = repo.write("page.png", png(100, 100, 11)).run(&release).because(
        "NO-SHIP",
        "visual",
        &["/ at 390 px", "0.11%", ".compare.png"],
    );
    let images = run.list("findings")[0]["data"]["images"].as_object().unwrap();
    assert!(images.len() == 3 && images.values().all(|image| repo.exists(image.as_str().unwrap())));
    repo.write("page.png", png(100, 101, 0)).run(&release).because("NO-SHIP", "visual", &[]);
    repo.write("artifacts/verification/screenshots/baselines/index-390.png", "a pointer");
    repo.run(&release).because("BLOCKED", "visual", &["no readable PNG"]);
}

#[test]
fn a_violation_of_accessibility_is_a_condition() {
    let (repo, release) = with_page();
    repo.run(&format!("{release} --update=visual"));
    repo.write("axe.json", r#"[{"id": "image-alt", "help": "No text", "html": "<img>", "fix": "Add alt"}]"#);
    repo.run(&release).because("CONDITIONAL", "accessibility", &["image-alt", "Add alt"]);
    assert_eq!(repo.json(HANDOFF)["accessibility_violations"], 1);
    has!(repo.gate("report").stdout, "CONDITIONAL  axe");
    has!(
        repo.read("artifacts/verification/VERIFICATION_REPORT.md"),
        "| Accessibility | passed, with a condition |"
    );
    let run = repo.tool("node", "echo out of memory; exit 1").run(&release).is("BLOCKED");
    assert_eq!([run.label("visual"), run.label("accessibility")], ["unverified"; 2]);
}

/// A project with a Dockerfile, whose `podman` logs its calls and has these cases for its first argument.
fn with_engine(cases: &str) -> Repo {
    let repo = project();
    repo.write("Dockerfile", "FROM scratch AS app\nFROM app as Test\n");
    repo.tool("podman", &format!("echo \"$*\" >> ../calls; case $1 in {cases} esac"));
    repo
}

#[test]
fn the_container_must_build_and_pass_its_tests_and_is_removed() {
    for (cases, verdict, label, said) in [
        ("run) echo 1..1; echo ok 1;;", "SHIP", "CONTAINER_PASS", ""),
        ("build) echo no such file; exit 1;;", "NO-SHIP", "CONTAINER_FAIL", "no such file"),
        ("run) echo libssl is missing; exit 1;;", "NO-SHIP", "CONTAINER_FAIL", "libssl is missing"),
        ("run) echo make: not found; exit 127;;", "BLOCKED", "unverified", "cannot run `make test`"),
        ("run) echo TAP version 13; echo 1..0;;", "BLOCKED", "unverified", "no test ran"),
    ] {
        let repo = with_engine(cases);
        let run = repo.run("release --container_test='make test'").because(verdict, "container", &[]);
        assert_eq!(run.label("container"), label);
        has!(run.messages() + &run.reasons(), said);
        has!(repo.read("../calls"), "--target test", "rm --force", "rmi ");
    }
}

#[test]
fn a_client_with_no_engine_skips_the_container_with_a_warning() {
    let repo = with_engine("info) exit 125;;");
    has!(repo.run("release").is("SHIP").messages(), "no container engine answers");
    assert_eq!(repo.json(HANDOFF)["container_verification"], "CONTAINER_SKIP");
    repo.run("release --require=container").because("BLOCKED", "container", &["no container engine"]);
}

#[test]
fn an_interrupt_removes_the_container() {
    let repo = with_engine("run) echo $$ > pid; sleep 300;;");
    let mut child = started(&repo, "run release --container_test=true");
    signal(&child, Signal::INT);
    assert_eq!(child.wait().unwrap().code(), Some(130));
    has!(repo.read("../calls"), "rm --force");
}
