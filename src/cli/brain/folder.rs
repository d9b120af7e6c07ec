//! Writes a brain's folder. Of what is there, only our own part of the instructions is replaced.

use std::io::{self, ErrorKind};
use std::path::Path;

use crate::act::launch::NOTES;
use crate::host::file;
use crate::policy::BRAIN_PROMPT;

const BEGIN: &str = "<!-- fleet-atc: `brain setup` rewrites all from here to the end mark -->";
const END: &str = "<!-- fleet-atc: end mark; all else in this file is yours -->";
const INVITATION: &str = "
## The person's notes

These outrank the advice above.
";

pub fn write(dir: &Path, name: &str, instructions: &Path) -> io::Result<()> {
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

    let old = match file::read_text(instructions) {
        Err(error) if error.kind() == ErrorKind::NotFound => INVITATION.into(),
        old => old?,
    };
    let ours = format!("{BEGIN}\n{}{END}", BRAIN_PROMPT.replace("{name}", name));
    let unmarked = |text: &str| text.replace(BEGIN, "").replace(END, "");
    let around = old.split_once(BEGIN).and_then(|(it, rest)| Some((it, rest.split_once(END)?.1)));
    let new = match around {
        Some((before, after)) => format!("{before}{ours}{after}"),
        // With a mark gone, nothing can be told from the user's own words. A lone one must not pair
        // up with ours next time.
        None => format!("{ours}\n{}", unmarked(old.trim_start_matches('\u{feff}'))),
    };
    if new == old { Ok(()) } else { file::replace_durably(instructions, new.as_bytes()) }
}
