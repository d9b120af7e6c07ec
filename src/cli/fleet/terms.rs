//! The options that give a ceiling.

use jiff::Timestamp;
use serde_json::json;

use crate::cli::{Context, limit};
use crate::model::Amount;
use crate::openfleet::{Approvals, Home, Terms, stamp};

#[derive(clap::Args)]
pub struct Flags {
    /// Whether members may skip their approval prompts [default: native]
    #[arg(long, value_name = "native|bypass", value_parser = |text: &str| Approvals::try_from(text.to_owned()))]
    approvals: Option<Approvals>,
    /// For all members together: "20 USD" or "500000 tokens"
    #[arg(long, value_parser = Amount::typed)]
    budget: Option<Amount>,
    /// The deepest member; a root is 0 [default: 1]
    #[arg(long, allow_negative_numbers = true)]
    depth: Option<u32>,
    /// The most members that one swarm may run at once
    #[arg(long, allow_negative_numbers = true, value_parser = clap::value_parser!(u32).range(1..))]
    fan_out: Option<u32>,
    /// Where members may run, with commas between [default: this host]
    #[arg(long, value_parser = hosts)]
    hosts: Option<Hosts>,
    /// A duration (2h), a time of day (07:00, 7am) or a full date
    #[arg(long, value_name = "WHEN", value_parser = limit::future)]
    until: Option<Timestamp>,
}

#[derive(Clone)]
struct Hosts(Vec<String>);

fn hosts(text: &str) -> Result<Hosts, &'static str> {
    let names = text.split(',').map(str::trim).filter(|name| !name.is_empty());
    let names: Vec<String> = names.map(str::to_owned).collect();
    (!names.is_empty()).then_some(Hosts(names)).ok_or("name at least one host")
}

impl Flags {
    /// `host` is given for a fleet's whole ceiling, which always names its hosts.
    pub fn terms(&self, host: Option<&String>) -> Terms {
        Terms::of(json!({
            "approvals": self.approvals,
            "budget": self.budget.as_ref().map(Amount::to_string),
            "depth": self.depth,
            "fan_out": self.fan_out,
            "hosts": self.hosts.clone().map(|hosts| hosts.0).or(host.map(|host| vec![host.clone()])),
            "until": self.until.map(stamp),
        }))
    }

    /// Says what is valid, and will not do what it seems to.
    pub fn caution(&self, context: &Context, home: &Home, now: Timestamp) {
        let here = &home.host;
        let is_here = |host: &String| host.eq_ignore_ascii_case(here);
        if self.hosts.as_ref().is_some_and(|hosts| !hosts.0.iter().any(is_here)) {
            let note = format!(
                "Warning: this host, {here}, is not among them, so no member can run here."
            );
            context.out.note(&note);
        }
        if let Some(Amount { unit, .. }) = self.budget.as_ref().filter(|it| !it.is_metered()) {
            context.out.note(&format!(
                "Warning: nothing here meters {unit}, so this budget counts only what other tools report in that unit. Give it in USD or tokens to have it enforced."
            ));
        }
        if self.until.is_some_and(|until| until <= now) {
            context.out.note("Warning: that deadline has already passed, so no member can run.");
        }
    }
}
