//! The shapes that a kernel is tried on: small and awkward ones, and the two very large ones.

use std::collections::BTreeSet;

use qconform_vectors::Profile;

use super::dice::Rng;
use super::rig::{Rig, Stop};
use super::shape::Shape;
use crate::job::{Op, Tensor};

/// Counts up to this fit 16 bits, and one dimension of any grid.
const SIXTEEN_BITS: usize = 65_535;

/// Small shapes, simplest first. Each offset and stride departs from tight alone before all do
/// together, so that a failure points to one of them.
pub(super) fn small(rig: &Rig<'_>, profile: Profile, seed: u64) -> Vec<Shape> {
    let is_quick = profile == Profile::Quick;
    let group = rig.workgroup();
    let mut counts = vec![1, 2, 3, 5, group - 1, group + 1];
    if !is_quick {
        counts.extend([7, 8, 33, group, 2 * group + 1, 257]);
    }
    let mut shapes = Vec::new();
    for count in counts {
        shapes.push(Shape::matrix(1, count));
        if !rig.freedom.is_flat() {
            shapes.push(Shape::matrix(count, if count == 3 { 1 } else { 3 }));
        }
        shapes.push(Shape { ids: [count, 1, 1], ..Shape::matrix(2, 5) });
    }

    let matrix = Shape::matrix(3, 5);
    for (ne2, ne3) in [(3, 1), (1, 2), (3, 2), (4, 5)] {
        for [ne1_ids, ne2_ids] in [[1, 1], [ne2, ne3], [2, 3]] {
            shapes.push(Shape { ne2, ne3, ids: [4, ne1_ids, ne2_ids], ..matrix });
        }
    }
    let batched = Shape { ne2: 3, ne3: 2, ids: [4, 3, 2], ..matrix };
    for tensor in Tensor::ALL {
        // The last offset is past 65,535 bytes in any unit.
        for offset in if is_quick { &[1][..] } else { &[1, 2, 3, 32_771] } {
            let mut shape = matrix;
            shape.slack_mut(tensor).offset = *offset;
            shapes.push(shape);
        }
        for dimension in 0..4 {
            let mut shape = batched;
            shape.slack_mut(tensor).gaps[dimension] = 1;
            shapes.push(shape);
        }
    }
    let mut dice = Rng::new(seed, "shapes", 0);
    shapes.extend((0..if is_quick { 3 } else { 12 }).map(|_| random(rig, &mut dice)));

    let mut seen = BTreeSet::new();
    let flatten = |shape: Shape| match rig.freedom.is_flat() {
        true => Shape { row_blocks: 1, rows: shape.row_blocks * shape.rows, ..shape },
        false => shape,
    };
    let legal = shapes.into_iter().map(|shape| rig.freedom.legal(flatten(shape)));
    legal.filter(|shape| seen.insert(*shape)).collect()
}

fn random(rig: &Rig<'_>, dice: &mut Rng) -> Shape {
    let mut up_to = |most: usize| 1 + dice.below(most);
    let mut shape = Shape::matrix(up_to(6.max(200 / rig.job.scheme.block_len)), up_to(20));
    (shape.ne2, shape.ne3) = (up_to(4), up_to(3));
    shape.ids = [up_to(24), up_to(shape.ne2), up_to(shape.ne3)];
    for slack in &mut shape.slack {
        slack.offset = up_to(300);
        slack.gaps = [up_to(3) - 1, up_to(5), up_to(9), up_to(9)];
    }
    shape
}

/// One launch of over 65,536 blocks, with over 65,536 rows too if the grid can hold them.
pub(super) fn many_blocks(rig: &Rig<'_>) -> Result<Shape, Stop> {
    let blocks = SIXTEEN_BITS + 68;
    let shape = |row_blocks| {
        let row_blocks = rig.freedom.legal(Shape::matrix(row_blocks, 1)).row_blocks;
        rig.freedom.legal(Shape::matrix(row_blocks, blocks.div_ceil(row_blocks)))
    };
    let fitting =
        [1, 2, 5, 17].map(shape).into_iter().find(|shape| rig.modest_layout(shape).is_ok());
    fitting.map_or_else(|| rig.modest_layout(&shape(1)).map(|_| shape(1)), Ok)
}

/// The smallest launch of over 65,535 groups, whichever way the shape has to grow for it.
pub(super) fn many_groups(rig: &Rig<'_>) -> Result<Shape, Stop> {
    let mut growths: Vec<fn(usize) -> Shape> = vec![
        |n| Shape::matrix(1, n),
        |n| Shape::matrix(n, 1),
        |n| Shape::matrix(n.isqrt(), n.div_ceil(n.isqrt())),
        |n| Shape { ne2: n.div_ceil(n.isqrt()), ..Shape::matrix(n.isqrt(), 1) },
    ];
    if rig.job.op == Op::GetRows {
        growths.push(|n| Shape { ids: [n, 1, 1], ..Shape::matrix(1, 251) });
    }
    let mut refusal = Stop::Limit("no shape gives the grid that many".to_owned());
    let mut found = Vec::new();
    for growth in growths {
        match grow(rig, &|n| rig.freedom.legal(growth(n))) {
            Ok(shape) => found.extend(shape),
            Err(stop @ (Stop::Limit(_) | Stop::Unfit(_))) => refusal = stop,
            Err(stop) => return Err(stop),
        }
    }
    found.into_iter().min_by_key(|shape| rig.decoded_elements(shape)).ok_or(refusal)
}

/// `None` if the grid does not grow with `shape`.
fn grow(rig: &Rig<'_>, shape: &dyn Fn(usize) -> Shape) -> Result<Option<Shape>, Stop> {
    let is_short =
        |n| rig.modest_layout(&shape(n)).map(|layout| layout.group_count() <= SIXTEEN_BITS as u64);
    let (mut short, mut enough) = (0, 1 << 28);
    while enough - short > 1 {
        let middle = short + (enough - short) / 2;
        *(if is_short(middle).unwrap_or(false) { &mut short } else { &mut enough }) = middle;
    }
    if is_short(enough)? {
        return Ok(None);
    }
    // A few more, so that the groups past the limit have more than one item between them.
    Ok([enough + 66, enough].map(shape).into_iter().find(|shape| rig.modest_layout(shape).is_ok()))
}
