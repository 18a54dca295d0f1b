//! The manual's reference pages, from the pipeline schema and the definitions of the commands.

use clap::{Arg, Command};
use serde_json::Value;

/// Each table of a pipeline file, as it is written, with its definition in the schema.
const TABLES: &[(&str, &str)] = &[
    ("`[steps.NAME]`", "Step"),
    ("A step's `requires`", "Requirement"),
    ("A step's `parse`", "ParseSpec"),
    ("A step's `service`", "Service"),
    ("A step's `ask`", "Ask"),
    ("`ask.browser`", "Browser"),
    ("`cache`", "Dependencies"),
    ("`[stages.NAME]`", "Stage"),
    ("`[jobs.NAME]`", "Job"),
    ("A job's `services`", "ServiceUse"),
    ("`[services.NAME]`", "ServiceSpec"),
    ("A service's `container`", "ContainerSpec"),
    ("`[sandbox]`", "SandboxSettings"),
    ("`[hooks.NAME]`", "Hook"),
    ("`[inputs.NAME]`", "Input"),
    ("`[rules.NAME]`", "Rule"),
    ("`verdicts`", "VerdictSpec"),
    ("`[verdict_on]`", "VerdictOn"),
    ("`[severity.NAME]`", "SeverityRule"),
    ("A severity rule's `match`", "Matcher"),
    ("`[metrics.NAME]`", "MetricSpec"),
    ("`[settled.NAME]`", "WaivedCheck"),
    ("`[exceptions.NAME]`", "Exception"),
    ("`[reports.NAME]`", "Report"),
    ("`[tools.NAME]`", "Tool"),
    ("A tool's `coverage`", "Measuring"),
    ("A tool's `helpers`", "Helper"),
    ("A tool's `examples`", "Example"),
    ("An example's `finds`", "Expected"),
    ("`[formats.NAME]`", "LineFormat"),
    ("`[projects.KIND]`", "ProjectKind"),
    ("`[kinds.NAME]`", "FileKind"),
    ("`[imports.LANGUAGE]`", "ImportRules"),
    ("`[paths]`", "Paths"),
    ("`[declared]`", "Declaring"),
    ("`[import]`", "Importing"),
    ("`[import.actions.NAME]`", "Action"),
    ("`[import.hooks.ID]`", "KnownHook"),
    ("`[runners.NAME]`", "CiRunner"),
    ("`[checkout]`", "Carrying"),
    ("`[flaky]`", "Flaky"),
    ("`[models.TIER]`", "Model"),
    ("`[asking]`", "Asking"),
    ("`[ship]`", "Ship"),
];

fn cell(text: &str) -> String {
    text.replace('\n', " ").replace('|', "\\|")
}

/// The values that a key may have, if they are few.
fn choices<'a>(schema: &'a Value, key: &'a Value) -> Vec<&'a str> {
    if let Some(name) = key["$ref"].as_str().and_then(|path| path.strip_prefix("#/definitions/")) {
        return choices(schema, &schema["definitions"][name]);
    }
    let mut all: Vec<&str> = key["const"].as_str().into_iter().collect();
    all.extend(key["enum"].as_array().into_iter().flatten().filter_map(Value::as_str));
    for list in ["allOf", "anyOf", "oneOf"] {
        for inner in key[list].as_array().into_iter().flatten() {
            all.extend(choices(schema, inner));
        }
    }
    all
}

fn key_table(schema: &Value, title: &str, table: &Value) -> String {
    let about = table["description"].as_str().map(|text| format!("{text}\n\n")).unwrap_or_default();
    let mut section = format!("\n## {title}\n\n{about}| Key | Meaning |\n|---|---|\n");
    for (name, key) in table["properties"].as_object().into_iter().flatten() {
        // A tool's table repeats the keys of a step, with no description.
        let Some(meaning) = key["description"].as_str().or(key["anyOf"][0]["description"].as_str()) else {
            continue;
        };
        let mut meaning = cell(meaning);
        let choices = choices(schema, key);
        if !choices.is_empty() && name != "uses" {
            meaning += &format!(" Values: `{}`.", choices.join("`, `"));
        }
        section += &format!("| `{name}` | {meaning} |\n");
    }
    section
}

pub fn keys() -> String {
    let schema = crate::pipeline::schema();
    let mut page = "# Pipeline keys\n\n`gate list --keys` prints this page from the [schema](../../schemas/pipeline.json). \
        [The pipeline language](pipelines.md) explains them with\nexamples. Where a key takes a list, you can write a single item without brackets. \
        Conditions and templates are [expressions](expressions.md).\n"
        .to_owned();
    page += &key_table(&schema, "The top level", &schema);
    for (title, definition) in TABLES {
        page += &key_table(&schema, title, &schema["definitions"][definition]);
    }
    page
}

fn spelling(argument: &Arg) -> String {
    let takes_value = argument.get_num_args().is_some_and(|count| count.takes_values());
    let value =
        argument.get_value_names().and_then(|names| names.first()).map_or("VALUE", |name| name.as_str());
    let mut flags: Vec<String> =
        argument.get_short().map(|letter| format!("-{letter}")).into_iter().collect();
    flags.extend(argument.get_long().map(|long| format!("--{long}")));
    format!("{} {}", flags.join(", "), if takes_value { value } else { "" }).trim().to_owned()
}

fn meaning(argument: &Arg) -> String {
    let mut parts: Vec<String> = argument.get_help().map(ToString::to_string).into_iter().collect();
    if argument.get_num_args().is_some_and(|count| count.takes_values()) {
        let values: Vec<String> =
            argument.get_possible_values().iter().map(|it| it.get_name().to_owned()).collect();
        parts.extend((!values.is_empty()).then(|| format!("Values: `{}`", values.join("`, `"))));
        parts.extend(argument.get_default_values().iter().map(|it| format!("By default `{}`", it.display())));
    }
    cell(&parts.join(". "))
}

fn row(argument: &Arg) -> String {
    format!("| `{}` | {} |\n", cell(&spelling(argument)), meaning(argument))
}

fn add_command(page: &mut String, name: &str, command: &Command, run: &Command) {
    let about = command.get_long_about().or(command.get_about()).map(ToString::to_string).unwrap_or_default();
    *page += &format!("\n## `{name}`\n\n{}.\n", about.trim_end_matches('.'));
    let (mut rows, mut as_in_run) = (String::new(), Vec::new());
    for argument in command.get_arguments() {
        if argument.is_hide_set() || argument.get_id() == "help" || argument.is_global_set() && name != "gate"
        {
            continue;
        }
        let is_repeated = name != "gate run" && run.get_arguments().any(|other| row(other) == row(argument));
        match argument.get_long() {
            Some(long) if is_repeated && name != "gate" => as_in_run.push(format!("`--{long}`")),
            _ => rows += &row(argument),
        }
    }
    if !rows.is_empty() {
        *page += &format!("\n| Argument | Meaning |\n|---|---|\n{rows}");
    }
    if !as_in_run.is_empty() {
        *page += &format!("\nIt also takes these flags of `gate run`: {}.\n", as_in_run.join(", "));
    }
    for inner in command.get_subcommands().filter(|inner| !inner.is_hide_set() && inner.get_name() != "help")
    {
        add_command(page, &format!("{name} {}", inner.get_name()), inner, run);
    }
}

pub fn commands(mut gate: Command) -> String {
    gate.build();
    let mut page = "# Commands\n\n`gate list --commands` prints this page. [Running gate](running.md) has the exit codes \
        and the reports.\n"
        .to_owned();
    add_command(&mut page, "gate", &gate, gate.find_subcommand("run").unwrap_or(&gate));
    page
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_table_and_every_key_is_on_the_page() {
        let (schema, page) = (crate::pipeline::schema(), super::keys());
        let mut missing = Vec::new();
        let definitions =
            schema["definitions"].as_object().unwrap().iter().map(|(name, table)| (name.as_str(), table));
        for (name, table) in definitions.chain([("", &schema)]) {
            let Some(keys) = table["properties"].as_object() else { continue };
            assert!(name.is_empty() || super::TABLES.iter().any(|(_, known)| *known == name), "{name}");
            let section = super::key_table(&schema, "", table);
            let is_listed = |key: &&String| {
                (if name == "Tool" { &page } else { &section }).contains(&format!("| `{key}` |"))
            };
            missing.extend(keys.keys().filter(|key| !is_listed(key)).map(|key| format!("{name}.{key}")));
        }
        assert_eq!(missing, [""; 0]);
    }
}
