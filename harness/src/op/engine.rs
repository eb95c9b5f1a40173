//! How an engine is asked for an operation.

use qconform_reference::Scheme;

use super::{Op, activations};
use crate::case::{DST, Operand};

/// A call of one of ggml's functions.
#[derive(Clone, Copy)]
pub(crate) struct EngineCall {
    pub function: &'static str,
    /// Its tensors, in order. If there are none, they are the operation's inputs.
    pub tensors: &'static [Operand],
    /// The operands that are never strided. One that the function writes to can still have an offset.
    pub dense: &'static [Operand],
    /// The numbers that it takes after the operation's scale.
    pub numbers: &'static [f32],
    /// Whether the job's blocks are a model's weights.
    pub has_weights: bool,
    /// The first version of ggml that takes such a call. Earlier ones may abort on it.
    pub since: [u32; 2],
}

/// One of the ways in which an engine's users ask it for an operation. Each is a job.
#[derive(Clone, Copy)]
pub(crate) struct EngineForm {
    /// Empty if the operation has only this one.
    pub name: &'static str,
    pub op: Op,
    pub activations: &'static Scheme,
    pub index_bytes: usize,
    /// The only schemes that it is checked with, each beside itself. If there are none, all are.
    pub schemes: &'static [&'static str],
    /// As [`EngineCall::since`].
    pub since: [u32; 2],
}

impl EngineCall {
    /// A function of weights and further inputs, which makes its own output.
    pub const fn on_weights(function: &'static str) -> Self {
        Self {
            function,
            tensors: &[],
            dense: &[DST],
            numbers: &[],
            has_weights: true,
            since: [0, 0],
        }
    }
}

impl EngineForm {
    /// With f32 and i32.
    pub fn usual(op: Op) -> Self {
        let since = op.facts().in_engines.map_or([0, 0], |call| call.since);
        Self {
            name: "",
            op,
            activations: activations::schemes()[0],
            index_bytes: size_of::<i32>(),
            schemes: &[],
            since,
        }
    }
}

impl Op {
    /// The operations that an engine has, as they are checked there.
    pub fn of_engines() -> impl Iterator<Item = Self> {
        let all = Self::ALL.iter().filter(|op| op.facts().in_engines.is_some());
        all.map(|op| op.as_product().unwrap_or(*op))
    }

    /// Its forms in an engine. There is at least one.
    pub fn engine_forms(self) -> Vec<EngineForm> {
        match self.own_engine_forms() {
            forms if forms.is_empty() => vec![EngineForm::usual(self.as_product().unwrap_or(self))],
            forms => forms,
        }
    }

    /// The places of those forms that are checked with a job's two schemes.
    pub fn engine_forms_for(self, scheme: &Scheme, values: &Scheme) -> Vec<usize> {
        let applies = |form: &EngineForm| {
            form.schemes.is_empty() || (scheme == values && form.schemes.contains(&scheme.name))
        };
        let forms = self.engine_forms();
        (0..forms.len()).filter(|&at| applies(&forms[at])).collect()
    }
}
