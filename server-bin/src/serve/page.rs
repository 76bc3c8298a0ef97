//! The files that the program's gateway serves by itself: the browser client under `client/`, and
//! the arena's page. `build.rs` builds them in, once `cargo web-client` has made them.

use drumfire_web::{WebConfig, WebSettings};

use crate::failure::Failure;
use crate::settings::{GameName, Settings};

type Files = &'static [(&'static str, &'static [u8])];

const BUILT: Files = include!(concat!(env!("OUT_DIR"), "/page.rs"));
const UNBUILT: &str = include_str!("../../page/unbuilt.html");

pub fn web_config(game: GameName, settings: &Settings) -> Result<WebConfig, Failure> {
    let web: WebSettings = settings.section()?;
    if BUILT.is_empty() && web.listen.is_some() && web.root.is_none() {
        tracing::warn!(
            "the browser client is not built in: run `cargo web-client`, and build again"
        );
    }
    let files = files(BUILT, game, settings).into_iter();
    Ok(files.fold(WebConfig::default(), |config, (path, bytes)| config.with_file(path, bytes)))
}

fn files(built: Files, game: GameName, settings: &Settings) -> Vec<(&'static str, bytes::Bytes)> {
    let is_arena = game == GameName::Arena;
    let wanted = built.iter().filter(|(path, _)| is_arena || path.starts_with("client/"));
    let mut files: Vec<_> = wanted.map(|&(path, bytes)| (path, bytes.into())).collect();
    if is_arena && built.is_empty() {
        files.push(("index.html", UNBUILT.into()));
    } else if is_arena {
        // What the page's client must agree on with this server.
        let shared = ["game.id", "game.version"].map(|key| (key, settings.engine.get(key)));
        files.push(("settings.json", serde_json::Value::from_iter(shared).to_string().into()));
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    fn served(built: Files, game: GameName) -> Vec<(&'static str, bytes::Bytes)> {
        files(built, game, &Settings::default())
    }

    #[test]
    fn every_game_serves_the_client_and_only_the_arena_its_page() {
        let built: Files = &[("client/index.js", b""), ("index.html", b"")];
        let paths = |game| served(built, game).into_iter().map(|it| it.0).collect::<Vec<_>>();
        assert_eq!(paths(GameName::Rooms), ["client/index.js"]);
        assert_eq!(paths(GameName::Arena), ["client/index.js", "index.html", "settings.json"]);
    }

    #[test]
    fn without_the_client_the_page_says_how_to_build_it() {
        let [("index.html", page)] = &served(&[], GameName::Arena)[..] else { panic!("no page") };
        assert!(String::from_utf8_lossy(page).contains("cargo web-client"));
    }
}
