//! The Messages API, with structured output.

use serde_json::{Value, json};

use super::conversation::{Call, Conversation, Question, Refusal, Tokens, Turn, string};
use super::tools::Toolbox;
use super::wire::{Wire, reason_in};
use crate::host::Host;
use crate::unverified::Unverified;

/// Every model, and every server that copies the API, takes this one. `headers` may name a later one.
const VERSION: &str = "2023-06-01";

pub struct Chat {
    wire: Wire,
    request: Value,
    messages: Vec<Value>,
}

impl Chat {
    pub fn new(question: &Question, tools: &Toolbox) -> Result<Self, Unverified> {
        let model = question.model;
        let headers = model
            .key()?
            .map(|key| ("x-api-key", key))
            .into_iter()
            .chain([("anthropic-version", VERSION.to_owned())]);
        let output = json!({ "format": { "type": "json_schema", "schema": question.schema } });
        let mut request =
            json!({ "model": model.name, "max_tokens": model.max_tokens, "system": question.system });
        if model.structured_output {
            request["output_config"] = output;
        }
        if tools.offered().next().is_some() {
            request["tools"] = tools.offered().map(|tool| json!({ "name": tool.name, "description": tool.description, "input_schema": tool.schema() })).collect();
        }
        Ok(Self {
            wire: Wire::new(model, "https://api.anthropic.com", "messages", headers)?,
            request,
            messages: vec![json!({ "role": "user", "content": question.text() })],
        })
    }
}

impl Conversation for Chat {
    fn next(&mut self, host: &Host) -> Result<(Turn, Tokens), Unverified> {
        self.request["messages"] = self.messages.clone().into();
        let answer = self.wire.post(host, &self.request)?;
        let blocks = |kind: &'static str| {
            answer["content"].as_array().into_iter().flatten().filter(move |block| block["type"] == kind)
        };
        let text: String = blocks("text").map(|block| string(&block["text"])).collect();
        let calls: Vec<Call> = blocks("tool_use")
            .map(|block| Call {
                id: string(&block["id"]),
                name: string(&block["name"]),
                input: block["input"].clone(),
            })
            .collect();
        let turn = match answer["stop_reason"].as_str().unwrap_or_default() {
            "refusal" => Turn::refused(answer["stop_details"]["explanation"].as_str().unwrap_or(&text)),
            reason @ ("max_tokens" | "model_context_window_exceeded") => Turn::cut_off(reason),
            // Neither its text nor its calls may be used.
            reason @ "schema_enforcement_failed" => Turn::broken_off(reason),
            "pause_turn" => Turn::Paused,
            _ if !calls.is_empty() => Turn::Calls(calls),
            _ if text.is_empty() => Turn::empty(&reason_in(&answer).unwrap_or_default()),
            _ => Turn::Reply(text),
        };
        if turn.is_remembered() {
            // Thinking blocks must go back as they came.
            self.messages.push(json!({ "role": "assistant", "content": answer["content"] }));
        }
        Ok((turn, Tokens::of_messages(&answer["usage"])))
    }

    fn tell(&mut self, text: &str) {
        self.messages.push(json!({ "role": "user", "content": text }));
    }

    fn report(&mut self, results: Vec<(Call, Result<String, Refusal>)>) {
        let block = |(call, result): (Call, Result<String, Refusal>)| json!({ "type": "tool_result", "tool_use_id": call.id, "is_error": result.is_err(), "content": result.unwrap_or_else(|why| why.to_string()) });
        self.messages
            .push(json!({ "role": "user", "content": results.into_iter().map(block).collect::<Vec<_>>() }));
    }
}
