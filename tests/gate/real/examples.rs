//! The examples in `presets/tools`, each with its real tool.

use crate::support::Repo;

#[test]
#[ignore = "needs real tools"]
fn every_tool_finds_what_its_examples_say() {
    let path = format!("{}/node24/bin:{}", super::tools(), std::env::var("PATH").unwrap());
    let repo = Repo::new().env("PATH", path).env("GOPROXY", "off").env("CARGO_NET_OFFLINE", "true");
    let presets = concat!(env!("CARGO_MANIFEST_DIR"), "/presets");
    repo.sh(&format!("mkdir pack; cp -R '{presets}/tools' pack"));
    let output = repo.gate("pack test pack");
    let faults: Vec<&str> = output.stdout.lines().filter(|line| !line.starts_with("ok ")).collect();
    assert_eq!(output.code, 0, "{}\n{}", faults.join("\n"), output.stderr);
}
