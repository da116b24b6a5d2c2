//! Deploys, rolls back and deletes a sample app on a throwaway control plane: `cargo run --example demo`.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/cluster/support/control_plane/mod.rs"]
mod control_plane;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/cluster/support/pod_player.rs"]
mod pod_player;

use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::{env, io};

use console::style;
use control_plane::{ControlPlane, Options};
use pod_player::PodPlayer;
use serde_json::Value;

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

/// Each step's purpose, the arguments of `appctl` for it, and its exit code.
const STEPS: [(&str, &str, i32); 7] = [
    ("Deploy the app, and wait until it is ready", "deploy -a shop -f test-fixtures/demo/v1.yaml -y", 0),
    ("Deploy the next version, with its diffs", "deploy -a shop -f test-fixtures/demo/v2.yaml -c -y", 0),
    ("Go back, old password and all, without the files", "rollback -a shop -y", 0),
    ("See who did what", "history -a shop", 0),
    (
        "Another team puts its data in the shop's Namespace",
        "deploy -a billing -f test-fixtures/demo/billing.yaml -y",
        0,
    ),
    ("Deleting the shop would destroy that data, so it is refused", "delete -a shop -y", 1),
    ("Delete only what is the shop's", "delete -a shop -y --collateral=keep", 0),
];

fn main() -> ExitCode {
    match demo() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("demo: {error}");
            ExitCode::FAILURE
        }
    }
}

fn demo() -> io::Result<()> {
    let appctl = build_appctl()?;
    comment("Start a throwaway control plane on loopback");
    let plane = ControlPlane::start(Options::default())?;
    let _pod_player = PodPlayer::start(&plane);

    for (purpose, args, code) in STEPS {
        comment(purpose);
        println!("{}", style(format!("$ appctl {args}")).bold());
        let status = Command::new(&appctl)
            .args(args.split(' '))
            .current_dir(PROJECT)
            // Several variables could point appctl at the user's own cluster, so only those of the terminal pass.
            .env_clear()
            .envs(env::vars_os().filter(|(name, _)| name == "TERM" || name == "NO_COLOR"))
            .env("KUBECONFIG", plane.admin_kubeconfig())
            .status()?;
        if status.code() != Some(code) {
            return Err(io::Error::other(format!("appctl {args} ended with {status}")));
        }
    }
    comment("Stop the control plane");
    Ok(())
}

fn comment(text: &str) {
    println!("\n{}", style(format!("# {text}")).cyan());
}

/// Builds the binary, which `cargo run --example` does not, and returns its path.
fn build_appctl() -> io::Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    // With the example as a target too, dependencies keep the features that they were just built with.
    cargo.args(["build", "--bin", "appctl", "--example", "demo", "--message-format", "json-render-diagnostics"]);
    if !cfg!(debug_assertions) {
        cargo.arg("--release");
    }
    // Some build scripts watch the variables that `cargo run` sets, and would run again.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    let messages = cargo.current_dir(PROJECT).stderr(Stdio::inherit()).output()?.stdout;
    serde_json::Deserializer::from_slice(&messages)
        .into_iter::<Value>()
        .map_while(Result::ok)
        .filter(|message| message["target"]["name"] == "appctl")
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .ok_or_else(|| io::Error::other("cargo could not build appctl"))
}
