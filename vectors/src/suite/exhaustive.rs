//! Each finite scale crossed with every sub-scale and code.
//!
//! A *cross* is a run of blocks in which every combination of a group's sub-scales meets every code
//! or codebook entry, somewhere. It is dealt once, and then copied under one scale after another.

use std::sync::OnceLock;

use super::{Maker, PAGE, Suite, SuiteKind};
use crate::anatomy::Anatomy;
use crate::draw::{Draw, Key};

pub(super) fn suite(maker: &Maker) -> Suite {
    let anatomy = maker.anatomy;
    if anatomy.codes.is_empty() {
        return every_pattern(maker);
    }
    let cross = Cross::of(anatomy);
    let per_scale = cross.blocks() as u64;
    let len = anatomy.scales.len() as u64 * anatomy.format.exact_count() * per_scale;
    let key = Key::new(maker.seed, anatomy.scheme, "crosses");
    let rederive = anatomy.scales_feed_derived_fields();
    let bits = anatomy.scales.iter().flat_map(|scale| scale.bits.iter().cloned().flatten());
    let mut scale_bytes: Vec<_> = bits.map(|bit| bit / 8).collect();
    scale_bytes.dedup();
    let templates = OnceLock::new();
    maker.by_page("exhaustive", SuiteKind::Exhaustive, len, move |anatomy, first, draw, page| {
        let size = anatomy.scheme.block_bytes;
        let templates = templates.get_or_init(|| cross.templates(anatomy, &mut key.stream(0)));
        let start = (first % (templates.len() / size) as u64) as usize * size;
        let (head, tail) = page.split_at_mut(page.len().min(templates.len() - start));
        head.copy_from_slice(&templates[start..][..head.len()]);
        tail.copy_from_slice(&templates[..tail.len()]);

        // The scales are set once for a run of blocks, and their bytes are stamped on each.
        let mut stamp = vec![0; size];
        let mut left = 0;
        for (block, index) in page.chunks_exact_mut(size).zip(first..len) {
            if left == 0 {
                let (step, raws) = (index / per_scale, anatomy.format.exact_count());
                let raw = anatomy.format.nth_exact((step % raws) as u32);
                anatomy.set_scales_around((step / raws) as usize, raw, draw, &mut stamp);
                left = per_scale - index % per_scale;
            }
            left -= 1;
            scale_bytes.iter().for_each(|&at| block[at] |= stamp[at]);
            if rederive {
                anatomy.scheme.derive(block);
            }
        }
    })
}

/// A plain type has nothing to cross. The default suites already hold all of a 16-bit one.
fn every_pattern(maker: &Maker) -> Suite {
    let format = &maker.anatomy.format;
    let len = if format.is_sampled() { format.exact_count() } else { 0 };
    let suite =
        maker.by_page("exhaustive", SuiteKind::Exhaustive, len, |anatomy, first, _, page| {
            let format = anatomy.format.clone();
            let mut index = first as u32;
            for block in page.as_chunks_mut().0 {
                *block = format.nth_exact(index).to_le_bytes();
                index = index.wrapping_add(1);
            }
        });
    // Starting a page's random stream would cost more than filling it.
    Suite { page: 16 * PAGE, ..suite }
}

/// The values that share one set of sub-scales. A scheme without any has a single group.
struct Group {
    sub_scales: Vec<usize>,
    /// By family.
    codes: Vec<Vec<usize>>,
}

struct Cross {
    groups: Vec<Group>,
    /// Of a group's sub-scales.
    combinations: usize,
    /// How many groups it takes to hold every code.
    hands: usize,
}

impl Cross {
    fn of(anatomy: &Anatomy) -> Self {
        let scheme = anatomy.scheme;
        let mut members: Vec<(Vec<usize>, Vec<usize>)> = Vec::new();
        for &code in &anatomy.codes {
            let mut sub_scales = scheme.depends(anatomy.feeds(code)[0]).to_vec();
            sub_scales.retain(|index| anatomy.sub_scales.contains(index));
            match members.iter_mut().find(|(known, _)| *known == sub_scales) {
                Some((_, codes)) => codes.push(code),
                None => members.push((sub_scales, vec![code])),
            }
        }
        let groups: Vec<_> = (members.into_iter())
            .map(|(sub_scales, codes)| Group { sub_scales, codes: anatomy.families(&codes) })
            .collect();
        let count = |index: usize| 1usize << scheme.values()[index].width();
        let combinations = groups[0].sub_scales.iter().map(|&index| count(index)).product();
        let families = groups.iter().flat_map(|group| &group.codes);
        let hands = families.map(|codes| count(codes[0]).div_ceil(codes.len())).fold(1, usize::max);
        Self { groups, combinations, hands }
    }

    fn blocks(&self) -> usize {
        (self.combinations * self.hands).div_ceil(self.groups.len())
    }

    /// At least a page of blocks with zero scales and random signs. A short cross is dealt several
    /// times over, so its positions change from scale to scale.
    fn templates(&self, anatomy: &Anatomy, draw: &mut Draw) -> Vec<u8> {
        let size = anatomy.scheme.block_bytes;
        let crosses = PAGE.div_ceil(self.blocks());
        let mut templates = vec![0; crosses * self.blocks() * size];
        draw.fill(&mut templates);
        for cross in templates.chunks_exact_mut(self.blocks() * size) {
            self.deal(anatomy, draw, cross);
        }
        for block in templates.chunks_exact_mut(size) {
            anatomy.scales.iter().for_each(|scale| scale.set(block, 0));
            anatomy.scheme.derive(block);
        }
        templates
    }

    fn deal(&self, anatomy: &Anatomy, draw: &mut Draw, cross: &mut [u8]) {
        let (values, size) = (anatomy.scheme.values(), anatomy.scheme.block_bytes);
        let seats = draw.deck(self.blocks() * self.groups.len());
        for (combination, seats) in (0..self.combinations).zip(seats.chunks(self.hands)) {
            let mut decks = vec![Vec::new(); self.groups[0].codes.len()];
            for &seat in seats {
                let (block, group) =
                    (seat as usize / self.groups.len(), seat as usize % self.groups.len());
                let (block, group) = (&mut cross[block * size..][..size], &self.groups[group]);
                let mut rest = combination;
                for sub_scale in group.sub_scales.iter().map(|&index| &values[index]) {
                    sub_scale.set(block, (rest % (1 << sub_scale.width())) as u32);
                    rest >>= sub_scale.width();
                }
                for (family, deck) in group.codes.iter().zip(&mut decks) {
                    for code in family.iter().map(|&index| &values[index]) {
                        if deck.is_empty() {
                            *deck = draw.deck(1 << code.width());
                        }
                        code.set(block, deck.pop().expect("just refilled"));
                    }
                }
            }
        }
    }
}
