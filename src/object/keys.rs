//! The labels and annotations that appctl stores, and those of the tools that it takes over from.

/// The name under which appctl owns fields.
pub const FIELD_MANAGER: &str = "appctl";
/// The name under which it owns those that it declared in a plain create or update.
pub const PLAIN_MANAGER: &str = "appctl-plain";
/// The name under which Kubernetes' own controllers do.
pub const CONTROLLER_MANAGER: &str = "kube-controller-manager";

// Labels on members.
pub const APP: &str = "kapp.k14s.io/app";
pub const ASSOCIATION: &str = "kapp.k14s.io/association";
pub const APP_DIGEST: &str = "appctl/app";
pub const ORPHANED: &str = "kapp.k14s.io/orphaned";
/// The `APP_DIGEST` of the app that released the object.
pub const ORPHANED_BY: &str = "appctl/orphaned-by";

// Annotations on members.
pub const IDENTITY: &str = "kapp.k14s.io/identity";
/// A fingerprint of what was last applied.
pub const APPLIED: &str = "appctl/applied";
/// A fingerprint of the path of each field that was last declared.
pub const FIELDS: &str = "appctl/fields";
/// The fields that a plain write declared, for a server that keeps no `managedFields`.
pub const DECLARED: &str = "appctl/declared";
/// Marks a Namespace that existed before the app took it.
pub const BORROWED: &str = "appctl/borrowed";
/// In a backup, what an apply cannot carry. On a live object it is empty, and says that this is still to be put back.
pub const RESTORE: &str = "appctl/restore";
/// On a hook's object: which run of it this is.
pub const HOOK_RUN: &str = "appctl/hook-run";
pub const KAPP_ORIGINAL: &str = "kapp.k14s.io/original";
pub const KUBECTL_ORIGINAL: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The annotation and the type of a Secret that Kubernetes deletes along with a ServiceAccount.
pub const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";
pub const TOKEN_TYPE: &str = "kubernetes.io/service-account-token";

// Labels on records and history.
pub const IS_APP: &str = "kapp.k14s.io/is-app";
pub const IS_APP_CHANGE: &str = "kapp.k14s.io/is-app-change";
pub const CHANGE_APP_LABEL: &str = "kapp.k14s.io/app-change-app-label";
pub const CHANGE_APP_NAME: &str = "kapp.k14s.io/app-change-app";

/// On the Secrets that hold an app's revisions, or the previous values of its Secrets: the value of the app's label.
pub const REVISION_OF: &str = "appctl/revision-of";

// What Helm puts on the objects of a release.
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
/// On the records of a release that an app has taken over: the value of the app's label.
pub const TAKEN_BY: &str = "appctl/taken-by";

/// Annotations in which another tool keeps a copy of the manifest.
pub const COPIES: &[&str] =
    &[KAPP_ORIGINAL, KUBECTL_ORIGINAL, "kapp.k14s.io/original-diff-md5", "kapp.k14s.io/original-diff"];

/// Whether a label or annotation is bookkeeping, which diffs leave out.
pub fn is_bookkeeping(key: &str) -> bool {
    [
        APP,
        ASSOCIATION,
        APP_DIGEST,
        ORPHANED,
        ORPHANED_BY,
        IDENTITY,
        APPLIED,
        FIELDS,
        DECLARED,
        BORROWED,
        RESTORE,
        HOOK_RUN,
    ]
    .contains(&key)
        || COPIES.contains(&key)
}

/// The parts of `metadata` that only the server writes.
pub const SERVER_METADATA: &[&str] = &[
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];
