//! Gives an urgent need to another channel, whatever its `kinds`, when its own do not take it.

use super::push;
use crate::decide::pass::Pass;
use crate::model::{Alert, ChannelId, Event, Memory, Need, Presentation, PushKind, Span, Thread};
use crate::policy::{Channel, ChannelKind, Policy};

/// A server's restart or a brief rate limit is over by then, and should not ring two devices.
const GRACE: Span = Span::secs(30);

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    note_delays(pass, memory);
    let (policy, mut due) = (pass.policy, Vec::new());
    for (&id, thread) in &mut memory.threads {
        let Some(need) = memory.needs.get(&id) else { continue };
        thread.missed.retain(|channel, _| need.pushed.contains(channel));
        thread.fallbacks.retain(|channel| need.pushed.contains(channel));
        if !need.quiet && !thread.answered && push::is_urgent(policy, need) {
            let others = others(policy, need, thread);
            thread.fallbacks.extend(others.clone());
            due.extend(others.into_iter().map(|channel| (id, channel)));
        }
    }
    for (id, channel) in due {
        let session = memory.needs.get(&id).and_then(|need| memory.session(need.fields.key));
        pass.log(session, Event::PushFallback(id, &channel));
        push::send(pass, memory, id, &channel, Presentation::default());
    }
}

/// This includes a need that has had no attempt, since it waits behind one that failed.
fn note_delays(pass: &mut Pass, memory: &mut Memory) {
    for delivery in memory.outbox.values().filter(|it| it.presentation.kind == PushKind::First) {
        if let Alert::Opened(need) = &delivery.alert
            && let Some(thread) = memory.threads.get_mut(&need.id)
            && let Some(health) = memory.notify.channels.get(&delivery.channel)
            && let Some(why) = &health.failing
            && pass.reached(delivery.at + GRACE)
        {
            thread.missed.insert(delivery.channel.clone(), why.clone());
        }
    }
}

/// The next channel in the policy, and the desktop. Nobody may be at the desktop, so its having the
/// need is not enough.
fn others(policy: &Policy, need: &Need, thread: &Thread) -> Vec<ChannelId> {
    if thread.missed.is_empty() {
        return Vec::new();
    }
    let is_desktop = |channel: &&Channel| channel.kind() == ChannelKind::Desktop;
    let (given, left): (Vec<_>, Vec<_>) =
        policy.channels().partition(|it| need.pushed.contains(&it.id()));
    if !given.iter().all(|it| is_desktop(it) || thread.missed.contains_key(&it.id())) {
        return Vec::new();
    }
    let (desktop, remote): (Vec<_>, Vec<_>) = left.into_iter().partition(is_desktop);
    remote.first().into_iter().chain(desktop.first()).map(|channel| channel.id()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::notify::outbox;
    use crate::decide::testing::*;

    /// Plays ten minutes with two open needs, and a webhook for each of `kinds`. `fate` answers for
    /// a channel's number at a second. Returns the channels that took the second need, in order.
    fn play(kind: NeedKind, kinds: &[&str], fate: fn(usize, i64) -> Posted) -> Vec<usize> {
        let entry = |(n, kinds)| {
            format!("[[channel]]\nkind = 'webhook'\nurl = 'http://h/{n}'\nkinds = [{kinds}]\n")
        };
        let entries: String = kinds.iter().enumerate().map(entry).collect();
        let text = format!("notify.desktop = false\n{entries}");
        let policy = policy(&text);
        let (mut memory, mut taken) = (Memory::default(), Vec::new());
        for id in [NeedId(1), NeedId(2)] {
            let fields = NeedFields::blank(id, kind, at(0));
            let (cause, pushed) = (Cause::Listed(S1), Default::default());
            memory
                .needs
                .insert(id, Need { fields, cause, quiet: false, can_wait: false, pushed }.into());
        }
        for second in 0..600 {
            let mut pass = Pass::new(&policy, at(second));
            push::update(&mut pass, &mut memory);
            update(&mut pass, &mut memory);
            outbox::update(&mut pass, &mut memory);
            for action in std::mem::take(&mut pass.out.actions) {
                let Action::Push(id) = action else { continue };
                let delivery = &memory.outbox[&id];
                let channel = policy.channels().position(|it| it.id() == delivery.channel).unwrap();
                let result = fate(channel, second);
                if result == Posted::Delivered && delivery.alert.need().unwrap().id == NeedId(2) {
                    taken.push(channel);
                }
                outbox::posted(&mut pass, &mut memory, id, result);
            }
        }
        taken
    }

    fn down_if(is_down: bool) -> Posted {
        if is_down { Posted::failed("down".into()) } else { Posted::Delivered }
    }

    const ONE_TAKES_IT: &[&str] = &["'lost', 'stall'", "", ""];

    #[test]
    fn a_long_failure_goes_to_one_other_channel_and_is_still_retried() {
        let fate = |it, at| down_if(it == 0 && at < 200);
        assert_eq!(play(NeedKind::Lost, ONE_TAKES_IT, fate), [1, 0]);
        assert_eq!(play(NeedKind::Lost, ONE_TAKES_IT, |it, _| down_if(it < 2)), [2]);
    }

    #[test]
    fn a_need_that_waits_behind_a_long_retry_after_falls_back_untried() {
        let fate = |channel, _| match channel {
            0 => Posted::Failed { reason: "429".into(), retry_after: Some(Span::hours(1)) },
            _ => Posted::Delivered,
        };
        assert_eq!(play(NeedKind::Lost, ONE_TAKES_IT, fate), [1]);
    }

    #[test]
    fn nothing_falls_back_that_is_only_late_has_arrived_elsewhere_or_can_wait() {
        assert_eq!(play(NeedKind::Lost, ONE_TAKES_IT, |it, at| down_if(it == 0 && at < 20)), [0]);
        assert_eq!(play(NeedKind::Lost, &["'lost'", "", "'lost'"], |it, _| down_if(it == 0)), [2]);
        assert!(play(NeedKind::Stall, ONE_TAKES_IT, |it, _| down_if(it == 0)).is_empty());
    }
}
