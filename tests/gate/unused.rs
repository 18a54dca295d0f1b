//! What would have no effect is refused, with its place and what to write.

use crate::support::Repo;

#[test]
fn each_setting_without_effect_says_what_to_write() {
    const A: &str = "steps.a.run = 'echo 3'\n";
    const QUICK: &str = "extends = 'gate:quick'\n";
    for (start, mistake, expected) in [
        ("extends = 'gate:release'\n", "inputs.coverage_flor.default = 95", "did you mean `coverage_floor`?"),
        (QUICK, "inputs.coverage_floor.default = 95", "nothing reads the input"),
        (A, "inputs.floor.default = 1\nlocked = 'inputs.floor'", "nothing reads the input"),
        (QUICK, "stages.test.timeout = '5m'", "did you mean `tests`?"),
        (QUICK, "stages.imports.timeout = '5m'", "extend-use_stages"),
        (QUICK, "tools.madge.args = ['--json']", "extend-use_stages"),
        (A, "steps.a.metrics.size = '1'\nmetrics.szie.combine = 'sum'", "did you mean `size`?"),
        (
            A,
            "steps.a.metrics.size = '1'\nrules.r = { when = 'metrics.szie > 1', verdict = 'FAIL' }",
            "did you mean `size`?",
        ),
        (A, "rules.r = { when = 'steps.a.output == 3', verdict = 'FAIL' }", "`| int`"),
        (A, "steps.a.when = 'env.CI == true'", "'true' in quotes"),
        (A, "inputs.n.default = 1\nsteps.a.when = \"inputs.n != '1'\"", "never equal"),
        (A, "steps.b.run = 'ls ${{ root }}'", "without the `$`"),
        (A, "steps.a.env.X = '${{ root }}'", "without the `$`"),
        (A, "steps.a.when = \"${{ branch == 'main' }}\"", "the condition alone"),
        (A, "steps.a.when = \"github.ref == 'main'\"", "`branch`"),
        (A, "steps.a.when = 'true && false'", "`and`"),
        (QUICK, "steps.build.run = 'make'\nsteps.b = { run = 'true', needs = 'build' }", "means the stage"),
        (QUICK, "steps.b = { run = 'true', after = 'imports' }", "waits for nothing"),
        (A, "stages.s = {}\nsteps.a.after = 's'", "no step is in the stage"),
        (A, "steps.a.ordered = true", "`needs` or `after`"),
        (A, "steps.a.if = 'true'", "`when`"),
        (A, "steps.a.depends_on = 'b'", "`needs`"),
        (A, "steps.a.continue-on-error = true", "`advisory = true`"),
        (A, "steps.a.variables.X = '1'", "`env`"),
        (A, "steps.b.script = ['npm test']", "as `run`"),
        (A, "jobs.j.script = ['npm test']", "as `run`"),
        (A, "steps.b.uses = 'actions/checkout@v4'", "GitHub action"),
        (
            A,
            "steps.a.cache = true\nsteps.b = { needs = 'a', run = 'ls {{ steps.a.out }}' }",
            "`cache = false`",
        ),
    ] {
        has!(Repo::with(&format!("{start}{mistake}\n")).refused("validate p"), expected, ".gate/p.toml:");
    }
}

#[test]
fn a_shared_file_may_set_what_only_one_pipeline_uses() {
    let repo = Repo::new();
    let stack = "extends = 'gate:stack'\ninputs.coverage_floor.default = 90\ninputs.own.default = 1\nstages.design.when = false";
    repo.write(".gate/stack.toml", stack);
    repo.write(".gate/nightly.toml", "extends = 'quick'\nsteps.a.run = 'echo {{ inputs.own }}'");
    repo.sh("$GATE validate");
    has!(repo.edit(".gate/stack.toml", "floor", "flor").refused("validate quick"), "nothing reads the input");
}

#[test]
fn text_that_spells_a_number_is_not_compared_with_one_at_run_time() {
    let repo = Repo::with("steps.a = { run = 'true', when = \"json('a.json').major == 3\" }");
    has!(
        repo.write("a.json", r#"{"major": "3"}"#).run("p").is("BLOCKED").reasons(),
        "cannot compare the text '3'"
    );
    repo.write("a.json", r#"{"major": 3}"#).run("p").is("PASS");
}

#[test]
fn a_value_of_the_wrong_shape_gets_an_example() {
    const JOB: &str = "[jobs.t]\nsteps = [{ run = 'true' }]\n";
    for (start, mistake, expected) in [
        ("", "[[steps]]\nrun = 'true'", "`[steps.test]`"),
        ("", "steps.a = 'make test'", "steps.test.run"),
        ("", "steps.a = { run = 'true', services = ['redis'] }", "only a job has"),
        ("", "steps.a = { run = 'true', advisory = 'true' }", "without quotes"),
        ("", "steps.a = { run = 'true', after = '*' }", "no other step"),
        ("", "steps.a = { run = 'true', when = \"branch = 'main'\" }", "`==`"),
        ("", "inputs.floor = 80", ".default = 80"),
        ("", "stages = ['lint']", "`[stages.lint]`"),
        ("", "timeout = '5m'", "`--timeout`"),
        ("", "jobs.t.steps = ['make test']", "[{ run ="),
        ("", "jobs.t.steps = [{ run = ['a', 'b'] }]", "`&&`"),
        (
            "",
            "jobs.t.steps = [{ name = 'a', run = 'true' }, { run = 'echo {{ steps.a.output }}' }]",
            "job.steps.a",
        ),
        ("", "[jobs.t.steps.a]\nrun = 'true'", "[[jobs.NAME.steps]]"),
        (JOB, "services = 'postgres'", "services = ["),
        (JOB, "toolchain.python = 3.12", "in quotes"),
        (JOB, "matrix.python = '3.12'", "list the values"),
        (JOB, "matrix.python = [3.9, 3.10]", "write \"3.10\" in quotes"),
        (JOB, "matrix.exclude = [{ a = 2 }]", "with `when`"),
        (JOB, "timeout = 10", "with its unit"),
        (JOB, "env = ['A=1']", "env = { NAME"),
        (JOB, "retries = 2", "on each step"),
    ] {
        has!(Repo::with(&format!("{start}{mistake}\n")).refused("validate p"), expected, ".gate/p.toml:");
    }
}
