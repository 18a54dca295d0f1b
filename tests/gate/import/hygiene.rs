//! The built-in hooks. `real::import` checks the same cases against the real ones.

use crate::support::Repo;

/// A hook, gate's rule for it, its argument, a file's content, and whether that passes.
pub fn cases() -> Vec<(&'static str, &'static str, &'static str, String, bool)> {
    let aliases: String = (0..150).map(|index| format!("key{index}: *usual\n")).collect();
    let many_aliases = format!("usual: &usual {{a: 1}}\n{aliases}");
    let large = "x".repeat(3000);
    let cases = [
        ("check-json", "json", "", r#"{"a": 1, "\u0061": 2}"#, false),
        (
            "check-json",
            "json",
            "",
            r#"{"a": {"a": "{"}, "b": [{"a": NaN}, {"a": -Infinity}], "c": 1e999}"#,
            true,
        ),
        ("check-json", "json", "", "{,}", false),
        ("check-yaml", "safe-yaml", "", &many_aliases, true),
        ("check-yaml", "safe-yaml", "", "a: 1\n'a': 2\n", false),
        ("check-yaml", "safe-yaml", "", "a: a\nb: [a, a]\n1: !!str 1\n'1': {a: 1}\n", true),
        ("check-yaml", "safe-yaml", "", "a: 1\n---\nb: 2\n", false),
        ("check-yaml", "safe-yaml", "--allow-multiple-documents", "a: 1\n---\nb: 2\n", true),
        ("check-yaml", "safe-yaml", "", "a: !Ref b\n", false),
        ("check-yaml", "safe-yaml", "--unsafe", "a: !Ref b\na: 1\n---\n", true),
        ("check-yaml", "safe-yaml", "--unsafe", "a: [\n", false),
        ("trailing-whitespace-fixer", "trailing-space", "", "a  \n", false),
        ("trailing-whitespace-fixer", "trailing-space", "--markdown-linebreak-ext=md,TXT", "a  \n", true),
        ("trailing-whitespace-fixer", "trailing-space", "--markdown-linebreak-ext=txt", "a   \n", false),
        ("trailing-whitespace-fixer", "trailing-space", "--chars= ", "a\t\n", true),
        ("end-of-file-fixer", "final-newline", "", "a\r\n", true),
        ("end-of-file-fixer", "final-newline", "", "a\r\n\r\n", false),
        ("end-of-file-fixer", "final-newline", "", "\n", false),
        ("end-of-file-fixer", "final-newline", "", "a", false),
        ("end-of-file-fixer", "final-newline", "", "", true),
        ("mixed-line-ending", "line-endings", "", "a\rb\n", false),
        ("mixed-line-ending", "line-endings", "--fix=no", "a\r\nb\r\n", true),
        ("mixed-line-ending", "line-endings", "--fix=lf", "a\r\nb\r\n", false),
        ("check-added-large-files", "large-files", "--maxkb=2", &large, false),
    ];
    cases
        .map(|(hook, rule, argument, content, passes)| (hook, rule, argument, content.to_owned(), passes))
        .into()
}

fn checking(rule: &str, argument: &str) -> Repo {
    let step = format!(
        "steps.a = {{ uses = 'hygiene', files = '*.txt', with = {{ rule = '{rule}', args = ['{argument}'] }} }}"
    );
    let repo = Repo::with(&step);
    repo.branch();
    repo
}

#[test]
fn each_built_in_hook_passes_what_the_real_one_does() {
    for (_, rule, argument, content, passes) in cases() {
        let run = checking(rule, argument).write("a.txt", &content).run("p");
        assert_eq!(
            run.status("a"),
            if passes { "passed" } else { "failed" },
            "{rule} {argument} {content:?}"
        );
    }
}

#[test]
fn a_large_file_in_lfs_passes() {
    let repo = checking("large-files", "--maxkb=1");
    repo.write(".gitattributes", "a.txt filter=lfs\n").write("a.txt", [0; 3000]).write("b.txt", [0; 3000]);
    assert_eq!(repo.run("p").findings(), ["high a b.txt large-file"]);
}
