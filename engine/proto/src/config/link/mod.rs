//! The description of a simulated link, as `link.simulate` and `--link` take it.

pub mod trace;

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use self::trace::Trace;
use super::syntax::{Count, Size, Span, Syntax, quantity};
use crate::time::{Time, nanos};

/// Names for whole sets of terms. `docs/guide/links.md` lists them.
pub const PRESETS: [(&str, &str); 5] = [
    ("wifi", "rtt=20ms,jitter=4ms,loss=0.2%,rate=50mbit,queue=250kb,stall=100ms/2s"),
    ("dsl", "rtt=30ms,loss=0.1%,down.rate=16mbit,up.rate=1mbit,queue=100kb"),
    (
        "lte",
        "rtt=50ms,jitter=8ms,loss=0.5%,burst=2,down.rate=30mbit,up.rate=8mbit,swing=10,queue=500kb",
    ),
    (
        "3g",
        "rtt=120ms,jitter=20ms,loss=1%,burst=2,down.rate=3mbit,up.rate=600kbit,swing=5,queue=200kb",
    ),
    ("satellite", "rtt=600ms,jitter=10ms,loss=0.5%,burst=2,down.rate=20mbit,up.rate=2mbit"),
];

/// Both directions between a player and the server.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PathSpec {
    /// Towards the server.
    pub up: LinkSpec,
    pub down: LinkSpec,
}

/// What one direction does to datagrams. Shares are from 0 to 1.
///
/// Stalls, outages and traces count time from when the client was made, so both directions stall
/// together. A trace is read then, and a missing or malformed file is an error.
#[derive(Clone, Debug, PartialEq)]
pub struct LinkSpec {
    /// This direction takes half of it.
    pub rtt: Duration,
    /// Up to so much more delay, which keeps the order as a radio link does.
    pub jitter: Duration,
    pub loss: f64,
    /// The mean length of a run of losses. Runs of mean length n > 1 can lose at most n / (n + 1)
    /// of the datagrams.
    pub burst: usize,
    /// The share held back by `reorder_delay`, and overtaken.
    pub reorder: f64,
    pub reorder_delay: Duration,
    pub duplicate: f64,
    /// The share with one bit flipped.
    pub corrupt: f64,
    pub capacity: Option<Capacity>,
    /// A [`Capacity::Rate`] wanders between itself and so many times less.
    pub swing: usize,
    /// The bottleneck's queue in bytes; by default one bandwidth-delay product.
    pub queue: Option<usize>,
    /// Packets over this size, with IP and UDP headers, vanish.
    pub mtu: Option<usize>,
    /// What would arrive during a stall arrives at its end, all at once.
    pub stall: Option<Periodic>,
    /// What would arrive during an outage is lost.
    pub outage: Option<Periodic>,
}

/// What the bottleneck can carry.
#[derive(Clone, Debug, PartialEq)]
pub enum Capacity {
    /// Bits a second.
    Rate(f64),
    /// A trace that [`PathSpec::load`] has yet to read. Until then the link carries nothing.
    File(String),
    Trace(Arc<Trace>),
}

/// The last `length` of every `period`, which is longer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Periodic {
    pub length: Duration,
    pub period: Duration,
}

impl Periodic {
    /// The end of the spell that `time` falls in, if any.
    pub fn end_of(self, time: Time) -> Option<Time> {
        let left = self.period - Duration::from_nanos(time.0.checked_rem(nanos(self.period))?);
        (left <= self.length).then(|| time + left)
    }

    fn parse(text: &str) -> Option<Periodic> {
        let (length, period) = text.split_once('/')?;
        let [length, period] = [length, period].map(|span| Span(1, 3_600_000).parse(span.trim()));
        // `Span` shows whole microseconds, and the two must still differ when read back.
        Some(Periodic { length: length?, period: period? })
            .filter(|spell| spell.length.as_micros() < spell.period.as_micros())
    }
}

impl Default for LinkSpec {
    fn default() -> LinkSpec {
        LinkSpec {
            rtt: Duration::ZERO,
            jitter: Duration::ZERO,
            loss: 0.0,
            burst: 1,
            reorder: 0.0,
            reorder_delay: Duration::from_millis(3),
            duplicate: 0.0,
            corrupt: 0.0,
            capacity: None,
            swing: 1,
            queue: None,
            mtu: None,
            stall: None,
            outage: None,
        }
    }
}

impl LinkSpec {
    fn set(&mut self, name: &str, value: &str) -> Option<()> {
        let time = || Span(0, 10_000).parse(value);
        let share = || quantity(value, &[("%", 0.01)]).filter(|share| *share <= 1.0);
        let rate = || {
            quantity(value, &[("bit", 1.0), ("kbit", 1e3), ("mbit", 1e6), ("gbit", 1e9)])
                .filter(|bits| (1e3..=1e12).contains(bits))
        };
        match name {
            "rtt" => self.rtt = time()?,
            "jitter" => self.jitter = time()?,
            "loss" => self.loss = share()?,
            "burst" => self.burst = Count(1, 10_000).parse(value)?,
            "reorder" => self.reorder = share()?,
            "reorder_delay" => self.reorder_delay = time()?,
            "duplicate" => self.duplicate = share()?,
            "corrupt" => self.corrupt = share()?,
            "rate" => self.capacity = Some(Capacity::Rate(rate()?)),
            "trace" if !value.is_empty() && !value.contains(char::is_control) => {
                self.capacity = Some(Capacity::File(value.into()))
            }
            "swing" => self.swing = Count(1, 1000).parse(value)?,
            "queue" => self.queue = Some(Size(1500, 1 << 30).parse(value)?),
            "mtu" => self.mtu = Some(Count(68, 65_535).parse(value)?),
            "stall" => self.stall = Some(Periodic::parse(value)?),
            "outage" => self.outage = Some(Periodic::parse(value)?),
            _ => return None,
        }
        Some(())
    }

    /// Each kind of term, where it is not the default.
    fn terms(&self) -> [Option<String>; 14] {
        let time = |time: Duration| Span(0, 0).show(&time);
        let share =
            |name, share: f64| (share > 0.0).then(|| format!("{name}={}%", (share * 100.0) as f32));
        let periodic =
            |name, spell: Periodic| format!("{name}={}/{}", time(spell.length), time(spell.period));
        [
            Some(format!("rtt={}", time(self.rtt))),
            (!self.jitter.is_zero()).then(|| format!("jitter={}", time(self.jitter))),
            share("loss", self.loss),
            (self.burst > 1).then(|| format!("burst={}", self.burst)),
            share("reorder", self.reorder),
            (self.reorder > 0.0).then(|| format!("reorder_delay={}", time(self.reorder_delay))),
            share("duplicate", self.duplicate),
            share("corrupt", self.corrupt),
            self.capacity.as_ref().map(|capacity| match capacity {
                Capacity::Rate(bits) => format!("rate={}mbit", bits / 1e6),
                Capacity::File(path) => format!("trace={path}"),
                Capacity::Trace(trace) => format!("trace={trace:?}"),
            }),
            (self.swing > 1).then(|| format!("swing={}", self.swing)),
            self.queue.map(|bytes| format!("queue={bytes}")),
            self.mtu.map(|bytes| format!("mtu={bytes}")),
            self.stall.map(|stall| periodic("stall", stall)),
            self.outage.map(|outage| periodic("outage", outage)),
        ]
    }
}

impl PathSpec {
    /// Replaces each [`Capacity::File`] with what `read` makes of its path.
    pub fn load<E>(
        mut self,
        mut read: impl FnMut(&str) -> Result<Arc<Trace>, E>,
    ) -> Result<PathSpec, E> {
        for link in [&mut self.up, &mut self.down] {
            if let Some(Capacity::File(path)) = &link.capacity {
                link.capacity = Some(Capacity::Trace(read(path)?));
            }
        }
        Ok(self)
    }

    /// A later term overrides an earlier one, so that a preset can be amended.
    fn apply(&mut self, terms: &str) -> Option<()> {
        for term in terms.split(',').map(str::trim).filter(|term| !term.is_empty()) {
            let Some((name, value)) = term.split_once('=') else {
                let preset = PRESETS.iter().find(|(name, _)| name.eq_ignore_ascii_case(term))?;
                self.apply(preset.1)?;
                continue;
            };
            let (name, value) = (name.trim().to_ascii_lowercase(), value.trim());
            match name.split_once('.') {
                Some(("up", name)) => self.up.set(name, value)?,
                Some(("down", name)) => self.down.set(name, value)?,
                _ => self.up.set(&name, value).and(self.down.set(&name, value))?,
            }
        }
        Some(())
    }

    /// Whether a `queue` or a `swing` has no bottleneck to act on in either direction.
    fn has_idle_term(&self) -> bool {
        let links = [&self.up, &self.down];
        let idle = |is_set: fn(&LinkSpec) -> bool| {
            let mut set = links.into_iter().filter(|link| is_set(link)).peekable();
            set.peek().is_some() && set.all(|link| link.capacity.is_none())
        };
        idle(|link| link.queue.is_some()) || idle(|link| link.swing > 1)
    }
}

impl FromStr for PathSpec {
    type Err = String;
    fn from_str(text: &str) -> Result<PathSpec, String> {
        LinkSyntax.parse(text).ok_or_else(|| format!("must be {}", LinkSyntax.allowed()))
    }
}

impl FromStr for LinkSpec {
    type Err = String;
    fn from_str(text: &str) -> Result<LinkSpec, String> {
        let PathSpec { up, down } = text.parse()?;
        (up == down).then_some(up).ok_or_else(|| "must be the same up and down".into())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct LinkSyntax;

impl Syntax for LinkSyntax {
    type Value = PathSpec;

    fn parse(&self, text: &str) -> Option<PathSpec> {
        let mut path = PathSpec::default();
        path.apply(text)?;
        (!path.has_idle_term()).then_some(path)
    }

    fn show(&self, path: &PathSpec) -> String {
        let terms = path.up.terms().into_iter().zip(path.down.terms()).flat_map(|(up, down)| {
            if up == down {
                return [up, None];
            }
            [up.map(|term| format!("up.{term}")), down.map(|term| format!("down.{term}"))]
        });
        terms.flatten().collect::<Vec<_>>().join(",")
    }

    fn allowed(&self) -> String {
        format!(
            "any of {},rtt=40ms,jitter=5ms,loss=2%,burst=3,reorder=5%,reorder_delay=3ms,\
             duplicate=1%,corrupt=1%,rate=20mbit,trace=FILE,swing=10,queue=100kb,mtu=1280,\
             stall=30ms/1s,outage=2s/60s (up. or down. before a term confines it to one way; \
             queue and swing only with rate or trace)",
            PRESETS.map(|(name, _)| name).join(",")
        )
    }
}
