//! Entry points to the private parsers, which exist only in a build by `cargo fuzz`.

/// The beacon's reply to a datagram, if it gets one.
pub fn beacon_answer(request: &[u8]) -> Option<Vec<u8>> {
    let mut reply = Vec::new();
    crate::beacon::responder::answer(request, &mut reply).ok().map(|()| reply)
}

/// The game's port in a configuration file of Thundernetes.
pub fn thundernetes_port(text: &str) -> Result<Option<u16>, String> {
    crate::fleet::thundernetes::Config::parse(text).map(|config| config.game_port)
}

/// The bans in a ban file.
#[cfg(feature = "admin")]
pub fn ban_file(bytes: &[u8]) -> Option<Vec<crate::admin::Ban>> {
    use crate::admin::ban_file::format::Contents;
    let parse = |text| Contents::parse(&crate::files::Text { text, ..Default::default() });
    let bans = |contents: &Contents| contents.list().in_force(0).cloned().collect::<Vec<_>>();
    let contents = parse(String::from_utf8_lossy(bytes).into()).ok()?;
    let again = parse(contents.to_text(|_| 0)).expect("what is written can be read");
    assert_eq!(bans(&again), bans(&contents));
    Some(bans(&contents))
}
