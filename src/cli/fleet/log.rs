//! `fleet log`

use anyhow::Result;
use jiff::Timestamp;

use crate::cli::Context;
use crate::model::text;
use crate::openfleet::{Fleet, Home, Line, Terms, plain, stamp};

/// Print the ledgers of all hosts, merged by time
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc fleet log night --since 8h")]
pub struct Log {
    /// Only this fleet
    fleet: Option<String>,
    /// A duration (8h), a time (22:00), a date or an RFC 3339 instant
    #[arg(long, value_name = "WHEN", value_parser = crate::cli::log::past)]
    since: Option<Timestamp>,
    /// Only what this member did, or what happened to it
    #[arg(long)]
    member: Option<String>,
    /// Only this swarm and its own members
    #[arg(long)]
    swarm: Option<String>,
}

impl Log {
    pub fn run(self, context: &Context, home: &Home) -> Result<()> {
        let mut lines = Vec::new();
        for fleet in &super::chosen(home, self.fleet.as_deref())? {
            lines.extend(fleet.lines()?.into_iter().filter(|line| self.wants(fleet, line)));
        }
        lines.sort_by_key(|line| line.place.at);
        if context.out.json {
            return lines.into_iter().try_for_each(|line| context.out.value(&line.fields.into()));
        }
        if lines.is_empty() {
            return context.out.text("(no events)");
        }
        lines.iter().try_for_each(|line| {
            let (at, event) = (stamp(line.place.at), text::one_line(line.word("event")));
            let by = text::one_line(if line.word("by").is_empty() { "?" } else { line.word("by") });
            context.out.text(&format!("{at}  {event:<14}  {by}  {}", describe(line)))
        })
    }

    fn wants(&self, fleet: &Fleet, line: &Line) -> bool {
        let names = |keys: [&str; 2], id: &String| keys.iter().any(|key| line.word(key) == id);
        let is_in = |swarm: &String| fleet.facts(line.word("member")).swarm.as_ref() == Some(swarm);
        self.since.is_none_or(|since| line.place.at.as_second() >= since.as_second())
            && self.member.as_ref().is_none_or(|id| names(["member", "by"], id))
            && self.swarm.as_ref().is_none_or(|id| names(["swarm", "target"], id) || is_in(id))
    }
}

fn describe(line: &Line) -> String {
    let of = |key: &str| line.fields.get(key).map_or(String::new(), plain);
    let also = |lead: &str, key: &str| match of(key) {
        text if text.is_empty() => text,
        text => format!("{lead}{}", text::clip(&text, 200)),
    };
    let [member, swarm, state] = ["member", "swarm", "state"].map(of);
    let ceiling = || Terms::of(line.fields.get("ceiling").cloned().unwrap_or_default());
    let words = match line.word("event") {
        "fleet.open" => format!("{} for {}: {}", of("fleet"), of("sysop"), ceiling()),
        "fleet.cap" => format!("{}: {}", of("target"), ceiling()),
        "swarm.spawn" => format!("{swarm}{} {}", also(": ", "task"), ceiling()),
        "member.start" => {
            let how = also(", ", "engine") + &also(", ", "approvals");
            format!("{member} on {}{how}{}", of("host"), also(", in ", "cwd"))
        }
        "member.spend" => format!("{member} +{}, {} in all", of("amount"), of("total")),
        "member.end" => format!("{member} {state}{}{}", also(", ", "total"), also(": ", "summary")),
        "swarm.end" => format!("{swarm} {state}{}", also(": ", "summary")),
        "ceiling.refuse" => {
            let [action, key, wanted, allowed] = ["action", "key", "wanted", "allowed"].map(of);
            format!("{member} {action} refused on {key}: wanted {wanted}, allowed {allowed}")
        }
        _ => {
            let mut rest = line.fields.clone();
            rest.retain(|key, _| !["at", "event", "fleet", "host", "by"].contains(&key.as_str()));
            text::clip(&Terms(rest).to_string(), 400)
        }
    };
    text::one_line(&words)
}
