//! Extreme and treacherous payloads under extreme scales.

use qconform_reference::Value;

use super::{Maker, Suite, SuiteKind};
use crate::anatomy::Anatomy;

/// Repeated through the block, at every phase.
const PATTERNS: &[&[u8]] = &[
    &[0x00],
    &[0xff],
    &[0x55],
    &[0xaa],
    &[0x7f],
    &[0x80],
    // What a kernel damages if it carries payload in floats: signalling NaNs, a subnormal and -0 as
    // f16, then a signalling NaN as f32.
    &[0x01, 0x7c],
    &[0xff, 0xfd],
    &[0x01, 0x00],
    &[0x00, 0x80],
    &[0x01, 0x00, 0x80, 0x7f],
];

/// The quick profile puts each payload under this many settings of the scales.
const QUICK_ROUNDS: usize = 2;

pub(super) fn suite(maker: &Maker) -> Suite {
    let payloads = payloads(maker.anatomy);
    let mut scales = scales(maker.anatomy);
    maker.plan("extremes").shuffle(&mut scales);
    let every = payloads.len() * scales.len();
    let len = if maker.quick { every.min(QUICK_ROUNDS * payloads.len()) } else { every };
    maker.by_block("extremes", SuiteKind::Extremes, len, move |anatomy, index, _, block| {
        // Diagonals of the whole cross, so that its first blocks already vary in both.
        let (round, payload) = (index / payloads.len(), index % payloads.len());
        block.copy_from_slice(&payloads[payload]);
        let raws = &scales[(payload + round) % scales.len()];
        anatomy.scales.iter().zip(raws).for_each(|(scale, &raw)| scale.set(block, raw));
    })
}

fn payloads(anatomy: &Anatomy) -> Vec<Vec<u8>> {
    let size = anatomy.scheme.block_bytes;
    let mut payloads: Vec<Vec<u8>> = Vec::new();
    for pattern in PATTERNS {
        for phase in 0..pattern.len() {
            payloads.push(pattern.iter().cycle().skip(phase).take(size).copied().collect());
        }
    }
    // The least and the greatest of each family, by meaning, in every combination.
    let values = anatomy.scheme.values();
    let mut corners = vec![vec![0; size]];
    for family in anatomy.families(&[&anatomy.sub_scales[..], &anatomy.codes].concat()) {
        let ends = ends(&values[family[0]]);
        let with = |(mut block, raw): (Vec<u8>, u32)| {
            family.iter().for_each(|&index| values[index].set(&mut block, raw));
            block
        };
        corners = corners.iter().flat_map(|b| ends.map(|raw| (b.clone(), raw))).map(with).collect();
    }
    payloads.extend(corners);
    payloads
}

fn ends(value: &Value) -> [u32; 2] {
    let mut raws: Vec<u32> = (0..1 << value.width()).collect();
    raws.sort_by(|&a, &b| value.number(a).total_cmp(&value.number(b)));
    [raws[0], raws[raws.len() - 1]]
}

/// Settings of all the block's scales.
fn scales(anatomy: &Anatomy) -> Vec<Vec<u32>> {
    let (format, count) = (&anatomy.format, anatomy.scales.len());
    let landmarks = format.landmarks();
    let mut settings = Vec::new();
    for (index, &raw) in landmarks.iter().enumerate() {
        if anatomy.window.is_none() {
            settings.push(landmarks.iter().cycle().skip(index).take(count).copied().collect());
            continue;
        }
        // The other scale is zero, or has a full mantissa at either edge of the window.
        for scale in 0..count {
            let edges = anatomy.partner_exponents(scale, raw);
            let edge = |exponent: &i32| format.compose(false, *exponent, u32::MAX);
            for partner in [0, edge(edges.start()), edge(edges.end())] {
                settings.push(if scale == 0 { vec![raw, partner] } else { vec![partner, raw] });
            }
        }
    }
    settings
}
