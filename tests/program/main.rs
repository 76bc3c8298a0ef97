//! Tests of the `drumfire` program, run as its users run it. One module for each topic.

mod harness;
mod serve;
