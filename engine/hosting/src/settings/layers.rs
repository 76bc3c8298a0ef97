//! The layers in their order: defaults, credentials, files, the environment, then the command line.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use drumfire_core::SettingsError;

use super::file;
use super::keys::credentials;
use super::values::{PREFIX, Settings, variable};

/// The variables of Thundernetes' latency server, and the address whose port each one gives.
const PORT_VARIABLES: [(&str, &str); 2] =
    [("UDP_SERVER_PORT", "beacon.listen"), ("METRICS_SERVER_PORT", "metrics.listen")];

/// What a command line says about settings. A game with a parser of its own fills it in.
#[derive(Clone, Debug, Default)]
pub struct Layers {
    /// Each `--config FILE`. A later file overrides an earlier one.
    pub config: Vec<PathBuf>,
    /// Each `--set KEY=VALUE`.
    pub set: Vec<String>,
}

impl Layers {
    /// Picks `--config` and `--set` out of arguments, up to a `--`, and returns the others in order.
    pub fn from_args(
        args: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Result<(Layers, Vec<OsString>), SettingsError> {
        let (mut layers, mut others) = (Layers::default(), Vec::new());
        let mut args = args.into_iter().map(Into::into);
        while let Some(arg) = args.next() {
            let text = arg.to_string_lossy();
            let (flag, joined) = text.split_once('=').map_or((&*text, None), |(a, b)| (a, Some(b)));
            if !matches!(flag, "--config" | "--set") {
                let is_last = arg == "--";
                others.push(arg);
                if is_last {
                    others.extend(args.by_ref());
                }
                continue;
            }
            let fault = |problem| SettingsError::new(format!("{flag} {problem}"));
            let not_text = || fault("has a value that is not valid UTF-8");
            let value = match joined {
                Some(value) => arg.to_str().map(|_| value.into()).ok_or_else(not_text)?,
                None => args.next().ok_or_else(|| fault("needs a value"))?,
            };
            match flag {
                "--config" => layers.config.push(value.into()),
                _ => layers.set.push(value.into_string().map_err(|_| not_text())?),
            }
        }
        Ok((layers, others))
    }

    /// Reads the files, the environment and the pairs, over the game's own defaults: a `Config`, or
    /// `Settings` that it has changed.
    pub fn load(&self, defaults: impl Into<Settings>) -> Result<Settings, SettingsError> {
        let mut settings = defaults.into();
        for (key, path) in credentials() {
            settings.set(key, &path.to_string_lossy(), "the variable CREDENTIALS_DIRECTORY")?;
        }
        for path in &self.config {
            let lines = file::read(path)?;
            settings.empty_files.extend(lines.is_empty().then(|| path.clone()));
            for line in lines {
                settings.set(&line.key, &line.value, &line.origin)?;
            }
        }
        for (name, key) in PORT_VARIABLES {
            settings.set_from_port_variable(name, key)?;
        }
        for (name, value) in std::env::vars_os().collect::<BTreeMap<_, _>>() {
            settings.set_from_variable(&name.to_string_lossy(), value)?;
        }
        for pair in &self.set {
            let (key, value) = pair.split_once('=').ok_or_else(|| {
                SettingsError::new(format!("--set takes section.key=value; not {pair:?}"))
            })?;
            settings.set(key, unquoted(value), "--set")?;
        }
        Ok(settings)
    }
}

impl Settings {
    /// Reads every layer of this process over the game's own defaults and channels. Arguments other
    /// than `--config` and `--set` are left for the game.
    pub fn load(defaults: impl Into<Settings>) -> Result<Settings, SettingsError> {
        Layers::from_args(std::env::args_os().skip(1))?.0.load(defaults)
    }

    fn set_from_port_variable(&mut self, name: &str, key: &str) -> Result<(), SettingsError> {
        let Some(value) = std::env::var_os(name) else { return Ok(()) };
        match unquoted(&value.to_string_lossy()).trim().parse::<u16>() {
            Ok(port @ 1..) => {
                self.set(key, &format!("[::]:{port}"), &format!("the variable {name}"))
            }
            _ => Err(SettingsError::new(format!(
                "{name} must be a port from 1 to 65535; not {value:?}"
            ))),
        }
    }

    fn set_from_variable(&mut self, name: &str, value: OsString) -> Result<(), SettingsError> {
        let upper = name.to_uppercase();
        let Some(rest) = upper.strip_prefix(PREFIX) else { return Ok(()) };
        let origin = format!("the variable {name}");
        if let Some((section, key)) = rest.split_once("__") {
            let value = value.into_string().map_err(|_| {
                SettingsError::new(format!("the value of {origin} is not valid UTF-8"))
            })?;
            return self.set(&format!("{section}.{key}"), unquoted(&value), &origin);
        }
        // Others are not ours: Kubernetes sets DRUMFIRE_PORT and more for a Service of that name.
        let is_meant = |key: &&str| key.replace('.', "_").eq_ignore_ascii_case(rest);
        self.keys().into_iter().find(is_meant).map_or(Ok(()), |key| {
            let right = variable(key);
            Err(SettingsError::new(format!("{origin} names no setting; did you mean {right}?")))
        })
    }
}

/// Quotes come along when a line of TOML is pasted, and from Docker's files of variables.
fn unquoted(value: &str) -> &str {
    let inside = |quote| value.trim().strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or(inside('\'')).unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::syntax::{Count, Number};
    use drumfire_core::Config;

    #[test]
    fn a_game_keeps_its_own_arguments() {
        let args = "--map dune --set a.b=1 --config=x.toml --set=c.d=2 -v -- --set e".split(' ');
        let (layers, others) = Layers::from_args(args).unwrap();
        assert_eq!(layers.set, ["a.b=1", "c.d=2"]);
        assert_eq!(layers.config, [PathBuf::from("x.toml")]);
        assert_eq!(others, ["--map", "dune", "-v", "--", "--set", "e"]);
        assert_eq!(Layers::from_args(["--set"]).unwrap_err().to_string(), "--set needs a value");
    }

    #[test]
    fn layers_go_over_the_games_defaults_and_an_error_names_its_layer() {
        let defaults = Config::default().with_game("dune", 3).unwrap().with_max_players(8).unwrap();
        let load = |pair| Layers::from_args(["--set", pair]).unwrap().0.load(defaults.clone());
        let config = load("limits.max_players=9").unwrap().server_config().unwrap();
        assert_eq!(config.get("limits.max_players").unwrap(), "9");
        assert_eq!(config.get("game.id").unwrap(), "dune");
        assert_eq!(
            load("threads.shard=2").unwrap_err().to_string(),
            "threads.shard (from --set): no such setting; did you mean threads.shards?"
        );
    }

    crate::settings::section! {
        struct Rules {
            "rules.teams" teams: u8 = "2", Count(1, 8), "How many teams play.";
            "rules.gravity" gravity: f64 = "9.8", Number(-50.0, 50.0), "Downward.";
        }
    }

    #[test]
    fn a_games_own_section_is_set_checked_and_listed_as_the_engines_are() {
        let load = |pair| {
            Layers::from_args(["--set", pair])
                .unwrap()
                .0
                .load(Settings::default().with_section::<Rules>())
        };
        let settings = load("Rules.Gravity=-1.5").unwrap();
        let Rules { teams, gravity } = settings.section().unwrap();
        assert_eq!((teams, gravity), (2, -1.5));
        let entries = settings.entries();
        assert!(entries.iter().any(|entry| entry.key == "rules.gravity" && entry.value == "-1.5"));
        for (pair, words) in
            [("rules.teams=9", "from 1 to 8"), ("rules.team=2", "mean rules.teams?")]
        {
            assert!(load(pair).unwrap_err().to_string().contains(words), "{pair}");
        }
        load("web.root=site").expect("a file of the drumfire program works as it is");
    }
}
