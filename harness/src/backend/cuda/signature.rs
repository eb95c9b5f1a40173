//! A kernel's parameters, and how the buffers and scalars of a launch fill them.

use serde::{Deserialize, Serialize};

use super::api::Address;
use super::declaration;
use crate::backend::{Binding, BindingKind, Failure, Home, Interface, Scalar, ScalarKind};

/// How one kernel is called.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Signature {
    /// What the driver knows it by.
    pub symbol: String,
    /// What its source calls it.
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// The size of a block, if the kernel requires one.
    pub block: Option<[u32; 3]>,
    /// The array of dynamic shared memory that it uses.
    pub dynamic_shared: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Parameter {
    pub bytes: usize,
    /// What it is made of, or why it cannot be passed.
    pub parts: Result<Vec<Part>, String>,
}

/// A pointer or a number: a whole parameter, or a member of one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Part {
    pub name: String,
    pub offset: usize,
    pub bytes: usize,
    pub kind: PartKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum PartKind {
    Pointer { writable: bool },
    Number(ScalarKind),
}

/// One for each parameter.
#[derive(Debug)]
pub(super) struct Arguments(Vec<Argument>);

#[derive(Debug)]
struct Argument {
    bytes: usize,
    /// The offset and the binding of each pointer in it.
    pointers: Vec<(usize, usize)>,
}

/// The name of a parameter that has none.
pub(super) fn unnamed(number: usize) -> String {
    format!("arg{number}")
}

impl Signature {
    /// Pointers are the bindings, in order, and dynamic shared memory is one more.
    /// `declared` is the manifest's `parameters`.
    pub fn reflect(&self, declared: Option<&str>) -> Result<(Interface, Arguments), Failure> {
        let parameters = match declared {
            Some(list) => {
                declaration::parameters(list, &self.parameters).map_err(Failure::Usage)?
            }
            None => self.parameters.clone(),
        };
        let mut interface =
            Interface { entry: self.name.clone(), local: self.block, ..Interface::default() };
        let mut arguments = Vec::new();
        for (number, Parameter { bytes: size, parts }) in parameters.into_iter().enumerate() {
            let refused = |why: &str| {
                Failure::Usage(format!(
                    "parameter {number} of `{}` cannot be passed: {why}",
                    self.name
                ))
            };
            let mut pointers = Vec::new();
            for Part { name, offset, bytes, kind } in parts.map_err(|why| refused(&why))? {
                if offset.saturating_add(bytes) > size {
                    return Err(refused(&format!("`{name}` lies outside its {size} bytes")));
                }
                match kind {
                    PartKind::Pointer { writable } => {
                        pointers.push((offset, interface.bindings.len()));
                        bind(&mut interface, name, BindingKind::Storage, writable);
                    }
                    PartKind::Number(kind) => {
                        let home = Home::Argument(number);
                        interface.scalars.push(Scalar { name, home, offset, bytes, kind });
                    }
                }
            }
            arguments.push(Argument { bytes: size, pointers });
        }
        if let Some(name) = &self.dynamic_shared {
            bind(&mut interface, name.clone(), BindingKind::Local, true);
        }
        Ok((interface, Arguments(arguments)))
    }
}

fn bind(interface: &mut Interface, name: String, kind: BindingKind, writable: bool) {
    interface.bindings.push(Binding {
        index: interface.bindings.len(),
        name,
        kind,
        writable,
        length_queried: false,
        min_bytes: 4,
        element_bytes: 4,
        open_item: Vec::new(),
    });
}

impl Arguments {
    /// The bytes of each parameter. `scalars` gives them without the pointers, from its number and size.
    pub fn values(
        &self,
        scalars: impl Fn(usize, usize) -> Vec<u8>,
        addresses: &[Address],
    ) -> Vec<Vec<u8>> {
        let value = |(number, Argument { bytes, pointers }): (usize, &Argument)| {
            let mut value = scalars(number, *bytes);
            for &(offset, binding) in pointers {
                value[offset..][..size_of::<Address>()]
                    .copy_from_slice(&addresses[binding].to_le_bytes());
            }
            value
        };
        self.0.iter().enumerate().map(value).collect()
    }
}
