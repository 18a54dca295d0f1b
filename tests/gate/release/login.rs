//! Logging in with a request, and what counts against an app that has accounts.

use serde_json::json;

use super::openapi::calling;
use super::server::{self, Reply, Request, Server};
use super::{Judged, project};
use crate::support::Repo;

const PASSWORD: &str = "letmein";
const TOKEN: &str = "t0ken-of-the-session";

fn app(request: &Request) -> Reply {
    let is_known = request.headers.contains(&format!("authorization: Bearer {TOKEN}"))
        && request.headers.contains(&"cookie: sid=c00kie-of-the-session".to_owned());
    let name = json!({"content": {"application/json": {"schema": {"required": ["name"]}}}});
    let page = json!({"get": {"responses": {"200": {"content": {"text/html": {}}}}}});
    match (request.line.as_str(), is_known) {
        ("GET /openapi.json", _) => {
            let paths = json!({
                "/token": {"post": {}}, "/login": page, "/logout": {"get": {}},
                "/me": {"get": {"responses": {"200": name}}}, "/notes": {"post": {"responses": {"201": {}}}},
            });
            server::json(200, &json!({"openapi": "3.1.0", "paths": paths}).to_string())
        }
        ("POST /token", _) if request.body == format!("user=ada&password={PASSWORD}") => Reply {
            header: "content-type: application/json\r\nset-cookie: sid=c00kie-of-the-session; HttpOnly"
                .into(),
            ..server::json(200, &json!({"data": {"accessToken": TOKEN}}).to_string())
        },
        ("GET /login", true) => server::redirect("/me"),
        ("GET /login" | "GET /logout", false) => server::html("<p>"),
        ("GET /me", true) => server::json(200, &json!({"was": PASSWORD, "by": TOKEN}).to_string()),
        ("POST /notes", true) if request.body == r#"{"title":"mine"}"# => server::json(201, "{}"),
        _ => server::json(401, "{}"),
    }
}

fn logging_in(password: &str) -> Repo {
    let repo = project();
    let login = format!(
        "{{ request = 'POST /token', encoding = 'form', fields = {{ user = 'ada', password = '{password}' }} }}"
    );
    let inputs = format!("login.default = {login}\nbodies.default.'POST /notes' = {{ title = 'mine' }}");
    repo.write(
        ".gate/release.toml",
        format!("extends = ['gate:release']\n[inputs]\n{inputs}\nseed.default = 'echo $APP_URL'"),
    );
    repo
}

#[test]
fn one_login_serves_the_spec_that_the_app_gives_and_its_credentials_appear_nowhere() {
    let (repo, app) = (logging_in("$WORD").env("WORD", PASSWORD), Server::new(app));
    let run = repo.run(&format!("release --only api --throwaway_data --app_url={}", app.url)).is("NO-SHIP");
    assert_eq!(run.messages().lines().count(), 1, "{}", run.messages());
    has!(run.messages(), "GET /me: body: expected the field \"name\"");
    assert_eq!(
        (&run.record["metrics"]["api_operations"], &run.step("app-seed")["output"]),
        (&json!(5), &json!(app.url))
    );
    assert_eq!(app.lines().iter().filter(|line| *line == "POST /token").count(), 1);
    assert_eq!(run.step("app-login")["output"], "[redacted]");
    assert_eq!(repo.sh(&format!("grep -rlE '{PASSWORD}|-of-the-session' . || true")), "");
}

#[test]
fn a_login_that_cannot_be_made_is_unverified_and_one_that_breaks_fails() {
    let app = Server::new(app);
    let release = format!("release --only api --app_url={}", app.url);
    for (repo, cause) in [
        (logging_in("$WORD"), "WORD is not set"),
        (logging_in("$WORD").env("WORD", "another"), "answers 401"),
        (logging_in(PASSWORD), "`password` is written out"),
    ] {
        let run = repo.run(&release).is("BLOCKED");
        has!(run.reasons(), cause);
        assert_eq!(run.status("endpoints"), "upstream");
        assert!(!run.record.to_string().contains(PASSWORD));
    }
    let broken = Server::new(|_| server::json(500, "{}"));
    let run = logging_in("$WORD")
        .env("WORD", PASSWORD)
        .run(&format!("release --only api --app_url={}", broken.url));
    has!(run.is("NO-SHIP").reasons(), "logging in ends with status 500");
}

#[test]
fn a_refusal_of_what_gate_invented_is_unverified() {
    let body = |field| {
        format!(
            "{{ post: {{ requestBody: {{ content: {{ application/json: {{ schema: {{ required: [{field}] }} }} }} }} }} }}"
        )
    };
    for (operation, status, said, verdict) in [
        (body("password"), 401, "{}", "BLOCKED"),
        (body("reset_token"), 400, "{}", "BLOCKED"),
        (body("email"), 400, r#"{"detail": "already registered"}"#, "BLOCKED"),
        (body("title"), 429, "{}", "BLOCKED"),
        (body("title"), 400, "{}", "FAIL"),
        (body("password"), 500, "{}", "FAIL"),
    ] {
        let app = Server::new(move |_| server::json(status, said));
        calling(&app, "spec.yaml", &format!("openapi: 3.1.0\npaths:\n  /a: {operation}"))
            .run("p")
            .is(verdict);
    }
}

#[test]
fn latency_repeats_only_what_can_be_repeated() {
    let app = Server::new(|_| server::json(200, r#"{"id": 1}"#));
    let paths = "/send: { post: {} }\n  /a: { post: {} }\n  /a/{id}: { get: {}, patch: {} }";
    let repo = super::check(
        "api-latency",
        &format!("url = '{}', specs = 's.yaml', throwaway = true, samples = 2", app.url),
    );
    repo.write("s.yaml", format!("openapi: 3.1.0\npaths:\n  {paths}")).run("p").is("PASS");
    assert_eq!(app.lines(), ["POST /a", "GET /a/1", "GET /a/1", "GET /a/1"]);
}

#[test]
fn a_write_only_field_in_a_response_is_named_without_its_value() {
    let app = Server::new(|_| server::json(200, r#"[{"user": {"pin": "s3cr3t-pin"}}]"#));
    let user = json!({"anyOf": [{"$ref": "#/User"}, {"type": "null"}]});
    let answer =
        json!({"content": {"application/json": {"schema": {"items": {"properties": {"user": user}}}}}});
    let spec = json!({
        "openapi": "3.1.0", "User": {"properties": {"pin": {"writeOnly": true}}},
        "paths": {"/a": {"get": {"responses": {"200": answer}}}},
    });
    let run = calling(&app, "spec.json", &spec.to_string()).run("p").is("FAIL");
    has!(run.messages(), "body[0].user.pin: expected no such field, since it is writeOnly");
    assert!(!run.record.to_string().contains("s3cr3t"));
}

#[test]
fn a_thousand_schemas_that_refer_to_each_other_fit_in_200_mb() {
    let to = |n: usize| json!({"$ref": format!("#/components/schemas/M{}", n % 1000)});
    let schema = |n: usize| {
        let properties = json!({"id": {"type": "integer"}, "a": to(n + 1), "b": to(n * 7), "c": to(n * 13)});
        (format!("M{n}"), json!({"description": "word ".repeat(140), "properties": properties}))
    };
    let path = |n| {
        (
            format!("/m{n}"),
            json!({"get": {"responses": {"200": {"content": {"application/json": {"schema": to(n)}}}}}}),
        )
    };
    let (schemas, paths): (serde_json::Map<_, _>, serde_json::Map<_, _>) =
        (0..1000).map(|n| (schema(n), path(n))).unzip();
    let spec = json!({"openapi": "3.0.3", "paths": paths, "components": {"schemas": schemas}}).to_string();
    assert!(spec.len() > 1_000_000);
    let repo = super::check("api-fixtures", "specs = 'spec.json', files = 'seen.json'");
    let seen = json!({"method": "GET", "path": "/m5", "status": 200, "body": {"a": {"b": {"id": "7"}}}});
    repo.write("spec.json", spec).write("seen.json", seen.to_string());
    has!(
        repo.sh("ulimit -c 0 -d 200000; RAYON_NUM_THREADS=2 $GATE run p || true"),
        "body.a.b.id: expected type integer"
    );
}
