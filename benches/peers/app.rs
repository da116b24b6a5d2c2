//! The apps that are deployed, each in two versions that differ in one object.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use clap::ValueEnum;
use itertools::Itertools;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::mixed;
use crate::options::Options;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum AppChoice {
    /// online-boutique
    Small,
    /// Argo CD, with 2 MB of CRDs
    ArgoCd,
    /// Generated objects of seven kinds
    Mixed,
    /// 28 of them
    Few,
}

#[derive(Clone, Copy, Debug)]
pub enum Version {
    First,
    Changed,
}

pub struct App {
    pub name: String,
    /// Every object of the first version.
    pub objects: Vec<Value>,
    charts: TempDir,
}

const MANIFEST: &str = "manifest.yaml";

impl App {
    pub fn load(choice: AppChoice, options: &Options) -> Self {
        match choice {
            AppChoice::Small => Self::real("online-boutique", "kubernetes-manifests.yaml", options),
            AppChoice::ArgoCd => Self::real("argo-cd", "install.yaml", options),
            AppChoice::Mixed => Self::mixed(options.objects, options.seed),
            AppChoice::Few => Self::mixed(28, options.seed),
        }
    }

    pub fn mixed(count: u32, seed: u64) -> Self {
        let objects = mixed::generate(count - 1, seed);
        let text = objects.iter().map(to_yaml).join("---\n");
        Self::new("mixed", &text, objects)
    }

    /// The same app with one more object.
    pub fn with(&self, extra: Value) -> Self {
        let others = self.objects.iter().filter(|object| **object != marker(Version::First));
        let objects = others.cloned().chain([extra]).collect_vec();
        Self::new(&self.name, &objects.iter().map(to_yaml).join("---\n"), objects)
    }

    /// Objects that all differ between the two versions.
    pub fn changing(name: &str, objects: impl Fn(Version) -> Vec<Value>) -> Self {
        let text = |version| objects(version).iter().map(to_yaml).join("---\n");
        let app = Self::new(name, "", objects(Version::First));
        [Version::First, Version::Changed].into_iter().for_each(|version| app.write_chart(version, &text(version)));
        Self { name: name.to_owned(), ..app }
    }

    /// The words of a command, with paths for `FILE`, `CHART`, `CHANGED_FILE` and `CHANGED_CHART`.
    pub fn expand(&self, command: &str) -> Vec<OsString> {
        let expand = |word| match word {
            "FILE" => self.manifest(Version::First).into(),
            "CHART" => self.chart(Version::First).into(),
            "CHANGED_FILE" => self.manifest(Version::Changed).into(),
            "CHANGED_CHART" => self.chart(Version::Changed).into(),
            word => OsString::from(word),
        };
        command.split_whitespace().map(expand).collect()
    }

    fn real(name: &str, file: &str, options: &Options) -> Self {
        let folder = (options.manifests.as_ref())
            .unwrap_or_else(|| panic!("set APPCTL_MANIFESTS to a folder that holds {name}/{file}"));
        let path = folder.join(name).join(file);
        let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()));
        let objects = serde_saphyr::from_multiple(&text).expect("the app is valid YAML");
        Self::new(name, &text, objects)
    }

    fn new(name: &str, text: &str, mut objects: Vec<Value>) -> Self {
        objects.push(marker(Version::First));
        let app = Self {
            name: format!("{name} ({})", objects.len()),
            objects,
            charts: TempDir::new().expect("a temporary folder"),
        };
        for version in [Version::First, Version::Changed] {
            app.write_chart(version, &format!("{text}\n---\n{}", to_yaml(&marker(version))));
        }
        app
    }

    /// The chart includes the manifest as a file, so that `{{` in it is not read as a template.
    fn write_chart(&self, version: Version, manifest: &str) {
        let chart = self.chart(version);
        fs::create_dir_all(chart.join("templates")).expect("a chart folder");
        for (file, text) in [
            ("Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}"),
            ("templates/all.yaml", &format!("{{{{ .Files.Get {MANIFEST:?} }}}}")),
            (MANIFEST, manifest),
        ] {
            fs::write(chart.join(file), text).expect("a chart file");
        }
    }

    fn chart(&self, version: Version) -> PathBuf {
        self.charts.path().join(format!("{version:?}"))
    }

    pub fn manifest(&self, version: Version) -> PathBuf {
        self.chart(version).join(MANIFEST)
    }
}

/// The ConfigMap that is added to every app, to be the one object that changes.
fn marker(version: Version) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "marker"},
        "data": {"version": format!("{version:?}")},
    })
}

fn to_yaml(object: &Value) -> String {
    serde_saphyr::to_string(object).expect("JSON can be written as YAML")
}
