//! Keeps a key or a ticket that was pasted into the wrong place out of everything that is printed.

/// How the text form of each secret begins.
const LABELS: [&str; 3] =
    ["drumfire-server-key-1-", "drumfire-ticket-key-1-", "drumfire-ticket-1-"];
/// Fewer digits than this after a label are a file's name rather than a part of a secret.
const MIN_DIGITS: usize = 16;

/// Whether the text has a secret key or a ticket in it.
pub fn holds_secret(text: &str) -> bool {
    redact(text) != text
}

/// Leaves the label of each secret, and replaces its digits.
pub fn redact(text: &str) -> String {
    // A secret that is taken for a setting's name is spelt as one, with underscores.
    let (mut text, lower) = (text.to_owned(), text.to_ascii_lowercase().replace('_', "-"));
    let mut starts: Vec<_> = LABELS
        .iter()
        .flat_map(|label| lower.match_indices(label).map(|(at, label)| at + label.len()))
        .collect();
    starts.sort_unstable();
    for start in starts.into_iter().rev() {
        let digits = text[start..].bytes().take_while(u8::is_ascii_hexdigit).count();
        if digits >= MIN_DIGITS {
            text.replace_range(start..start + digits, "[hidden]");
        }
    }
    text
}

/// Escapes control characters, which would otherwise steer a terminal or forge a line, and Unicode's
/// own line breaks and changes of direction.
pub fn printable(text: &str) -> String {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let escape = |c: char| if steers(c) { c.escape_debug().to_string() } else { c.into() };
    text.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use drumfire_proto::{ServerKey, Ticket, TicketKey};

    use super::*;

    #[test]
    fn every_kind_of_secret_is_hidden_and_a_public_key_is_not() {
        let (server, ticket) = (ServerKey::generate(), TicketKey::generate());
        let pass = ticket.mint(&Ticket::new(1, "", SystemTime::UNIX_EPOCH)).unwrap();
        let text =
            format!("é {}, {} {}.", pass.reveal(), server.reveal().to_uppercase(), ticket.reveal());
        assert_eq!(
            redact(&text),
            "é drumfire-ticket-1-[hidden], DRUMFIRE-SERVER-KEY-1-[hidden] drumfire-ticket-key-1-[hidden]."
        );
        assert!(!holds_secret(&server.public().to_string()));
        assert!(!holds_secret("drumfire-ticket-key-1-2026.key"));
    }
}
