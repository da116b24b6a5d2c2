//! Lets the searches of many apps share their requests.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use crate::object::{ApiError, Catalog, Object};

/// A reply, and when it was asked for.
type Slot<T> = tokio::sync::Mutex<Option<(Instant, Result<Arc<T>, ApiError>)>>;

#[derive(Default)]
pub(crate) struct Pool {
    /// One list across all namespaces serves each of them.
    pub(super) is_wide: bool,
    /// Until this is set, any reply will do. Afterwards, only one that was asked for after the caller came.
    wants_fresh: Mutex<bool>,
    catalog: Slot<Catalog>,
    lists: Mutex<HashMap<String, Arc<Slot<Vec<Object>>>>>,
}

impl Pool {
    pub fn for_namespaces(count: usize) -> Arc<Self> {
        Arc::new(Self { is_wide: count > super::FEW_NAMESPACES, ..Self::default() })
    }

    /// Planning is over, and what follows has to see the cluster as it is.
    pub fn want_fresh(&self) {
        *self.wants_fresh.lock() = true;
        self.lists.lock().clear();
    }

    pub(super) async fn catalog(
        &self,
        fetch: impl Future<Output = Result<Catalog, ApiError>>,
    ) -> Result<Arc<Catalog>, ApiError> {
        self.share(&self.catalog, fetch).await
    }

    pub(super) async fn list(
        &self,
        key: String,
        fetch: impl Future<Output = Result<Vec<Object>, ApiError>>,
    ) -> Result<Arc<Vec<Object>>, ApiError> {
        let slot = Arc::clone(self.lists.lock().entry(key).or_default());
        self.share(&slot, fetch).await
    }

    async fn share<T>(
        &self,
        slot: &Slot<T>,
        fetch: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<Arc<T>, ApiError> {
        let earliest = self.wants_fresh.lock().then(Instant::now);
        let mut slot = slot.lock().await;
        if let Some((_, reply)) = slot.as_ref().filter(|(asked, _)| Some(*asked) >= earliest) {
            return reply.clone();
        }
        slot.insert((Instant::now(), Box::pin(fetch).await.map(Arc::new))).1.clone()
    }
}
