//! After any edits, the cached verdict is that of a run with no cache.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::support::Repo;

const FILES: [&str; 5] = ["src/a", "src/b", "src/deep/c", "other/d", "tool.toml"];
const PIPELINE: &str = r#"
[steps]
words = { cache = true, run = "! grep -Rsqx \"$(cat tool.toml || echo bad)\" src", files = ["src/**"], env.ROUND = "0" }
modes = { cache = true, run = "test -z \"$(find src other -type f -perm -u+x)\"" }
names = { cache = true, run = "ls -lR src | grep -c -e '^l' -e ' b$' || true; cat src/* 2>&1 || true", files = ["src/**"] }
"#;

fn edit() -> impl Strategy<Value = String> {
    (0..9, 0..FILES.len(), 0..FILES.len(), prop::sample::select(vec!["bad", "odd", "fit"])).prop_map(
        |(kind, a, b, word)| {
            let (a, b) = (FILES[a], FILES[b]);
            match kind {
                0 | 1 => format!("echo {word} >{a}"),
                2 => format!("cp -p {a} ../old && echo {word} >{a} && touch -r ../old {a}"),
                3 => format!("mv {a} {b}"),
                4 => format!("if [ -x {a} ]; then chmod -x {a}; else chmod +x {a}; fi"),
                5 => format!("ln -sf \"$PWD/{a}\" {b}"),
                6 => format!("rm -f {a}"),
                7 => format!("echo {word} >../outside; ln -sf \"$PWD/../outside\" {a}"),
                _ => "git add -A; git commit -qm edit".to_owned(),
            }
        },
    )
}

proptest! {
    #![proptest_config(Config { cases: 6, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 8, ..Config::default() })]

    #[test]
    fn the_cache_never_changes_a_result(edits in prop::collection::vec(edit(), 10), observes in "[01]") {
        let repo = Repo::with(PIPELINE).env("GATE_OBSERVE", observes);
        FILES.iter().for_each(|file| _ = repo.write(file, if file.ends_with("toml") { "bad\n" } else { "fit\n" }));
        repo.write("src/keep", "").commit().run("p");
        prop_assert!(repo.run("p").list("steps").iter().all(|step| step["cached"] == true));
        for edit in edits {
            repo.sh(&format!("{{ {edit}; }} || true"));
            let [cached, fresh] = ["p", "p --no-cache"].map(|flags| repo.run(flags)).map(|run| (run.statuses(), run.step("names")["output"].clone()));
            prop_assert_eq!(cached, fresh, "after {}", edit);
        }
    }
}
