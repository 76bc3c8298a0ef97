//! Tests of the `drumfire` program, run as its users run it. One module for each topic.

mod drain;
mod harness;
mod keys;
mod rooms;
mod serve;
