//! Everything that talks to the API server: discovery, lists, watches, writes and retries.

mod authorities;
mod connections;
mod credentials;
mod discovery;
mod guesses;
mod kubeconfig;
mod lease;
mod list;
mod plain;
mod pool;
mod queries;
mod reasons;
mod request;
mod retry;
mod tls;
mod traffic;
mod transport;
mod watch;
mod write;

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::time::Duration;

pub(crate) use guesses::{Guesses, halves};
pub use kubeconfig::KubeconfigSource;
pub(crate) use lease::Lease;
pub(crate) use list::{Detail, Query, Search};
pub(crate) use plain::Edit;
pub(crate) use pool::Pool;
pub(crate) use queries::LogPart;
pub(crate) use request::Reply;
pub use request::RequestTrace;
pub(crate) use retry::Retry;
pub(crate) use watch::{ObjectState, Watches};
pub(crate) use write::{DeleteResponse, Guard, Mode};

use crate::error::ConnectError;

/// Beyond this many namespaces, one list across all of them is cheaper than one for each.
pub(crate) const FEW_NAMESPACES: usize = 3;

/// A function that is told about every request.
pub type Tracer = Arc<dyn Fn(&RequestTrace<'_>) + Send + Sync>;

/// How to reach a cluster. The default finds it as kubectl does.
#[derive(Clone)]
#[non_exhaustive]
pub struct ConnectOptions {
    /// Where the kubeconfig is.
    pub kubeconfig: KubeconfigSource,
    /// A context other than the current one.
    pub context: Option<String>,
    /// Act as this user.
    pub impersonate: Option<String>,
    /// Act as a member of these groups.
    pub impersonate_groups: Vec<String>,
    /// The longest that one request may take.
    pub request_timeout: Duration,
    /// The most requests to send in a second, and how many may go at once before that applies.
    pub rate_limit: Option<(f64, u32)>,
    /// Never list across all namespaces.
    pub named_namespaces_only: bool,
    /// Pass on all that the server says about the write of a Secret, although it may quote the Secret's values.
    pub reveal_secrets: bool,
    /// Is told about every request.
    pub tracer: Option<Tracer>,
}

impl Default for ConnectOptions {
    fn default() -> Self {
        Self {
            kubeconfig: KubeconfigSource::Default,
            context: None,
            impersonate: None,
            impersonate_groups: Vec::new(),
            request_timeout: Duration::from_secs(60),
            rate_limit: None,
            named_namespaces_only: false,
            reveal_secrets: false,
            tracer: None,
        }
    }
}

/// A connection to an API server. Clones share it.
#[derive(Clone)]
pub struct Cluster(Arc<Shared>, Option<Arc<Pool>>, Option<Arc<Guesses>>);

struct Shared {
    server: String,
    context: Option<String>,
    default_namespace: String,
    transport: transport::Transport,
    traffic: traffic::Traffic,
    /// The server's clock at its last reply, in Unix seconds.
    server_time: AtomicI64,
    options: ConnectOptions,
}

impl Cluster {
    /// Loads the kubeconfig and credentials. The connection itself opens in the background.
    ///
    /// # Errors
    /// If the kubeconfig is missing or broken, or its credentials cannot be obtained.
    pub async fn connect(options: ConnectOptions) -> Result<Self, ConnectError> {
        let destination = kubeconfig::load(&options)?;
        let server = destination.config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let default_namespace = destination.config.default_namespace.clone();
        let context = destination.context.clone();
        let transport = transport::Transport::new(destination, options.request_timeout).await?;
        Ok(Self(
            Arc::new(Shared {
                server,
                context,
                default_namespace,
                transport,
                traffic: traffic::Traffic::default(),
                server_time: AtomicI64::default(),
                options,
            }),
            None,
            None,
        ))
    }

    /// The API server's URL.
    pub fn server(&self) -> &str {
        &self.0.server
    }

    /// The name of the kubeconfig context. A Pod's service account has none.
    pub fn context(&self) -> Option<&str> {
        self.0.context.as_deref()
    }

    /// The same connection, whose searches share their requests with all who have this pool.
    pub(crate) fn pooled(&self, pool: &Arc<Pool>) -> Self {
        Self(Arc::clone(&self.0), Some(Arc::clone(pool)), None)
    }

    pub(crate) fn keeps_to_named_namespaces(&self) -> bool {
        self.0.options.named_namespaces_only
    }

    /// The namespace of the kubeconfig context.
    pub fn default_namespace(&self) -> &str {
        &self.0.default_namespace
    }
}
