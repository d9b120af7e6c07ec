//! Hangs.

use crate::decide::pass::Pass;
use crate::decide::want::{Wanted, Wants};
use crate::model::{Activity, Cause, Doing, Memory, NeedKind, State};

pub fn wants(pass: &Pass, memory: &Memory, wants: &mut Wants) {
    for session in memory.supervised().filter(|it| it.state == State::Stalled) {
        let doing = match session.seen.activity {
            Activity::Working(Doing::Model) => "it seems to be working",
            _ => "a tool is running",
        };
        let text = format!("{doing}, with no progress since {}", pass.clock(session.since));
        let cause = Cause::State(NeedKind::Stall, session.key, session.since);
        wants.insert(cause, Wanted::about(session, NeedKind::Stall, text));
    }
}
