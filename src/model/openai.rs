//! Chat completions, with `json_schema` output.

use serde_json::{Value, json};

use super::conversation::{Call, Conversation, Question, Refusal, Turn};
use super::tools::Toolbox;
use super::wire::Wire;
use crate::doubt::Doubt;
use crate::host::Host;

pub struct Chat {
    wire: Wire,
    request: Value,
    messages: Vec<Value>,
}

impl Chat {
    pub fn new(question: &Question, tools: &Toolbox) -> Result<Self, Doubt> {
        let model = question.model;
        let wire = Wire::new(
            model,
            "https://api.openai.com",
            "chat/completions",
            model.key()?.map(|key| ("authorization", format!("Bearer {key}"))),
        )?;
        let format = json!({ "type": "json_schema", "json_schema": { "name": "reply", "strict": true, "schema": question.schema } });
        let mut request = json!({ "model": model.name, "max_completion_tokens": model.max_tokens });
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
}

impl Conversation for Chat {
    fn next(&mut self, host: &Host) -> Result<(Turn, Option<u64>), Doubt> {
        self.request["messages"] = self.messages.clone().into();
        let answer = self.wire.post(host, &self.request)?;
        let (message, ending) =
            (&answer["choices"][0]["message"], answer["choices"][0]["finish_reason"].as_str());
        let said = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let call = |call: &Value| {
            let arguments = &call["function"]["arguments"];
            Call {
                id: said(&call["id"]),
                name: said(&call["function"]["name"]),
                input: serde_json::from_str(&said(arguments)).unwrap_or_else(|_| arguments.clone()),
            }
        };
        let count = |key: &str| answer["usage"][key].as_u64();
        let tokens = count("prompt_tokens")
            .zip(count("completion_tokens"))
            .map(|(read, written)| read.saturating_add(written));
        let turn = match (ending, message["tool_calls"].as_array().filter(|calls| !calls.is_empty())) {
            _ if ending == Some("content_filter") || !said(&message["refusal"]).is_empty() => {
                return Err(super::conversation::refused(&said(&message["refusal"])));
            }
            (Some("length"), _) => return Err(super::conversation::cut_off()),
            (Some("error"), _) => {
                return Ok((Turn::Failed("the server broke off its answer".into()), tokens));
            }
            (_, Some(calls)) => Turn::Calls(calls.iter().map(call).collect()),
            // A server refuses to be sent an empty message again.
            _ if said(&message["content"]).is_empty() => {
                return Ok((Turn::Failed("the server's answer holds no reply".into()), tokens));
            }
            _ => Turn::Reply(said(&message["content"])),
        };
        self.messages.push(message.clone());
        Ok((turn, tokens))
    }

    fn tell(&mut self, text: &str) {
        self.messages.push(json!({ "role": "user", "content": text }));
    }

    fn report(&mut self, results: Vec<(Call, Result<String, Refusal>)>) {
        let message = |(call, result): (Call, Result<String, Refusal>)| json!({ "role": "tool", "tool_call_id": call.id, "content": result.unwrap_or_else(|why| format!("error: {why}")) });
        self.messages.extend(results.into_iter().map(message));
    }
}
