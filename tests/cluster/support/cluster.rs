//! A control plane with a pod player: one that all tests share, and private ones for tests that disturb everyone.

use std::env;
use std::sync::{Arc, Condvar, LazyLock, Mutex};

use super::client::{Client, eventually};
use super::control_plane::{ControlPlane, Options};
use super::pod_player::PodPlayer;

/// More than this would starve each other on a small machine.
const MAX_PRIVATE: usize = 2;

pub struct Cluster {
    pub client: Client,
    /// `None` beside a real node.
    pub pod_player: Option<PodPlayer>,
    pub plane: ControlPlane,
    _slot: Option<Slot>,
}

impl Cluster {
    pub fn shared() -> Arc<Self> {
        // A failure is kept, so that every test reports its cause.
        static SHARED: LazyLock<Result<Arc<Cluster>, String>> = LazyLock::new(|| Cluster::start(None));
        SHARED.clone().unwrap_or_else(|cause| panic!("{cause}"))
    }

    pub fn private() -> Arc<Self> {
        Self::start(Some(Slot::take())).unwrap_or_else(|cause| panic!("{cause}"))
    }

    pub fn with_node() -> Arc<Self> {
        static SHARED: LazyLock<Result<Arc<Cluster>, String>> = LazyLock::new(|| {
            let node = env::var_os("APPCTL_NODE").ok_or("this test runs only inside tests/with-node")?;
            let mut plane = ControlPlane::start(Options { audit: true }).map_err(|error| error.to_string())?;
            plane.start_node(node.as_ref()).map_err(|error| error.to_string())?;
            let client = Client::new(&plane);
            eventually("the node takes Pods", || client.get("Node", "node")["spec"]["taints"].is_null());
            Ok(Arc::new(Cluster { client, pod_player: None, plane, _slot: None }))
        });
        SHARED.clone().unwrap_or_else(|cause| panic!("{cause}"))
    }

    fn start(slot: Option<Slot>) -> Result<Arc<Self>, String> {
        let plane = ControlPlane::start(Options { audit: true }).map_err(|error| error.to_string())?;
        Ok(Arc::new(Self {
            client: Client::new(&plane),
            pod_player: Some(PodPlayer::start(&plane)),
            plane,
            _slot: slot,
        }))
    }
}

static SLOTS_TAKEN: Mutex<usize> = Mutex::new(0);
static SLOT_FREED: Condvar = Condvar::new();

/// The right to run a private control plane.
struct Slot;

impl Slot {
    fn take() -> Self {
        let taken = SLOTS_TAKEN.lock().expect("no thread panics with this lock");
        *SLOT_FREED.wait_while(taken, |taken| *taken == MAX_PRIVATE).expect("no thread panics with this lock") += 1;
        Self
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        *SLOTS_TAKEN.lock().expect("no thread panics with this lock") -= 1;
        SLOT_FREED.notify_one();
    }
}
