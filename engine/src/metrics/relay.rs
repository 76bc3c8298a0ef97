//! A relay's metrics. Runs on `df-metrics`.

use std::fmt;
use std::time::Duration;

use super::Subject;
use super::exposition::Exposition;
use crate::rooms::RelayHandle;
use crate::rooms::relay::counts::{DENIALS, DISMISSALS};

impl Subject for RelayHandle {
    fn expose(&self, out: &mut Exposition<'_>) -> fmt::Result {
        let (totals, usage, counts) = (self.0.directory().totals(), &self.0.usage, &self.0.counts);
        let (occupied, vacant) = (totals.rooms - totals.vacant_rooms, totals.vacant_rooms);
        out.gauge("drumfire_rooms", "Rooms, by whether anybody is connected to them.")?
            .by("state", [("occupied", occupied as u64), ("vacant", vacant as u64)])?;
        out.gauge("drumfire_room_members", "Members who are connected.")?
            .is(totals.members as u64)?;
        out.gauge("drumfire_room_holds", "Places that are held for members who are away.")?
            .is(totals.holds as u64)?;
        out.gauge("drumfire_room_members_behind", "Members for whom the relay holds a backlog.")?
            .is(usage.members_behind.get() as u64)?;
        let bytes =
            [("state", &usage.state), ("backlog", &usage.backlogs), ("inbound", &usage.inbound)];
        out.gauge("drumfire_room_bytes", "The memory that the relay holds, by use.")?
            .by("use", bytes.map(|(label, usage)| (label, usage.get() as u64)))?;

        let denials = DENIALS.iter().zip(&counts.denials);
        out.counter("drumfire_room_denials_total", "Commands that were denied, by cause.")?
            .by("cause", denials.map(|((_, label), count)| (*label, count.get())))?;
        let dismissals = DISMISSALS.iter().zip(&counts.dismissals);
        out.counter("drumfire_room_dismissals_total", "Players turned down or put out, by cause.")?
            .by("cause", dismissals.map(|((_, label), count)| (*label, count.get())))?;
        out.counter("drumfire_room_evictions_total", "Vacant rooms that gave way at a limit.")?
            .is(totals.evictions)?;
        out.counter("drumfire_room_sender_waits_total", "Times that a sender met a full backlog.")?
            .is(counts.sender_waits.get())?;
        let skipped = [
            ("superseded", counts.superseded.get()),
            ("unreliable", counts.unreliable_skipped.get()),
        ];
        out.counter("drumfire_room_skipped_total", "What members who were behind were not sent.")?
            .by("kind", skipped)
    }

    /// The server watches the workers' inboxes.
    fn stalled(&self, _: Duration) -> Option<String> {
        None
    }
}
