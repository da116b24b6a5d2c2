//! The kinds that appctl treats in a particular way.

/// An API group and a kind.
pub type Kind = (&'static str, &'static str);

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";
const ADMISSION_GROUP: &str = "admissionregistration.k8s.io";

pub const API_SERVICE: Kind = ("apiregistration.k8s.io", "APIService");
pub const AUTOSCALER: Kind = ("autoscaling", "HorizontalPodAutoscaler");
pub const CARVEL_APP: Kind = ("kappctrl.k14s.io", "App");
pub const CLUSTER_ROLE: Kind = (RBAC_GROUP, "ClusterRole");
pub const CLUSTER_ROLE_BINDING: Kind = (RBAC_GROUP, "ClusterRoleBinding");
pub const CONFIG_MAP: Kind = ("", "ConfigMap");
pub const CONTROLLER_REVISION: Kind = ("apps", "ControllerRevision");
pub const CRD: Kind = ("apiextensions.k8s.io", "CustomResourceDefinition");
pub const CRON_JOB: Kind = ("batch", "CronJob");
pub const DAEMON_SET: Kind = ("apps", "DaemonSet");
pub const DEPLOYMENT: Kind = ("apps", "Deployment");
pub const ENDPOINTS: Kind = ("", "Endpoints");
pub const ENDPOINT_SLICE: Kind = ("discovery.k8s.io", "EndpointSlice");
pub const JOB: Kind = ("batch", "Job");
pub const LIMIT_RANGE: Kind = ("", "LimitRange");
pub const NAMESPACE: Kind = ("", "Namespace");
pub const NETWORK_POLICY: Kind = ("networking.k8s.io", "NetworkPolicy");
pub const PACKAGE_INSTALL: Kind = ("packaging.carvel.dev", "PackageInstall");
pub const PACKAGE_REPOSITORY: Kind = ("packaging.carvel.dev", "PackageRepository");
pub const POD: Kind = ("", "Pod");
pub const PRIORITY_CLASS: Kind = ("scheduling.k8s.io", "PriorityClass");
pub const PV: Kind = ("", "PersistentVolume");
pub const PVC: Kind = ("", "PersistentVolumeClaim");
pub const REPLICA_SET: Kind = ("apps", "ReplicaSet");
pub const RESOURCE_QUOTA: Kind = ("", "ResourceQuota");
pub const ROLE: Kind = (RBAC_GROUP, "Role");
pub const ROLE_BINDING: Kind = (RBAC_GROUP, "RoleBinding");
pub const RUNTIME_CLASS: Kind = ("node.k8s.io", "RuntimeClass");
pub const SECRET: Kind = ("", "Secret");
pub const SERVICE: Kind = ("", "Service");
pub const SERVICE_ACCOUNT: Kind = ("", "ServiceAccount");
pub const STATEFUL_SET: Kind = ("apps", "StatefulSet");
pub const STORAGE_CLASS: Kind = ("storage.k8s.io", "StorageClass");

/// Kinds with a Pod template at `spec.template`.
pub const WORKLOADS: &[Kind] = &[DEPLOYMENT, REPLICA_SET, STATEFUL_SET, DAEMON_SET, JOB];
pub const ROLES: &[Kind] = &[ROLE, CLUSTER_ROLE];
pub const BINDINGS: &[Kind] = &[ROLE_BINDING, CLUSTER_ROLE_BINDING];
pub const STORAGE: &[Kind] = &[PV, PVC];
pub const WEBHOOKS: &[Kind] =
    &[(ADMISSION_GROUP, "MutatingWebhookConfiguration"), (ADMISSION_GROUP, "ValidatingWebhookConfiguration")];
pub const POLICY_BINDINGS: &[Kind] =
    &[(ADMISSION_GROUP, "MutatingAdmissionPolicyBinding"), (ADMISSION_GROUP, "ValidatingAdmissionPolicyBinding")];
pub const CARVEL: &[Kind] = &[CARVEL_APP, PACKAGE_INSTALL, PACKAGE_REPOSITORY];

/// What must exist before the Pods that use it or that it limits.
pub const POD_RELATED: &[Kind] =
    &[CONFIG_MAP, SECRET, SERVICE_ACCOUNT, NETWORK_POLICY, RESOURCE_QUOTA, LIMIT_RANGE, PRIORITY_CLASS, RUNTIME_CLASS];

/// Kinds of which a delete fetches only the metadata, since nothing else of them bears on it.
pub const METADATA_ONLY: &[Kind] =
    &[CONFIG_MAP, SECRET, SERVICE_ACCOUNT, ROLE, CLUSTER_ROLE, NETWORK_POLICY, ENDPOINTS, ENDPOINT_SLICE, REPLICA_SET];

/// Numerous, short-lived kinds that are searched only when an app declares them.
pub const UNSEARCHED: &[Kind] = &[("", "Event"), ("events.k8s.io", "Event"), ("cilium.io", "CiliumIdentity")];

/// Kinds that hold data or other objects, or use them. A search waits for these as for the app's own.
pub const ALWAYS_SEARCHED: &[Kind] = &[POD, STATEFUL_SET, PVC, PV, SECRET, CONFIG_MAP, NAMESPACE, CRD];

/// Groups that serve measurements and store nothing.
pub const METRICS_GROUPS: &[&str] = &["metrics.k8s.io", "custom.metrics.k8s.io", "external.metrics.k8s.io"];

pub const BUILT_IN_GROUPS: &[&str] = &[
    "",
    "apps",
    "batch",
    RBAC_GROUP,
    "networking.k8s.io",
    "discovery.k8s.io",
    ADMISSION_GROUP,
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "autoscaling",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "events.k8s.io",
    "extensions",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "metrics.k8s.io",
    "migration.k8s.io",
    "node.k8s.io",
    "policy",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];
