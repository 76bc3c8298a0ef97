//! Makes JavaScript's values.

use std::fmt::Debug;
use std::time::Duration;

use js_sys::{Array, Object, Reflect};
use wasm_bindgen::JsValue;

/// An object literal. A `u64` becomes a `bigint`, and `None` becomes `undefined`.
macro_rules! object {
    ($($name:ident: $value:expr),* $(,)?) => {
        $crate::output::object(&[$((stringify!($name), wasm_bindgen::JsValue::from($value))),*])
    };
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

/// A copy, which outlives the module's memory growing.
pub fn bytes(data: &[u8]) -> JsValue {
    js_sys::Uint8Array::from(data).into()
}

pub fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

/// A variant's name as JavaScript would spell it: `timedOut` for `Reason::TimedOut`.
pub fn kind(variant: &dyn Debug) -> String {
    let mut name = format!("{variant:?}");
    name.truncate(name.find([' ', '(']).unwrap_or(name.len()));
    name[..1].make_ascii_lowercase();
    name
}
