//! The one `fleet` document: all of the memory that has no document of its own.

use serde_with::Seq;

use super::*;

shapes! {
    #[derive(Default)]
    #[serde(default)]
    Memory = "model::Memory" {
        #[serde(skip)] sessions: BTreeMap<SessionKey, model::Session>,
        #[serde(skip)] needs: model::Needs,
        #[serde(skip)] threads: BTreeMap<NeedId, model::Thread>,
        #[serde(skip)] mailbox: BTreeMap<MailId, model::Mail>,
        #[serde(skip)] outbox: BTreeMap<DeliveryId, model::Delivery>,
        #[serde(flatten)] install: Install,
        #[serde(flatten)]
        #[serde_as(as = "Stored")] last: model::LastIds,
        #[serde(flatten)] person: Person,
        #[serde(flatten)] clock: Clock,
        #[serde(flatten)]
        #[serde_as(as = "Stored")] ceilings: model::Ceilings,
        #[serde(flatten)]
        #[serde_as(as = "Stored")] notify: model::Notify,
        hub: model::Hub,
        pause: Option<Pause>,
        outages: BTreeMap<String, Outage>,
        #[serde_as(as = "BTreeMap<_, Stored>")] brains: BTreeMap<String, model::Brain>,
        #[serde(rename = "pleas")] escalations: Vec<Escalation>,
        dismissed: Vec<Dismissal>,
        revivals: Vec<PendingRevival>,
        #[serde_as(as = "Vec<Stored>")] queues: Vec<model::QueueState>,
        sources: BTreeMap<String, String>,
        quotas: Vec<model::Quota>,
        damage: Option<String>,
        forgotten_before: Option<Timestamp>,
    }

    #[derive(Default)]
    #[serde(default)]
    LastIds = "model::LastIds" {
        #[serde(rename = "last_session")] session: u64,
        #[serde(rename = "last_need")] need: u64,
        #[serde(rename = "last_mail")] mail: u64,
        #[serde(rename = "last_delivery")] delivery: u64,
    }

    #[derive(Default)]
    #[serde(default)]
    Ceilings = "model::Ceilings" {
        #[serde_as(as = "Vec<Stored>")] limits: Vec<model::Ceiling>,
        #[serde_as(as = "Vec<Stored>")] lapsed: Vec<model::Ceiling>,
        #[serde_as(as = "Seq<(_, _)>")] raised: BTreeMap<CeilingId, Budget>,
        #[serde_as(as = "Seq<(_, _)>")] warned: BTreeMap<CeilingId, BTreeSet<Warned>>,
        #[serde_as(as = "Seq<(_, _)>")] breaches: BTreeMap<CeilingId, Breach>,
        #[serde_as(as = "BTreeMap<_, Stored>")] member_stops: BTreeMap<String, model::MemberStop>,
    }

    Ceiling = "model::Ceiling" {
        id: CeilingId,
        scope: Scope,
        since: Timestamp,
        budget: Option<Budget>,
        deadline: Option<Timestamp>,
        ends: Timestamp,
        rebase: Option<Rebase>,
        keep: Option<model::Reserve>,
    }

    MemberStop = "model::MemberStop" {
        place: Membership,
        #[serde_as(as = "Stored")] stop: model::Stop,
    }

    #[derive(Default)]
    #[serde(default)]
    Notify = "model::Notify" {
        notices: Vec<Notice>,
        #[serde_as(as = "Seq<(_, _)>")] noticed: BTreeMap<Topic, Timestamp>,
        problems: BTreeMap<String, Timestamp>,
        channels: BTreeMap<ChannelId, ChannelHealth>,
        inboxes: BTreeMap<ChannelId, Inbox>,
        #[serde(rename = "bulletin")] report: Option<ReportSchedule>,
    }

    Brain = "model::Brain" {
        #[serde(rename = "charter")] setup: BrainSetup,
        session: Option<SessionKey>,
        beat_at: Timestamp,
        due: bool,
        nudged_at: Option<Timestamp>,
        told: Told,
        nudge: Option<(MailId, Told)>,
        heard_until: Timestamp,
        restarts: Vec<Timestamp>,
    }

    QueueState = "model::QueueState" {
        #[serde(rename = "site")] queue_id: QueueId,
        #[serde(rename = "board")] snapshot: QueueSnapshot,
        error: Option<String>,
        losses: BTreeMap<String, (u32, Timestamp)>,
        comments: Vec<Comment>,
    }
}
