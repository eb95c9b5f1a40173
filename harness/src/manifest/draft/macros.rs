//! The macros that a kernel seems to lack, when it does not build.

use std::collections::BTreeSet;

use qconform_reference::schemes;

use crate::file;
use crate::source::{self, Kernel, Language, Word};

/// How the names start that a language defines itself.
const BUILT_IN: [&str; 9] = ["GL_", "CL_", "CLK_", "FLT_", "HALF_", "M_", "INT_", "UINT_", "__"];
const CONSTANTS: [&str; 4] = ["INFINITY", "NAN", "MAXFLOAT", "NULL"];
const SHOWN: usize = 8;

/// Advice for a kernel whose build gave this log, if any macro seems to be missing.
pub(crate) fn lacking_macros(kernel: &Kernel, log: &str) -> Option<String> {
    let texts =
        source::dependencies(kernel).into_iter().filter_map(|path| file::read_text(&path).ok());
    let texts: Vec<_> =
        texts.filter(|_| !matches!(kernel.language, Language::Spirv | Language::Ptx)).collect();
    let mut defined = BTreeSet::from_iter(
        kernel.defines.iter().map(|define| source::leading_name(define).to_owned()),
    );
    let (mut tested, mut used) = (Vec::new(), Vec::new());
    for word in texts.iter().flat_map(|text| source::words(text, kernel.language)) {
        match word {
            Word::Defined(name) => _ = defined.insert(name),
            Word::Tested(name) => tested.push(name),
            Word::Used(name) => used.push(name),
        }
    }
    let lacking = |names: Vec<String>, is_wanted: &dyn Fn(&str) -> bool| {
        let mut seen = BTreeSet::new();
        let is_macro = |name: &String| {
            name.len() > 1
                && !name.contains(char::is_lowercase)
                && name.starts_with(char::is_uppercase)
                && !BUILT_IN.iter().any(|start| name.starts_with(start))
                && !CONSTANTS.contains(&&**name)
        };
        let names = names
            .into_iter()
            .filter(|name| is_macro(name) && !defined.contains(name) && is_wanted(name));
        let mut names: Vec<_> = names.filter(|name| seen.insert(name.clone())).collect();
        // Those that the compiler names are the surest.
        names.sort_by_key(|name| !log.contains(name));
        names.truncate(SHOWN);
        names
    };
    let names_scheme = |name: &str| {
        schemes()
            .iter()
            .any(|scheme| scheme.is_quantised() && name.ends_with(&scheme.name.to_uppercase()))
    };
    let is_chosen = tested.iter().any(|name| {
        names_scheme(name)
            && kernel.defines.iter().any(|define| source::leading_name(define) == name)
    });
    let choosers = lacking(tested.clone(), &|name| !is_chosen && names_scheme(name));
    // A macro that is tested before its use is optional.
    let values =
        lacking(used, &|name| log.contains(name) || !tested.iter().any(|tested| tested == name));

    let flags = |names: &[String], tail: &str| {
        Vec::from_iter(names.iter().map(|name| format!("-D {name}{tail}"))).join(" ")
    };
    let mut advice = Vec::new();
    if !values.is_empty() {
        advice.push(format!(
            "it uses macros that nothing defines, so it may need {}",
            flags(&values, "=...")
        ));
    }
    if !choosers.is_empty() {
        advice.push(format!(
            "it chooses its scheme by a macro, such as one of {}",
            flags(&choosers, "")
        ));
    }
    (!advice.is_empty()).then(|| advice.join("; "))
}
