//! The machine: tmux, processes, files and their events.

pub mod bus;
pub mod dirs;
pub mod file;
pub mod git;
pub mod json;
pub mod key;
pub mod lock;
pub mod logind;
pub mod power;
pub mod process;
pub mod run;
pub mod screen;
pub mod tail;
pub mod tmux;
pub mod watch;

/// The name that alerts give for this machine.
pub fn name() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

/// The name of this user, or else the number. A static build cannot look up one that is not local.
pub fn user() -> String {
    let uid = nix::unistd::geteuid();
    let known = nix::unistd::User::from_uid(uid).ok().flatten().map(|user| user.name);
    known.or_else(|| std::env::var("USER").ok()).unwrap_or(uid.to_string())
}

/// The time, to the millisecond, which is as fine as the agents' own records go.
pub fn now() -> jiff::Timestamp {
    let now = jiff::Timestamp::now();
    jiff::Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
}

/// The machine's, as it is now. `TimeZone::system` goes on giving an old one for five minutes.
pub fn zone() -> jiff::tz::TimeZone {
    let named = std::env::var_os("TZ");
    let zone =
        jiff::tz::TimeZone::try_system_with_tz_env(named.as_ref().map(|it| it.as_encoded_bytes()));
    zone.unwrap_or(jiff::tz::TimeZone::unknown())
}
