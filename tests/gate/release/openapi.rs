//! Requests built from OpenAPI, and responses held to it.

use serde_json::{Value, json};

use super::server::{self, Server};
use super::{Judged, check};
use crate::support::{Repo, Run};

pub fn calling(app: &Server, spec: &str, content: &str) -> Repo {
    let repo = check("api-calls", &format!("url = '{}', specs = '{spec}', throwaway = true", app.url));
    repo.write(spec, content);
    repo
}

/// What gate makes of each body, as the answer to an operation of its own.
fn judged(version: &str, schema: Value, bodies: &[&'static str]) -> (Vec<bool>, Run) {
    let operation =
        json!({"get": {"responses": {"200": {"content": {"application/json": {"schema": schema}}}}}});
    let paths: serde_json::Map<_, _> =
        (0..bodies.len()).map(|at| (format!("/{at}"), operation.clone())).collect();
    let bodies = bodies.to_vec();
    let app =
        Server::new(move |request| server::json(200, bodies[request.line[5..].parse::<usize>().unwrap()]));
    let repo = calling(&app, "api/spec.json", &json!({"openapi": version, "paths": paths}).to_string());
    repo.write("api/parts/pet.yaml", "Pet:\n  type: object\n  required: [name]\n  properties:\n    name: { type: string }\n    mother: { $ref: '#/Pet' }\n    age: { $ref: '../age.yaml' }");
    let run = repo.write("api/age.yaml", "type: integer\nminimum: 0").run("p");
    let calls = run.step("a")["output"].as_array().unwrap();
    (calls.iter().map(|call| call["result"] == "passed").collect(), run)
}

#[test]
fn references_are_followed_within_and_across_files() {
    let bodies = [
        r#"{"name": "a", "mother": {"name": "b", "age": 3}}"#,
        r#"{"name": "a", "mother": {"name": 1}}"#,
        r#"{"name": "a", "age": -1}"#,
    ];
    let (passed, run) = judged("3.0.3", json!({"$ref": "parts/pet.yaml#/Pet"}), &bodies);
    assert_eq!(passed, [true, false, false]);
    has!(
        run.messages(),
        "body.mother.name: expected type string, got 1",
        "body.age: expected minimum 0, got -1"
    );
}

#[test]
fn null_is_allowed_as_each_version_says_it() {
    let bodies = ["null", "\"a\"", "1"];
    assert_eq!(judged("3.0.0", json!({"type": "string"}), &bodies).0, [false, true, false]);
    assert_eq!(judged("3.0.0", json!({"type": "string", "nullable": true}), &bodies).0, [true, true, false]);
    assert_eq!(judged("3.1.0", json!({"type": ["string", "null"]}), &bodies).0, [true, true, false]);
    let pet = json!({"nullable": true, "allOf": [{"$ref": "parts/pet.yaml#/Pet"}]});
    assert_eq!(judged("3.0.0", pet, &["null", "{}"]).0, [true, false]);
}

#[test]
fn schemas_combine_and_bound_as_each_version_says_it() {
    let (parts, bodies) =
        (json!([{"required": ["a"]}, {"required": ["b"]}]), [r#"{"a": 1, "b": 1}"#, r#"{"a": 1}"#, "{}"]);
    assert_eq!(judged("3.0.3", json!({"allOf": parts}), &bodies).0, [true, false, false]);
    assert_eq!(judged("3.1.0", json!({"oneOf": parts}), &bodies).0, [false, true, false]);
    assert_eq!(
        judged("3.0.3", json!({"minimum": 1, "exclusiveMinimum": true}), &["1", "2"]).0,
        [false, true]
    );
    assert_eq!(judged("3.1.0", json!({"exclusiveMinimum": 1}), &["1", "2", "<p>"]).0, [false, true, false]);
    let secret = json!({"required": ["password"], "properties": {"password": {"writeOnly": true}}});
    assert_eq!(judged("3.0.3", secret, &["{}"]).0, [true]);
}

#[test]
fn a_spec_that_cannot_be_followed_is_unverified() {
    let other = Server::new(|_| server::json(200, "{}"));
    for (target, cause) in [
        ("#/nowhere", "leads nowhere"),
        ("gone.yaml", "gone.yaml"),
        (&format!("{}/a.json", other.url), "fetches none"),
    ] {
        has!(judged("3.1.0", json!({"$ref": target}), &["{}"]).1.is("BLOCKED").reasons(), "GET /0", cause);
    }
    for (spec, cause) in [
        ("swagger: '2.0'", "not OpenAPI 3"),
        ("openapi: 3.1.0", "no operation"),
        ("a: [", "cannot be understood"),
    ] {
        has!(calling(&other, "spec.yaml", spec).run("p").is("BLOCKED").reasons(), cause);
    }
    assert_eq!(other.lines(), [""; 0]);
}

const REQUESTS: &str = r##"
openapi: 3.1.0
servers: [{ url: "/{version}", variables: { version: { default: v1 } } }]
security: [{ bearer: [] }]
components:
  securitySchemes:
    bearer: { type: http, scheme: bearer }
    key: { type: apiKey, in: header, name: X-Key }
  parameters:
    tenant: { name: X-Tenant, in: header, required: true, schema: { enum: [acme] } }
paths:
  /made:
    post:
      requestBody:
        content:
          application/json:
            schema:
              allOf:
                - required: [id, email, count]
                  properties:
                    id: { type: integer, readOnly: true }
                    email: { type: string, format: email }
                    count: { type: integer, minimum: 5 }
                    optional: { type: string }
                - required: [tags]
                  properties:
                    tags: { type: array, minItems: 2, uniqueItems: true, items: { oneOf: [{ enum: [a, b] }] } }
  /given:
    post:
      security: [{ key: [] }]
      requestBody:
        content:
          application/x-www-form-urlencoded: { examples: { one: { value: { name: a b } } } }
  /found/{name}:
    get:
      security: []
      parameters:
        - { name: name, in: path, example: a/b }
        - { name: tag, in: query, required: true, example: [x, y] }
        - { name: page, in: query, schema: { type: integer } }
        - $ref: "#/components/parameters/tenant"
"##;

#[test]
fn a_request_has_its_examples_or_the_least_that_is_valid() {
    let app = Server::new(|_| server::json(200, "{}"));
    let repo = calling(&app, "spec.yaml", REQUESTS).env("GATE_API_TOKEN", "made-up-value");
    repo.resave("spec.yaml").run("p").is("PASS");
    assert_eq!(app.lines(), ["POST /v1/made", "POST /v1/given", "GET /v1/found/a%2Fb?tag=x&tag=y"]);
    let [made, given, found] = &app.requests()[..] else { unreachable!() };
    assert_eq!(made.body, r#"{"email":"gate@example.com","count":5,"tags":["a","b"]}"#);
    assert_eq!(given.body, "name=a+b");
    has!(made.headers.join("\n"), "authorization: Bearer made-up-value");
    has!(given.headers.join("\n"), "x-key: made-up-value");
    has!(found.headers.join("\n"), "x-tenant: acme");
    assert!(!found.headers.join("\n").contains("made-up-value"));
}

#[test]
fn a_refusal_for_want_of_a_credential_is_unverified_and_with_one_a_failure() {
    let app =
        Server::new(|request| server::json(if request.line.starts_with("GET") { 200 } else { 401 }, "{}"));
    let repo = calling(&app, "spec.yaml", REQUESTS);
    has!(repo.run("p").is("BLOCKED").reasons(), "2 operations could not be verified", "set GATE_API_TOKEN");
    has!(repo.env("GATE_API_TOKEN", "made-up-value").run("p").is("FAIL").messages(), "expected 2XX, got 401");
}
