//! How the values of settings are written. Case and surrounding space never matter.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

/// Reads and writes one kind of value.
pub trait Syntax {
    /// The type of the setting's field.
    type Value;
    /// `text` is trimmed. It gives only values that it [allows](Self::allows).
    fn parse(&self, text: &str) -> Option<Self::Value>;
    /// In a form that it parses.
    fn show(&self, value: &Self::Value) -> String;
    /// Completes "must be ...".
    fn allowed(&self) -> String;
    /// Whether a value is within its range.
    fn allows(&self, _: &Self::Value) -> bool {
        true
    }
}

/// A number times one of these units, whose names are in lower case.
pub fn quantity(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let text = text.replace('_', "").to_ascii_lowercase();
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let number = decimal(number)?;
    let scale = units.iter().find(|(name, _)| *name == unit.trim()).map(|(_, scale)| *scale);
    // Zero is zero in any unit.
    Some(number * scale.or((number == 0.0 && unit.is_empty()).then_some(0.0))?)
}

/// Digits with at most one point, rounded correctly up to 15 digits. The standard parser would add
/// 14 KB of tables to the browser's module.
fn decimal(text: &str) -> Option<f64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits: u128 = [whole, fraction].concat().parse().ok()?;
    Some(digits as f64 / fraction.bytes().fold(1.0, |scale, _| scale * 10.0))
}

/// Writes a value in the largest unit that divides it.
fn in_units(value: u128, units: &[(&str, u128)]) -> String {
    let unit = units.iter().rfind(|(_, scale)| value > 0 && value.is_multiple_of(*scale));
    unit.map_or(value.to_string(), |(name, scale)| format!("{}{name}", value / scale))
}

/// A whole number in this inclusive range.
#[derive(Clone, Copy, Debug)]
pub struct Count<T = usize>(pub T, pub T);

impl<T: FromStr + Display + Ord> Syntax for Count<T> {
    type Value = T;
    fn parse(&self, text: &str) -> Option<T> {
        text.replace('_', "").parse().ok().filter(|count| self.allows(count))
    }
    fn show(&self, value: &T) -> String {
        value.to_string()
    }
    fn allowed(&self) -> String {
        format!("a whole number from {} to {}", self.0, self.1)
    }
    fn allows(&self, value: &T) -> bool {
        (&self.0..=&self.1).contains(&value)
    }
}

/// A number in this inclusive range.
#[derive(Clone, Copy, Debug)]
pub struct Number(pub f64, pub f64);

impl Syntax for Number {
    type Value = f64;
    fn parse(&self, text: &str) -> Option<f64> {
        text.replace('_', "").parse().ok().filter(|number| self.allows(number))
    }
    fn show(&self, value: &f64) -> String {
        value.to_string()
    }
    fn allowed(&self) -> String {
        format!("a number from {} to {}", self.0, self.1)
    }
    fn allows(&self, value: &f64) -> bool {
        (self.0..=self.1).contains(value)
    }
}

/// A number of bytes in this inclusive range.
#[derive(Clone, Copy, Debug)]
pub struct Size(pub u64, pub u64);

impl Syntax for Size {
    type Value = usize;
    fn parse(&self, text: &str) -> Option<usize> {
        let binary = [("kib", 1024.0), ("mib", 1048576.0), ("gib", 1073741824.0)];
        let decimal = [("", 1.0), ("b", 1.0), ("kb", 1e3), ("mb", 1e6), ("gb", 1e9)];
        let bytes = quantity(text, &binary).or(quantity(text, &decimal))? as u64;
        bytes.try_into().ok().filter(|bytes| self.allows(bytes))
    }
    fn show(&self, value: &usize) -> String {
        show_size(*value as u64)
    }
    fn allowed(&self) -> String {
        format!("a size from {} to {}", show_size(self.0), show_size(self.1))
    }
    fn allows(&self, value: &usize) -> bool {
        (self.0..=self.1).contains(&(*value as u64))
    }
}

fn show_size(bytes: u64) -> String {
    in_units(bytes.into(), &[("KiB", 1 << 10), ("MiB", 1 << 20), ("GiB", 1 << 30)])
}

/// A time with its unit, in this inclusive range of milliseconds.
#[derive(Clone, Copy, Debug)]
pub struct Span(pub u64, pub u64);

impl Syntax for Span {
    type Value = Duration;
    fn parse(&self, text: &str) -> Option<Duration> {
        let units = [
            ("us", 1e3),
            ("µs", 1e3),
            ("ms", 1e6),
            ("s", 1e9),
            ("m", 6e10),
            ("min", 6e10),
            ("h", 36e11),
        ];
        let span = Duration::from_nanos(quantity(text, &units)?.round() as u64);
        self.allows(&span).then_some(span)
    }
    fn allows(&self, value: &Duration) -> bool {
        (Duration::from_millis(self.0)..=Duration::from_millis(self.1)).contains(value)
    }
    fn show(&self, value: &Duration) -> String {
        in_units(
            value.as_micros(),
            &[("us", 1), ("ms", 1000), ("s", 1_000_000), ("h", 3_600_000_000)],
        )
    }
    fn allowed(&self) -> String {
        let [least, most] =
            [self.0, self.1].map(|millis| self.show(&Duration::from_millis(millis)));
        format!("a time from {least} to {most}, in us, ms, s, min or h")
    }
}

/// True or false; also yes, no, on, off, 1 and 0.
#[derive(Clone, Copy, Debug)]
pub struct Flag;

impl Syntax for Flag {
    type Value = bool;
    fn parse(&self, text: &str) -> Option<bool> {
        match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => None,
        }
    }
    fn show(&self, value: &bool) -> String {
        value.to_string()
    }
    fn allowed(&self) -> String {
        "true or false".into()
    }
}

/// One of these words.
#[derive(Clone, Copy, Debug)]
pub struct Choice<T: 'static>(pub &'static [(&'static str, T)]);

impl<T: Copy + PartialEq> Syntax for Choice<T> {
    type Value = T;
    fn parse(&self, text: &str) -> Option<T> {
        let text = text.replace('_', "-");
        self.0.iter().find(|(word, _)| word.eq_ignore_ascii_case(&text)).map(|(_, value)| *value)
    }
    fn show(&self, value: &T) -> String {
        self.0.iter().find(|(_, known)| known == value).map_or("", |(word, _)| word).into()
    }
    fn allowed(&self) -> String {
        self.0.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(" or ")
    }
}

/// Text of at most so many bytes, kept as written.
#[derive(Clone, Copy, Debug)]
pub struct Text(pub usize);

impl Syntax for Text {
    type Value = String;
    fn parse(&self, text: &str) -> Option<String> {
        Some(text.into()).filter(|text| self.allows(text))
    }
    fn allows(&self, value: &String) -> bool {
        value.len() <= self.0
    }
    fn show(&self, value: &String) -> String {
        value.clone()
    }
    fn allowed(&self) -> String {
        format!("text of at most {} bytes", self.0)
    }
}

/// A value, or a word that stands for none, such as `auto` or `off`.
#[derive(Clone, Copy, Debug)]
pub struct Or<S>(pub &'static str, pub S);

impl<S: Syntax> Syntax for Or<S> {
    type Value = Option<S::Value>;
    fn parse(&self, text: &str) -> Option<Self::Value> {
        if text.eq_ignore_ascii_case(self.0) { Some(None) } else { self.1.parse(text).map(Some) }
    }
    fn show(&self, value: &Self::Value) -> String {
        value.as_ref().map_or(self.0.into(), |value| self.1.show(value))
    }
    fn allowed(&self) -> String {
        format!("{}, or {}", self.0, self.1.allowed())
    }
    fn allows(&self, value: &Self::Value) -> bool {
        value.as_ref().is_none_or(|value| self.1.allows(value))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn decimals_are_read_as_the_standard_parser_reads_them() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let symbols = (0..random.usize(..16)).map(|_| b"00123456789."[random.usize(..12)]);
            let text: String = symbols.map(char::from).collect();
            assert_eq!(super::decimal(&text), text.parse().ok(), "{text:?}");
        }
    }
}
