//! The library's settings layers, on a command line.

use std::path::PathBuf;

use drumfire::settings::Settings;

use crate::error::Error;

// The arguments that every command takes. A doc comment here would replace each command's own.
#[derive(Debug, clap::Args)]
pub struct LayerArgs {
    /// Read settings from a TOML file; a later file overrides an earlier one
    #[arg(long, value_name = "FILE", help_heading = "Settings")]
    config: Vec<PathBuf>,
    /// Change one setting, as in threads.shards=2
    #[arg(long, value_name = "KEY=VALUE", help_heading = "Settings")]
    set: Vec<String>,
}

/// The game's defaults, and what the command line says about settings.
#[derive(Clone, Debug)]
pub struct Layers {
    defaults: Settings,
    given: drumfire::settings::Layers,
}

/// A command's flag that stands for a setting: its name, the key, and its value if it was given.
pub type Flag<'a> = (&'a str, &'a str, &'a Option<String>);

impl Layers {
    pub(super) fn new(defaults: Settings, args: Vec<LayerArgs>) -> Layers {
        let mut given = drumfire::settings::Layers::default();
        for LayerArgs { config, set } in args {
            given.config.extend(config);
            given.set.extend(set);
        }
        Layers { defaults, given }
    }

    /// Reads every layer, and starts logging at the level that they give. Each of the `flags` is the
    /// name of one that stands for a setting, the key, and its value if it was given.
    pub fn load(&self, flags: &[Flag<'_>]) -> Result<Settings, Error> {
        let mut settings = self.given.load(self.defaults.clone())?;
        apply(&mut settings, flags)?;
        drumfire::hosting::log::subscribe(&settings);
        Ok(settings)
    }
}

pub fn apply(settings: &mut Settings, flags: &[Flag<'_>]) -> Result<(), Error> {
    for (flag, key, value) in flags {
        value.iter().try_for_each(|value| settings.set(key, value, flag))?;
    }
    Ok(())
}
