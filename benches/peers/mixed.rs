//! Generates the objects of a large app from a seed.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use fastrand::Rng;
use serde_json::{Map, Value, json};

/// Two in five are ConfigMaps; the rest are Secrets, Services, Deployments and RBAC.
pub fn generate(count: u32, seed: u64) -> Vec<Value> {
    let mut rng = Rng::with_seed(seed);
    (0..count)
        .map(|index| {
            let name = format!("{}-{index}", word(&mut rng, 8));
            let mut object = match rng.u8(0..20) {
                0..8 => config_map(&mut rng),
                8..11 => secret(&mut rng),
                11..13 => service(&mut rng, &name),
                13..15 => deployment(&mut rng, &name),
                15..17 => json!({"apiVersion": "v1", "kind": "ServiceAccount"}),
                17..19 => role(&name),
                _ => network_policy(&name),
            };
            object["metadata"] = json!({"name": name, "labels": {"component": name}});
            object
        })
        .collect()
}

fn word(rng: &mut Rng, length: usize) -> String {
    (0..length).map(|_| rng.lowercase()).collect()
}

fn entries(rng: &mut Rng, encode: fn(String) -> String) -> Map<String, Value> {
    (0..rng.u8(1..6))
        .map(|index| {
            let length = rng.usize(10..300);
            (format!("key-{index}"), encode(word(rng, length)).into())
        })
        .collect()
}

fn config_map(rng: &mut Rng) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "data": entries(rng, |text| text)})
}

fn secret(rng: &mut Rng) -> Value {
    let data = entries(rng, |text| BASE64_STANDARD.encode(text));
    json!({"apiVersion": "v1", "kind": "Secret", "data": data})
}

fn service(rng: &mut Rng, name: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "spec": {
            "selector": {"component": name},
            "ports": [{"name": "http", "port": 80, "targetPort": rng.u16(1024..9000)}],
        },
    })
}

fn deployment(rng: &mut Rng, name: &str) -> Value {
    let container = json!({
        "name": "main",
        "image": format!("example.test/{name}:1"),
        "env": [{"name": "MODE", "value": word(rng, 12)}],
        "ports": [{"containerPort": rng.u16(1024..9000)}],
        "resources": {"requests": {"cpu": format!("{}m", rng.u16(10..999)), "memory": "64Mi"}},
    });
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "spec": {
            "replicas": 1,
            "selector": {"matchLabels": {"component": name}},
            "template": {
                "metadata": {"labels": {"component": name}},
                "spec": {"containers": [container]},
            },
        },
    })
}

fn role(name: &str) -> Value {
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "Role",
        "rules": [{"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [name], "verbs": ["get"]}],
    })
}

fn network_policy(name: &str) -> Value {
    json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "spec": {"podSelector": {"matchLabels": {"component": name}}, "policyTypes": ["Ingress"]},
    })
}
