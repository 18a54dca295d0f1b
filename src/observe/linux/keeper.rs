//! A process that answers for gate once gate no longer listens.
//!
//! Without a listener, every call that the filter holds would fail: in a daemon that a step left running, and in
//! a step that cleans up after gate was killed. The keeper ends with gate or with the last of those.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use super::kernel::{self, Listener};

/// gate's own binary is the keeper when it is started under this name.
const NAME: &str = "gate-keeper";

static KEEPER: LazyLock<io::Result<UnixStream>> = LazyLock::new(|| {
    let (ours, theirs) = UnixStream::pair()?;
    let mut keeper = Command::new("/proc/self/exe");
    keeper.arg0(NAME).env_clear().current_dir("/").process_group(0);
    // A binary that was built to need a library path needs it here too.
    keeper.envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
    keeper.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    Ok(ours)
});

/// Gives the keeper a copy of a listener. It takes over when the pipe that this gives is closed.
pub fn hold(listener: &Listener) -> io::Result<PipeWriter> {
    let keeper = KEEPER.as_ref().map_err(|error| io::Error::from(error.kind()))?;
    let (relieved, relief) = io::pipe()?;
    kernel::send_pair(keeper, [listener.0.as_fd(), relieved.as_fd()])?;
    Ok(relief)
}

/// Returns only if this process is not the keeper.
pub fn serve_if_keeper() {
    if std::env::args_os().next().is_none_or(|name| name != NAME) {
        return;
    }
    std::thread::scope(|threads| {
        while let Some([listener, relieved]) = kernel::receive_pair(io::stdin()) {
            let serve = move || serve(&Listener(listener), relieved.into());
            std::thread::Builder::new().spawn_scoped(threads, serve).ok();
        }
    });
    std::process::exit(0);
}

fn serve(listener: &Listener, mut relieved: PipeReader) {
    io::copy(&mut relieved, &mut io::sink()).ok();
    while listener.wait(None) {
        drop(listener.receive());
    }
}
