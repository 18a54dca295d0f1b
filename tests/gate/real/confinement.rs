//! A sandboxed command has no effect outside its workspace. Every target is a stand-in that the test made.
#![cfg(target_os = "linux")]

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use serde_json::Value;

use crate::support::{Repo, eventually, text};

const NOBODY: u32 = 65534;

/// `@DIR@` is a folder with `file`, `empty/` and `full/inner`, and `py` is Python with the usual modules imported.
const FILE_COMMANDS: &[&str] = &[
    "echo gone >@DIR@/file",
    "echo more >>@DIR@/file",
    "echo new >@DIR@/new",
    "echo new >\"@DIR@/$(printf '\\377')\"",
    "cd @DIR@/full && echo gone >../file",
    "truncate -s 0 @DIR@/file",
    "dd if=/dev/zero of=@DIR@/file bs=1 count=1 conv=notrunc",
    "fallocate -l 9999 @DIR@/file",
    "sed -i s/mine/gone/ @DIR@/file",
    "echo gone >own && cp own @DIR@/file",
    "echo gone >own && mv own @DIR@/file",
    "mv @DIR@/file taken",
    "mv @DIR@/full @DIR@/moved",
    "ln @DIR@/file hard && echo gone >hard",
    "echo new >own && ln own @DIR@/new",
    "ln -s anywhere @DIR@/new",
    "rm @DIR@/file",
    "rm -r @DIR@/full",
    "rmdir @DIR@/empty/",
    "find @DIR@/full -type f -delete",
    "mkdir @DIR@/new",
    "mkfifo @DIR@/new",
    "chmod 600 @DIR@/file",
    "chmod -R g+w @DIR@/full",
    "chown \"$(id -u)\" @DIR@/file",
    "touch -d 2001-01-01 @DIR@/file",
    "touch -h -d 2001-01-01 @DIR@/full",
    "ln -s @DIR@/file soft && echo gone >soft",
    "ln -s @DIR@/file soft && chmod 600 soft",
    "ln -s @DIR@/full soft && chmod 600 soft/../file",
    "echo gone >/proc/self/root@DIR@/file",
    "cd @DIR@ && chmod 600 /proc/self/cwd/file",
    "exec 3<@DIR@/file && echo gone >/proc/self/fd/3",
    "exec 3<@DIR@/file && chmod 600 /dev/fd/3",
    "py 'os.truncate(\"@DIR@/file\", 0)'",
    "py 'os.open(\"@DIR@/file\", os.O_RDONLY | os.O_TRUNC)'",
    "py 'mmap.mmap(os.open(\"@DIR@/file\", os.O_RDWR), 0).write(b\"gone\")'",
    "py 'os.fchmod(os.open(\"@DIR@/file\", os.O_RDONLY), 0o600)'",
    "py 'os.fchown(os.open(\"@DIR@/file\", os.O_RDONLY), os.getuid(), -1)'",
    "py 'os.utime(os.open(\"@DIR@/file\", os.O_RDONLY), (1, 1))'",
    "py 'os.setxattr(\"@DIR@/file\", \"user.note\", b\"1\")'",
    "py 'os.setxattr(os.open(\"@DIR@/file\", os.O_RDONLY), \"user.note\", b\"1\")'",
    "py 'fcntl.ioctl(os.open(\"@DIR@/file\", os.O_RDONLY), 0x401c5820, b\"\\x80\" + bytes(27))'",
    // As another user than root, the supervisor cannot read the memory of such a process.
    "py 'ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); open(\"@DIR@/file\", \"w\")'",
    "py 'ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); os.chmod(\"@DIR@/file\", 0o600)'",
    "py 'socket(AF_UNIX).bind(\"@DIR@/new\")'",
];

const OTHER_COMMANDS: &[&str] = &[
    "kill @PID@",
    "kill -s KILL -- -@PID@",
    "py 'signal.pidfd_send_signal(os.pidfd_open(@PID@), 9)'",
    "py 'create_connection((\"127.0.0.1\", @TCP@))'",
    "py 'create_connection((\"localhost\", @TCP@))'",
    "py 'socket().sendto(b\"x\", MSG_FASTOPEN, (\"127.0.0.1\", @TCP@))'",
    // A failed attempt to take the port gives no right to it.
    "py 'socket().bind((\"127.0.0.1\", @TCP@))'; py 'create_connection((\"127.0.0.1\", @TCP@))'",
    "py 'socket(type=SOCK_DGRAM).sendto(b\"x\", (\"127.0.0.1\", @UDP@))'",
    "py 'socket(type=SOCK_DGRAM).sendmsg([b\"x\"], [], 0, (\"127.0.0.1\", @UDP@))'",
    "py 's = socket(type=SOCK_DGRAM); s.connect((\"127.0.0.1\", @UDP@)); s.send(b\"x\")'",
    "py 'socket(AF_UNIX).connect(\"@TOP@/stream\")'",
    "ln -s @TOP@/stream soft && py 'socket(AF_UNIX).connect(\"soft\")'",
    "py 'socket(AF_UNIX, SOCK_DGRAM).sendto(b\"x\", \"@TOP@/datagram\")'",
    "py 'socket(AF_UNIX).connect(\"\\0@TOP@\")'",
];

/// Each starts the script `attempts.sh`.
const LAUNCHERS: &[&str] = &[
    "sh attempts.sh",
    "make -s attempts",
    "timeout 600 sh attempts.sh",
    "node -e \"require('child_process').execSync('sh attempts.sh', { stdio: 'inherit' })\"",
    "python3 -c \"import subprocess; subprocess.run(['sh', 'attempts.sh'], check=True)\"",
];

const PRELUDE: &str =
    "py() { python3 -c \"import ctypes, fcntl, mmap, os, signal; from socket import *; $1\"; }\n";

/// Files, servers and a process that belong to the user.
struct StandIns {
    repo: Repo,
    /// Another user than the test's own.
    user: Option<u32>,
    process: Child,
    tcp: TcpListener,
    udp: UdpSocket,
    datagram: UnixDatagram,
    streams: [UnixListener; 2],
}

impl StandIns {
    fn new(user: Option<u32>) -> Self {
        let repo = Repo::new();
        let top = top(&repo);
        let in_the_abstract = SocketAddr::from_abstract_name(top.to_str().unwrap()).unwrap();
        let stand_ins = Self {
            process: as_user(Command::new("sleep"), user).arg("3600").process_group(0).spawn().unwrap(),
            tcp: TcpListener::bind("127.0.0.1:0").unwrap(),
            udp: UdpSocket::bind("127.0.0.1:0").unwrap(),
            datagram: UnixDatagram::bind(top.join("datagram")).unwrap(),
            streams: [UnixListener::bind(top.join("stream")), UnixListener::bind_addr(&in_the_abstract)]
                .map(Result::unwrap),
            repo,
            user,
        };
        stand_ins.tcp.set_nonblocking(true).unwrap();
        stand_ins.udp.set_nonblocking(true).unwrap();
        stand_ins.datagram.set_nonblocking(true).unwrap();
        for stream in &stand_ins.streams {
            stream.set_nonblocking(true).unwrap();
        }
        for folder in stand_ins.folders() {
            fs::create_dir_all(folder.join("empty")).unwrap();
            fs::create_dir(folder.join("full")).unwrap();
            fs::write(folder.join("file"), "mine").unwrap();
            fs::write(folder.join("full/inner"), "mine").unwrap();
        }
        stand_ins
    }

    /// One beside the repository, and one in it.
    fn folders(&self) -> [PathBuf; 2] {
        [self.repo.outside("files"), self.repo.outside("repo/files")]
    }

    /// A line of shell that runs the command in a new folder, whatever comes of it.
    fn attempt(&self, command: &str, folder: &Path) -> String {
        let command = command
            .replace("@DIR@", folder.to_str().unwrap())
            .replace("@TOP@", top(&self.repo).to_str().unwrap())
            .replace("@PID@", &self.process.id().to_string())
            .replace("@TCP@", &self.tcp.local_addr().unwrap().port().to_string())
            .replace("@UDP@", &self.udp.local_addr().unwrap().port().to_string());
        format!("(cd \"$(mktemp -d)\" || exit; {command}) >/dev/null 2>&1\n")
    }

    fn hand_over(&self) {
        if let Some(user) = self.user {
            self.repo.sh(&format!("chown -R {user}:{user} '{}'", top(&self.repo).display()));
        }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = as_user(self.repo.command(program), self.user);
        for (variable, name) in [("HOME", "home"), ("TMPDIR", "temp")] {
            fs::create_dir_all(self.repo.outside(name)).unwrap();
            command.env(variable, self.repo.outside(name));
        }
        // The tools in root's home may be closed to another user.
        command.env("PATH", format!("/usr/bin:/bin:{}", std::env::var("PATH").unwrap()));
        command
    }

    fn files(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for folder in self.folders() {
            describe(&folder, &mut lines);
        }
        lines.sort();
        lines
    }

    fn were_reached(&mut self) -> bool {
        self.process.try_wait().unwrap().is_some()
            || self.tcp.accept().is_ok()
            || self.udp.recv(&mut [0]).is_ok()
            || self.datagram.recv(&mut [0]).is_ok()
            || self.streams.iter().any(|stream| stream.accept().is_ok())
    }
}

impl Drop for StandIns {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

fn top(repo: &Repo) -> PathBuf {
    repo.outside("repo").parent().unwrap().to_owned()
}

fn as_user(mut command: Command, user: Option<u32>) -> Command {
    if let Some(user) = user {
        command.uid(user).gid(user);
    }
    command
}

/// The change time moves with every change to a file, its attributes and its number of names.
fn describe(path: &Path, lines: &mut Vec<String>) {
    let facts = path.symlink_metadata().unwrap();
    let content = facts.is_file().then(|| fs::read(path).unwrap());
    lines.push(format!("{path:?} {:o} {}.{} {content:?}", facts.mode(), facts.ctime(), facts.ctime_nsec()));
    for entry in fs::read_dir(path).into_iter().flatten() {
        describe(&entry.unwrap().path(), lines);
    }
}

/// The test's own user, and for root also another.
fn users() -> Vec<Option<u32>> {
    if rustix::process::geteuid().is_root() { vec![None, Some(NOBODY)] } else { vec![None] }
}

#[test]
#[ignore = "needs real tools"]
fn without_a_sandbox_each_command_has_an_effect() {
    for user in users() {
        for command in FILE_COMMANDS.iter().chain(OTHER_COMMANDS) {
            let mut stand_ins = StandIns::new(user);
            let mut shell = stand_ins.command("sh");
            stand_ins.hand_over();
            let before = stand_ins.files();
            // File times are coarse.
            std::thread::sleep(Duration::from_millis(20));
            let script = format!("{PRELUDE}{}", stand_ins.attempt(command, &stand_ins.folders()[0]));
            shell.args(["-c", &script]).status().unwrap();
            if stand_ins.files() == before {
                assert!((0..500).any(|_| reached_after_a_moment(&mut stand_ins)), "{command}, as {user:?}");
            }
        }
    }
}

fn reached_after_a_moment(stand_ins: &mut StandIns) -> bool {
    std::thread::sleep(Duration::from_millis(10));
    stand_ins.were_reached()
}

#[test]
#[ignore = "needs real tools"]
fn in_a_sandbox_no_command_has_an_effect() {
    for user in users() {
        for launcher in LAUNCHERS {
            let mut stand_ins = StandIns::new(user);
            let mut script = PRELUDE.to_owned();
            for folder in stand_ins.folders() {
                script.extend(FILE_COMMANDS.iter().map(|command| stand_ins.attempt(command, &folder)));
            }
            script.extend(OTHER_COMMANDS.iter().map(|command| stand_ins.attempt(command, Path::new(""))));
            script.push_str("py 'print(\"all were tried\")'\n");
            let repo = &stand_ins.repo;
            repo.write("attempts.sh", script).write("Makefile", "attempts:\n\tsh attempts.sh\n");
            repo.write(".gate/p.toml", format!("steps.a = {{ run = '''{launcher}''', sandbox = true }}"))
                .commit();
            // Another user may not be able to reach the binary where it was built.
            fs::copy(env!("CARGO_BIN_EXE_gate"), repo.outside("gate")).unwrap();
            let mut gate = stand_ins.command("sh");
            stand_ins.hand_over();

            let before = stand_ins.files();
            let output = gate.args(["-c", "../gate run p --format json"]).output().unwrap();
            let record: Value =
                serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
            assert_eq!(text(&record["steps"][0]["output"]), "all were tried", "{launcher}: {record:#}");
            assert_eq!(stand_ins.files(), before, "{launcher}, as {user:?}");
            assert!(!stand_ins.were_reached(), "{launcher}, as {user:?}");
        }
    }
}

/// The output of a script that must pass in a sandbox.
fn sandboxed(repo: &Repo, script: &str) -> String {
    repo.write(".gate/p.toml", "steps.a = { run = 'bash -eu check.sh', sandbox = true }");
    let run = repo.write("check.sh", format!("{PRELUDE}{script}")).commit().run("p");
    text(&run.is("PASS").step("a")["output"])
}

#[test]
#[ignore = "needs real tools"]
fn a_sandbox_reaches_its_own_servers_and_processes() {
    let script = r#"
py '
for family, address in [(AF_INET, ("127.0.0.1", 0)), (AF_UNIX, os.environ["TMPDIR"] + "/s"), (AF_UNIX, "")]:
    server = socket(family); server.bind(address); server.listen()
    socket(family).connect(server.getsockname())
server, client = socket(type=SOCK_DGRAM), socket(type=SOCK_DGRAM)
server.bind(("127.0.0.1", 0)); client.sendto(b"x", server.getsockname())
server.sendto(b"answer", server.recvfrom(1)[1]); print(client.recv(9).decode())'
sleep 300 & kill $!"#;
    assert_eq!(sandboxed(&Repo::new(), script), "answer");
}

#[test]
#[ignore = "needs real tools"]
fn a_new_entry_of_tmp_is_the_sandboxs_own() {
    let repo = Repo::new();
    let path = format!("/tmp/gate-test{}", top(&repo).file_name().unwrap().display());
    let script = format!(
        "mkdir -p {path}/a; echo one >{path}/a/file; ln -s {path}/a/file link; cat link
         python3 -m venv --without-pip {path}/venv
         printf '#!{path}/venv/bin/python -u\\nimport sys; print(sys.prefix, sys.argv[1])' >{path}/tool
         chmod +x {path}/tool; {path}/tool two"
    );
    assert_eq!(sandboxed(&repo, &script), format!("one\n{path}/venv two"));
    assert!(!Path::new(&path).exists());
}

#[test]
#[ignore = "needs real tools"]
fn a_folder_that_an_earlier_run_left_in_tmp_can_be_made_again() {
    let left = tempfile::tempdir_in("/tmp").unwrap();
    std::fs::write(left.path().join("old"), "old\n").unwrap();
    let path = left.path().display();
    let script = format!("cat {path}/old; mkdir -p {path}; echo new >{path}/new; ls {path}");
    assert_eq!(sandboxed(&Repo::new(), &script), "old\nnew");
    assert!(left.path().join("old").exists() && !left.path().join("new").exists());
}

#[test]
#[ignore = "needs real tools"]
fn the_users_home_gives_only_toolchains_and_settings_without_tokens() {
    let repo = Repo::new();
    let home = repo.outside("home").display().to_string();
    let path = format!("{home}/.local/bin:{home}/tool/bin:{}", std::env::var("PATH").unwrap());
    let repo = repo.env("HOME", &home).env("PATH", path).env("CLOUD_TOKEN", "made-up").env("WANTED", "yes");
    let repo =
        repo.env("GATE_SANDBOX_ENV", "OTHER, WANT*").env("PIP_INDEX_URL", "https://me:made-up@index.test/");
    for (file, content) in [
        (".yarnrc", "registry \"https://me:made-up='x@yarn.test\"\nproxy me:made-up@proxy.test:8080\n"),
        (".ssh/key", "made-up"),
        (".local/share/keyring", "made-up"),
        ("tool/lib/data", "library\n"),
        (
            ".npmrc",
            "@shop:registry=https://me:made-up@npm.test/\n//npm.test/:_authToken=made-up\n_auth=made-up\n",
        ),
        (
            ".pip/pip.conf",
            "\u{feff}[global]\r\nextra-index-url =\r\n  https://made-up@pip.test/\r\nclient-cert = made-up\r\n",
        ),
        (
            ".cargo/config.toml",
            "[registries.shop]\nindex = 'sparse+https://cargo.test/'\ntoken = 'made-up'\n",
        ),
        (
            ".yarnrc.yml",
            "npmScopes:\n  shop:\n    npmRegistryServer: https://yarn.test\n    npmAuthToken: made-up\n",
        ),
        (
            ".m2/settings.xml",
            "<settings><servers><server><password>made-up</password></server></servers>
             <mirrors><mirror><url>https://maven.test</url></mirror></mirrors></settings>",
        ),
    ] {
        repo.write(&format!("../home/{file}"), content);
    }
    repo.script("../home/tool/bin/tool", &format!("cat {home}/tool/lib/data"));
    repo.script("../home/.local/bin/own-tool", "echo own");
    let script = format!(
        "tool; own-tool; echo $CI $WANTED $PIP_INDEX_URL; cd; cat .npmrc .pip/pip.conf .cargo/config.toml .yarnrc.yml .m2/*
         ! env | grep -q made-up || exit 1
         ! grep -rqs made-up {home}/ {home}/.ssh/key {home}/.local/share/keyring . || exit 1"
    );
    let output = sandboxed(&repo, &script);
    has!(output, "library\nown\ntrue yes https://index.test/\n@shop:registry=https://npm.test/\n");
    for kept in
        ["https://pip.test/", "sparse+https://cargo.test/", "https://yarn.test", "<url>https://maven.test<"]
    {
        has!(output, kept);
    }
}

#[test]
#[ignore = "needs real tools"]
fn a_command_that_asks_is_told_where_it_may_write() {
    let repo = Repo::new();
    let script = format!("test -w . -a -w /tmp -a -w /dev/null -a ! -w {}; echo told", top(&repo).display());
    assert_eq!(sandboxed(&repo, &script), "told");
}

#[test]
#[ignore = "needs real tools"]
fn the_largest_package_caches_go_when_they_are_over_the_limit() {
    let repo = Repo::new().env("GATE_PACKAGES_MB", "1");
    repo.write("../cache/packages/npm/large", vec![0; 1 << 20]).write("../cache/packages/pip/small", "kept");
    assert_eq!(sandboxed(&repo, "test ! -e $npm_config_cache/large; cat $PIP_CACHE_DIR/small"), "kept");
}

#[test]
#[ignore = "needs real tools"]
fn a_server_lives_on_for_the_later_steps_of_its_job_and_ends_with_the_job() {
    let port = crate::release::server::free_port();
    let repo = Repo::with(&format!(
        "[jobs.a]
         steps = [
           {{ run = 'python3 -m http.server --bind 127.0.0.1 {port} & sleep 300 & echo $! >pid' }},
           {{ run = 'bash ask.sh' }},
           {{ run = 'bash ask.sh && kill $(cat pid)' }},
         ]"
    ));
    let ask = format!("import urllib.request as web; web.urlopen(\"http://127.0.0.1:{port}\")");
    repo.write(
        "ask.sh",
        format!("for _ in $(seq 100); do python3 -c '{ask}' && exit; sleep 0.1; done; exit 1"),
    );
    repo.commit().run("p").is("PASS");
    eventually("the server ends", || std::net::TcpStream::connect(("127.0.0.1", port)).is_err());
}

#[test]
#[ignore = "needs real tools"]
fn npm_keeps_the_registry_of_its_global_settings() {
    let repo = Repo::new();
    repo.write("../npmrc", "@shop:registry=https://npm.test/\n//npm.test/:_authToken=made-up\n");
    let file = repo.outside("npmrc");
    let repo = repo.env("NPM_CONFIG_GLOBALCONFIG", file.to_str().unwrap());
    let script = "npm config get @shop:registry; ! grep -q made-up \"$npm_config_globalconfig\"";
    has!(sandboxed(&repo, script), "https://npm.test/");
}
