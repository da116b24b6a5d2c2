//! `logs`.

use std::sync::Arc;

use clap::Args;
use parking_lot::Mutex;
use serde_json::json;

use crate::LogOptions;
use crate::cli::exit::{Exit, Outcome};
use crate::cli::flags::AppFlags;
use crate::cli::output::printable;
use crate::cli::session::Session;
use crate::event::Event;

#[derive(Args)]
pub struct LogsArgs {
    #[command(flatten)]
    app: AppFlags,
    /// Go on with new lines and new Pods
    #[arg(short, long)]
    follow: bool,
    /// Begin this many lines before the end; -1 begins at the start, and needs -f
    #[arg(long, default_value_t = 10, allow_negative_numbers = true, value_name = "NUMBER")]
    lines: i64,
    /// Only these Pods; % is a wildcard at either end
    #[arg(short = 'm', long, value_name = "PATTERN")]
    pod_name: Option<String>,
    /// Only these containers
    #[arg(short, long, value_delimiter = ',', value_name = "PATTERN")]
    container_name: Vec<String>,
    /// Name the Pod and container on each line
    #[arg(long, default_value_t = true)]
    container_tag: bool,
}

pub async fn run(session: &Session, arguments: LogsArgs) -> Outcome {
    let LogsArgs { app, follow, lines, pod_name, container_name, container_tag } = arguments;
    if lines <= 0 && !follow {
        return Err(Exit::usage("--lines must be more than 0, unless --follow is given"));
    }
    let collected = session.ui.format.map(|_| Arc::new(Mutex::new(Vec::new())));
    let (ui, cancel, sink) = (Arc::clone(&session.ui), session.cancel.clone(), collected.clone());
    let app = session.app(&app).await?.with_listener(Arc::new(move |event| match (event, &sink) {
        (Event::Log { pod, container, line }, Some(sink)) => {
            sink.lock().push(json!({"pod": pod, "container": container, "line": line}));
        }
        (Event::Log { pod, container, line }, None) => {
            let tag = if container_tag { format!("{pod} > {container} | ") } else { String::new() };
            ui.block(&printable(&format!("{tag}{line}\n")));
            if ui.is_closed() {
                cancel.cancel();
            }
        }
        (Event::Warning(warning), _) => ui.warn(warning),
        _ => {}
    }));
    let options = LogOptions { follow, lines: u64::try_from(lines).ok(), pod_name, container_names: container_name };
    let outcome = session.interruptible(app.logs(&options)).await;
    session.ui.document("Result", || json!({"lines": collected.map(|lines| lines.lock().clone())}));
    // Following has no other end than an interrupt or a reader that leaves.
    if session.ui.is_closed() || (follow && session.cancel.is_cancelled()) { Ok(()) } else { outcome }
}
