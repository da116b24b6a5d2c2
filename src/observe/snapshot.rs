//! The snapshot that planning starts from. A deploy lists the app's own objects; a delete also sweeps around them.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use futures::future::{OptionFuture, try_join_all};
use itertools::{Itertools, chain};
use jiff::Timestamp;

use super::Observer;
use super::members::SearchScope;
use crate::cluster::{Detail, Query, Search};
use crate::error::Error;
use crate::object::{GroupKind, Inventory, Object, ObjectId, Reach, Selector, Survey, keys, kinds};
use crate::plan::{Answer, AppInfo, Caller, DeleteOptions, DeployOptions, Intent, Manifest, Membership};
use crate::plan::{HookMarks, Named, Planner, Question, Request, Round, Snapshot, version_of};
use crate::rules::Rules;
use crate::rules::annotations::VERSIONED;
use crate::store::{Record, ReleaseProgress};

impl Observer {
    pub async fn planner<'a>(&mut self, request: &'a Request) -> Result<Planner<'a>, Error> {
        let made_by_kapp = self.record.as_ref().is_some_and(|record| record.made_by_kapp);
        let intent = Intent::new(request, &self.catalog, &self.store.namespace, made_by_kapp);
        let (plain, record) =
            (self.store.cluster.clone(), self.record.as_ref().and_then(|record| record.stored.as_ref()));
        self.store.cluster = self.guesses.take().map_or(plain.clone(), |guesses| plain.with_guesses(guesses, record));
        let snapshot = self.snapshot(&intent).await;
        self.store.cluster = plain;
        Ok(Planner::new(intent, snapshot?))
    }

    async fn snapshot(&mut self, intent: &Intent<'_>) -> Result<Snapshot, Error> {
        self.check_restored_record().await?;
        let (store, options) = (self.store.clone(), intent.request.options());
        let nowhere = Inventory::default();
        let (served, declared) = (self.catalog.clone(), Inventory::of(intent.manifests.iter().map(|one| &one.object)));
        let stores = intent.request.deploy().is_some_and(|options| !options.preview) && self.revisions.is_none();
        let unlisted = self.record.clone().filter(|record| stores && record.stored.is_some());
        let search = async {
            Ok::<_, Error>(match intent.request {
                Request::Deploy(input, options) => {
                    let rules = Rules::clone(&input.rules).with_masks_of(&self.rules()?);
                    (rules, self.members(&intent.manifests, options).await?, None)
                }
                Request::Delete(options) => {
                    let (found, caller) = self.members_and_surroundings(options, &declared).await?;
                    (self.rules()?, found, Some(caller))
                }
            })
        };
        let (found, revisions, reporting) = tokio::join!(
            search,
            OptionFuture::from(unlisted.as_ref().map(|record| store.revisions(record))),
            Self::reporting(
                &store,
                &served,
                if options.wait && intent.request.deploy().is_some() { &declared } else { &nowhere },
                &intent.manifests
            ),
        );
        let (mut rules, (SearchScope { mut membership, inventory, gaps }, mut survey), caller) = found?;
        (rules.reporting, rules.validation) = (reporting, intent.validation);
        rules.reverts_drift = intent.request.deploy().is_some_and(|options| options.revert_drift);
        self.revisions = self.revisions.take().or(revisions);
        self.tell_apart(&mut membership, &survey.objects).await?;
        let gaps = chain!(self.gaps.clone(), survey.gaps, gaps);
        survey.gaps = inventory.tolerate(gaps, options.ignore_failing_apis).map_err(Error::Unsearchable)?;
        let is_lenient = options.ignore_failing_apis || intent.request.deploy().is_some();
        survey.gaps.extend(inventory.tolerate(self.unknown.clone(), is_lenient).map_err(Error::Unsearchable)?);
        let (labelled, record) =
            (survey.objects.iter().filter(|one| membership.is_labelled(one)), self.record.as_ref());
        let (versions, release) =
            tokio::join!(self.versions_of_donors(intent, &survey), self.release_for(intent.request));
        let (release, members) = release?;
        let handed_over = [versions?, members].concat();
        let newest = release.as_ref().and_then(|release| release.records.last()).filter(|_| membership.named.is_some());
        let progress = newest.map_or_default(ReleaseProgress::on);
        let round = newest.map(|newest| Round::of_release(newest.uid(), progress.done));
        Ok(Snapshot {
            live: labelled.chain(&handed_over).map(|object| (object.id().clone(), object.clone())).collect(),
            app: AppInfo {
                name: self.store.name.clone(),
                namespace: self.store.namespace.clone(),
                membership,
                rules: Arc::new(rules),
                record: record.map(|record| record.stored.clone().unwrap_or_else(|| record.to_object(None))),
                made_by_kapp: record.is_some_and(|record| record.made_by_kapp),
                deleted_owners: record.map_or(progress.departing, |record| record.deleted_owners.clone()),
                hooks: record.map_or(HookMarks { round, ..HookMarks::default() }, |record| record.hooks.clone()),
                release,
                is_being_deleted: false,
                clusters: self.clusters.clone(),
                approval: record.and_then(|record| record.approval.clone()),
            },
            catalog: self.catalog.clone(),
            inventory,
            survey,
            answers: caller.map(|caller| (Question::Caller, Answer::Caller(caller))).into_iter().collect(),
            now: Timestamp::now(),
        })
    }

    /// The latest version of each versioned object that is new to the app, if an app that it may take from has one.
    async fn versions_of_donors(&self, intent: &Intent<'_>, own: &Survey) -> Result<Vec<Object>, Error> {
        let Some(donors) = intent.request.deploy().map(|options| &options.adopt_from).filter(|names| !names.is_empty())
        else {
            return Ok(Vec::new());
        };
        let known: HashSet<ObjectId> = own.objects.iter().filter_map(version_of).map(|(id, _)| id).collect();
        let objects = intent.manifests.iter().map(|one| &one.object);
        let new =
            objects.filter(|object| object.has_annotation(VERSIONED) && !known.contains(object.id())).collect_vec();
        let digests = donors.iter().map(|name| Membership::digest_of(&self.store.namespace, name)).collect();
        let (selector, places) = (Selector::any_of(keys::APP_DIGEST, digests), Inventory::of(new.iter().copied()));
        let found = self.list_labelled(&selector, &places, |_| Some(Detail::Full)).await?.objects;
        let latest = |wanted: &&Object| {
            let versions = found
                .iter()
                .filter_map(|object| Some((version_of(object).filter(|(id, _)| id == wanted.id())?.1, object)));
            versions.max_by_key(|(number, _)| *number).map(|(_, object)| object.clone())
        };
        Ok(new.iter().filter_map(latest).collect())
    }

    /// An app without a record gets one, which takes up the label of members whose record was lost.
    async fn members(
        &mut self,
        manifests: &[Manifest],
        options: &DeployOptions,
    ) -> Result<(SearchScope, Survey), Error> {
        let declared = Inventory::of(manifests.iter().filter(|one| one.is_written()).map(|one| &one.object));
        if let Some(record) = &mut self.record {
            record.inventory_is_complete &= !options.search_all_kinds;
        } else if self.store.is_named() {
            let stored = declared.kinds().filter_map(|kind| self.catalog.preferred(kind)).filter(|kind| kind.stored);
            let lost = self.find_lost(stored.collect(), &declared.namespaces(), false).await?;
            self.record = Some(match lost.objects.iter().filter_map(|object| object.label(keys::APP)).max() {
                Some(value) => Record { inventory_is_complete: false, ..Record::new(&self.store, value.to_owned()) },
                None => Record::new(&self.store, Timestamp::now().as_nanosecond().to_string()),
            });
        }
        let mut scope = self.scope(&declared.namespaces()).await?.ok_or_else(|| self.store.not_found())?;
        scope.inventory = scope.inventory.merged(&declared);
        let labelled = match &self.record {
            Some(Record { stored: None, inventory_is_complete: true, .. }) => Survey::default(),
            _ => self.list_in_input_versions(&scope, manifests).await?,
        };
        Ok((scope, labelled))
    }

    /// Sweeps every kind, in every place that the app's objects can reach.
    async fn members_and_surroundings(
        &self,
        options: &DeleteOptions,
        hooks: &Inventory,
    ) -> Result<((SearchScope, Survey), Caller), Error> {
        let mut scope = match self.scope(&BTreeSet::new()).await? {
            Some(scope) => scope,
            None if self.store.is_named() => self.scope_of_lost_app().await?,
            None => SearchScope {
                membership: Membership::by_name(Named::default()),
                inventory: Inventory::default(),
                gaps: Vec::new(),
            },
        };
        scope.inventory = scope.inventory.merged(hooks);
        let (cluster, SearchScope { membership, inventory, .. }) = (&self.store.cluster, &scope);
        let with_contents = options.with_contents || options.backup.is_some() || options.hooks.is_some();
        let wants_detail = |kind: &GroupKind| with_contents || !kind.is_any(kinds::METADATA_ONLY);
        let mut detailed = inventory.clone();
        for (_, namespaces) in inventory.0.iter().filter(|(kind, _)| kind.is_any(kinds::WORKLOADS)) {
            namespaces.iter().for_each(|namespace| detailed.add(&kinds::POD.into(), namespace));
        }
        if inventory.kinds().any(|kind| !kind.is_any(kinds::METADATA_ONLY)) {
            cluster.prepare_to_watch();
        }
        let detail = |kind: &GroupKind| (wants_detail(kind) || kind.is_any(kinds::UNSEARCHED)).then_some(Detail::Full);
        let (survey, details, caller) = tokio::join!(
            self.surroundings(
                membership,
                Reach { labelled: !inventory.0.is_empty() && membership.named.is_none(), ..Reach::around(inventory) }
            ),
            self.list_members(membership, &detailed, detail),
            // Only an app with bindings can hold the caller's own access.
            OptionFuture::from(inventory.kinds().any(|kind| kind.is_any(kinds::BINDINGS)).then(|| cluster.caller())),
        );
        let (mut survey, details) = (survey.map_err(self.listing_failed())?, details?);
        survey.refine(details.objects);

        let lacks_detail =
            |object: &&Object| object.is_metadata_only() && wants_detail(object.kind()) && membership.is_member(object);
        let unrecorded = Inventory::of(survey.objects.iter().filter(lacks_detail));
        let more = self.list_members(membership, &unrecorded, |_| Some(Detail::Full)).await?;
        survey.refine(more.objects);
        survey.gaps = [details.gaps, more.gaps, survey.gaps].concat();
        scope.inventory = scope.inventory.merged(&unrecorded);
        Ok(((scope, survey), caller.unwrap_or_default()))
    }

    async fn scope_of_lost_app(&self) -> Result<SearchScope, Error> {
        let lost =
            self.find_lost(self.catalog.searchable().collect(), &[self.store.namespace.clone()].into(), true).await?;
        let values = lost.objects.iter().filter_map(|object| object.label(keys::APP)).map(str::to_owned);
        Ok(SearchScope {
            membership: Membership::new(Selector::any_of(keys::APP, values.collect()), self.store.digest()),
            inventory: Inventory::of(&lost.objects),
            gaps: lost.gaps.into_iter().chain(self.catalog.gaps()).collect(),
        })
    }

    /// An object is compared in the version of its manifest, which need not be the preferred one.
    async fn list_in_input_versions(&self, scope: &SearchScope, manifests: &[Manifest]) -> Result<Survey, Error> {
        let resources = manifests.iter().filter_map(|one| self.catalog.resource_of(&one.object)).unique();
        let resources = resources.into_group_map_by(|resource| &resource.kind);
        let (mut first, mut others) = (Vec::new(), Vec::new());
        for (kind, namespaces) in &scope.inventory.0 {
            let versions =
                resources.get(kind).cloned().unwrap_or_else(|| self.catalog.preferred(kind).into_iter().collect());
            let mut searches = versions.into_iter().map(|resource| {
                Search::new(Query::new(resource, "", Detail::Full).labelled(&scope.membership.selector), namespaces)
            });
            first.extend(searches.next());
            others.extend(searches.map(|search| self.search(vec![search])));
        }
        let (mut survey, others) = tokio::try_join!(self.search(first), try_join_all(others))?;
        if !others.is_empty() {
            let asked: HashSet<_> = manifests.iter().map(|one| (one.object.id(), one.object.api_version())).collect();
            let others = others.into_iter().flat_map(|other| other.objects);
            survey.refine(others.filter(|object| asked.contains(&(object.id(), object.api_version()))).collect());
        }
        Ok(survey)
    }
}
