//! Fills in the files in `units/`.

use crate::service::Spec;

pub const DAEMON: &str = "fleet-atc.service";
pub const WATCHDOG: &str = "fleet-atc-watchdog.service";
pub const TIMER: &str = "fleet-atc-watchdog.timer";
pub const NAMES: [&str; 3] = [DAEMON, WATCHDOG, TIMER];
/// Starts a binary whose path systemd will not take as a program's.
pub const ENV: &str = "/usr/bin/env";

const TEMPLATES: [&str; 3] = [
    include_str!("../../../units/fleet-atc.service"),
    include_str!("../../../units/fleet-atc-watchdog.service"),
    include_str!("../../../units/fleet-atc-watchdog.timer"),
];

pub fn render(spec: &Spec) -> Vec<String> {
    let odd = spec.command[0].contains(|c: char| c.is_control() || "'\"\\$".contains(c));
    let words = odd.then_some(ENV).into_iter().chain(spec.command.iter().map(String::as_str));
    let command = words.map(|word| quoted(word).replace('$', "$$")).collect::<Vec<_>>().join(" ");
    let settings = spec
        .environment
        .iter()
        .map(|(name, value)| format!("Environment={}", quoted(&format!("{name}={value}"))));
    let environment = settings.collect::<Vec<_>>().join("\n");
    let fill = |line: &str| match line {
        "@ENVIRONMENT@" => format!("{environment}\n"),
        line => line.replace("@COMMAND@", &command) + "\n",
    };
    TEMPLATES.map(|template| template.lines().map(fill).collect()).into()
}

/// One word, in which nothing is a specifier, a quote or the end of the line.
fn quoted(word: &str) -> String {
    let escape = |c: char| match c {
        '%' => "%%".to_owned(),
        '"' | '\\' => format!("\\{c}"),
        c if c.is_ascii_control() => format!("\\x{:02x}", c as u8),
        c => c.to_string(),
    };
    format!("\"{}\"", word.chars().map(escape).collect::<String>())
}
