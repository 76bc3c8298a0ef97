//! What a peer can make us hold with items far smaller than the entries that keep them.

use super::*;
use crate::Config;
use crate::event_batch::EventBatch;
use crate::internals::Surroundings;
use crate::wire::item::Holds;
use crate::wire::item::Piece;

const WINDOW: usize = 64 << 10;

fn with_context(test: impl FnOnce(&mut Incoming, &mut Context<'_>)) {
    let config = Config::default().with("limits.receive_window", WINDOW).unwrap();
    test(&mut Incoming::new(PlayerId::SERVER), &mut Surroundings::new(&config).context());
}

fn origin(number: u64) -> Origin {
    Origin { number, item: 1, arrived: Time::ZERO }
}

#[test]
fn tiny_segments_behind_a_gap_hold_about_two_windows_and_none_is_lost() {
    for channel in [Channel::RELIABLE, Channel::ORDERED] {
        with_context(|incoming, cx| {
            let mut is_refused = |offset: &u64, cx: &mut Context<'_>| {
                let segment =
                    Segment { channel, holds: Holds::Messages, offset: *offset, data: &[0] };
                incoming.segment(segment, origin(*offset), false, cx).unwrap() == Taken::Refused
            };
            let refused: Vec<u64> =
                (1..WINDOW as u64).filter(|offset| is_refused(offset, cx)).collect();
            assert!(cx.thread.memory.streams < 2 * WINDOW + 100);
            assert_eq!(cx.thread.counters[Counter::MemoryRefusals], refused.len() as u64);
            assert!(![0].iter().chain(&refused).any(|offset| is_refused(offset, cx)));
            assert_eq!((cx.events.entries.len(), cx.thread.memory.streams), (WINDOW, 0));
        });
    }
}

#[test]
fn tiny_fragments_leave_few_messages_to_search_and_the_newest_still_completes() {
    with_context(|incoming, cx| {
        let mut take = |piece, data: &[u8], number, cx: &mut Context<'_>| {
            let progress = incoming.reassembly().add(piece, data, origin(number), cx);
            incoming.reassembled(progress, origin(number), true, cx).unwrap();
        };
        let first = Piece::First { count: 2, channel: Channel::UNRELIABLE, key: 0 };
        (0..1000).for_each(|number| take(first, &[1], number, cx));
        assert_eq!(cx.thread.counters[Counter::ReassemblyExpired], 1000 - 256);
        take(Piece::Later { distance: 1 }, &[2], 1000, cx);
        assert_eq!(cx.events.entries.len(), 1);
    });
}

#[test]
fn repeated_segments_out_of_order_add_nothing_to_the_events() {
    with_context(|incoming, cx| {
        let segment =
            Segment { channel: Channel::ORDERED, holds: Holds::Messages, offset: 0, data: &[0] };
        incoming.segment(segment, origin(9), false, cx).unwrap();
        *cx.events = EventBatch::default();
        incoming.segment(segment, origin(8), false, cx).unwrap();
        assert_eq!((cx.events.entries.len(), cx.events.disordered.len()), (0, 0));
    });
}
