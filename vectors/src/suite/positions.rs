//! Every value of each code, entry, sign and sub-scale, at every position in the block.
//!
//! Codes and sub-scales are swept apart, each under non-zero values of the other, since a zero in
//! either would hide what the other holds.

use super::{Maker, PAGE, Suite, SuiteKind};

pub(super) fn codes(maker: &Maker) -> Suite {
    let values = [&maker.anatomy.codes[..], &maker.anatomy.signs].concat();
    sweep(maker, "codes", values, if maker.quick { 4 } else { 32 })
}

pub(super) fn sub_scales(maker: &Maker) -> Suite {
    sweep(maker, "sub-scales", maker.anatomy.sub_scales.clone(), if maker.quick { 1 } else { 8 })
}

/// In a page, a value's low bits run through all their patterns, in an order of its own. Its high
/// bits step from page to page, and from one position to the next, so that a few pages already hold
/// every codebook entry somewhere.
fn sweep(maker: &Maker, name: &'static str, values: Vec<usize>, least_pages: usize) -> Suite {
    let described = maker.anatomy.scheme.values();
    let pages = match values.iter().map(|&index| described[index].width()).max() {
        None => 0,
        Some(_) if maker.quick => least_pages,
        Some(width) => least_pages.max((1 << width) / PAGE),
    };
    let nonzero = maker.nonzero.clone();
    let len = (pages * PAGE) as u64;
    maker.by_page(name, SuiteKind::Positions, len, move |anatomy, first, draw, page| {
        let size = anatomy.scheme.block_bytes;
        page.chunks_exact_mut(size).for_each(|block| nonzero.copy(draw, block));
        let mut lows: [usize; PAGE] = std::array::from_fn(|low| low);
        for value in values.iter().map(|&index| &described[index]) {
            draw.shuffle(&mut lows);
            let step = first as usize / PAGE + value.index.unwrap_or(0);
            for (low, block) in lows.iter().zip(page.chunks_exact_mut(size)) {
                value.set(block, (low + PAGE * (step + low)) as u32);
            }
        }
        anatomy.set_moderate_scales(draw, page);
    })
}
