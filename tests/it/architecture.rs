//! What `docs/architecture.md` says of imports, against the code.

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
        if let Some(but) = listed.strip_prefix("any of the above") {
            assert!(found.is_disjoint(&modules(but, name)), "{name}: {found:?}");
        } else {
            assert_eq!(found, modules(listed, name), "{name}");
        }
    }
}

/// Each source file below `src`, with the modules that it imports from, as paths of names.
fn imports() -> Vec<(Vec<String>, Vec<Vec<String>>)> {
    let tree = Regex::new(r"(?m)^(?:pub )?use ([^;]*);|\b((?:crate|super)(?:::\w+)+)").unwrap();
    let src = repo().join("src");
    let files = walkdir::WalkDir::new(&src).into_iter().flatten();
    let read = |file: walkdir::DirEntry| {
        let name = file.path().strip_prefix(&src).ok()?.to_str()?.strip_suffix(".rs")?;
        let own = Vec::from_iter(name.trim_end_matches("/mod").split('/').map(String::from));
        let text = std::fs::read_to_string(file.path()).ok()?;
        let code = text.split("#[cfg(test)]\nmod tests").next()?;
        let written = tree
            .captures_iter(code)
            .flat_map(|it| paths(it.get(1).or(it.get(2)).unwrap().as_str()));
        let resolve = |path: String| {
            let mut module = own.clone();
            for part in path.split("::") {
                match part {
                    "crate" => module.clear(),
                    "super" => drop(module.pop()),
                    _ if is_module(&module, part) => module.push(part.into()),
                    _ => break,
                }
            }
            module
        };
        let used = written.map(resolve).collect();
        Some((own, used))
    };
    files.filter_map(read).collect()
}

fn is_module(parent: &[String], name: &str) -> bool {
    let path = repo().join("src").join(parent.join("/")).join(name);
    name.starts_with(char::is_lowercase) && (path.is_dir() || path.with_extension("rs").exists())
}

/// `a::{b, c::d}` is `a::b` and `a::c::d`.
fn paths(tree: &str) -> Vec<String> {
    let (mut prefixes, mut found) = (vec![String::new()], Vec::new());
    for piece in tree.split_inclusive(['{', '}', ',']) {
        let path =
            prefixes.last().unwrap().clone() + piece.trim_end_matches(['{', '}', ',']).trim();
        let path = path.split(" as ").next().unwrap().to_owned();
        if piece.ends_with('{') {
            prefixes.push(path)
        } else if !path.ends_with("::") {
            found.push(path)
        }
        prefixes.truncate(prefixes.len() - usize::from(piece.ends_with('}')));
    }
    found
}

/// Those that are left when all that import nothing have been taken away, again and again.
fn cycles(mut edges: BTreeSet<(String, String)>) -> BTreeSet<(String, String)> {
    loop {
        let (sources, targets): (BTreeSet<_>, BTreeSet<_>) = edges.iter().cloned().unzip();
        if edges
            .extract_if(.., |(from, to)| !sources.contains(to) || !targets.contains(from))
            .count()
            == 0
        {
            return edges;
        }
    }
}

/// From each file or folder to each of its siblings that it imports, within `top`.
fn siblings(top: &str) -> BTreeSet<(String, String)> {
    let mut edges = BTreeSet::new();
    for (own, used) in imports().into_iter().filter(|(own, _)| own[0] == top) {
        for other in used {
            let shared = own.iter().zip(&other).take_while(|(a, b)| a == b).count();
            if shared > 0 && shared < own.len().min(other.len()) {
                edges.insert((own[..=shared].join("/"), other[..=shared].join("/")));
            }
        }
    }
    edges
}

#[test]
fn the_files_and_folders_of_a_module_import_each_other_one_way() {
    for top in ["decide", "act", "store", "view", "control"] {
        assert_eq!(cycles(siblings(top)), BTreeSet::new(), "{top}");
    }
    let page = std::fs::read_to_string(repo().join("docs/architecture.md")).unwrap();
    let place = |folder: &str| page.find(&format!("`{}/`", folder.strip_prefix("decide/")?));
    for (from, to) in siblings("decide") {
        assert!(place(&from).is_none() || place(&to) < place(&from), "{from} imports {to}");
    }
    let mut knotted = siblings("decide");
    assert!(knotted.contains(&("decide/recovery".into(), "decide/send".into())));
    knotted.insert(("decide/send".into(), "decide/recovery".into()));
    assert!(!cycles(knotted).is_empty());
}

#[test]
fn each_thing_is_known_only_where_it_belongs() {
    let routes = ["model/session/route.rs", "act/route/", "engine/", "observe/sources/peers.rs"];
    let tmux = [
        "host/",
        "act/route/pane/",
        "act/launch.rs",
        "act/members.rs",
        "observe/servers.rs",
        "cli/",
    ];
    let memory = ["model/", "decide/", "store/", "observe/", "view/", "daemon/"];
    for (what, homes) in [
        (r"\bRoute::[A-Z]", &routes[..]),
        (r"\btmux::", &tmux),
        (r"\bMemory\b", &memory),
        (r"&mut Memory\b", &["decide/"]),
    ] {
        let (what, src) = (Regex::new(what).unwrap(), repo().join("src"));
        let files = walkdir::WalkDir::new(&src).into_iter().flatten();
        let knowing = files
            .filter(|it| std::fs::read_to_string(it.path()).is_ok_and(|text| what.is_match(&text)));
        let knowing = Vec::from_iter(
            knowing.map(|it| it.path().strip_prefix(&src).unwrap().display().to_string()),
        );
        let strays = Vec::from_iter(
            knowing.iter().filter(|it| !homes.iter().any(|home| it.starts_with(home))),
        );
        assert!(!knowing.is_empty() && strays.is_empty(), "{what}: {strays:?}");
    }
}
