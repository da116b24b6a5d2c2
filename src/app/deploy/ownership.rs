//! Objects of the input that exist and are not members: whose they are, and whether they may be taken.

use std::collections::HashMap;

use super::validate::Validator;
use crate::app::record::{Record, all_records};
use crate::object::{Object, ObjectId, keys, kinds};
use crate::plan::Adoption;
use crate::plan::fit::LiveObjects;
use crate::plan::input::Wanted;

impl Validator<'_> {
    /// The adoptions that may go ahead, and a message for each that may not.
    pub(super) async fn settle_ownership(
        &self,
        wanted: &[Wanted],
        live: &LiveObjects,
    ) -> (HashMap<ObjectId, Adoption>, Vec<String>) {
        let existing =
            wanted.iter().filter(|one| one.is_written()).filter_map(|one| Some((one, live.get(one.object.id())?)));
        let strangers: Vec<(&Wanted, &Object)> =
            existing.filter(|(_, live)| !self.fitter.membership.is_member(live)).collect();
        let records =
            if strangers.iter().any(|(_, live)| self.is_claimed(live)) { self.records().await } else { Vec::new() };
        let (mut adoptions, mut conflicts) = (HashMap::new(), Vec::new());
        for (one, live) in strangers {
            let adoption = if live.label(keys::IS_APP).is_some() {
                Err("is the record of an app, and cannot be deployed over".to_owned())
            } else if self.is_claimed(live) {
                self.take_from_app(live, &records)
            } else {
                self.take_unowned(one, live)
            };
            match adoption {
                Ok(adoption) => drop(adoptions.insert(live.id().clone(), adoption)),
                Err(objection) => conflicts.push(format!("Resource '{live}' {objection}")),
            }
        }
        (adoptions, conflicts)
    }

    fn is_claimed(&self, live: &Object) -> bool {
        let membership = self.fitter.membership;
        membership.is_another_apps(live) || (live.label(keys::APP).is_some() && !membership.is_labelled(live))
    }

    fn take_from_app(&self, live: &Object, records: &[Record]) -> Result<Adoption, String> {
        let record = records.iter().find(|record| live.label(&record.spec.label_key) == Some(&record.spec.label_value));
        let name = record.map(|record| format!("'{}' namespace: {} ", record.app_name(), record.id.namespace));
        let key = if live.label(keys::APP).is_some() { keys::APP } else { keys::APP_DIGEST };
        let app = format!("app {}(label '{key}={}')", name.unwrap_or_default(), live.label(key).unwrap_or_default());
        let yields = |record: &Record| {
            record.id.namespace == self.app.namespace
                && self.options.adopt_from.iter().any(|name| name == record.app_name())
        };
        if self.options.changes.consent.other_apps || record.is_some_and(yields) {
            return Ok(Adoption::FromApp(app));
        }
        Err(format!(
            "is already associated with a different {app}\n  \
             To take it from that app, pass --dangerous-override-ownership-of-existing-resources"
        ))
    }

    fn take_unowned(&self, one: &Wanted, live: &Object) -> Result<Adoption, String> {
        let was_made_for_the_app = live.label(keys::APP).is_some() && !live.has_annotation(keys::IDENTITY);
        let is_allowed =
            self.options.adopt || self.options.changes.consent.other_apps || one.directives.create.is_some();
        if is_allowed || was_made_for_the_app || self.fitter.membership.has_released(live) || live.is(kinds::NAMESPACE)
        {
            return Ok(Adoption::Unowned);
        }
        Err(format!("already exists and belongs to no app: pass --adopt to take it over ({})", one.origin))
    }

    /// The records that the caller can see. They serve only to put a name to a label.
    async fn records(&self) -> Vec<Record> {
        let stored = match all_records(&self.app.cluster, "").await {
            Ok(everywhere) => everywhere,
            Err(_) => all_records(&self.app.cluster, &self.app.namespace).await.unwrap_or_default(),
        };
        stored.into_iter().filter_map(|stored| Record::parse(stored).ok()).collect()
    }
}
