//! OpenAI's Responses API, against a server on loopback.

use serde_json::{Value, json};

use super::servers::{FINE, asking, body, serve};
use crate::release::server::{self, Reply, Server};
use crate::support::Repo;

fn completed(output: Value) -> Reply {
    let usage =
        json!({"input_tokens": 100, "input_tokens_details": {"cached_tokens": 90}, "output_tokens": 5});
    server::json(200, &json!({"status": "completed", "output": output, "usage": usage}).to_string())
}

fn message(text: &str, phase: &str) -> Value {
    json!({"type": "message", "role": "assistant", "phase": phase, "content": [{"type": "output_text", "text": text}]})
}

fn asking_for_responses(server: &Server, keys: &str) -> Repo {
    let repo = asking("openai", server, keys);
    repo.edit(".gate/p.toml", &server.url, &format!("{}/v1/responses", server.url));
    repo
}

#[test]
fn reasoning_and_calls_go_back_with_their_results_and_nothing_is_stored() {
    let reasoning = json!({"type": "reasoning", "id": "r1", "summary": [], "encrypted_content": "sealed"});
    let call = json!({"type": "function_call", "call_id": "c1", "name": "read_file", "arguments": r#"{"path": "note"}"#});
    let first = json!([reasoning, call]);
    let server = serve(move |before| match before {
        0 => completed(first.clone()),
        _ => completed(json!([message("Let me see.", "commentary"), message(FINE, "final_answer")])),
    });
    let repo =
        asking_for_responses(&server, "request = { reasoning.effort = 'low', text.verbosity = 'low' }");
    assert_eq!(repo.write("note", "a note").run("p").is("PASS").record["metrics"]["model_tokens"], 210);
    assert_eq!(server.lines(), ["POST /v1/responses"; 2]);
    let sent = body(&server, 1);
    assert_eq!([&sent["store"], &sent["include"][0]], [&json!(false), &json!("reasoning.encrypted_content")]);
    assert_eq!([&sent["text"]["format"]["type"], &sent["text"]["verbosity"]], ["json_schema", "low"]);
    assert_eq!([&sent["reasoning"]["effort"], &sent["tools"][0]["name"]], ["low", "read_file"]);
    assert_eq!([&sent["input"][1], &sent["input"][2]], [&reasoning, &call]);
    assert_eq!([&sent["input"][3]["type"], &sent["input"][3]["call_id"]], ["function_call_output", "c1"]);
    has!(sent["input"][3]["output"], "a note");
}

#[test]
fn a_response_that_is_not_complete_is_no_reply() {
    let output = json!([message(FINE, "final_answer")]);
    let unfinished = |reason: &str| json!({"status": "incomplete", "incomplete_details": {"reason": reason}, "output": output});
    let refusal = json!([{"type": "message", "content": [{"type": "refusal", "refusal": "I will not"}]}]);
    for (answer, said) in [
        (unfinished("max_output_tokens"), "cut off: max_output_tokens"),
        (unfinished("content_filter"), "refused: content_filter"),
        (json!({"status": "failed", "error": {"message": "It broke"}, "output": output}), "It broke"),
        (json!({"status": "completed", "output": refusal}), "refused: I will not"),
        (json!({"status": "completed", "output": []}), "holds no reply"),
    ] {
        let server = serve(move |_| server::json(200, &answer.to_string()));
        has!(asking_for_responses(&server, "").run("p").is("BLOCKED").reasons(), said);
    }
}

#[test]
fn a_chat_server_that_names_the_responses_api_is_asked_there() {
    let server = Server::new(|request| match request.line.ends_with("/responses") {
        true => completed(json!([message(FINE, "final_answer")])),
        false => server::json(400, r#"{"error": {"message": "For tools, use /v1/responses"}}"#),
    });
    asking("openai", &server, "").run("p").is("PASS");
    assert_eq!(server.lines(), ["POST /v1/chat/completions", "POST /v1/responses"]);
}
