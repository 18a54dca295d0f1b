//! `gate mcp`: a Model Context Protocol server on stdio, with one JSON-RPC message to a line.

mod tools;

use std::collections::HashMap;
use std::io::{self, BufRead, Read, Write};
use std::sync::{Mutex, PoisonError, mpsc};

use serde_json::{Value, json};

use super::Exit;
use super::child::Handle;
use crate::text;

/// Newest first.
const VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const LONGEST_MESSAGE: u64 = 4 * text::MIB;
const INSTRUCTIONS: &str = "gate runs this repository's own checks on what changed. Call `fix` or `run` before you finish, \
    and fix what they report without weakening the checks.";

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const UNKNOWN_METHOD: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;

fn send(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    let mut stdout = io::stdout().lock();
    // A client that has gone closes stdin too, which ends the server.
    writeln!(stdout, "{message}").and_then(|()| stdout.flush()).ok();
}

fn refuse(id: &Value, code: i32, message: &str) {
    send(json!({ "id": id, "error": { "code": code, "message": message } }));
}

struct Call {
    id: Value,
    params: Value,
    handle: Handle,
}

/// The calls that have no answer yet, by their ids as JSON.
#[derive(Default)]
struct Open(Mutex<HashMap<String, Handle>>);

impl Open {
    fn all(&self) -> std::sync::MutexGuard<'_, HashMap<String, Handle>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn run() -> Exit {
    let open = Open::default();
    let (queue, calls) = mpsc::channel();
    std::thread::scope(|threads| {
        // One call at a time, so that no fix changes the tree under a run.
        threads.spawn(|| calls.into_iter().for_each(|call| answer(call, &open)));
        let mut stdin = io::stdin().lock();
        loop {
            let mut line = Vec::new();
            if !matches!((&mut stdin).take(LONGEST_MESSAGE).read_until(b'\n', &mut line), Ok(1..)) {
                break;
            }
            if line.len() as u64 == LONGEST_MESSAGE && !line.ends_with(b"\n") {
                stdin.skip_until(b'\n').ok();
                refuse(&Value::Null, INVALID_REQUEST, "the message is over the limit of 4 MiB");
                continue;
            }
            match serde_json::from_str(&text::decode(&line)) {
                Ok(message) => receive(&message, &open, &queue),
                Err(_) if line.trim_ascii().is_empty() => {}
                Err(error) => refuse(&Value::Null, PARSE_ERROR, &error.to_string()),
            }
        }
        // The calls that were sent are still answered.
        drop(queue);
    });
    Ok(0)
}

fn receive(message: &Value, open: &Open, queue: &mpsc::Sender<Call>) {
    let (id, params) = (&message["id"], &message["params"]);
    let Some(method) = message["method"].as_str() else {
        return refuse(id, INVALID_REQUEST, "a request is an object with a `method`");
    };
    let result = match method {
        "notifications/cancelled" => {
            return open.all().get(&params["requestId"].to_string()).into_iter().for_each(Handle::interrupt);
        }
        _ if id.is_null() => return,
        "initialize" => json!({
            "protocolVersion": VERSIONS.into_iter().find(|version| params["protocolVersion"] == *version).unwrap_or(VERSIONS[0]),
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "gate", "version": env!("CARGO_PKG_VERSION") },
            "instructions": INSTRUCTIONS,
        }),
        "ping" => json!({}),
        "tools/list" => json!({ "tools": tools::list() }),
        "tools/call" => {
            let handle = Handle::default();
            open.all().insert(id.to_string(), handle.clone());
            return drop(queue.send(Call { id: id.clone(), params: params.clone(), handle }));
        }
        _ => return refuse(id, UNKNOWN_METHOD, &format!("there is no method `{method}`")),
    };
    send(json!({ "id": id, "result": result }));
}

fn answer(Call { id, params, handle }: Call, open: &Open) {
    let (token, mut count) = (&params["_meta"]["progressToken"], 0);
    let progress = |line: &str| {
        if !token.is_null() && !handle.is_interrupted() {
            count += 1;
            let params = json!({ "progressToken": token, "progress": count, "message": line });
            send(json!({ "method": "notifications/progress", "params": params }));
        }
    };
    let name = params["name"].as_str().unwrap_or_default();
    let arguments = params.get("arguments").filter(|given| !given.is_null()).cloned().unwrap_or(json!({}));
    let result = tools::call(name, arguments, &handle, progress);
    open.all().remove(&id.to_string());
    let (text, is_error) = match result {
        _ if handle.is_interrupted() => return,
        Ok(text) => (text, false),
        Err(error @ tools::ToolError::Unknown(_)) => return refuse(&id, INVALID_PARAMS, &error.to_string()),
        Err(error) => (error.to_string(), true),
    };
    send(
        json!({ "id": id, "result": { "content": [{ "type": "text", "text": text }], "isError": is_error } }),
    );
}
