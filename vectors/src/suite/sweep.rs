//! Suites that take each scale of a block through a list of values.

use super::{Maker, Suite, SuiteKind};
use crate::draw::Draw;

/// Short scales go round until the sweep has about as many blocks as that of an f16.
const DEFAULT_BLOCKS: usize = 1 << 16;

pub(super) fn scales(maker: &Maker) -> Suite {
    let format = &maker.anatomy.format;
    let mut draw = maker.plan("scales");
    let (raws, rounds) = if maker.quick {
        (format.classes(&mut draw), 1)
    } else {
        let mut raws = format.sample(&mut draw);
        raws.retain(|&raw| format.is_judged(raw));
        let rounds = DEFAULT_BLOCKS / (raws.len() * maker.anatomy.scales.len());
        (raws, rounds.max(1))
    };
    let mut steps = steps(maker, &raws).repeat(rounds);
    // In ascending order, a fault at some scale would look like a fault at some block index.
    draw.shuffle(&mut steps);
    let nonzero = maker.nonzero.clone();
    sweep(maker, "scales", SuiteKind::Scales, steps, move |draw, block| nonzero.copy(draw, block))
}

pub(super) fn undefined(maker: &Maker) -> Suite {
    let format = &maker.anatomy.format;
    let mut draw = maker.plan("undefined");
    let mut raws = format.undefined_landmarks();
    if !maker.quick {
        raws.extend(format.sample(&mut draw).into_iter().filter(|&raw| !format.is_judged(raw)));
        raws.sort_unstable();
        raws.dedup();
    }
    sweep(maker, "undefined", SuiteKind::Undefined, steps(maker, &raws), Draw::fill)
}

pub(super) fn fixed(maker: &Maker) -> Suite {
    let raws = maker.anatomy.format.classes(&mut maker.plan("fixed"));
    sweep(maker, "fixed", SuiteKind::Random, steps(maker, &raws), Draw::fill)
}

/// Each of the block's scales with each value.
fn steps(maker: &Maker, raws: &[u32]) -> Vec<(u32, u32)> {
    let scales = 0..maker.anatomy.scales.len() as u32;
    scales.flat_map(|scale| raws.iter().map(move |&raw| (scale, raw))).collect()
}

fn sweep(
    maker: &Maker,
    name: &'static str,
    kind: SuiteKind,
    steps: Vec<(u32, u32)>,
    payload: impl Fn(&mut Draw, &mut [u8]) + Send + Sync + 'static,
) -> Suite {
    maker.by_block(name, kind, steps.len(), move |anatomy, index, draw, block| {
        let (scale, raw) = steps[index];
        payload(draw, block);
        anatomy.set_scales_around(scale as usize, raw, draw, block);
    })
}
