//! The mutants of each language, with a stand-in for the tests that lets all of them survive.

use serde_json::json;

use crate::support::{Repo, Run, text};

const PIPELINE: &str = r#"
extends = "stack"
use_stages = []
scope = "changed"
[steps.a]
uses = "mutation"
with.test = ["bash", "-c", "! grep -rq --exclude-dir=.gate 'not code' ."]
"#;

fn mutating(file: &str, code: &str, test: &str, test_code: &str) -> Repo {
    let repo = Repo::with(PIPELINE);
    repo.write(file, code).branch().write(test, test_code);
    repo
}

/// `LINE: AFTER` for each survivor that blocks.
fn blocking(run: &Run) -> Vec<String> {
    let all = run.list("findings").iter().filter(|finding| finding["severity"] == "high");
    all.map(|finding| format!("{}: {}", finding["line"], text(&finding["data"]["after"]))).collect()
}

#[test]
fn each_language_has_its_mutants() {
    let script = "if (closed) throw new Error('closed');\n  audit(n);\n  console.log(n + 1);\n  if (n > 9 && 'a' in all) return n * 2;\n  return !closed;";
    let samples = [
        ("fee.py", "def fee(n, closed):\n    if closed:\n        raise ValueError()\n    audit(n)\n    logging.info(n + 1)\n    if n > 9 and n not in FREE:\n        n -= 1\n        return str(n)\n    n = n.strip().title()\n    return not closed\n".to_owned(), "test_fee.py", "from fee import fee\ndef test_fee():\n    fee(1)\n"),
        ("fee.js", format!("export function fee(n, closed) {{\n  {script}\n}}\n"), "fee.test.js", "import { fee } from './fee.js';\ntest('fee', () => fee(1));\n"),
        ("fee.ts", "@Injectable({ size: 1 + 2 })\nexport class Fees {\n  fee(all: Array<number>): boolean {\n    return all.length <= 9;\n  }\n}\n".into(), "fee.spec.ts", "import { Fees } from './fee';\nit('fee', () => new Fees().fee([]));\n"),
        ("fee.go", "package fee\n\nfunc Fee(n int, closed bool) (int, error) {\n\tif closed {\n\t\treturn 0, errors.New(\"closed\")\n\t}\n\taudit(n)\n\tif n > 9 || !closed {\n\t\tn++\n\t}\n\treturn n * 2, nil\n}\n".into(), "fee_test.go", "package fee\n\nfunc TestFee(t *testing.T) { Fee(1, false) }\n"),
        ("src/lib.rs", "pub fn fee(n: u32, closed: bool) -> Result<u32, Closed> {\n    if closed {\n        return Err(Closed);\n    }\n    audit(n);\n    Ok(if n > 9 { n * 2 } else { 0 })\n}\n#[cfg(test)]\nmod tests {\n    fn helper() -> bool { 1 < 2 }\n}\n".into(), "tests/fee.rs", "#[test]\nfn charges() { shop::fee(1, false); }\n"),
        ("src/main/java/Fees.java", "class Fees {\n  List<Integer> all;\n  int fee(int n, boolean closed) {\n    if (closed) throw new Closed();\n    audit(n);\n    if (n > 9) n += 2;\n    return n;\n  }\n  boolean isFree() { return all.isEmpty(); }\n  String label(String name) { return \"Fee: \" + name.trim(); }\n}\n".into(), "src/test/java/FeesTest.java", "class FeesTest { @Test void charges() { new Fees().fee(1, false); fees.isFree(); fees.label(a); } }\n"),
        ("src/main/kotlin/Fees.kt", "class Fees(private val all: List<Int>) {\n    fun fee(n: Int, closed: Boolean): Int {\n        if (closed) throw Closed()\n        audit(n)\n        Log.d(\"fee\", \"$n\")\n        if (n > 9 && n != 20) return n * 2\n        return when {\n            all.isEmpty() -> 0\n            else -> all.sumOf { it + n }\n        }\n    }\n\n    fun isOpen() = true\n}\n".into(), "src/test/kotlin/FeesTest.kt", "class FeesTest {\n    @Test\n    fun `charges a fee`() {\n        Fees(listOf()).fee(1, false)\n        Fees(listOf()).isOpen()\n    }\n}\n"),
    ];
    let listed = samples.map(|(file, code, test, test_code)| {
        format!(
            "{file}\n  {}\n",
            blocking(&mutating(file, &code, test, test_code).run("p").is("FAIL")).join("\n  ")
        )
    });
    insta::assert_snapshot!(listed.concat());
}

const THREE: &str =
    "def old(a):\n    return a\n\ndef called(b):\n    return b\n\ndef changed(c):\n    return c\n";
const CALLS_ONE: &str = "import three\ndef test_called():\n    three.called(1)\n";

#[test]
fn a_survivor_blocks_on_a_changed_line_or_in_a_function_that_a_changed_test_calls() {
    let repo = mutating("three.py", THREE, "test_three.py", CALLS_ONE);
    let run = repo.edit("three.py", "return c", "return [c]").run("p").is("FAIL");
    assert_eq!(
        run.findings(),
        [
            "high a three.py:5 survived-mutation",
            "high a three.py:8 survived-mutation",
            "info a three.py:2 survived-mutation"
        ]
    );
    let data = &run.list("findings")[0]["data"];
    assert_eq!(
        [&data["test"], &data["before"], &data["after"]],
        ["test_three.py", "return b", "return None"]
    );
    assert_eq!(run.record["metrics"], json!({"mutants_tried": 3, "mutants_killed": 0, "mutation_score": 0}));

    let run = repo.write(".gate/p.toml", format!("{PIPELINE}with.cap = 1")).run("p");
    assert_eq!(run.findings(), ["high a three.py:8 survived-mutation"]);
    has!(run.record["notes"], "1 of 3 mutants");
}

#[test]
fn a_test_covers_what_it_names_behind_an_index_or_in_another_package() {
    let repo = Repo::with(PIPELINE);
    repo.write("lib/package.json", r#"{"name": "@shop/lib"}"#)
        .write("lib/index.js", "export * from './a';\nexport * from './b';\n");
    repo.write("lib/a.js", "export const one = () => 1;\n")
        .write("lib/b.js", "export const two = () => 2;\n")
        .branch();
    for from in ["../lib", "@shop/lib"] {
        repo.write("app/a.test.js", format!("import {{ one }} from '{from}';\ntest('it', () => one());\n"));
        assert_eq!(repo.run("p").findings(), ["high a lib/a.js:1 survived-mutation"]);
    }
}

#[test]
fn a_name_that_is_not_exported_brings_no_file_in() {
    let repo = Repo::with(PIPELINE);
    repo.write("lib/index.js", "export * from './a';\nexport * from './b';\n")
        .write("lib/a.js", "const one = () => 1;\nexport { one };\n")
        .write("lib/b.js", "const t = () => 2;\nexport const two = () => t();\n")
        .branch();
    repo.write("a.test.js", "import { one } from './lib';\ntest('it', (t) => one(t));\n");
    assert_eq!(repo.run("p").findings(), ["high a lib/a.js:1 survived-mutation"]);
}

#[test]
fn a_property_that_is_read_counts_as_called_and_its_neighbours_do_not() {
    let code = "class Cart:\n    @property\n    def size(self):\n        return 1\n    @staticmethod\n    def load():\n        return 2\n";
    let repo = mutating(
        "cart.py",
        code,
        "test_cart.py",
        "from cart import Cart\ndef test_size():\n    assert Cart().size\n",
    );
    assert_eq!(blocking(&repo.run("p")), ["4: return None"]);
}

#[test]
fn a_comment_with_a_reason_marks_an_equivalent_mutant() {
    let repo = mutating("three.py", THREE, "test_three.py", CALLS_ONE);
    repo.edit("three.py", "return b", "return b  # gate:equivalent-mutant").run("p").is("FAIL");
    repo.edit("three.py", "-mutant", "-mutant: nobody reads it").run("p").is("PASS");
}

#[test]
fn windows_line_ends_do_not_move_a_mutant() {
    let repo = mutating(
        "three.py",
        &format!("\u{feff}# é\n{THREE}").replace('\n', "\r\n"),
        "test_three.py",
        CALLS_ONE,
    );
    assert_eq!(blocking(&repo.run("p").is("FAIL")), ["6: return None"]);
}

#[test]
fn with_no_changed_unit_test_it_is_skipped_and_with_nothing_to_mutate_unverified() {
    let repo = mutating("three.py", THREE, "tests/integration/test_three.py", CALLS_ONE);
    assert_eq!(repo.run("p").step("a")["reason"], "no unit test has changed");
    has!(
        repo.write("test_alone.py", "def test_alone():\n    pass\n").run("p").is("BLOCKED").reasons(),
        "cover no file"
    );
}
