//! What a command line of Codex's is for.

use std::path::{Path, PathBuf};

use crate::engine::shared::arguments::{Arguments, Table, Takes};
use crate::engine::shared::{Mode, base, files, finder};

/// These run the program without showing a thread.
const TOOLS: &str = "app-server apply archive cloud completion debug delete doctor exec-server features \
                     help login logout mcp mcp-server migrate-nfs-db migrate-rollouts plugin queue \
                     remote-control sandbox unarchive update";
const TOOL_FLAGS: &str = "-h --help -V --version --codex-run-as-apply-patch";
const FLAGS: &Table = &[
    (
        Takes::One,
        "-a --ask-for-approval --add-dir -c --config -C --cd --color --cyber-access-program --disable \
         --enable --env --local-provider -m --model -o --output-last-message --output-schema -p --profile \
         --remote --remote-auth-token-env -s --sandbox --thread-source",
    ),
    (Takes::Many, "-i --image"),
];

pub fn arguments(command: &[String]) -> Arguments<'_> {
    Arguments::parse(command.get(1..).unwrap_or_default(), &[FLAGS])
}

pub fn is_session(_: i32, command: &[String]) -> bool {
    command.first().is_some_and(|word| base(word) == "codex")
        && !arguments(command).is_tool(TOOLS, TOOL_FLAGS)
}

pub fn mode(_: i32, command: &[String]) -> Mode {
    let arguments = arguments(command);
    match (arguments.runs("exec e review"), arguments.has("--ephemeral")) {
        (false, _) => Mode::Open,
        (true, false) => Mode::OneShot,
        (true, true) => Mode::Unrecorded,
    }
}

/// An ephemeral run takes no lock, but makes a folder of helper programs and a copy of its shell's state.
pub fn signs(home: &Path) -> Vec<PathBuf> {
    let helpers =
        files::entries(&home.join("tmp")).filter(|it| files::name(it).starts_with("arg0"));
    finder::made_signs(home, helpers.chain([home.join("shell_snapshots")]))
}
