//! Whatever is staged and whenever gate is killed, the working tree keeps every unstaged byte and the index gets none.

use std::process::Stdio;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::{WORDS, with_quick};

/// One line: whether it needs a fix, and what the working tree has made of it.
type Line = (bool, Edit);

#[derive(Clone, Copy, Debug)]
enum Edit {
    None,
    Changed,
    Followed,
    Removed,
}

/// The staged content and the working tree's. Only staged lines say `ugly`.
fn contents(lines: &[Line], ending: &str, has_last_ending: bool) -> [String; 2] {
    let (mut staged, mut working) = (Vec::new(), Vec::new());
    for (number, (is_ugly, edit)) in lines.iter().enumerate() {
        let line = format!("{} {number}", if *is_ugly { "ugly" } else { "plain" });
        let own = format!("unstaged é {number}");
        working.extend(match edit {
            Edit::None => vec![line.clone()],
            Edit::Changed => vec![own],
            Edit::Followed => vec![line.clone(), own],
            Edit::Removed => vec![],
        });
        staged.push(line);
    }
    [staged, working].map(|lines| lines.join(ending) + if has_last_ending { ending } else { "" })
}

#[test]
fn no_unstaged_byte_is_ever_lost() {
    let edit = prop_oneof![12 => Just(Edit::None), 1 => Just(Edit::Changed), 1 => Just(Edit::Followed), 1 => Just(Edit::Removed)];
    let lines = prop::collection::vec((prop::bool::weighted(0.2), edit), 1..20);
    let file = (lines, prop::sample::select(vec!["\n", "\r\n"]), any::<bool>());
    let case = (prop::collection::vec(file, 8), prop::option::of(0..150u64));
    let config = Config { cases: 24, failure_persistence: None, max_shrink_iters: 20, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));

    let (repo, merged) = (with_quick(WORDS), std::cell::Cell::new(0));
    let outcome = runner.run(&case, |(files, kill_after)| {
        let files: Vec<[String; 2]> =
            files.iter().map(|(lines, ending, last)| contents(lines, ending, *last)).collect();
        let write = |side: usize| {
            files
                .iter()
                .enumerate()
                .for_each(|(number, file)| _ = repo.write(&format!("{number}.txt"), &file[side]))
        };
        write(0);
        // A git that the killed gate had started may still hold the index.
        repo.sh("until git add -A 2>/dev/null; do sleep 0.02; done");
        write(1);

        let mut gate = repo
            .gate_command("fix --scope staged")
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        if let Some(delay) = kill_after {
            std::thread::sleep(Duration::from_millis(delay));
            gate.kill().unwrap();
        }
        gate.wait().unwrap();

        let index =
            repo.sh("for number in 0 1 2 3 4 5 6 7; do git cat-file blob :$number.txt; printf '|'; done");
        for (number, ([staged, working], now_staged)) in files.iter().zip(index.split('|')).enumerate() {
            let (now, fixed) =
                (repo.read(&format!("{number}.txt")), |text: &str| text.replace("ugly", "neat"));
            prop_assert!(now == *working || now == fixed(working), "{working:?} became {now:?}");
            prop_assert!(
                now_staged == staged || now_staged == fixed(staged) && now == fixed(working),
                "{staged:?} became {now_staged:?}"
            );
            merged.set(merged.get() + usize::from(now_staged != staged && staged != working));
        }
        Ok(())
    });
    outcome.unwrap();
    assert!(merged.get() > 10, "only {} partly staged files were fixed", merged.get());
}
