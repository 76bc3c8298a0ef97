//! What a ban file says. It takes nothing that it could not write back.

use std::io;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::admin::ban_list::{Ban, BanList, BanTarget, Network};
use crate::files::Text;

const VERSION: u64 = 1;

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Contents {
    #[serde(rename = "version")]
    _version: u64,
    note: Option<Value>,
    comment: Option<Value>,
    #[serde(default)]
    pub bans: Vec<Entry>,
}

/// An account, some addresses, or both.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    #[serde(skip_serializing_if = "Option::is_none")]
    account: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<Network>,
    #[serde(default)]
    reason: String,
    expires: Option<u64>,
    /// For people.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    comment: Option<Value>,
}

impl Contents {
    pub fn parse(Text { text, is_lossy, .. }: &Text) -> io::Result<Contents> {
        #[derive(Deserialize)]
        struct Versioned {
            version: Option<u64>,
        }
        if *is_lossy {
            return Err(io::Error::other("it is neither UTF-8 nor UTF-16"));
        }
        // The version first: a later one may give the rest another shape.
        let Versioned { version } = serde_json::from_str(text)?;
        if let Some(version) = version.filter(|version| *version != VERSION) {
            let problem = format!("it is of version {version}, and this release reads {VERSION}");
            return Err(io::Error::other(problem));
        }
        let contents: Contents = serde_json::from_str(text)?;
        match (1..).zip(&contents.bans).find(|(_, entry)| entry.targets().next().is_none()) {
            Some((number, _)) => {
                Err(io::Error::other(format!("ban {number} has neither `account` nor `address`")))
            }
            None => Ok(contents),
        }
    }

    /// Of several bans on one target, the one that lasts longest counts.
    pub fn list(&self) -> BanList {
        let mut list = BanList::default();
        for entry in &self.bans {
            for target in entry.targets() {
                let ban = Ban { target, reason: entry.reason.clone(), expires: entry.expires };
                if list.get(target).is_none_or(|other| other.end() <= ban.end()) {
                    list.insert(ban);
                }
            }
        }
        list
    }

    /// Leaves the target with just this ban, which keeps the old one's notes, or with none. Also drops the
    /// bans that have ended and have no notes.
    pub fn change(&mut self, target: BanTarget, ban: Option<&Ban>, unix_seconds: u64) {
        let is_noted =
            |entry: &&Entry| entry.has_notes() && entry.targets().any(|own| own == target);
        let Entry { note, comment, .. } =
            self.bans.iter().find(is_noted).cloned().unwrap_or_default();
        self.bans.retain_mut(|entry| {
            entry.account.take_if(|account| BanTarget::Account(*account) == target);
            entry.address.take_if(|network| BanTarget::Address(*network) == target);
            let is_in_force = entry.expires.is_none_or(|end| end > unix_seconds);
            entry.targets().next().is_some() && (is_in_force || entry.has_notes())
        });
        self.bans.extend(ban.map(|ban| Entry { note, comment, ..Entry::from(ban) }));
    }

    /// One ban to a line, and so many spaces after the last.
    pub fn to_text(&self, spaces: impl FnOnce(usize) -> usize) -> String {
        let mut text = format!("{{\"version\": {VERSION}, ");
        for (key, value) in [("note", &self.note), ("comment", &self.comment)] {
            text.extend(value.iter().map(|value| format!("\"{key}\": {value}, ")));
        }
        text += "\"bans\": [";
        for (index, entry) in self.bans.iter().enumerate() {
            text += &entry.to_text()[usize::from(index == 0)..];
        }
        text.extend(std::iter::repeat_n(' ', spaces(text.len())));
        text + "\n]}\n"
    }
}

impl FromIterator<Entry> for Contents {
    fn from_iter<I: IntoIterator<Item = Entry>>(entries: I) -> Contents {
        Contents { bans: entries.into_iter().collect(), ..Contents::default() }
    }
}

impl Entry {
    pub fn targets(&self) -> impl Iterator<Item = BanTarget> + use<> {
        self.account.map(BanTarget::Account).into_iter().chain(self.address.map(BanTarget::Address))
    }

    pub fn has_notes(&self) -> bool {
        self.note.is_some() || self.comment.is_some()
    }

    /// With the comma that sets it off from the one before.
    pub fn to_text(&self) -> String {
        format!(",\n{}", serde_json::to_string(self).expect("it holds only text and numbers"))
    }
}

impl From<&Ban> for Entry {
    fn from(ban: &Ban) -> Entry {
        let entry = Entry { reason: ban.reason.clone(), expires: ban.expires, ..Entry::default() };
        match ban.target {
            BanTarget::Account(account) => Entry { account: Some(account), ..entry },
            BanTarget::Address(network) => Entry { address: Some(network), ..entry },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = r#"{"version": 1, "bans": [
        {"account": 18446744073709551615, "reason": "cheating", "expires": 2000000000},
        {"address": "192.0.2.0/24", "reason": "", "expires": null}]}"#;

    fn parse(text: &str) -> io::Result<Contents> {
        Contents::parse(&Text { text: text.into(), ..Text::default() })
    }

    fn bans(contents: &Contents) -> Vec<String> {
        contents.list().in_force(0).map(|ban| format!("{} {:?}", ban.target, ban.expires)).collect()
    }

    #[test]
    fn a_file_of_version_1_reads() {
        assert_eq!(
            bans(&parse(SAMPLE).unwrap()),
            ["account 18446744073709551615 Some(2000000000)", "address 192.0.2.0/24 None"]
        );
    }

    #[test]
    fn a_file_that_is_cut_short_or_of_a_later_version_is_refused() {
        assert!((1..SAMPLE.len()).all(|len| parse(&SAMPLE[..len]).is_err()));
        let later = parse(r#"{"version": 2, "bans": {"accounts": []}}"#).unwrap_err();
        assert!(later.to_string().contains("version 2"), "{later}");
    }

    #[test]
    fn what_is_not_understood_is_an_error_that_names_it() {
        for (rest, named) in [
            (r#""bans": [{"account": 1, "expries": 5}]"#, "`expries`"),
            (r#""bans": [{"acount": 1}]"#, "`acount`"),
            (r#""bans": [{"account": 1, "account": 2}]"#, "`account`"),
            (r#""bans": [{"account": 1}, {"reason": "who?"}]"#, "ban 2"),
            (r#""ban": []"#, "`ban`"),
        ] {
            let error = parse(&format!(r#"{{"version": 1, {rest}}}"#)).unwrap_err().to_string();
            assert!(error.contains(named), "{error}");
        }
    }

    #[test]
    fn two_targets_duplicates_and_notes_are_enforced_as_meant_and_kept() {
        let text = r#"{"version": 1, "comment": "ask first", "bans": [
            {"account": 1, "address": "192.0.2.7", "note": "case 88"},
            {"account": 2}, {"account": 2, "expires": 5}]}"#;
        let mut contents = parse(text).unwrap();
        assert_eq!(bans(&contents), ["account 1 None", "account 2 None", "address 192.0.2.7 None"]);
        contents.change(BanTarget::Account(1), None, 0);
        contents.change(BanTarget::Account(2), None, 0);
        let again = contents.list().in_force(0).next().unwrap().clone();
        contents.change(again.target, Some(&again), 0);
        let text = contents.to_text(|_| 0);
        assert_eq!(bans(&parse(&text).unwrap()), ["address 192.0.2.7 None"]);
        assert!(text.contains("case 88") && text.contains("ask first"), "{text}");
    }
}
