//! The table of imports in `docs/architecture.md`, against the code.

use std::collections::BTreeSet;

use regex::Regex;

use crate::support::isolate::repo;

#[test]
fn each_module_imports_what_the_page_says_and_only_from_above() {
    let page = std::fs::read_to_string(repo().join("docs/architecture.md")).unwrap();
    let (word, import) =
        (Regex::new(r"\w+").unwrap(), Regex::new(r"crate::(\w+|\{[^;]*\};)").unwrap());
    let rows = Regex::new(r"(?m)^\| `(\w+)` \|.*\| (.*) \|$").unwrap();
    let rows = Vec::from_iter(rows.captures_iter(&page).map(|row| row.extract::<2>().1));
    let folders =
        repo().join("src").read_dir().unwrap().filter(|it| it.as_ref().unwrap().path().is_dir());
    assert_eq!(rows.len(), folders.count());
    let modules = |text: &str, own: &str| -> BTreeSet<String> {
        let words = word.find_iter(text).map(|it| it.as_str());
        words
            .filter(|it| ![own, "model"].contains(it) && rows.iter().any(|row| row[0] == *it))
            .map(String::from)
            .collect()
    };
    for (index, [name, listed]) in rows.iter().enumerate() {
        let files = walkdir::WalkDir::new(repo().join("src").join(name)).into_iter().flatten();
        let texts = files.filter_map(|file| std::fs::read_to_string(file.path()).ok());
        let imports = |text: String| {
            Vec::from_iter(import.find_iter(&text).flat_map(|it| modules(it.as_str(), name)))
        };
        let found: BTreeSet<String> = texts.flat_map(imports).collect();
        assert!(
            found.iter().all(|it| rows[..index].iter().any(|row| row[0] == it)),
            "{name}: {found:?}"
        );
        if *listed != "any of the above" {
            assert_eq!(found, modules(listed, name), "{name}");
        }
    }
}
