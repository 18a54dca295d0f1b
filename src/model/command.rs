//! A command as a model. It remembers nothing, so each call gets all that has been said.

use serde_json::{Value, json};

use super::conversation::{
    Call, Conversation, NoJson, Question, Refusal, Tokens, Turn, json_in, tokens_in, too_slow,
};
use super::settings::Model;
use super::tools::Toolbox;
use super::wire::reason_in;
use crate::host::Host;
use crate::process::{Launch, OUTPUT_BYTES};
use crate::record::redact;
use crate::text;
use crate::unverified::Unverified;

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
    fn unwrap(&self, printed: &str) -> Result<String, NoReply> {
        let Some(field) = &self.model.reply_field else { return Ok(printed.to_owned()) };
        let envelope = json_in(printed)?;
        let shown = |value: &Value| text::of_value(value);
        if envelope["is_error"] == true || !envelope["error"].is_null() || envelope[field].is_null() {
            let said = [
                &envelope["error"]["message"],
                &envelope["error"],
                &envelope["result"],
                &envelope["errors"][0],
                &envelope["subtype"],
            ]
            .into_iter()
            .find(|said| !said.is_null());
            return Err(NoReply::Reported(text::clip(&said.map(shown).unwrap_or_default(), 300)));
        }
        Ok(shown(&envelope[field]))
    }
}

/// What an agent says it used, in Claude Code's or Gemini CLI's form.
fn tokens_of(envelope: &Value) -> Tokens {
    let Some(models) = envelope["stats"]["models"].as_object() else {
        return Tokens::of_messages(&envelope["usage"]);
    };
    let totals = models.values().filter_map(|model| model["tokens"]["total"].as_u64());
    Tokens { read: totals.reduce(u64::saturating_add), written: None }
}

/// The end of what a command printed, where its reason most likely is.
fn last_words(printed: &str) -> String {
    if let Some(reason) = json_in(printed).ok().and_then(|error| reason_in(&error)) {
        return text::clip(&reason, 600);
    }
    let is_telling = |line: &&str| !line.is_empty() && !line.starts_with("at ");
    let lines: Vec<&str> = printed.lines().map(str::trim).filter(is_telling).collect();
    text::clip(&lines[lines.len().saturating_sub(3)..].join(" "), 600)
}

impl Conversation for Chat {
    fn next(&mut self, host: &Host) -> Result<(Turn, Tokens), Unverified> {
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
        let last = last_words(&redact::mask(&ran.ending));
        let envelope = self.model.reply_field.as_ref().and_then(|_| json_in(&ran.stdout).ok());
        let mut tokens = envelope.as_ref().map(tokens_of).unwrap_or_default();
        let reply = match (ran.code, self.unwrap(&ran.stdout)) {
            (Some(126 | 127), _) => {
                return Err(Unverified::new(
                    format!("the model's command could not be started: {last}"),
                    "install it, or correct the command",
                ));
            }
            _ if ran.stdout.len() >= OUTPUT_BYTES => {
                return Err("the model's reply is over the limit of 256 KiB".into());
            }
            (Some(0), Ok(reply)) => reply,
            (Some(_), Err(why)) if json_in(&ran.stdout).is_ok() => {
                return Ok((Turn::Failed(why.to_string()), tokens));
            }
            (Some(0), Err(why)) => return Ok((Turn::Failed(why.to_string()), tokens)),
            _ => return Ok((Turn::Failed(format!("the model's command failed: {last}")), tokens)),
        };
        self.transcript += &format!("\nYou replied:\n{reply}\n");
        tokens.read.get_or_insert_with(|| tokens_in(&self.transcript));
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
