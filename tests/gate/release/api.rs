//! Which calls are made, to where, and what `INTERFACES.md` says of them.

use std::sync::atomic::{AtomicBool, Ordering};

use super::openapi::calling;
use super::server::{self, Server};
use super::{Judged, project};

#[test]
fn no_request_goes_to_another_origin() {
    let other = Server::new(|_| server::json(200, "{}"));
    let away = other.url.clone();
    let app = Server::new(move |request| {
        if request.line == "GET /v1/moved" { server::redirect(&away) } else { server::json(200, "{}") }
    });
    let spec = format!(
        "openapi: 3.0.3\nservers: [{{ url: '{0}/v1' }}]\npaths:\n  /moved: {{ get: {{}} }}\n  \
         /own: {{ get: {{ servers: [{{ url: '{0}' }}] }} }}\n  //127.0.0.1:{1}/a: {{ get: {{ servers: [{{ url: / }}] }} }}",
        other.url, other.port
    );
    let repo = calling(&app, "spec.yaml", &spec).env("HTTP_PROXY", &other.url).env("ALL_PROXY", &other.url);
    has!(repo.run("p").is("FAIL").messages(), "GET /moved: status: expected 2XX, got 302");
    assert_eq!((app.lines().len(), other.lines().len()), (3, 0));
}

const RECORDS: &str =
    "openapi: 3.1.0\npaths:\n  /a/{id}: { delete: {}, get: {} }\n  /a: { get: {}, post: {} }\n";

#[test]
fn a_record_is_created_then_read_then_deleted() {
    let app = Server::new(|request| match request.line.as_str() {
        "GET /a" => server::json(200, r#"[{"id": "theirs"}]"#),
        _ => server::json(200, r#"{"data": {"id": "ours"}}"#),
    });
    calling(&app, "spec.yaml", RECORDS).run("p").is("PASS");
    assert_eq!(app.lines(), ["POST /a", "GET /a", "GET /a/ours", "DELETE /a/ours"]);
}

#[test]
fn a_listed_record_serves_where_the_new_one_has_no_id() {
    let app = Server::new(|request| {
        server::json(200, if request.line == "GET /a" { r#"[{"id": 7}]"# } else { r#"{"ok": true}"# })
    });
    calling(&app, "spec.yaml", RECORDS).run("p").is("PASS");
    assert_eq!(app.lines()[2], "GET /a/7");
}

#[test]
fn a_refusal_that_may_be_due_to_the_request_is_unverified() {
    let app = Server::new(|request| server::json(if request.line == "POST /a" { 409 } else { 404 }, "{}"));
    let spec =
        "openapi: 3.1.0\npaths:\n  /a/{id}: { get: {} }\n  /a: { post: { responses: { 201: {}, 409: {} } } }";
    has!(
        calling(&app, "spec.yaml", spec).run("p").is("BLOCKED").messages(),
        "made-up `id`",
        "exists already"
    );
}

#[test]
fn an_example_that_was_deleted_is_not_timed() {
    let gone = AtomicBool::new(false);
    let app = Server::new(move |request| {
        match (request.line.as_str(), gone.fetch_or(request.line.starts_with("DELETE"), Ordering::Relaxed)) {
            ("GET /a", false) => server::json(200, r#"[{"id": 1}, {"id": 2}]"#),
            ("GET /a", true) => server::json(200, r#"[{"id": 2}]"#),
            ("GET /a/1", true) => server::json(404, "{}"),
            _ => server::json(200, "{}"),
        }
    });
    let repo = project();
    repo.write("openapi.yaml", "openapi: 3.1.0\npaths:\n  /a: { get: {} }\n  /a/{id}: { get: {}, delete: {}, parameters: [{ name: id, in: path, example: 1 }] }");
    repo.write(".agent/PERF_BUDGET.json", r#"{"api_p50_ms": 60000, "api_p95_ms": 60000}"#);
    repo.run(&format!("release --throwaway_data --app_url={}", app.url)).is("SHIP");
}

/// Each says that `POST /notes` takes a title, and answers 201 with a numeric id.
const INTERFACES: [&str; 6] = [
    "### POST /notes\n\nRequest:\n```json\n{\"title\": \"a\"}\n```\nResponse 201:\n```json\n{\"id\": 1}\n```\nErrors: 400 `{\"error\": \"x\"}`\n",
    "## 📝 `post /notes`\n\n* **Request body:** `{ \"title\": \"a\" }`\n* **Response (201):** `{ id: number, note?: string }`\n",
    "| Method | Path | Request | Status | Response |\n|-|-|-|-|-|\n| POST | `/notes` | `{\"title\": \"a\"}` | 201 | `{\"id\": 1}` |\n",
    "- POST /notes\n  - Body: {\"title\": \"a\"}\n  - Returns 201 {\"id\": 1}\n",
    "```http\nPOST /notes\n\n{\"title\": \"a\"}\n\nHTTP/1.1 201 Created\n\n{\n  \"id\": 1\n}\n```\n",
    "### Create a note\n\n**Method:** POST\n**Path:** `/notes`\n\n#### Request\n\n```\n{\"title\": \"a\"}\n```\n\n#### Response: 201 Created\n\n```ts\n{\n  id: number; // its own\n}\n```\n",
];

#[test]
fn interfaces_are_read_alike_however_they_are_written() {
    let good = Server::new(|request| {
        server::json(if request.body == r#"{"title":"a"}"# { 201 } else { 500 }, r#"{"id": 5}"#)
    });
    let bad = [(200, r#"{"id": 5}"#), (201, r#"{"id": "5"}"#)]
        .map(|(status, body)| Server::new(move |_| server::json(status, body)));
    for written in INTERFACES {
        println!("{written}");
        calling(&good, "I.md", written).resave("I.md").run("p").is("PASS");
        has!(calling(&bad[0], "I.md", written).run("p").is("FAIL").messages(), "expected 201, got 200");
        has!(
            calling(&bad[1], "I.md", written).run("p").is("FAIL").messages(),
            "body.id: expected type number"
        );
    }
    has!(calling(&good, "I.md", "GET /a\nResponse: { a: [ }").run("p").is("BLOCKED").reasons(), "I.md:2");
}

#[test]
fn each_way_to_name_an_endpoint_turns_the_phase_on() {
    let (repo, app) = (project(), Server::new(|_| server::json(500, "{}")));
    for written in INTERFACES {
        let run = repo
            .write("INTERFACES.md", written)
            .run(&format!("release --only api --throwaway_data --app_url={}", app.url));
        assert_eq!(run.label("api"), "RUNTIME_CONTRACT_FAIL", "{written}");
    }
    assert_eq!(
        repo.write("INTERFACES.md", "`get(key)` reads a value.").run("release").is("SHIP").label("api"),
        "skipped"
    );
}

#[test]
fn an_endpoint_in_both_files_is_called_as_the_spec_says() {
    let app = Server::new(|request| server::json(if request.body == "7" { 200 } else { 400 }, "{}"));
    let repo = project();
    repo.write("openapi.yaml", "openapi: 3.1.0\npaths:\n  /a: { post: { requestBody: { content: { application/json: { example: 7 } } } } }");
    let release = format!("release --only api --throwaway_data --app_url={}", app.url);
    repo.write("INTERFACES.md", "- POST /a\n").run(&release).is("SHIP");
    assert_eq!(app.lines(), ["POST /a"]);
    repo.write("INTERFACES.md", "- POST /a returns { id: number }\n").run(&release).because(
        "NO-SHIP",
        "api",
        &["the field \"id\""],
    );
}

#[test]
fn a_record_is_deleted_after_what_lies_below_it_or_was_created_later() {
    let app = Server::new(|_| server::json(200, r#"{"id": 7}"#));
    let spec = "openapi: 3.1.0\npaths:\n  /a: { post: {} }\n  /b: { post: {} }\n  /a/{id}: { delete: {} }\n  \
/a/{id}/star: { delete: {} }\n  /b/{id}: { delete: {} }";
    calling(&app, "spec.yaml", spec).run("p").is("PASS");
    assert_eq!(app.lines()[2..], ["DELETE /a/7/star", "DELETE /b/7", "DELETE /a/7"]);
}

#[test]
fn a_response_needs_its_required_headers_and_the_formats_of_its_strings() {
    let spec = "openapi: 3.1.0\npaths:\n  /a: { get: { responses: { 200: {\n    \
headers: { X-Total: { required: true }, X-Other: {} },\n    \
content: { application/json: { schema: { items: { type: string, format: date } } } } } } } }";
    let answering = |header: &'static str, body: &'static str| {
        let app = Server::new(move |_| server::Reply {
            header: format!("content-type: application/json\r\n{header}: 1"),
            ..server::json(200, body)
        });
        calling(&app, "spec.yaml", spec).run("p")
    };
    answering("x-total", r#"["2027-01-31"]"#).is("PASS");
    has!(
        answering("x-other", r#"["31.1.2027"]"#).is("FAIL").messages(),
        "the header X-Total",
        "expected format date"
    );
}
