//! One host asks something of another. It first fetches a ticket, which works once and only for a few
//! seconds by its issuer's own clocks. So a call that the network has held back is never carried out late.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::{Message, Request, Subject, Subscriber};
use bytes::Bytes;
use futures_util::StreamExt;
use jiff::Timestamp;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::connect::{Connection, unreachable};
use super::keys::{CALLS, LARGEST};
use super::shared::{News, Shared};
use crate::model::{HostName, HubTrouble, Span};

/// Together they are less than a verb waits, so nothing begins after it has given up.
const KNOCK: Duration = Duration::from_millis(1500);
const TICKET: Span = Span::secs(3);
const TICKET_SIZE: usize = 16;
const MOST_TICKETS: usize = 1024;
const LONGEST_REPLY: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("does not answer, so nothing was done there")]
    Unanswered,
    #[error(
        "was asked and has not answered; if it has not begun by now it never will, and its `fleet-atc log` tells"
    )]
    InDoubt,
    #[error("cannot be sent that much through the hub")]
    TooLarge,
}

/// A call that has yet to be made.
pub struct Call {
    pub(super) shared: Arc<Shared>,
    pub(super) host: HostName,
}

impl Connection {
    async fn knock(&self, host: HostName) -> Option<Bytes> {
        let request = Request::new().timeout(Some(KNOCK));
        let reply = self.client.send_request(format!("{CALLS}.{host}"), request).await.ok()?;
        Some(reply.payload)
    }

    /// Whether a daemon of that name answers now.
    pub async fn is_answered_by(&self, host: HostName) -> bool {
        self.knock(host).await.is_some()
    }
}

impl Call {
    /// It waits for as long as the host is heard, up to `patience` beyond the life of the ticket.
    pub async fn make(self, body: &[u8], patience: Duration) -> Result<Vec<u8>, CallError> {
        let connection = self.shared.seen().connection.clone().ok_or(CallError::Unanswered)?;
        let client = &connection.client;
        if body.len() + TICKET_SIZE > LARGEST.min(client.max_payload()) {
            return Err(CallError::TooLarge);
        }
        let ticket = connection.knock(self.host).await.ok_or(CallError::Unanswered)?;
        let (inbox, subject) = (client.new_inbox(), format!("{CALLS}.{}", self.host));
        let mut parts = client.subscribe(inbox.clone()).await.map_err(|_| CallError::Unanswered)?;
        let exchange = async {
            client
                .publish_with_reply(subject, inbox, [&ticket, body].concat().into())
                .await
                .ok()?;
            let mut reply = Vec::new();
            while let Some(part) = parts.next().await.filter(|_| reply.len() < LONGEST_REPLY) {
                if part.payload.is_empty() {
                    return Some(reply).filter(|it| !it.is_empty());
                }
                reply.extend(part.payload);
            }
            None
        };
        let silence = async {
            tokio::time::sleep(TICKET.std()).await;
            let began = Instant::now();
            let is_heard = || {
                self.shared
                    .seen()
                    .hosts
                    .get(&self.host)
                    .is_some_and(|it| it.pulse.is_fresh(Timestamp::now()))
            };
            while began.elapsed() < patience && is_heard() {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        };
        tokio::select! {
            reply = exchange => reply.ok_or(CallError::InDoubt),
            () = silence => Err(CallError::InDoubt),
        }
    }
}

/// One clock runs on in a sleep, and the other is never set back.
struct Ticket([u8; TICKET_SIZE], Timestamp, Instant);

pub async fn serve(
    shared: &Shared,
    connection: &Connection,
    mut calls: Subscriber,
) -> Result<Infallible, HubTrouble> {
    let (mut tickets, mut replies) = (VecDeque::<Ticket>::new(), JoinSet::new());
    while let Some(Message { payload, reply: inbox, .. }) = calls.next().await {
        let Some(inbox) = inbox.filter(|_| payload.len() <= LARGEST) else {
            shared.complain("for this host is no call, or is over 1 MiB".into());
            continue;
        };
        let (now, client) = (Timestamp::now(), connection.client.clone());
        tickets
            .retain(|Ticket(_, expires, issued)| now < *expires && issued.elapsed() < TICKET.std());
        if payload.is_empty() {
            let ticket = Ticket(fastrand::u128(..).to_be_bytes(), now + TICKET, Instant::now());
            client.publish(inbox, ticket.0.to_vec().into()).await.map_err(unreachable)?;
            tickets.push_back(ticket);
            tickets.drain(..tickets.len().saturating_sub(MOST_TICKETS));
        } else if let Some(index) = tickets.iter().position(|it| payload.starts_with(&it.0))
            && let Some(Ticket(_, expires, _)) = tickets.remove(index)
        {
            let (reply, answer) = oneshot::channel();
            (shared.tell)(News::Call { body: payload.slice(TICKET_SIZE..), expires, reply });
            while replies.try_join_next().is_some() {}
            replies.spawn(async move { send(&client, inbox, answer.await.ok()?.into()).await });
        }
    }
    Err(unreachable("it has hung up"))
}

/// In parts that the server takes, and then an empty one.
async fn send(client: &async_nats::Client, inbox: Subject, reply: Bytes) -> Option<()> {
    for part in reply.chunks(client.max_payload().clamp(1, LARGEST)).chain([&[][..]]) {
        client.publish(inbox.clone(), reply.slice_ref(part)).await.ok()?;
    }
    Some(())
}
