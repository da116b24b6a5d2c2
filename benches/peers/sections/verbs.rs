//! The other verbs, and unusual inputs, each beside the peer that people would use for it.

use std::fs;
use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::{Itertools, iproduct};
use serde_json::{Value, json};

use crate::app::{App, AppChoice, Version};
use crate::mixed;
use crate::report::{Sample, ratio, row, seconds, table};
use crate::rig::{Rig, Site};
use crate::slow_link::LOOPBACK;
use crate::tool::Operation::{self, Change, Deploy};
use crate::tool::Tool::{self, Appctl, Helm, Kubectl, TunedKapp};

const DIFF: &str = "diff --server-side -f CHANGED_FILE";

/// Who sets the app up and how, and then who is timed with which command.
type Side<'a> = (Tool, &'a [Operation], Tool, &'a str);

pub fn run(rig: &Rig) {
    table("Other verbs", "On loopback.", ["appctl", "Peer", "Of", "Times", "Speed-up", "Peak MB"]);
    let [small, argo_cd, large] =
        [AppChoice::Small, AppChoice::ArgoCd, AppChoice::Mixed].map(|choice| App::load(choice, &rig.options));
    let duels: [[Side<'_>; 2]; 3] = [
        [
            (Appctl, &[Deploy, Change], Appctl, "rollback -a app -y --wait=false"),
            (Helm, &[Deploy, Change], Helm, "rollback app"),
        ],
        [(Helm, &[Deploy], Appctl, "delete -a helm:app -y"), (Helm, &[Deploy], Helm, "uninstall app --wait")],
        [
            (Kubectl, &[Deploy], Appctl, "delete -f FILE -y"),
            (Kubectl, &[Deploy], Kubectl, "delete --wait=false -f FILE"),
        ],
    ];
    iproduct!(duels, [&small, &large]).for_each(|(sides, app)| duel(rig, app, sides));

    // A kubectl that waits does so at five objects a second, which rules the large app out.
    duel(
        rig,
        &small,
        [(Kubectl, &[Deploy], Appctl, "delete -f FILE -y"), (Kubectl, &[Deploy], Kubectl, "delete -f FILE")],
    );
    let adopt = "diff -a app --adopt -f CHANGED_FILE";
    duel(rig, &argo_cd, [(Kubectl, &[Deploy], Appctl, adopt), (Kubectl, &[Deploy], Kubectl, DIFF)]);
    for app in
        [App::changing("a Secret with 20,000 keys", many_keys), App::changing("twenty objects of 1 MB", large_objects)]
    {
        duel(
            rig,
            &app,
            [(Appctl, &[Deploy], Appctl, "diff -a app -f CHANGED_FILE"), (Kubectl, &[Deploy], Kubectl, DIFF)],
        );
    }
    delete_many(rig, 30);
    drift_of_many(rig, 300);
}

fn duel(rig: &Rig, app: &App, sides: [Side<'_>; 2]) {
    let measure = |(maker, operations, tool, command): Side<'_>| {
        let site = rig.site();
        operations.iter().for_each(|&operation| _ = site.perform(maker, operation, app, LOOPBACK));
        let sample = site.run(tool, command, app, LOOPBACK);
        site.remove(maker, app);
        sample
    };
    let [ours, peer] = sides.map(|(_, _, tool, command)| (tool, command));
    report(rig, [ours.1, &format!("{} {}", peer.0.name().to_lowercase(), peer.1)], &app.name, || sides.map(measure));
}

fn report(rig: &Rig, commands: [&str; 2], subject: &str, turn: impl Fn() -> [Sample; 2]) {
    let turns = (0..rig.options.runs).map(|_| turn()).collect_vec();
    let [ours, peer] = [0, 1].map(|side| Sample::median(&turns.iter().map(|turn| turn[side]).collect_vec()));
    let [own_command, peer_command] = commands.map(|command| format!("`{}`", command.replace("CHANGED_", "")));
    let times = format!("{} / {}", seconds(ours.time), seconds(peer.time));
    let memory = format!("{} / {}", ours.megabytes(), peer.megabytes());
    row([own_command, peer_command, subject.to_owned(), times, ratio(peer.time, ours.time), memory]);
}

/// Deploys apps of ten generated objects, named `app-0` and so on. Returns a folder of their manifests.
fn deploy_many(rig: &Rig, site: &Site<'_>, tool: Tool, count: u64) -> tempfile::TempDir {
    let folder = tempfile::tempdir().expect("a temporary folder");
    for index in 0..count {
        let file = folder.path().join(format!("{index}.yaml"));
        let objects = mixed::generate(10, rig.options.seed * 1000 + index);
        fs::write(&file, objects.iter().join("\n---\n")).expect("the folder is writable");
        let mut command = Command::new(rig.program(tool));
        let flags = format!("deploy -a app-{index} -y --wait=false --labels env=preview {} -f", tool.tuning());
        let output = site.aim(&mut command, LOOPBACK).args(flags.split_whitespace()).arg(file).output();
        assert!(output.expect("the tool starts").status.success(), "{command:?} failed");
    }
    folder
}

const DELETE_ALL: [&str; 4] = ["delete", "--app-selector", "env=preview", "-y"];

fn delete_many(rig: &Rig, count: u64) {
    if !rig.options.tools.contains(&TunedKapp) {
        return;
    }
    let parallel =
        format!("seq 0 {} | xargs -P {count} -I N kapp delete -a app-N -y {}", count - 1, TunedKapp.tuning());
    report(rig, [&DELETE_ALL.join(" "), "xargs -P kapp delete"], &format!("{count} apps"), || {
        [Appctl, TunedKapp].map(|tool| {
            let site = rig.site();
            deploy_many(rig, &site, tool, count);
            match tool {
                Appctl => site.measure(tool, LOOPBACK, &DELETE_ALL),
                _ => site.measure_program(Path::new("sh"), LOOPBACK, &["-c", &parallel], 0),
            }
        })
    });
}

fn drift_of_many(rig: &Rig, count: u64) {
    let site = rig.site();
    let folder = deploy_many(rig, &site, Appctl, count);
    let diff =
        ["diff", "--server-side", "--force-conflicts", "-f", &folder.path().to_string_lossy()].map(str::to_owned);
    report(rig, ["drift -A", "kubectl diff --server-side -f FOLDER"], &format!("{count} apps"), || {
        [site.measure(Appctl, LOOPBACK, &["drift", "-A"]), site.measure(Kubectl, LOOPBACK, &diff)]
    });
    site.measure(Appctl, LOOPBACK, &DELETE_ALL);
}

/// One value in a hundred changes.
fn value(index: usize, version: Version) -> String {
    format!("{index}-{:?}", if index.is_multiple_of(100) { version } else { Version::First })
}

fn many_keys(version: Version) -> Vec<Value> {
    let data: Value =
        (0..20_000).map(|index| (format!("key-{index}"), BASE64_STANDARD.encode(value(index, version)))).collect();
    vec![json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "many"}, "data": data})]
}

fn large_objects(version: Version) -> Vec<Value> {
    let text = (0..20_000).map(|index| format!("{:.<49}\n", value(index, version))).join("");
    let object = |index| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("large-{index}")}, "data": {"text": text}});
    (0..20).map(object).collect()
}
