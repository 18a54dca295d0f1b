use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use super::{WORDS, with_quick};
use crate::support::{Repo, eventually, text};

struct Client {
    server: Child,
    replies: BufReader<ChildStdout>,
    progress: Vec<String>,
}

impl Client {
    fn of(repo: &Repo) -> Self {
        let mut server =
            repo.gate_command("mcp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { replies: BufReader::new(server.stdout.take().unwrap()), server, progress: Vec::new() }
    }

    fn send(&mut self, line: impl std::fmt::Display) {
        writeln!(self.server.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    fn reply(&mut self) -> Value {
        loop {
            let mut line = String::new();
            self.replies.read_line(&mut line).unwrap();
            let message: Value = serde_json::from_str(&line).unwrap();
            if message["method"] != "notifications/progress" {
                return message;
            }
            self.progress.push(text(&message["params"]["message"]));
        }
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }));
        self.reply()
    }

    fn call(&mut self, name: &str, arguments: Value) -> String {
        let reply = self.ask(
            "tools/call",
            json!({ "name": name, "arguments": arguments, "_meta": { "progressToken": 0 } }),
        );
        format!("{} {}", reply["result"]["isError"], text(&reply["result"]["content"][0]["text"]))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        drop(self.server.stdin.take());
        self.server.wait().unwrap();
    }
}

#[test]
fn a_client_runs_reads_fixes_and_runs_again() {
    let repo = with_quick(WORDS);
    let mut client = Client::of(repo.write("a.txt", "ugly\n"));
    assert_eq!(
        client.ask("initialize", json!({ "protocolVersion": "2025-06-18" }))["result"]["protocolVersion"],
        "2025-06-18"
    );
    let listed = client.ask("tools/list", json!({}));
    let names: Vec<String> =
        listed["result"]["tools"].as_array().unwrap().iter().map(|tool| text(&tool["name"])).collect();
    assert_eq!(names, ["run", "fix", "plan", "findings", "log"]);

    has!(client.call("findings", json!({})), "true there is no run yet");
    has!(client.call("plan", json!({})), "false ", "words");
    has!(client.call("run", json!({})), "false `gate run quick` says FAIL", "- a.txt:1: ugly [words]");
    has!(client.progress.join("\n"), "[words] failed");
    has!(client.call("findings", json!({ "file": "a.txt" })), "1 finding", "a.txt:1");
    has!(client.call("findings", json!({ "step": "other" })), "0 findings");
    assert_eq!(client.call("log", json!({ "step": "words" })), "false a.txt:1: error: ugly");
    has!(client.call("fix", json!({ "dry_run": true })), "-ugly\n+neat");
    has!(client.call("fix", json!({ "only": ["words"] })), "says PASS", "fixed 1 file");
    has!(client.call("run", json!({})), "says PASS");
}

#[test]
fn bad_messages_are_refused_and_the_server_goes_on() {
    let repo = with_quick(WORDS);
    let mut client = Client::of(&repo);
    client.send("{ not json");
    assert_eq!(client.reply()["error"]["code"], -32700);
    assert_eq!(client.ask("nothing", json!({}))["error"]["code"], -32601);
    assert_eq!(client.ask("tools/call", json!({ "name": "nothing" }))["error"]["code"], -32602);
    has!(client.call("run", json!({ "scop": "full" })), "true ", "scop");
    has!(client.call("fix", json!({ "dryrun": true })), "true ", "dryrun");
    has!(client.call("run", json!({ "pipeline": "nothing" })), "true there is no pipeline `nothing`");
    has!(client.call("run", json!({ "pipeline": "--watch" })), "true ", "is a flag");
}

#[test]
fn a_cancelled_run_ends_and_gets_no_answer() {
    let repo = with_quick("steps.a.run = 'touch ../begun; sleep 300'");
    let mut client = Client::of(&repo);
    client.send(json!({ "id": "slow", "method": "tools/call", "params": { "name": "run" } }));
    eventually("the step begins", || repo.exists("../begun"));
    assert_eq!(client.ask("ping", json!({}))["result"], json!({}));
    client.send(json!({ "method": "notifications/cancelled", "params": { "requestId": "slow" } }));
    has!(client.call("findings", json!({})), "false 0 findings");
}

#[test]
fn the_stateless_revision_needs_no_handshake() {
    let repo = with_quick(WORDS);
    let mut client = Client::of(&repo);
    let meta = |version: &str| json!({ "io.modelcontextprotocol/protocolVersion": version, "io.modelcontextprotocol/clientCapabilities": {} });
    let found = client.ask("server/discover", json!({ "_meta": meta("2026-07-28") }))["result"].clone();
    assert_eq!(
        [&found["supportedVersions"][0], &found["resultType"], &found["cacheScope"]],
        ["2026-07-28", "complete", "public"]
    );
    assert_eq!(found["_meta"]["io.modelcontextprotocol/serverInfo"]["name"], "gate");
    assert!(client.ask("tools/list", json!({ "_meta": meta("2026-07-28") }))["result"]["ttlMs"].is_number());
    let called = client.ask("tools/call", json!({ "name": "plan", "_meta": meta("2026-07-28") }));
    assert_eq!(
        (&called["result"]["resultType"], &called["result"]["isError"]),
        (&json!("complete"), &json!(false))
    );

    let refusal = client.ask("tools/list", json!({ "_meta": meta("1900-01-01") }))["error"].clone();
    assert_eq!(refusal["code"], -32022);
    assert_eq!(refusal["data"], json!({ "supported": ["2026-07-28"], "requested": "1900-01-01" }));
    let bare = json!({ "_meta": { "io.modelcontextprotocol/protocolVersion": "2026-07-28" } });
    assert_eq!(client.ask("tools/list", bare)["error"]["code"], -32602);
}

#[test]
fn a_batch_gets_one_answer() {
    let repo = with_quick(WORDS);
    let mut client = Client::of(&repo);
    client.send(json!([
    { "jsonrpc": "2.0", "method": "notifications/initialized" },
    { "jsonrpc": "2.0", "id": 1, "method": "ping" },
    { "jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": { "name": "plan" } },
    ]));
    let ids: Vec<Value> = client.reply().as_array().unwrap().iter().map(|one| one["id"].clone()).collect();
    assert_eq!(ids, [1, 2]);
}
