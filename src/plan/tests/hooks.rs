//! Which hooks run, and in which order.

use super::*;

fn hook(kind: &str, name: &str, events: &str) -> Object {
    object(kind, name).annotated("helm.sh/hook", events)
}

fn runs(plan: Result<Plan, Error>) -> String {
    let plan = plan.unwrap();
    plan.hook_runs()
        .iter()
        .map(|(change, hook)| format!("{} {}", hook.event.as_str(), change.object.short()))
        .join(", ")
}

fn installing() -> World {
    World { hooks: HookMarks { installing: true, ..HookMarks::default() }, ..World::default() }
}

#[test]
fn the_order_is_by_weight_then_name_then_kind() {
    let weighted = |kind, name, weight| hook(kind, name, "pre-install").annotated("helm.sh/hook-weight", weight);
    let input = [
        hook("Pod", "last", "post-install"),
        weighted("Pod", "a", "10"),
        weighted("Pod", "b", "not a number"),
        weighted("ServiceAccount", "b", "0"),
        weighted("Pod", "c", "-1"),
    ];
    let expected =
        "pre-install Pod/c, pre-install ServiceAccount/b, pre-install Pod/b, pre-install Pod/a, post-install Pod/last";
    assert_eq!(runs(installing().deploy(&input, |_| {})), expected);
}

#[test]
fn only_the_hooks_of_the_occasion_are_deployed() {
    let with = |events| [config_map("a"), hook("Pod", "h", events)];
    let changed =
        |events| World::with_members(&[config_map("b")]).deploy(&with(events), |options| options.prune = None);
    let (plain, hooked) = ("create ConfigMap/a", "create ConfigMap/a, create Pod/h");
    check([
        ("an install", installing().deploy(&with("pre-install"), |_| {}), hooked),
        ("Argo CD's word", installing().deploy(&with("PreSync"), |_| {}), hooked),
        ("an upgrade hook", installing().deploy(&with("pre-upgrade"), |_| {}), plain),
        ("a delete hook", installing().deploy(&with("pre-delete"), |_| {}), plain),
        ("a test", installing().deploy(&with("test-success"), |_| {}), plain),
        ("one unknown value", installing().deploy(&with("pre-install,crd-install"), |_| {}), plain),
        ("turned off", installing().deploy(&with("pre-install"), |options| options.changes.hooks = false), plain),
        ("an upgrade", changed("post-upgrade"), hooked),
        ("an install hook", changed("post-install"), plain),
        ("a rollback hook", changed("pre-rollback"), plain),
    ]);
}

#[test]
fn an_upgrade_hook_needs_a_change() {
    let input = |value: &str, own: &str| {
        [config_map("a").labelled("v", value), hook("Pod", "h", "pre-upgrade").labelled("v", own)]
    };
    let first = installing().deploy(&input("1", "1"), |_| {}).unwrap();
    let world = World { hooks: first.hooks.after.clone(), ..World::with_members(&input("1", "1")[..1]) };

    assert_eq!(runs(world.deploy(&input("1", "1"), |_| {})), "");
    assert_eq!(runs(world.deploy(&input("2", "1"), |_| {})), "pre-upgrade Pod/h");
    let own_change = world.deploy(&input("1", "2"), |_| {}).unwrap();
    assert_eq!(own_change.hook_runs().len(), 1);
    let failed = World { hooks: own_change.hooks.during.clone(), ..world };
    assert_eq!(runs(failed.deploy(&input("1", "1"), |_| {})), "pre-upgrade Pod/h");
}
