//! Parses SPIR-V with rspirv, and tells a module that is invalid from one that rspirv cannot read.
//!
//! rspirv refuses some valid modules. It allows an `OpSpecConstantOp` just one of any operands that
//! repeat, and has no place for some instructions outside functions. Both are worked around here.

use std::collections::HashSet;
use std::panic::catch_unwind;

use rspirv::binary::{Consumer, DecodeError, ParseAction, ParseState, parse_words};
use rspirv::dr::{self, Instruction, Loader, Operand};
use rspirv::spirv::{Capability, MAGIC_NUMBER, Op, Word};

use crate::backend::log::panic_text;

const HEADER_WORDS: usize = 5;
/// The specification's limit. Drivers allocate a table of this length.
const MAX_BOUND: u32 = 4_194_303;
/// The header's word for SPIR-V 1.6, the newest version that rspirv knows.
const NEWEST_VERSION: Word = 0x0001_0600;

/// Why there is no module.
#[derive(Debug)]
pub(super) enum LoadError {
    Invalid(String),
    /// The module may be valid.
    Unreadable(String),
}

/// The words of a module in this machine's byte order, and the module.
pub(super) fn module(bytes: &[u8]) -> Result<(Vec<Word>, dr::Module), LoadError> {
    let (words, starts) = split(bytes).map_err(LoadError::Invalid)?;
    let has_opcode = |at: usize, op: Op| words[at] & 0xffff == op as u32;
    let is_unknown = |capability: &Word| Capability::from_u32(*capability).is_none();
    let may_be_newer = words[1] > NEWEST_VERSION
        || starts.iter().any(|&at| {
            has_opcode(at, Op::Extension)
                || has_opcode(at, Op::Capability) && words.get(at + 1).is_some_and(is_unknown)
        });

    // A composite has a type, a result and then any number of words.
    let (mut disguised, mut reader) = (words.clone(), Reader::default());
    for &at in starts.iter().filter(|&&at| has_opcode(at, Op::SpecConstantOp)) {
        disguised[at] = words[at] & !0xffff | Op::SpecConstantComposite as u32;
        reader.disguised.extend(words.get(at + 2));
    }
    let parsed = catch_unwind(move || parse_words(&disguised, &mut reader).map(|()| reader));
    let reader = parsed.map_err(|panic| LoadError::Unreadable(panic_text(&*panic).into()))?;
    let reader = reader.map_err(|error| match is_surely_invalid(&error, may_be_newer) {
        true => LoadError::Invalid(error.to_string()),
        false => LoadError::Unreadable(error.to_string()),
    })?;
    Ok((words, reader.finish()))
}

/// The words of a module whose instructions all end inside it, and where each of them starts.
fn split(bytes: &[u8]) -> Result<(Vec<Word>, Vec<usize>), String> {
    let (chunks, rest) = bytes.as_chunks::<4>();
    let mut words: Vec<Word> = chunks.iter().copied().map(Word::from_le_bytes).collect();
    if words.first() == Some(&MAGIC_NUMBER.swap_bytes()) {
        words.iter_mut().for_each(|word| *word = word.swap_bytes());
    }
    if words.first() != Some(&MAGIC_NUMBER) {
        return Err("it does not start with the magic number".into());
    }
    let (mut at, mut starts) = (HEADER_WORDS, Vec::new());
    while let Some(word) = words.get(at) {
        starts.push(at);
        match word >> 16 {
            0 => return Err(format!("the instruction at byte {} has no length", at * 4)),
            length => at += length as usize,
        }
    }
    if at > words.len() || !rest.is_empty() {
        return Err(format!("it is cut short at {} bytes", bytes.len()));
    }
    if words[1] & 0xffff_00ff != 0x0001_0000 || words[3] > MAX_BOUND {
        return Err("its header is damaged".into());
    }
    Ok((words, starts))
}

/// Whether no version or extension of SPIR-V, and no gap in rspirv, can explain an error.
fn is_surely_invalid(error: &ParseState, may_be_newer: bool) -> bool {
    match error {
        ParseState::OperandExpected(..) => true,
        ParseState::OperandError(DecodeError::DecodeStringFailed(..)) => false,
        ParseState::OpcodeUnknown(..)
        | ParseState::OperandError(_)
        | ParseState::SpecConstantOpIntegerIncorrect(..)
        | ParseState::TypeUnsupported(..) => !may_be_newer,
        ParseState::ConsumerError(error) => match error.downcast_ref() {
            Some(dr::Error::UnclosedBlock | dr::Error::UnclosedFunction) => true,
            Some(dr::Error::DetachedInstruction(_)) => false,
            _ => !may_be_newer,
        },
        _ => false,
    }
}

/// Stands between rspirv's parser and its loader.
#[derive(Default)]
struct Reader {
    loader: Loader,
    /// The results of the `OpSpecConstantOp`s that the parser was shown as composites.
    disguised: HashSet<Word>,
    execution_modes: Vec<Instruction>,
    /// Types, constants and other globals, in their order, up to the first function.
    globals: Vec<Instruction>,
    has_functions: bool,
}

impl Reader {
    fn finish(self) -> dr::Module {
        let mut module = self.loader.module();
        module.execution_modes.extend(self.execution_modes);
        module.types_global_values.splice(..0, self.globals);
        module
    }
}

impl Consumer for Reader {
    fn initialize(&mut self) -> ParseAction {
        self.loader.initialize()
    }

    fn finalize(&mut self) -> ParseAction {
        self.loader.finalize()
    }

    fn consume_header(&mut self, header: dr::ModuleHeader) -> ParseAction {
        self.loader.consume_header(header)
    }

    fn consume_instruction(&mut self, mut instruction: Instruction) -> ParseAction {
        if instruction.result_id.is_some_and(|id| self.disguised.contains(&id)) {
            match restore(&instruction) {
                Some(restored) => instruction = restored,
                None => return ParseAction::Error("an OpSpecConstantOp has no operation".into()),
            }
        }
        let op = instruction.class.opcode;
        self.has_functions |= op == Op::Function;
        let is_global = op.is_type()
            || op.is_constant()
            || matches!(op, Op::Variable | Op::Undef | Op::Line | Op::NoLine)
            || matches!(op, Op::ExtInst | Op::ExtInstWithForwardRefsKHR);
        if op == Op::ExecutionModeId {
            self.execution_modes.push(instruction);
        } else if is_global && !self.has_functions {
            self.globals.push(instruction);
        } else {
            return self.loader.consume_instruction(instruction);
        }
        ParseAction::Continue
    }
}

/// The `OpSpecConstantOp` that was parsed as this composite.
fn restore(composite: &Instruction) -> Option<Instruction> {
    let mut words = composite.operands.iter().filter_map(Operand::id_ref_any);
    let op = Op::from_u32(words.next()?)?;
    let ids = match op {
        Op::CompositeExtract => 1,
        Op::CompositeInsert | Op::VectorShuffle => 2,
        _ => usize::MAX,
    };
    let mut operands = vec![Operand::LiteralSpecConstantOpInteger(op)];
    operands.extend(words.by_ref().take(ids).map(Operand::IdRef));
    operands.extend(words.map(Operand::LiteralBit32));
    Some(Instruction::new(Op::SpecConstantOp, composite.result_type, composite.result_id, operands))
}
