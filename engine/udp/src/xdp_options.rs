//! What may be asked of AF_XDP, on any system.

#[derive(Clone, Copy, Debug, Default)]
pub struct XdpOptions<'a> {
    /// Empty for the obvious one.
    pub device: &'a str,
    pub mode: XdpMode,
}

/// The fastest way that may be tried.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum XdpMode {
    #[default]
    Auto,
    Copy,
    Generic,
}
