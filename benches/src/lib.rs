//! The comparison of drumfire with other game transports.
//!
//! `rows` says what is run and what the targets are. Each entry of a row is a `trial`: a server and
//! a load process (`child`) that run a `workload` over a `transport`, through the `relay` if the row
//! has a link. `results` takes the medians, `target` judges them, and `report` writes them out.
//! `scaling` stands apart: it compares drumfire with itself.

mod child;
mod clock;
mod command;
mod contender;
mod figure;
mod job;
mod links;
mod machine;
mod relay;
mod report;
mod results;
mod rows;
mod scaling;
mod tally;
mod target;
mod transport;
mod trial;
mod veth;
mod workload;

pub use command::compare;
pub use scaling::scaling;
