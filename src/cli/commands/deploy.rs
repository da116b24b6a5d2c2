//! `deploy` and `diff`.

use std::path::PathBuf;

use clap::Args;

use super::writes::WriteFlags;
use crate::cli::approval::{Done, carry_out, exit_status};
use crate::cli::exit::{Exit, Outcome};
use crate::cli::flags::{AppFlags, ChangeFlags, key_value, one_of};
use crate::cli::session::{Session, variable};
use crate::manifest::{self, Documents, Source};
use crate::plan::{AllowedScopes, Placement};
use crate::{App, DeployOptions, Validation};

pub const EXAMPLES: &str = "Examples:
  appctl deploy -a shop -f config/ -c
  helm template shop ./chart --include-crds | appctl deploy -a shop -f -
  appctl deploy -a shop -f config/ --diff-run -o markdown";

/// So many bytes take longer to parse than a server nearby takes to answer.
const LARGE_INPUT: u64 = 100 << 10;

#[derive(Args)]
pub struct DeployArgs {
    #[command(flatten)]
    app: AppFlags,
    /// A file, a folder, a URL, or - for stdin; may be repeated
    #[arg(short, long, required = true, value_delimiter = ',')]
    file: Vec<Source>,
    /// If the app does not exist, rename this one to it
    #[arg(long, hide_short_help = true, value_name = "NAME")]
    prev_app: Option<String>,
    /// Take over this Helm release, and then hide it from Helm
    #[arg(long, value_name = "RELEASE")]
    from_helm: Option<String>,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    pub changes: ChangeFlags,
}

/// What the deploy of an app and of an app group share.
#[derive(Args)]
pub struct InputFlags {
    #[command(flatten)]
    writes: WriteFlags,
    /// If the deploy fails or times out, go back to the last successful revision, and exit 1
    #[arg(long)]
    rollback_on_failure: bool,
    /// What to do about unknown fields [default: strict, but warn in an app that kapp created]
    #[arg(long, value_parser = one_of::<Validation>(), value_name = "HOW")]
    validate: Option<Validation>,
    /// Put every namespaced object in this namespace
    #[arg(long, hide_short_help = true, value_name = "NAMESPACE")]
    into_ns: Option<String>,
    /// Move objects from one namespace to another; every namespace must be mapped
    #[arg(long, hide_short_help = true, value_delimiter = ',', value_parser = key_value, value_name = "FROM=TO")]
    map_ns: Vec<(String, String)>,
    /// Labels for the app, by which --app-selector finds it
    #[arg(long, hide_short_help = true, value_delimiter = ',', value_parser = key_value, value_name = "KEY=VALUE")]
    labels: Vec<(String, String)>,
    /// Accept an input without objects, which removes all of the app's, and prune beside an empty file
    #[arg(long, hide_short_help = true)]
    pub dangerous_allow_empty_list_of_resources: bool,
    /// Take objects from these apps of the same namespace
    #[arg(
        long,
        alias = "ownership-override-allowed-apps",
        hide_short_help = true,
        value_delimiter = ',',
        value_name = "NAME"
    )]
    dangerous_ownership_override_allowed_apps: Vec<String>,
    /// Look for members of every kind, and not only of the recorded ones
    #[arg(long, hide_short_help = true)]
    dangerous_disable_gk_scoping: bool,
    /// Add the app's label to selectors [default: only in an app that kapp created]
    #[arg(long, hide_short_help = true)]
    default_label_scoping_rules: Option<bool>,
    /// Refuse any scope that -n, --into-ns, --map-ns and the other --allow flags do not name
    #[arg(long, hide_short_help = true)]
    allow_check: bool,
    /// With --allow-check, allow these namespaces
    #[arg(long, hide_short_help = true, value_delimiter = ',', value_name = "NAMESPACE")]
    allow_ns: Vec<String>,
    /// With --allow-check, allow all namespaces
    #[arg(long, hide_short_help = true)]
    allow_all_ns: bool,
    /// With --allow-check, allow cluster-scoped objects
    #[arg(long, hide_short_help = true)]
    allow_cluster: bool,
    /// Write the record's spec to this file
    #[arg(long, hide_short_help = true, value_name = "FILE")]
    app_metadata_file_output: Option<PathBuf>,
    /// Look at an existing object before a create-strategy takes it; if off, the plan shows a create
    #[arg(long, hide_short_help = true, default_value_t = true)]
    existing_non_labeled_resources_check: bool,
    // Lookups share the client's own limit, and changes are always sorted.
    #[arg(long = "existing-non-labeled-resources-check-concurrency", hide = true)]
    _existing_check_concurrency: Option<usize>,
    #[arg(long = "sort", hide = true)]
    _sort: bool,
}

impl InputFlags {
    /// kapp-controller reads the file after a failed deploy too, to learn what the app may have.
    pub async fn write_metadata(&self, app: &App, done: Outcome<Done>) -> Outcome<Done> {
        let Some(path) = &self.app_metadata_file_output else { return done };
        let metadata = match &done {
            Ok(done) => done.operation.stored_metadata().await?,
            Err(_) => app.stored_metadata().await.unwrap_or_default(),
        };
        let written = metadata.map_or(Ok(()), |metadata| std::fs::write(path, metadata));
        done.and_then(|done| {
            written.map(|()| done).map_err(|error| Exit::usage(format!("Writing {}: {error}", path.display())))
        })
    }

    pub fn options(&self, session: &Session, changes: &ChangeFlags, default_namespace: String) -> DeployOptions {
        let allowed = AllowedScopes {
            namespaces: self.allow_ns.clone(),
            all_namespaces: self.allow_all_ns,
            cluster: self.allow_cluster,
        };
        DeployOptions {
            placement: Placement {
                default_namespace: Some(default_namespace),
                into: self.into_ns.clone(),
                map: self.map_ns.iter().cloned().collect(),
                allowed: self.allow_check.then_some(allowed),
            },
            adopt_from: self.dangerous_ownership_override_allowed_apps.clone(),
            allow_empty: self.dangerous_allow_empty_list_of_resources,
            search_all_kinds: self.dangerous_disable_gk_scoping,
            narrow_selectors: self.default_label_scoping_rules,
            validation: self.validate,
            check_existing: self.existing_non_labeled_resources_check,
            record_labels: self.labels.iter().cloned().collect(),
            migrate_record: variable("FQ_CONFIGMAP_NAMES").is_some_and(|value| value.eq_ignore_ascii_case("true")),
            rollback_on_failure: self.rollback_on_failure,
            ..self.writes.options(session, changes)
        }
    }
}

pub async fn run(session: &Session, arguments: &DeployArgs) -> Outcome {
    // The connection opens while the input is read.
    let cluster = session.connect().await?;
    let app = session.app_named(&cluster, &arguments.app.app, &arguments.app.place)?;
    let namespace = session.namespace(&cluster, &arguments.app.place);
    let mut options = arguments.input.options(session, &arguments.changes, namespace);
    options.changes.previous_name.clone_from(&arguments.prev_app);
    options.from_helm.clone_from(&arguments.from_helm);
    // What feeds a pipe may itself change the cluster, so only files are read beside the lists.
    let is_large = arguments.file.iter().map(Source::size_on_disk).sum::<Option<u64>>() > Some(LARGE_INPUT);
    let reading = read(session, &arguments.file);
    let documents = if is_large { app.look_ahead(reading).await } else { reading.await }?;
    let changes = &arguments.changes;
    let done = carry_out(session, app.clone(), changes, &changes.apply, false, async |app| {
        app.plan_deploy(documents, &options).await
    })
    .await;
    let done = arguments.input.write_metadata(&app, done).await?;
    exit_status(session, changes, changes.apply.apply_exit_status, done.has_changes)
}

pub async fn read(session: &Session, sources: &[Source]) -> Outcome<Documents> {
    // What follows the comma may be a signature, so it is not repeated as the name of a missing file.
    let is_cut_query =
        |pair: &[Source]| matches!(pair, [Source::Url(url), Source::Path(rest)] if url.contains('?') && !rest.exists());
    if sources.windows(2).any(is_cut_query) {
        return Err(Exit::usage("-f names a file that does not exist, after a URL: write a comma inside a URL as %2C"));
    }
    session.stdin_is_input.set(sources.iter().any(|source| matches!(source, Source::Stdin)));
    session.interruptible(async { Ok(manifest::read(sources).await?) }).await
}
