//! The API and latency checks leave the user's records alone.

use std::sync::atomic::{AtomicU32, Ordering};

use super::server::{self, Reply, Request, Server, free_port};
use super::{Judged, project};
use crate::support::{Repo, Run, eventually};

const NOTES: &str = "openapi: 3.1.0
paths:
  /notes: { get: {}, post: { responses: { 201: {} } } }
  /notes/{id}:
    parameters: [{ name: id, in: path, example: 7 }]
    get: {}
    put: { requestBody: { content: { application/json: { example: { id: 7 } } } } }
    delete: {}
";

/// An app with the record 7, which answers a `POST` like this.
fn notes(created: impl Fn() -> Reply + Send + Sync + 'static) -> impl Fn(&Request) -> Reply + Send + Sync {
    move |request| match request.line.as_str() {
        "GET /notes" => server::json(200, r#"[{"id": 7, "owner": {"id": 8}}]"#),
        "POST /notes" => created(),
        _ => server::json(200, "{}"),
    }
}

/// Runs a check against an app that listens once the run's service has started. Gives what it was asked to change.
fn started(
    check: &str,
    spec: &str,
    app: impl Fn(&Request) -> Reply + Send + Sync + 'static,
) -> (Run, Vec<String>) {
    let port = free_port();
    let repo = Repo::with(&format!(
        "steps.app = {{ run = 'touch up; sleep 300', service.ready = {port} }}\n\
        steps.a = {{ needs = 'app', uses = '{check}', with = {{ url = 'http://127.0.0.1:{port}', specs = 's.yaml' }} }}"
    ));
    repo.write("s.yaml", spec);
    std::thread::scope(|threads| {
        let run = threads.spawn(|| repo.run("p"));
        eventually("the service starts", || repo.exists("up"));
        let app = Server::on(port, app);
        (run.join().unwrap(), changes(&app))
    })
}

fn changes(app: &Server) -> Vec<String> {
    let all = app.requests().into_iter().filter(|request| !request.line.starts_with("GET"));
    all.map(|request| format!("{} {}", request.line, request.body).trim().to_owned()).collect()
}

#[test]
fn an_app_that_gate_did_not_start_is_only_read_unless_its_data_is_throwaway() {
    let (repo, app) = (project(), Server::new(notes(|| server::json(201, "{}"))));
    repo.write("openapi.yaml", NOTES)
        .write(".agent/PERF_BUDGET.json", r#"{"api_p50_ms": 60000, "api_p95_ms": 60000}"#);
    let run = repo.run(&format!("release --app_url={}", app.url)).is("BLOCKED");
    has!(run.reasons(), "DELETE /notes/{id}: held back", "gate did not start the app", "--throwaway_data");
    assert_eq!([run.status("endpoints"), run.status("latency")], ["unverified"; 2]);
    assert_eq!((changes(&app), app.lines().contains(&"GET /notes/7".into())), (vec![], true));

    repo.run(&format!("release --app_url={} --throwaway_data", app.url)).is("SHIP");
    has!(changes(&app).join("\n"), "POST /notes", "PUT /notes/7", "DELETE /notes/7");
}

#[test]
fn only_its_own_record_is_changed_whatever_the_example_says() {
    let answers: [fn() -> Reply; 3] = [
        || server::json(201, r#"{"id": "8"}"#),
        || server::json(201, r#"{"owner": {"id": 7}, "note": {"id": "8"}}"#),
        || Reply { status: 201, header: "location: /notes/8".into(), body: String::new() },
    ];
    for created in answers {
        let (run, changes) = started("api-calls", NOTES, notes(created));
        run.is("PASS");
        assert_eq!(changes, ["POST /notes", r#"PUT /notes/8 {"id":"8"}"#, "DELETE /notes/8"]);
    }
}

#[test]
fn a_record_that_is_not_known_to_be_new_is_left_alone() {
    for (promised, status, body) in [
        ("201: {}", 201, ""),
        ("201: {}", 201, r#"{"id": 7}"#),
        ("201: {}", 201, r#"[{"id": 7}, {"id": 8}]"#),
        ("201: {}", 201, r#"{"owner": {"id": 7}}"#),
        ("201: {}", 201, r#"{"id": ""}"#),
        ("201: {}, 200: {}", 200, r#"{"id": 7}"#),
        ("200: {}", 200, r#"{"id": 7}"#),
    ] {
        let spec = NOTES.replace("201: {}", promised);
        let (run, changes) = started("api-calls", &spec, notes(move || server::json(status, body)));
        has!(
            run.is("BLOCKED").messages(),
            "DELETE /notes/{id}: not verified: held back, since gate created no record"
        );
        assert_eq!(changes, ["POST /notes"], "{body}");
    }
    let spec = NOTES.replace("201", "200");
    assert_eq!(
        started("api-calls", &spec, notes(|| server::json(200, r#"{"id": 8}"#))).1[2],
        "DELETE /notes/8"
    );
}

#[test]
fn an_operation_that_no_id_keeps_to_its_own_records_is_held_back() {
    let spec = "openapi: 3.1.0
paths:
  /notes: { post: { responses: { 201: {} } }, delete: {} }
  /notes/{id}/merge: { post: { parameters: [{ name: other_id, in: query, required: true, example: 7 }] } }
  /reset: { post: {} }
  /settings: { get: {}, put: {}, post: {} }
  /pets: { post: { responses: { 201: {} }, requestBody: { content: { application/json: { example: { id: 7 } } } } } }
  /users/{id}/tags: { post: { responses: { 201: {} }, parameters: [{ name: id, in: path, example: 7 }] } }
";
    let (run, changes) = started("api-calls", spec, notes(|| server::json(201, r#"{"id": 8}"#)));
    assert_eq!(
        (run.is("BLOCKED").messages().matches("held back").count(), changes),
        (7, vec!["POST /notes".into()])
    );
}

#[test]
fn latency_changes_only_its_own_records_and_deletes_them() {
    let next = AtomicU32::new(10);
    let created =
        move || server::json(201, &format!(r#"{{"id": {}}}"#, next.fetch_add(1, Ordering::Relaxed)));
    let (run, changes) = started("api-latency", NOTES, notes(created));
    run.is("PASS");
    let timed =
        ["POST /notes", r#"PUT /notes/10 {"id":10}"#].into_iter().flat_map(|line| vec![line.to_owned(); 6]);
    assert_eq!(changes, timed.chain((10..16).map(|id| format!("DELETE /notes/{id}"))).collect::<Vec<_>>());
}
