//! The `session` document.

use std::path::PathBuf;
use std::sync::Arc;

use super::*;

shapes! {
    Session = "model::Session" {
        key: SessionKey,
        #[serde_as(as = "Stored")] seen: Seen,
        short_name: Option<String>,
        state: State,
        since: Timestamp,
        dated: bool,
        ignored: bool,
        pause: Option<Pause>,
        exempt: bool,
        #[serde_as(as = "Option<Box<Stored>>")] incident: Option<Box<model::Incident>>,
        sends: Vec<Timestamp>,
        plan: Option<Plan>,
        restart: Option<Box<model::TurnRestart>>,
        conversations: BTreeSet<SessionId>,
        #[serde(flatten)]
        #[serde_as(as = "Stored")] contact: model::Contact,
        #[serde_as(as = "Option<Box<Stored>>")] stop: Option<Box<model::Stop>>,
        replied_at: Option<Timestamp>,
        #[serde(default)] metering: Metering,
        owner: Option<SessionKey>,
        #[serde(default)] owned: BTreeSet<SessionKey>,
        runs: Option<Box<Runs>>,
        #[serde(flatten)]
        #[serde_as(as = "Stored")] last_known: model::LastKnown,
        #[serde(rename = "departure")] loss_report: Option<LossReport>,
        revivals: Vec<Timestamp>,
        membership: Option<Membership>,
        #[serde(rename = "post")]
        #[serde_as(as = "Option<Box<Stored>>")] worker: Option<Box<model::QueueWorker>>,
        brain: Option<String>,
        summary_at: Option<Timestamp>,
        looping: Option<Box<model::Looping>>,
        work: Option<Box<model::Work>>,
        #[serde(default)] in_overage: bool,
        awaits_reset: Option<Box<model::AwaitedReset>>,
        near_limit_at: Option<Timestamp>,
        #[serde(default)] go_ons: Vec<Timestamp>,
    }

    Contact = "model::Contact" {
        touched_at: Option<Timestamp>,
        attended_at: Option<Timestamp>,
        own_prompt_at: Option<Timestamp>,
        agent_answered_at: Option<Timestamp>,
        prompted_at: Option<Timestamp>,
        undelivered: Option<(Timestamp, String)>,
        awaited: Option<(ChannelId, Timestamp)>,
    }

    LastKnown = "model::LastKnown" {
        #[serde(rename = "last_pane")] pane: Option<PaneRef>,
        was_working: bool,
    }

    Sighting = "model::Sighting" {
        engine: EngineName,
        process: ProcessId,
        id: Option<SessionId>,
        continues: Option<SessionId>,
        name: String,
        cwd: PathBuf,
        version: Option<String>,
        account: Account,
        provider: String,
        kind: SessionKind,
        pane: Option<PaneRef>,
        routes: Routes,
        transcript: Transcript,
        activity: Activity,
        since: Timestamp,
        progress_at: Option<Timestamp>,
        output_at: Option<Timestamp>,
        attached_at: Timestamp,
        prompted_at: Option<Timestamp>,
        last_words: Option<String>,
        #[serde(default)] resolutions: Vec<Resolution>,
        #[serde(default)] flagged: Vec<(Timestamp, String)>,
        #[serde(rename = "tags")]
        #[serde_as(as = "Stored")] details: model::Details,
        resume_line: Option<String>,
        #[serde(skip)] relaunch: Option<Result<Arc<Launch>, String>>,
        #[serde(skip)] stop_command: Option<Arc<Launch>>,
        evidence: Vec<String>,
        missing: Vec<String>,
    }

    #[derive(Default)]
    #[serde(default)]
    Details = "model::Details" {
        is_named: bool,
        title: Option<String>,
        aliases: Vec<String>,
        group: Option<String>,
        summary: Option<String>,
        #[serde(rename = "parked")] detached_wait: Option<String>,
        viewer: Option<ProcessId>,
        client: Option<ProcessId>,
        retry_with: Option<String>,
        #[serde(rename = "queues")] queues_text: bool,
        strange_layout: bool,
        is_suspended: bool,
        unpriced: Option<String>,
        advice: Option<String>,
        #[serde(skip)] quota: Vec<QuotaWindow>,
        #[serde(skip)] overage: Option<(Timestamp, Timestamp)>,
        repetition: Option<Box<model::Repetition>>,
        wait_shown: Option<String>,
        prompt_digest: Option<String>,
        compacted_at: Option<Timestamp>,
    }

    Incident = "model::Incident" {
        opened_at: Timestamp,
        retries: u32,
        resumes: u32,
        retry_failed_at: Option<Timestamp>,
        followed: bool,
        #[serde(default)] hastened: bool,
        #[serde(default)] compacted: bool,
        #[serde(default)] late_probes: u32,
        announced: Option<Timestamp>,
        alarm: Option<String>,
        error: String,
        error_at: Timestamp,
        fault: Fault,
        unzoned_reset: Option<model::Unzoned>,
        handling: Handling,
        returned_prompt: Option<String>,
    }

    Stop = "model::Stop" {
        #[serde_as(as = "Option<Stored>")] hold: Option<model::Hold>,
        stage: StopStage,
        #[serde(default)] held_runs: Vec<ProcessId>,
        #[serde(skip)] busy: bool,
    }

    Hold = "model::Hold" {
        ceiling: CeilingId,
        scope: Scope,
        kind: NeedKind,
        reason: String,
        remedy: String,
        at: Timestamp,
        lasts_from: Option<Timestamp>,
        affected: bool,
    }

    QueueWorker = "model::QueueWorker" {
        #[serde(rename = "site")] queue_id: QueueId,
        #[serde(rename = "worker")] name: String,
        task: Option<String>,
        wakes: Vec<Timestamp>,
        offered: (Vec<String>, u32),
        #[serde(rename = "handing")] lease_return: Option<LeaseReturn>,
    }
}
