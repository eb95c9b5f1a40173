//! What only a whole job shows: whether its steps, buffers and arithmetic agree with each other.

use qconform_reference::internal::Width;

use super::bind;
use super::variant::Variant;
use crate::case::Holds;
use crate::input_error::InputError;
use crate::job::{Item, Job};
use crate::op::Yields;

pub(super) fn check(variant: &Variant<'_>, job: &Job) -> Result<(), InputError> {
    bind::check_complete(job)?;
    shared_buffers(job)?;
    arithmetic(variant, job)
}

/// An operand has one offset, so steps that share it must agree on what else its buffer holds.
fn shared_buffers(job: &Job) -> Result<(), InputError> {
    let mut earlier: Vec<&Vec<Item>> = Vec::new();
    for call in job.calls() {
        for buffer in &call.bind.value {
            let is_shared = |item: &&Item| {
                item.operand().is_some()
                    && earlier.iter().any(|other| *other != buffer && other.contains(item))
            };
            if let Some(item) = buffer.iter().find(is_shared) {
                let message = format!(
                    "`{}` shares its buffer with other items than in an earlier step",
                    item.label(job.scheme)
                );
                return Err(InputError::new(message, call.bind.place.as_ref()));
            }
        }
        earlier.extend(&call.bind.value);
    }
    Ok(())
}

fn arithmetic(variant: &Variant<'_>, job: &Job) -> Result<(), InputError> {
    let Some(call) = &job.call else { return Ok(()) };
    let is_idle = job.op.holding(Holds::Activations).is_none();
    if let Some(given) = variant
        .get("activations")
        .filter(|_| !job.op.is_product() && !is_idle && call.activations.is_quantised())
    {
        return Err(given.error(format!("`{}` takes f32, f16 or bf16", job.op.name())));
    }
    let given = variant.get("arithmetic");
    if let Some(given) = given.filter(|_| job.op.as_product().is_none()) {
        let refused = given.does_not_apply(&format!("`{}`", job.op.name()));
        return Err(match job.op.facts().yields {
            Yields::Bytes => refused,
            _ => refused.help("`precision` says that it computes in f16"),
        });
    }
    if let Some(given) = given.filter(|_| call.f16_precision) {
        return Err(given.key_error("give `arithmetic` or `precision`, not both"));
    }
    let declared = job.declared_arithmetic();
    if let Some(node) = given.or(variant.get("precision"))
        && declared.x > Width::Bf16
        && declared.sum != Width::F32
        && !call.activations.is_quantised()
        && !job.finds_arithmetic()
    {
        let message = format!(
            "no input is exact for a kernel that quantises x and has a sum in {}",
            declared.sum
        );
        return Err(node
            .error(message)
            .help("check the product alone, with `activations` in blocks"));
    }
    Ok(())
}
