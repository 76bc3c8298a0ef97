//! Asking for the list of public rooms, and a page of it.

/// Which rooms to [list](super::Command::List). The default is the first page of all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Query {
    pub(super) properties: Vec<(String, Vec<u8>)>,
    pub(super) open: bool,
    pub(super) limit: u8,
    pub(super) after: u64,
}

impl Query {
    /// The first page of all listed rooms.
    pub fn new() -> Query {
        Query::default()
    }

    /// Only rooms whose listed property has this value. A query may have eight of these.
    pub fn with_property(mut self, name: &str, value: &[u8]) -> Query {
        self.properties.push((name.into(), value.into()));
        self
    }

    /// Only rooms that are unlocked and have a free slot.
    pub fn open(mut self) -> Query {
        self.open = true;
        self
    }

    /// At most so many rooms on the page. Zero, or more than 50, means 50.
    pub fn with_limit(mut self, limit: u8) -> Query {
        self.limit = limit;
        self
    }

    /// The page that follows the one which had this as its [`next`](Page::next).
    pub fn after(mut self, cursor: u64) -> Query {
        self.after = cursor;
        self
    }
}

/// Part of the list, oldest room first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page {
    /// The rooms. Under a narrow filter there may be few or none although more pages follow.
    pub rooms: Vec<Listing>,
    /// What to pass to [`Query::after`] for the next page; `None` on the last.
    pub next: Option<u64>,
}

/// A room on the list. Its name and properties are other players' bytes, which nobody has checked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listing {
    /// The name to [join](super::Request::existing) it by.
    pub name: String,
    /// The most members that it takes.
    pub capacity: u16,
    /// The slots that nobody has, is held for, or is about to take.
    pub free: u16,
    /// Whether its host has locked it.
    pub locked: bool,
    /// Its listed properties, with their present values.
    pub properties: Vec<(String, Vec<u8>)>,
}
