use super::{PYTHON, with, workflow};

#[test]
fn init_shows_what_it_adopted_and_its_own_workflow_is_not_read_back() {
    for (ci, file) in [("github", ".github/workflows/gate.yml"), ("gitlab", ".gitlab-ci.yml")] {
        let repo = with(&[PYTHON, &workflow(&["ruff check", "docker build ."])].concat());
        let before = (repo.planned(""), repo.left(""));
        let said = repo
            .gate(&format!("init --ci {ci} --source https://example.invalid/gate.git --version v9"))
            .stdout;
        has!(
            said,
            "took  ruff check (.github/workflows/ci.yml:6) as ruff",
            "left  ci (.github/workflows/ci.yml:3)"
        );
        assert_eq!((repo.planned(""), repo.left("")), before);
        has!(
            repo.read(file),
            "GATE_SOURCE: \"https://example.invalid/gate.git\"",
            "GATE_VERSION: \"v9\"",
            "gate setup quick --yes"
        );
        has!(
            repo.read(file),
            if ci == "github" { "branches: [\"main\"]" } else { "$CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH" }
        );

        for (comment, line) in
            [("# [settled", "[settled"), ("# what", "what"), ("# reason = \"", "reason = \"known")]
        {
            repo.edit(".gate/stack.toml", comment, line);
        }
        assert_eq!(repo.left(""), [""; 0]);
    }
}
