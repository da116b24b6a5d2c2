//! The groups of flags that several commands share, spelt as in kapp.

use std::time::Duration;

use clap::builder::{NonEmptyStringValueParser as NonEmpty, PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use jiff::Timestamp;
use strum::EnumMessage;

use crate::diff::DiffOptions;
use crate::object::Selector;
use crate::plan::GraphFormat;
use crate::rules::annotations::Choice;
use crate::rules::{Collateral, Consent, DiffFilter, Filter, ResourceFilter, UpdateStrategy, parse_duration};
use crate::{AppSelection, ChangeOptions, RunOptions};

pub fn key_value(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
        _ => Err("write it as key=value".to_owned()),
    }
}

pub fn kind_and_name(text: &str) -> Result<String, String> {
    let is_whole = (2..=3).contains(&text.split('/').count()) && !text.split('/').any(str::is_empty);
    is_whole
        .then(|| text.to_owned())
        .ok_or_else(|| "write it as kind/name, such as secret/database, or as kind/namespace/name".to_owned())
}

/// Takes one of the library's choices by name. Their doc comments are the help.
pub fn one_of<T: Choice + EnumMessage + Send + Sync>() -> impl TypedValueParser<Value = T> {
    let value = |choice: &T| PossibleValue::new((*choice).into() as &str).help(choice.get_documentation());
    PossibleValuesParser::new(T::VARIANTS.iter().map(value)).try_map(|name| T::named(&name).ok_or("unknown value"))
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// One versioned document
    Json,
    /// A plan, for a pull request
    Markdown,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Global options", next_display_order = 900)]
pub struct Global {
    /// Do not ask for confirmation
    #[arg(short, long, global = true)]
    pub yes: bool,
    /// Print one document on stdout, and all else on stderr
    #[arg(short, long, global = true, value_name = "FORMAT")]
    pub output: Option<Format>,
    /// The kubeconfig file [env: APPCTL_KUBECONFIG]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<String>,
    /// The kubeconfig context [env: APPCTL_KUBECONFIG_CONTEXT]
    #[arg(long, visible_alias = "context", global = true, value_name = "NAME")]
    pub kubeconfig_context: Option<String>,
    /// The kubeconfig itself, in place of a file and a context [env: APPCTL_KUBECONFIG_YAML]
    #[arg(long, global = true, hide_short_help = true, allow_hyphen_values = true, value_name = "YAML")]
    pub kubeconfig_yaml: Option<String>,
    /// Act as this user
    #[arg(long = "as", global = true, hide_short_help = true, value_name = "USER")]
    pub impersonate: Option<String>,
    /// Act as a member of this group; may be repeated
    #[arg(long, global = true, hide_short_help = true, requires = "impersonate", value_name = "GROUP")]
    pub as_group: Vec<String>,
    /// The longest that one request may take
    #[arg(long, global = true, hide_short_help = true, default_value = "60s", value_parser = positive_duration, value_name = "DURATION")]
    pub request_timeout: Duration,
    /// Send at most this many requests a second
    #[arg(long, global = true, hide_short_help = true, value_name = "NUMBER")]
    pub kube_api_qps: Option<f64>,
    /// How many requests may go before --kube-api-qps applies [default: 1000]
    #[arg(long, global = true, hide_short_help = true, value_name = "NUMBER")]
    pub kube_api_burst: Option<u32>,
    /// Print kapp's JSON: the tables, blocks and lines of the text output
    #[arg(long, global = true, hide_short_help = true, conflicts_with = "output")]
    pub json: bool,
    /// Print titles, headers and progress, as on a terminal [default: true for deploy and delete]
    #[arg(long, global = true, hide_short_help = true)]
    pub tty: Option<bool>,
    /// Use colour on a terminal, unless NO_COLOR is set
    #[arg(long, global = true, hide_short_help = true, default_value_t = true)]
    pub color: bool,
    /// Show only these columns, by their keys in --json
    #[arg(long, global = true, hide_short_help = true, value_delimiter = ',', value_name = "KEY")]
    pub column: Vec<String>,
    /// Show the server's warnings
    #[arg(long, global = true, hide_short_help = true, default_value_t = true)]
    pub warnings: bool,
    /// Log each request's path, status and time on stderr
    #[arg(long, global = true, hide_short_help = true)]
    pub debug: bool,
    /// Go on although an API that serves one of the app's kinds is down
    #[arg(long, global = true, hide_short_help = true)]
    pub dangerous_ignore_failing_api_services: bool,
    /// Search only the namespaces of -n, the record and the input
    #[arg(long, global = true, hide_short_help = true)]
    pub dangerous_scope_to_fallback_allowed_namespaces: bool,
    #[arg(long, global = true, hide = true)]
    pub profile: Option<String>,
    #[arg(long, global = true, hide = true)]
    pub profile_output: Option<String>,
}

/// Also takes whole days, such as `7d`.
fn positive_duration(text: &str) -> Result<Duration, String> {
    let days = text.strip_suffix('d').and_then(|days| days.parse::<u16>().ok());
    days.map_or_else(|| parse_duration(text), |days| Ok(Duration::from_hours(24 * u64::from(days))))
        .and_then(|duration| if duration.is_zero() { Err("it must be more than 0".to_owned()) } else { Ok(duration) })
}

#[derive(Args)]
pub struct NamespaceFlags {
    /// Holds the app's record, and objects that name no namespace [env: APPCTL_NAMESPACE]
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// Holds the app's record, in place of -n
    #[arg(long, hide_short_help = true, value_name = "NAMESPACE")]
    pub app_namespace: Option<String>,
}

#[derive(Args)]
pub struct AppFlags {
    /// The app's name, label:key=value, or helm:RELEASE
    #[arg(short, long, value_name = "NAME")]
    pub app: String,
    #[command(flatten)]
    pub place: NamespaceFlags,
}

/// Which of the apps are meant.
#[derive(Args)]
pub struct SelectionFlags {
    /// Only the apps whose labels, from deploy --labels, pass this selector; may be repeated
    #[arg(long, value_parser = app_selector, value_name = "SELECTOR")]
    app_selector: Vec<Selector>,
    /// Only the apps that have had no deploy for this long, with or without changes
    #[arg(long, value_parser = positive_duration, value_name = "DURATION")]
    older_than: Option<Duration>,
    /// Look in all namespaces
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
}

impl SelectionFlags {
    pub fn is_narrow(&self) -> bool {
        !self.app_selector.is_empty() || self.older_than.is_some()
    }

    pub fn apps(&self) -> AppSelection {
        AppSelection { selectors: self.app_selector.clone(), older_than: self.older_than }
    }
}

fn app_selector(text: &str) -> Result<Selector, String> {
    let cause = "it rules out only an empty value, so it takes nearly every app: is a variable not set?";
    Some(text.parse::<Selector>()?).filter(|selector| !selector.excludes_empty_value()).ok_or(cause.to_owned())
}

#[derive(Args)]
#[command(next_help_heading = "Preview options")]
pub struct DiffFlags {
    /// Show the text of each change [default with -o]
    #[arg(short = 'c', long)]
    pub diff_changes: bool,
    /// Show the plan and stop
    #[arg(long)]
    pub diff_run: bool,
    /// With --diff-run, exit 2 if there are no changes and 3 if there are
    #[arg(long)]
    pub diff_exit_status: bool,
    /// Go ahead only if the plan has this digest, from -o json or -o markdown; an app group takes one for each app
    #[arg(long, value_delimiter = ',', value_name = "DIGEST")]
    pub expect_plan: Vec<String>,
    /// Print the order of the changes in place of the plan; without -y, stop there
    #[arg(long, hide_short_help = true, value_parser = one_of::<GraphFormat>(), value_name = "FORMAT")]
    pub graph: Option<GraphFormat>,
    /// Unchanged lines around each change; negative shows all
    #[arg(long, hide_short_help = true, default_value_t = 2, allow_negative_numbers = true, value_name = "LINES")]
    pub diff_context: i64,
    /// Number the lines of a diff
    #[arg(long, hide_short_help = true, default_value_t = true)]
    pub diff_line_numbers: bool,
    /// Hide Secret values
    #[arg(long, hide_short_help = true, default_value_t = true)]
    pub diff_mask: bool,
    /// Show the table of changes
    #[arg(long, hide_short_help = true, default_value_t = true)]
    pub diff_summary: bool,
    /// Show the YAML that will be sent
    #[arg(long, hide_short_help = true)]
    pub diff_changes_yaml: bool,
    /// Skip the dry run of a manifest that is provably applied
    #[arg(long, hide_short_help = true, default_value_t = true)]
    pub diff_against_last_applied: bool,
    /// Make only the changes that this JSON filter passes
    #[arg(long, hide_short_help = true, value_name = "JSON")]
    pub diff_filter: Option<DiffFilter>,
    #[arg(long, hide = true)]
    pub diff_ui_alpha: bool,
    #[arg(long, hide = true)]
    pub change_graph_file_output: Option<String>,
    #[arg(long = "diff-anchored", hide = true)]
    _diff_anchored: bool,
}

impl DiffFlags {
    /// `None` if diffs are not wanted.
    pub fn wanted(&self) -> Option<DiffOptions> {
        self.diff_changes.then(|| self.options())
    }

    pub fn options(&self) -> DiffOptions {
        DiffOptions { context: usize::try_from(self.diff_context).ok(), mask: self.diff_mask }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Apply options")]
pub struct ApplyFlags {
    /// Wait until objects are ready or gone, unless --wait=false
    #[arg(long, default_value_t = true)]
    pub wait: bool,
    /// Run the hooks of Helm and Argo CD; with --hooks=false, they are left out
    #[arg(long, default_value_t = true)]
    pub hooks: bool,
    /// Give up when no change has finished for this long
    #[arg(long, default_value = "15m", value_parser = parse_duration, value_name = "DURATION")]
    pub wait_timeout: Duration,
    /// Give up on one object after this long; 0s means never
    #[arg(long, hide_short_help = true, default_value = "0s", value_parser = parse_duration, value_name = "DURATION")]
    pub wait_resource_timeout: Duration,
    /// Wait for dependents to go [default: true for delete, false for deploy]
    #[arg(long, hide_short_help = true)]
    pub wait_ignored: Option<bool>,
    /// Give up on one write after retrying it for this long
    #[arg(long, hide_short_help = true, default_value = "15m", value_parser = parse_duration, value_name = "DURATION")]
    pub apply_timeout: Duration,
    /// The most writes in flight at once
    #[arg(long, hide_short_help = true, default_value_t = RunOptions::default().concurrency, value_name = "NUMBER")]
    pub apply_concurrency: usize,
    /// On success, exit 2 if there were no changes and 3 if there were
    #[arg(long, hide_short_help = true)]
    pub apply_exit_status: bool,
    /// Also delete objects that have the app's label and that it did not deploy
    #[arg(long, hide_short_help = true)]
    pub apply_ignored: bool,
    /// For objects without the update-strategy annotation
    #[arg(long, hide_short_help = true, value_parser = one_of::<UpdateStrategy>(), value_name = "STRATEGY")]
    pub apply_default_update_strategy: Option<UpdateStrategy>,
    /// After a failed write, start nothing more
    #[arg(long, hide_short_help = true, default_value_t = true)]
    pub exit_early_on_apply_error: bool,
    /// After a failed wait, start nothing more
    #[arg(long, hide_short_help = true, default_value_t = true)]
    pub exit_early_on_wait_error: bool,
    /// What to do if a Namespace, CRD or owner would take others' objects with it [default: refuse]
    #[arg(long, value_parser = one_of::<Collateral>(), value_name = "CHOICE")]
    pub collateral: Option<Collateral>,
    /// Let a deploy destroy a volume's data; also delete the claims that StatefulSets made, and those among the collateral
    #[arg(long)]
    pub delete_volumes: bool,
    /// Remove other controllers' finalizers from an object that has been terminating for this long
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    pub force_finalizers_after: Option<Duration>,
    /// Take or destroy objects that belong to another app
    #[arg(long, hide_short_help = true)]
    pub dangerous_override_ownership_of_existing_resources: bool,
    // kapp polls; appctl watches.
    #[arg(long = "wait-check-interval", hide = true, value_parser = parse_duration)]
    _wait_check_interval: Option<Duration>,
    #[arg(long = "apply-check-interval", hide = true, value_parser = parse_duration)]
    _apply_check_interval: Option<Duration>,
    #[arg(long = "wait-concurrency", hide = true)]
    _wait_concurrency: Option<usize>,
}

impl ApplyFlags {
    pub fn run_options(&self) -> RunOptions {
        RunOptions {
            concurrency: self.apply_concurrency,
            timeout: self.wait_timeout,
            object_timeout: Some(self.wait_resource_timeout).filter(|limit| !limit.is_zero()),
            retry_timeout: self.apply_timeout,
            stop_on_write_error: self.exit_early_on_apply_error,
            stop_on_wait_error: self.exit_early_on_wait_error,
            force_finalizers_after: self.force_finalizers_after,
            just_planned: false,
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Filter options")]
pub struct FilterFlags {
    /// Only these kinds; % or * is a wildcard at either end
    #[arg(long, hide_short_help = true, value_delimiter = ',', value_parser = NonEmpty::new(), value_name = "KIND")]
    filter_kind: Vec<String>,
    /// Only these namespaces
    #[arg(long, hide_short_help = true, value_delimiter = ',', value_parser = NonEmpty::new(), value_name = "NAMESPACE")]
    filter_ns: Vec<String>,
    /// Only these names
    #[arg(long, hide_short_help = true, value_delimiter = ',', value_parser = NonEmpty::new(), value_name = "NAME")]
    filter_name: Vec<String>,
    /// Only these objects
    #[arg(long, hide_short_help = true, value_delimiter = ',', value_parser = NonEmpty::new(), value_name = "KIND/NAME")]
    filter_kind_name: Vec<String>,
    /// Only these kinds in these namespaces
    #[arg(long, hide_short_help = true, value_delimiter = ',', value_parser = NonEmpty::new(), value_name = "KIND/NAMESPACE")]
    filter_kind_ns: Vec<String>,
    /// Only these objects
    #[arg(long, hide_short_help = true, value_delimiter = ',', value_parser = NonEmpty::new(), value_name = "KIND/NAMESPACE/NAME")]
    filter_kind_ns_name: Vec<String>,
    #[command(flatten)]
    common: AgeAndLabelFlags,
    /// Only what this JSON filter passes
    #[arg(long, hide_short_help = true, value_name = "JSON")]
    filter: Option<Filter>,
}

#[derive(Args)]
pub struct AgeAndLabelFlags {
    /// Only what any of these label selectors finds
    #[arg(long, hide_short_help = true, value_parser = selectors, value_name = "SELECTOR")]
    filter_labels: Vec<Selectors>,
    /// Only what is older (5m+) or younger (5m-)
    #[arg(long, hide_short_help = true, value_parser = parse_age, value_name = "AGE")]
    filter_age: Option<ResourceFilter>,
}

/// Parses `5m+` (older than) or `5m-` (younger than) into a filter on creation time.
fn parse_age(text: &str) -> Result<ResourceFilter, String> {
    let duration = text.strip_suffix(['+', '-']).ok_or("write an age as 5m+ (older) or 5m- (younger)")?;
    let limit = Some(Timestamp::now().checked_sub(parse_duration(duration)?).unwrap_or(Timestamp::MIN));
    let (created_at_before_time, created_at_after_time) =
        if text.ends_with('+') { (limit, None) } else { (None, limit) };
    Ok(ResourceFilter { created_at_before_time, created_at_after_time, ..ResourceFilter::default() })
}

#[derive(Clone)]
struct Selectors(Vec<Selector>);

/// As in kapp, a comma separates alternatives, unless the value is in double quotes.
fn selectors(text: &str) -> Result<Selectors, String> {
    match text.strip_prefix('"').and_then(|text| text.strip_suffix('"')) {
        Some(quoted) => Ok(Selectors(vec![quoted.parse()?])),
        None => Ok(Selectors(text.parse::<Selector>()?.requirements())),
    }
}

impl AgeAndLabelFlags {
    pub fn tests(&self) -> ResourceFilter {
        let labels = self.filter_labels.iter().flat_map(|selectors| selectors.0.clone()).collect();
        ResourceFilter { labels, ..self.filter_age.clone().unwrap_or_default() }
    }
}

impl FilterFlags {
    pub fn filter(&self) -> Filter {
        let tests = ResourceFilter {
            kinds: self.filter_kind.clone(),
            namespaces: self.filter_ns.clone(),
            names: self.filter_name.clone(),
            kind_names: self.filter_kind_name.clone(),
            kind_namespaces: self.filter_kind_ns.clone(),
            kind_ns_names: self.filter_kind_ns_name.clone(),
            ..self.common.tests()
        };
        Filter::And(self.filter.iter().cloned().chain([Filter::Resource(Box::new(tests))]).collect())
    }
}

/// All that steers the showing and making of changes.
#[derive(Args)]
pub struct ChangeFlags {
    #[command(flatten)]
    pub diff: DiffFlags,
    #[command(flatten)]
    pub apply: ApplyFlags,
    #[command(flatten)]
    pub filter: FilterFlags,
}

impl ChangeFlags {
    pub fn options(&self, apply: &ApplyFlags, global: &Global) -> ChangeOptions {
        ChangeOptions {
            filter: self.filter.filter(),
            diff_filter: self.diff.diff_filter.clone().unwrap_or_default(),
            consent: Consent {
                collateral: apply.collateral,
                volumes: apply.delete_volumes,
                other_apps: apply.dangerous_override_ownership_of_existing_resources,
            },
            wait: apply.wait,
            hooks: apply.hooks,
            wait_for_dependents: apply.wait_ignored,
            delete_labelled: apply.apply_ignored,
            ignore_failing_apis: global.dangerous_ignore_failing_api_services,
            expected_digests: self.diff.expect_plan.clone(),
            ..ChangeOptions::default()
        }
    }

    pub fn is_preview(&self, global: &Global) -> bool {
        self.diff.diff_run || (self.diff.graph.is_some() && !global.yes)
    }
}
