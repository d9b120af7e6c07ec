//! Every integration test, in one binary, because linking is slow.

mod support;

mod gate;
mod limits;
mod needs;
mod nights;
mod outage;
mod policy;
mod recovery;
mod seeing;
mod verbs;
mod webhook;
mod wordings;
