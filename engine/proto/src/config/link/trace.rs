//! A recording of a link's capacity, in Mahimahi's format: each line is a time in milliseconds at
//! which the link can carry 1,500 more bytes. At its last time the recording starts again.

use std::fmt;
use std::io::{self, Read};

use crate::time::Time;

/// What one line of a trace lets through.
pub const OPPORTUNITY_BYTES: usize = 1500;
const MAX_FILE_BYTES: u64 = 64 << 20;
const MILLISECOND: u64 = 1_000_000;

/// The times are in order, and the last is not zero.
#[derive(Clone, PartialEq, Eq)]
pub struct Trace(Vec<u32>);

/// No variant quotes the text, which may be any file that was named by mistake.
#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is larger than 64 MiB")]
    TooLarge,
    #[error("line {0} is not a whole number of milliseconds")]
    NotATime(usize),
    #[error("line {0} goes back in time")]
    OutOfOrder(usize),
    #[error("it has no time after zero")]
    Empty,
}

impl Trace {
    pub fn read(source: impl Read) -> Result<Trace, TraceError> {
        let mut text = Vec::new();
        if source.take(MAX_FILE_BYTES + 1).read_to_end(&mut text)? as u64 > MAX_FILE_BYTES {
            return Err(TraceError::TooLarge);
        }
        let mut times = Vec::new();
        let lines = text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).zip(1..);
        for (line, number) in lines.filter(|(line, _)| !line.is_empty()) {
            let time = str::from_utf8(line).ok().and_then(|line| line.parse().ok());
            let time: u32 = time.ok_or(TraceError::NotATime(number))?;
            if times.last().is_some_and(|last| time < *last) {
                return Err(TraceError::OutOfOrder(number));
            }
            times.push(time);
        }
        times.last().filter(|last| **last > 0).ok_or(TraceError::Empty)?;
        Ok(Trace(times))
    }

    /// The text of a trace for each stretch of so many milliseconds. Less than half of one is left out.
    pub fn stretches(&self, length: u32) -> impl Iterator<Item = String> {
        (0..self.0[self.0.len() - 1].saturating_add(length / 2) / length).map(move |index| {
            let start = index * length;
            let times = self.0.iter().filter_map(|time| time.checked_sub(start));
            let times = times.take_while(|time| *time < length).chain([length]);
            times.map(|time| format!("{time}\n")).collect()
        })
    }

    fn period(&self) -> u64 {
        u64::from(self.0[self.0.len() - 1]) * MILLISECOND
    }

    /// When an opportunity comes. They are numbered on through every repetition.
    pub(crate) fn time_of(&self, opportunity: u64) -> Time {
        let (lap, index) = (opportunity / self.0.len() as u64, opportunity % self.0.len() as u64);
        let within = u64::from(self.0[index as usize]) * MILLISECOND;
        Time(lap.saturating_mul(self.period()).saturating_add(within))
    }

    /// How many opportunities come before `time`, which is also the number of the next.
    pub(crate) fn count_before(&self, time: Time) -> u64 {
        let Some(last) = time.0.checked_sub(1) else { return 0 };
        let (lap, within) = (last / self.period(), last % self.period());
        let index = self.0.partition_point(|time| u64::from(*time) * MILLISECOND <= within);
        lap.saturating_mul(self.0.len() as u64).saturating_add(index as u64)
    }

    /// The mean capacity in bytes a second.
    pub(crate) fn mean_rate(&self) -> f64 {
        self.0.len() as f64 * OPPORTUNITY_BYTES as f64 * 1e9 / self.period() as f64
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Trace({} lines)", self.0.len())
    }
}
