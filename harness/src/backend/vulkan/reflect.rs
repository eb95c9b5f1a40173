//! Reads the interface of a SPIR-V entry point, with specialisation constants applied.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use half::f16;
use rspirv::dr::{self, Instruction, Operand};
use rspirv::spirv::{BuiltIn, Decoration, ExecutionMode, ExecutionModel, Op, StorageClass, Word};

use super::constant::{Value, literal};
use super::spirv::Module;
use crate::backend::shape::{Member, Shape, Variable, choose_entry, unbindable};
use crate::backend::{BindingKind, Failure, Home, Interface, Number, ScalarKind};

#[derive(Default)]
pub(super) struct Reflection {
    pub interface: Interface,
    pub function: Word,
    /// The bytes of each specialisation constant that is set, by its id.
    pub constants: BTreeMap<u32, Vec<u8>>,
    pub push_bytes: usize,
    pub notes: Vec<String>,
}

pub(super) fn kernel(
    module: &Module,
    entry: Option<&str>,
    spec: &BTreeMap<String, Number>,
) -> Result<Reflection, Failure> {
    let module = &module.parsed;
    let (functions, names): (Vec<Word>, Vec<&str>) = (module.entry_points.iter())
        .filter_map(|entry| match &entry.operands[..] {
            [
                Operand::ExecutionModel(ExecutionModel::GLCompute),
                Operand::IdRef(function),
                Operand::LiteralString(name),
                ..,
            ] => Some((*function, &name[..])),
            _ => None,
        })
        .unzip();
    let chosen = choose_entry(&names, entry)?;
    let mut reflection = Reflection { function: functions[chosen], ..Reflection::default() };
    reflection.interface.entry = names[chosen].into();

    let mut index = Index::new(module);
    index.specialise(spec, &mut reflection)?;
    index.evaluate();
    let local = index.local_size(reflection.function).filter(|local| !local.contains(&0));
    let sizeless = || Failure::Build("the entry point's local size is missing or zero".into());
    reflection.interface.local = Some(local.ok_or_else(sizeless)?);
    index.variables(&mut reflection)?;
    Ok(reflection)
}

/// An id, or a member of the structure with that id.
type Decorated = (Word, Option<u32>);

/// A module's declarations by id.
struct Index<'m> {
    module: &'m dr::Module,
    declared: HashMap<Word, &'m Instruction>,
    names: HashMap<Decorated, &'m str>,
    decorations: HashMap<(Decorated, Decoration), Option<&'m Operand>>,
    values: HashMap<Word, Value>,
    shapes: HashMap<Word, Rc<Shape>>,
}

fn id(instruction: &Instruction, operand: usize) -> Option<Word> {
    instruction.operands.get(operand)?.id_ref_any()
}

impl<'m> Index<'m> {
    fn new(module: &'m dr::Module) -> Self {
        let (mut names, mut decorations) = (HashMap::new(), HashMap::new());
        for instruction in module.debug_names.iter().chain(&module.annotations) {
            let (target, rest) = match &instruction.operands[..] {
                [Operand::IdRef(id), Operand::LiteralBit32(member), rest @ ..] => {
                    ((*id, Some(*member)), rest)
                }
                [Operand::IdRef(id), rest @ ..] => ((*id, None), rest),
                _ => continue,
            };
            if let [Operand::LiteralString(name)] = rest {
                names.insert(target, &name[..]);
            } else if let [Operand::Decoration(decoration), value @ ..] = rest {
                decorations.insert((target, *decoration), value.first());
            }
        }
        let globals = module.types_global_values.iter();
        let declared = globals.filter_map(|global| Some((global.result_id?, global))).collect();
        Self {
            module,
            declared,
            names,
            decorations,
            values: HashMap::new(),
            shapes: HashMap::new(),
        }
    }

    fn name(&self, target: Decorated) -> &'m str {
        self.names.get(&target).copied().unwrap_or_default()
    }

    fn has(&self, target: Decorated, decoration: Decoration) -> bool {
        self.decorations.contains_key(&(target, decoration))
    }

    fn number(&self, target: Decorated, decoration: Decoration) -> Option<usize> {
        Some(literal((*self.decorations.get(&(target, decoration))?)?)? as usize)
    }

    fn globals(&self) -> impl Iterator<Item = (Word, &'m Instruction)> + use<'m> {
        self.module.types_global_values.iter().filter_map(|it| Some((it.result_id?, it)))
    }

    fn specialise(
        &mut self,
        spec: &BTreeMap<String, Number>,
        reflection: &mut Reflection,
    ) -> Result<(), Failure> {
        let constants: Vec<_> = (self.globals())
            .filter_map(|(id, it)| Some((id, it, self.number((id, None), Decoration::SpecId)?)))
            .collect();
        for &(id, constant, spec_id) in &constants {
            let kind = constant.result_type.and_then(|kind| self.declared.get(&kind));
            let bits = Value::of(constant, 64, &self.values).and_then(|value| value.bits());
            let usual = bits.filter(|_| kind.is_none_or(|kind| kind.class.opcode != Op::TypeFloat));
            reflection.interface.constants.push(crate::backend::Constant {
                key: spec_id.to_string(),
                name: self.name((id, None)).to_owned(),
                usual: usual.map(|bits| bits.to_string()),
                is_required: false,
            });
        }
        reflection.interface.constants.sort_by_key(|constant| constant.key.parse::<usize>().ok());
        reflection.interface.constants.dedup_by(|later, first| {
            // A constant and the workgroup size can share an id, and only the constant has a name.
            let is_same = later.key == first.key;
            if is_same && first.name.is_empty() {
                std::mem::swap(later, first);
            }
            is_same
        });
        for (key, &value) in spec {
            let mut found = false;
            for &(id, constant, spec_id) in &constants {
                if key.parse() == Ok(spec_id) || self.name((id, None)) == key {
                    let (bits, bytes) = constant
                        .result_type
                        .and_then(|kind| encode(value, scalar(self.declared.get(&kind)?)?))
                        .ok_or_else(|| {
                            Failure::Usage(format!(
                                "the value of `{key}` in `spec` does not fit its type"
                            ))
                        })?;
                    self.values.insert(id, Value::scalar(bits, bytes as u32 * 8));
                    reflection.constants.insert(spec_id as u32, bits.to_le_bytes()[..bytes].into());
                    found = true;
                }
            }
            let absent = format!("the kernel has no specialisation constant `{key}`");
            match (found, key.parse::<u32>()) {
                (true, _) => {}
                // Hosts pass one list of ids to a family of kernels, and Vulkan ignores the surplus.
                (false, Ok(_)) => reflection.notes.push(absent),
                (false, Err(_)) => {
                    let describe = |&(id, _, spec_id): &(Word, _, usize)| {
                        format!("{spec_id} {}", self.name((id, None))).trim_end().to_owned()
                    };
                    let known: Vec<_> = constants.iter().map(describe).collect();
                    let known = if known.is_empty() { "none".into() } else { known.join(", ") };
                    return Err(Failure::Usage(format!("{absent}; it has: {known}")));
                }
            }
        }
        Ok(())
    }

    /// Works out constants and types. Each refers only to earlier ones.
    fn evaluate(&mut self) {
        for (id, global) in self.globals() {
            let width = self.width(global).unwrap_or(64);
            if let Some(value) = Value::of(global, width, &self.values) {
                self.values.entry(id).or_insert(value);
            } else if let Some(shape) = self.shape(id, global) {
                self.shapes.insert(id, shape);
            }
        }
    }

    /// The bits in a scalar constant, or in each component of a vector.
    fn width(&self, constant: &Instruction) -> Option<u32> {
        let mut kind = *self.declared.get(&constant.result_type?)?;
        if kind.class.opcode == Op::TypeVector {
            kind = self.declared.get(&id(kind, 0)?)?;
        }
        scalar(kind).map(|(_, bytes)| bytes as u32 * 8)
    }

    fn integer(&self, constant: Word) -> Option<u64> {
        self.values.get(&constant)?.bits()
    }

    fn shape(&self, this: Word, declared: &Instruction) -> Option<Rc<Shape>> {
        let part = |number| self.shapes.get(&id(declared, number)?).cloned();
        let count = || Some(literal(declared.operands.get(1)?)? as usize);
        let array = |len| {
            let of = part(0)?;
            let stride = self.number((this, None), Decoration::ArrayStride).unwrap_or(of.bytes);
            Some(Shape::array(&of, len, stride))
        };
        match declared.class.opcode {
            Op::TypeVector => Some(Shape::vector(&part(0)?, count()?)),
            Op::TypeMatrix => array(Some(count()?)),
            Op::TypeArray => {
                array(Some(self.integer(id(declared, 1)?).map_or(1, |len| len as usize)))
            }
            Op::TypeRuntimeArray => array(None),
            Op::TypeStruct => {
                let mut end = 0;
                let member = |number: usize| {
                    let (target, shape) =
                        ((this, Some(number as u32)), part(number).unwrap_or_default());
                    let offset = self.number(target, Decoration::Offset).unwrap_or(end);
                    end = offset.saturating_add(shape.bytes);
                    Member { name: self.name(target).into(), offset, shape }
                };
                Some(Shape::structure((0..declared.operands.len()).map(member).collect()))
            }
            _ => scalar(declared).map(|(kind, bytes)| Shape::scalar(kind, bytes)),
        }
    }

    fn local_size(&self, function: Word) -> Option<[u32; 3]> {
        // The built-in constant overrides the execution mode.
        let built_in = self.globals().find(|&(id, _)| {
            let decoration = self.decorations.get(&((id, None), Decoration::BuiltIn));
            decoration == Some(&Some(&Operand::BuiltIn(BuiltIn::WorkgroupSize)))
        });
        let mut modes = self.module.execution_modes.iter().map(|mode| &mode.operands[..]);
        let sizes: Option<Vec<_>> = match built_in {
            Some((id, _)) => self.values.get(&id)?.parts().iter().map(Value::bits).collect(),
            None => {
                let sizes = modes.find_map(|mode| match mode {
                    [
                        Operand::IdRef(of),
                        Operand::ExecutionMode(
                            ExecutionMode::LocalSize | ExecutionMode::LocalSizeId,
                        ),
                        sizes @ ..,
                    ] if *of == function => Some(sizes),
                    _ => None,
                })?;
                sizes
                    .iter()
                    .map(|it| literal(it).or_else(|| self.integer(it.id_ref_any()?)))
                    .collect()
            }
        };
        let sizes: [u64; 3] = sizes?.try_into().ok()?;
        Some(sizes.map(|size| u32::try_from(size).unwrap_or(u32::MAX)))
    }

    /// The ids that a function and its callees mention, and those whose length they ask for.
    fn uses(&self, entry: Word) -> (HashSet<Word>, HashSet<Word>) {
        let functions: HashMap<_, _> =
            self.module.functions.iter().filter_map(|it| Some((it.def_id()?, it))).collect();
        let (mut used, mut measured) = (HashSet::from([entry]), HashSet::new());
        let mut pending = Vec::from_iter(functions.get(&entry));
        while let Some(function) = pending.pop() {
            for instruction in function.all_inst_iter() {
                if instruction.class.opcode == Op::ArrayLength {
                    measured.extend(id(instruction, 0));
                }
                let ids = instruction.operands.iter().filter_map(Operand::id_ref_any);
                pending
                    .extend(ids.filter(|&id| used.insert(id)).filter_map(|id| functions.get(&id)));
            }
        }
        (used, measured)
    }

    fn variables(&self, reflection: &mut Reflection) -> Result<(), Failure> {
        let (used, measured) = self.uses(reflection.function);
        // A lone entry point owns even what it does not use, such as a count that it fails to check.
        let lone = self.module.entry_points.len() == 1;
        let mut variables: Vec<_> = self.globals().collect();
        variables.retain(|(id, it)| it.class.opcode == Op::Variable && (lone || used.contains(id)));
        variables.sort_by_key(|(id, _)| !used.contains(id));

        for (this, variable) in variables {
            let pointee = variable.result_type.and_then(|it| id(self.declared.get(&it)?, 1));
            let (Some(block), Some(&Operand::StorageClass(class))) =
                (pointee, variable.operands.first())
            else {
                return Err(Failure::Build(format!("the variable %{this} is not a pointer")));
            };
            let shape = &self.shapes.get(&block).cloned().unwrap_or_default();
            let names = [(this, None), (block, Some(0)), (block, None)].map(|it| self.name(it));
            let name = names.into_iter().find(|name| !name.is_empty()).unwrap_or_default();
            let kind = match class {
                StorageClass::Workgroup => {
                    let (bytes, padded) = if used.contains(&this) {
                        (shape.bytes, shape.padded_bytes)
                    } else {
                        (0, 0)
                    };
                    let most = reflection.interface.padded_workgroup_bytes.get_or_insert(0);
                    *most = most.saturating_add(padded);
                    // Blocks in shared memory overlay each other, and are never mixed with the rest.
                    let total = reflection.interface.workgroup_bytes.get_or_insert(0);
                    *total = match self.has((block, None), Decoration::Block) {
                        true => bytes.max(*total),
                        false => total.saturating_add(bytes),
                    };
                    continue;
                }
                StorageClass::PushConstant => {
                    if reflection.push_bytes == 0 {
                        reflection.push_bytes = shape.bytes.saturating_add(3) / 4 * 4;
                        reflection.interface.scalars.extend(shape.scalars("", Home::Push));
                    }
                    continue;
                }
                StorageClass::Uniform if self.has((block, None), Decoration::Block) => {
                    BindingKind::Uniform
                }
                StorageClass::Uniform
                | StorageClass::StorageBuffer
                | StorageClass::UniformConstant => BindingKind::Storage,
                _ => continue,
            };
            let structure =
                self.declared.get(&block).filter(|it| it.class.opcode == Op::TypeStruct);
            let set = self.number((this, None), Decoration::DescriptorSet).unwrap_or(0);
            let index = self.number((this, None), Decoration::Binding).filter(|_| set == 0);
            let (Some(structure), Some(index)) = (structure, index) else {
                if used.contains(&this) {
                    return Err(unbindable(name));
                }
                continue;
            };
            let read_only =
                |member| self.has((block, Some(member as u32)), Decoration::NonWritable);
            let writable = kind == BindingKind::Storage
                && !self.has((this, None), Decoration::NonWritable)
                && !(0..structure.operands.len()).all(read_only);
            let length_queried = measured.contains(&this);
            let is_struct = true;
            let variable =
                Variable { name, index, kind, shape, is_struct, writable, length_queried };
            reflection.interface.declare(&variable)?;
        }
        Ok(())
    }
}

fn scalar(declared: &Instruction) -> Option<(ScalarKind, usize)> {
    use Operand::LiteralBit32 as Literal;

    let (kind, bits) = match (declared.class.opcode, &declared.operands[..]) {
        (Op::TypeBool, _) => (ScalarKind::Unsigned, 32),
        (Op::TypeInt, &[Literal(bits), Literal(0)]) => (ScalarKind::Unsigned, bits),
        (Op::TypeInt, &[Literal(bits), _]) => (ScalarKind::Signed, bits),
        (Op::TypeFloat, &[Literal(bits), ..]) => (ScalarKind::Float, bits),
        _ => return None,
    };
    matches!(bits, 8 | 16 | 32 | 64).then_some((kind, bits as usize / 8))
}

/// The bits of a value as a constant of this type, and its size.
fn encode(value: Number, (kind, bytes): (ScalarKind, usize)) -> Option<(u64, usize)> {
    let bits = match (kind, value) {
        (ScalarKind::Float, Number::Int(value)) => {
            return encode(Number::Float(value as f64), (kind, bytes));
        }
        (ScalarKind::Float, Number::Float(value)) => match bytes {
            2 => f16::from_f64(value).to_bits().into(),
            4 => (value as f32).to_bits().into(),
            8 => value.to_bits(),
            _ => return None,
        },
        (_, Number::Float(_)) => return None,
        (_, Number::Int(value)) => {
            let span = 1_i128 << (8 * bytes);
            let least = if kind == ScalarKind::Signed { -span / 2 } else { 0 };
            (least..least + span).contains(&value.into()).then_some(value.cast_unsigned())?
        }
    };
    Some((bits, bytes))
}
