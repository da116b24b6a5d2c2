//! Servers and a folder that cannot outlive this process.
//!
//! Destructors do not run for statics or after a signal, but pipes always close. So the cleaning up is left to small
//! shells that each wait for the end of a pipe. They have process groups of their own, out of the reach of Ctrl-C.

use std::fs;
use std::io::{self, PipeWriter};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

/// Runs a server until it ends or stdin closes.
const SUPERVISE: &str = r#"
    log=$1; shift
    exec 3<&0
    "$@" >>"$log" 2>&1 3<&- &
    server=$!
    { read -r _ <&3; kill -KILL "$server"; } &
    wait "$server"
    kill "$!"
"#;

/// A shell that acts when its stdin closes. Dropping it waits until it has.
struct Shell(Child);

impl Shell {
    fn command(script: &str) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script, "sh"]).process_group(0).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        // `wait` closes stdin first.
        let _ = self.0.wait();
    }
}

/// A temporary folder that is removed once it has been dropped and its servers have ended.
pub struct Folder {
    path: PathBuf,
    /// Each server's supervisor holds a copy. It must be dropped before `_remover`.
    in_use: PipeWriter,
    _remover: Shell,
}

impl Folder {
    pub fn new() -> io::Result<Self> {
        let (reader, in_use) = io::pipe()?;
        let path = tempfile::Builder::new().prefix("appctl-cluster-").tempdir()?.keep();
        let remover = Shell::command(r#"read -r _; rm -rf "$1""#).arg(&path).stdin(reader).spawn()?;
        Ok(Self { path, in_use, _remover: Shell(remover) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Starts the program `name` in this folder. `args` is split at white space.
    pub fn serve(&self, name: &str, args: &str) -> io::Result<Server> {
        let log = self.path.join(format!("{name}.log"));
        let supervisor = Shell::command(SUPERVISE)
            .arg(&log)
            .arg(super::program(name)?)
            .args(args.split_whitespace())
            .current_dir(&self.path)
            .stdin(Stdio::piped())
            .stdout(self.in_use.try_clone()?)
            .spawn()?;
        Ok(Server { supervisor: Shell(supervisor), log })
    }
}

/// A running program, which is killed when this is dropped.
pub struct Server {
    supervisor: Shell,
    log: PathBuf,
}

impl Server {
    pub fn has_ended(&mut self) -> bool {
        !matches!(self.supervisor.0.try_wait(), Ok(None))
    }

    pub fn log_tail(&self) -> String {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let lines: Vec<&str> = log.lines().collect();
        format!("{}:\n{}", self.log.display(), lines[lines.len().saturating_sub(10)..].join("\n"))
    }
}
