//! Random payloads, under scales that are exact, inexact or moderate.

use super::{Maker, Suite, SuiteKind};

pub(super) fn exact(maker: &Maker) -> Suite {
    let (elements, most) = if maker.quick { (1 << 14, 512) } else { (1 << 20, 8192) };
    let len = most.min(elements / maker.anatomy.scheme.block_len);
    maker.by_block("random", SuiteKind::Random, len, |anatomy, _, draw, block| {
        draw.fill(block);
        let raw = anatomy.format.any_exact(draw);
        anatomy.set_scales_around(0, raw, draw, block);
    })
}

/// Affine pairs outside the exact window, and scales too long for their product with a code.
pub(super) fn inexact(maker: &Maker) -> Suite {
    let rounds = maker.anatomy.window.is_some() || maker.anatomy.format.spare_bits > 0;
    let len = match (rounds, maker.quick) {
        (false, _) => 0,
        (true, true) => 32,
        (true, false) => 1024,
    };
    maker.by_block("inexact", SuiteKind::Inexact, len, |anatomy, _, draw, block| {
        draw.fill(block);
        loop {
            anatomy.scales.iter().for_each(|scale| scale.set(block, anatomy.format.any(draw)));
            if !anatomy.is_inside_window(block) {
                break;
            }
        }
    })
}

pub(super) fn varied(maker: &Maker) -> Suite {
    maker.by_page("varied", SuiteKind::Random, u64::MAX, |anatomy, _, draw, page| {
        draw.fill(page);
        anatomy.set_moderate_scales(draw, page);
    })
}
