use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, Ed25519KeyPair};

use crate::support::{Output, Repo, text};

const POLICY: &str = "
inputs.floor = { default = 40, stricter = 'higher' }
steps.audit = { run = 'test ! -e fault', metrics = { covered = 50 } }
steps.other.run = 'true'
rules.low = { when = 'metrics.covered < inputs.floor', verdict = 'FAIL' }";

fn save_keys(repo: &Repo, name: &str, private: &[u8]) {
    let key = rustls::crypto::ring::sign::any_supported_type(&private.try_into().unwrap()).unwrap();
    let public = key.public_key().unwrap();
    let public = public.as_ref();
    for (ending, label, der) in [("pem", "PRIVATE", private), ("pub", "PUBLIC", public)] {
        let pem =
            format!("-----BEGIN {label} KEY-----\n{}\n-----END {label} KEY-----\n", STANDARD.encode(der));
        repo.write(&format!("../{name}.{ending}"), pem);
    }
}

fn shop() -> Repo {
    let repo = Repo::with_pack(POLICY);
    let random = ring::rand::SystemRandom::new();
    save_keys(
        &repo,
        "ecdsa",
        EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, &random).unwrap().as_ref(),
    );
    save_keys(&repo, "edwards", Ed25519KeyPair::generate_pkcs8(&random).unwrap().as_ref());
    repo.write(".gate/p.toml", "extends = ['acme:base']").commit();
    repo
}

fn sign(repo: &Repo, flags: &str) {
    repo.gate(&format!("run p {flags}"));
    repo.sh("$GATE attest sign --key ../ecdsa.pem >../signed.json");
}

fn verify(repo: &Repo, flags: &str) -> Output {
    repo.gate(&format!("attest verify ../signed.json {flags}"))
}

#[track_caller]
fn refuses(repo: &Repo, flags: &str, why: &str) {
    let output = verify(repo, flags);
    assert_eq!(output.code, 1, "{}", output.all());
    has!(output.stderr, why);
}

const USUAL: &str = "--key ../ecdsa.pub --policy acme:base";

#[test]
fn it_holds_for_one_commit_one_policy_and_one_key() {
    let repo = shop();
    sign(&repo, "--policy acme:base --floor=45");
    has!(verify(&repo, USUAL).stdout, "PASS under acme:base");
    refuses(&repo, "--key ../edwards.pub --policy acme:base", "this key did not sign it");
    refuses(&repo, "--key ../ecdsa.pub --policy p", "its policy is acme:base");
    refuses(repo.write("later", "").commit(), USUAL, "it is about the commit");
    assert_eq!(verify(&repo, &format!("{USUAL} --commit HEAD~")).code, 0);

    repo.sh(
        "echo '# later' >>../pack/base.toml; git -C ../pack commit -qam later || true; $GATE pack update",
    );
    refuses(&repo, &format!("{USUAL} --commit HEAD~"), "its policy is acme:base");
}

#[test]
fn a_deploy_job_needs_no_checkout_and_takes_files_as_windows_saves_them() {
    let repo = shop();
    let record = repo.run("p --policy acme:base").record;
    repo.resave("../edwards.pem").sh("$GATE attest sign --key ../edwards.pem >../signed.json");
    repo.resave("../edwards.pub").resave("../signed.json");
    let [commit, digest] = [&record["provenance"]["commit"], &record["policy"]["digest"]].map(text);
    repo.sh(&format!(
        "cd ..; $GATE attest verify signed.json --key edwards.pub --commit {commit} --policy {digest}"
    ));
    has!(repo.refused("attest sign --key ../edwards.pub"), "edwards.pub: expected an unencrypted");
    has!(repo.refused("attest verify ../signed.json --key ../edwards.pem --policy p"), "public key in PEM");
}

#[test]
fn a_run_that_shows_less_than_a_pass_does_not_verify() {
    let repo = shop();
    for (flags, why) in [
        ("--skip other", "the run was partial"),
        ("--warn-only", "the run was warn-only"),
        ("--floor=1", "loosened by --floor=1"),
        ("--floor=99", "the verdict is FAIL"),
    ] {
        sign(&repo, &format!("--policy acme:base {flags}"));
        refuses(&repo, USUAL, why);
    }
    // The repository could have overridden what it only extends.
    sign(&repo, "");
    refuses(&repo, USUAL, "its policy is .gate/p.toml");
    sign(repo.write("new", ""), "--policy acme:base");
    refuses(&repo, USUAL, "uncommitted changes");
    sign(repo.commit(), "--policy acme:base --scope changed --base HEAD~");
    refuses(&repo, USUAL, "checked only a change");
}

#[test]
fn an_edit_to_a_tracked_file_counts_even_where_the_repository_calls_it_a_report() {
    let repo = shop();
    repo.write(".gate/p.toml", "paths.reports = ['fault']").write("fault", "").commit().sh("rm fault");
    sign(&repo, "--policy acme:base");
    refuses(&repo, USUAL, "uncommitted changes");
}

#[test]
fn an_edited_statement_does_not_verify() {
    let repo = shop();
    sign(repo.write("fault", "").commit(), "--policy acme:base");
    let mut envelope = repo.json("../signed.json");
    let statement = String::from_utf8(STANDARD.decode(text(&envelope["payload"])).unwrap()).unwrap();
    assert_eq!(repo.gate("report --format in-toto").json().to_string(), statement);
    has!(statement, r#""verificationResult":"FAILED""#, repo.sh("git rev-parse HEAD^{tree}").trim());
    envelope["payload"] = STANDARD.encode(statement.replace("FAILED", "PASSED")).into();
    refuses(repo.write("../signed.json", envelope.to_string()), USUAL, "or it was changed since");
    refuses(repo.write("../signed.json", ""), USUAL, "is not a DSSE envelope");
}
