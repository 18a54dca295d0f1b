//! OpenAI's Responses API, with `json_schema` output. Nothing is stored on the server, so each request holds all that was said.

use serde_json::{Value, json};

use super::conversation::{Call, Conversation, Question, Refusal, Tokens, Turn, arguments, string};
use super::tools::{Tool, Toolbox};
use super::wire::{Wire, reason_in};
use crate::host::Host;
use crate::unverified::Unverified;

pub struct Chat {
    wire: Wire,
    request: Value,
    input: Vec<Value>,
}

fn function(tool: &Tool) -> Value {
    // Some of the tools' parameters are optional, which a strict schema does not allow.
    json!({ "type": "function", "name": tool.name, "description": tool.description, "parameters": tool.schema(), "strict": false })
}

fn of_type<'a>(list: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    list.as_array().into_iter().flatten().filter(move |item| item["type"] == kind)
}

fn turn_in(answer: &Value) -> Turn {
    // A model may remark on its work before it answers.
    let message =
        of_type(&answer["output"], "message").filter(|message| message["phase"] != "commentary").last();
    let content = message.map_or(&Value::Null, |message| &message["content"]);
    let text: String = of_type(content, "output_text").map(|part| string(&part["text"])).collect();
    let call = |call: &Value| Call {
        id: string(&call["call_id"]),
        name: string(&call["name"]),
        input: arguments(&call["arguments"]),
    };
    let calls: Vec<Call> = of_type(&answer["output"], "function_call").map(call).collect();
    if let Some(refusal) = of_type(content, "refusal").next() {
        return Turn::refused(&string(&refusal["refusal"]));
    }
    let unfinished = string(&answer["incomplete_details"]["reason"]);
    match answer["status"].as_str().unwrap_or("completed") {
        "incomplete" if unfinished == "content_filter" => Turn::refused(&unfinished),
        "incomplete" => Turn::cut_off(&unfinished),
        "completed" if !calls.is_empty() => Turn::Calls(calls),
        "completed" if text.is_empty() => Turn::empty(&reason_in(answer).unwrap_or_default()),
        "completed" => Turn::Reply(text),
        status => Turn::broken_off(&reason_in(answer).unwrap_or(status.to_owned())),
    }
}

impl Chat {
    pub fn new(question: &Question, tools: &Toolbox) -> Result<Self, Unverified> {
        let model = question.model;
        let key = model.key()?.map(|key| ("authorization", format!("Bearer {key}")));
        let mut request = json!({
            "model": model.name,
            "instructions": question.system,
            "max_output_tokens": model.max_tokens,
            "store": false,
            // Without it, reasoning that is not stored cannot be sent back.
            "include": ["reasoning.encrypted_content"],
        });
        if model.structured_output {
            let format =
                json!({ "type": "json_schema", "name": "reply", "strict": true, "schema": question.schema });
            request["text"] = json!({ "format": format });
        }
        if tools.offered().next().is_some() {
            request["tools"] = tools.offered().map(function).collect();
        }
        Ok(Self {
            wire: Wire::new(model, "https://api.openai.com", "responses", key)?,
            request,
            input: vec![json!({ "role": "user", "content": question.text() })],
        })
    }
}

impl Conversation for Chat {
    fn next(&mut self, host: &Host) -> Result<(Turn, Tokens), Unverified> {
        self.request["input"] = self.input.clone().into();
        let answer = self.wire.post(host, &self.request)?;
        let (turn, usage) = (turn_in(&answer), &answer["usage"]);
        if turn.is_remembered() {
            self.input.extend(answer["output"].as_array().into_iter().flatten().cloned());
        }
        Ok((turn, Tokens { read: usage["input_tokens"].as_u64(), written: usage["output_tokens"].as_u64() }))
    }

    fn tell(&mut self, text: &str) {
        self.input.push(json!({ "role": "user", "content": text }));
    }

    fn report(&mut self, results: Vec<(Call, Result<String, Refusal>)>) {
        for (call, result) in results {
            let output = result.unwrap_or_else(|why| format!("error: {why}"));
            self.input.push(json!({ "type": "function_call_output", "call_id": call.id, "output": output }));
        }
    }
}
