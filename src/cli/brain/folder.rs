//! Writes a brain's folder. Of what is there, only our own part of `CLAUDE.md` is ever replaced.

use std::io::{self, ErrorKind};
use std::path::Path;

use crate::act::brain::NOTES;
use crate::host::file;
use crate::policy::BRAIN_PROMPT;

const BEGIN: &str = "<!-- fleet-atc: `brain setup` rewrites all from here to the end mark -->";
const END: &str = "<!-- fleet-atc: end mark; all else in this file is yours -->";
const INVITATION: &str = "
## The person's notes

These outrank the advice above.
";

pub fn write(dir: &Path, name: &str) -> io::Result<()> {
    for (note, first) in NOTES.into_iter().zip(["{\"notes\": []}\n", "# Task log\n"]) {
        if dir.join(note).symlink_metadata().is_err() {
            file::replace_durably(&dir.join(note), first.as_bytes())?;
        }
    }
    // The CLI asks to trust the whole of a repository, such as a home that holds dotfiles. It stops
    // at an empty `.git`, which git itself passes over.
    let is_root = |dir: &Path| dir.join(".git").exists();
    if !is_root(dir) && dir.canonicalize()?.ancestors().any(is_root) {
        file::private_dir(&dir.join(".git"))?;
    }
    let path = dir.join("CLAUDE.md");
    let old = match file::read_text(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => INVITATION.into(),
        old => old?,
    };
    let ours = format!("{BEGIN}\n{}{END}", BRAIN_PROMPT.replace("{name}", name));
    let new = match old
        .split_once(BEGIN)
        .and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)))
    {
        Some((before, after)) => format!("{before}{ours}{after}"),
        // With a mark gone, nothing can be told from the user's own words. A lone one must not pair
        // up with ours next time.
        None => format!(
            "{ours}\n{}",
            old.trim_start_matches('\u{feff}').replace(BEGIN, "").replace(END, "")
        ),
    };
    if new == old { Ok(()) } else { file::replace_durably(&path, new.as_bytes()) }
}
