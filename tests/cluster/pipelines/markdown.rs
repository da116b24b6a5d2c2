//! `-o markdown` prints a plan for a pull request.

use pulldown_cmark::{Event, Options, Parser, Tag};

use crate::support::Sandbox;
use crate::support::client::text;
use crate::support::deploy_manifests::{rbac, setting};
use crate::support::manifests::config_map;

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
