//! A command as a model. It remembers nothing, so each call gets all that has been said.

use serde_json::{Value, json};

use super::conversation::{
    Call, Conversation, NoJson, Question, Refusal, Turn, json_in, tokens_in, too_slow,
};
use super::settings::Model;
use super::tools::Toolbox;
use crate::doubt::Doubt;
use crate::host::Host;
use crate::process::{Launch, OUTPUT_BYTES};
use crate::record::redact;
use crate::text;

pub struct Chat {
    model: Model,
    schema: Value,
    has_tools: bool,
    transcript: String,
}

#[derive(Debug, thiserror::Error)]
enum NoReply {
    #[error("the command's output cannot be read: {0}")]
    Unreadable(#[from] NoJson),
    #[error("the command gave no reply: {0}")]
    Reported(String),
}

impl Chat {
    pub fn new(question: &Question, tools: &Toolbox) -> Self {
        let listed: String = tools
            .offered()
            .map(|tool| format!("- {}({}): {}\n", tool.name, tool.parameters.join(", "), tool.description))
            .collect();
        let (mut schema, mut usage) = (question.schema.clone(), String::new());
        if !listed.is_empty() {
            // A command has no channel for tools, so a call takes the place of the reply.
            let nullable = json!({ "type": ["string", "null"] });
            let input: serde_json::Map<_, _> = tools
                .offered()
                .flat_map(|tool| tool.parameters)
                .map(|name| ((*name).to_owned(), nullable.clone()))
                .collect();
            let object = |fields: Value| json!({ "type": "object", "required": fields.as_object().into_iter().flat_map(|all| all.keys()).collect::<Vec<_>>(), "properties": fields, "additionalProperties": false });
            schema = object(
                json!({ "tool": nullable, "input": object(input.into()), "reply": { "anyOf": [schema, { "type": "null" }] } }),
            );
            usage = format!(
                "To use a tool, set `tool` and `input`, and you will be asked again with its result. To answer, set `reply`.\n{listed}\n"
            );
        }
        let transcript = format!(
            "{}\n\n{}\n\n{usage}The JSON Schema of your reply:\n{schema}\n",
            question.system.trim_end(),
            question.prompt.trim_end()
        );
        Self { model: question.model.clone(), schema, has_tools: !listed.is_empty(), transcript }
    }

    /// The reply within what the command printed.
    fn unwrap(&self, printed: &str) -> Result<(String, Option<u64>), NoReply> {
        let Some(field) = &self.model.reply_field else { return Ok((printed.to_owned(), None)) };
        let envelope = json_in(printed)?;
        let shown = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        if envelope["is_error"] == true || !envelope["error"].is_null() || envelope[field].is_null() {
            let said = [
                &envelope["error"]["message"],
                &envelope["error"],
                &envelope["result"],
                &envelope["subtype"],
            ]
            .into_iter()
            .find(|said| !said.is_null());
            return Err(NoReply::Reported(text::clip(&said.map(shown).unwrap_or_default(), 300)));
        }
        let count = |key: &str| envelope["usage"][key].as_u64();
        Ok((
            shown(&envelope[field]),
            count("input_tokens")
                .zip(count("output_tokens"))
                .map(|(read, written)| read.saturating_add(written)),
        ))
    }
}

impl Conversation for Chat {
    fn next(&mut self, host: &Host) -> Result<(Turn, Option<u64>), Doubt> {
        let [prompt, schema] = ["prompt.md", "schema.json"].map(|name| host.out.join(name));
        std::fs::write(&prompt, &self.transcript)?;
        std::fs::write(&schema, self.schema.to_string())?;
        let command = format!("exec <{}\n{}", text::quote(&prompt.to_string_lossy()), self.model.command);
        let mut launch = Launch { command, ..host.launch.clone() };
        launch.env.push(("GATE_SCHEMA".into(), schema.into()));
        if !self.model.name.is_empty() {
            launch.env.push(("GATE_MODEL_NAME".into(), self.model.name.clone().into()));
        }
        let patience = self.model.patience()?;
        let ran =
            host.run_as(&launch, host.log.clone(), Some(patience))?.ok_or_else(|| too_slow(patience))?;
        let last = text::clip(redact::mask(&ran.ending).lines().last().unwrap_or_default(), 300);
        let (reply, tokens) = match (ran.code, self.unwrap(&ran.stdout)) {
            (Some(126 | 127), _) => {
                return Err(Doubt::new(
                    format!("the model's command could not be started: {last}"),
                    "install it, or correct the command",
                ));
            }
            _ if ran.stdout.len() >= OUTPUT_BYTES => {
                return Err("the model's reply is over the limit of 256 KiB".into());
            }
            (Some(0), Ok(reply)) => reply,
            (Some(_), Err(why)) if json_in(&ran.stdout).is_ok() => {
                return Ok((Turn::Failed(why.to_string()), None));
            }
            (Some(0), Err(why)) => return Ok((Turn::Failed(why.to_string()), None)),
            _ => return Ok((Turn::Failed(format!("the model's command failed: {last}")), None)),
        };
        self.transcript += &format!("\nYou replied:\n{reply}\n");
        let tokens = tokens.or(Some(tokens_in(&self.transcript)));
        let turn = match json_in(&reply).ok().filter(|_| self.has_tools) {
            Some(said) if said["tool"].is_string() => Turn::Calls(vec![Call {
                id: String::new(),
                name: said["tool"].as_str().unwrap_or_default().into(),
                input: said["input"].clone(),
            }]),
            Some(said) if said["reply"].is_object() => Turn::Reply(said["reply"].to_string()),
            _ => Turn::Reply(reply),
        };
        Ok((turn, tokens))
    }

    fn tell(&mut self, text: &str) {
        self.transcript += &format!("\n{text}\n");
    }

    fn report(&mut self, results: Vec<(Call, Result<String, Refusal>)>) {
        for (call, result) in results {
            self.tell(&format!(
                "The result of {}:\n{}",
                call.name,
                result.unwrap_or_else(|why| format!("error: {why}"))
            ));
        }
    }
}
