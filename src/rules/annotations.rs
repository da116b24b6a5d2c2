//! The annotations by which a manifest steers its own deploy and delete.

use std::time::Duration;

use itertools::Itertools;
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use super::parse_duration;
use crate::object::Object;

const CREATE_STRATEGY: &str = "kapp.k14s.io/create-strategy";
const UPDATE_STRATEGY: &str = "kapp.k14s.io/update-strategy";
pub const DELETE_STRATEGY: &str = "kapp.k14s.io/delete-strategy";
const NUM_VERSIONS: &str = "kapp.k14s.io/num-versions";
pub const RENEW_DURATION: &str = "kapp.k14s.io/renew-duration";
const MINIMUM_AVAILABLE: &str = "kapp.k14s.io/apps-v1-deployment-wait-minimum-replicas-available";
pub const DEPLOY_LOGS: &str = "kapp.k14s.io/deploy-logs";
pub const CHANGE_GROUP: &str = "kapp.k14s.io/change-group";
pub const CHANGE_RULE: &str = "kapp.k14s.io/change-rule";
pub const COLLATERAL: &str = "appctl/collateral";
pub const CONFIG_LABEL: &str = "kapp.k14s.io/config";
pub const DEPLOY_LOGS_CONTAINERS: &str = "kapp.k14s.io/deploy-logs-container-names";
pub const DISABLE_ASSOCIATED_WAIT: &str = "kapp.k14s.io/disable-associated-resources-wait";
pub const DISABLE_DEFAULT_ORDER: &str = "kapp.k14s.io/disable-default-change-group-and-rules";
pub const DISABLE_DEFAULT_OWNERSHIP: &str = "kapp.k14s.io/disable-default-ownership-label-rules";
pub const DISABLE_DEFAULT_SCOPING: &str = "kapp.k14s.io/disable-default-label-scoping-rules";
pub const DISABLE_SCOPING: &str = "kapp.k14s.io/disable-label-scoping";
pub const DISABLE_SECRETGEN_RULES: &str = "kapp.k14s.io/disable-default-secretgen-rebase-rules";
pub const DISABLE_WAIT: &str = "kapp.k14s.io/disable-wait";
pub const EXISTS: &str = "kapp.k14s.io/exists";
pub const EXPLICIT_REF: &str = "kapp.k14s.io/versioned-explicit-ref";
pub const KEEP_ORIGINAL: &str = "kapp.k14s.io/versioned-keep-original";
pub const LAST_RENEWED: &str = "kapp.k14s.io/last-renewed-time";
pub const NONCE: &str = "kapp.k14s.io/nonce";
pub const NOOP: &str = "kapp.k14s.io/noop";
pub const OWNED_FOR_DELETION: &str = "kapp.k14s.io/owned-for-deletion";
pub const PROTECT: &str = "appctl/protect";
pub const VERSIONED: &str = "kapp.k14s.io/versioned";

/// All of the above, and those of kapp's that call for nothing in appctl.
pub(super) const KNOWN: &[&str] = &[
    CHANGE_GROUP,
    CHANGE_RULE,
    COLLATERAL,
    CONFIG_LABEL,
    CREATE_STRATEGY,
    DELETE_STRATEGY,
    DEPLOY_LOGS,
    DEPLOY_LOGS_CONTAINERS,
    DISABLE_ASSOCIATED_WAIT,
    DISABLE_DEFAULT_ORDER,
    DISABLE_DEFAULT_OWNERSHIP,
    DISABLE_DEFAULT_SCOPING,
    DISABLE_SCOPING,
    DISABLE_SECRETGEN_RULES,
    DISABLE_WAIT,
    EXISTS,
    EXPLICIT_REF,
    KEEP_ORIGINAL,
    LAST_RENEWED,
    MINIMUM_AVAILABLE,
    NONCE,
    NOOP,
    NUM_VERSIONS,
    OWNED_FOR_DELETION,
    PROTECT,
    RENEW_DURATION,
    UPDATE_STRATEGY,
    VERSIONED,
    "kapp.k14s.io/disable-original",
];

/// What to do when a live object differs from its manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum UpdateStrategy {
    /// Delete and create it if the change touches an immutable field
    FallbackOnReplace,
    /// Delete and create it for any change
    AlwaysReplace,
    /// Show the change and do not make it
    Skip,
}

/// What to do about a field of a manifest that its kind does not have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Validation {
    /// Refuse the manifest
    #[default]
    Strict,
    /// Leave the field out, with a warning
    Warn,
    /// Leave the field out
    Ignore,
}

/// What to do about objects that a delete would destroy although they are not the app's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Collateral {
    /// Name them and change nothing
    Refuse,
    /// Release what holds them and delete the rest
    Keep,
    /// Delete them too
    Delete,
}

/// What the user allows a delete, prune or replace to destroy: data, and objects that are not the app's.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Consent {
    /// `None` leaves it to the `appctl/collateral` annotation, and refuses without one.
    pub collateral: Option<Collateral>,
    /// Let a deploy destroy a volume's data, delete the claims that StatefulSets made, and allow claims among the
    /// collateral.
    pub volumes: bool,
    /// Take or destroy objects of other apps.
    pub other_apps: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum CreateStrategy {
    FallbackOnUpdate,
    FallbackOnUpdateOrNoop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum DeleteStrategy {
    Orphan,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
pub enum LoggedPods {
    #[strum(serialize = "for-new")]
    New,
    #[strum(serialize = "for-existing")]
    Existing,
    #[strum(serialize = "for-new-or-existing")]
    NewOrExisting,
}

/// The annotations of a manifest that take a value, checked.
#[derive(Clone, Copy, Debug, Default)]
pub struct Directives {
    pub create: Option<CreateStrategy>,
    pub update: Option<UpdateStrategy>,
    pub versions_kept: usize,
    pub renew_after: Option<Duration>,
}

impl Directives {
    /// Also checks the annotations that are read later from the live object, so that a typo is never stored.
    pub fn of(object: &Object, default_update: Option<UpdateStrategy>) -> Result<Self, String> {
        delete_strategy(object)?;
        collateral(object)?;
        parsed(object, PROTECT, "\"true\" or \"false\"", |value| value.to_lowercase().parse::<bool>().ok())?;
        minimum_available(object, 1)?;
        if object.annotation(NONCE).is_some_and(|nonce| !nonce.is_empty()) {
            return Err(format!("annotation {NONCE} must be \"\""));
        }
        Ok(Self {
            create: create_strategy(object)?,
            update: if object.has_annotation(UPDATE_STRATEGY) {
                choice(object, UPDATE_STRATEGY)?
            } else {
                default_update
            },
            versions_kept: parsed(object, NUM_VERSIONS, "a whole number from 1", |n| {
                n.parse().ok().filter(|n| *n > 0)
            })?
            .unwrap_or(5),
            renew_after: parsed(object, RENEW_DURATION, "a duration such as 24h", |text| parse_duration(text).ok())?,
        })
    }
}

pub fn create_strategy(object: &Object) -> Result<Option<CreateStrategy>, String> {
    choice(object, CREATE_STRATEGY)
}

pub fn delete_strategy(object: &Object) -> Result<Option<DeleteStrategy>, String> {
    choice(object, DELETE_STRATEGY)
}

pub fn collateral(object: &Object) -> Result<Option<Collateral>, String> {
    choice(object, COLLATERAL)
}

pub fn deploy_logs(pod: &Object) -> Option<LoggedPods> {
    pod.has_annotation(DEPLOY_LOGS).then(|| choice(pod, DEPLOY_LOGS).ok().flatten().unwrap_or(LoggedPods::New))
}

/// How many of a Deployment's `replicas` must be available, if not all.
pub fn minimum_available(object: &Object, replicas: i64) -> Result<Option<i64>, String> {
    parsed(object, MINIMUM_AVAILABLE, "a number or a percentage", |text| {
        let minimum = match text.strip_suffix('%') {
            Some(percent) => replicas.saturating_mul(percent.parse::<u32>().ok()?.into()) / 100,
            None => text.parse::<u32>().ok()?.into(),
        };
        Some(minimum.max(1).min(replicas))
    })
}

/// One of a few values, which a manifest or a flag picks by name.
pub trait Choice: Copy + VariantArray + Into<&'static str> {
    fn named(name: &str) -> Option<Self> {
        Self::VARIANTS.iter().copied().find(|choice| (*choice).into() == name)
    }

    /// Such as `refuse or keep or delete`.
    fn names() -> String {
        Self::VARIANTS.iter().map(|choice| (*choice).into()).join(" or ")
    }
}

impl<T: Copy + VariantArray + Into<&'static str>> Choice for T {}

fn choice<T: Choice>(object: &Object, key: &str) -> Result<Option<T>, String> {
    if object.annotation(key).is_none_or(str::is_empty) {
        return Ok(None);
    }
    parsed(object, key, &T::names(), T::named)
}

fn parsed<T>(
    object: &Object,
    key: &str,
    expected: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, String> {
    let unknown = |value| format!("annotation {key} has the unknown value '{value}': use {expected}");
    object.annotation(key).map(|value| parse(value).ok_or_else(|| unknown(value))).transpose()
}
