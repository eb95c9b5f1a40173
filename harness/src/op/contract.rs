//! What one subject has promised to compute: all that planning and judging know of it.

use std::sync::OnceLock;

use qconform_reference::internal::{Precision, Terms};
use qconform_reference::judge::Part;
use qconform_reference::{Output, Scheme};

use super::{Allowance, Op, Paths, Yields, activations};
use crate::case::{Case, Holds, Operand, OperandSpec, Shape, ShapeConstraints};

/// An operation on a scheme, with the types and shapes that a subject takes.
pub(crate) struct Contract {
    pub op: Op,
    pub scheme: &'static Scheme,
    pub constraints: ShapeConstraints,
    pub allowance: Allowance,
    pub output: Output,
    /// The scheme in which activations are passed.
    pub activations: &'static Scheme,
    /// The scheme of an operand that holds [`Holds::Values`].
    pub values: &'static Scheme,
    /// The size of a row index.
    pub index_bytes: usize,
    /// Those of the operation's optional inputs that the subject takes.
    pub optional_inputs: Vec<Operand>,
    /// The subject has many kernels to choose from, and is sent only such views as a model's graph has.
    pub is_of_engine: bool,
    /// The subject computes in f16 on purpose.
    pub f16_precision: bool,
    /// Whether the device reads subnormal f16s, and whether it also converts to them.
    pub keeps_f16_subnormals: bool,
    pub stores_f16_subnormals: bool,
    /// Bytes from one block to the next.
    pub block_stride: usize,
    /// With [`Yields::Groups`]: each output in turn, with how many elements share one of its values.
    pub parts: Vec<(Part, usize)>,
    /// The scheme's fields that both the source and an output of blocks hold, by index.
    pub carried_fields: Vec<usize>,
    /// What the subject narrows, if it gets the inputs of a matrix product.
    pub paths: Option<Paths>,
    /// In f32 and in f16.
    terms: [OnceLock<Terms>; 2],
}

impl Contract {
    /// Plain blocks in, f32 arithmetic and results, and no notion of rows or strides.
    pub fn new(op: Op, scheme: &'static Scheme, allowance: Allowance) -> Self {
        let facts = op.facts();
        Self {
            op,
            scheme,
            constraints: ShapeConstraints::new(facts.operands, facts.own_extents, scheme.block_len),
            allowance,
            output: Output::F32,
            activations: activations::schemes()[0],
            values: scheme,
            index_bytes: size_of::<i32>(),
            optional_inputs: Vec::new(),
            is_of_engine: false,
            f16_precision: false,
            keeps_f16_subnormals: false,
            stores_f16_subnormals: false,
            block_stride: scheme.block_bytes,
            parts: Vec::new(),
            carried_fields: (0..scheme.fields.len()).collect(),
            paths: None,
            terms: Default::default(),
        }
    }

    pub fn yields(&self) -> Yields {
        self.op.facts().yields
    }

    /// Whether the subject makes blocks of numbers.
    pub fn encodes(&self) -> bool {
        self.yields() == Yields::Bytes && !self.op.decodes()
    }

    /// Whether neither the subject nor the result depends on where rows end.
    pub fn ignores_rows(&self) -> bool {
        self.constraints.is_flat() && self.yields() != Yields::Sums
    }

    /// The operand as this operation has it, or else as another one does.
    pub fn spec(&self, operand: Operand) -> &'static OperandSpec {
        let mut specs =
            [self.op].into_iter().chain(Op::ALL.iter().copied()).filter_map(|op| op.spec(operand));
        specs.next().expect("every operand belongs to an operation")
    }

    /// An operand's extents. Those of blocks count blocks, and all others count numbers.
    pub fn extents(&self, operand: Operand, shape: &Shape) -> [usize; 4] {
        (self.spec(operand).extents)(shape, self.cols(shape))
    }

    /// The same in the items of a buffer, which for activations may be blocks.
    pub fn items(&self, operand: Operand, shape: &Shape) -> [usize; 4] {
        let mut extents = self.extents(operand, shape);
        match self.spec(operand).holds {
            Holds::Activations => extents[0] /= self.activations.block_len,
            Holds::Values => extents[0] /= self.values.block_len,
            _ => {}
        }
        extents
    }

    /// The float type in which activations are passed; `None` for blocks.
    pub fn activation_type(&self) -> Option<Output> {
        activations::float_type(self.activations)
    }

    /// The inputs other than the blocks.
    pub fn other_inputs(&self) -> impl Iterator<Item = &'static OperandSpec> {
        self.op.other_inputs().chain(self.optional_inputs.iter().map(|&operand| self.spec(operand)))
    }

    /// The size of one block or element of an operand.
    pub fn item_bytes(&self, operand: Operand) -> usize {
        match self.spec(operand).holds {
            Holds::Blocks => self.block_stride,
            Holds::Results => self.output.bytes(),
            Holds::Activations => self.activations.block_bytes,
            Holds::Addends => size_of::<f32>(),
            Holds::Values => self.values.block_bytes,
            Holds::Mask => Output::F16.bytes(),
            Holds::Indices | Holds::Experts => self.index_bytes,
        }
    }

    /// The blocks of an operand that holds [`Holds::Values`].
    pub fn values_of<'a>(&self, case: &'a Case, operand: Operand) -> &'a [u8] {
        &case.get(operand)
            [..self.items(operand, &case.shape).iter().product::<usize>() * self.values.block_bytes]
    }

    /// Elements in a row of the source.
    pub fn cols(&self, shape: &Shape) -> usize {
        shape.row_blocks * self.scheme.block_len
    }

    /// How many elements the subject has to go through.
    pub fn decoded_elements(&self, shape: &Shape) -> usize {
        self.cols(shape) * self.op.rows_worked(shape) * shape.batches()
    }

    /// That count or the source's elements, whichever is greater.
    pub fn elements(&self, shape: &Shape) -> usize {
        self.decoded_elements(shape).max(shape.blocks() * self.scheme.block_len)
    }

    /// The counts that most operations are reported with.
    pub fn usual_counts(&self, shape: &Shape) -> Vec<(&'static str, usize)> {
        let mut counts = vec![("elements", self.elements(shape))];
        if !self.constraints.is_flat() {
            counts.extend([("columns", self.cols(shape)), ("rows", shape.rows)]);
        }
        counts.extend(self.constraints.own_extents.map(|own| (own.plural, shape.own[0])));
        counts.extend((shape.batches() > 1).then_some(("batches", shape.batches())));
        counts
    }

    /// How many positions a block has: its elements, or with [`Yields::Bytes`] its bytes.
    pub fn positions(&self) -> usize {
        if self.yields() == Yields::Bytes { self.scheme.block_bytes } else { self.scheme.block_len }
    }

    /// The type of an output; `None` for bytes.
    pub fn output_type(&self) -> Option<Output> {
        (self.yields() != Yields::Bytes).then_some(self.output)
    }

    /// The bits of one output.
    pub fn read(&self, output: &[u8], index: usize) -> u32 {
        self.output_type().map_or_else(|| output[index].into(), |kind| kind.read(output, index))
    }

    /// The type that the subject computes in.
    pub fn precision(&self) -> Precision {
        if self.f16_precision { Precision::F16 } else { Precision::F32 }
    }

    /// How large the terms can be that the subject forms.
    pub fn terms(&self) -> Terms {
        self.terms_in(self.precision())
    }

    pub fn terms_in(&self, precision: Precision) -> Terms {
        *self.terms[precision as usize].get_or_init(|| Terms::of(self.scheme, precision))
    }

    /// `blocks`, repeated as often as `shape` needs. Indices take the rows in order, and
    /// activations are zero.
    pub fn case(&self, shape: Shape, mut blocks: Vec<u8>) -> Case {
        let bytes = shape.blocks() * self.scheme.block_bytes;
        blocks.truncate(bytes);
        while blocks.len() < bytes {
            blocks.extend_from_within(..blocks.len().min(bytes - blocks.len()));
        }
        let values = |spec: &OperandSpec| {
            let count = spec.words(&shape, self.cols(&shape), self.values);
            let in_order = |bound: usize| (0..bound as u32).cycle().take(count).collect();
            (spec.operand, spec.holds.bound(&shape).map_or_else(|| vec![0; count], in_order))
        };
        Case { blocks, inputs: self.other_inputs().map(values).collect(), ..Case::empty(shape) }
    }

    /// As [`Self::case`], but row `r` is block `r` throughout.
    pub fn case_of_rows(&self, shape: Shape, blocks: &[u8]) -> Case {
        let mut rows = Vec::with_capacity(blocks.len() * shape.row_blocks);
        for block in blocks.chunks(self.scheme.block_bytes) {
            (0..shape.row_blocks).for_each(|_| rows.extend_from_slice(block));
        }
        self.case(shape, rows)
    }

    /// Makes the case's activations zero but for `value` at `column`, in every batch.
    pub fn set_one_hot(&self, case: &mut Case, column: usize, value: f32) {
        let Some(activations) =
            self.op.holding(Holds::Activations).filter(|_| self.op.is_product())
        else {
            return;
        };
        let cols = self.cols(&case.shape);
        for x in case.get_mut::<f32>(activations).chunks_mut(cols) {
            x.fill(0.0);
            x[column] = value;
        }
    }
}
