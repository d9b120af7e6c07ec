//! What the tests and the benchmark share.

mod agent;
mod bus;
mod engine;
mod hosts;
pub mod http;
pub mod isolate;
mod lab;
mod ntfy;
pub mod older;
mod receiver;
mod socks;
mod spawned;
mod stand_in;
mod systemd;
mod telegram;
mod terminal;

use std::time::{Duration, Instant};

pub use agent::{Agent, bash, fails, limit, overloaded, question, questions, streamed, too_long};
pub use engine::{Engine, NO_PANE, exec};
pub use hosts::{Host, Network, unpacked};
pub use isolate::{in_lab, skip};
pub use lab::{Daemon, Lab, QUICK, Ran};
pub use ntfy::Ntfy;
pub use receiver::Receiver;
pub use socks::Socks;
pub use spawned::spawn;
pub use stand_in::StandIn;
pub use systemd::in_systemd;
pub use telegram::Telegram;
pub use terminal::Terminal;

const POLL: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(300)];

/// Polls until `check` gives a value. The limit is for a busy machine, and measures nothing.
/// `FLEET_ATC_TEST_PATIENCE` sets it in seconds, to see a failure sooner.
#[track_caller]
pub fn until_some<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let patience = std::env::var("FLEET_ATC_TEST_PATIENCE").map_or(150, |it| it.parse().unwrap());
    let began = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(began.elapsed().as_secs() < patience, "gave up waiting for {what}");
        // Most checks start a process, so a long wait makes fewer of them.
        std::thread::sleep((began.elapsed() / 10).clamp(POLL[0], POLL[1]));
    }
}

#[track_caller]
pub fn until(what: &str, mut check: impl FnMut() -> bool) {
    until_some(what, || check().then_some(()));
}

/// Unix seconds.
pub fn now() -> f64 {
    jiff::Timestamp::now().as_duration().as_secs_f64()
}
