//! Reads what is new in one file into a batch for the ledger.

use std::collections::HashMap;
use std::io;
use std::time::SystemTime;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::engine::{self, Metered};
use crate::host::file;
use crate::host::tail::{Cursor, Line, Progress};
use crate::model::{Charge, ConversationInfo, Span, Stamp, Usage};
use crate::policy::Policy;
use crate::store::Batch;

/// Several times the longest reply that a model can write.
const LONGEST_LINE: usize = 4 << 20;
/// Bytes of one file in one round.
pub const SLICE: u64 = 8 << 20;
/// Raised when the engines find more in a file than they did, or a model has a new `long_above`.
/// Every file is then read again.
const READER: u32 = 1;

pub struct Unread {
    pub file: Metered,
    place: ReadState,
    size: u64,
    born: i64,
    pub changed_at: SystemTime,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct ReadState {
    reader: u32,
    cursor: Cursor,
    /// In place of the cursor, for a file that is one document: the version that was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    whole: Option<Stamp>,
    /// What the engine's counter has saved.
    counter: Value,
    #[serde(rename = "particulars")]
    info: ConversationInfo,
}

/// The version of a file that has been read to its end, by its place.
pub fn finished(place: &str) -> Option<Stamp> {
    #[derive(Deserialize)]
    struct Part {
        reader: u32,
        cursor: Cursor,
        whole: Option<Stamp>,
    }
    let place = serde_json::from_str::<Part>(place).ok().filter(|it| it.reader == READER)?;
    place.whole.or(place.cursor.finished())
}

impl Unread {
    pub fn left(&self) -> u64 {
        self.size.saturating_sub(self.place.cursor.offset()).max(1)
    }
}

/// `None` if it has not changed since it was read.
pub fn unread(place: Option<String>, file: Metered) -> Option<Unread> {
    let metadata = file.path.metadata().ok()?;
    let place = place.and_then(|json| serde_json::from_str::<ReadState>(&json).ok());
    let fresh = || ReadState { reader: READER, ..ReadState::default() };
    let place = place.filter(|it| it.reader == READER).unwrap_or_else(fresh);
    let stamp = Stamp::of(&metadata);
    if place.whole.or(place.cursor.finished()) == Some(stamp) {
        return None;
    }
    let changed = metadata.modified().ok()?;
    let made = metadata.created().map_or(changed, |made| made.min(changed));
    let born = Timestamp::try_from(made).ok()?.as_millisecond();
    Some(Unread { file, place, size: metadata.len(), born, changed_at: changed })
}

/// One slice of a file, and the file again if there is more. One that cannot be read now is met
/// again at the next sweep.
pub fn read(mut unread: Unread, policy: &Policy) -> io::Result<(Batch, Option<Unread>)> {
    let Unread { file, place, born, .. } = &mut unread;
    let mut counter = engine::named(file.conversation.engine).counter(&place.counter);
    let (mut charges, now) = (Vec::<Charge>::new(), Timestamp::now());
    let mut take = |record: &[u8]| {
        for charge in counter.count(record, &mut place.info) {
            // Most replies are several lines in a row with the same counts.
            let is_same = |it: &Charge| {
                (&it.id, &it.given_id, it.usage) == (&charge.id, &charge.given_id, charge.usage)
            };
            if charge.usage != Usage::default() && !charges.last().is_some_and(is_same) {
                charges.push(charge);
            }
        }
    };
    let progress = if file.path.extension().is_some_and(|it| it == "json") {
        // One that is caught half written has another stamp once it is whole.
        place.whole = Some(Stamp::of(&file.path.metadata()?));
        take(&file::read(&file.path)?);
        Progress::UpToDate
    } else {
        place.cursor.read(&file.path, LONGEST_LINE, &mut SLICE.clone(), |line| {
            if let Line::Whole(line) = line {
                take(line);
            }
        })?
    };
    place.counter = counter.save();
    if progress == Progress::Rewritten {
        (place.cursor, place.counter) = Default::default();
    }
    let mut thresholds: HashMap<String, Option<u64>> = HashMap::new();
    for Charge { at, tariff, prompt, .. } in &mut charges {
        let look_up = || policy.prices.long_above(&tariff.model);
        let threshold = *thresholds.entry(tariff.model.clone()).or_insert_with(look_up);
        tariff.long = threshold.is_some_and(|threshold| *prompt > threshold);
        // Spend from the future would count against every ceiling until then.
        if *at > now + Span::mins(1) {
            *at = now;
        }
    }
    let info = &mut place.info;
    info.cwd = info.cwd.take().or(file.cwd.clone());
    info.title = info.title.take().map(|title| policy.redactor.clip(&title, 200));
    let batch = Batch {
        path: file.path.to_string_lossy().into_owned(),
        born: *born,
        conversation: file.conversation.clone(),
        info: info.clone(),
        is_main: file.is_main,
        charges,
        place: serde_json::to_string(&unread.place)?,
    };
    Ok((batch, (progress != Progress::UpToDate).then_some(unread)))
}
