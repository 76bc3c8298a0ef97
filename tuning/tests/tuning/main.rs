//! Machines, plans, profiles and the sweep, against described topologies.

mod advice;
mod candidates;
mod machines;
mod plans;
mod profiles;
mod ranking;
mod topology;
