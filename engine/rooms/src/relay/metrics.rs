//! A relay's metrics.

use drumfire_core::{Metric, Samples};

use super::counts::{DENIALS, DISMISSALS};
use super::handle::RelayHandle;

impl RelayHandle {
    /// The relay's figures, under the names that `/metrics` has.
    pub fn metrics(&self) -> Vec<Metric> {
        let (totals, usage, counts) =
            (self.0.directory.lock().totals(), &self.0.usage, &self.0.counts);
        let rooms =
            [("occupied", totals.rooms - totals.vacant_rooms), ("vacant", totals.vacant_rooms)];
        let bytes =
            [("state", &usage.state), ("backlog", &usage.backlogs), ("inbound", &usage.inbound)];
        let denials = DENIALS.iter().zip(&counts.denials);
        let dismissals = DISMISSALS.iter().zip(&counts.dismissals);
        let skipped = [
            ("superseded", counts.superseded.get()),
            ("unreliable", counts.unreliable_skipped.get()),
        ];
        vec![
            Metric::gauge(
                "drumfire_rooms",
                "Rooms, by whether anybody is connected to them.",
                Samples::by("state", rooms.map(|(state, count)| (state, count as u64))),
            ),
            Metric::gauge(
                "drumfire_room_members",
                "Members who are connected.",
                totals.members as u64,
            ),
            Metric::gauge(
                "drumfire_room_holds",
                "Slots that are held for members who are away.",
                totals.holds as u64,
            ),
            Metric::gauge(
                "drumfire_room_members_behind",
                "Members for whom the relay holds a backlog.",
                usage.members_behind.get() as u64,
            ),
            Metric::gauge(
                "drumfire_room_bytes",
                "The memory that the relay holds, by use.",
                Samples::by("use", bytes.map(|(label, account)| (label, account.get() as u64))),
            ),
            Metric::counter(
                "drumfire_room_denials_total",
                "Commands that were denied, by cause.",
                Samples::by("cause", denials.map(|((_, label), count)| (*label, count.get()))),
            ),
            Metric::counter(
                "drumfire_room_dismissals_total",
                "Players turned down or put out, by cause.",
                Samples::by("cause", dismissals.map(|((_, label), count)| (*label, count.get()))),
            ),
            Metric::counter(
                "drumfire_room_evictions_total",
                "Vacant rooms that gave way at a limit.",
                totals.evictions,
            ),
            Metric::counter(
                "drumfire_room_sender_waits_total",
                "Times that a sender met a full backlog.",
                counts.sender_waits.get(),
            ),
            Metric::counter(
                "drumfire_room_skipped_total",
                "What members who were behind were not sent.",
                Samples::by("kind", skipped),
            ),
        ]
    }
}
