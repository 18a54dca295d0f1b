//! `gate mcp`: a Model Context Protocol server on stdio, with one JSON-RPC message to a line.

mod tools;

use std::collections::HashMap;
use std::io::{self, BufRead, Read, Write};
use std::sync::{Arc, Mutex, PoisonError, mpsc};

use serde_json::{Value, json};

use super::Exit;
use super::child::Handle;
use crate::os::locked;
use crate::text;

/// The revision in which each request names its version, and there is no handshake.
const STATELESS: &str = "2026-07-28";
/// Those that begin with `initialize`, newest first.
const WITH_HANDSHAKE: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
/// How long a client may keep a list, in milliseconds. Only another gate would give another.
const LIST_LIFETIME: u64 = 3_600_000;
const LONGEST_MESSAGE: u64 = 4 * text::MIB;
const INSTRUCTIONS: &str = "gate runs this repository's own checks on what changed. Call `fix` or `run` before you finish, \
    and fix what they report without weakening the checks.";

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const UNKNOWN_METHOD: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const UNSUPPORTED_VERSION: i32 = -32022;

fn send(message: &Value) {
    let mut stdout = io::stdout().lock();
    // A client that has gone closes stdin too, which ends the server.
    writeln!(stdout, "{message}").and_then(|()| stdout.flush()).ok();
}

/// The responses to one batch, which are sent together when its last request is done.
#[derive(Default)]
struct Batch(Mutex<Vec<Value>>);

impl Drop for Batch {
    fn drop(&mut self) {
        let responses = std::mem::take(self.0.get_mut().unwrap_or_else(PoisonError::into_inner));
        if !responses.is_empty() {
            send(&responses.into());
        }
    }
}

/// How one request is to be answered.
#[derive(Default)]
struct Reply {
    id: Value,
    is_stateless: bool,
    batch: Option<Arc<Batch>>,
}

fn server_info() -> Value {
    json!({ "name": "gate", "version": env!("CARGO_PKG_VERSION") })
}

impl Reply {
    fn respond(self, key: &str, value: Value) {
        let response = json!({ "jsonrpc": "2.0", "id": self.id, key: value });
        match &self.batch {
            Some(batch) => locked(&batch.0).push(response),
            None => send(&response),
        }
    }

    fn refuse(self, code: i32, message: &str) {
        self.respond("error", json!({ "code": code, "message": message }));
    }

    fn result(self, mut result: Value) {
        if self.is_stateless {
            result["resultType"] = "complete".into();
            result["_meta"] = json!({ "io.modelcontextprotocol/serverInfo": server_info() });
        }
        self.respond("result", result);
    }

    fn list(self, mut result: Value) {
        if self.is_stateless {
            (result["ttlMs"], result["cacheScope"]) = (LIST_LIFETIME.into(), "public".into());
        }
        self.result(result);
    }
}

struct Call {
    reply: Reply,
    params: Value,
    handle: Handle,
}

/// The calls that have no answer yet, by their ids as JSON.
#[derive(Default)]
struct Open(Mutex<HashMap<String, Handle>>);

impl Open {
    fn all(&self) -> std::sync::MutexGuard<'_, HashMap<String, Handle>> {
        locked(&self.0)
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
                Reply::default().refuse(INVALID_REQUEST, "the message is over the limit of 4 MiB");
                continue;
            }
            match serde_json::from_str(&text::decode(&line)) {
                Ok(Value::Array(messages)) if !messages.is_empty() => {
                    let batch = Arc::new(Batch::default());
                    for message in &messages {
                        receive(message, Some(batch.clone()), &open, &queue);
                    }
                }
                Ok(message) => receive(&message, None, &open, &queue),
                Err(_) if line.trim_ascii().is_empty() => {}
                Err(error) => Reply::default().refuse(PARSE_ERROR, &error.to_string()),
            }
        }
        // The calls that were sent are still answered.
        drop(queue);
    });
    Ok(0)
}

/// The error for a request whose `_meta` does not fit the revision that it names.
fn mismatch(meta: &Value) -> Option<Value> {
    let version = meta.get(VERSION_KEY)?;
    if version != STATELESS {
        let data = json!({ "supported": [STATELESS], "requested": version });
        return Some(
            json!({ "code": UNSUPPORTED_VERSION, "message": "Unsupported protocol version", "data": data }),
        );
    }
    let message = format!("`_meta` lacks {CAPABILITIES_KEY}");
    (!meta[CAPABILITIES_KEY].is_object()).then(|| json!({ "code": INVALID_PARAMS, "message": message }))
}

fn receive(message: &Value, batch: Option<Arc<Batch>>, open: &Open, queue: &mpsc::Sender<Call>) {
    let (params, method) = (&message["params"], message["method"].as_str());
    let is_stateless = params["_meta"].get(VERSION_KEY).is_some() || method == Some("server/discover");
    let reply = Reply { id: message["id"].clone(), is_stateless, batch };
    let Some(method) = method else {
        return reply.refuse(INVALID_REQUEST, "a request is an object with a `method`");
    };
    if method == "notifications/cancelled" {
        open.all().get(&params["requestId"].to_string()).into_iter().for_each(Handle::interrupt);
    }
    if reply.id.is_null() {
        return;
    }
    if let Some(error) = mismatch(&params["_meta"]) {
        return reply.respond("error", error);
    }
    match method {
        "server/discover" => reply.list(json!({
        "supportedVersions": [STATELESS],
        "capabilities": { "tools": {} },
        "instructions": INSTRUCTIONS,
        })),
        "initialize" if !is_stateless => {
            let asked = WITH_HANDSHAKE.into_iter().find(|version| params["protocolVersion"] == *version);
            reply.result(json!({
            "protocolVersion": asked.unwrap_or(WITH_HANDSHAKE[0]),
            "capabilities": { "tools": {} },
            "serverInfo": server_info(),
            "instructions": INSTRUCTIONS,
            }));
        }
        "ping" if !is_stateless => reply.result(json!({})),
        "tools/list" => reply.list(json!({ "tools": tools::list() })),
        "tools/call" => {
            let handle = Handle::default();
            open.all().insert(reply.id.to_string(), handle.clone());
            queue.send(Call { reply, params: params.clone(), handle }).ok();
        }
        _ => reply.refuse(UNKNOWN_METHOD, &format!("there is no method `{method}`")),
    }
}

fn answer(Call { reply, params, handle }: Call, open: &Open) {
    let (token, mut count) = (&params["_meta"]["progressToken"], 0);
    let progress = |line: &str| {
        if !token.is_null() && !handle.is_interrupted() {
            count += 1;
            let params = json!({ "progressToken": token, "progress": count, "message": line });
            send(&json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": params }));
        }
    };
    let name = params["name"].as_str().unwrap_or_default();
    let arguments = params.get("arguments").filter(|given| !given.is_null()).cloned().unwrap_or(json!({}));
    let result = tools::call(name, arguments, &handle, progress);
    open.all().remove(&reply.id.to_string());
    let (text, is_error) = match result {
        _ if handle.is_interrupted() => return,
        Ok(text) => (text, false),
        Err(error @ tools::ToolError::Unknown(_)) => return reply.refuse(INVALID_PARAMS, &error.to_string()),
        Err(error) => (error.to_string(), true),
    };
    reply.result(json!({ "content": [{ "type": "text", "text": text }], "isError": is_error }));
}
