//! Asks a model, and takes only a reply that fits its schema.

mod anthropic;
mod browser;
mod command;
mod conversation;
mod openai;
mod responses;
mod settings;
mod shared;
mod tools;
mod wire;

use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::Value;

pub use browser::App;
pub use conversation::Question;
use conversation::{Call, Conversation, Tokens, Turn, fewest_tokens_in, json_in, tokens_in};
pub use settings::{Model, Provider, choose, keys};
pub use shared::Shared;
pub use tools::Toolbox;

use crate::host::Host;
use crate::record::redact;
use crate::text;
use crate::unverified::Unverified;

/// How often one question is put.
const ATTEMPTS: u64 = 3;
/// How often a model may use tools before it must answer.
const MOST_ROUNDS: usize = 40;
/// A prompt of fewer tokens fits any server's context.
const SHORTEST_CUT: u64 = 512;

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub calls: u64,
    pub tokens: u64,
    pub attempts: u64,
}

/// A command reads files by itself, so its reply may quote a secret that no prompt held.
fn mask(reply: &mut Value) {
    match reply {
        Value::String(text) => *text = redact::mask(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(mask),
        Value::Object(fields) => fields.values_mut().for_each(mask),
        _ => {}
    }
}

#[derive(Debug, thiserror::Error)]
#[error("not a valid JSON Schema: {0}")]
pub struct InvalidSchema(String);

pub fn validator(schema: &Value) -> Result<jsonschema::Validator, InvalidSchema> {
    jsonschema::validator_for(schema).map_err(|error| InvalidSchema(text::clip(&error.to_string(), 200)))
}

fn log(host: &Host, title: &str, said: &str) {
    let file = std::fs::File::options().create(true).append(true).open(&host.log);
    file.and_then(|mut file| writeln!(file, "--- {title}\n{}", redact::mask(said))).ok();
}

/// A server with too small a context may drop the start of a prompt and say nothing.
fn check_all_was_read(question: &Question, tokens: Tokens) -> Result<(), Unverified> {
    let Some(read) = tokens.read.filter(|read| *read > 0 && question.model.provider != Provider::Command)
    else {
        return Ok(());
    };
    let fewest = fewest_tokens_in(question.system) + fewest_tokens_in(&question.prompt);
    if read >= fewest || fewest < SHORTEST_CUT {
        return Ok(());
    }
    Err(Unverified::new(
        format!(
            "the server read {read} tokens of a prompt that has at least {fewest}, so the model did not see all of it"
        ),
        format!("give the server a larger context, or set the model's `max_prompt_bytes` to {}", 2 * read),
    ))
}

/// `objection` says why a reply that fits the schema will not do, given what the browser showed.
pub fn ask(
    host: &Host,
    shared: &Shared,
    question: &Question,
    tools: &mut Toolbox,
    usage: &mut Usage,
    objection: impl Fn(&Value, &[String]) -> Result<Option<String>, Unverified>,
) -> Result<Value, Unverified> {
    let validator = validator(question.schema).map_err(|mistake| mistake.to_string())?;
    let mut conversation: Box<dyn Conversation> = match question.model.provider {
        Provider::Command => Box::new(command::Chat::new(question, tools)),
        Provider::Openai if question.model.takes_responses() => {
            Box::new(responses::Chat::new(question, tools)?)
        }
        Provider::Openai => Box::new(openai::Chat::new(question, tools)?),
        Provider::Anthropic => Box::new(anthropic::Chat::new(question, tools)?),
    };
    log(host, "prompt", &question.prompt);
    let (mut attempts, mut rounds) = (0, 0);
    loop {
        usage.attempts = usage.attempts.max(attempts + 1);
        if shared.calls.fetch_add(1, Relaxed) >= question.budget.0
            || shared.tokens.load(Relaxed) >= question.budget.1
        {
            let (calls, tokens) = question.budget;
            return Err(Unverified::new(
                format!("the run's budget of {calls} calls and {tokens} tokens is spent"),
                "raise the input max_model_calls or max_model_tokens",
            ));
        }
        usage.calls += 1;
        let (turn, counted) = conversation.next(host)?;
        if let Turn::Moved(unverified) = turn {
            log(host, "the Responses API is asked instead", &unverified.reason);
            conversation = Box::new(responses::Chat::new(question, tools)?);
            continue;
        }
        let tokens =
            counted.total().unwrap_or_else(|| tokens_in(question.system) + tokens_in(&question.prompt));
        usage.tokens = usage.tokens.saturating_add(tokens);
        shared.tokens.fetch_add(tokens.min(u32::MAX.into()), Relaxed);
        check_all_was_read(question, counted)?;
        let mut fix = "read the step's log, and try a stronger model";
        let fault = match turn {
            Turn::Stopped(unverified) | Turn::Moved(unverified) => {
                return Err(Unverified {
                    reason: redact::mask(&unverified.reason).into_owned(),
                    ..unverified
                });
            }
            Turn::Calls(_) | Turn::Paused if rounds == MOST_ROUNDS => {
                return Err(format!("the model gave no reply in {MOST_ROUNDS} rounds of tools").into());
            }
            Turn::Calls(calls) => {
                rounds += 1;
                let run = |call: Call| {
                    let result = tools.call(host, shared, &call.name, &call.input)?;
                    log(
                        host,
                        &format!("{} {}", call.name, call.input),
                        &result.as_ref().map_or_else(ToString::to_string, String::clone),
                    );
                    Ok((call, result))
                };
                conversation.report(calls.into_iter().map(run).collect::<Result<_, Unverified>>()?);
                continue;
            }
            Turn::Paused => {
                rounds += 1;
                continue;
            }
            Turn::Failed(why) => {
                log(host, "no reply", &why);
                fix = "fix what the model's server or command reports; the step's log has all of it";
                why
            }
            Turn::Reply(said) => {
                log(host, "reply", &said);
                let misfit = |reply: &Value| {
                    validator.validate(reply).err().map(|error| {
                        format!(
                            "it does not fit the schema at `{}`: {}",
                            error.instance_path(),
                            text::clip(&error.to_string(), 300)
                        )
                    })
                };
                let why = match json_in(&said) {
                    Ok(mut reply) => match misfit(&reply)
                        .map_or_else(|| objection(&reply, &tools.seen), |why| Ok(Some(why)))?
                    {
                        Some(why) => why,
                        None => {
                            mask(&mut reply);
                            return Ok(reply);
                        }
                    },
                    Err(why) => why.to_string(),
                };
                conversation
                    .tell(&format!("Your reply was not accepted: {why}. Reply again, with JSON alone."));
                format!("the reply was not accepted: {why}")
            }
        };
        attempts += 1;
        if attempts == ATTEMPTS {
            return Err(Unverified::new(format!("after {ATTEMPTS} attempts, {}", redact::mask(&fault)), fix));
        }
    }
}
