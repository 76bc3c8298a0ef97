//! A section of settings: each key, its field, its default, its syntax and its meaning, written once.

use std::fmt::Debug;

/// One setting, as it stands.
#[derive(Clone, Debug)]
pub struct Entry {
    /// As in `limits.max_players`.
    pub key: &'static str,
    /// In the form that a file or `--set` takes.
    pub value: String,
    /// Completes "must be ...".
    pub allowed: String,
    /// What it means.
    pub about: &'static str,
}

/// A struct whose fields are settings. The macro `section!` implements it.
pub trait Section: Clone + Debug + Default + 'static {
    /// Returns `None` for an unknown key, and what is allowed for a value that is not.
    fn set(&mut self, key: &str, value: &str) -> Option<Result<(), String>>;

    /// Every setting.
    fn entries(&self) -> Vec<Entry>;

    /// The first setting whose field has been given a value outside its range.
    fn out_of_range(&self) -> Option<Entry>;
}

/// Declares a struct of settings. Each line has the key, the field, its default as it would stand in a
/// file, its syntax and its meaning. Fields that are no settings may follow in a second block.
#[macro_export]
macro_rules! section {
    (
        $(#[$meta:meta])* $visibility:vis struct $name:ident {
            $($key:literal $field:ident: $type:ty = $default:literal, $syntax:expr, $about:literal;)*
        }
        $(and { $($(#[$other_meta:meta])* $other:ident: $other_type:ty,)* })?
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug)]
        $visibility struct $name {
            $(#[doc = $about] pub $field: $type,)*
            $($($(#[$other_meta])* pub $other: $other_type,)*)?
        }

        const _: () = {
            #[allow(unused_imports, reason = "a section may be empty")]
            use $crate::config::syntax::Syntax;
            use $crate::config::section::{Entry, Section};

            impl Default for $name {
                fn default() -> $name {
                    $name {
                        $($field: $syntax.parse($default).expect(concat!("the default of ", $key)),)*
                        $($($other: Default::default(),)*)?
                    }
                }
            }

            #[allow(unused_variables, reason = "a section may be empty")]
            impl Section for $name {
                fn set(&mut self, key: &str, value: &str) -> Option<Result<(), String>> {
                    $(if key == $key {
                        let parsed = $syntax.parse(value.trim()).ok_or_else(|| $syntax.allowed());
                        return Some(parsed.map(|value| self.$field = value));
                    })*
                    None
                }

                fn entries(&self) -> Vec<Entry> {
                    vec![$(Entry { key: $key, value: $syntax.show(&self.$field), allowed: $syntax.allowed(), about: $about },)*]
                }

                fn out_of_range(&self) -> Option<Entry> {
                    let in_range: &[bool] = &[$($syntax.allows(&self.$field),)*];
                    self.entries().into_iter().zip(in_range).find(|(_, is_in)| !**is_in).map(|(entry, _)| entry)
                }
            }
        };
    };
}
