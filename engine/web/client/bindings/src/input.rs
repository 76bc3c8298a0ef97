//! Reads JavaScript's values. wasm-bindgen's own conversions would wrap a number that is out of
//! range, and so send on another channel or to another member; these throw a `TypeError`.

use std::fmt::Display;
use std::time::Duration;

use drumfire_browser::Channel;
use drumfire_browser::rooms::{Key, MemberId, Owner, Scope};
use js_sys::{Array, ArrayBuffer, Object, Reflect, TypeError, Uint8Array};
use wasm_bindgen::{JsCast, JsValue};

pub type Thrown<T> = Result<T, JsValue>;

pub fn type_error(problem: impl Display) -> JsValue {
    TypeError::new(&problem.to_string()).into()
}

/// An argument or a field, with its name for errors.
pub struct Input<'a>(pub &'a str, pub JsValue);

impl Input<'_> {
    pub fn must_be(&self, what: impl Display) -> JsValue {
        type_error(format_args!("{}: must be {what}", self.0))
    }

    pub fn text(&self) -> Thrown<String> {
        self.1.as_string().ok_or_else(|| self.must_be("a string"))
    }

    pub fn flag(&self) -> Thrown<bool> {
        self.1.as_bool().ok_or_else(|| self.must_be("true or false"))
    }

    /// A `bigint`, or a number that is exact.
    pub fn whole<T: TryFrom<i128>>(&self) -> Thrown<T> {
        const MAX_SAFE_INTEGER: f64 = ((1u64 << 53) - 1) as f64;
        let is_exact = |number: f64| number.fract() == 0.0 && number.abs() <= MAX_SAFE_INTEGER;
        let wide = match self.1.as_f64() {
            Some(number) if is_exact(number) => Some(number as i128),
            Some(_) => None,
            None => u64::try_from(self.1.clone()).ok().map(i128::from),
        };
        wide.and_then(|wide| T::try_from(wide).ok()).ok_or_else(|| {
            self.must_be(format_args!("a whole number that fits {} bits", 8 * size_of::<T>()))
        })
    }

    pub fn milliseconds(&self) -> Thrown<Duration> {
        let time = self.1.as_f64().and_then(|ms| Duration::try_from_secs_f64(ms / 1000.0).ok());
        time.ok_or_else(|| self.must_be("a number of milliseconds"))
    }

    /// A string counts as its UTF-8.
    pub fn bytes(&self) -> Thrown<Vec<u8>> {
        if let Some(array) = self.1.dyn_ref::<Uint8Array>() {
            Ok(array.to_vec())
        } else if self.1.is_instance_of::<ArrayBuffer>() {
            Ok(Uint8Array::new(&self.1).to_vec())
        } else if ArrayBuffer::is_view(&self.1) {
            // Every kind of view has these three fields.
            let view: &Uint8Array = self.1.unchecked_ref();
            let (buffer, offset, length) = (view.buffer(), view.byte_offset(), view.byte_length());
            Ok(Uint8Array::new_with_byte_offset_and_length(&buffer, offset, length).to_vec())
        } else {
            let text = self.1.as_string().map(String::into_bytes);
            text.ok_or_else(|| self.must_be("a string, an ArrayBuffer or a view of one"))
        }
    }

    pub fn one_of<T: Copy>(&self, choices: &[(&str, T)]) -> Thrown<T> {
        let text = self.1.as_string();
        let found = choices.iter().find(|(name, _)| Some(*name) == text.as_deref());
        found.map(|(_, choice)| *choice).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            self.must_be(format_args!("one of {}", names.join(", ")))
        })
    }

    pub fn channel(&self) -> Thrown<Channel> {
        let channel = self.whole().ok().and_then(Channel::from_id);
        channel.ok_or_else(|| self.must_be("one of Channel's values"))
    }

    pub fn member(&self) -> Thrown<MemberId> {
        self.whole().map(MemberId::from_bits)
    }

    pub fn scope(&self) -> Thrown<Scope> {
        self.one_of(&[("room", Scope::Room), ("me", Scope::Me), ("host", Scope::Host)])
    }

    pub fn owner(&self) -> Thrown<Owner> {
        match self.1.is_string() {
            true => self.one_of(&[("room", Owner::Room), ("host", Owner::HOST)]),
            false => self.member().map(Owner::Member),
        }
    }

    pub fn key(&self) -> Thrown<Key> {
        match self.1.as_string() {
            Some(name) => Ok(Key::Property(name)),
            None => self.whole().map(Key::Retained),
        }
    }

    pub fn items(&self) -> Thrown<Vec<Input<'_>>> {
        let array = self.1.dyn_ref::<Array>().ok_or_else(|| self.must_be("an array"))?;
        Ok(array.iter().map(|item| Input(self.0, item)).collect())
    }

    /// Calls `read` with each field of a plain object that is not `undefined`.
    pub fn fields(&self, mut read: impl FnMut(Input<'_>) -> Thrown<()>) -> Thrown<()> {
        if self.1.is_undefined() {
            return Ok(());
        }
        if !self.1.is_object() || Reflect::has(&self.1, &js_sys::Symbol::iterator())? {
            return Err(self.must_be("a plain object"));
        }
        for key in Object::keys(self.1.unchecked_ref::<Object>()).iter() {
            let value = Reflect::get(&self.1, &key)?;
            if !value.is_undefined() {
                read(Input(&key.as_string().unwrap_or_default(), value))?;
            }
        }
        Ok(())
    }

    /// For a field that `fields` met and nobody knows, such as a misspelt one.
    pub fn unknown(&self) -> JsValue {
        type_error(format_args!("{}: no such option", self.0))
    }
}
