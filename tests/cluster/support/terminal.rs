//! Runs a program whose output goes to a pseudo-terminal.

use std::ffi::CStr;
use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::client::PATIENCE;

/// A program with a terminal of its own. Dropping it kills the program.
pub struct Terminal {
    child: Child,
    keyboard: File,
    shown: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Terminal {
    /// With `input`, stdin is a pipe that holds it.
    pub fn start(mut command: Command, columns: u16, input: Option<&str>) -> Self {
        let keyboard = open("/dev/ptmx");
        let terminal = open(&terminal_path(&keyboard));
        let size = libc::winsize { ws_row: 50, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the descriptor is open, and the calls between fork and exec are plain system calls.
        unsafe {
            assert_eq!(libc::ioctl(keyboard.as_raw_fd(), libc::TIOCSWINSZ, &size), 0);
            command.pre_exec(|| {
                libc::setsid();
                libc::ioctl(libc::STDERR_FILENO, libc::TIOCSCTTY as _, 0);
                Ok(())
            });
        }
        let stdin = if input.is_some() { Stdio::piped() } else { terminal.try_clone().unwrap().into() };
        let mut child = command.stdin(stdin).stderr(terminal.try_clone().unwrap()).stdout(terminal).spawn().unwrap();
        child.stdin.take().iter().zip(input).for_each(|(mut stdin, input)| stdin.write_all(input.as_bytes()).unwrap());
        // Reading ends only when every copy of the terminal is closed, and `command` holds some.
        drop(command);
        let (shown, mut screen) = (Arc::<Mutex<Vec<u8>>>::default(), keyboard.try_clone().unwrap());
        let sink = Arc::clone(&shown);
        let reader = thread::spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(count @ 1..) = screen.read(&mut buffer) {
                sink.lock().unwrap().extend(&buffer[..count]);
            }
        });
        Self { child, keyboard, shown, reader }
    }

    fn raw(&self) -> String {
        String::from_utf8_lossy(&self.shown.lock().unwrap()).into_owned()
    }

    /// What it has shown so far, without escape codes.
    pub fn text(&self) -> String {
        console::strip_ansi_codes(&self.raw()).replace('\r', "")
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Returns all that it has shown.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        self.wait_until(text, || self.text().contains(text));
        self.text()
    }

    /// Asserts the exit code.
    #[track_caller]
    pub fn ends_with(mut self, code: i32) -> Self {
        self.wait_until("its end", || self.reader.is_finished());
        assert_eq!(self.child.wait().unwrap().code(), Some(code), "{}", self.text());
        self
    }

    #[track_caller]
    fn wait_until(&self, what: &str, holds: impl Fn() -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !holds() {
            assert!(
                Instant::now() < deadline && (!self.reader.is_finished() || holds()),
                "expected {what:?} in:\n{}",
                self.text()
            );
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Asserts that `command` succeeds, and returns what it showed, escape codes and all.
pub fn show(command: Command) -> String {
    Terminal::start(command, 120, Some("")).ends_with(0).raw()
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
