//! Holds the modules to the order of the table in the architecture page.

use std::fs;
use std::path::Path;

use itertools::Itertools;
use regex::Regex;
use walkdir::WalkDir;

#[test]
fn a_module_imports_only_from_those_above_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let captures = |pattern: &str, text: &str| {
        Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect_vec()
    };
    let layers = captures(r"(?m)^\| `([a-z]+)` \|", &fs::read_to_string(root.join("docs/architecture.md")).unwrap());
    let mut modules = captures(r"(?m)^(?:pub )?mod (\w+);", include_str!("lib.rs"));
    modules.retain(|module| module != "layers");
    assert_eq!(layers.iter().sorted().collect_vec(), modules.iter().sorted().collect_vec());

    for (position, layer) in layers.iter().enumerate() {
        let folder = root.join("src").join(layer);
        let entries = WalkDir::new(if folder.is_dir() { folder } else { folder.with_extension("rs") });
        for file in entries.into_iter().map(Result::unwrap).filter(|entry| entry.file_type().is_file()) {
            let source = fs::read_to_string(file.path()).unwrap();
            // Test helpers may use anything.
            let product = source.split("#[cfg(test)]\npub(crate) fn").next().unwrap();
            let upward =
                captures(r"\bcrate::(\w+)", product).into_iter().find(|used| layers[position + 1..].contains(used));
            assert_eq!(upward, None, "{}", file.path().display());
        }
    }
}
