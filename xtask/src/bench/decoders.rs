//! The sections that time the reference in this process, on one thread.

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, bail};
use qconform_reference::{Output, Scheme, fast, judge};
use qconform_vectors::{DEFAULT_SEED, Profile, suites, varied};

use super::table;
use crate::ggml;
use crate::oracle::first_difference;

/// Elements decoded by one call. A row of a model is about this long, and fits the L1 cache.
const ROW: usize = 4096;
/// Different rows in one pass: too many for the branch predictor to learn.
const ROWS: usize = 64;
/// Only the fastest pass counts, so that other work on the machine does not.
const PASSES: usize = 200;

#[repr(align(64))]
struct Row([f32; ROW]);

type Decoder<'a> = &'a dyn Fn(&[u8], &mut [f32]);

pub(super) fn beside_ggml(
    schemes: &[&'static Scheme],
    source: Option<PathBuf>,
    scratch: &Path,
) -> Result<()> {
    let source = source.map_or_else(ggml::source, Ok)?;
    let library = ggml::Library::open(&ggml::build(&source, &["-O3", "-march=native"], scratch)?)?;
    let method = format!(
        "Billions of elements a second on one thread: {ROWS} rows of {ROW} into one buffer, best of \
         {PASSES} passes taken in turn. Our path is {}; ggml is built with `-O3 -march=native`.",
        fast::Path::best().name(),
    );
    table("Decoders", &method, &["Scheme", "qconform", "ggml", "Ratio"]);
    let mut ratios = Vec::new();
    // ggml has no Q8_1 decoder, and the shim's stand-in is no fair peer.
    for &scheme in schemes.iter().filter(|scheme| scheme.is_quantised() && scheme.name != "q8_1") {
        let [ours, theirs] = decoding_rates(
            scheme,
            [&|blocks, out| fast::decode(scheme, blocks, out), &library.decoder(scheme)?],
        );
        println!("| {scheme} | {ours:.1} | {theirs:.2} | {:.1} |", ours / theirs);
        ratios.push(ours / theirs);
    }
    if let Some(lowest) = ratios.iter().copied().reduce(f64::min) {
        println!(
            "\nGeometric mean {:.1} (goal: 3), lowest {lowest:.2} (goal: 1).",
            geometric_mean(&ratios)
        );
    }
    Ok(())
}

pub(super) fn paths(schemes: &[&'static Scheme]) -> Result<()> {
    let method = "Each path is first compared with the described decoder on the quick profile. The \
                  rate is the geometric mean over the schemes, in billions of elements a second.";
    table("Vector paths", method, &["Path", "Elements equal", "Rate"]);
    for path in fast::paths() {
        let (mut elements, mut rates) = (0, Vec::new());
        for &scheme in schemes {
            for suite in suites(scheme, Profile::Quick, DEFAULT_SEED) {
                let blocks = suite.blocks(0..suite.len());
                let mut expected = vec![0.0; suite.len() as usize * scheme.block_len];
                let mut actual = expected.clone();
                scheme.decode(&blocks, &mut expected);
                path.decode(scheme, &blocks, &mut actual);
                if let Some(at) = first_difference(&actual, &expected) {
                    bail!(
                        "{} is wrong at element {at} of {scheme}'s suite {}",
                        path.name(),
                        suite.name()
                    );
                }
                elements += actual.len();
            }
            rates.extend(decoding_rates(scheme, [&|blocks, out| path.decode(scheme, blocks, out)]));
        }
        println!("| {} | {elements} | {:.1} |", path.name(), geometric_mean(&rates));
    }
    Ok(())
}

pub(super) fn judging(schemes: &[&'static Scheme]) {
    let method = "Billions of elements a second decoded and compared on one thread, when the f32 results \
                  are exact, when every zero has the other sign (counted, or reported one by one), and \
                  when f16 results are exact; then nanoseconds for each element when all are wrong.";
    table(
        "Judge",
        method,
        &["Scheme", "Exact", "Zeros", "Counted", "Reported", "f16", "Wrong, ns"],
    );
    for &scheme in schemes {
        let blocks = input(scheme);
        let mut decoded = vec![0.0; ROW * ROWS];
        fast::decode(scheme, &blocks, &mut decoded);
        let rate = |output: Output, counted: bool, passes: usize, result: fn(f32) -> f32| {
            let bits = decoded.iter().map(|&element| output.nearest(result(element).into()));
            let actual: Vec<u8> =
                bits.flat_map(|bits| bits.to_le_bytes().into_iter().take(output.bytes())).collect();
            let differs = |index, _, _, finding| _ = black_box((index, finding));
            let pass = || match counted {
                true => _ = black_box(judge::tally(scheme, &blocks, output, &actual, differs)),
                false => judge::blocks(scheme, &blocks, output, &actual, differs),
            };
            (0..passes).map(|_| rate_of(pass)).fold(0.0, f64::max)
        };
        let other_zero = |element: f32| if element == 0.0 { -element } else { element };
        let zeros = decoded.iter().filter(|&&element| element == 0.0).count();
        println!(
            "| {scheme} | {:.1} | {:.0}% | {:.1} | {:.1} | {:.1} | {:.0} |",
            rate(Output::F32, true, PASSES, |element| element),
            100.0 * zeros as f64 / decoded.len() as f64,
            rate(Output::F32, true, PASSES, other_zero),
            rate(Output::F32, false, PASSES / 4, other_zero),
            rate(Output::F16, true, PASSES / 4, |element| element),
            rate(Output::F32, true, 3, |_| 1e20).recip(),
        );
    }
}

fn input(scheme: &'static Scheme) -> Vec<u8> {
    varied(scheme, DEFAULT_SEED).blocks(0..(ROW * ROWS / scheme.block_len) as u64)
}

/// The decoders take turns, so that all meet the same machine.
fn decoding_rates<const N: usize>(scheme: &'static Scheme, decoders: [Decoder; N]) -> [f64; N] {
    let (blocks, mut out) = (input(scheme), Row([0.0; ROW]));
    let mut best = [0.0_f64; N];
    for _ in 0..PASSES {
        for (best, decode) in best.iter_mut().zip(decoders) {
            let rows = blocks.chunks(blocks.len() / ROWS);
            *best = best.max(rate_of(|| rows.for_each(|row| decode(row, black_box(&mut out.0)))));
        }
    }
    best
}

/// Billions of elements a second in one pass over all rows.
fn rate_of(pass: impl FnOnce()) -> f64 {
    let started = Instant::now();
    pass();
    (ROW * ROWS) as f64 / started.elapsed().as_secs_f64() / 1e9
}

fn geometric_mean(numbers: &[f64]) -> f64 {
    (numbers.iter().map(|number| number.ln()).sum::<f64>() / numbers.len() as f64).exp()
}
