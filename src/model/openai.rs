//! Chat completions, with `json_schema` output.

use serde_json::{Value, json};

use super::conversation::{Call, Conversation, Question, Refusal, Tokens, Turn, arguments, string};
use super::tools::Toolbox;
use super::wire::{Wire, reason_in};
use crate::host::Host;
use crate::unverified::Unverified;

const LIMIT: &str = "max_completion_tokens";

pub struct Chat {
    wire: Wire,
    request: Value,
    messages: Vec<Value>,
}

impl Chat {
    pub fn new(question: &Question, tools: &Toolbox) -> Result<Self, Unverified> {
        let model = question.model;
        let wire = Wire::new(
            model,
            "https://api.openai.com",
            "chat/completions",
            model.key()?.map(|key| ("authorization", format!("Bearer {key}"))),
        )?;
        let format = json!({ "type": "json_schema", "json_schema": { "name": "reply", "strict": true, "schema": question.schema } });
        let mut request = json!({ "model": model.name, LIMIT: model.max_tokens });
        if model.structured_output {
            request["response_format"] = format;
        }
        let describe = |tool: &super::tools::Tool| json!({ "type": "function", "function": { "name": tool.name, "description": tool.description, "parameters": tool.schema() } });
        if tools.offered().next().is_some() {
            request["tools"] = tools.offered().map(describe).collect();
        }
        Ok(Self {
            wire,
            request,
            messages: vec![
                json!({ "role": "system", "content": question.system }),
                json!({ "role": "user", "content": question.text() }),
            ],
        })
    }

    /// An older server knows the limit only as `max_tokens`.
    fn post(&mut self, host: &Host) -> Result<Value, Unverified> {
        let answer = self.wire.post(host, &self.request);
        if answer.as_ref().is_err_and(|refusal| refusal.reason.contains(LIMIT))
            && let Some(limit) = self.request.as_object_mut().and_then(|fields| fields.shift_remove(LIMIT))
        {
            self.request["max_tokens"] = limit;
            return self.wire.post(host, &self.request);
        }
        answer
    }
}

/// Content is text, or a list of parts of which some are text.
fn text_of(content: &Value) -> String {
    match content.as_array() {
        Some(parts) => {
            parts.iter().filter(|part| part["type"] == "text").map(|part| string(&part["text"])).collect()
        }
        None => string(content),
    }
}

impl Conversation for Chat {
    fn next(&mut self, host: &Host) -> Result<(Turn, Tokens), Unverified> {
        self.request["messages"] = self.messages.clone().into();
        let answer = match self.post(host) {
            Err(unverified) if self.messages.len() == 2 && unverified.reason.contains("/responses") => {
                return Ok((Turn::Moved(unverified), Tokens::default()));
            }
            answer => answer?,
        };
        let choice = &answer["choices"][0];
        let (message, ending) = (&choice["message"], choice["finish_reason"].as_str().unwrap_or_default());
        let call = |call: &Value| Call {
            id: string(&call["id"]),
            name: string(&call["function"]["name"]),
            input: arguments(&call["function"]["arguments"]),
        };
        let calls: Vec<Call> = message["tool_calls"].as_array().into_iter().flatten().map(call).collect();
        let (text, refusal) = (text_of(&message["content"]), string(&message["refusal"]));
        let reason = reason_in(choice).or_else(|| reason_in(&answer)).unwrap_or_default();
        let turn = match ending {
            _ if !refusal.is_empty() => Turn::refused(&refusal),
            "content_filter" => Turn::refused(ending),
            "length" => Turn::cut_off(ending),
            "error" => Turn::broken_off(&reason),
            _ if !calls.is_empty() => Turn::Calls(calls),
            _ if text.is_empty() => Turn::empty(&reason),
            _ => Turn::Reply(text),
        };
        if turn.is_remembered() {
            self.messages.push(message.clone());
        }
        let usage = &answer["usage"];
        Ok((
            turn,
            Tokens { read: usage["prompt_tokens"].as_u64(), written: usage["completion_tokens"].as_u64() },
        ))
    }

    fn tell(&mut self, text: &str) {
        self.messages.push(json!({ "role": "user", "content": text }));
    }

    fn report(&mut self, results: Vec<(Call, Result<String, Refusal>)>) {
        let message = |(call, result): (Call, Result<String, Refusal>)| json!({ "role": "tool", "tool_call_id": call.id, "content": result.unwrap_or_else(|why| format!("error: {why}")) });
        self.messages.extend(results.into_iter().map(message));
    }
}
