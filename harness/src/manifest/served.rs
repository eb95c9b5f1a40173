//! The jobs of a program that stays, or of a Python function. Those have no bindings and no grid, and
//! take a kernel's keys for types and shapes.

use std::path::Path;

use qconform_reference::{Output, Scheme};

use super::keys::{self, Key};
use super::scope::Scope;
use super::variant::Variant;
use super::{Options, call, distinguished, identified, parse, plain_job};
use crate::case::{DST, Holds, Operand, Var};
use crate::formula;
use crate::input_error::InputError;
use crate::job::{Call, Item, Job, SubjectSpec};
use crate::op::{Op, Yields};

/// The key that lists the optional inputs which the subject takes.
pub(super) const INPUTS: &str = "inputs";
const PRECISION: &str = "precision";
/// Those of the keys for calling a kernel that apply.
const CALL_KEYS: [&str; 8] =
    ["activations", "indices", "output", "init", "multiple", "maximum", "broadcast", PRECISION];
/// Those of the keys of any job that decide how it is judged.
const JOB_KEYS: [&str; 5] = ["op", "scheme", "v_scheme", "allow", "arithmetic"];
/// Far above what a buffer holds, and far below where the sizes of a shape could overflow.
const MAX_MULTIPLES: u64 = 1 << 40;

/// The job with every default, for another operation.
pub(super) fn usual(plain: Job, op: Op) -> Job {
    identified(Job { op, call: Some(usual_call(op, plain.scheme, &[])), ..plain })
}

/// A buffer for each operand, and for each of these optional inputs.
fn usual_call(op: Op, scheme: &Scheme, inputs: &[Operand]) -> Call {
    let items = |operand| match scheme.group_len() {
        Some(per) if operand == DST && op.facts().yields == Yields::Groups => {
            vec![Item::Scales { per }, Item::Mins { per }]
        }
        _ => vec![Item::Operand(operand)],
    };
    let operands = op.facts().operands.iter().map(|spec| spec.operand);
    let mut call = Call::new(scheme, None);
    call.bind.value = operands.chain(inputs.iter().copied()).map(items).collect();
    // As in an engine: most of attention's kernels compute in f16, and nothing tells which do.
    call.f16_precision = op.facts().yields == Yields::Means;
    if scheme.name == Output::I32.name() && op.holding(Holds::Indices).is_some() {
        // Rows of integers stay integers.
        call.output = Output::I32;
    }
    call
}

pub(super) fn read(variant: &Variant<'_>, scope: &Scope) -> Result<Call, InputError> {
    let op = scope.op;
    let of_kernels = call::KEYS.iter().filter(|key| !CALL_KEYS.contains(&key.name));
    if let Some(node) = of_kernels.filter_map(|key| variant.get(key.name)).next() {
        return Err(node.does_not_apply("a program or a Python function"));
    }
    let optional = Vec::from_iter(op.optional_inputs().iter().map(|spec| spec.operand));
    let mut inputs = Vec::new();
    for node in variant.items(INPUTS) {
        if optional.is_empty() {
            return Err(node.error(format!("`{}` has no optional input", op.name())));
        }
        inputs.push(node.choice("optional input", &optional, |operand| operand.name)?);
    }
    inputs.sort();
    inputs.dedup();
    let mut call = usual_call(op, scope.scheme, &inputs);
    keys::read(call::KEYS, variant, scope, None, &mut call)?;

    if let Some(node) = variant.get("activations").filter(|_| call.activations.is_quantised()) {
        return Err(node.error("a program or a Python function takes f32, f16 or bf16"));
    }
    if let Some(node) = variant.get(PRECISION).filter(|_| op.is_product()) {
        return Err(node.does_not_apply("this product").help("its arithmetic is found by trial"));
    }
    for table in ["multiple", "maximum"].into_iter().filter_map(|key| variant.get(key)) {
        for entry in table.entries()? {
            if matches!(formula::variable(&entry.key), Some(Var::Offset(_) | Var::Stride(..))) {
                return Err(entry.key_error("these arrays have no offsets and no gaps"));
            }
        }
    }
    let product = call.multiple.values().fold(1_u64, |all, &of| all.saturating_mul(of));
    if let Some(node) = variant.get("multiple").filter(|_| product > MAX_MULTIPLES) {
        return Err(node
            .error("the values of `multiple` together ask for a shape that no buffer holds")
            .help(format!("their product may be at most 2^{}", MAX_MULTIPLES.ilog2())));
    }
    Ok(call)
}

/// The keys of a job's manifest, but for those that name its subject. `None` for any other kind of job.
pub(crate) fn settings(job: &Job) -> Option<toml::Table> {
    fn written<T>(keys: &[Key<T>], names: &[&str], of: &T, scheme: &Scheme) -> toml::Table {
        let keys = keys.iter().filter(|key| names.contains(&key.name));
        keys.filter_map(|key| Some((key.name.to_owned(), (key.write)(of, scheme)?))).collect()
    }
    let call = job.served().and(job.call.as_ref())?;
    let mut table = written(keys::JOB, &JOB_KEYS, job, job.scheme);
    table.extend(written(call::KEYS, &CALL_KEYS, call, job.scheme));
    if job.op.holding(Holds::Mask).is_some() && !call.f16_precision {
        table.insert(PRECISION.to_owned(), "f32".into());
    }
    let optional =
        call.bind.value[job.op.facts().operands.len()..].iter().flatten().filter_map(Item::operand);
    table.extend(keys::items(optional.map(|input| input.name)).map(|all| (INPUTS.to_owned(), all)));
    Some(table)
}

/// The job that has these [`settings`], with this subject. They may come from anyone.
pub(crate) fn with_settings(subject: SubjectSpec, settings: &toml::Table) -> Result<Job, String> {
    let is_known = |key: &str| key == INPUTS || JOB_KEYS.contains(&key) || CALL_KEYS.contains(&key);
    if let Some(key) = settings.keys().find(|key| !is_known(key)) {
        return Err(format!("its settings have the key `{key}`"));
    }
    // The reader wants a subject. This one is never started.
    let text = format!("python = 'module:function'\n{settings}");
    let jobs = parse(Path::new(""), &text, &Options::default()).map_err(|error| error.message)?;
    let Ok([job]) = <[Job; 1]>::try_from(jobs) else {
        return Err("its settings must describe one job".to_owned());
    };
    let Job { name, subject, .. } = plain_job(subject, job.scheme);
    Ok(identified(distinguished(Job { name, subject, place: None, ..job })))
}
