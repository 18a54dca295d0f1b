//! The shared cache, against a stand-in for S3 and its sources of credentials on loopback.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use crate::support::Repo;

/// As a bucket that its callers may not list.
#[derive(Default)]
struct Store {
    objects: HashMap<String, Vec<u8>>,
    /// Each request's path, and its query, which holds the signature.
    requests: Vec<(String, String)>,
}

const ROLE: &str = r#"{"AccessKeyId": "OF-ROLE", "SecretAccessKey": "s", "Token": "t", "Expiration": "2999-01-01T00:00:00Z"}"#;

fn answer(store: &Mutex<Store>, mut stream: TcpStream) {
    let mut reader = BufReader::new(&stream);
    let head: Vec<String> =
        (&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let header =
        |name: &str| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default().to_owned();
    let mut body = vec![0; header("content-length: ").parse().unwrap_or(0)];
    reader.read_exact(&mut body).unwrap();
    let [method, path, _] = head[0].split(' ').collect::<Vec<_>>()[..] else { panic!("{head:?}") };
    let (path, signature) = path.split_once('?').unwrap_or((path, ""));
    let mut store = store.lock().unwrap();
    store.requests.push((path.to_owned(), signature.replace("%2F", "/")));
    let (status, said) = match (method, path) {
        (_, "/latest/api/token" | "/latest/meta-data/iam/security-credentials/") => (200, b"role".to_vec()),
        (_, "/container" | "/latest/meta-data/iam/security-credentials/role") => (200, ROLE.into()),
        ("POST", "/sts") if body.ends_with(b"WebIdentityToken=signed-by-ci") => {
            let result = format!(r#"{{"AssumeRoleWithWebIdentityResult": {{"Credentials": {ROLE}}}}}"#);
            (200, format!(r#"{{"AssumeRoleWithWebIdentityResponse": {result}}}"#).into())
        }
        _ if signature.contains("UNKNOWN") => (403, b"<Code>InvalidAccessKeyId</Code>".to_vec()),
        ("PUT", _) => (200, store.objects.insert(path.to_owned(), body).map(|_| vec![]).unwrap_or_default()),
        _ => store
            .objects
            .get(path)
            .map_or((403, b"<Code>AccessDenied</Code>".to_vec()), |kept| (200, kept.clone())),
    };
    let fixed = "etag: \"1\"\r\nlast-modified: Thu, 01 Jan 2026 00:00:00 GMT\r\nconnection: close";
    write!(stream, "HTTP/1.1 {status} -\r\n{fixed}\r\ncontent-length: {}\r\n\r\n", said.len()).unwrap();
    stream.write_all(&said).unwrap();
}

/// Every address that gate could ask is the stand-in's, which is `$STORE`, and no file of the user's is read.
fn shared() -> (Repo, Arc<Mutex<Store>>) {
    let (server, store) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Store>>::default());
    let (url, served) = (format!("http://{}", server.local_addr().unwrap()), store.clone());
    std::thread::spawn(move || server.incoming().for_each(|stream| answer(&served, stream.unwrap())));
    let mut repo =
        Repo::with("steps.a = { run = 'mkdir -p dist; cp data dist', cache = true, category = 'build' }");
    repo.write("data", "one").write(".gitignore", "dist").commit();
    for name in ["STORE", "AWS_ENDPOINT", "AWS_METADATA_ENDPOINT", "AWS_EC2_METADATA_SERVICE_ENDPOINT"] {
        repo = repo.env(name, &url);
    }
    for (name, file) in [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")] {
        let path = repo.outside(file);
        repo = repo.env(name, path.to_str().unwrap());
    }
    (repo.env("GATE_CACHE_URL", "s3://bucket/gate"), store)
}

#[test]
fn a_bucket_that_refuses_missing_keys_fills_and_serves_another_clone() {
    let (repo, _) = shared();
    assert_eq!(repo.run("p").is("PASS").list("notes").len(), 0);
    repo.sh("rm -r ../cache; git clone -q . ../clone");
    let clone = repo.outside("clone");
    let repo = repo.at(clone);
    assert_eq!((&repo.run("p").step("a")["cached"], repo.read("dist/data")), (&true.into(), "one".into()));
    assert_eq!(repo.write("data", "two").run("p").step("a")["cached"], false);
}

#[test]
fn each_source_of_credentials_signs_and_the_instance_is_asked_only_when_told() {
    for (variables, key, asks) in [
        ("AWS_ACCESS_KEY_ID= AWS_SECRET_ACCESS_KEY= AWS_SESSION_TOKEN= AWS_PROFILE=", "", ""),
        ("AWS_ACCESS_KEY_ID=OF-VARIABLE AWS_SECRET_ACCESS_KEY=s AWS_PROFILE=team", "OF-VARIABLE", ""),
        ("AWS_PROFILE=team", "OF-PROFILE/[0-9]+/eu-north-1", ""),
        ("AWS_PROFILE=vault", "OF-PROCESS", ""),
        (
            "AWS_CONTAINER_CREDENTIALS_FULL_URI=$STORE/container AWS_CONTAINER_AUTHORIZATION_TOKEN=x",
            "OF-ROLE",
            "/container",
        ),
        (
            "echo signed-by-ci > ../token; AWS_ROLE_ARN=r AWS_WEB_IDENTITY_TOKEN_FILE=../token AWS_ENDPOINT_URL_STS=$STORE/sts",
            "OF-ROLE",
            "/sts",
        ),
        ("GATE_CACHE_INSTANCE_ROLE=1", "OF-ROLE", "/latest/api/token"),
    ] {
        let (repo, store) = shared();
        repo.write("../credentials", "[team]\naws_access_key_id = OF-PROFILE\naws_secret_access_key = s\n")
            .resave("../credentials")
            .write(
                "../config",
                "[profile team]\nregion = eu-north-1\n[profile vault]\ncredential_process = vault get\n",
            )
            .tool("vault", r#"echo '{"Version": 1, "AccessKeyId": "OF-PROCESS", "SecretAccessKey": "s"}'"#);
        repo.sh(&format!("{variables} $GATE run p"));
        let store = store.lock().unwrap();
        let (own, others): (Vec<_>, Vec<_>) =
            store.requests.iter().partition(|(path, _)| path.starts_with("/bucket"));
        let signed =
            regex::Regex::new(&if key.is_empty() { "^$".into() } else { format!("Credential={key}/") })
                .unwrap();
        assert!(own.len() > 1 && own.iter().all(|(_, by)| signed.is_match(by)), "{variables}: {own:?}");
        assert_eq!(others.first().map_or("", |(path, _)| path), asks, "{variables}");
    }
}

#[test]
fn wrong_credentials_are_a_warning() {
    for (variables, said) in [
        ("AWS_ACCESS_KEY_ID=UNKNOWN AWS_SECRET_ACCESS_KEY=s", "could not be read"),
        ("AWS_PROFILE=typo", "there is no profile `typo`"),
        ("AWS_PROFILE=sso", "aws configure export-credentials --profile sso"),
    ] {
        let (repo, _) = shared();
        repo.write("../config", "[profile sso]\nsso_session = work\n");
        has!(repo.sh(&format!("{variables} $GATE run p --format json")), said);
    }
}
