//! The parts of reflection that do not depend on the language: how a type lies in memory, which
//! scalars it holds, and which entry point is meant.

use std::rc::Rc;

use super::{Binding, BindingKind, Failure, Home, Interface, Scalar, ScalarKind};

/// A type with more scalars than this is a table, and none of them is set by name.
const MAX_SCALARS: usize = 1024;
/// Types nested deeper than this are not looked into.
const DEEPEST: usize = 64;
/// The size of a vector of four words.
const SLOT_BYTES: usize = 16;
/// Bindings are numbered below this.
pub(super) const BINDINGS: usize = 64;

/// The layout of a type. The default is a type of which nothing is known.
#[derive(Default)]
pub(super) struct Shape {
    /// The size, with one element in an array of open length.
    pub bytes: usize,
    /// The most that a driver may make of it, by padding each scalar and vector to 16 bytes.
    pub padded_bytes: usize,
    /// The stride of the array of open length in which the type ends.
    open_stride: Option<usize>,
    scalars: usize,
    depth: usize,
    form: Form,
}

#[derive(Default)]
enum Form {
    #[default]
    Opaque,
    Scalar(ScalarKind),
    Array {
        of: Rc<Shape>,
        len: usize,
        stride: usize,
    },
    Struct(Vec<Member>),
}

pub(super) struct Member {
    pub name: String,
    pub offset: usize,
    pub shape: Rc<Shape>,
}

impl Shape {
    pub fn scalar(kind: ScalarKind, bytes: usize) -> Rc<Self> {
        Rc::new(Self {
            bytes,
            padded_bytes: SLOT_BYTES,
            scalars: 1,
            form: Form::Scalar(kind),
            ..Self::default()
        })
    }

    pub fn vector(of: &Rc<Self>, len: usize) -> Rc<Self> {
        if len > 4 {
            return Self::array(of, Some(len), of.bytes);
        }
        let member = |(index, name): (usize, &str)| Member {
            name: name.into(),
            offset: of.bytes.saturating_mul(index),
            shape: Rc::clone(of),
        };
        let fields = Self::of_members(
            ["x", "y", "z", "w"].into_iter().take(len).enumerate().map(member).collect(),
        );
        Self::nested(Self { padded_bytes: of.bytes.saturating_mul(4).max(SLOT_BYTES), ..fields })
    }

    /// An array, whose length is open if `len` is `None`.
    pub fn array(of: &Rc<Self>, len: Option<usize>, stride: usize) -> Rc<Self> {
        let count = len.unwrap_or(1);
        Self::nested(Self {
            bytes: count.saturating_mul(stride.max(of.bytes)),
            padded_bytes: count.saturating_mul(stride.max(of.padded_bytes)),
            open_stride: len.is_none().then_some(stride),
            scalars: count.saturating_mul(of.scalars.max(1)),
            depth: of.depth + 1,
            form: Form::Array { of: Rc::clone(of), len: count, stride },
        })
    }

    pub fn structure(members: Vec<Member>) -> Rc<Self> {
        Self::nested(Self::of_members(members))
    }

    fn of_members(members: Vec<Member>) -> Self {
        let shapes = || members.iter().map(|member| &member.shape);
        let ends = members.iter().map(|member| member.offset.saturating_add(member.shape.bytes));
        let bytes = ends.max().unwrap_or(0);
        Self {
            bytes,
            padded_bytes: shapes()
                .map(|shape| shape.padded_bytes)
                .fold(0, usize::saturating_add)
                .max(bytes),
            open_stride: shapes().find_map(|shape| shape.open_stride),
            scalars: shapes().fold(0, |sum, shape| sum.saturating_add(shape.scalars.max(1))),
            depth: shapes().map(|shape| shape.depth + 1).max().unwrap_or(0),
            form: Form::Struct(members),
        }
    }

    fn nested(shape: Self) -> Rc<Self> {
        Rc::new(if shape.depth > DEEPEST { Self { form: Form::Opaque, ..shape } } else { shape })
    }

    /// The scalars of a variable of this type. Their names start with `name`, if it is not empty.
    pub fn scalars(&self, name: &str, home: Home) -> Vec<Scalar> {
        let mut scalars = Vec::new();
        if self.open_stride.is_none() && self.scalars <= MAX_SCALARS {
            self.flatten(Some(name), home, 0, &mut scalars);
        }
        scalars
    }

    /// The scalars of the first item, if this type is only an array of open length.
    fn open_item(&self, name: &str, home: Home) -> Vec<Scalar> {
        let mut scalars = Vec::new();
        if self.open_stride == Some(self.bytes) && self.scalars <= MAX_SCALARS {
            self.flatten(Some(name), home, 0, &mut scalars);
        }
        scalars
    }

    /// `path` is `None` inside a member that has no name.
    fn flatten(&self, path: Option<&str>, home: Home, offset: usize, into: &mut Vec<Scalar>) {
        match &self.form {
            Form::Opaque => {}
            Form::Scalar(kind) => {
                let name = path.unwrap_or_default().into();
                into.push(Scalar { name, home, offset, bytes: self.bytes, kind: *kind });
            }
            Form::Array { of, len, stride } => {
                for index in 0..*len {
                    let path = path.map(|path| format!("{path}[{index}]"));
                    let offset = offset.saturating_add(stride.saturating_mul(index));
                    of.flatten(path.as_deref(), home, offset, into);
                }
            }
            Form::Struct(members) => {
                for Member { name, offset: within, shape } in members {
                    let path = path.filter(|_| !name.is_empty()).map(|path| match path {
                        "" => name.clone(),
                        _ => format!("{path}.{name}"),
                    });
                    shape.flatten(path.as_deref(), home, offset.saturating_add(*within), into);
                }
            }
        }
    }
}

/// A buffer variable of a WGSL or SPIR-V module.
pub(super) struct Variable<'a> {
    pub name: &'a str,
    pub index: usize,
    pub kind: BindingKind,
    pub shape: &'a Shape,
    /// Whether the type is a structure, whose members go by their own names alone.
    pub is_struct: bool,
    pub writable: bool,
    pub length_queried: bool,
}

impl Interface {
    /// Adds a variable. GLSL may declare one binding several times, as different types.
    pub(super) fn declare(&mut self, variable: &Variable<'_>) -> Result<(), Failure> {
        let &Variable { name, index, kind, shape, writable, length_queried, .. } = variable;
        if index >= BINDINGS {
            let limit = format!("`{name}` has binding {index}; bindings must be below {BINDINGS}");
            return Err(Failure::Usage(limit));
        }
        let min_bytes = shape.bytes as u64;
        let element_bytes = shape.open_stride.unwrap_or(4).max(1) as u64;
        match self.bindings.binary_search_by_key(&index, |binding| binding.index) {
            Ok(at) => {
                let binding = &mut self.bindings[at];
                if length_queried && !binding.length_queried {
                    binding.element_bytes = element_bytes;
                    binding.min_bytes = min_bytes;
                }
                binding.writable |= writable;
                binding.length_queried |= length_queried;
            }
            Err(at) => {
                let prefix = if variable.is_struct { "" } else { name };
                self.scalars.extend(shape.scalars(prefix, Home::Binding(index)));
                let name = name.into();
                let binding = Binding {
                    index,
                    name,
                    kind,
                    writable,
                    length_queried,
                    min_bytes,
                    element_bytes,
                    open_item: shape.open_item(prefix, Home::Binding(index)),
                };
                self.bindings.insert(at, binding);
            }
        }
        Ok(())
    }
}

/// The failure for a variable that a launch has nothing to bind to.
pub(super) fn unbindable(name: &str) -> Failure {
    Failure::Usage(format!("`{name}` cannot be bound: only single buffers of group (set) 0 can"))
}

/// The position in `names` of the entry point that is wanted, or of the only one.
pub(super) fn choose_entry(names: &[&str], wanted: Option<&str>) -> Result<usize, Failure> {
    let all = || names.join(", ");
    match (wanted, names.len()) {
        (_, 0) => Err(Failure::Build("the source has no compute entry point".into())),
        (None, 1) => Ok(0),
        (None, count) => Err(Failure::Usage(format!(
            "the source has {count} entry points; choose one with `entry` in a manifest: {}",
            all()
        ))),
        (Some(wanted), _) => names.iter().position(|name| *name == wanted).ok_or_else(|| {
            Failure::Usage(format!("there is no entry point `{wanted}`; the source has: {}", all()))
        }),
    }
}
