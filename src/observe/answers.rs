//! Answers the planner's questions.

use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::Observer;
use super::named::releases_naming;
use crate::cluster::{Detail, Edit, Mode, Query, Reply};
use crate::error::Error;
use crate::object::{ApiError, Object, Reason, Resource};
use crate::plan::{Answer, AppInfo, KnownApp, Planner, Preview, Question, Snapshot, Unplanned};
use crate::rules::Location;
use crate::store::{Record, all_records};

/// How often an object that changes between its listing and its dry run is read again.
const REREADS: usize = 2;
/// How many fields are left out one at a time, before all are at once.
const SUSPECTS_TRIED: usize = 8;
/// More than the client sends at once, so that its queue never runs dry.
const CONCURRENCY: usize = 128;

impl Observer {
    /// Calls `decide` until it has no more questions. `extra` are asked along with its first ones, if it has any.
    pub async fn serve<'a, T>(
        &self,
        planner: &mut Planner<'a>,
        mut extra: Vec<Question>,
        decide: fn(&mut Planner<'a>) -> Result<T, Unplanned>,
    ) -> Result<T, Error> {
        loop {
            match decide(planner) {
                Ok(decision) => return Ok(decision),
                Err(Unplanned::Asks(questions)) => {
                    self.answer([questions, std::mem::take(&mut extra)].concat(), &mut planner.snapshot).await?
                }
                Err(Unplanned::Rejected(error)) => return Err(error),
            }
        }
    }

    /// The server's objection to a dry run is an answer. A cluster that cannot be used is an error.
    async fn answer(&self, questions: Vec<Question>, snapshot: &mut Snapshot) -> Result<(), Error> {
        let answer = async |question: Question| {
            let answer = Box::pin(self.answer_one(&question, snapshot)).await?;
            Ok::<_, Error>((question, answer))
        };
        let answers = futures::stream::iter(questions.into_iter().map(answer).collect_vec());
        let answers: Vec<_> = answers.buffer_unordered(CONCURRENCY).try_collect().await?;
        snapshot.answers.extend(answers);
        Ok(())
    }

    async fn answer_one(&self, question: &Question, snapshot: &Snapshot) -> Result<Answer, Error> {
        let cluster = &self.store.cluster;
        let checking = |object: &Object| Error::while_doing(format!("Checking {object}"));
        let dry_run = |object: &Object, written: Result<Reply, ApiError>| match written {
            Err(error) if error.is_connection_error() => Err(checking(object)(error)),
            written => Ok(Answer::DryRun(written.map(|written| written.warnings))),
        };
        Ok(match question {
            Question::Create(resource, object) => {
                dry_run(object, cluster.create(resource, object, &snapshot.app.rules, Mode::DryRun).await)?
            }
            Question::Admit(resource, object) => Answer::Object(
                async {
                    cluster.create(resource, object, &snapshot.app.rules, Mode::DryRun).await?.object().await.map(Some)
                }
                .await,
            ),
            Question::Validate(resource, object) => {
                dry_run(object, cluster.post(resource, object, Mode::DryRun).await)?
            }
            Question::Update(resource, desired, live) => {
                Answer::Preview(self.preview(resource, desired, live, &snapshot.app).await.map_err(checking(desired))?)
            }
            Question::Get(resource, id) => Answer::Object(cluster.get(resource, id).await),
            Question::List(resource, namespace) => {
                let query = Query::new(resource, namespace, Detail::Full);
                Answer::Objects(cluster.list(&query).await.ok().map(|listing| listing.objects))
            }
            Question::Surroundings(reach) => {
                let survey = self.surroundings(&snapshot.app.membership, reach.clone()).await;
                let mut survey = survey.map_err(Error::while_doing("Looking for collateral"))?;
                survey.refine(snapshot.live.values().cloned().collect());
                Answer::Survey(survey)
            }
            Question::IsRelease(namespace, name) => Answer::YesOrNo(self.is_release(namespace, name).await),
            Question::ReleaseOfHook(id) => Answer::Release(
                releases_naming(&self.store, &self.catalog, std::slice::from_ref(id), None).await.remove(id),
            ),
            Question::Apps => Answer::Apps(self.known_apps().await),
            Question::Caller => Answer::Caller(cluster.caller().await),
            Question::HasDeadBackend(configuration) => {
                Answer::YesOrNo(self.dead_backend(configuration).await.is_some())
            }
            Question::IsAllowed(verb, resource, id) => Answer::YesOrNo(
                cluster.is_allowed(verb, resource, id).await.map_err(Error::while_doing("Checking permissions"))?,
            ),
        })
    }

    /// Tries for a dry run against the very state of the object that is known.
    async fn preview(
        &self,
        resource: &Resource,
        desired: &Object,
        listed: &Object,
        app: &AppInfo,
    ) -> Result<Preview, ApiError> {
        let (cluster, mut before, mut rereads) = (&self.store.cluster, listed.clone(), 0..REREADS);
        loop {
            let (reply, dropped) =
                self.dry_run(Edit { resource, desired, live: &before, rules: &app.rules, dropped: &[] }).await;
            let (warnings, after) = match reply {
                Ok(reply) => (reply.warnings.clone(), reply.object().await),
                Err(error) if error.is_connection_error() => return Err(error),
                Err(error) => (Vec::new(), Err(error)),
            };
            let is_later = |after: &Object| after.resource_version() != before.resource_version();
            let has_moved = after.as_ref().map_or_else(ApiError::is_stale, is_later);
            let fresh =
                if has_moved && rereads.next().is_some() { cluster.reread(resource, listed).await? } else { None };
            match fresh.filter(|fresh| app.membership.is_member(fresh) == app.membership.is_member(listed)) {
                Some(fresh) => before = fresh,
                None => return Ok(Preview { before, after, warnings, dropped }),
            }
        }
    }

    /// If the server objects to fields, looks for the fewest that the manifest does not declare and whose removal helps.
    async fn dry_run(&self, edit: Edit<'_>) -> (Result<Reply, ApiError>, Vec<Location>) {
        let cluster = &self.store.cluster;
        let reply = cluster.dry_run_update(edit).await;
        if let Some(error) = reply.as_ref().err().filter(|error| !error.has(Reason::Immutable)) {
            let suspects = edit.ownership().suspects(error.invalid_fields());
            let singles = suspects.iter().take(SUSPECTS_TRIED).map(|one| vec![one.clone()]);
            for dropped in singles.chain([suspects.clone()]).filter(|places| !places.is_empty()).unique().collect_vec()
            {
                if let Ok(reply) = cluster.dry_run_update(Edit { dropped: &dropped, ..edit }).await {
                    return (Ok(reply), dropped);
                }
            }
        }
        (reply, Vec::new())
    }

    /// They serve only to put a name to a label, so a caller who sees fewer loses little.
    async fn known_apps(&self) -> Vec<KnownApp> {
        let stored = match all_records(&self.store.cluster, "").await {
            Ok(everywhere) => everywhere,
            Err(_) => all_records(&self.store.cluster, &self.store.namespace).await.unwrap_or_default(),
        };
        let known = |record: Record| KnownApp {
            name: record.app_name().to_owned(),
            namespace: record.id.namespace,
            label: (record.spec.label_key, record.spec.label_value),
        };
        stored.into_iter().flat_map(Record::parse).map(known).collect()
    }
}
