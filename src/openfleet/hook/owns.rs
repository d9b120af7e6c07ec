//! Whether a path is among those that a member's piece owns. Links are not followed.

use std::path::{Path, PathBuf};

use path_clean::PathClean;

/// The path as it should be shown, if the member may not write it. An empty list owns everything.
pub fn outside(owns: &[String], cwd: &Path, path: &Path) -> Option<String> {
    let (cwd, path) = (cwd.clean(), cwd.join(path).clean());
    let inside = |path: &Path| path.strip_prefix(&cwd).ok().map(PathBuf::from);
    let covers = |entry: &String| {
        let (Some(entry), Some(path)) = (inside(&cwd.join(entry).clean()), inside(&path)) else {
            return false;
        };
        path.starts_with(&entry) || matches(&entry.to_string_lossy(), &path.to_string_lossy())
    };
    let is_allowed = owns.is_empty() || owns.iter().any(covers);
    (!is_allowed).then(|| inside(&path).unwrap_or(path).display().to_string())
}

/// `*` and `?` stay within one part of a path, `**` crosses parts, and no other sign is special.
fn matches(glob: &str, path: &str) -> bool {
    let wildcards =
        [(r"\*\*/", "(?:.+/){0,1}"), (r"\*\*", ".*"), (r"\*", "[^/]*"), (r"\?", "[^/]")];
    let pattern =
        wildcards.iter().fold(regex::escape(glob), |all, (sign, its)| all.replace(sign, its));
    glob.contains(['*', '?'])
        && regex::Regex::new(&format!("^{pattern}$")).is_ok_and(|glob| glob.is_match(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_owns_itself_what_is_below_it_and_what_it_matches() {
        let owns = ["./docs/", "src/*.rs", "web/**/a?.ts", "[id].js"].map(str::to_owned);
        let may_write = |path: &str| outside(&owns, Path::new("/p"), Path::new(path)).is_none();
        for path in ["docs", "/p/docs/a/b", "src/a.rs", "web/a1.ts", "web/x/y/ab.ts", "[id].js"] {
            assert!(may_write(path), "{path}");
        }
        for path in ["docs2", "docs/../x", "../p2/docs", "src/a/b.rs", "web/xa1.ts", "i.js", "/p"] {
            assert!(!may_write(path), "{path}");
        }
    }
}
