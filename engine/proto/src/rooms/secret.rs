//! A member's right to return to their slot.

use std::fmt;
use std::str::FromStr;

use crate::ConfigError;

/// Given to each member as they join. Whoever has it can [return](super::Request::returning) as that
/// member, so save it where a restarted game finds it, and show it to nobody. As text it is 32
/// hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Secret([u8; 16]);

impl Secret {
    /// The secret as bytes, to store.
    pub fn to_bytes(self) -> [u8; 16] {
        self.0
    }

    /// The reverse of [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: [u8; 16]) -> Secret {
        Secret(bytes)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl FromStr for Secret {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Secret, ConfigError> {
        let is_hex = text.len() == 32 && text.bytes().all(|digit| digit.is_ascii_hexdigit());
        let number = u128::from_str_radix(text, 16).ok().filter(|_| is_hex);
        let fault = || ConfigError::new("secret", "must be 32 hexadecimal digits");
        number.map(|number| Secret(number.to_be_bytes())).ok_or_else(fault)
    }
}
