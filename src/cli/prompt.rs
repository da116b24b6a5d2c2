//! Getting the user's word.

use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal, stdin};
use std::time::Duration;

use super::exit::{Exit, Outcome};
use super::session::Session;
use crate::Code;

const SECOND_ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

impl Session {
    /// Asks on the terminal or the pipe, unless `-y` was given. `request` says what is to happen, and to what.
    pub async fn confirm(&self, request: &str) -> Outcome {
        if self.ui.lost_output().is_some() {
            return Err(Exit::usage("The plan could not be shown, so it was not carried out"));
        } else if self.global.yes {
            return Ok(());
        }
        loop {
            self.ui.prompt(request);
            let terminal = self.terminal_for_answer();
            let read = tokio::task::spawn_blocking(|| match terminal {
                Some(terminal) => BufReader::new(terminal).lines().next()?.ok(),
                None => stdin().lines().next()?.ok(),
            });
            let answer = self.interruptible(async { Ok(read.await.ok().flatten()) }).await?;
            match answer.map(|answer| answer.trim().to_lowercase()).as_deref() {
                Some("y" | "yes") => return Ok(()),
                Some("" | "n" | "no") => return Err(Exit::failure(Code::Refused, "Stopped")),
                Some(_) => {}
                None => {
                    return Err(Exit::usage(
                        "Asking for confirmation:\n  EOF: stdin has no answer, or -f - has used it up. Pass -y to go ahead without being asked",
                    ));
                }
            }
        }
    }

    /// A script that pipes its one answer in does not expect a second question, and would wait for ever.
    pub async fn confirm_again(&self, request: &str) -> Outcome {
        if stdin().is_terminal() || self.terminal_for_answer().is_some() {
            return self.confirm(request).await;
        }
        let unanswered = "Failed to update due to resource conflict (approved diff no longer matches): the new plan above got no answer";
        let answer = tokio::time::timeout(SECOND_ANSWER_TIMEOUT, self.confirm(request)).await;
        answer.unwrap_or_else(|_| Err(Exit::failure(Code::Conflict, unanswered)))
    }

    /// If the input has used stdin up, and someone can see the question.
    fn terminal_for_answer(&self) -> Option<File> {
        let is_watched = self.ui.is_terminal() || std::io::stderr().is_terminal();
        (self.stdin_is_input.get() && is_watched).then(|| File::open("/dev/tty").ok())?
    }
}
