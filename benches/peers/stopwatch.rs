//! Measures a program's wall time and peak memory.
//!
//! Linux counts a parent's peak memory into that of its child. So the benchmark, which holds whole
//! apps in memory, starts a fresh copy of itself to be the parent of the measured program.

use std::env;
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

const FLAG: &str = "--stopwatch";

#[derive(Debug, Deserialize, Serialize)]
pub struct Reading {
    pub exit_code: Option<i32>,
    pub time: Duration,
    pub peak_bytes: u64,
}

/// A command that runs `program` and prints a [`Reading`] in place of its output.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(env::current_exe().expect("the benchmark's own path"));
    command.arg(FLAG).arg(program);
    command
}

/// Does the measuring if this process was started by [`command`], and says whether it was.
pub fn run_if_asked() -> bool {
    let mut arguments = env::args_os().skip(1);
    let (Some(flag), Some(program)) = (arguments.next(), arguments.next()) else {
        return false;
    };
    if flag != FLAG {
        return false;
    }
    let start = Instant::now();
    let status = Command::new(&program)
        .args(arguments)
        .stdout(Stdio::null())
        .status()
        .unwrap_or_else(|error| panic!("cannot run {}: {error}", program.display()));
    let reading = Reading { exit_code: status.code(), time: start.elapsed(), peak_bytes: peak_bytes_of_children() };
    println!("{}", serde_json::json!(reading));
    true
}

fn peak_bytes_of_children() -> u64 {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the pointer is to a whole `rusage`, for which all zeroes are valid too.
    let usage = unsafe {
        libc::getrusage(libc::RUSAGE_CHILDREN, usage.as_mut_ptr());
        usage.assume_init()
    };
    let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    u64::try_from(usage.ru_maxrss).expect("a size is not negative") * unit
}
