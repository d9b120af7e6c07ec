//! Cores that hear each other as a hub would let them.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::decide::testing::*;
use crate::decide::{Core, Request, Scan, Turn, host_state, in_force};
use crate::policy::Policy;

struct Host {
    policy: Policy,
    core: Core,
    seen: Sighting,
    tokens: u64,
    /// What it last had from the hub.
    hub: HubSighting,
    is_cut_off: bool,
}

struct Fleet {
    hosts: Vec<Host>,
    second: i64,
}

impl Host {
    fn memory(&self) -> &Memory {
        self.core.memory()
    }

    fn budget(&self) -> Option<Budget> {
        self.memory().ceilings.limits.first()?.budget
    }

    fn turn(&mut self, second: i64, commands: Vec<Command>) {
        let Sighting { engine, account, id, cwd, .. } = self.seen.clone();
        let conversation = Conversation { engine, account: account.dir, id: id.unwrap() };
        let tally =
            Tally { conversation, cwd, spend: Spend { tokens: self.tokens, ..Spend::default() } };
        let ceilings = in_force(self.memory(), &self.policy, at(second));
        let tallies =
            Tallies::from_iter(ceilings.iter().map(|it| (it.since, vec![tally.clone()]))).into();
        let seen = Observation {
            sightings: vec![self.seen.clone().into()],
            tallies,
            hub: Some(self.hub.clone()),
            ..Default::default()
        };
        let requests = commands.into_iter().map(|it| Request::Command(None, it.into())).collect();
        self.core.turn(Turn { requests, ..Turn::new(&self.policy, at(second), Scan::All(&seen)) });
    }
}

impl Fleet {
    fn new(activities: impl IntoIterator<Item = Activity>) -> Fleet {
        let host = |(activity, number): (Activity, usize)| {
            let install = Install { nonce: number.to_string(), ..Install::default() };
            Host {
                policy: policy(&format!(
                    "notify.desktop = false\nhub = {{ url = 'nats://hub', name = 'h{number}' }}"
                )),
                core: Core::new(Memory { install, ..Memory::default() }),
                seen: session(1, activity).seen.copy(),
                tokens: 0,
                hub: HubSighting::default(),
                is_cut_off: false,
            }
        };
        let mut fleet =
            Fleet { hosts: activities.into_iter().zip(0..).map(host).collect(), second: 0 };
        fleet.wait(2);
        fleet
    }

    /// A cut takes three seconds to be noticed.
    fn wait(&mut self, seconds: i64) {
        for _ in 0..seconds {
            self.second += 1;
            let (now, connected) = (at(self.second), self.hosts.iter().filter(|it| !it.is_cut_off));
            let states = BTreeMap::from_iter(
                connected.map(|it| (it.policy.host, Arc::new(host_state(it.memory())))),
            );
            for host in &mut self.hosts {
                for (&name, state) in states.iter().filter(|_| !host.is_cut_off) {
                    if name == host.policy.host {
                        (host.hub.own, host.hub.reach) = (state.clone(), Reach::Connected(at(0)));
                    } else {
                        host.hub.peers.insert(
                            name,
                            Peer { state: Some(state.clone()), heard_at: now, ..Peer::default() },
                        );
                    }
                }
                host.hub
                    .peers
                    .values_mut()
                    .for_each(|it| it.is_heard = now < it.heard_at + Span::secs(3));
                host.turn(self.second, Vec::new());
            }
        }
    }

    fn limit(&mut self, host: usize, tokens: u64) {
        let (target, budget) = (LimitTarget::All, Some(Budget::Tokens(tokens)));
        self.hosts[host]
            .turn(self.second, vec![Command::Limit { target, budget, deadline: None, keep: None }]);
        self.wait(3);
    }

    /// Each host that no ceiling holds spends its rate for a second.
    fn spend(&mut self, rates: &[u64]) {
        for (host, rate) in self.hosts.iter_mut().zip(rates) {
            host.tokens += if host.memory().sessions[&S1].is_held() { 0 } else { *rate };
        }
        self.wait(1);
    }
}

#[test]
fn the_total_holds_however_the_hosts_are_cut_off_and_come_back() {
    for seed in (0..20).chain([114]) {
        let (mut random, mut fleet) = (fastrand::Rng::with_seed(seed), Fleet::new([WORKING; 4]));
        let rates = [(); 4].map(|()| random.u64(1..20));
        fleet.limit(random.usize(..4), 3000);
        for _ in 0..250 {
            let host = &mut fleet.hosts[random.usize(..4)];
            host.is_cut_off ^= random.u8(..8) == 0;
            fleet.spend(&rates);
        }
        let total: u64 = fleet.hosts.iter().map(|it| it.tokens).sum();
        assert!(
            total > 1500 && total <= 3000 + 2 * rates.iter().sum::<u64>(),
            "seed {seed}: {total}"
        );
    }
}

#[test]
fn a_laptop_that_is_shut_at_rest_keeps_little_of_the_budget() {
    let mut fleet = Fleet::new([IDLE, WORKING]);
    fleet.limit(0, 1200);
    fleet.hosts[0].is_cut_off = true;
    (0..150).for_each(|_| fleet.spend(&[0, 10]));
    assert_eq!(fleet.hosts[1].tokens, 1000);
}

#[test]
fn the_latest_limit_wins_on_both_sides_of_a_cut() {
    let mut fleet = Fleet::new([WORKING; 3]);
    fleet.hosts[2].is_cut_off = true;
    fleet.limit(0, 100);
    fleet.limit(2, 200);
    assert_eq!(fleet.hosts[1].budget(), Some(Budget::Tokens(100)));
    fleet.hosts[2].is_cut_off = false;
    fleet.wait(2);
    assert!(fleet.hosts.iter().all(|it| it.budget() == Some(Budget::Tokens(200))));
}

#[test]
fn joining_lifts_no_limit_on_either_side() {
    let alone = |fleet: &mut Fleet, command| {
        let host = &mut fleet.hosts[1];
        let joined = std::mem::replace(&mut host.policy, policy(""));
        host.hub = HubSighting::default();
        host.turn(fleet.second, vec![command]);
        host.policy = joined;
        fleet.wait(3);
    };
    let mut fleet = Fleet::new([WORKING; 2]);
    fleet.limit(0, 100);
    alone(&mut fleet, Command::Clear { target: LimitTarget::All });
    assert!(fleet.hosts.iter().all(|it| it.budget() == Some(Budget::Tokens(100))));

    fleet.hosts[0].turn(fleet.second, vec![Command::Clear { target: LimitTarget::All }]);
    let (target, budget) = (LimitTarget::All, Some(Budget::Tokens(7)));
    alone(&mut fleet, Command::Limit { target, budget, deadline: None, keep: None });
    assert!(fleet.hosts.iter().all(|it| it.budget() == budget));
}

#[test]
fn a_subscription_is_shared_only_with_a_host_that_is_on_the_same_one() {
    let mut fleet = Fleet::new([WORKING; 3]);
    for (host, (used, resets)) in
        fleet.hosts.iter_mut().zip([(10.0, 90_000), (60.0, 90_000), (95.0, 93_600)])
    {
        host.seen.account.billing = Billing::Subscription;
        host.seen.details.quota = vec![QuotaWindow {
            window: "7d".into(),
            used,
            resets_at: Some(at(resets)),
            seen_at: at(1),
        }];
    }
    fleet.wait(3);
    let used = fleet.hosts.iter().map(|it| it.memory().quotas[0].fullest().unwrap().used);
    assert_eq!(Vec::from_iter(used), [60.0, 60.0, 95.0]);
}
