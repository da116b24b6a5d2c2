//! Runs a program with a deadline. Every failed assertion prints all that the program wrote.

use std::ffi::OsStr;
use std::fmt;
use std::io::{Read, Write};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::client::PATIENCE;
use super::terminal::Terminal;

pub const PROMPT: &str = "Continue? [yN]: ";

/// A program that is ready to be run.
#[must_use]
pub struct Command {
    inner: std::process::Command,
    stdin: Vec<u8>,
    timeout: Duration,
}

impl Command {
    pub fn new(inner: std::process::Command) -> Self {
        Self { inner, stdin: Vec::new(), timeout: PATIENCE }
    }

    /// Adds one argument, which may hold spaces.
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.inner.arg(arg);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.inner.env(name, value);
        self
    }

    pub fn env_remove(mut self, name: &str) -> Self {
        self.inner.env_remove(name);
        self
    }

    /// What [`Command::run`] feeds the program before it closes stdin.
    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.stdin = input.into();
        self
    }

    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Starts the program on a terminal of this width. Its stdin is that too, unless it has been given some.
    pub fn on_terminal(mut self, columns: u16) -> Terminal {
        self.inner.env("TERM", "xterm-256color");
        let input = String::from_utf8_lossy(&self.stdin);
        Terminal::start(self.inner, columns, Some(&*input).filter(|input| !input.is_empty()))
    }

    /// Starts the program with stdin held open.
    #[track_caller]
    pub fn spawn(mut self) -> Running {
        let words = [self.inner.get_program()].into_iter().chain(self.inner.get_args());
        let command_line = words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ");
        let piped = self.inner.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap_or_else(|error| panic!("cannot start {command_line}: {error}"));
        let stdout = Capture::start(child.stdout.take().expect("stdout is piped"));
        let stderr = Capture::start(child.stderr.take().expect("stderr is piped"));
        Running { child, command_line, stdout, stderr, deadline: Instant::now() + self.timeout }
    }

    /// Starts the program, and waits until it asks whether to continue.
    #[track_caller]
    pub fn spawn_until_prompt(self) -> Running {
        let mut running = self.spawn();
        running.wait_for(PROMPT);
        running
    }

    #[track_caller]
    pub fn run(mut self) -> Outcome {
        let input = std::mem::take(&mut self.stdin);
        let mut running = self.spawn();
        let mut stdin = running.child.stdin.take().expect("stdin is piped");
        // The program may end, or hang, without reading it.
        thread::spawn(move || stdin.write_all(&input));
        running.finish()
    }

    /// Runs the program and asserts exit code 0.
    #[track_caller]
    pub fn succeeds(self) -> Outcome {
        self.run().exits_with(0)
    }

    /// Runs the program and asserts exit code 1.
    #[track_caller]
    pub fn fails(self) -> Outcome {
        self.run().exits_with(1)
    }
}

/// A program that has been started. Dropping it kills it.
pub struct Running {
    child: Child,
    command_line: String,
    stdout: Capture,
    stderr: Capture,
    deadline: Instant,
}

impl Running {
    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().expect("the child is ours").is_none()
    }

    /// What the program has written so far.
    pub fn so_far(&mut self) -> Outcome {
        let code = self.child.try_wait().expect("the child is ours").and_then(|status| status.code());
        Outcome {
            command_line: self.command_line.clone(),
            code,
            stdout: self.stdout.text(),
            stderr: self.stderr.text(),
        }
    }

    /// Waits until stdout or stderr holds `text`.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        self.poll(&format!("it prints {text:?}"), |running| running.so_far().output().contains(text));
    }

    /// Waits until `holds` does, and fails at once if the program ends without that.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut holds: impl FnMut() -> bool) {
        self.poll(what, |_| holds());
    }

    /// Writes a line to stdin.
    #[track_caller]
    pub fn answer(&mut self, line: &str) {
        let written = writeln!(self.child.stdin.as_mut().expect("stdin is open"), "{line}");
        assert!(written.is_ok(), "the program no longer reads stdin\n{}", self.so_far());
    }

    /// Sends a signal such as `libc::SIGINT`.
    #[track_caller]
    pub fn signal(&mut self, signal: libc::c_int) {
        assert!(self.is_running(), "the program has ended already\n{}", self.so_far());
        let pid = libc::pid_t::try_from(self.child.id()).expect("a process id fits its type");
        // SAFETY: `kill` touches no memory, and the child has not been reaped, so the id is still its own.
        assert_eq!(unsafe { libc::kill(pid, signal) }, 0);
    }

    /// Ends the program with SIGKILL.
    #[track_caller]
    pub fn kill(mut self) -> Outcome {
        self.child.kill().expect("the child is ours");
        self.finish()
    }

    /// Closes stdin, and waits for the program to end.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        self.child.stdin = None;
        self.poll("it ends", Self::has_ended);
        self.so_far()
    }

    fn has_ended(&mut self) -> bool {
        !self.is_running() && self.stdout.reader.is_finished() && self.stderr.reader.is_finished()
    }

    #[track_caller]
    fn poll(&mut self, what: &str, mut holds: impl FnMut(&mut Self) -> bool) {
        loop {
            let had_ended = self.has_ended();
            if holds(self) {
                return;
            }
            assert!(!had_ended, "the program ended while we waited until {what}\n{}", self.so_far());
            if Instant::now() > self.deadline {
                // An interrupted run says what it was waiting for.
                self.signal(libc::SIGINT);
                thread::sleep(Duration::from_secs(5));
                panic!("timed out waiting until {what}, and interrupted it\n{}", self.so_far());
            }
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Collects a stream in the background.
struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn start(mut stream: impl Read + Send + 'static) -> Self {
        let bytes: Arc<Mutex<Vec<u8>>> = Arc::default();
        let sink = Arc::clone(&bytes);
        let reader = thread::spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(count @ 1..) = stream.read(&mut buffer) {
                sink.lock().expect("no thread panics with this lock").extend(&buffer[..count]);
            }
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().expect("no thread panics with this lock")).into_owned()
    }
}

/// What a program did. Its assertions chain.
pub struct Outcome {
    command_line: String,
    /// None if it still runs, or a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Stdout, then stderr.
    pub fn output(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// Stdout as one JSON document.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("stdout is not JSON: {error}\n{self}"))
    }

    #[track_caller]
    pub fn exits_with(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit code {code}\n{self}");
        self
    }

    #[track_caller]
    pub fn stdout_has(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "expected {text:?} on stdout\n{self}");
        self
    }

    #[track_caller]
    pub fn stderr_has(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected {text:?} on stderr\n{self}");
        self
    }

    /// Asserts that each of `texts` is on stdout or stderr.
    #[track_caller]
    pub fn mentions(self, texts: &[&str]) -> Self {
        for text in texts {
            assert!(self.output().contains(text), "expected {text:?} in the output\n{self}");
        }
        self
    }

    /// Asserts that one line of stdout or stderr holds all of `texts`.
    #[track_caller]
    pub fn has_line_with(self, texts: &[&str]) -> Self {
        let found = self.output().lines().any(|line| texts.iter().all(|text| line.contains(text)));
        assert!(found, "expected a line with {texts:?}\n{self}");
        self
    }

    /// Asserts that `text` is on neither stdout nor stderr.
    #[track_caller]
    pub fn never_mentions(self, text: &str) -> Self {
        assert!(!self.output().contains(text), "did not expect {text:?} in the output\n{self}");
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command_line, code, stdout, stderr } = self;
        write!(formatter, "$ {command_line}\nexit code: {code:?}\n--- stdout\n{stdout}\n--- stderr\n{stderr}")
    }
}
