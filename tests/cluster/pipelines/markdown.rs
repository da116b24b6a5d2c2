//! `-o markdown` prints a plan for a pull request.

use pulldown_cmark::{Event, Options, Parser, Tag};

use crate::support::client::text;
use crate::support::deploy_manifests::{rbac, setting};
use crate::support::manifests::{Manifest, claim, config_map, workload};
use crate::support::{Outcome, Sandbox};

#[derive(Default)]
struct Rendered {
    /// What a reader sees as plain text or code.
    text: String,
    html: String,
    links: usize,
}

fn render(markdown: &str) -> Rendered {
    let mut rendered = Rendered::default();
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
        match event {
            Event::Text(text) | Event::Code(text) => rendered.text.push_str(&text),
            Event::Html(html) | Event::InlineHtml(html) => rendered.html.push_str(&html),
            Event::Start(Tag::Link { .. } | Tag::Image { .. }) => rendered.links += 1,
            _ => {}
        }
    }
    rendered
}

#[test]
fn a_plan_shows_its_changes_diffs_and_digest() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", setting("settings", "old") + config_map("leftover"));
    let plan = sandbox.diff(setting("settings", "new"), "-o json").json();

    let markdown = sandbox.diff(setting("settings", "new"), "-o markdown");

    markdown
        .stdout_has("```diff")
        .stdout_has("key: new")
        .stdout_has(text(&plan["digest"]))
        .has_line_with(&["leftover", "delete"]);
    sandbox.appctl("delete -a shop --diff-run -o markdown").succeeds().has_line_with(&["settings", "delete"]);
}

#[test]
fn text_from_manifests_stays_text() {
    const NAME: &str = "a|b`c<marquee>[d](target)*e*";
    const MARKUP: &str = "</details><marquee>![picture](target)";
    let sandbox = Sandbox::new();
    let value = format!("```\n{MARKUP}\n``````\n~~~\n\n{MARKUP}\n");

    let preview = sandbox.diff(setting("settings", &value) + rbac("Role", NAME), "-o markdown");

    let rendered = render(&preview.stdout);
    assert!(rendered.text.contains(NAME), "{preview}");
    assert_eq!(rendered.text.matches(MARKUP).count(), 2, "{preview}");
    assert!(!rendered.html.contains("<marquee") && rendered.links == 0, "{preview}");
}

#[test]
fn it_opens_with_the_outcome_and_has_the_dangers_before_folded_diffs() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", setting("a", "1") + claim("data") + config_map("kept").orphaned());

    let preview = sandbox.diff(setting("a", "2"), "-o markdown --delete-volumes");
    let head = format!("### Plan, not applied: `shop` in namespace `{}`, context `local`\n\n", sandbox.namespace);
    assert!(
        preview.stdout.starts_with(&(head + "1 to update, 1 to delete (1 volume), 1 to release.\n\nDigest: ")),
        "{preview}"
    );
    preview.prints_in_order("Volumes", "| Action").prints_in_order("| Action", "<details><summary>update");
    sandbox
        .appctl("diff -a shop -f shop.yaml -o markdown -c=false --delete-volumes")
        .succeeds()
        .never_mentions("```diff");
    sandbox.deploy_with(setting("a", "2"), "-o markdown --delete-volumes").succeeds().stdout_has("Applied: `shop`");
}

#[test]
fn a_failure_is_in_it() {
    let sandbox = Sandbox::new();
    let first_line = |outcome: Outcome| outcome.stdout.lines().next().unwrap_or_default().to_owned();
    let invalid = sandbox.deploy_with(config_map("No Name"), "-o markdown").fails().stdout_has("shop.yaml");
    assert!(first_line(invalid).contains("Failed: `shop`"));
    let late = sandbox.deploy_with(workload("Deployment", "web", "broken"), "-o markdown --wait-timeout 1s").fails();
    assert!(first_line(late.stdout_has("deployment/web")).contains("Timed out: `shop`"));
    sandbox.appctl("deploy -o markdown --no-such-flag").fails().stdout_has("Failed").stdout_has("--no-such-flag");
}

#[test]
fn a_large_plan_fits_a_comment_and_keeps_what_matters_most() {
    let sandbox = Sandbox::new();
    let large = |number| setting(&format!("large-{number}"), &"one more line\n".repeat(1000));
    sandbox.deploy("shop", (0..10).map(large).collect::<Manifest>() + setting("changed", "1") + claim("data"));
    let new = (0..1200)
        .map(|number| config_map(&format!("a-new-map-with-a-rather-long-name-{number}")))
        .collect::<Manifest>();

    let few = sandbox.diff(setting("changed", "2"), "-o markdown --delete-volumes").stdout_has("key: \"2\"");
    for preview in [few, sandbox.diff(new, "-o markdown --delete-volumes")] {
        assert!(
            preview.stdout.len() < 65_536
                && preview.stdout.matches("<details>").count() == preview.stdout.matches("</details>").count()
        );
        preview.stdout_has("Left out to fit").stdout_has("persistentvolumeclaim/data").stdout_has("`large-9` |");
    }
}

#[test]
fn the_recipe_in_the_manual_posts_a_plan_and_applies_only_that() {
    let sandbox = Sandbox::new();
    let manual = include_str!("../../../docs/pipelines.md").split("```sh\n").skip(1);
    let steps: Vec<&str> = manual.map(|rest| rest.split("```").next().unwrap()).collect();
    let folder = std::path::Path::new(env!("CARGO_BIN_EXE_appctl")).parent().unwrap();
    let run = |step: &str| {
        let script = format!("gh() {{ cp \"$5\" posted.md; }}\n{step}");
        sandbox
            .command("/bin/sh", "-ec")
            .arg(script)
            .env("PATH", format!("{}:/usr/bin:/bin", folder.display()))
            .env("PR", "1")
    };
    let posted = || std::fs::read_to_string(sandbox.path("posted.md")).unwrap();

    sandbox.write("config/app.yaml", "not: [yaml");
    run(steps[0]).fails();
    assert!(posted().contains("Failed"));
    sandbox.write("config/app.yaml", setting("a", "reviewed"));
    run(steps[1]).run().stderr_has("no digest");
    run(steps[0]).succeeds();
    assert!(posted().contains("key: reviewed"));
    sandbox.write("config/app.yaml", setting("a", "slipped in"));
    run(steps[1]).fails();
    sandbox.write("config/app.yaml", setting("a", "reviewed"));
    run(steps[1]).succeeds();
    assert_eq!(sandbox.kube.data("a")["key"], "reviewed");
}
