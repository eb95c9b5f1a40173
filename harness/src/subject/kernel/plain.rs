//! The plain interface: how a dequantiser is called when no manifest says.

use crate::backend::{Backend, BindingKind, Home, Interface, Scalar, ScalarKind};
use crate::case::{DST, SRC, Var};
use crate::formula::{Formula, Setting};
use crate::input_error::{InputError, Placed};
use crate::job::{Call, Grid, Item, Job};
use crate::source::Kernel;

/// The workgroup size of a kernel that fixes none.
const USUAL_LOCAL: u32 = 64;
/// The binding of the block count, where scalars take a buffer.
const COUNT_BINDING: usize = 2;

/// The call that the kernel's bindings imply, or why they are not the plain interface.
pub(super) fn call(interface: &Interface, job: &Job, kernel: &Kernel) -> Result<Call, InputError> {
    let mut call = Call::new(job.scheme, job.place.as_ref());
    call.bind.value = vec![vec![Item::Operand(SRC)], vec![Item::Operand(DST)]];
    call.grid.value = Grid::Threads(vec![Var::Blocks.into()]);
    let takes_pointers = Backend::of(kernel.language).properties().takes_pointers;
    fit(&mut call, interface, job, takes_pointers).map_err(|problem| {
        let message = format!("{} does not have the plain interface: {problem}", job.name);
        let help = match job.place {
            Some(_) => "say how it is called, with `bind`, `set` and `threads`".to_owned(),
            None => format!("describe it in a manifest: qconform init {}", kernel.path.display()),
        };
        InputError::new(message, job.place.as_ref()).help(help)
    })?;
    Ok(call)
}

fn fit(
    call: &mut Call,
    interface: &Interface,
    job: &Job,
    takes_pointers: bool,
) -> Result<(), String> {
    call.bind.value.extend(extra_buffers(interface, job, takes_pointers)?);
    let counts = count(interface)?;
    if !counts.is_empty() {
        call.set.insert("*".to_owned(), placed(job, Setting::Formula(Var::Blocks.into())));
    }

    let local = match interface.local {
        Some([x, 1, 1]) => x,
        Some([x, y, z]) => return Err(format!("its workgroup of {x} x {y} x {z} is not a line")),
        None => {
            call.local = Some(placed(job, vec![Formula::number(USUAL_LOCAL.into())]));
            USUAL_LOCAL
        }
    };
    let sees_length = interface.bindings.iter().any(|b| b.index < 2 && b.length_queried);
    if counts.is_empty() && !sees_length {
        // The kernel cannot know where the blocks end, so surplus invocations are not its fault.
        call.multiple.insert(Var::Blocks.to_string(), local.max(1).into());
    }
    Ok(())
}

/// What follows the blocks and the output.
fn extra_buffers(
    interface: &Interface,
    job: &Job,
    takes_pointers: bool,
) -> Result<Vec<Vec<Item>>, String> {
    let codebook = job.scheme.codebook().map_or(Item::Unused, |name| Item::Table(name.to_owned()));
    let codebook_binding = if takes_pointers { 2 } else { 3 };
    let mut buffers = Vec::new();
    for binding in &interface.bindings {
        let (index, name) = (binding.index, &binding.name);
        let has_scalars = interface.scalars.iter().any(|s| s.home == Home::Binding(index));
        let item = match index {
            0 | 1 if binding.kind == BindingKind::Storage => continue,
            COUNT_BINDING if has_scalars => Item::Params,
            _ if index == codebook_binding
                && matches!(binding.kind, BindingKind::Storage | BindingKind::Uniform) =>
            {
                codebook.clone()
            }
            _ => return Err(format!("nothing is meant for binding {index} (`{name}`)")),
        };
        buffers.resize(index - 2, vec![Item::Unused]);
        buffers.push(vec![item]);
    }
    if interface.bindings.iter().any(|binding| binding.index == 1 && !binding.writable) {
        return Err("binding 1, the output, is read-only".to_owned());
    }
    Ok(buffers)
}

/// The scalar that takes the block count, if there is one.
fn count(interface: &Interface) -> Result<Vec<Scalar>, String> {
    let is_passed =
        |scalar: &&Scalar| !matches!(scalar.home, Home::Binding(n) if n != COUNT_BINDING);
    let scalars: Vec<_> = interface.scalars.iter().filter(is_passed).cloned().collect();
    match &scalars[..] {
        [one] if one.kind == ScalarKind::Float || one.bytes < 4 => {
            Err(format!("its scalar `{}` cannot hold the block count", one.name))
        }
        [] | [_] => Ok(scalars),
        _ => Err(format!("it takes {} scalars, not only the block count", scalars.len())),
    }
}

fn placed<T>(job: &Job, value: T) -> Placed<T> {
    Placed { value, place: job.place.clone() }
}
