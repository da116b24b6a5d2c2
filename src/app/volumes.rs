//! What becomes of the volumes behind doomed claims.

use futures::future::{OptionFuture, join_all};

use crate::app::App;
use crate::object::json::text;
use crate::object::{Catalog, ObjectId, kinds};
use crate::plan::{Change, Volume};

impl App {
    /// Notes on each claim that goes which volume is behind it, and what becomes of that.
    pub(super) async fn describe_volumes(&self, catalog: &Catalog, changes: &mut [Change]) {
        let describe = async |change: &mut Change| {
            let name = change.doomed().and_then(|claim| claim.spec()["volumeName"].as_str()).map(str::to_owned);
            let lookup: OptionFuture<_> =
                (catalog.preferred(&kinds::PV.into()).zip(name.as_deref()))
                    .map(|(volumes, name)| async move {
                        self.cluster.get(volumes, &ObjectId::new(kinds::PV, "", name)).await
                    })
                    .into();
            let reclaim_policy = lookup
                .await
                .and_then(Result::ok)
                .flatten()
                .map(|volume| text(&volume.spec()["persistentVolumeReclaimPolicy"]).to_owned());
            change.volume = Some(Volume { name, reclaim_policy });
        };
        join_all(
            changes
                .iter_mut()
                .filter(|change| change.doomed().is_some_and(|object| object.is(kinds::PVC)))
                .map(describe),
        )
        .await;
    }
}
