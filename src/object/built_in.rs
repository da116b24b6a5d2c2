//! The kinds that Kubernetes itself serves, whose paths are known before discovery has answered.

use std::any::TypeId;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::{
    admissionregistration::v1 as admission, apps::v1 as apps, autoscaling::v2 as autoscaling, batch::v1 as batch,
    certificates::v1 as certificates, coordination::v1 as coordination, core::v1 as core, discovery::v1 as discovery,
    flowcontrol::v1 as flow, networking::v1 as networking, node::v1 as node, policy::v1 as policy, rbac::v1 as rbac,
    resource::v1 as devices, scheduling::v1 as scheduling, storage::v1 as storage,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;

use super::{Catalog, GroupKind, Resource};

fn resource<K: k8s_openapi::ListableResource<Scope: 'static>>() -> Resource {
    Resource {
        kind: GroupKind::new(K::GROUP, K::KIND),
        version: K::VERSION.to_owned(),
        plural: K::URL_PATH_SEGMENT.to_owned(),
        namespaced: TypeId::of::<K::Scope>() == TypeId::of::<NamespaceResourceScope>(),
        stored: true,
        is_complete: true,
    }
}

macro_rules! resources {
    ($($kind:ty),+ $(,)?) => { [$(resource::<$kind>()),+] };
}

impl Catalog {
    /// What a cluster is likely to serve. It is good for guesses, and for nothing else.
    pub fn likely() -> Self {
        #[rustfmt::skip]
        let all = resources![
            core::ConfigMap, core::Endpoints, core::LimitRange, core::Namespace, core::Node, core::PersistentVolume,
            core::PersistentVolumeClaim, core::Pod, core::PodTemplate, core::ReplicationController, core::ResourceQuota,
            core::Secret, core::Service, core::ServiceAccount,
            apps::ControllerRevision, apps::DaemonSet, apps::Deployment, apps::ReplicaSet, apps::StatefulSet,
            batch::CronJob, batch::Job, autoscaling::HorizontalPodAutoscaler, policy::PodDisruptionBudget,
            rbac::ClusterRole, rbac::ClusterRoleBinding, rbac::Role, rbac::RoleBinding,
            networking::Ingress, networking::IngressClass, networking::IPAddress, networking::NetworkPolicy,
            networking::ServiceCIDR, discovery::EndpointSlice,
            storage::CSIDriver, storage::CSINode, storage::CSIStorageCapacity, storage::StorageClass,
            storage::VolumeAttachment, storage::VolumeAttributesClass,
            admission::MutatingWebhookConfiguration, admission::ValidatingAdmissionPolicy,
            admission::ValidatingAdmissionPolicyBinding, admission::ValidatingWebhookConfiguration,
            devices::DeviceClass, devices::ResourceClaim, devices::ResourceClaimTemplate, devices::ResourceSlice,
            flow::FlowSchema, flow::PriorityLevelConfiguration, certificates::CertificateSigningRequest,
            coordination::Lease, node::RuntimeClass, scheduling::PriorityClass, CustomResourceDefinition, APIService,
        ];
        let mut catalog = Self::default();
        all.into_iter().for_each(|resource| catalog.add(resource));
        catalog
    }
}
