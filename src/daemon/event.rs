//! What comes to the loop from beside it.

use anyhow::{Context, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tokio::sync::{mpsc, oneshot};

use crate::control::{Reply, Request};
use crate::model::{
    ChannelId, Chore, DeliveryId, Handed, Incoming, MailId, NeedId, Posted, QueueJob, Report,
    SessionKey, Site, StopResult, Stopped,
};

pub enum Event {
    /// The gate has finished with a mail.
    Reported(MailId, Report),
    /// The gate waits for leave to go on.
    Asked(MailId, Report, oneshot::Sender<bool>),
    /// A dry run would have sent this mail.
    Rehearsed(MailId),
    /// An answer waits for leave to press a key.
    Steering(NeedId, Report, oneshot::Sender<bool>),
    Answered(NeedId, Result<(), String>),
    /// The listener waits to hear that it is on record.
    Received(ChannelId, Box<Incoming>, oneshot::Sender<()>),
    /// Why a channel's replies cannot be fetched; unset once they can.
    Listening(ChannelId, Option<String>),
    Posted(DeliveryId, Posted),
    /// A test has been tried, through a channel that is in force if one is named.
    Tested(Option<ChannelId>, Posted, oneshot::Sender<Reply>),
    Stopped(Stopped, StopResult),
    /// This line is now in its ledger.
    Entered(Box<Chore>),
    RevivalFailed(SessionKey, String),
    /// The short form of the report.
    Bulletin(String),
    Queue(Site, Box<QueueJob>, Result<Handed, String>),
    Request {
        caller: super::server::Connection,
        request: Box<Request>,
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
