//! The `need`, `thread`, `mail` and `delivery` documents.

use super::*;

shapes! {
    Need = "model::Need" {
        fields: NeedFields,
        cause: Cause,
        quiet: bool,
        #[serde(default)] can_wait: bool,
        pushed: BTreeSet<ChannelId>,
    }

    #[derive(Default)]
    #[serde(default)]
    Thread = "model::Thread" {
        name: String,
        key: Option<SessionKey>,
        dialog: Option<Dialog>,
        asked_at: Timestamp,
        closed_at: Option<Timestamp>,
        answered: bool,
        answer: Option<String>,
        #[serde_as(as = "Option<Stored>")] attempt: Option<model::Attempt>,
        draft: Vec<Choice>,
        ticked: Vec<usize>,
        buttons: BTreeMap<String, Button>,
        messages: BTreeMap<ChannelId, Vec<String>>,
        deferred_at: Option<Timestamp>,
        pushed_at: Option<Timestamp>,
        reminders: usize,
        missed: BTreeMap<ChannelId, String>,
        fallbacks: BTreeSet<ChannelId>,
    }

    Attempt = "model::Attempt" {
        choices: Vec<Choice>,
        expected: Vec<String>,
        approves: Option<bool>,
        summary: String,
        by_agent: bool,
        origin: Option<ChannelId>,
        stage: Stage,
        stepped_at: Timestamp,
        failure: Option<String>,
        #[serde(skip)] busy: bool,
    }

    Mail = "model::Mail" {
        session: SessionKey,
        text: String,
        purpose: Purpose,
        #[serde(default)] queued: Queued,
        error: Option<String>,
        staggered: bool,
        expires: Option<Timestamp>,
        stage: Stage,
        intended_at: Option<Timestamp>,
        stepped_at: Timestamp,
        enters: u8,
        counted: bool,
        #[serde(rename = "hold")] delay: Option<Delay>,
        stuck: Option<String>,
        answers: Option<NeedId>,
        rest: Option<Timestamp>,
        #[serde(default)] is_followed: bool,
        origin: Option<ChannelId>,
        #[serde(default)] delay_told: bool,
        #[serde(skip)] has_arrived: bool,
        #[serde(skip)] busy: bool,
    }

    Delivery = "model::Delivery" {
        message_id: String,
        channel: ChannelId,
        alert: Alert,
        at: Timestamp,
        attempts: u32,
        due: Timestamp,
        #[serde(default, rename = "dress")]
        #[serde_as(as = "Stored")] presentation: model::Presentation,
        expires: Option<Timestamp>,
        #[serde(default)] topic: Option<String>,
        #[serde(default)] in_doubt: bool,
        #[serde(skip)] busy: bool,
    }

    #[derive(Default)]
    #[serde(default)]
    Presentation = "model::Presentation" {
        #[serde(rename = "manner")] kind: PushKind,
        is_urgent: bool,
        part: usize,
        buttons: Vec<Label>,
        note: Option<String>,
        earlier: Vec<String>,
    }
}
