use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::measured::{Checked, Measured};
use super::options::{Options, pattern};
use crate::host::Host;
use crate::process::Launch;
use crate::record::{Category, Finding, Level};
use crate::shapes::Many;
use crate::text::command_line;
use crate::text::re;
use crate::unverified::Unverified;

/// An engine that takes longer to answer counts as absent.
const PATIENCE: Duration = Duration::from_secs(30);

/// Builds a Dockerfile and runs the tests in the image, then removes the container and the image. Without an engine the step
/// does not apply, and leaves a warning.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Container {
    /// The Dockerfile. The step's folder is the build's context.
    dockerfile: String,
    /// The stage to build, if the file has it.
    target: String,
    /// The command that runs the tests. A plain one needs no shell in the image.
    test: String,
    /// The clients to try, in order.
    engines: Many<String>,
    /// A pattern for the end of a build that could not reach a registry. That leaves the step unverified.
    unreachable: String,
}

impl Container {
    fn test_in(&self, host: &Host, engine: &str, name: &str) -> Checked {
        let file = host.resolve(&self.dockerfile);
        let source = host.read(&file)?;
        let stage = re!(r"(?im)^\s*FROM\s.*\sAS\s+(\S+)")
            .captures_iter(&source)
            .map(|found| found[1].to_lowercase())
            .find(|stage| *stage == self.target.to_lowercase());
        let target: Vec<&str> = stage.iter().flat_map(|stage| ["--target", stage]).collect();
        let built = host.run(&command_line(
            &[
                &[engine, "build", "--force-rm", "--file", &self.dockerfile, "--tag", name],
                &target[..],
                &["."],
            ]
            .concat(),
        ))?;
        let failure = |rule: &str, what: &str, ending: &str| {
            Finding::new(Level::Error, format!("{what}:\n{ending}"))
                .at(&file, None, None)
                .rule(Some(rule))
                .category(Category::Crash)
                .detail(ending)
                .suggestion(Some(&format!("see {}", host.resolve(&host.log.to_string_lossy()))))
        };
        if !built.succeeded() {
            let sign = pattern(&self.unreachable)?;
            if let Some(line) =
                built.ending.lines().rfind(|line| !self.unreachable.is_empty() && sign.is_match(line))
            {
                let reason =
                    format!("the build could not reach a registry: {}", crate::text::clip(line.trim(), 300));
                return Err(Unverified::new(
                    reason,
                    "run it again when the registry answers, or pull the base image first",
                ));
            }
            return Ok(Measured::of(vec![failure(
                "container-build",
                "the image does not build",
                &built.ending,
            )]));
        }
        let no_runner = |why: String| {
            Unverified::new(
                why,
                format!(
                    "add a stage `{}` with the test tools to {file}, or name another test command",
                    self.target
                ),
            )
        };
        let is_plain = re!(r"^[\w./-]+( [\w./=:,@+-]+)*$").is_match(self.test.trim());
        let command: Vec<&str> =
            if is_plain { self.test.split_whitespace().collect() } else { vec!["sh", "-c", &self.test] };
        if self.test.trim().is_empty() {
            return Err(no_runner("no test command is known for the image".into()));
        }
        let command = command_line(
            &[
                &[
                    engine,
                    "run",
                    "--rm",
                    "--name",
                    name,
                    "--env",
                    "CI=true",
                    "--entrypoint",
                    command[0],
                    name,
                ],
                &command[1..],
            ]
            .concat(),
        );
        let log = host.out.join("tests.log");
        std::fs::write(&log, "")?;
        let ran = host.run_as(&Launch { command, ..host.launch.clone() }, log.clone(), None);
        std::io::copy(
            &mut std::fs::File::open(&log)?,
            &mut std::fs::File::options().create(true).append(true).open(&host.log)?,
        )?;
        let ran = ran?.ok_or("it timed out")?;
        let last = ran.ending.lines().last().unwrap_or_default();
        let found = host.parse("auto-tests", &host.scratch("tests.log")).unwrap_or_default();
        let mut measured = Measured { found, ..Measured::default() };
        let tests = measured.found.tests.map(|tests| tests.passed + tests.failed);
        let lacks_runner = tests.unwrap_or(0) == 0
            && re!("(?i)no module named '?pytest|missing script|could not read package.json")
                .is_match(&ran.ending);
        match ran.code {
            Some(125) => return Err(format!("{engine} could not start the container: {last}").into()),
            _ if lacks_runner || matches!(ran.code, Some(126 | 127)) => {
                return Err(no_runner(format!("the image cannot run `{}`: {last}", self.test)));
            }
            Some(0) if tests == Some(0) => return Err(no_runner("no test ran in the image".into())),
            Some(0) => {}
            _ if measured.found.findings.iter().any(Finding::is_failed_test) => {}
            _ => measured.found.findings.push(failure(
                "container-test",
                "the tests fail in the container",
                &ran.ending,
            )),
        }
        Ok(measured)
    }
}

impl Options for Container {
    const NAME: &str = "container";

    fn run(self, host: &Host) -> Checked {
        for engine in self.engines.iter().filter(|engine| host.launch.which(engine).is_some()) {
            let probe = Launch { command: command_line(&[engine, "info"]), ..host.launch.clone() };
            if host
                .run_as(&probe, host.out.join("engine.log"), Some(PATIENCE))?
                .is_some_and(|ran| ran.succeeded())
            {
                let name = format!("gate-{}", crate::text::digest([&*host.out.to_string_lossy()]));
                let result = self.test_in(host, engine, &name);
                host.clean_up(&format!(
                    "{{ {}; {}; }} >/dev/null 2>&1 || true",
                    command_line(&[engine, "rm", "--force", &name]),
                    command_line(&[engine, "rmi", "--no-prune", &name])
                ));
                return result;
            }
        }
        let why =
            format!("no container engine answers ({}), so the image was not tested", self.engines.join(", "));
        let warning = Finding::new(Level::Warning, &why)
            .rule(Some("no-engine"))
            .category(Category::Notice)
            .suggestion(Some("install or start one"));
        Ok(Measured::of(vec![warning]).skip(why))
    }
}
