//! The server under load, as the main thread sees it.

mod child;
pub mod gauges;
pub mod parent_watchdog;
mod scrape;

use std::net::SocketAddr;

use self::child::Child;
use self::gauges::Gauges;
use self::scrape::scrape;
use crate::error::Error;
use crate::spec::Target;
use crate::workload::Workload;

pub enum Server {
    Own(Child),
    Given { address: SocketAddr, metrics: Option<SocketAddr> },
}

impl Server {
    pub fn open(target: Target, workload: &Workload) -> Result<Server, Error> {
        Ok(match target {
            Target::Own => Server::Own(Child::start(workload)?),
            Target::Given { address, metrics } => {
                metrics.map(scrape).transpose()?;
                Server::Given { address, metrics }
            }
        })
    }

    pub fn address(&self) -> SocketAddr {
        match self {
            Server::Own(child) => child.address(),
            Server::Given { address, .. } => *address,
        }
    }

    /// Fails if our own server has ended.
    pub fn check(&mut self) -> Result<(), Error> {
        match self {
            Server::Own(child) => child.check(),
            Server::Given { .. } => Ok(()),
        }
    }

    pub fn gauges(&mut self) -> Result<Option<Gauges>, Error> {
        match self {
            Server::Own(child) => child.gauges().map(Some),
            // An overloaded server may miss a scrape, and that run is the one that matters most.
            Server::Given { metrics, .. } => Ok(metrics.and_then(|address| scrape(address).ok())),
        }
    }
}
