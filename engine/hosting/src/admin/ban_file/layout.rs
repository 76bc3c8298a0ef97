//! Where each ban stands in a large file, so that one can be added or lifted without writing the rest.
//!
//! A new ban is written into the spaces after the last one, and a lifted one is overwritten with spaces.
//! Each such write stays within one block of the disk, so the file is whole before and after it.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::format::{Contents, Entry};
use crate::admin::ban_list::{Ban, BanTarget};

const BLOCK: usize = 4096;
/// A smaller file is always written whole, which is quick and keeps it tidy.
const LARGE: usize = 256 << 10;

#[derive(Debug)]
pub struct Layout {
    /// Each with its comma. `None` for one that cannot be blanked: the first, or one that is there twice,
    /// shares its entry or has notes.
    entries: BTreeMap<BanTarget, Option<Range<usize>>>,
    spaces: Range<usize>,
}

/// Text to be written at an offset.
pub type Patch = (usize, String);

/// The spaces that a file of this length reserves for later bans. They are in proportion to its
/// length, so that rewrites cost the same for each ban however large it grows.
pub fn spaces_for(length: usize) -> usize {
    if length < LARGE { 0 } else { length / 16 }
}

fn is_in_one_block(range: &Range<usize>) -> bool {
    range.start / BLOCK == (range.end - 1) / BLOCK
}

impl Layout {
    /// `contents` is what `text` says.
    pub fn of(text: &str, contents: &Contents) -> Option<Layout> {
        #[derive(Deserialize)]
        struct Raw<'a> {
            #[serde(borrow)]
            bans: Vec<&'a RawValue>,
        }
        let text = Some(text).filter(|text| text.len() >= LARGE)?;
        let Raw { bans } = serde_json::from_str(text).ok()?;
        let (mut entries, mut last_end) = (BTreeMap::new(), None);
        for (raw, entry) in bans.into_iter().map(RawValue::get).zip(&contents.bans) {
            let end = raw.as_ptr().addr() - text.as_ptr().addr() + raw.len();
            let comma = last_end.replace(end).and_then(|from| Some(from + text[from..].find(',')?));
            let is_plain = entry.targets().count() == 1 && !entry.has_notes();
            let range = comma.filter(|_| is_plain).map(|comma| comma..end);
            for target in entry.targets() {
                entries.entry(target).and_modify(|twice| *twice = None).or_insert(range.clone());
            }
        }
        let start = last_end?;
        Some(Layout {
            entries,
            spaces: start..start + text[start..].find('\n')?.min(text[start..].find(']')?),
        })
    }

    /// The writes that leave the target with just this ban, or with none. `None` if the file must be
    /// written whole.
    pub fn change(&mut self, target: BanTarget, ban: Option<&Ban>) -> Option<Vec<Patch>> {
        let mut patches = Vec::new();
        let old = self.entries.remove(&target);
        if let Some(text) = ban.map(|ban| Entry::from(ban).to_text()) {
            let starts = [self.spaces.start, self.spaces.start.next_multiple_of(BLOCK)];
            let mut ranges = starts.into_iter().map(|start| start..start + text.len());
            let range =
                ranges.find(is_in_one_block).filter(|range| range.end <= self.spaces.end)?;
            self.spaces.start = range.end;
            patches.push((range.start, text));
            self.entries.insert(target, Some(range));
        }
        // Last, so that a crash in between leaves the target banned.
        if let Some(old) = old {
            let range = old.filter(is_in_one_block)?;
            patches.push((range.start, " ".repeat(range.len())));
        }
        Some(patches)
    }
}
