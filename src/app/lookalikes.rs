//! What the caller may have meant by an app that does not exist.

use itertools::Itertools;

use super::App;
use crate::object::is_similar;
use crate::store::Basis;

const NAMED: usize = 5;

impl App {
    /// A sentence for each app or Helm release of this name elsewhere, or of a similar name here. Nearest first.
    pub async fn lookalikes(&self) -> Vec<String> {
        let (cluster, home) = (&self.0.cluster, self.namespace());
        let wanted = match &self.0.basis {
            Basis::Named => self.name(),
            Basis::Release(name) => name,
            Basis::Label(_) | Basis::Files(_) => return Vec::new(),
        };
        let widest = cluster.keeps_to_named_namespaces().then_some(home);
        let apps = async {
            match Self::list(cluster, widest).await {
                Err(_) => Self::list(cluster, Some(home)).await,
                found => found,
            }
        };
        let releases = async {
            match Self::list_releases(cluster, widest).await {
                Err(_) => Self::list_releases(cluster, Some(home)).await,
                found => found,
            }
        };
        let (apps, releases) = tokio::join!(apps, releases);
        let apps = apps.iter().flatten().map(|app| (&app.name, app.record.namespace(), false));
        let releases = releases.iter().flatten().map(|release| (&release.name, release.record.namespace(), true));
        let near = apps
            .chain(releases)
            .filter(|(name, namespace, _)| *name == wanted || (*namespace == home && is_similar(name, wanted)));
        let describe = |(name, namespace, is_release): (&String, &str, bool)| match is_release {
            true => format!("did you mean 'helm:{name}', the Helm release in namespace {namespace}?"),
            false => format!("did you mean the app '{name}' in namespace {namespace}?"),
        };
        let nearest =
            near.sorted_by_key(|(name, namespace, _)| (strsim::damerau_levenshtein(name, wanted), *namespace != home));
        nearest.take(NAMED).map(describe).collect()
    }
}
