//! What comes to the loop from beside it.

use anyhow::{Context, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tokio::sync::{mpsc, oneshot};

use crate::control::{Reply, Request};
use crate::model::{Chore, DeliveryId, Enforced, MailId, Membership, Posted, Report, SessionKey};

pub enum Event {
    /// The gate has finished with a mail.
    Reported(MailId, Report),
    /// The gate waits for leave to go on.
    Asked(MailId, Report, oneshot::Sender<bool>),
    /// A dry run would have sent this mail.
    Rehearsed(MailId),
    Posted(DeliveryId, Posted),
    Interrupted(SessionKey, Enforced),
    Ended(SessionKey, Enforced),
    Expelled(Membership, Enforced),
    /// This line is now in its ledger.
    Entered(Box<Chore>),
    RevivalFailed(SessionKey, String),
    Request {
        pid: Option<i32>,
        request: Request,
        reply: oneshot::Sender<Reply>,
    },
    /// Why the idle inhibitor was refused; unset once it has been granted again.
    SleepRefusal(Option<String>),
    Reload,
    Stop,
}

pub fn forward_signals(events: mpsc::UnboundedSender<Event>) -> Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM]).context("cannot handle signals")?;
    std::thread::spawn(move || {
        signals.forever().try_for_each(|signal| {
            events.send(if signal == SIGHUP { Event::Reload } else { Event::Stop }).ok()
        })
    });
    Ok(())
}
