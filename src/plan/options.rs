//! How to plan a deploy or a delete.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use strum::{EnumMessage, IntoStaticStr, VariantArray};

use super::{Group, Input};
use crate::object::Object;
use crate::rules::annotations::VERSIONED;
use crate::rules::{Consent, DiffFilter, Filter, UpdateStrategy, Validation};

/// How long anything is waited for, unless the caller says otherwise.
pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// What deploy and delete have in common.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChangeOptions {
    /// Leaves alone the objects that it rejects.
    pub filter: Filter,
    /// Leaves out the changes that it rejects.
    pub diff_filter: DiffFilter,
    /// What may be destroyed beyond the app's own objects.
    pub consent: Consent,
    /// Wait for objects to be ready or gone. Without it, only the waits that later steps need remain.
    pub wait: bool,
    /// Wait for dependents to be gone. `None` means yes for a delete and no for a prune.
    pub wait_for_dependents: Option<bool>,
    /// Also delete objects that have the app's label and are not members.
    pub delete_labelled: bool,
    /// Go on although an API that serves one of the app's kinds does not answer.
    pub ignore_failing_apis: bool,
    /// If the app has no record, use the one of this name.
    pub previous_name: Option<String>,
    /// If not empty, the plan may run only if it has one of these digests, or is what an earlier run left of such a plan.
    pub expected_digests: Vec<String>,
    /// Run the hooks of Helm and Argo CD. If off, they are not deployed either.
    pub hooks: bool,
    /// The apps that are deployed along with this one.
    pub(crate) group: Group,
}

impl Default for ChangeOptions {
    fn default() -> Self {
        Self {
            filter: Filter::default(),
            diff_filter: DiffFilter::default(),
            consent: Consent::default(),
            wait: true,
            wait_for_dependents: None,
            delete_labelled: false,
            ignore_failing_apis: false,
            previous_name: None,
            expected_digests: Vec::new(),
            hooks: true,
            group: Group::default(),
        }
    }
}

/// How to plan a delete.
#[derive(Clone, derive_more::Debug, Default)]
#[non_exhaustive]
pub struct DeleteOptions {
    /// What it has in common with a deploy.
    pub changes: ChangeOptions,
    /// Release every member and leave it running.
    pub orphan_all: bool,
    /// Scale the app's Deployments and StatefulSets from 0 to 1 before deleting objects that have finalizers.
    pub wake_controllers: bool,
    /// Fetch every member in full, as diffs need.
    pub with_contents: bool,
    /// A new file that gets the members first, Secret values included, as manifests that a deploy accepts.
    pub backup: Option<PathBuf>,
    /// The app's delete hooks, and how they are written.
    #[debug(skip)]
    pub(crate) hooks: Option<Box<(Input, DeployOptions)>>,
}

/// Which namespaces the objects go to. The steps apply in the order of the fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Placement {
    /// For objects that name none. `None` is the record's namespace.
    pub default_namespace: Option<String>,
    /// Moves every namespaced object here.
    pub into: Option<String>,
    /// Renames namespaces. If not empty, an unmapped namespace is an error.
    pub map: BTreeMap<String, String>,
    /// If set, any other scope is an error.
    pub allowed: Option<AllowedScopes>,
}

/// Where a deploy may write, besides the namespaces that its [`Placement`] names.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct AllowedScopes {
    /// These namespaces.
    pub namespaces: Vec<String>,
    /// Any namespace.
    pub all_namespaces: bool,
    /// Cluster-scoped objects.
    pub cluster: bool,
}

/// When a deploy removes what left the input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Prune {
    /// Once all else is applied and ready
    #[default]
    After,
    /// First, to free a port or a host name
    Before,
}

/// A check that fails a deploy before its first write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[non_exhaustive]
pub enum Preflight {
    /// The caller may make every write of the plan.
    PermissionValidation,
    /// No CRD changes so that stored objects become unreadable or invalid.
    #[strum(serialize = "CRDUpgradeSafety")]
    CrdUpgradeSafety,
}

/// Which Pods' logs a deploy passes on as events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeployLogs {
    /// None.
    Off,
    /// Those with the `kapp.k14s.io/deploy-logs` annotation.
    #[default]
    Annotated,
    /// All of the app's.
    All,
}

/// Which stored revision is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Number(u64),
    /// The last successful one before the current state.
    Previous,
    LastSuccessful,
}

/// How to plan a deploy.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeployOptions {
    /// What it has in common with a delete.
    pub changes: ChangeOptions,
    /// Which namespaces the objects go to.
    pub placement: Placement,
    /// When to remove what left the input. `None` removes nothing.
    pub prune: Option<Prune>,
    /// Take objects that exist and belong to no app.
    pub adopt: bool,
    /// If off, an object with a create strategy is planned as a create even if it exists.
    pub check_existing: bool,
    /// Take objects from these apps of the same namespace.
    pub adopt_from: Vec<String>,
    /// Take over this Helm release of the default namespace, and then hide it from Helm.
    pub from_helm: Option<String>,
    /// Accept an input without objects, which prunes everything, and prune although one of its files is empty.
    pub allow_empty: bool,
    /// Look for members of every kind, and not only of the recorded ones.
    pub search_all_kinds: bool,
    /// Add the app's label to selectors. `None` does so only in an app that kapp created.
    pub narrow_selectors: Option<bool>,
    /// For objects without the annotation.
    pub default_update_strategy: Option<UpdateStrategy>,
    /// Trust that a manifest which was the last one applied needs no dry run, and honour the rules that excuse drift.
    pub trust_last_applied: bool,
    /// What to do about unknown fields. `None` is strict, and only warns in an app that kapp created.
    pub validation: Option<Validation>,
    /// Have the server check each write first. If off, all objects are compared locally.
    pub server_dry_run: bool,
    /// Checks to run on the plan. `None` runs those that the `Config` names.
    pub preflight: Option<Vec<Preflight>>,
    /// Labels for the record.
    pub record_labels: BTreeMap<String, String>,
    /// Move a record with kapp's short name to `<app>.apps.k14s.io`.
    pub migrate_record: bool,
    /// How many entries of history to keep.
    pub history_limit: usize,
    /// How many revisions to keep. With 0, none is stored.
    pub revision_limit: usize,
    /// Copy a Secret's values before they are overwritten or pruned, so that one step back can restore them.
    pub keep_previous_secrets: bool,
    /// A note for the revision.
    pub message: String,
    /// If the deploy fails or times out, go back to the last successful revision before the lock is freed.
    pub rollback_on_failure: bool,
    /// Remove the fields that people have added with kubectl.
    pub revert_drift: bool,
    /// Leave these objects as they are, each written as `kind/name` or `kind/namespace/name`.
    pub except: Vec<String>,
    /// Set if the input is a stored revision: this one, or the one to go back to.
    pub(crate) recalls: Option<Target>,
    /// Whose logs to pass on.
    pub logs: DeployLogs,
    /// The plan is only to be looked at: a caller without the right to write gets a local comparison.
    pub(crate) preview: bool,
    /// How long planning waits for another run whose half-done work makes it fail.
    pub lock_timeout: Duration,
}

impl Default for DeployOptions {
    fn default() -> Self {
        Self {
            changes: ChangeOptions::default(),
            placement: Placement::default(),
            prune: Some(Prune::After),
            adopt: false,
            check_existing: true,
            adopt_from: Vec::new(),
            from_helm: None,
            allow_empty: false,
            search_all_kinds: false,
            narrow_selectors: None,
            default_update_strategy: None,
            trust_last_applied: true,
            validation: None,
            server_dry_run: true,
            preflight: None,
            record_labels: BTreeMap::new(),
            migrate_record: false,
            history_limit: 200,
            revision_limit: 10,
            keep_previous_secrets: true,
            message: String::new(),
            rollback_on_failure: false,
            revert_drift: false,
            except: Vec::new(),
            recalls: None,
            logs: DeployLogs::default(),
            preview: false,
            lock_timeout: DEFAULT_TIMEOUT,
        }
    }
}

impl DeployOptions {
    pub(super) fn excepts(&self, object: &Object) -> bool {
        self.except.iter().any(|entry| names(entry, object))
    }
}

/// Whether an entry of [`DeployOptions::except`] means this object. A versioned one may be named without its version.
pub(super) fn names(entry: &str, object: &Object) -> bool {
    let series = |name: &str| {
        name.rsplit_once("-ver-")
            .filter(|_| object.has_annotation(VERSIONED))
            .map_or(name, |(series, _)| series)
            .to_owned()
    };
    let Some((kind, rest)) = entry.split_once('/') else { return false };
    let (namespace, name) = rest.split_once('/').unwrap_or((object.namespace(), rest));
    kind.eq_ignore_ascii_case(&object.kind().kind)
        && namespace == object.namespace()
        && series(name) == series(object.name())
}
