//! Reads the names and types of kernels' parameters from the DWARF in a debug build's PTX.

use std::collections::HashMap;

use gimli::{
    AttributeValue, DebugAbbrev, DebugInfo, DwAt, DwTag, EndianSlice, LittleEndian, Operation,
};

use super::ptx;
use super::signature::{Part, PartKind, Signature, unnamed};
use crate::backend::ScalarKind;

/// A parameter with more pointers and numbers than this is refused.
const MAX_PARTS: usize = 1024;
/// So is one whose types nest deeper.
const DEEPEST: usize = 64;

/// What matters here of one entry of the debug information. Others are named by their offsets.
struct Entry {
    tag: DwTag,
    name: Option<String>,
    symbol: Option<String>,
    of_type: Option<usize>,
    bytes: Option<usize>,
    encoding: Option<gimli::DwAte>,
    /// Of a member, in its structure.
    offset: Option<usize>,
    is_bit_field: bool,
    /// Of one dimension of an array.
    length: Option<usize>,
    children: Vec<usize>,
}

struct Entries(HashMap<usize, Entry>);

/// Gives kernels and their parameters the names and types of the source.
pub(super) fn describe(debug_ptx: &str, kernels: &mut [Signature]) -> Result<(), String> {
    let [info, abbreviations] =
        [".debug_info", ".debug_abbrev"].map(|name| ptx::section(debug_ptx, name));
    let entries = Entries::read(&info, &abbreviations).map_err(|error| error.to_string())?;
    let functions = entries.0.values().filter(|entry| entry.tag == gimli::DW_TAG_subprogram);
    let functions: HashMap<_, _> =
        functions.filter_map(|it| Some((it.symbol.as_ref().or(it.name.as_ref())?, it))).collect();
    for kernel in kernels {
        let function = functions.get(&kernel.symbol);
        let function = function.ok_or_else(|| format!("it lacks `{}`", kernel.symbol))?;
        kernel.name = function.name.clone().unwrap_or_else(|| kernel.symbol.clone());
        let declared =
            Vec::from_iter(entries.children(function, &[gimli::DW_TAG_formal_parameter]));
        if declared.len() != kernel.parameters.len() {
            return Err(format!("it gives `{}` other parameters", kernel.name));
        }
        for (number, (parameter, entry)) in kernel.parameters.iter_mut().zip(declared).enumerate() {
            let (name, mut parts) =
                (entry.name.clone().unwrap_or_else(|| unnamed(number)), Vec::new());
            parameter.parts = entries.flatten(entry, &name, 0, 0, &mut parts).map(|()| parts);
        }
    }
    Ok(())
}

impl Entries {
    fn read(info: &[u8], abbreviations: &[u8]) -> gimli::Result<Self> {
        let mut entries: HashMap<usize, Entry> = HashMap::new();
        // One file is one unit, so offsets in it are also offsets in the section.
        let Some(unit) = DebugInfo::new(info, LittleEndian).units().next()? else {
            return Ok(Self(entries));
        };
        let abbreviations = unit.abbreviations(&DebugAbbrev::new(abbreviations, LittleEndian))?;
        let (mut cursor, mut parents) = (unit.entries(&abbreviations), Vec::new());
        while let Some(entry) = cursor.next_dfs()? {
            parents.truncate(entry.depth() as usize);
            if let Some(parent) = parents.last().and_then(|parent| entries.get_mut(parent)) {
                parent.children.push(entry.offset().0);
            }
            parents.push(entry.offset().0);
            entries.insert(entry.offset().0, Entry::new(entry, unit.encoding()));
        }
        Ok(Self(entries))
    }

    fn children<'a>(
        &'a self,
        parent: &'a Entry,
        tags: &'a [DwTag],
    ) -> impl Iterator<Item = &'a Entry> {
        parent.children.iter().map(|child| &self.0[child]).filter(|child| tags.contains(&child.tag))
    }

    /// The type of an entry without its `typedef`s and qualifiers, and whether it is `const`.
    fn type_of<'a>(&'a self, mut entry: &'a Entry) -> (Option<&'a Entry>, bool) {
        let mut is_const = false;
        for _ in 0..DEEPEST {
            let Some(next) = entry.of_type.and_then(|at| self.0.get(&at)) else { break };
            match next.tag {
                gimli::DW_TAG_const_type => is_const = true,
                gimli::DW_TAG_typedef
                | gimli::DW_TAG_volatile_type
                | gimli::DW_TAG_restrict_type => {}
                _ => return (Some(next), is_const),
            }
            entry = next;
        }
        (None, is_const)
    }

    /// The number of items in an array, over all its dimensions.
    fn length(&self, array: &Entry) -> Option<usize> {
        let mut dimensions = self.children(array, &[gimli::DW_TAG_subrange_type]);
        dimensions.try_fold(1, |all: usize, dimension| all.checked_mul(dimension.length?))
    }

    /// The size of an entry's type.
    fn bytes(&self, entry: &Entry) -> Option<usize> {
        let of_type = self.type_of(entry).0?;
        match of_type.tag {
            gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type => Some(8),
            gimli::DW_TAG_array_type => self.length(of_type)?.checked_mul(self.bytes(of_type)?),
            _ => of_type.bytes,
        }
    }

    /// Adds the pointers and numbers in an entry's type.
    fn flatten(
        &self,
        entry: &Entry,
        name: &str,
        offset: usize,
        depth: usize,
        parts: &mut Vec<Part>,
    ) -> Result<(), String> {
        let unknown =
            || format!("`{name}` is no pointer or number, nor a structure or an array of those");
        if parts.len() >= MAX_PARTS || depth > DEEPEST {
            return Err(format!("it holds over {MAX_PARTS} values, or nests over {DEEPEST} deep"));
        }
        let of_type = self.type_of(entry).0.filter(|_| !entry.is_bit_field).ok_or_else(unknown)?;
        let kind = match of_type.tag {
            gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type => {
                PartKind::Pointer { writable: !self.type_of(of_type).1 }
            }
            gimli::DW_TAG_base_type => PartKind::Number(match of_type.encoding {
                Some(gimli::DW_ATE_float) => ScalarKind::Float,
                Some(gimli::DW_ATE_signed | gimli::DW_ATE_signed_char) => ScalarKind::Signed,
                _ => ScalarKind::Unsigned,
            }),
            gimli::DW_TAG_enumeration_type => PartKind::Number(ScalarKind::Signed),
            _ if of_type.name.as_deref() == Some("__half") => PartKind::Number(ScalarKind::Float),
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type => {
                for member in
                    self.children(of_type, &[gimli::DW_TAG_member, gimli::DW_TAG_inheritance])
                {
                    // A static member has no place.
                    let Some(within) = member.offset else { continue };
                    // The compiler keeps a base class as a member of its own naming.
                    let own = member.name.as_ref().filter(|own| !own.starts_with("__b_"));
                    let name = own.map_or(name.to_owned(), |own| format!("{name}.{own}"));
                    self.flatten(member, &name, offset + within, depth + 1, parts)?;
                }
                return Ok(());
            }
            gimli::DW_TAG_array_type => {
                let (length, stride) =
                    self.length(of_type).zip(self.bytes(of_type)).ok_or_else(unknown)?;
                return (0..length).try_for_each(|at| {
                    self.flatten(
                        of_type,
                        &format!("{name}[{at}]"),
                        offset + at * stride,
                        depth + 1,
                        parts,
                    )
                });
            }
            _ => return Err(unknown()),
        };
        let bytes =
            self.bytes(entry).filter(|bytes| matches!(bytes, 1 | 2 | 4 | 8)).ok_or_else(unknown)?;
        parts.push(Part { name: name.to_owned(), offset, bytes, kind });
        Ok(())
    }
}

impl Entry {
    fn new(
        entry: &gimli::DebuggingInformationEntry<EndianSlice<'_, LittleEndian>>,
        encoding: gimli::Encoding,
    ) -> Self {
        let text = |name: DwAt| match entry.attr_value(name)? {
            AttributeValue::String(text) => Some(text.to_string_lossy().into_owned()),
            _ => None,
        };
        let number = |name: DwAt| match entry.attr_value(name)? {
            AttributeValue::UnitRef(offset) => Some(offset.0),
            AttributeValue::DebugInfoRef(offset) => Some(offset.0),
            AttributeValue::Exprloc(place) => match place.operations(encoding).next() {
                Ok(Some(Operation::PlusConstant { value })) => Some(value as usize),
                _ => None,
            },
            value => value.udata_value().map(|value| value as usize),
        };
        Self {
            tag: entry.tag(),
            name: text(gimli::DW_AT_name).filter(|name| !name.is_empty()),
            symbol: text(gimli::DW_AT_MIPS_linkage_name).or(text(gimli::DW_AT_linkage_name)),
            of_type: number(gimli::DW_AT_type),
            bytes: number(gimli::DW_AT_byte_size),
            encoding: match entry.attr_value(gimli::DW_AT_encoding) {
                Some(AttributeValue::Encoding(encoding)) => Some(encoding),
                _ => None,
            },
            offset: number(gimli::DW_AT_data_member_location),
            is_bit_field: entry.has_attr(gimli::DW_AT_bit_size),
            length: number(gimli::DW_AT_count)
                .or(number(gimli::DW_AT_upper_bound).map(|last| last + 1)),
            children: Vec::new(),
        }
    }
}
