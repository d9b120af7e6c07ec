//! What comes to the loop from beside it.

use std::os::fd::{AsRawFd, OwnedFd};

use anyhow::{Context, Result};
use jiff::Timestamp;
use nix::sys::socket::{MsgFlags, recv};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tokio::sync::{mpsc, oneshot};

use crate::control::{Query, Reply};
use crate::decide::{Input, Request};
use crate::model::{ChannelId, Command, Denial, Exit, HostName, Posted, TestChannel};
use crate::view::Select;

pub type Messages = mpsc::UnboundedSender<Message>;

/// Each of these brings on a turn.
pub enum Message {
    Input(Input),
    /// It is answered once it is on record, with whether to go on.
    Ask(Request, oneshot::Sender<bool>),
    /// With the one host that it is for, if that was given.
    Command(Box<Command>, Option<HostName>, Connection),
    Heard(Box<super::hub::Heard>),
    /// From another host, with when it expires.
    Call(bytes::Bytes, Timestamp, oneshot::Sender<Vec<u8>>),
    Test(TestChannel, Connection),
    /// A test has been tried, through a channel that is in force if one is named.
    Tested(Option<ChannelId>, Posted, oneshot::Sender<Reply>),
    /// Why the idle inhibitor was refused; unset once it has been granted again.
    SleepRefusal(Option<String>),
    Reload,
    Stop,
}

/// It brings on no turn.
pub struct Read(pub Reading, pub Connection);

pub enum Reading {
    Health,
    Overview(Select),
    Limits(crate::view::LimitsQuery),
    Rehearse(crate::control::Broadcast),
    Pages,
    Ask(Vec<HostName>, Query),
}

/// A verb that waits for its reply.
pub struct Connection {
    pub socket: OwnedFd,
    pub pid: Option<i32>,
    pub reply: oneshot::Sender<Reply>,
}

impl Connection {
    /// It asks the system, since the daemon may have been frozen since it read the request.
    pub fn is_closed(&self) -> bool {
        recv(self.socket.as_raw_fd(), &mut [0], MsgFlags::MSG_PEEK | MsgFlags::MSG_DONTWAIT)
            == Ok(0)
    }
}

pub fn forward_signals(messages: Messages) -> Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM]).context("cannot handle signals")?;
    std::thread::spawn(move || {
        signals.forever().try_for_each(|signal| {
            messages.send(if signal == SIGHUP { Message::Reload } else { Message::Stop }).ok()
        })
    });
    Ok(())
}

pub fn unknown_caller() -> Denial {
    Exit::Refused.because("the daemon cannot tell who is calling")
}
