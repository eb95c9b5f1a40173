//! Quantisers with one fault each, which a diagnosis holds against a subject's blocks.

use super::{Fit, Quantiser, Rule, Step, inverse};

/// A departure from the rule that no other rule describes.
#[derive(Clone, Copy)]
pub(super) enum Flaw {
    /// This is added to a level before it is rounded.
    Bias(f32),
    /// This is taken from a level's magnitude before it is rounded.
    Shrinks(f32),
    /// The scale is found from the numbers that this gives for the block's.
    Sees(fn(&[f32]) -> Vec<f32>),
    /// The codes are chosen under the scale as it is stored.
    StoredScale,
}

impl Flaw {
    pub fn bias(self, level: f32) -> f32 {
        match self {
            Self::Bias(bias) => bias,
            Self::Shrinks(by) => -level.abs().min(by) * level.signum(),
            Self::Sees(_) | Self::StoredScale => 0.0,
        }
    }

    pub fn step(self, quantiser: &Quantiser, x: &[f32]) -> Step {
        match self {
            Self::Sees(seen) => quantiser.right_step(&seen(x)),
            Self::StoredScale => {
                let step = quantiser.right_step(x);
                let scale =
                    quantiser.scheme.values()[0].number(quantiser.stored(step.scale.into())) as f32;
                Step { scale, factor: inverse(scale), ..step }
            }
            Self::Bias(_) | Self::Shrinks(_) => quantiser.right_step(x),
        }
    }
}

impl Quantiser {
    /// Each with a clause that says what it does wrong.
    pub fn faults(&self) -> Vec<(String, Self)> {
        let mut flaws: Vec<(&str, Flaw)> = vec![
            (
                "the codes are chosen under the scale after it is rounded for storing",
                Flaw::StoredScale,
            ),
            (
                "the scale is found from the first half of a block only",
                Flaw::Sees(|x| x[..x.len() / 2].to_vec()),
            ),
            (
                "the scale is found from the second half of a block only",
                Flaw::Sees(|x| x[x.len() / 2..].to_vec()),
            ),
            (
                "the scale is found from the even places of a block only",
                Flaw::Sees(|x| x.iter().copied().step_by(2).collect()),
            ),
            (
                "the scale is found without the first number of a block",
                Flaw::Sees(|x| x[1..].to_vec()),
            ),
            (
                "the scale is found without the last number of a block",
                Flaw::Sees(|x| x[..x.len() - 1].to_vec()),
            ),
        ];
        match self.rule.fit {
            Fit::Range(_) => flaws.extend([
                (
                    "the search for the least and the greatest number starts from zero",
                    Flaw::Sees(|x| [x, &[0.0]].concat()),
                ),
                (
                    "the search for the greatest number starts from zero",
                    Flaw::Sees(|x| vec![least(x), greatest(x).max(0.0)]),
                ),
                (
                    "the search for the least number starts from zero",
                    Flaw::Sees(|x| vec![least(x).min(0.0), greatest(x)]),
                ),
            ]),
            _ => flaws.extend([
                (
                    "the scale is found from the greatest number, not the largest magnitude",
                    Flaw::Sees(|x| vec![greatest(x).max(0.0)]),
                ),
                (
                    "the scale is found from the magnitude of the extreme, without its sign",
                    Flaw::Sees(|x| x.iter().map(|x| x.abs()).collect()),
                ),
            ]),
        }
        if self.is_even {
            flaws.extend([
                ("a level is cut off towards zero, not rounded", Flaw::Shrinks(0.5)),
                ("a level is rounded down, not to the nearest", Flaw::Bias(-0.5)),
                ("a level is rounded up, not to the nearest", Flaw::Bias(0.5)),
                ("a level is rounded away from zero, not to the nearest", Flaw::Shrinks(-0.5)),
                ("every code is 1 too large", Flaw::Bias(1.0)),
                ("every code is 1 too small", Flaw::Bias(-1.0)),
            ]);
        }
        let flawed = |(claim, flaw): (&str, _)| {
            (claim.to_owned(), Self { flaw: Some(flaw), ..self.clone() })
        };
        let fitted =
            |(claim, fit)| (claim, Self { rule: Rule { fit, ..self.rule }, ..self.clone() });
        flaws
            .into_iter()
            .map(flawed)
            .chain(other_fits(self.rule.fit).into_iter().map(fitted))
            .collect()
    }
}

fn least(x: &[f32]) -> f32 {
    x.iter().copied().fold(f32::INFINITY, f32::min)
}

fn greatest(x: &[f32]) -> f32 {
    x.iter().copied().fold(f32::NEG_INFINITY, f32::max)
}

/// The same kind of scale with another divisor, and the like.
fn other_fits(fit: Fit) -> Vec<(String, Fit)> {
    let divisors = |what: &str, level: f32, fit: fn(f32) -> Fit| {
        let others =
            [level - 1.0, level + 1.0, 2.0 * level, level / 2.0, -level, 1.0 - level, -1.0 - level]
                .into_iter()
                .filter(|other| *other != 0.0);
        Vec::from_iter(
            others
                .map(|other| (format!("the scale is {what} / {other}, not / {level}"), fit(other))),
        )
    };
    match fit {
        Fit::Extreme(level) => divisors("the extreme", level, Fit::Extreme),
        Fit::InverseOfExtreme(level) => divisors("the extreme", level, Fit::InverseOfExtreme),
        Fit::Magnitude(level) => divisors("the largest magnitude", level, Fit::Magnitude),
        Fit::Range(level) => divisors("the range", level, Fit::Range),
        Fit::Refitted(level) => {
            vec![("the scale is not fitted anew to the codes".to_owned(), Fit::Extreme(level))]
        }
        Fit::Binade(level) => vec![
            ("the scale is twice what it should be".to_owned(), Fit::Binade(level / 2.0)),
            ("the scale is half of what it should be".to_owned(), Fit::Binade(level * 2.0)),
        ],
        Fit::MeanMagnitude => Vec::new(),
    }
}
