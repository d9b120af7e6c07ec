//! What runs in the panes that no session has claimed, and elsewhere. A pass looks at each place at
//! most once, for all the engines.

use std::collections::{HashMap, HashSet};

use crate::engine::PassInput;
use crate::host::process::{self, Facts};

/// A CLI is a few steps below a shell, so a pane with more than this is not searched further.
const MOST: usize = 32;

#[derive(Debug, Default)]
pub struct Programs {
    /// The first processes of the panes that need no search.
    pub taken: HashSet<i32>,
    /// The processes that are sessions already.
    pub known: HashSet<i32>,
    walked: HashMap<i32, Vec<(Facts, Vec<String>)>>,
    all: Option<Vec<(i32, Vec<String>)>>,
}

impl Programs {
    /// In each free pane, the outermost process that passes this test of its pid and its command.
    pub fn find(&mut self, pass: &PassInput, test: impl Fn(i32, &[String]) -> bool) -> Vec<Facts> {
        let free = pass.panes.keys().filter(|leader| !self.taken.contains(leader));
        let found = free.filter_map(|&leader| {
            let programs = self.walked.entry(leader).or_insert_with(|| walk(leader));
            let (facts, _) = programs.iter().find(|(facts, words)| test(facts.id.pid, words))?;
            Some(facts.clone())
        });
        found.collect()
    }

    /// Every process of this user that passes the test. The watcher says when this is worth its cost.
    pub fn find_anywhere(&mut self, test: impl Fn(i32, &[String]) -> bool) -> Vec<Facts> {
        let all = self.all.get_or_insert_with(|| {
            let others = process::of_user(|pid| !self.known.contains(&pid));
            others.into_iter().map(|pid| (pid, process::command(pid))).collect()
        });
        let found = Vec::from_iter(all.iter().filter(|(pid, words)| test(*pid, words)));
        // Until it has started the command, a child that is to run one looks like its parent.
        let is_copy = |facts: &Facts, words: &[String]| {
            process::command(facts.parent) == words && test(facts.parent, words)
        };
        let own = |(pid, words): &&(i32, Vec<String>)| {
            process::facts(*pid).ok()?.filter(|facts| !is_copy(facts, words))
        };
        found.iter().filter_map(own).collect()
    }
}

fn walk(leader: i32) -> Vec<(Facts, Vec<String>)> {
    let (mut queue, mut found) = (vec![leader], Vec::new());
    for next in 0..MOST {
        let Some(&pid) = queue.get(next) else { break };
        if let Some(facts) = process::facts(pid).ok().flatten().filter(|it| it.leader == leader) {
            found.push((facts, process::command(pid)));
            queue.extend(process::recent_children(pid));
        }
    }
    found
}
