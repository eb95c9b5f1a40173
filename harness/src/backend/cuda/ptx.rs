//! Reads from PTX, NVIDIA's assembly language, how its kernels are called. Whether it is valid is
//! for the driver to say.

use std::collections::BTreeSet;
use std::{iter, mem};

use super::api::Error;
use super::signature::{Parameter, Part, PartKind, Signature, unnamed};
use crate::backend::{Failure, ScalarKind, log};
use crate::source::Source;

/// The assembler's words for code that is meant for another GPU, or for a newer driver.
pub(super) const NEWER_TARGET: [&str; 5] = [
    "requires .target",
    "not supported on .target",
    "higher than default SM version",
    "cannot be compiled",
    "Unsupported .version",
];
/// CUDA passes no more than this to a kernel.
const MAX_PARAMETER_BYTES: usize = 32 << 10;

/// Every kernel. Its parameters have no names, and their types are only what PTX tells.
pub(super) fn kernels(text: &str) -> Vec<Signature> {
    let (mut tokens, mut kernels) = (tokens(text), Vec::new());
    // The arrays of dynamic shared memory, and one that a function other than a kernel uses.
    let (mut arrays, mut of_functions) = (BTreeSet::new(), None);
    // The kernels that call functions.
    let (mut callers, mut is_extern) = (Vec::new(), false);
    while let Some(token) = tokens.next() {
        match token {
            ".shared" if is_extern => {
                arrays.extend(tokens.by_ref().take_while(|it| *it != "[").last())
            }
            ".entry" | ".func" => {
                let mut end = "";
                let head = tokens
                    .by_ref()
                    .inspect(|it| end = it)
                    .take_while(|it| !["{", ";"].contains(it));
                let head = Vec::from_iter(head);
                if end != "{" {
                    is_extern = false;
                    continue;
                }
                let (mut array, mut calls) = (None, false);
                for token in block(&mut tokens) {
                    array = array.or(arrays.get(token).copied());
                    calls |= token == "call";
                }
                if token == ".func" {
                    of_functions = of_functions.or(array);
                } else {
                    callers.extend(calls.then_some(kernels.len()));
                    kernels.push(Signature {
                        dynamic_shared: array.map(str::to_owned),
                        ..signature(&head)
                    });
                }
            }
            _ => {}
        }
        is_extern = token == ".extern";
    }
    for caller in callers {
        let own = &mut kernels[caller].dynamic_shared;
        *own = own.take().or(of_functions.map(str::to_owned));
    }
    kernels
}

/// The bytes of a section of debug information. Addresses are zeros.
pub(super) fn section(text: &str, name: &str) -> Vec<u8> {
    let mut tokens = tokens(text);
    let (mut bytes, mut before) = (Vec::new(), "");
    tokens.find(|&token| (mem::replace(&mut before, token), token) == (".section", name));
    // Its opening brace.
    tokens.next();
    let (mut width, mut is_due) = (0, false);
    for token in block(&mut tokens) {
        if let Some((_, size)) = number_type(token) {
            (width, is_due) = (size, true);
        } else if mem::replace(&mut is_due, token == ",") {
            bytes.extend(&integer(token).unwrap_or(0).to_le_bytes()[..width]);
        }
    }
    bytes
}

/// What it means that the driver refused to load code, with this log.
pub(super) fn refusal(error: Error, log: &str, source: &Source) -> Failure {
    let log = log::renumber(log.trim(), "ptxas application ptx input, line ", |line, rest| {
        Some(format!("{}:{}", log::place(source, line), rest.strip_prefix(';')?))
    });
    let words = format!("{log}\nCUDA reported {error}").trim().to_owned();
    match error {
        _ if matches!(error, Error::NO_BINARY_FOR_GPU | Error::UNSUPPORTED_PTX_VERSION)
            || NEWER_TARGET.iter().any(|words| log.contains(words)) =>
        {
            Failure::Unsupported(format!("needs another kind of GPU, or a newer driver\n{words}"))
        }
        Error::INVALID_PTX => Failure::Build(words),
        Error::INVALID_IMAGE => Failure::Usage(format!(
            "the driver cannot read the code: it is no PTX, or NVRTC is newer than the driver\n{words}"
        )),
        _ => error.into(),
    }
}

/// From the tokens between `.entry` and the kernel's body.
fn signature(head: &[&str]) -> Signature {
    let symbol = head.first().copied().unwrap_or_default().to_owned();
    let list = head.split(|token| *token == ")").next().unwrap_or_default();
    // Newer compilers mark pointers. Without marks, they look like any integer of 64 bits.
    let marks_pointers = list.contains(&".ptr");
    let declarations = list.split(|token| *token == ".param").skip(1).enumerate();
    let parameters = declarations.map(|(number, tokens)| parameter(tokens, number, marks_pointers));
    let block = head.split(|token| *token == ".reqntid").nth(1).map(|rest| {
        let mut sizes =
            rest.iter().filter(|token| **token != ",").map_while(|token| integer(token)).fuse();
        [(); 3].map(|()| sizes.next().map_or(1, |size| size as u32))
    });
    Signature {
        name: symbol.clone(),
        symbol,
        parameters: parameters.collect(),
        block,
        dynamic_shared: None,
    }
}

fn parameter(tokens: &[&str], number: usize, marks_pointers: bool) -> Parameter {
    let refused = |why: &str| Parameter { bytes: 0, parts: Err(why.to_owned()) };
    let Some((kind, bytes)) = tokens.iter().find_map(|token| number_type(token)) else {
        return refused("it is neither a pointer nor a number");
    };
    let name = unnamed(number);
    let Some(array) = tokens.split(|token| *token == "[").nth(1) else {
        let is_pointer = match marks_pointers {
            true => tokens.contains(&".ptr"),
            false => kind != ScalarKind::Float,
        };
        let kind = match is_pointer && bytes == 8 {
            true => PartKind::Pointer { writable: true },
            false => PartKind::Number(kind),
        };
        return Parameter { bytes, parts: Ok(vec![Part { name, offset: 0, bytes, kind }]) };
    };
    // A structure is an array of bytes, which is set in words of up to four.
    let length = array.first().and_then(|token| integer(token));
    let bytes = length.map(|length| (length as usize).saturating_mul(bytes));
    let Some(bytes) = bytes.filter(|bytes| *bytes <= MAX_PARAMETER_BYTES) else {
        return refused("it is larger than CUDA allows");
    };
    let (word, kind) = (num_integer::gcd(bytes, 4), PartKind::Number(ScalarKind::Unsigned));
    let part = |at| Part { name: format!("{name}[{at}]"), offset: at * word, bytes: word, kind };
    Parameter { bytes, parts: Ok((0..bytes / word).map(part).collect()) }
}

/// The kind and the bytes of a type such as `.u32`.
fn number_type(token: &str) -> Option<(ScalarKind, usize)> {
    let (letter, bits) = token.split_at_checked(2)?;
    let kind = match letter {
        ".u" | ".b" => ScalarKind::Unsigned,
        ".s" => ScalarKind::Signed,
        ".f" => ScalarKind::Float,
        _ => return None,
    };
    let bits: usize = bits.parse().ok().filter(|bits| matches!(bits, 8 | 16 | 32 | 64))?;
    Some((kind, bits / 8))
}

fn integer(token: &str) -> Option<u64> {
    token.strip_prefix("0x").map_or(token.parse(), |digits| u64::from_str_radix(digits, 16)).ok()
}

/// The tokens up to the brace that closes one which has just been read.
fn block<'a>(tokens: &mut impl Iterator<Item = &'a str>) -> impl Iterator<Item = &'a str> {
    let mut depth = 1;
    tokens.take_while(move |&token| {
        depth += i32::from(token == "{") - i32::from(token == "}");
        depth > 0
    })
}

/// Words, each with the dot before it, and single characters. Comments and strings are left out.
fn tokens(mut rest: &str) -> impl Iterator<Item = &str> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '$' | '%');
    iter::from_fn(move || {
        loop {
            rest = rest.trim_start();
            let skipped =
                [("//", "\n"), ("/*", "*/"), ("\"", "\"")].into_iter().find_map(|(open, close)| {
                    Some(rest.strip_prefix(open)?.split_once(close).map_or("", |(_, after)| after))
                });
            let Some(after) = skipped else { break };
            rest = after;
        }
        let first = rest.chars().next()?;
        let length = match first == '.' || is_word(first) {
            true => rest[1..].find(|c| !is_word(c)).map_or(rest.len(), |length| length + 1),
            false => first.len_utf8(),
        };
        let token;
        (token, rest) = rest.split_at(length);
        Some(token)
    })
}
