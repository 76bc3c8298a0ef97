//! Makes JavaScript's values. Each macro here turns one declaration into a conversion and, in a
//! test build, into the TypeScript type of its result. The module itself carries only the former.

use std::fmt::Debug;
use std::time::Duration;

use drumfire_browser::Channel;
use js_sys::{Array, Object, Reflect};
use wasm_bindgen::JsValue;

pub trait ToJs {
    fn to_js(&self) -> JsValue;

    /// The type of what `to_js` returns.
    #[cfg(test)]
    fn typescript() -> String;
}

/// Implements [`ToJs`], given the TypeScript type and the conversion.
macro_rules! to_js {
    ($(<$item:ident>)? for $rust:ty: $typescript:expr, |$this:ident| $value:expr) => {
        impl$(<$item: ToJs>)? ToJs for $rust {
            fn to_js(&self) -> JsValue {
                let $this = self;
                $value.into()
            }

            #[cfg(test)]
            fn typescript() -> String {
                $typescript.into()
            }
        }
    };
}

/// Declares values that are no objects, each under a name of its own.
macro_rules! aliases {
    ($(
        $(#[doc = $doc:literal])*
        type $name:ident for $rust:ty = $typescript:expr, |$this:ident| $value:expr;
    )*) => {
        $(to_js!(for $rust: stringify!($name), |$this| $value);)*

        #[cfg(test)]
        pub fn aliases() -> Vec<String> {
            vec![$(crate::typescript::alias(&[$($doc),*], stringify!($name), &$typescript)),*]
        }
    };
}

/// Declares objects. Each field has the type of its Rust expression.
macro_rules! interfaces {
    ($(
        $(#[doc = $doc:literal])*
        interface $name:ident for $rust:ty as $this:ident {
            $($(#[doc = $field_doc:literal])* $field:ident: $value:expr),* $(,)?
        }
    )*) => {
        $(to_js!(for $rust: stringify!($name), |$this| {
            crate::output::object(&[$((stringify!($field), $value.to_js())),*])
        });)*

        #[cfg(test)]
        pub fn interfaces() -> Vec<String> {
            use crate::typescript::{any, field, interface};
            vec![$(interface(&[$($doc),*], stringify!($name), &[$(
                field(&[$($field_doc),*], stringify!($field), || {
                    let $this: &$rust = any();
                    $value
                })
            ),*])),*]
        }
    };
}

/// Declares unions of objects that their `type` tells apart. Each becomes a function that returns
/// the object of the first pattern to match, if any does.
macro_rules! events {
    ($(
        $(#[doc = $doc:literal])*
        type $name:ident = fn $function:ident($event:ident: &$rust:ty, $client:ident: &Client) {$(
            $(#[doc = $case_doc:literal])*
            $pattern:pat => $tag:literal {
                $($(#[doc = $field_doc:literal])* $field:ident: $value:expr),* $(,)?
            }
        )*}
    )*) => {
        $(pub fn $function($event: &$rust, $client: &Client) -> Option<JsValue> {
            match $event {
                $($pattern => Some(crate::output::object(&[
                    ("type", $tag.to_js()),
                    $((stringify!($field), $value.to_js())),*
                ])),)*
                _ => None,
            }
        })*

        #[cfg(test)]
        #[allow(unused_variables, reason = "each field uses only some of what its pattern binds")]
        pub fn unions() -> Vec<String> {
            use crate::typescript::{any, case, field, union};
            vec![$(union(&[$($doc),*], stringify!($name), &[$(
                case(&[$($case_doc),*], $tag, &[$(
                    field(&[$($field_doc),*], stringify!($field), || {
                        let $client: &Client = any();
                        let $pattern = any::<&$rust>() else { unreachable!() };
                        $value
                    })
                ),*])
            ),*])),*]
        }
    };
}

to_js!(for bool: "boolean", |flag| *flag);
to_js!(for u8: "number", |number| *number);
to_js!(for u16: "number", |number| *number);
to_js!(for u32: "number", |number| *number);
to_js!(for u64: "bigint", |number| *number);
to_js!(for usize: "number", |number| *number);
to_js!(for f32: "number", |number| *number);
to_js!(for f64: "number", |number| *number);
to_js!(for str: "string", |text| text);
to_js!(for String: "string", |text| text);
to_js!(for Channel: "number", |channel| channel.id());
to_js!(for Duration: "number", |time| milliseconds(*time));
to_js!(<T> for Vec<T>: format!("Array<{}>", T::typescript()), |items| {
    array(items.iter().map(T::to_js))
});
to_js!(<T> for Option<T>: T::typescript() + " | undefined", |value| value.as_ref().map(T::to_js));

impl<T: ToJs + ?Sized> ToJs for &T {
    fn to_js(&self) -> JsValue {
        T::to_js(self)
    }

    #[cfg(test)]
    fn typescript() -> String {
        T::typescript()
    }
}

pub fn object(fields: &[(&str, JsValue)]) -> JsValue {
    let object = Object::new();
    for (name, value) in fields {
        let _ = Reflect::set(&object, &JsValue::from_str(name), value);
    }
    object.into()
}

pub fn array(items: impl IntoIterator<Item = JsValue>) -> JsValue {
    items.into_iter().collect::<Array>().into()
}

pub fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

/// A variant's name as JavaScript would spell it: `timedOut` for `Reason::TimedOut`.
pub fn kind(variant: &dyn Debug) -> String {
    kind_of_text(format!("{variant:?}"))
}

/// The same, from text that begins with the variant's name.
pub fn kind_of_text(mut name: String) -> String {
    name.truncate(name.find([' ', '(', ',']).unwrap_or(name.len()));
    name[..1].make_ascii_lowercase();
    name
}
