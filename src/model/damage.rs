//! A row of the database that cannot be read.

use crate::model::{SessionKey, words};

words! {
    RowKind {
        /// All that belongs to no one session.
        Common = "fleet",
        Session = "session",
        Need = "need",
        Thread = "thread",
        Mail = "mail",
        Delivery = "delivery",
        Bookmark = "bookmark",
        LastScan = "last_scan",
        Serial = "serial",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct BadRow {
    pub kind: RowKind,
    pub rowid: i64,
    /// The session that it is about, if enough of it is left to say.
    pub session: Option<SessionKey>,
}
