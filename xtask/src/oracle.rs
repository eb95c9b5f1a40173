//! `cargo xtask oracle`: holds the reference against ggml's own decoders and quantisers.
//!
//! Our generator and decoder share one description of each scheme, so a mistake in it would pass
//! every other test.

use std::process::Command;

use anyhow::{Context, Result};
use qconform_reference::internal::{Further, Quantiser};
use qconform_reference::{Deviations, Finding, Scheme, fast, schemes};
use qconform_reports::{Exit, terminal};
use qconform_vectors::internal::{FloatStyle, Floats};
use qconform_vectors::{DEFAULT_SEED, Profile, suites};

use crate::{ggml, util};

/// Compare the reference with ggml's C decoders and quantisers on the generator's blocks, in every bit
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only this scheme (repeatable)
    #[arg(long = "scheme", value_name = "S", value_parser = util::scheme)]
    schemes: Vec<&'static Scheme>,
    /// quick, default or exhaustive
    #[arg(long, default_value_t = Profile::Default)]
    profile: Profile,
}

pub(crate) fn run(args: &Args) -> Result<Exit> {
    let folder = util::target_dir().join("oracle");
    let library = ggml::build(&ggml::source()?, &["-O1"], &folder)?;
    let schemes = if args.schemes.is_empty() { schemes() } else { &args.schemes };
    println!("ggml from {} {}, as {}", ggml::CRATE.0, ggml::CRATE.1, library.display());
    println!(
        "It has no decoder for f32, i32, q8_1 or f8_e4m3. They are held against a copy, C's \
         conversion, its q8_0 decoder on the fields of its q8_1 struct, and the type's definition."
    );

    let mut command = Command::new(util::qconform()?);
    command.args(["run", "--strict", "--profile", args.profile.name(), "--symbol", ggml::SYMBOL]);
    command.args(schemes.iter().flat_map(|scheme| ["--scheme", scheme.name]));
    command.arg("--library").arg(&library).arg("--out").arg(folder.join("out"));
    match command.status().context("cannot start qconform")?.code() {
        Some(0) => {
            let library = ggml::Library::open(&library)?;
            let exits =
                [compare_directly(&library, schemes)?, compare_quantisers(&library, schemes)?];
            Ok(if exits == [Exit::Passed; 2] { Exit::Passed } else { Exit::Failed })
        }
        Some(1) => Ok(Exit::Failed),
        _ => Ok(Exit::NotJudged),
    }
}

/// A run leaves out undefined scales, and takes exact elements on the word of one fast path. This
/// compares the formula and every path, on all of the quick profile's blocks.
fn compare_directly(library: &ggml::Library, schemes: &[&'static Scheme]) -> Result<Exit> {
    let (mut exit, mut elements) = (Exit::Passed, 0);
    for &scheme in schemes {
        let decoder = library.decoder(scheme)?;
        for suite in suites(scheme, Profile::Quick, DEFAULT_SEED) {
            let blocks = suite.blocks(0..suite.len());
            let mut theirs = vec![0.0; suite.len() as usize * scheme.block_len];
            decoder(&blocks, &mut theirs);
            elements += theirs.len() as u64;
            for path in fast::paths().map(Some).chain([None]) {
                let mut ours = vec![0.0; theirs.len()];
                match path {
                    Some(path) => path.decode(scheme, &blocks, &mut ours),
                    None => scheme.decode(&blocks, &mut ours),
                }
                if let Some(at) = first_difference(&ours, &theirs) {
                    let name = path.map_or("described", fast::Path::name);
                    println!(
                        "FAIL {scheme}, suite {}, element {at}: the {name} decoder gives {:?} and ggml {:?}",
                        suite.name(),
                        ours[at],
                        theirs[at],
                    );
                    exit = Exit::Failed;
                }
            }
        }
    }
    if exit == Exit::Passed {
        let paths: Vec<_> = fast::paths().map(fast::Path::name).collect();
        println!(
            "The described decoder and the paths {} also equal ggml on {} elements, unjudged ones included.",
            paths.join(", "),
            terminal::grouped(elements),
        );
    }
    Ok(exit)
}

/// Compares every byte of the blocks for each style of input, ties too.
fn compare_quantisers(library: &ggml::Library, schemes: &[&'static Scheme]) -> Result<Exit> {
    use FloatStyle::{Boundaries, Codes, Ordinary, Scales, Special, Ties};
    const NUMBERS: usize = 1 << 19;
    /// ggml leaves some of a zero block unwritten, and its `log2f` rounds up just under a power of two.
    const EXCUSED: Deviations = Further::ZeroBlock.added_to(Further::ScaleChoice.alone());
    let (mut exit, mut count, mut excused, mut x) = (Exit::Passed, 0, 0_u64, vec![0.0; NUMBERS]);
    for quantiser in schemes.iter().filter_map(|scheme| Quantiser::of(scheme)) {
        let scheme = quantiser.scheme();
        let mut ours = vec![0; scheme.block_bytes];
        for style in [Codes, Boundaries, Ties, Special, Scales, Ordinary] {
            Floats::new(&quantiser).fill(style, DEFAULT_SEED, 0, &mut x);
            let theirs = library.quantise(scheme, &x)?;
            count += NUMBERS as u64;
            for (x, theirs) in x.chunks(scheme.block_len).zip(theirs.chunks(scheme.block_bytes)) {
                quantiser.quantise(x, &mut ours);
                let mut is_excused = true;
                if ours != theirs {
                    quantiser.judge(x, &ours, theirs, |_, _, finding| {
                        is_excused &=
                            matches!(finding, Finding::Deviates(set) if set.is_subset(EXCUSED));
                    });
                    excused += 1;
                }
                if !is_excused {
                    println!(
                        "FAIL {scheme}, {style:?}: of {x:?}\n  we make {ours:02x?}\n  and ggml {theirs:02x?}"
                    );
                    exit = Exit::Failed;
                    break;
                }
            }
        }
    }
    if exit == Exit::Passed && count > 0 {
        println!(
            "The quantisers equal ggml's on {} numbers, but for {} blocks that are `zero-block` or `scale-choice`.",
            terminal::grouped(count),
            terminal::grouped(excused)
        );
    }
    Ok(exit)
}

/// The first element that differs in any bit. A NaN's sign and payload mean nothing.
pub(crate) fn first_difference(ours: &[f32], theirs: &[f32]) -> Option<usize> {
    let differ = |(a, b): (&f32, &f32)| a.to_bits() != b.to_bits() && !(a.is_nan() && b.is_nan());
    ours.iter().zip(theirs).position(differ)
}

#[cfg(test)]
mod tests {
    use super::first_difference;

    #[test]
    fn zero_signs_differ_and_nans_do_not() {
        assert_eq!(first_difference(&[f32::NAN, 1.0, 0.0], &[-f32::NAN, 1.0, -0.0]), Some(2));
        assert_eq!(first_difference(&[f32::NAN], &[f32::INFINITY]), Some(0));
    }
}
