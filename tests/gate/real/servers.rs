//! Jobs against real PostgreSQL, MySQL, MariaDB, Redis and Valkey servers.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::process::Stdio;

use rustix::process::Signal;

use super::tools;
use crate::processes::signal;
use crate::support::{Repo, eventually};

/// A job with one service and one command. `server` is the folder of the installed server and its client.
fn job(server: &str, service: &str, command: &str) -> Repo {
    let repo = Repo::with(&format!(
        "[jobs.j]\nservices = [{service}]\nsteps = [{{ name = 'ask', run = '''{command}''' }}]"
    ));
    repo.commit().sh("mkdir ../tmp");
    let path = format!("{}/servers/{server}/bin:{}", tools(), std::env::var("PATH").unwrap());
    let temp = repo.outside("tmp").display().to_string();
    repo.env("PATH", path).env("TMPDIR", temp)
}

fn answer(repo: &Repo) -> String {
    let run = repo.run("p --no-cache").is("PASS");
    assert_eq!(data_folders(repo), "");
    run.step("j:ask")["output"].as_str().unwrap().to_owned()
}

fn data_folders(repo: &Repo) -> String {
    repo.sh("ls ../tmp | grep gate-service || true")
}

#[test]
#[ignore = "needs real tools"]
fn postgres_has_fresh_data_and_its_usual_users() {
    let command =
        "psql postgres://app@localhost:5432/app -qAt -c 'create table t (n int)' -c 'select current_user'
        psql -h localhost -U postgres -Atc 'select current_user'";
    let repo = job("postgres", "'postgres'", command);
    assert_eq!(answer(&repo), "app\npostgres");
    assert_eq!(answer(&repo), "app\npostgres");
}

#[test]
#[ignore = "needs real tools"]
fn postgres_takes_the_images_settings() {
    let service = "{ image = 'postgres:16-alpine', env = { POSTGRES_USER = 'a-b', POSTGRES_PASSWORD = 'x', POSTGRES_DB = 'Shop' } }";
    let command = "psql postgres://a-b:x@127.0.0.1/Shop -Atc 'select current_user, current_database()'";
    assert_eq!(answer(&job("postgres", service, command)), "a-b|Shop");
}

#[test]
#[ignore = "needs real tools"]
fn mysql_and_mariadb_take_the_images_settings() {
    for client in ["mysql", "mariadb"] {
        let env = r#"{ MYSQL_DATABASE = "shop", MYSQL_USER = "u", MYSQL_PASSWORD = "it's" }"#;
        let command = format!(
            r#"{client} --no-defaults -h 127.0.0.1 -u u -p"it's" shop -Ne "select database(), version() like '%MariaDB%'""#
        );
        let repo = job("mysql", &format!("{{ image = '{client}', env = {env} }}"), &command);
        assert_eq!(answer(&repo), format!("shop\t{}", u8::from(client == "mariadb")));
    }
}

#[test]
#[ignore = "needs real tools"]
fn mysql_accepts_a_first_login_without_encryption() {
    let service = "{ image = 'mysql:8', env = { MYSQL_USER = 'u', MYSQL_PASSWORD = 'secret' } }";
    let command = "MYSQL_PWD=secret mysql --no-defaults --ssl-mode=DISABLED -h 127.0.0.1 -u u -Ne 'select 1'";
    assert_eq!(answer(&job("mysql", service, command)), "1");
}

#[test]
#[ignore = "needs real tools"]
fn the_developers_server_keeps_its_port_and_is_not_touched() {
    for server in ["redis", "valkey"] {
        let own = TcpListener::bind("127.0.0.1:0").unwrap();
        own.set_nonblocking(true).unwrap();
        let port = own.local_addr().unwrap().port();
        let service = format!("{{ image = '{server}', port = {port} }}");
        assert_eq!(answer(&job(server, &service, &format!("{server}-cli -p {port} incr n"))), "1");
        assert_eq!(own.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }
}

#[test]
#[ignore = "needs real tools"]
fn a_server_outlives_neither_an_interrupt_nor_a_killed_gate() {
    for sent in [Signal::INT, Signal::KILL] {
        let repo = job("postgres", "'postgres'", "sleep 300");
        let is_running = || !repo.sh("pgrep -f -- \"-D $TMPDIR/.*/db -F [-]h\" || true").is_empty();
        let mut child =
            repo.gate_command("run p").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        eventually("the server runs", is_running);
        signal(&child, sent);
        child.wait().unwrap();
        eventually("the server and its data are gone", || !is_running() && data_folders(&repo).is_empty());
    }
}
