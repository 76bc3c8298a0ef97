//! A server's reports of when a client's datagrams arrived, from which the client takes its
//! [lead](super::lead).

use std::time::Duration;

use crate::outgoing::packet::Packet;
use crate::time::Time;
use crate::wire::item::Item;

const REPORT_INTERVAL: Duration = Duration::from_millis(250);

/// Of the datagrams since the last report, it names the one that ended the longest silence. That is
/// the one that was delayed most, if the client sends evenly.
#[derive(Debug, Default)]
pub struct Arrivals {
    /// Zero while there is nothing to report.
    silence_micros: u32,
    number: u32,
    arrived: Time,
    next_report: Time,
}

impl Arrivals {
    /// For a connection on which none is ever due.
    pub fn unreported() -> Arrivals {
        Arrivals { next_report: Time::NEVER, ..Arrivals::default() }
    }

    #[inline]
    pub fn note(&mut self, number: u32, arrived: Time, silence: Duration) {
        let silence_micros = u32::try_from(silence.as_micros() + 1).unwrap_or(u32::MAX);
        if silence_micros > self.silence_micros {
            *self = Arrivals { silence_micros, number, arrived, ..*self };
        }
    }

    /// It rides in a datagram that leaves anyway.
    #[inline]
    pub fn write(&mut self, packet: &mut Packet<'_>, now: Time) {
        if now >= self.next_report
            && self.silence_micros > 0
            && packet.try_put(&Item::Arrival { number: self.number, micros: self.arrived.0 / 1000 })
        {
            self.silence_micros = 0;
            self.next_report = now + REPORT_INTERVAL;
        }
    }
}
