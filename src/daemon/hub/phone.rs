//! Passes a message from the phone to the host that it is for. That host carries it out and replies,
//! as it would alone.

use tokio::sync::oneshot;

use super::{Call, Place};
use crate::control::Reply;
use crate::daemon::Daemon;
use crate::daemon::message::{Message, Messages};
use crate::decide::{self, Addressee, Input, Request};
use crate::hub::Listening;
use crate::model::{Body, ChannelId, Claim, Denial, Exit, HostName, Incoming, Role, Span, text};

/// A service's clock and ours may be this far apart.
const SKEW: Span = Span::secs(30);

/// What has been heard, and who waits for it to be on record.
pub struct Heard {
    pub channel: ChannelId,
    pub incoming: Incoming,
    pub listening: Listening,
    pub recorded: oneshot::Sender<bool>,
    /// What the other hosts make of it, once they have been asked.
    pub claims: Option<Vec<(HostName, Claim)>>,
}

fn take_here(messages: &Messages, heard: Heard, role: Role) {
    let _ = messages.send(Message::Ask(
        Request::Phone(heard.channel, heard.incoming.into(), role),
        heard.recorded,
    ));
}

impl Daemon {
    pub(in crate::daemon) fn address_of(&self, channel: &ChannelId) -> Option<String> {
        self.link()?.channels().into_iter().find(|it| it.1 == *channel).map(|it| it.0)
    }

    /// `None` if its words name no host, and no session of any.
    fn place_of_text(&self, incoming: &Incoming) -> Result<Option<Place>, Denial> {
        let Body::Text { text, .. } = &incoming.body else { return Ok(None) };
        match decide::addressee(text) {
            Addressee::AllHosts => Ok(Some(Place::Everywhere)),
            Addressee::Host(host) => Ok(Some(self.place_of_host(host))),
            // A late answer must not go to another host's need of the same number.
            Addressee::Need(id) => self.locate(&id.to_string())?.map(Some).ok_or_else(|| {
                Exit::Usage.because(format!(
                    "each host has its own {id}, so write it as the message does, like {id}@{}",
                    self.memory().hub.name
                ))
            }),
            Addressee::Session(names) => {
                for name in names {
                    if name
                        .parse::<crate::model::OnHost<crate::model::SessionKey>>()
                        .is_ok_and(|it| it.host.is_none())
                    {
                        return Err(Exit::Usage.because(format!("each host has its own {name}, so write the session's name, or {name}@HOST")));
                    }
                    let is_known = |it: &Place| !matches!(it, Place::On(host) if !self.memory().hub.hosts.contains_key(host));
                    if let Some(place) = self.locate(name)?.filter(is_known) {
                        return Ok(Some(place));
                    }
                }
                Ok(None)
            }
        }
    }

    pub(in crate::daemon) fn hear(&mut self, heard: Heard) {
        let (messages, hub) = (self.lines.messages.clone(), &self.memory().hub);
        let (own, incoming) =
            (decide::claim(self.memory(), &heard.channel, &heard.incoming), &heard.incoming);
        // A stranger's text gets no further than this.
        let is_strangers = !incoming.authenticated && matches!(incoming.body, Body::Text { .. });
        if hub.hosts.is_empty() || own == Claim::Seen {
            return take_here(&messages, heard, Role::Lead);
        }
        let address =
            self.address_of(&heard.channel).filter(|_| heard.listening == Listening::ForAll);
        let Some(address) = address else {
            return match own == Claim::Own || (!is_strangers && self.is_plainly_ours(incoming)) {
                true => take_here(&messages, heard, Role::Lead),
                false => drop(heard.recorded.send(true)),
            };
        };
        if is_strangers {
            return take_here(&messages, heard, Role::Lead);
        }
        let Some(claims) = &heard.claims else {
            let replies = self.call_each(
                hub.heard().map(|it| it.0).collect(),
                &Call::Claim(address, incoming.clone()),
            );
            let claim = |(host, reply)| {
                if let Reply::Claim(claim) = reply { Some((host, claim)) } else { None }
            };
            self.tasks.start(replies, move |replies| {
                let claims =
                    Some(replies.unwrap_or_default().into_iter().filter_map(claim).collect());
                Some(Message::Heard(Heard { claims, ..heard }.into()))
            });
            return;
        };
        // Of equal claims the last wins, which is ours.
        let (host, claim) = claims
            .iter()
            .copied()
            .chain([(hub.name, own)])
            .max_by_key(|it| it.1)
            .unwrap_or((hub.name, own));
        let place = match claim {
            Claim::Seen => Ok(None),
            Claim::Own => Ok(Some(self.place_of_host(host))),
            Claim::Brain | Claim::Nothing => {
                self.place_of_text(incoming).map(|it| it.or(Some(self.place_of_host(host))))
            }
        };
        self.pass_on(heard, address, place);
    }

    /// With no hub to ask. What was written before that was lost has had its answer from another host.
    fn is_plainly_ours(&self, incoming: &Incoming) -> bool {
        let (hub, Some(link)) = (&self.memory().hub, self.link()) else { return false };
        let Body::Text { text, reply_to: None } = &incoming.body else { return false };
        let knows_all_names = hub.hosts.keys().all(|&host| !link.pages(host).is_empty());
        hub.loss.as_ref().is_some_and(|it| it.since < incoming.at + SKEW)
            && match self.place_of_text(incoming) {
                Ok(Some(Place::Here)) => {
                    knows_all_names || text.contains(&format!("@{}", hub.name))
                }
                Ok(Some(Place::Everywhere)) => true,
                Ok(None) => hub.is_speaker && self.memory().brains.is_empty(),
                Ok(Some(Place::On(_))) | Err(_) => false,
            }
    }

    /// With no place, it has been dealt with before.
    fn pass_on(&mut self, heard: Heard, address: String, place: Result<Option<Place>, Denial>) {
        let role_of = |host| match &place {
            Ok(Some(place)) if *place == self.place_of_host(host) => Role::Lead,
            Ok(Some(Place::Everywhere)) if self.place_of_host(host) == Place::Here => Role::Lead,
            Ok(Some(Place::Everywhere)) => Role::Follow,
            _ => Role::Note,
        };
        let mut hosts = self.other_hosts();
        hosts.extend(
            place
                .iter()
                .flatten()
                .filter_map(|it| if let Place::On(host) = it { Some(*host) } else { None })
                .filter(|it| !self.memory().hub.hosts.contains_key(it)),
        );
        let is_listed =
            matches!(&heard.incoming.body, Body::Text { text, .. } if decide::is_list(text));
        let calls = hosts.iter().map(|&host| {
            let (role, call) = (
                role_of(host),
                self.call(
                    host,
                    &Call::Phone(address.clone(), heard.incoming.clone(), role_of(host)),
                ),
            );
            // A list says for itself who is missing from it.
            async move {
                if let Reply::Denied(denial) = call.await {
                    Some(denial).filter(|_| role != Role::Note && !is_listed)
                } else {
                    None
                }
            }
        });
        let (calls, own) = (
            futures_util::future::join_all(Vec::from_iter(calls)),
            role_of(self.memory().hub.name),
        );
        let (messages, refusal) = (self.lines.messages.clone(), place.err());
        self.tasks.start(calls, move |denials| {
            let (channel, denials) = (heard.channel.clone(), denials.unwrap_or_default());
            take_here(&messages, heard, own);
            let lines = refusal.into_iter().chain(denials.into_iter().flatten());
            let words = Vec::from_iter(lines.map(|it| format!("{}.", text::sentence(&it.message))))
                .join("\n");
            (!words.is_empty())
                .then(|| Message::Input(Input::WrittenUp(channel, "not done".into(), words)))
        });
    }
}
