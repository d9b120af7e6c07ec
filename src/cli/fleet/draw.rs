//! A fleet's tree as lines of text.

use itertools::Itertools;
use jiff::Timestamp;

use crate::model::{Amount, Span, text};
use crate::openfleet::tree::{FleetNode, MemberNode, Spent, SwarmNode};
use crate::openfleet::{Approvals, Home, Terms};
use crate::view::members;

pub struct Drawing<'a> {
    pub home: &'a Home,
    pub sessions: members::Sessions,
    pub now: Timestamp,
}

struct Branch {
    label: String,
    branches: Vec<Branch>,
}

/// Each part is one line of plain text, whoever wrote it.
fn label(parts: impl IntoIterator<Item = Option<String>>) -> String {
    parts.into_iter().flatten().map(|part| text::one_line(&part)).join("  ")
}

fn quoted(words: &str) -> String {
    format!("\"{}\"", text::clip(&text::one_line(words), 60))
}

fn mark(applies: bool, word: &str) -> Option<String> {
    applies.then(|| format!("[{word}]"))
}

impl Drawing<'_> {
    pub fn fleet(&self, node: &FleetNode) -> String {
        let head = [
            Some(node.fleet.clone()),
            Some(if node.implicit { "implicit".into() } else { format!("sysop {}", node.sysop) }),
            spend(&node.spend, &node.ceiling),
            self.time_left(&node.ceiling),
            (node.ceiling.approvals() == Approvals::Bypass).then(|| "allows bypass".into()),
            (self.home.current() == node.fleet).then(|| "(current)".into()),
        ];
        let mut lines = vec![label(head)];
        write(&self.branches(&node.roots, &node.swarms, &node.fleet), "", &mut lines);
        lines.extend(node.problems.iter().map(|it| format!("Problem: {}", text::one_line(it))));
        lines.join("\n")
    }

    fn time_left(&self, terms: &Terms) -> Option<String> {
        let until = terms.until()?;
        Some(if until > self.now {
            format!("{} left", Span::between(self.now, until).rough())
        } else {
            format!("deadline passed {} ago", Span::between(until, self.now).rough())
        })
    }

    fn branches(&self, members: &[MemberNode], swarms: &[SwarmNode], fleet: &str) -> Vec<Branch> {
        let member = |node: &MemberNode| {
            let (facts, session) =
                (&node.facts, self.sessions.get(&format!("{fleet}/{}", node.member)));
            let doing = session.and_then(|it| it.1).filter(|state| state.to_string() != node.state);
            let state = if node.state == "lost" { "lost, then resumed" } else { node.state };
            let elsewhere = facts.host.as_ref().filter(|host| **host != self.home.host);
            let parts = [
                Some(node.member.clone()),
                facts.title.as_ref().or(session.map(|it| &it.0)).map(|title| quoted(title)),
                Some(doing.map_or(node.state.into(), |doing| format!("{state} ({doing})"))),
                facts.engine.clone(),
                elsewhere.map(|host| format!("on {host}")),
                node.spend.as_ref().map(Amount::rounded),
                (!facts.owns.is_empty())
                    .then(|| format!("owns {}", text::clip(&facts.owns.join(", "), 60))),
                mark(node.is_bypass(), "bypass"),
                mark(facts.orphan, "orphan"),
                mark(node.roster, "roster"),
                mark(node.alive == Some(false), "gone"),
            ];
            Branch { label: label(parts), branches: self.branches(&[], &node.swarms, fleet) }
        };
        let swarm = |node: &SwarmNode| {
            let parts = [
                Some(format!("swarm {}", node.swarm)),
                node.task.as_deref().map(quoted),
                Some(node.state.map_or("open".into(), |state| state.to_string())),
                spend(&node.spend, &node.effective),
                self.time_left(&node.effective).filter(|_| node.state.is_none()),
            ];
            let branches = self.branches(&node.members, &node.swarms, fleet);
            Branch { label: label(parts), branches }
        };
        members.iter().map(member).chain(swarms.iter().map(swarm)).collect()
    }
}

/// Against the budget in its unit, and then in any other.
fn spend(spent: &Spent, terms: &Terms) -> Option<String> {
    let gauge = terms.budget().map(|budget| spent.gauge(budget));
    let others = spent.sums().filter(|sum| gauge.iter().all(|it| it.budget.unit != sum.unit));
    let against = gauge.as_ref().map(|gauge| format!("{} of {}", gauge.used(), gauge.budget));
    let parts: Vec<String> = against.into_iter().chain(others.map(|it| it.rounded())).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

fn write(branches: &[Branch], indent: &str, lines: &mut Vec<String>) {
    for (index, branch) in branches.iter().enumerate() {
        let (fork, below) =
            if index + 1 == branches.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        lines.push(format!("{indent}{fork}{}", branch.label));
        write(&branch.branches, &format!("{indent}{below}"), lines);
    }
}
