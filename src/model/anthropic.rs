//! The Messages API, with structured output.

use serde_json::{Value, json};

use super::conversation::{Call, Conversation, Question, Refusal, Turn};
use super::tools::Toolbox;
use super::wire::Wire;
use crate::doubt::Doubt;
use crate::host::Host;

/// Every model, and every server that copies the API, takes this one. `headers` may name a later one.
const VERSION: &str = "2023-06-01";

pub struct Chat {
    wire: Wire,
    request: Value,
    messages: Vec<Value>,
}

impl Chat {
    pub fn new(question: &Question, tools: &Toolbox) -> Result<Self, Doubt> {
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
    fn next(&mut self, host: &Host) -> Result<(Turn, Option<u64>), Doubt> {
        self.request["messages"] = self.messages.clone().into();
        let answer = self.wire.post(host, &self.request)?;
        let blocks = |kind: &'static str| {
            answer["content"].as_array().into_iter().flatten().filter(move |block| block["type"] == kind)
        };
        let said = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let text: String = blocks("text").map(|block| said(&block["text"])).collect();
        let calls: Vec<Call> = blocks("tool_use")
            .map(|block| Call {
                id: said(&block["id"]),
                name: said(&block["name"]),
                input: block["input"].clone(),
            })
            .collect();
        let counts = answer["usage"].as_object().map(|usage| {
            usage
                .iter()
                .filter(|(name, _)| name.ends_with("_tokens"))
                .filter_map(|(_, count)| count.as_u64())
                .fold(0, u64::saturating_add)
        });
        let turn = match answer["stop_reason"].as_str().unwrap_or_default() {
            "refusal" => return Err(super::conversation::refused(&text)),
            "max_tokens" | "model_context_window_exceeded" => return Err(super::conversation::cut_off()),
            _ if !calls.is_empty() => Turn::Calls(calls),
            _ if text.is_empty() => {
                return Ok((Turn::Failed("the server's answer holds no reply".into()), counts));
            }
            _ => Turn::Reply(text),
        };
        // Thinking blocks must go back as they came.
        self.messages.push(json!({ "role": "assistant", "content": answer["content"] }));
        Ok((turn, counts))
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
