//! Holds the source to the structure that the architecture page describes.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use itertools::Itertools;
use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;
use regex::Regex;
use walkdir::WalkDir;

fn captures(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

/// Each file of `src` by its path without `.rs`, less its tests, which may use anything.
fn sources() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let tests = Regex::new(r"#\[cfg\(test\)\]\n(mod tests \{|pub\(crate\) fn|fn )").unwrap();
    let files = WalkDir::new(&root).into_iter().map(Result::unwrap).filter(|entry| entry.file_type().is_file());
    let read = |path: &Path| {
        let name = path.strip_prefix(&root).unwrap().with_extension("").display().to_string();
        (name, tests.split(&fs::read_to_string(path).unwrap()).next().unwrap().to_owned())
    };
    files.map(|file| read(file.path())).filter(|(name, _)| !name.contains("tests") && name != "layers").collect()
}

fn module_of(file: &str) -> &str {
    file.split('/').next().unwrap()
}

#[test]
fn a_module_imports_only_from_those_above_it() {
    let layers = captures(r"(?m)^\| `([a-z]+)` \|", include_str!("../docs/architecture.md"));
    let mut modules = captures(r"(?m)^(?:pub )?mod (\w+);", include_str!("lib.rs"));
    modules.retain(|module| module != "layers");
    assert_eq!(layers.iter().sorted().collect_vec(), modules.iter().sorted().collect_vec());

    for (file, source) in sources() {
        let Some(position) = layers.iter().position(|layer| layer == module_of(&file)) else { continue };
        // Only the command line, which is last, may use the names that the library exports.
        let is_allowed = |used: &String| layers[..=position].contains(used) || position == layers.len() - 1;
        assert_eq!(captures(r"\bcrate::\{?(\w+)", &source).into_iter().find(|used| !is_allowed(used)), None, "{file}");
    }
}

/// A folder's `mod.rs` holds what its files share and drives them, so it stands outside their order.
#[test]
fn the_files_of_a_module_import_one_way() {
    let files = sources().into_iter().filter(|(file, _)| !file.ends_with("/mod")).collect_vec();
    let mut homes: HashMap<(&str, String), &str> = HashMap::new();
    for (file, source) in &files {
        let items = captures(r"(?m)^pub\S* (?:async )?(?:struct|enum|trait|type|const|fn) (\w+)", source);
        let stem = file.rsplit('/').next().unwrap().to_owned();
        homes.extend(items.into_iter().chain([stem]).map(|name| ((module_of(file), name), file.as_str())));
    }
    let mut imports = DiGraphMap::<&str, ()>::new();
    for (file, source) in &files {
        let paths = captures(&format!(r"(?m)^use (?:super|crate::{})::([^;]*);", module_of(file)), source).join(" ");
        for name in captures(r"(\w+)", &paths) {
            imports.extend(homes.get(&(module_of(file), name)).map(|home| (file.as_str(), *home)));
        }
    }
    assert!(imports.contains_edge("plan/planner", "plan/select"));
    assert_eq!(tarjan_scc(&imports).into_iter().filter(|cycle| cycle.len() > 1).collect_vec(), [[""; 0]; 0]);
}

#[test]
fn the_planner_does_no_io() {
    for (file, source) in sources().iter().filter(|(file, _)| module_of(file) == "plan") {
        assert_eq!(captures(r"\b(async|tokio|std::fs|std::env|Timestamp::now)\b", source), [""; 0], "{file}");
    }
}

#[test]
fn only_the_command_line_and_one_table_name_flags() {
    for (file, source) in sources().iter().filter(|(file, _)| !["cli", "setting"].contains(&module_of(file))) {
        assert_eq!(captures(r#"[ ("`](--[a-z][a-z-]*|-[a-z]\b)"#, source), [""; 0], "{file}");
    }
}
