//! `rename`.

use clap::Args;
use serde_json::json;

use crate::cli::exit::Outcome;
use crate::cli::flags::AppFlags;
use crate::cli::output::{Progress, document};
use crate::cli::session::Session;

#[derive(Args)]
pub struct RenameArgs {
    #[command(flatten)]
    app: AppFlags,
    /// The app's new name
    #[arg(long, required_unless_present = "new_namespace", value_name = "NAME")]
    new_name: Option<String>,
    /// The namespace to move its record to
    #[arg(long, value_name = "NAMESPACE")]
    new_namespace: Option<String>,
}

pub async fn run(session: &Session, arguments: &RenameArgs) -> Outcome {
    let app = session.app(&arguments.app).await?.with_listener(Progress::new(&session.ui).listener());
    let (name, namespace) = (
        arguments.new_name.as_deref().unwrap_or(app.name()),
        arguments.new_namespace.as_deref().unwrap_or(app.namespace()),
    );
    session.interruptible(app.selector()).await?;
    session.ui.notice(&format!("Renaming app {app} to '{name}' (namespace: {namespace})"));
    session.confirm(&format!("Rename '{}' to '{name}'", app.name())).await?;
    let renamed = app.rename(name, namespace).await?;
    session.ui.document("Result", || json!({"app": document::app(&renamed)}));
    Ok(())
}
