//! Holds a manifest's `bind` against the bindings that the kernel declares.

use super::scalars;
use crate::backend::{Backend, Binding, BindingKind, Home, Interface};
use crate::input_error::InputError;
use crate::job::{Call, Item};
use crate::source::Kernel;

/// Refuses a call that would have a right kernel blamed for the manifest's error.
pub(super) fn validate(
    kernel: &Kernel,
    call: &Call,
    interface: &Interface,
) -> Result<(), InputError> {
    let bind = &call.bind.value;
    let error = |message: String| {
        let declared = interface.bindings.iter().map(|b| format!("{} `{}`", b.index, b.name));
        let declared = declared.collect::<Vec<_>>().join(", ");
        InputError::new(message, call.bind.place.as_ref())
            .help(format!("`{}` declares these bindings: {declared}", interface.entry))
    };
    let backend = Backend::of(kernel.language).properties();
    if backend.needs_local_size && call.local.is_none() && interface.local.is_none() {
        let message =
            format!("a launch in {} needs the size of a thread block", kernel.language.name());
        let help = "add the one that the host uses, such as `local = 256` or `local = [32, 4]`";
        return Err(InputError::new(message, call.grid.place.as_ref()).help(help));
    }
    if backend.takes_pointers && bind.len() > interface.bindings.len() {
        let (given, taken) = (bind.len(), interface.bindings.len());
        return Err(error(format!("`bind` has {given} items for {taken} pointer arguments")));
    }
    for binding in &interface.bindings {
        let what = format!("binding {} (`{}`)", binding.index, binding.name);
        let Some(items) = bind.get(binding.index) else {
            return Err(error(format!("`bind` has no item for {what}")));
        };
        if binding.kind == BindingKind::Image && !kernel.images.contains_key(&binding.name) {
            let help = format!(
                "give the one that the host uses, such as `images = {{ {} = \"r32ui\" }}`",
                binding.name
            );
            return Err(error(format!("{what} is an image, and its pixel is not given")).help(help));
        }
        if let Some(problem) = mismatch(binding, items) {
            return Err(error(format!("{what} {problem}")));
        }
    }
    let arrays = scalars::of_open_arrays(interface, call)?;
    let all = || interface.scalars.iter().chain(arrays.iter().map(|(scalar, _)| scalar));
    let has_scalars = |index| all().any(|it| it.home == Home::Binding(index));
    let mut empty = interface.bindings.iter().filter(|it| !has_scalars(it.index));
    if let Some(Binding { index, name, .. }) = empty.find(|it| bind[it.index] == [Item::Params])
        && let Some(key) = untaken(call, interface)
    {
        return Err(error(format!(
            "binding {index} (`{name}`) gets `params` but declares no scalars, so `{key}` in `set` \
             would be lost; give it a type of fixed size with at most 1,024 scalars, set the items of \
             an open array from `NAME[0]` on, or bind `unused`"
        )));
    }
    Ok(())
}

/// A key of `set` that can be for none of the kernel's scalars.
fn untaken<'a>(call: &'a Call, interface: &Interface) -> Option<&'a String> {
    let keys = scalars::keys(interface, call).ok()?;
    let arrays = scalars::of_open_arrays(interface, call).ok()?;
    let taken = keys.iter().flatten().chain(arrays.iter().map(|(_, key)| key));
    call.set.keys().find(|&key| !taken.clone().any(|taken| taken == key))
}

fn mismatch(binding: &Binding, items: &[Item]) -> Option<&'static str> {
    let is_local = matches!(items, [Item::Local(_)]);
    let is_constant = |item: &Item| matches!(item, Item::Params | Item::Table(_) | Item::Unused);
    match binding.kind {
        BindingKind::Local if !is_local => Some("is local memory; expected `local:BYTES`"),
        BindingKind::Local => None,
        _ if is_local => Some("is not local memory"),
        BindingKind::Uniform if !items.iter().all(is_constant) => {
            Some("is a uniform; expected `params` or a table")
        }
        _ if !binding.writable && items.iter().any(Item::is_output) => {
            Some("is read-only, so it cannot hold an output")
        }
        _ => None,
    }
}
