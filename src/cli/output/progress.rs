//! A run as it goes: a live display on a terminal, and kapp's lines in a pipe.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use console::Style;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use parking_lot::Mutex;

use super::{Ui, one_line, printable};
use crate::error::abridged;
use crate::event::{Event, Listener, Tally};
use crate::plan::{Action, Change, Wait};

/// The live display names this many of the objects that it waits for.
const WAITS_SHOWN: usize = 8;

pub struct Progress {
    ui: Arc<Ui>,
    is_live: bool,
    has_written: AtomicBool,
    time_zone: std::sync::LazyLock<TimeZone>,
    display: Mutex<Option<Display>>,
    /// The warnings that wait for the first writes.
    held: Mutex<Vec<String>>,
    together: Mutex<Option<Tally>>,
}

struct Display {
    bar: ProgressBar,
    waits: BTreeMap<String, String>,
}

impl Progress {
    pub fn new(ui: &Arc<Ui>) -> Arc<Self> {
        Arc::new(Self {
            ui: Arc::clone(ui),
            is_live: ui.is_live(),
            has_written: false.into(),
            time_zone: std::sync::LazyLock::new(TimeZone::system),
            display: Mutex::default(),
            held: Mutex::default(),
            together: Mutex::default(),
        })
    }

    pub fn listener(self: &Arc<Self>) -> Listener {
        let progress = Arc::clone(self);
        Arc::new(move |event| progress.show(event))
    }

    /// Prints these with the first writes, where kapp has the server's warnings.
    pub fn hold(&self, warnings: &[String]) {
        *self.held.lock() = warnings.to_vec();
    }

    /// From now on, the events are those of several runs with this many changes in all.
    pub fn count_together(&self, total: usize) {
        *self.together.lock() = Some(Tally { done: 0, total });
    }

    fn tally(&self, own: Tally) -> Tally {
        self.together.lock().unwrap_or(own)
    }

    fn show_held(&self) {
        self.held.lock().drain(..).for_each(|warning| self.ui.warn(&warning));
    }

    /// Takes the live display off the screen. Returns whether any change has been written.
    pub fn clear(&self) -> bool {
        if let Some(display) = self.display.lock().take() {
            display.bar.finish_and_clear();
        }
        self.show_held();
        self.has_written.load(Ordering::Relaxed)
    }

    fn show(&self, event: &Event) {
        self.has_written.fetch_or(matches!(event, Event::Applied(_)), Ordering::Relaxed);
        let mut display = self.display.lock();
        match (event, &mut *self.together.lock()) {
            (Event::Done(..), Some(all)) => (all.done, all.total) = (all.done + 1, all.total.max(all.done + 1)),
            (Event::Completed(_), Some(_)) => return,
            _ => {}
        }
        if let (true, None, Event::Applying(_, tally)) = (self.is_live, &*display, event) {
            *display = Some(Display::new(self.tally(*tally)));
        }
        match display.as_mut() {
            Some(live) => {
                if !live.absorb(event, |own| self.tally(own)) {
                    live.bar.suspend(|| self.print(event));
                }
            }
            None => self.print(event),
        }
    }

    fn print(&self, event: &Event) {
        let (plain, red) = (Style::new(), Style::new().red());
        let banner = |text: String, tally: &Tally| {
            let tally = self.tally(*tally);
            self.say(&format!("---- {text} [{}/{} done] ----", tally.done, tally.total), &plain)
        };
        let detail = |text: &str| self.say(&format!(" ^ {text}"), &plain);
        match event {
            Event::WaitingForLock(holder) => {
                self.ui.notice(&format!("Waiting for the app's lock, held by {}", one_line(holder)))
            }
            Event::Replanning(cause) => self.ui.line(&format!("{cause}; planning again")),
            Event::RollingBack(number, changes) => {
                let changes = changes
                    .iter()
                    .filter(|change| !change.is_dependent())
                    .map(|change| format!("\n  {} {}", change.action.as_str(), change.object));
                self.ui.notice(&format!(
                    "The deploy failed. Rolling back to revision {number}:{}",
                    changes.collect::<String>()
                ))
            }
            Event::BackupWritten(path) => {
                let path = path.display();
                self.ui
                    .notice(&format!("Wrote the backup {path}. It holds Secret values; volume contents are not in it"))
            }
            Event::Applying(count, tally) => {
                banner(format!("applying {count} changes"), tally);
                self.show_held();
            }
            Event::Awaiting(count, tally) => banner(format!("waiting on {count} changes"), tally),
            Event::Applied(change) => self.say(&format!("{} {}", change.op().as_str(), change.object), &plain),
            Event::Retrying(change, reason) => {
                self.say(&format!("{} {}", change.op().as_str(), change.object), &plain);
                detail(&format!("Retryable error: {reason}"));
            }
            Event::Ongoing(change, reason) => {
                self.say(&format!("ongoing: {}", waiting(change)), &plain);
                detail(reason);
            }
            Event::Done(change, _) if change.wait == Wait::None => {}
            Event::Done(change, _) => self.say(&format!("ok: {}", waiting(change)), &plain),
            Event::Failed(failure) => {
                let object = failure.object.as_ref().map_or_default(|object| format!(" {object}"));
                self.say(&format!("fail: {}{object}", failure.doing.trim_start_matches("waiting on ")), &red);
                failure.message.lines().for_each(|line| detail(line.trim()));
            }
            Event::Diagnosed(diagnosis) => {
                for finding in &diagnosis.findings {
                    self.say(&format!("ongoing: reconcile {}", finding.object), &plain);
                    for reason in &finding.reasons {
                        self.say(&format!(" L ongoing: waiting on {reason}"), &plain);
                    }
                }
                diagnosis.suspects.iter().for_each(|suspect| detail(&format!("Likely cause: {suspect}")));
            }
            Event::Forced(object, finalizers) => {
                let forced = format!(
                    "Removed finalizers {} from {object} by force: what they guarded may have leaked outside the cluster",
                    finalizers.join(", ")
                );
                self.ui.aside(&one_line(&forced));
            }
            Event::Warning(warning) => self.ui.warn(warning),
            Event::Log { pod, container, line } => {
                self.ui.block(&printable(&format!("logs | {pod} > {container} | {line}\n")))
            }
            Event::Completed(tally) => {
                ["applying", "waiting"].iter().for_each(|stage| banner(format!("{stage} complete"), tally))
            }
        }
    }

    fn say(&self, text: &str, style: &Style) {
        let time = self.time_zone.to_datetime(Timestamp::now());
        self.ui.flow(&format!("{}: {}", time.strftime("%-I:%M:%S%p"), one_line(text)), style);
    }
}

fn waiting(change: &Change) -> String {
    format!("{} {}", if matches!(change.action, Action::Wake) { "wake" } else { change.wait.as_str() }, change.object)
}

impl Display {
    fn new(tally: Tally) -> Self {
        let bar = ProgressBar::with_draw_target(Some(tally.total as u64), ProgressDrawTarget::stdout());
        bar.set_style(
            ProgressStyle::with_template("\n{spinner} [{bar:30}] {pos}/{len} done, {elapsed}{msg}")
                .map_or_else(|_| ProgressStyle::default_bar(), |style| style.progress_chars("=> ")),
        );
        bar.enable_steady_tick(Duration::from_millis(100));
        Self { bar, waits: BTreeMap::new() }
    }

    /// Returns whether the display shows the event, so that it needs no line of its own.
    fn absorb(&mut self, event: &Event, overall: impl Fn(Tally) -> Tally) -> bool {
        match event {
            Event::Applying(..) | Event::Awaiting(..) | Event::Applied(_) => return true,
            Event::Ongoing(change, reason) | Event::Retrying(change, reason) => {
                drop(self.waits.insert(change.object.to_string(), reason.clone()))
            }
            Event::Done(change, tally) => {
                let tally = overall(*tally);
                self.bar.set_length(tally.total as u64);
                self.bar.set_position(tally.done as u64);
                self.waits.remove(&change.object.to_string());
            }
            _ => return false,
        }
        let waits = self.waits.iter().map(|(object, reason)| format!("{object}: {reason}"));
        self.bar.set_message(abridged(waits, WAITS_SHOWN).map(|line| format!("\n  {}", one_line(&line))).join(""));
        true
    }
}
