//! Scores one guess at how a kernel is called, on a few small cases.
//!
//! This is no verdict. Outputs count as right if they are near, so that the guess does not have to
//! know the kernel's arithmetic, and no case is ragged, so that a faulty tail cannot mislead it.

use qconform_reports::Probes;
use qconform_vectors::DEFAULT_SEED;

use crate::case::{Case, Holds, Shape, Slack};
use crate::clock::{Clock, Events};
use crate::job::Job;
use crate::manifest::draft::Score;
use crate::op::{Series, Yields};
use crate::stop::Stop;
use crate::subject::{self, BuiltSubject, OpenDevice, Poison};

/// An output is near within this share of its own size and of the case's usual size.
const NEAR: f64 = 1.0 / 64.0;
/// What a stray write takes off a case's score.
const STRAY: f64 = 0.01;
/// Elements in a row, rows and columns, each settling more than the one before.
const PLAIN: [[usize; 3]; 5] =
    [[1024, 1, 1], [512, 64, 1], [256, 768, 1], [512, 64, 32], [256, 32, 384]];

/// A guess under which the kernel cannot even be launched scores nothing.
pub(crate) fn score(job: &Job, device: Option<&OpenDevice>, events: Events<'_>) -> Score {
    let clock = Clock::new(events);
    let Ok(subject) = subject::build(job, device, &Probes::default(), false, &clock) else {
        return Score::default();
    };
    let (mut progress, mut is_perfect) = (0.0, true);
    for (at, shape) in shapes(&subject).into_iter().enumerate() {
        let (share, has_strays) = share_right(&subject, shape).unwrap_or((0.0, false));
        if share < 1.0 && at < PLAIN.len() {
            return Score {
                progress: at as f64 + share * (1.0 - STRAY)
                    - if has_strays { STRAY * share } else { 0.0 },
                ..Score::default()
            };
        }
        // A kernel that takes several rows at once may overrun a single one.
        let has_strays = has_strays && at > 0;
        is_perfect &= share == 1.0 && !has_strays;
        progress += share.floor() - if has_strays { STRAY } else { 0.0 };
    }
    Score { is_found: true, progress, is_perfect }
}

/// The plain shapes; then batches, broadcast, and each offset and stride alone.
fn shapes(subject: &BuiltSubject<'_>) -> Vec<Shape> {
    let has_experts = subject.op.holding(Holds::Experts).is_some();
    let of = |[cols, rows, n]: [usize; 3]| {
        let matrix = Shape::matrix(cols / subject.scheme.block_len, rows);
        match (has_experts && rows > 1, subject.yields() == Yields::Sums) {
            // A token uses one expert until the grid's rows are settled.
            (true, _) => Shape { ne2: 4, own: [n, n.min(2), 1], ..matrix },
            (_, true) => Shape { own: [n, 1, 1], ..matrix },
            // A quantiser writes each row once at most.
            _ if !subject.op.decodes() => matrix,
            _ => Shape { own: [rows.max(n), 1, 1], ..matrix },
        }
    };
    let (small, mut shapes) = (of([512, 32, 8]), Vec::from(PLAIN.map(of)));
    let batched = Shape { ne2: 3, ne3: 2, own: [8, 2, 2], ..small };
    shapes.extend([Shape { ne2: 3, ..small }, Shape { ne2: 3, ne3: 2, ..small }, batched]);
    for operand in subject.op.facts().operands.iter().map(|spec| spec.operand) {
        let gap = |at| Slack {
            gaps: std::array::from_fn(|dimension| 8 * usize::from(dimension == at)),
            ..Slack::default()
        };
        for slack in [Slack { offset: 8, ..Slack::default() }, gap(1), gap(2), gap(3)] {
            let mut shape = batched;
            *shape.slack_mut(operand) = slack;
            shapes.push(shape);
        }
    }
    shapes.into_iter().map(|shape| subject.constraints.legal(shape)).collect()
}

/// The share of the outputs that are near, and whether the kernel wrote anywhere else.
fn share_right(subject: &BuiltSubject<'_>, shape: Shape) -> Result<(f64, bool), Stop> {
    let case: Case = Series::single(subject, "trial", shape, DEFAULT_SEED, 0).case(subject, 0)?;
    let mut lane = subject.code.lane()?;
    let seen = subject.run(&mut *lane, &case, Poison::Nan)?;
    let right = subject.corrected(&case, &seen.output, |_| true);
    let width = subject.output_type().map_or(1, |kind| kind.bytes());
    let numbers = |bytes: &[u8]| {
        let number = |at: usize| {
            subject
                .output_type()
                .map_or_else(|| bytes[at].into(), |kind| kind.to_f64(kind.read(bytes, at)))
        };
        Vec::from_iter((0..bytes.len() / width).map(number))
    };
    let (right, actual): (Vec<f64>, _) = (numbers(&right), numbers(&seen.output));
    // A zero can be right by chance, so it counts only if it is wrong.
    let (mut near, mut counted) = (0, 0);
    let mut sizes: Vec<_> = right.iter().map(|right| right.abs()).collect();
    let middle = sizes.len() / 2;
    let usual = *sizes.select_nth_unstable_by(middle, f64::total_cmp).1;
    for (right, actual) in right.into_iter().zip(actual).filter(|(right, _)| right.is_finite()) {
        let is_near = (actual - right).abs() <= NEAR * (right.abs() + usual / 4.0);
        counted += usize::from(right != 0.0 || !is_near);
        near += usize::from(right != 0.0 && is_near);
    }
    Ok((if counted == 0 { 1.0 } else { near as f64 / counted as f64 }, !seen.strays.is_empty()))
}
