//! What a hosted server needs around its game, each part behind a feature. It uses only the public API
//! of `drumfire-core` and `drumfire-rooms`.
//!
//! Games name the crate `drumfire`, which re-exports these modules.

#[cfg(feature = "admin")]
pub mod admin;
#[cfg(feature = "beacon")]
pub mod beacon;
#[cfg(feature = "files")]
#[doc(hidden)]
pub mod files;
#[cfg(feature = "fleet")]
pub mod fleet;
#[cfg(all(fuzzing, feature = "beacon", feature = "hosting"))]
pub mod fuzzing;
#[cfg(feature = "hosting")]
pub mod hosting;
#[cfg(feature = "metrics")]
pub mod metrics;
#[cfg(feature = "settings")]
pub mod settings;
