//! Every tuned number of the default law. `figures sensitivity` moves each, and shows what it does.

macro_rules! parameters {
    ($($(#[$reason:meta])+ $name:ident = $value:expr;)+) => {
        /// Times are in seconds, sizes in bytes and rates in bytes a second.
        #[derive(Clone, Copy, Debug)]
        pub struct Parameters {
            $($(#[$reason])+ pub $name: f64,)+
        }

        impl Default for Parameters {
            fn default() -> Parameters {
                Parameters { $($name: $value,)+ }
            }
        }

        impl Parameters {
            /// Each one's name, and the value to change.
            pub fn each(&mut self) -> Vec<(&'static str, &mut f64)> {
                vec![$((stringify!($name), &mut self.$name),)+]
            }
        }
    };
}

parameters! {
    /// What a transfer may send before any acknowledgement: ten datagrams, as in RFC 6928.
    first_window = 12_000.0;
    /// The queue that transfers may cause on a steady link. Snapshots wait behind it.
    target_queue = 0.0042;
    /// The same as a share of the round trip, if that is more. A long path is slow to refill, so
    /// noise must not be taken for a queue there.
    target_share = 0.035;
    /// The queue that game traffic may cause before it is held back, and that no competing flow adds to.
    game_queue = 0.08;
    /// How late an acknowledgement may be before game traffic is held to the window. Wi-Fi's scans take less.
    longest_stall = 0.3;
    /// How much queue it takes to bridge gaps of a given size.
    margin_per_jitter = 2.7;
    /// The most queue that is kept for that. It trades goodput for timeliness on a radio link.
    max_margin = 0.05;
    /// The share of the margin that is part of the target. The rest may become part of the base.
    margin_in_target = 0.27;
    /// The delivery rate and the jitter are averaged over this and a round trip.
    memory = 0.08;
    /// The base follows the margin within this time, since a busy link with jitter never repeats the
    /// least RTT that it gave when idle.
    base_drift = 3.0;
    /// A queue stands once it has lasted so many times its target. Less would take the trickle
    /// between a radio link's bursts for its rate.
    watch = 4.0;
    /// How far under a full window a drain goes, so that the queue really empties.
    drain_depth = 0.03;
    /// Each round trip adds the square root of this times the window. Small flows so gain on large ones.
    growth = 22.0;
    /// The share of the unused margin that is filled in each round trip.
    margin_gain = 0.7;
    /// Growth gains this share of the window times the square of the round trips since the last
    /// drain, which finds a link that has become much faster.
    acceleration = 0.003;
    /// How far the window may run ahead of what the path has delivered, as a share of that.
    max_lead = 0.7;
    /// Room above the ack clock, so that pacing smooths the flow and the window limits it.
    pacing_lead = 0.4;
    /// Above this loss the pace stays under the pairs' capacity, since a buffer may be overflowing.
    notable_loss = 0.01;
    /// Loss above this is congestion, queue or no queue.
    heavy_loss = 0.2;
    /// The share of the window that such a loss takes, or any loss while competing; as in CUBIC.
    backoff = 0.3;
    /// A queue that has not been seen empty for this long is checked, at a multiple of it on the clock.
    check_period = 0.5;
    /// How long a short queue must outlast a check to be somebody else's. Within that time, every
    /// other connection of this server that shares it has either seen it empty or joined the check.
    verdict_time = 1.0;
    /// How often a competing flow checks whether the other is still there. A pace that loss has
    /// limited doubles in this time.
    recheck = 16.0;
    /// The most time on the link that is put down to one datagram. Those that the engine fills take
    /// a quarter of it.
    max_datagram_time = 0.08;
    /// The most prompt acknowledgements that are asked for in a window.
    acks_per_window = 20.0;
}

impl Parameters {
    pub(super) fn drain_gain(&self) -> f64 {
        1.0 - self.drain_depth
    }
}
