//! The `openai` and `anthropic` providers, against servers on loopback.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{is_in_no_record, step};
use crate::processes::signal;
use crate::release::server::{self, Reply, Server};
use crate::support::{Repo, eventually};

pub const PROVIDERS: [&str; 2] = ["openai", "anthropic"];
pub const KEY: &str = "key-of-the-model";
pub const FINE: &str = r#"{"ok": true}"#;

/// An answer with this text, which ends for the reason that the provider calls so.
fn ending(provider: &str, text: &str, [openai, anthropic]: [&str; 2]) -> Reply {
    let body = match provider {
        "openai" => json!({
            "choices": [{"finish_reason": openai, "message": {"role": "assistant", "content": text}}],
            "usage": {"prompt_tokens": 10, "completion_tokens": 5},
        }),
        _ => json!({
            "stop_reason": anthropic,
            "content": [{"type": "thinking", "thinking": "Hm.", "signature": "s"}, {"type": "text", "text": text}],
            "usage": {"input_tokens": 10, "output_tokens": 5},
        }),
    };
    server::json(200, &body.to_string())
}

pub fn saying(provider: &str, text: &str) -> Reply {
    ending(provider, text, ["stop", "end_turn"])
}

/// A server whose answer goes by how many requests came before.
pub fn serve(answer: impl Fn(usize) -> Reply + Send + Sync + 'static) -> Server {
    let count = AtomicUsize::new(0);
    Server::new(move |_| answer(count.fetch_add(1, Ordering::Relaxed)))
}

pub fn asking(provider: &str, server: &Server, keys: &str) -> Repo {
    let model = format!(
        "[models.default]\nprovider = '{provider}'\nurl = '{}'\nname = 'm'\nkey_env = 'MY_KEY'\n{keys}",
        server.url
    );
    Repo::with(&step("a", &model)).env("MY_KEY", KEY)
}

pub fn body(server: &Server, request: usize) -> Value {
    serde_json::from_str(&server.requests()[request].body).unwrap()
}

#[test]
fn each_provider_gets_the_request_that_its_api_describes() {
    for (provider, route, header, schema, limit) in [
        (
            "openai",
            "chat/completions",
            "authorization: Bearer ",
            "/response_format/json_schema/schema",
            "max_completion_tokens",
        ),
        ("anthropic", "messages", "x-api-key: ", "/output_config/format/schema", "max_tokens"),
    ] {
        let server = serve(move |_| saying(provider, FINE));
        let repo = asking(provider, &server, "");
        assert_eq!(repo.run("p").is("PASS").record["metrics"]["model_tokens"], 15);
        assert_eq!(server.lines(), [format!("POST /v1/{route}")]);
        assert!(server.requests()[0].headers.contains(&format!("{header}{KEY}")));
        let sent = body(&server, 0);
        assert_eq!(
            (&sent["model"], &sent.pointer(schema).unwrap()["required"]),
            (&json!("m"), &json!(["ok"]))
        );
        assert!(sent[limit].is_u64() && sent["temperature"].is_null() && sent["tool_choice"].is_null());
        assert_eq!(sent["tools"].as_array().unwrap().len(), 5);
        is_in_no_record(&repo, KEY);

        asking(provider, &server, "tools = false\nstructured_output = false").run("p").is("PASS");
        let sent = body(&server, 1);
        assert!(sent["tools"].is_null() && sent.pointer(schema).is_none());
        has!(sent["messages"], "The JSON Schema of your reply");
    }
}

#[test]
fn the_environment_names_a_server_which_gets_no_other_key() {
    let server = serve(|_| saying("openai", FINE));
    let repo =
        Repo::with(&step("a", "")).env("GATE_MODEL_NAME", "m").env("OPENAI_API_KEY", "not-for-this-server");
    let repo = ["", "/", "/v1/", "/v1/chat/completions"].iter().fold(repo, |repo, path| {
        let repo = repo.env("GATE_MODEL_URL", format!("{}{path}", server.url));
        repo.run("p").is("PASS");
        repo
    });
    assert_eq!(server.lines(), ["POST /v1/chat/completions"; 4]);
    assert!(!format!("{:?}", server.requests()).contains("not-for-this-server"));
    let repo = repo.env("GATE_MODEL_KEY", KEY);
    repo.run("p").is("PASS");
    has!(server.requests()[4].headers.join("\n"), KEY);
    has!(repo.env("GATE_MODEL_PROVIDER", "antropic").run("p").is("BLOCKED").reasons(), "openai or anthropic");
}

#[test]
fn a_missing_key_sends_nothing_and_an_echoed_one_is_masked() {
    let server = serve(|_| {
        server::json(401, &json!({"error": {"message": format!("Incorrect key {KEY}")}}).to_string())
    });
    has!(
        asking("openai", &server, "").env("MY_KEY", "").run("p").is("BLOCKED").reasons(),
        "MY_KEY is not set"
    );
    let repo = asking("openai", &server, "");
    let run = repo.run("p").is("BLOCKED");
    has!(run.reasons(), "401: Incorrect key [redacted]");
    assert!(server.requests().len() == 1 && !run.stderr.contains(KEY));
    is_in_no_record(&repo, KEY);
}

fn busy(status: u16, seconds: u32, body: &str) -> Reply {
    Reply { status, header: format!("retry-after: {seconds}"), body: body.into() }
}

#[test]
fn a_rate_limit_is_waited_for_as_long_as_the_server_says() {
    let limited = r#"{"error": {"message": "Rate limit reached. Raise it under settings/billing"}}"#;
    let server =
        serve(move |before| if before == 0 { busy(429, 2, limited) } else { saying("openai", FINE) });
    let (repo, start) = (asking("openai", &server, ""), Instant::now());
    repo.run("p").is("PASS");
    assert!(start.elapsed() >= Duration::from_secs(2) && server.requests().len() == 2);
}

#[test]
fn no_failure_of_a_server_is_a_pass() {
    type Answer = fn(&str) -> Reply;
    let cases: [(Answer, &str, usize); 11] = [
        (|_| busy(429, 0, "slow down"), "after 4 requests", 4),
        (|_| busy(529, 0, "overloaded"), "529: overloaded", 4),
        (|_| busy(429, 86_400, "come back tomorrow"), "come back tomorrow", 1),
        (|_| busy(429, 0, r#"{"error": {"code": "insufficient_quota"}}"#), "quota is spent", 1),
        (|_| busy(400, 0, "Your credit balance is too low"), "quota is spent", 1),
        (|provider| ending(provider, FINE, ["content_filter", "refusal"]), "refused", 1),
        (|provider| ending(provider, FINE, ["length", "max_tokens"]), "cut off", 1),
        (|provider| saying(provider, r#"{"ok": 1}"#), "does not fit the schema", 3),
        (|provider| saying(provider, ""), "holds no reply", 3),
        (|_| server::html("<p>Sign in"), "did not answer with JSON", 1),
        (|_| server::redirect("/elsewhere"), "answers 302", 1),
    ];
    for provider in PROVIDERS {
        for (answer, said, requests) in cases {
            let server = serve(move |_| answer(provider));
            let run = asking(provider, &server, "").run("p").is("BLOCKED");
            has!(run.reasons(), said);
            assert_eq!(
                (server.requests().len(), &run.step("a")["output"]),
                (requests, &Value::Null),
                "{said}"
            );
        }
    }
}

#[test]
fn a_server_that_hangs_times_out_and_does_not_delay_an_interrupt() {
    let server = serve(|_| {
        std::thread::sleep(Duration::from_secs(200));
        saying("openai", FINE)
    });
    let repo = asking("openai", &server, "");
    let quiet = std::process::Stdio::null;
    let mut child = repo.gate_command("run p").stdout(quiet()).stderr(quiet()).spawn().unwrap();
    eventually("the request comes", || !server.requests().is_empty());
    signal(&child, Signal::INT);
    assert_eq!(child.wait().unwrap().code(), Some(130));
    has!(asking("anthropic", &server, "timeout = '1s'").run("p").is("BLOCKED").reasons(), "no answer in 1s");
}

#[test]
fn further_fields_reach_any_server_and_win_over_gates_own() {
    for provider in PROVIDERS {
        let server = serve(move |_| saying(provider, FINE));
        asking(provider, &server, "request = { model = 'other', output_config.effort = 'low' }")
            .run("p")
            .is("PASS");
        let sent = body(&server, 0);
        assert_eq!([&sent["model"], &sent["output_config"]["effort"]], ["other", "low"]);
        assert_eq!(sent["output_config"]["format"].is_object(), provider == "anthropic");
    }
}

#[test]
fn a_server_that_read_only_part_of_the_prompt_has_judged_nothing() {
    let reading = |provider: &str, usage: Value| {
        let mut answer: Value = serde_json::from_str(&saying(provider, FINE).body).unwrap();
        answer["usage"] = usage;
        let server = serve(move |_| server::json(200, &answer.to_string()));
        let repo = asking(provider, &server, "");
        repo.write("code", "total = price * count\n".repeat(3000));
        repo.edit(".gate/p.toml", "Is it fine?", "Read {{ read(\"code\") }}").run("p")
    };
    for (provider, field) in [("openai", "prompt_tokens"), ("anthropic", "input_tokens")] {
        has!(
            reading(provider, json!({field: 4096})).is("BLOCKED").reasons(),
            "read 4096 tokens",
            "larger context"
        );
        reading(provider, json!({field: 15_000})).is("PASS");
        // This one does not count.
        reading(provider, json!({field: 0})).is("PASS");
    }
    let cached = reading(
        "anthropic",
        json!({"input_tokens": 4, "cache_read_input_tokens": 15_000, "output_tokens": 6}),
    );
    assert_eq!(cached.is("PASS").record["metrics"]["model_tokens"], 15_010);
}

#[test]
fn a_discarded_turn_is_forgotten_and_a_paused_one_goes_on() {
    let call = json!({"type": "tool_use", "id": "t1", "name": "list_files", "input": {"glob": "**"}});
    let discarded = json!({"stop_reason": "schema_enforcement_failed", "content": [{"type": "text", "text": FINE}, call]});
    let server = serve(move |before| match before {
        0 => server::json(200, &discarded.to_string()),
        1 => ending("anthropic", FINE, ["", "pause_turn"]),
        _ => saying("anthropic", r#"{"ok": false}"#),
    });
    asking("anthropic", &server, "").run("p").is("FAIL");
    assert_eq!(body(&server, 1), body(&server, 0));
    let last = body(&server, 2);
    assert_eq!(last["messages"].as_array().unwrap().len(), 2);
    assert_eq!(last["messages"][1]["role"], "assistant");
}

#[test]
fn an_error_gives_the_servers_own_reason() {
    for (status, answer) in [
        (400, json!({"error": "no such field"})),
        (400, json!([{"error": {"message": "no such field"}}])),
        (422, json!({"detail": "no such field"})),
        (400, json!({"error": {"message": "Provider returned error", "metadata": {"raw": "no such field"}}})),
        (200, json!({"error": {"message": "no such field"}})),
        (200, json!({"choices": [{"finish_reason": "error", "error": {"message": "no such field"}}]})),
    ] {
        let server = serve(move |_| server::json(status, &answer.to_string()));
        let reasons = asking("openai", &server, "").run("p").is("BLOCKED").reasons();
        has!(reasons, ": no such field");
        assert!(!reasons.contains("key") && !reasons.contains("stronger"), "{reasons}");
    }
}

#[test]
fn an_older_server_gets_max_tokens_and_may_answer_in_parts() {
    let server = Server::new(|request| {
        if request.body.contains("max_completion_tokens") {
            return server::json(400, r#"{"error": {"message": "unknown field max_completion_tokens"}}"#);
        }
        let parts = json!([{ "type": "thinking", "thinking": [] }, { "type": "text", "text": FINE }]);
        server::json(
            200,
            &json!({ "choices": [{ "finish_reason": "stop", "message": { "content": parts } }] }).to_string(),
        )
    });
    asking("openai", &server, "").run("p").is("PASS");
    assert!(body(&server, 1)["max_tokens"].is_u64());
}
