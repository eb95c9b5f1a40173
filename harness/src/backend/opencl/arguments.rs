//! Reflects the arguments of an OpenCL kernel.

use std::collections::BTreeMap;
use std::rc::Rc;

use opencl3::kernel::{
    CL_KERNEL_ARG_ACCESS_READ_ONLY, CL_KERNEL_ARG_ADDRESS_CONSTANT, CL_KERNEL_ARG_ADDRESS_LOCAL,
    CL_KERNEL_ARG_TYPE_CONST, Kernel,
};

use crate::backend::shape::Shape;
use crate::backend::{Binding, BindingKind, Failure, Home, Interface, ScalarKind};
use crate::source::Pixel;

/// How many `typedef`s are followed from one name.
const LONGEST_CHAIN: usize = 8;

pub(super) enum Argument {
    /// A pointer, with its number among the pointers.
    Pointer {
        binding: usize,
        local: bool,
    },
    /// It counts among the pointers. A kernel that is only being reflected has no `pixel`.
    Image {
        binding: usize,
        pixel: Option<Pixel>,
    },
    Value {
        bytes: usize,
    },
}

pub(super) fn reflect(
    kernel: &Kernel,
    text: &str,
    images: &BTreeMap<String, Pixel>,
) -> Result<(Vec<Argument>, Interface), Failure> {
    let mut interface = Interface::default();
    let mut arguments = Vec::new();
    for number in 0..kernel.num_args()? {
        let (name, type_name) = (kernel.get_arg_name(number)?, kernel.get_arg_type_name(number)?);
        if type_name.trim_end().ends_with('*') {
            let space = kernel.get_arg_address_qualifier(number)?;
            let constant =
                kernel.get_arg_type_qualifier(number)? & u64::from(CL_KERNEL_ARG_TYPE_CONST) != 0;
            let (index, local) = (interface.bindings.len(), space == CL_KERNEL_ARG_ADDRESS_LOCAL);
            arguments.push(Argument::Pointer { binding: index, local });
            interface.bindings.push(Binding {
                index,
                name,
                kind: if local { BindingKind::Local } else { BindingKind::Storage },
                writable: !constant && space != CL_KERNEL_ARG_ADDRESS_CONSTANT,
                length_queried: false,
                min_bytes: 4,
                element_bytes: 4,
                open_item: Vec::new(),
            });
        } else if type_name.ends_with("image1d_buffer_t") {
            let index = interface.bindings.len();
            arguments.push(Argument::Image { binding: index, pixel: images.get(&name).copied() });
            interface.bindings.push(Binding {
                index,
                name,
                kind: BindingKind::Image,
                writable: kernel.get_arg_access_qualifier(number)?
                    != CL_KERNEL_ARG_ACCESS_READ_ONLY,
                length_queried: false,
                // The largest pixel.
                min_bytes: 16,
                element_bytes: 4,
                open_item: Vec::new(),
            });
        } else {
            let aliases =
                std::iter::successors(Some(type_name.clone()), |name| typedef(text, name));
            let shape = aliases.take(LONGEST_CHAIN).find_map(|name| builtin(&name));
            let shape = shape.ok_or_else(|| {
                Failure::Usage(format!(
                    "argument `{name}` has type `{type_name}`; only pointers, scalars, vectors and \
                     `image1d_buffer_t` \
                     can be passed"
                ))
            })?;
            // A vector of three takes the room of four.
            arguments.push(Argument::Value { bytes: shape.bytes.next_power_of_two() });
            interface.scalars.extend(shape.scalars(&name, Home::Argument(number as usize)));
        }
    }
    Ok((arguments, interface))
}

/// What `typedef ... name;` says. Drivers report a type as it is spelt.
fn typedef(text: &str, name: &str) -> Option<String> {
    text.split("typedef").skip(1).find_map(|rest| {
        let words: Vec<&str> = rest.split_once(';')?.0.split_whitespace().collect();
        let (last, meaning) = words.split_last()?;
        (*last == name).then(|| meaning.join(" "))
    })
}

fn builtin(name: &str) -> Option<Rc<Shape>> {
    use ScalarKind::{Float, Signed, Unsigned};

    let name = match name {
        "_Float16" => "half".into(),
        "unsigned" => "uint".into(),
        _ => name.replace("unsigned ", "u").replace("signed ", "").replace(" int", ""),
    };
    let base = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let (kind, bytes) = match base {
        "char" => (Signed, 1),
        "uchar" => (Unsigned, 1),
        "short" => (Signed, 2),
        "ushort" => (Unsigned, 2),
        "int" => (Signed, 4),
        "uint" => (Unsigned, 4),
        "long" => (Signed, 8),
        "ulong" => (Unsigned, 8),
        "half" => (Float, 2),
        "float" => (Float, 4),
        "double" => (Float, 8),
        _ => return None,
    };
    let scalar = Shape::scalar(kind, bytes);
    match name[base.len()..].parse() {
        Ok(len @ (2 | 3 | 4 | 8 | 16)) => Some(Shape::vector(&scalar, len)),
        Ok(_) => None,
        Err(_) => Some(scalar),
    }
}
