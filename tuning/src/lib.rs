//! The judgement behind `drumfire tune`: which thread plans are worth a trial, which did best and
//! whether that is more than noise, and what to change on the host. The program runs the trials.
//!
//! This crate serves the `drumfire` program alone. Nothing in it is promised: any release may
//! change it.

mod candidate;
mod host;
mod ranking;

#[doc(hidden)]
pub use crate::{
    candidate::{Candidate, PLAN_KEYS, candidates},
    host::Host,
    ranking::{Choice, GAME_THREAD, Ranking, Row, Trial, Verdict},
};
