//! The `syntax` check.

use crate::support::Repo;

fn searching(with: &str) -> Repo {
    Repo::with(&format!("[steps.a]\nuses = 'syntax'\nwith = {{ {with} }}"))
}

#[test]
fn a_name_or_a_pattern_matches_code_alone_in_each_language() {
    let files = [
        ("a.go", "package a\n// risky(1)\nfunc f() { s := \"risky(1)\" + `risky`; unrisky(s)\nrisky(1) }"),
        (
            "a.java",
            "class A { /* risky(1) */\nString s = \"risky(1)\";\nvoid f() { unrisky(s);\nrisky(1); } }",
        ),
        ("a.js", "// risky(1)\nconst s = 'risky(1)' + /risky(1)/;\nunrisky(s);\nrisky(1);"),
        ("a.kt", "// risky(1)\nval s = \"risky(1)\"\nfun f() { unrisky(s)\nrisky(1)\n}\n"),
        ("a.py", "# risky(1)\ns = '''risky(1)'''\nunrisky(s)\nf'{risky(1)}'"),
        ("a.rs", "/// risky(1)\nconst S: &str = r\"risky(1)\";\nfn f() { unrisky(S);\nrisky(1); }"),
        ("a.ts", "// risky(1)\nconst s: string = `risky(1)`;\nunrisky(s);\nrisky(1);"),
    ];
    for with in ["name = 'risky()'", "name = 'risky'", "pattern = 'risky($A)'", "pattern = 'risky($$$)'"] {
        let repo = searching(with);
        files.iter().for_each(|(name, code)| _ = repo.write(name, code));
        assert_eq!(
            repo.run("p").is("FAIL").findings(),
            files.map(|(name, _)| format!("high a {name}:4 syntax")),
            "{with}"
        );
    }
}

#[test]
fn an_import_and_a_dotted_name_are_uses() {
    let repo = searching("name = 'lodash'");
    repo.write(
        "a.js",
        "const say = 'lodash';\nimport get from 'lodash/get';\nrequire('lodash');\nrequire('lodash-like');",
    );
    assert_eq!(repo.run("p").findings(), ["high a a.js:2 syntax", "high a a.js:3 syntax"]);
    let repo = searching("name = 'console.log', exclude = 'b.js', message = 'use the logger'");
    repo.write("a.js", "console.error(log);\nconsole\n  ?.log(1);").write("b.js", "console.log(1)");
    let run = repo.run("p");
    assert_eq!(run.findings(), ["high a a.js:2 syntax"]);
    has!(run.reasons(), "use the logger");
}

#[test]
fn an_import_hides_no_use() {
    let cases = [
        ("child_process", "a.js", "import { exec } from 'node:child_process';", 1),
        ("lodash", "a.js", "export { a } from 'lodash';\nexport * from 'lodash';", 2),
        ("lodash", "a.js", "export default 'lodash';", 0),
        ("child_process.exec", "a.ts", "import { exec as run } from 'child_process';", 1),
        (
            "child_process.exec",
            "a.js",
            "import * as cp from 'node:child_process';\ncp.exec(a); /a/.exec(b);",
            1,
        ),
        ("child_process.exec()", "a.js", "const { exec } = await import('child_process');", 1),
        ("child_process.exec", "a.js", "const cp = require('child_process');\ncp.exec(a);", 1),
        ("child_process.exec", "a.js", "require('child_process').exec(a);", 1),
        ("child_process.exec", "a.js", "import { spawn } from 'child_process';\npattern.exec(a);", 0),
        ("console.log", "a.js", "import { log } from './console';", 0),
        ("os.system", "a.py", "from os import system", 1),
        ("os.system()", "a.py", "import os as o\no.system(a)", 1),
        ("os.system", "a.py", "from os import *\nsystem(a)", 1),
        ("os.system", "a.py", "import os\nos.system(a)", 1),
        ("os.system", "a.py", "import os, platform\nsystem = platform.system()", 0),
        ("os.path.join", "a.py", "from os import path\npath.join(a)\nb.join(a)", 1),
        ("fmt.Println", "a.go", "package a\nimport . \"fmt\"\nfunc f() { Println(1) }", 1),
        (
            "fmt.Println",
            "a.go",
            "package a\nimport (\nf \"fmt\"\n\"log\"\n)\nfunc g() { f.Println(); log.Println() }",
            1,
        ),
        ("std::process::exit", "a.rs", "use std::process;\nfn f() { process::exit(1) }", 1),
        ("std::process::exit", "a.rs", "use std::{fs, process::{exit, id}};", 1),
        ("java.util.Date", "A.java", "import java.util.*;\nclass A { Date d; }", 1),
        ("java.util.Date", "a.kt", "import java.util.*\nval d = Date()\n", 1),
    ];
    for (name, file, code, uses) in cases {
        let run = searching(&format!("name = '{name}'")).write(file, code).run("p");
        assert_eq!(run.is(if uses == 0 { "PASS" } else { "FAIL" }).findings().len(), uses, "{code}");
    }
}

#[test]
fn a_directive_is_used_in_a_comment() {
    let repo = searching("name = '@ts-ignore'");
    repo.write("a.ts", "const said = '@ts-ignore';\n// @ts-ignore\nsaid();\n");
    assert_eq!(repo.run("p").findings(), ["high a a.ts:2 syntax"]);
}

#[test]
fn a_pattern_may_be_required() {
    let repo = searching("pattern = 'app.use(helmet())', present = true, files = '*.js'");
    has!(repo.write("a.js", "// app.use(helmet())").run("p").is("FAIL").reasons(), "is nowhere in *.js");
    repo.write("b.js", "app.use( helmet() );").run("p").is("PASS");
}

#[test]
fn what_cannot_be_parsed_is_not_passed() {
    has!(
        searching("pattern = 'risky($A)'").write("a.py", "def (: risky(1 ]").run("p").is("BLOCKED").reasons(),
        "cannot be parsed"
    );
    has!(
        searching("pattern = 'risky(('").write("a.py", "risky(1)").run("p").is("BLOCKED").reasons(),
        "no pattern in python"
    );
    has!(
        searching("name = 'risky'").write("a.php", "risky();").run("p").is("BLOCKED").reasons(),
        "no grammar"
    );
    has!(searching("").write("a.py", "").run("p").is("BLOCKED").reasons(), "`pattern` or `name`");
}

#[test]
fn a_module_that_is_passed_on_leaves_the_search_undecided() {
    let cases = [
        ("os.system", "a.py", "import os\nm = os\nm.system(a)", "BLOCKED"),
        ("os.system()", "a.py", "import os as o\ngetattr(o, 'system')(a)", "BLOCKED"),
        ("console.log", "a.js", "const { log } = console;\nlog(1);", "BLOCKED"),
        ("os.system", "a.py", "import os, platform\nos.getcwd(platform.system())", "PASS"),
        ("os.system", "a.py", "import os\nm = os  # system", "PASS"),
        ("child_process.exec", "a.js", "const cp = require('child_process');\n/a/.exec(cp.spawn());", "PASS"),
    ];
    for (name, file, code, verdict) in cases {
        searching(&format!("name = '{name}'")).write(file, code).run("p").is(verdict);
    }
}
