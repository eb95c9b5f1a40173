//! Activations in the form in which a kernel is passed them: as floats, or as 8-bit blocks that we write.
//!
//! A case always holds them as f32. Its values are chosen so that nothing is lost on the way.

use std::borrow::Cow;

use half::slice::HalfFloatSliceExt;
use qconform_reference::internal::{MAX_CODE, Width, lowest_bit};
use qconform_reference::{Output, Scheme};

/// The schemes that activations can have. The default comes first.
pub(crate) fn schemes() -> [&'static Scheme; 6] {
    ["f32", "f16", "bf16", "q8_0", "q8_1", "q8_k"]
        .map(|name| Scheme::named(name).expect("it is in the registry"))
}

/// The float type of a plain scheme; `None` for blocks.
pub(crate) fn float_type(scheme: &Scheme) -> Option<Output> {
    Output::ALL.into_iter().find(|kind| kind.name() == scheme.name)
}

/// The bytes of `x` in a scheme.
pub(crate) fn encode<'a>(scheme: &Scheme, x: &'a [f32]) -> Cow<'a, [u8]> {
    match float_type(scheme) {
        Some(Output::F32) => bytemuck::cast_slice(x).into(),
        Some(Output::F16) => {
            let mut halves = vec![half::f16::ZERO; x.len()];
            halves.convert_from_f32_slice(x);
            bytemuck::cast_slice(halves.reinterpret_cast()).to_vec().into()
        }
        Some(kind) => {
            x.iter().flat_map(|&x| (kind.nearest(x.into()) as u16).to_le_bytes()).collect()
        }
        None => encode_blocks(scheme, x, has_f32_scale(scheme)).into(),
    }
}

/// The 8-bit blocks of `x`. If `is_signed`, each block's extreme gets the code -127 and its scale
/// takes the sign, as ggml has it in Q8_K.
pub(crate) fn encode_blocks(scheme: &Scheme, x: &[f32], is_signed: bool) -> Vec<u8> {
    let mut blocks = vec![0; x.len() / scheme.block_len * scheme.block_bytes];
    let codes = scheme.field("qs").expect("an 8-bit scheme has codes").bytes();
    for (block, x) in blocks.chunks_mut(scheme.block_bytes).zip(x.chunks(scheme.block_len)) {
        let Some(peak) = peak(x) else { continue };
        let size =
            exact_step(scheme, x).unwrap_or_else(|| as_scale(scheme, x[peak].abs() / MAX_CODE));
        let step = if is_signed { size.copysign(-x[peak]) } else { size };
        let bits =
            if has_f32_scale(scheme) { step.to_bits() } else { Output::F16.nearest(step.into()) };
        scheme.values()[0].set(block, bits);
        for (code, x) in block[codes.clone()].iter_mut().zip(x) {
            *code = (x / step).round().clamp(-MAX_CODE, MAX_CODE) as i8 as u8;
        }
        scheme.derive(block);
    }
    blocks
}

/// Moves ordinary activations to numbers that the scheme holds exactly. Without `has_subnormals`,
/// whatever would need a subnormal f16 becomes zero.
pub(super) fn fit(scheme: &Scheme, x: &mut [f32], has_subnormals: bool) {
    /// Q8_1 keeps a block's scale times the sum of its codes in f16. With this sum that is exact.
    const SUM: f32 = 128.0;
    /// A scale above this, times that sum, is too large for f16.
    const MAX_STEP: f32 = 500.0;
    let least_normal = half::f16::MIN_POSITIVE.to_f32();

    if let Some(kind) = float_type(scheme) {
        for x in x {
            *x = kind.to_f64(kind.nearest((*x).into())) as f32;
            if kind == Output::F16 && x.abs() < least_normal && !has_subnormals {
                *x = 0.0;
            }
        }
        return;
    }
    for x in x.chunks_mut(scheme.block_len) {
        let Some(peak) = peak(x) else { continue };
        let step = as_scale(scheme, (x[peak].abs() / MAX_CODE).min(MAX_STEP));
        if step == 0.0 || (step < least_normal && !has_subnormals) {
            x.fill(0.0);
            continue;
        }
        x.iter_mut().for_each(|x| *x = (*x / step).round().clamp(-MAX_CODE, MAX_CODE));
        x[peak] = MAX_CODE.copysign(x[peak]);
        let sum: f32 = x.iter().sum();
        let mut lacking = if scheme.field("s").is_some() { SUM.copysign(sum) - sum } else { 0.0 };
        let mut at = peak;
        while lacking != 0.0 {
            at = (at + 1) % x.len();
            if at != peak && (x[at] + lacking.signum()).abs() <= MAX_CODE {
                x[at] += lacking.signum();
                lacking -= lacking.signum();
            }
        }
        x.iter_mut().for_each(|code| *code *= step);
    }
}

/// The place of the first of the largest magnitudes, unless all are zero.
fn peak(x: &[f32]) -> Option<usize> {
    (0..x.len()).rev().max_by_key(|&at| x[at].abs().to_bits()).filter(|&at| x[at] != 0.0)
}

/// A scale of which every value is a whole multiple up to 127. The one that a quantiser finds comes first.
fn exact_step(scheme: &Scheme, x: &[f32]) -> Option<f32> {
    let largest = x[peak(x)?].abs();
    let fits = |step: &f32| {
        as_scale(scheme, *step) == *step
            && largest <= MAX_CODE * step
            && x.iter().all(|x| (x / step).round() * step == *x)
    };
    let unit = || {
        let bits = x.iter().filter(|x| **x != 0.0).map(|&x| lowest_bit(x.into()));
        bits.fold(f64::INFINITY, f64::min) as f32
    };
    Some(largest / MAX_CODE).filter(fits).or_else(|| Some(unit()).filter(fits))
}

/// The nearest scale that a block holds. An f32 one keeps 17 bits, so that 127 times it is exact.
fn as_scale(scheme: &Scheme, number: f32) -> f32 {
    match has_f32_scale(scheme) {
        true => f32::from_bits(number.to_bits() & !0x7f),
        false => Width::F16.nearest(number),
    }
}

fn has_f32_scale(scheme: &Scheme) -> bool {
    scheme.fields[0].size == size_of::<f32>()
}

#[cfg(test)]
mod tests {
    use qconform_vectors::internal::ordinary_x;
    use qconform_vectors::matvec::{Request, Style};

    use super::*;

    fn decoded(scheme: &Scheme, x: &[f32]) -> Vec<f32> {
        let mut decoded = vec![0.0; x.len()];
        scheme.decode(&encode(scheme, x), &mut decoded);
        decoded
    }

    #[test]
    fn fitted_activations_are_passed_without_loss() {
        for (scheme, index) in
            schemes().into_iter().flat_map(|scheme| (0..16).map(move |index| (scheme, index)))
        {
            let request = Request {
                scheme,
                seed: 1,
                index,
                style: Style::Dense,
                cols: 512,
                rows: 1,
                batches: 4,
                f16_x: false,
                f16_arithmetic: false,
            };
            let mut x = ordinary_x(&request, [4, usize::MAX][index as usize / 8]);
            fit(scheme, &mut x, true);
            assert!(x.iter().any(|x| *x != 0.0));
            assert_eq!(decoded(scheme, &x), x, "{scheme}");
            if let Some(field) = scheme.field("s") {
                for (block, x) in encode(scheme, &x).chunks(scheme.block_bytes).zip(x.chunks(32)) {
                    let sum = Output::F16.to_f64(Output::F16.read(&block[field.bytes()], 0));
                    assert_eq!(sum, x.iter().map(|&x| f64::from(x)).sum::<f64>());
                }
            }
        }
    }

    #[test]
    fn a_block_needs_no_127_to_be_exact() {
        let x: Vec<f32> = (0..256).map(|at| [0.0, 0.25, -0.75][at % 3]).collect();
        for scheme in schemes() {
            assert_eq!(decoded(scheme, &x), x, "{scheme}");
        }
    }
}
