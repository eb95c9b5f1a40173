//! Reads a SPIR-V module, refuses one that is cut short or malformed, and adds float controls.
//!
//! Drivers assume valid input. The checks here cover the module's structure, not its types.

use std::collections::HashSet;

use rspirv::binary::Assemble;
use rspirv::dr::{self, Instruction, Operand};
use rspirv::spirv::{Capability, ExecutionMode, Op, Word};

use super::load::{self, LoadError};
use crate::source::{FloatControl, FloatMode};

/// Each float mode, and a number that it shares with the mode that it contradicts.
#[rustfmt::skip]
const FLOAT_MODES: [(FloatMode, ExecutionMode, Capability, u8); 5] = [
    (FloatMode::DenormPreserve, ExecutionMode::DenormPreserve, Capability::DenormPreserve, 0),
    (FloatMode::DenormFlushToZero, ExecutionMode::DenormFlushToZero, Capability::DenormFlushToZero, 0),
    (FloatMode::RoundingModeRte, ExecutionMode::RoundingModeRTE, Capability::RoundingModeRTE, 1),
    (FloatMode::RoundingModeRtz, ExecutionMode::RoundingModeRTZ, Capability::RoundingModeRTZ, 1),
    (FloatMode::SignedZeroInfNanPreserve, ExecutionMode::SignedZeroInfNanPreserve,
        Capability::SignedZeroInfNanPreserve, 2),
];

pub(super) struct Module {
    pub parsed: dr::Module,
    /// The words as they were read, until the module is changed.
    original: Option<Vec<Word>>,
}

impl Module {
    pub fn parse(bytes: &[u8]) -> Result<Self, LoadError> {
        let (words, parsed) = load::module(bytes)?;
        check_structure(&parsed, words[3]).map_err(LoadError::Invalid)?;
        Ok(Self { parsed, original: Some(words) })
    }

    pub fn words(self) -> Vec<Word> {
        self.original.unwrap_or_else(|| self.parsed.assemble())
    }

    pub fn minor_version(&self) -> u8 {
        self.parsed.header.as_ref().map_or(0, |header| header.version().1)
    }

    pub fn has_extensions(&self) -> bool {
        !self.parsed.extensions.is_empty()
    }

    pub fn capabilities(&self) -> impl Iterator<Item = Capability> {
        self.parsed.capabilities.iter().filter_map(|declared| match declared.operands[..] {
            [Operand::Capability(capability)] => Some(capability),
            _ => None,
        })
    }

    /// The float controls that the module sets itself.
    pub fn float_controls(&self) -> impl Iterator<Item = FloatControl> {
        self.float_modes().map(|(_, control, _)| control)
    }

    fn float_modes(&self) -> impl Iterator<Item = (Word, FloatControl, u8)> {
        self.parsed.execution_modes.iter().filter_map(|declared| match declared.operands[..] {
            [
                Operand::IdRef(function),
                Operand::ExecutionMode(set),
                Operand::LiteralBit32(width),
            ] => {
                let &(mode, _, _, group) = FLOAT_MODES.iter().find(|known| known.1 == set)?;
                Some((function, FloatControl { mode, width }, group))
            }
            _ => None,
        })
    }

    /// Adds an execution mode to an entry point, unless the kernel has made that choice itself.
    pub fn add_float_control(
        &mut self,
        function: Word,
        FloatControl { mode, width }: FloatControl,
    ) {
        for (_, mode, capability, group) in FLOAT_MODES.into_iter().filter(|known| known.0 == mode)
        {
            if self.float_modes().any(|(f, set, g)| (f, set.width, g) == (function, width, group)) {
                return;
            }
            let declare = |list: &mut Vec<Instruction>, op, operands: Vec<Operand>| {
                if !list.iter().any(|declared| declared.operands == operands) {
                    list.push(Instruction::new(op, None, None, operands));
                }
            };
            let parsed = &mut self.parsed;
            declare(&mut parsed.capabilities, Op::Capability, vec![capability.into()]);
            declare(&mut parsed.extensions, Op::Extension, vec!["SPV_KHR_float_controls".into()]);
            let operands =
                vec![Operand::IdRef(function), mode.into(), Operand::LiteralBit32(width)];
            declare(&mut parsed.execution_modes, Op::ExecutionMode, operands);
            self.original = None;
        }
    }
}

fn check_structure(module: &dr::Module, bound: Word) -> Result<(), String> {
    let mut defined = HashSet::new();
    for id in module.all_inst_iter().filter_map(|instruction| instruction.result_id) {
        if id == 0 || id >= bound || !defined.insert(id) {
            return Err(format!("%{id} is defined twice, or outside the header's bound"));
        }
    }
    for instruction in module.all_inst_iter() {
        let operands = instruction.operands.iter().filter_map(Operand::id_ref_any);
        if let Some(id) = operands.chain(instruction.result_type).find(|id| !defined.contains(id)) {
            return Err(format!("%{id} is used but never defined; is the file cut short?"));
        }
    }
    if module.memory_model.is_none() || module.entry_points.is_empty() {
        return Err("it lacks a memory model or an entry point; is the file cut short?".into());
    }
    match module.functions.iter().any(|function| function.blocks.is_empty()) {
        true => Err("a function has no body".into()),
        false => Ok(()),
    }
}
