//! Every integration test, in one binary, because linking is slow.

mod support;

mod answer;
mod brain;
mod broadcast;
mod ceilings;
mod chaos;
mod damage;
mod demo;
mod desktop;
mod doctor;
mod engines;
mod fuzz;
mod gate;
mod launchd;
mod limits;
mod lost;
mod meter;
mod needs;
mod nights;
mod openfleet;
mod outage;
mod phone;
mod policy;
mod queues;
mod recovery;
mod report;
mod seeing;
mod service;
mod sources;
mod stored;
mod top;
mod verbs;
mod watchdog;
mod webhook;
mod wordings;
