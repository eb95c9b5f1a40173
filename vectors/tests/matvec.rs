//! The exact constructions: no order or factoring rounds, and every wrong weight shows.

use half::f16;
use qconform_reference::internal::{BoundedDot, Precision, Terms};
use qconform_reference::{Finding, Output, Role, Scheme, fast, schemes};
use qconform_vectors::internal::{Showing, make_ordinary, make_spare};
use qconform_vectors::matvec::{Request, Style, make_exact};
use qconform_vectors::{Profile, make_f16_exact, suites, varied};
use sha2::{Digest, Sha256};

fn request(scheme: &'static Scheme, style: Style, cols: usize) -> Request {
    let (rows, batches) = (3, 2);
    Request {
        scheme,
        seed: 1,
        index: 0,
        style,
        cols,
        rows,
        batches,
        f16_x: false,
        f16_arithmetic: false,
    }
}

fn random_blocks(request: &Request) -> Vec<u8> {
    let count = request.cols * request.rows * request.batches / request.scheme.block_len;
    varied(request.scheme, request.index).blocks(0..count as u64)
}

/// Each row of the case, with its `x`.
fn rows(request: &Request, mut blocks: Vec<u8>) -> Vec<(Vec<u8>, Vec<f32>)> {
    let x = make_exact(request, &mut blocks);
    assert_eq!(x.len(), request.cols * request.batches);
    let rows = blocks.chunks(blocks.len() / (request.rows * request.batches)).enumerate();
    let x_of = |row: usize| x[row / request.rows * request.cols..][..request.cols].to_vec();
    rows.map(|(index, row)| (row.to_vec(), x_of(index))).collect()
}

fn weights(scheme: &Scheme, blocks: &[u8]) -> Vec<f64> {
    let mut elements = vec![0.0; blocks.len() / scheme.block_bytes * scheme.block_len];
    fast::decode(scheme, blocks, &mut elements);
    elements.into_iter().map(f64::from).collect()
}

/// The weights with some stored values cleared.
fn weights_without(scheme: &Scheme, blocks: &[u8], cleared: impl Fn(usize) -> bool) -> Vec<f64> {
    let mut blocks = blocks.to_vec();
    for (_, value) in scheme.values().iter().enumerate().filter(|(place, _)| cleared(*place)) {
        blocks.chunks_mut(scheme.block_bytes).for_each(|block| value.set(block, 0));
    }
    weights(scheme, &blocks)
}

/// The ways in which a kernel may split weights: not at all, or with the offset or minimum apart.
fn factorings(scheme: &Scheme, blocks: &[u8]) -> Vec<Vec<Vec<f64>>> {
    let whole = weights(scheme, blocks);
    let mut ways = vec![vec![whole.clone()]];
    if scheme.is_quantised() && scheme.codebook().is_none() {
        let offset = weights_without(scheme, blocks, |p| scheme.values()[p].role == Role::Code);
        ways.push(vec![whole.iter().zip(&offset).map(|(w, o)| w - o).collect(), offset]);
    }
    ways
}

fn dot(weights: &[f64], x: &[f32]) -> f64 {
    weights.iter().zip(x).map(|(w, &x)| w * f64::from(x)).sum()
}

fn to_f32(number: f64) -> f64 {
    (number as f32).into()
}

/// As a device that flushes subnormals would.
fn to_f16(number: f64) -> f64 {
    Some(f16::from_f64(number))
        .filter(|half| !half.is_finite() || half.is_normal())
        .map_or(0.0, f16::to_f64)
}

/// Sums in several orders, rounding every step.
fn sums(terms: &[f64], round: fn(f64) -> f64) -> Vec<f64> {
    fn tree(terms: &[f64], round: fn(f64) -> f64) -> f64 {
        match terms.split_at(terms.len() / 2) {
            ([], [term]) => round(*term),
            (left, right) => round(tree(left, round) + tree(right, round)),
        }
    }
    let add = |sum: f64, term: f64| round(sum + round(term));
    let lane = |lane| terms.iter().skip(lane).step_by(32).copied().fold(0.0, add);
    // All the negative terms first: the largest partial sum that any order has.
    let mut sorted = terms.to_vec();
    sorted.sort_by(f64::total_cmp);
    vec![
        terms.iter().copied().fold(0.0, add),
        (0..32).map(lane).fold(0.0, add),
        tree(terms, round),
        sorted.iter().copied().fold(0.0, add),
        sorted.iter().rev().copied().fold(0.0, add),
    ]
}

fn is_exact(scheme: &Scheme, row: &[u8], x: &[f32], round: fn(f64) -> f64) -> bool {
    let exact = dot(&weights(scheme, row), x);
    factorings(scheme, row).iter().all(|parts| {
        let terms =
            parts.iter().flat_map(|part| part.iter().zip(x).map(|(w, &x)| w * f64::from(x)));
        sums(&terms.collect::<Vec<_>>(), round).iter().all(|&sum| sum == exact)
    })
}

#[test]
fn sums_are_exact_in_every_order_and_factoring() {
    for (&scheme, style) in schemes().iter().flat_map(|s| Style::ALL.map(|style| (s, style))) {
        for (index, cols) in [(0, scheme.block_len), (1, 768), (2, 4096)] {
            for (f16_arithmetic, round) in [(false, to_f32 as fn(f64) -> f64), (true, to_f16)] {
                let request = Request { index, f16_arithmetic, ..request(scheme, style, cols) };
                let random = random_blocks(&request);
                // Constant payloads have the largest weights, all at once.
                let constant = [0x00, 0x80, 0xff].map(|byte| vec![byte; random.len()]);
                for (row, x) in constant.into_iter().chain([random]).flat_map(|b| rows(&request, b))
                {
                    assert!(x.iter().any(|&x| x != 0.0), "{request:?}");
                    assert!(is_exact(scheme, &row, &x, round), "{request:?}");
                }
            }
        }
    }
}

#[test]
fn sums_under_ordinary_scales_are_not_exact() {
    let request = request(Scheme::named("q6_k").unwrap(), Style::Dense, 1024);
    let blocks = random_blocks(&request);
    let x = make_exact(&request, &mut blocks.clone());
    assert!(!is_exact(request.scheme, &blocks[..4 * 210], &x[..1024], to_f32));
}

#[test]
fn every_wrong_weight_changes_a_dense_sum() {
    for &scheme in schemes().iter().filter(|scheme| scheme.is_quantised()) {
        let request = request(scheme, Style::Dense, 1024);
        let (mut row, x) = rows(&request, random_blocks(&request)).remove(0);
        let right = weights(scheme, &row);
        assert!(x.iter().all(|&x| x != 0.0), "{scheme}");
        let mut tried = 0;
        for value in scheme.values().iter().filter(|value| value.scale_format().is_none()) {
            let raw = value.get(&row);
            value.set(&mut row, raw ^ 1);
            let mut wrong = weights(scheme, &row);
            value.set(&mut row, raw);
            // One wrong weight: the errors of several may cancel under one `x`.
            let Some(first) = (0..right.len()).find(|&i| wrong[i] != right[i]) else { continue };
            wrong[first + 1..].copy_from_slice(&right[first + 1..]);
            assert_ne!(dot(&wrong, &x) as f32, dot(&right, &x) as f32, "{scheme} {}", value.name);
            tried += 1;
        }
        assert!(tried >= 32, "{scheme}");
    }
}

#[test]
fn each_style_has_what_exposes_its_fault() {
    for &scheme in schemes().iter().filter(|scheme| scheme.is_quantised()) {
        let case = |request: Request| rows(&request, random_blocks(&request));
        let in_f16 = |x: &f32| f16::from_f32(*x).to_f32() == *x;

        let wide = request(scheme, Style::Wide, 512);
        assert!(case(wide).iter().all(|(_, x)| x.iter().filter(|x| !in_f16(x)).count() >= 3));
        assert!(case(Request { f16_x: true, ..wide }).iter().all(|(_, x)| x.iter().all(in_f16)));

        let piled = case(Request { rows: 16, ..request(scheme, Style::SameSign, 512) });
        assert!(piled.iter().any(|(row, x)| dot(&weights(scheme, row), x) > 65_504.0), "{scheme}");

        let scale = &scheme.values()[0];
        if scale.width() == 16 {
            let rows = case(request(scheme, Style::Subnormal, 512));
            let blocks = rows.iter().flat_map(|(row, _)| row.chunks(scheme.block_bytes));
            assert!(blocks.map(|block| scale.get(block) & 0x7fff).all(|d| (1..0x400).contains(&d)));
        }
    }
}

#[test]
fn blocks_made_f16_exact_never_round_in_f16() {
    for &scheme in schemes() {
        for suite in suites(scheme, Profile::Quick, 1) {
            let before = suite.blocks(0..suite.len());
            let mut blocks = before.clone();
            make_f16_exact(scheme, &mut blocks);
            for part in factorings(scheme, &blocks).concat() {
                assert!(part.iter().all(|&term| to_f16(term) == term), "{suite:?}");
            }
            for (block, before) in
                blocks.chunks(scheme.block_bytes).zip(before.chunks(scheme.block_bytes))
            {
                let mut codes = scheme.values()[1..].iter().filter(|v| v.role == Role::Code);
                assert!(codes.all(|code| code.get(block) == code.get(before)), "{suite:?}");
                assert!(scheme.is_judged(block), "{suite:?}");
            }
            assert!(weights(scheme, &blocks).iter().any(|&weight| weight != 0.0), "{suite:?}");
        }
    }
}

/// A change here breaks users' recorded digests: raise `GENERATOR_VERSION` with it.
#[test]
fn rewritten_bytes_are_pinned() {
    let mut digest = Sha256::new();
    // The digest is of the schemes that the first release had.
    for &scheme in schemes().iter().filter(|scheme| scheme.name != "f8_e4m3") {
        for style in Style::ALL {
            let request = request(scheme, style, 512);
            let mut blocks = random_blocks(&request);
            make_exact(&request, &mut blocks).iter().for_each(|x| digest.update(x.to_le_bytes()));
            digest.update(&blocks);
        }
        let mut blocks = varied(scheme, 1).blocks(0..100);
        make_f16_exact(scheme, &mut blocks);
        digest.update(&blocks);
    }
    assert_eq!(u32::from_be_bytes(digest.finalize()[..4].try_into().unwrap()), 0xb0b5_d005);
}

/// Each product as a kernel forms it that carries codes in a byte: `(w + bias) x - bias x`.
fn biased_terms(scheme: &'static Scheme, row: &[u8], x: &[f32]) -> Vec<f64> {
    let steps = Terms::of(scheme, Precision::F32).largest_weight / largest_code(scheme);
    let scale = |block| scheme.values()[0].number(scheme.values()[0].get(block)).abs();
    let biases = row
        .chunks(scheme.block_bytes)
        .flat_map(|block| vec![128.0 * steps * scale(block); scheme.block_len]);
    let products = weights(scheme, row).into_iter().zip(biases).zip(x);
    products.flat_map(|((w, bias), &x)| [(w + bias) * f64::from(x), -bias * f64::from(x)]).collect()
}

fn largest_code(scheme: &Scheme) -> f64 {
    [("q4_0", 8.0), ("q8_0", 128.0), ("q4_k", 15.0), ("q6_k", 32.0), ("iq4_xs", 127.0)]
        .into_iter()
        .find_map(|(name, code)| (name == scheme.name).then_some(code))
        .unwrap()
}

#[test]
fn spare_bits_keep_a_biased_kernel_exact_where_tight_inputs_do_not() {
    for name in ["q4_0", "q8_0", "q4_k", "q6_k", "iq4_xs"] {
        let scheme = Scheme::named(name).unwrap();
        let request = Request { rows: 1, batches: 1, ..request(scheme, Style::Dense, 8192) };
        let is_exact = |make: &dyn Fn(&mut [u8]) -> Vec<f32>| {
            let mut row = random_blocks(&request);
            let x = make(&mut row);
            let exact = dot(&weights(scheme, &row), &x);
            sums(&biased_terms(scheme, &row, &x), to_f32).iter().all(|&sum| sum == exact)
        };
        assert!(is_exact(&|row| make_spare(&request, row)), "{name}");
        assert!(is_exact(&|row| Showing::Columns.make(&request, row)), "{name}");
        assert!(name != "q4_0" || !is_exact(&|row| make_exact(&request, row)));
    }
}

#[test]
fn live_blocks_are_exact_and_together_show_every_block() {
    let showings = [Showing::Columns, Showing::Mantissas, Showing::Outliers];
    let f16_showings = [Showing::Columns, Showing::Outliers];
    let kinds = showings.map(|s| (s, false)).into_iter().chain(f16_showings.map(|s| (s, true)));
    for (showing, f16_arithmetic) in kinds {
        for &scheme in schemes().iter().filter(|scheme| scheme.is_quantised()) {
            let one = Request {
                rows: 1,
                batches: 1,
                f16_arithmetic,
                ..request(scheme, Style::Dense, 1280)
            };
            let mut shown = vec![false; one.cols / scheme.block_len];
            for index in 0..showing.rows(&one) as u64 {
                let request = Request { index, ..one };
                let mut row = random_blocks(&request);
                let x = showing.make(&request, &mut row);
                let round = if f16_arithmetic { to_f16 } else { to_f32 };
                assert!(is_exact(scheme, &row, &x, round), "{showing:?} {request:?}");
                for (column, weight) in weights(scheme, &row).into_iter().enumerate() {
                    shown[column / scheme.block_len] |= weight != 0.0;
                }
            }
            assert!(shown.iter().all(|&is_shown| is_shown), "{showing:?} {one:?}");
        }
    }
}

#[test]
fn ordinary_sums_round_but_stay_within_the_bound_in_any_order() {
    for &scheme in schemes().iter().filter(|scheme| scheme.is_quantised()) {
        for (precision, round) in
            [(Precision::F32, to_f32 as fn(f64) -> f64), (Precision::F16, to_f16)]
        {
            let mut has_rounded = false;
            for index in 0..8 {
                let f16_arithmetic = precision == Precision::F16;
                let request = Request {
                    index,
                    f16_arithmetic,
                    rows: 1,
                    batches: 1,
                    ..request(scheme, Style::Dense, 512)
                };
                let mut row = random_blocks(&request);
                let x = make_ordinary(&request, if index < 4 { 8 } else { 512 }, &mut row);
                let mut judge = BoundedDot::new(Terms::of(scheme, precision), &x, Output::F32);
                for parts in factorings(scheme, &row) {
                    let terms = parts
                        .iter()
                        .flat_map(|part| part.iter().zip(&x).map(|(w, &x)| w * f64::from(x)));
                    for sum in sums(&terms.collect::<Vec<_>>(), round) {
                        let judged = judge.judge(&row, (sum as f32).to_bits());
                        assert_eq!(
                            judged.finding,
                            Finding::Exact,
                            "{request:?}: {sum}, {judged:?}"
                        );
                        has_rounded |= sum != judged.exact;
                    }
                }
            }
            assert!(has_rounded, "{scheme} in {precision:?}");
        }
    }
}
