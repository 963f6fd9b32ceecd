//! In a release build, has the linker put the functions that a running controller calls next to each other.
//!
//! Linux maps code in runs of 64 KiB, so scattered functions make nearly the whole binary count as memory in use.
//! `make hot-functions` writes the list. One that is out of date costs memory, and nothing else.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs, io};

const LIST: &str = "hot-functions.txt";
/// Which of these run depends on the processor, and Valgrind, which records the list, has one of its own.
const BY_PROCESSOR: [&str; 3] = ["_ZN4ring4aead*", "_ZN4sha2*", "_ZN9crc32fast*"];
/// The list has only Rust's names, and these run before any of them.
const START: &str = "*crt1.o(.text) *crtbegin*.o(.text) *(.text.main)";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={LIST}");
    if variable("PROFILE") != "release" || variable("CARGO_CFG_TARGET_OS") != "linux" || has_another_linker() {
        return Ok(());
    }

    // A name ends in a hash that changes with the compiler and the dependencies. Without the hash it still matches,
    // but so does every other instance of a generic function. So those matches come second.
    let list = fs::read_to_string(LIST)?;
    let stems: BTreeSet<&str> = list.lines().filter_map(|name| Some(name.rsplit_once("17h")?.0)).collect();
    let exact = BY_PROCESSOR.into_iter().chain(list.lines()).map(|name| sections_of(&any_copy_of(name)));
    let similar = stems.iter().map(|stem| sections_of(&format!("{stem}17h*")));
    let sections: String = exact.chain(similar).collect();

    let script = Path::new(&variable("OUT_DIR")).join("hot-functions.ld");
    fs::write(&script, format!("SECTIONS {{\n.text.hot : {{\n{START}\n{sections}}}\n}} INSERT BEFORE .text;\n"))?;
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    Ok(())
}

/// The compiler numbers its copies of a function, and differently in each build.
fn any_copy_of(function: &str) -> String {
    match function.rsplit_once('.') {
        Some((name, number)) if number.parse::<u32>().is_ok() => format!("{name}.*"),
        _ => function.into(),
    }
}

/// A line of a linker script that takes a function, whether or not the compiler thinks that it is rarely called.
fn sections_of(function: &str) -> String {
    format!("*(.text.{function} .text.unlikely.{function})\n")
}

/// The default linkers, GNU ld and lld, read the script. These others may refuse it.
fn has_another_linker() -> bool {
    let choice = variable("RUSTC_LINKER") + &variable("CARGO_ENCODED_RUSTFLAGS");
    ["gold", "mold", "wild", "zig"].iter().any(|linker| choice.contains(linker))
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
