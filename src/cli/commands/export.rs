//! `export`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use crate::cli::exit::{Exit, Outcome};
use crate::cli::flags::{AppFlags, kind_and_name};
use crate::cli::output::{Progress, document};
use crate::cli::session::Session;

#[derive(Args)]
pub struct ExportArgs {
    #[command(flatten)]
    app: AppFlags,
    /// A new file, which only its owner can read, since it holds Secret values
    #[arg(long, value_name = "FILE")]
    to: PathBuf,
    /// Export this revision in place of the live app
    #[arg(long, value_name = "NUMBER")]
    revision: Option<u64>,
    /// Leave this object out of the revision; may be repeated
    #[arg(long, requires = "revision", value_delimiter = ',', value_parser = kind_and_name, value_name = "KIND/NAME")]
    except: Vec<String>,
}

pub async fn run(session: &Session, ExportArgs { app, to, revision, except }: &ExportArgs) -> Outcome {
    if to.as_os_str() == "-" {
        return Err(Exit::usage("An export holds Secret values, so it does not go to stdout: name a file after --to"));
    }
    let app = session.app(app).await?.with_listener(Progress::new(&session.ui).listener());
    session.interruptible(app.export(*revision, except, to)).await?;
    session.ui.notice(&format!("Wrote {}. It holds Secret values; volume contents are not in it", to.display()));
    session.ui.document("Result", || json!({"app": document::app(&app), "file": to.display().to_string()}));
    Ok(())
}
