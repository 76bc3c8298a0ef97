//! Writes `js/values.g.ts` from the declarations in `values` and `events`. Only tests have this.

use std::path::Path;
use std::{env, fs};

use crate::output::{ToJs, kind_of_text};
use crate::{events, values};

const FIRST_LINE: &str =
    "// Generated from bindings/src: run `.ci/browser types` instead of editing it.\n";

#[test]
fn the_typescript_is_current() {
    let declarations = [values::aliases(), values::interfaces(), events::unions()].concat();
    let wanted = format!("{FIRST_LINE}\n{}", declarations.join("\n"));
    let path = "../js/values.g.ts";
    if env::var_os("UPDATE_TYPES").is_some() {
        fs::write(path, &wanted).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == wanted, "{path} is stale: run .ci/browser types");
}

pub fn alias(docs: &[&str], name: &str, definition: &impl AsRef<str>) -> String {
    let definition = definition.as_ref();
    let space = if definition.starts_with('\n') { "" } else { " " };
    format!("{}export type {name} ={space}{definition};\n", comment(docs))
}

pub fn interface(docs: &[&str], name: &str, fields: &[String]) -> String {
    format!("{}export interface {name} {{\n{}}}\n", comment(docs), indent(&fields.concat()))
}

pub fn union(docs: &[&str], name: &str, cases: &[String]) -> String {
    alias(docs, name, &format!("\n{}", indent(&cases.concat()).trim_end()))
}

pub fn case(docs: &[&str], tag: &str, fields: &[String]) -> String {
    let fields = format!("type: {tag:?};\n{}", fields.concat());
    format!("{}| {{\n{}}}\n", comment(docs), indent(&fields))
}

/// `_value` is never called. It is there for the compiler to infer its type.
pub fn field<T: ToJs>(docs: &[&str], name: &str, _value: impl FnOnce() -> T) -> String {
    format!("{}{name}: {};\n", comment(docs), T::typescript())
}

/// Stands for a value in a closure that is never called.
pub fn any<T>() -> T {
    unreachable!("only its type is wanted")
}

/// The union of all that `output::kind` can return for an enum of the protocol crate. Rust cannot
/// list an enum's variants, so this reads them from the source, as rustfmt lays it out.
pub fn kinds(name: &str) -> String {
    let source = read_folder(Path::new("../../../proto/src"));
    let opening = format!("\npub enum {name} {{\n");
    let [_, rest] = source.split(&opening).collect::<Vec<_>>()[..] else {
        panic!("the protocol crate must have exactly one enum {name}");
    };
    rest.lines()
        .take_while(|line| *line != "}")
        .filter_map(|line| line.strip_prefix("    "))
        .filter(|line| line.starts_with(char::is_uppercase))
        .map(|variant| format!("\n  | {:?}", kind_of_text(variant.into())))
        .collect()
}

fn read_folder(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| read_folder(&entry.unwrap().path())).collect(),
        Err(_) if path.extension() == Some("rs".as_ref()) => fs::read_to_string(path).unwrap(),
        Err(_) => String::new(),
    }
}

fn comment(docs: &[&str]) -> String {
    if docs.is_empty() { String::new() } else { format!("/**{} */\n", docs.concat()) }
}

fn indent(text: &str) -> String {
    text.lines().map(|line| format!("  {line}\n")).collect()
}
