//! Runs a program whose output goes to a pseudo-terminal.

use std::ffi::CStr;
use std::fs::{File, OpenOptions};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Command, Stdio};
use std::sync::Mutex;

/// Asserts that `command` succeeds, and returns what it showed, escape codes and all.
pub fn show(mut command: Command) -> String {
    let mut screen = open("/dev/ptmx");
    let terminal = open(&terminal_path(&screen));
    let mut child =
        command.stdin(Stdio::null()).stderr(terminal.try_clone().unwrap()).stdout(terminal).spawn().unwrap();
    // Reading ends only when every copy of the terminal is closed, and `command` holds two.
    drop(command);
    let mut shown = Vec::new();
    // Linux reports that end as an error.
    let _ = screen.read_to_end(&mut shown);
    let shown = String::from_utf8_lossy(&shown).into_owned();
    assert!(child.wait().unwrap().success(), "the program failed:\n{shown}");
    shown
}

fn open(path: &str) -> File {
    OpenOptions::new().read(true).write(true).custom_flags(libc::O_NOCTTY).open(path).unwrap()
}

fn terminal_path(screen: &File) -> String {
    static NAME_BUFFER: Mutex<()> = Mutex::new(());
    let _guard = NAME_BUFFER.lock().unwrap();
    let descriptor = screen.as_raw_fd();
    // SAFETY: the descriptor is open, and the lock guards the static buffer that `ptsname` returns.
    unsafe {
        assert_eq!((libc::grantpt(descriptor), libc::unlockpt(descriptor)), (0, 0));
        let name = libc::ptsname(descriptor);
        assert!(!name.is_null());
        CStr::from_ptr(name).to_string_lossy().into_owned()
    }
}
