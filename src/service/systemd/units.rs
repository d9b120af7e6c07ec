//! Fills in the files in `units/`.

use crate::service::Spec;

pub const DAEMON: &str = "fleet-atc.service";
pub const WATCHDOG: &str = "fleet-atc-watchdog.service";
pub const HUB: &str = "fleet-atc-hub.service";
pub const TIMER: &str = "fleet-atc-watchdog.timer";

/// Starts a binary whose path systemd will not take as a program's.
pub const ENV: &str = "/usr/bin/env";

const TEMPLATES: [&str; 3] = [
    include_str!("../../../units/fleet-atc.service"),
    include_str!("../../../units/fleet-atc-watchdog.service"),
    include_str!("../../../units/fleet-atc-watchdog.timer"),
];

/// A brain's service and its timer.
pub fn brain_names(brain: &str) -> [String; 2] {
    ["service", "timer"].map(|kind| format!("fleet-atc-brain-{brain}.{kind}"))
}

pub fn render_brain(brain: &str, spec: &Spec, seconds: u64) -> Vec<String> {
    let templates = [
        include_str!("../../../units/fleet-atc-brain.service"),
        include_str!("../../../units/fleet-atc-brain.timer"),
    ];
    let named = templates
        .map(|text| text.replace("@NAME@", brain).replace("@SECONDS@", &seconds.to_string()));
    fill_in(&named.each_ref().map(String::as_str), spec)
}

pub fn render_hub(spec: &Spec) -> String {
    fill_in(&[include_str!("../../../units/fleet-atc-hub.service")], spec).concat()
}

pub fn render(spec: &Spec) -> Vec<String> {
    fill_in(&TEMPLATES, spec)
}

fn fill_in(templates: &[&str], spec: &Spec) -> Vec<String> {
    let odd = spec.command[0].contains(|c: char| c.is_control() || "'\"\\$".contains(c));
    let words = odd.then_some(ENV).into_iter().chain(spec.command.iter().map(String::as_str));
    let command = words.map(|word| quoted(word).replace('$', "$$")).collect::<Vec<_>>().join(" ");
    let setting = |(name, value)| format!("Environment={}", quoted(&format!("{name}={value}")));
    let environment = Vec::from_iter(spec.environment.iter().map(setting)).join("\n");
    let fill = |line: &str| match line {
        "@ENVIRONMENT@" => format!("{environment}\n"),
        line => line.replace("@COMMAND@", &command) + "\n",
    };
    templates.iter().map(|template| template.lines().map(fill).collect()).collect()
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
