//! What must hold of every scheme's description, and values worked by hand.

use std::collections::{BTreeSet, HashSet};

use crate::testing::{Noise, block, scheme};
use crate::{Role, ScaleClass, Scheme, fast, schemes, table, table_names};

fn decode(scheme: &Scheme, blocks: &[u8]) -> Vec<f32> {
    let mut out = vec![0.0; blocks.len() / scheme.block_bytes * scheme.block_len];
    scheme.decode(blocks, &mut out);
    out
}

#[test]
fn each_scheme_is_found_by_its_name_and_its_number() {
    for &scheme in schemes() {
        assert_eq!(Scheme::named(&scheme.name.to_uppercase()), Some(scheme));
        assert_eq!(Scheme::with_ggml_id(scheme.ggml_id), Some(scheme));
        assert_eq!(scheme.name, scheme.name.to_lowercase());
    }
    assert_eq!(schemes().iter().collect::<HashSet<_>>().len(), schemes().len());
    assert_eq!(Scheme::named("q4k"), None);
    assert_eq!(Scheme::with_ggml_id(4), None);
}

#[test]
fn fields_fill_the_block() {
    for scheme in schemes() {
        let bytes = scheme.fields.iter().flat_map(|field| field.bytes());
        assert!(bytes.eq(0..scheme.block_bytes), "{scheme}");
    }
}

#[test]
fn every_bit_belongs_to_exactly_one_value() {
    for scheme in schemes() {
        let pieces = scheme.values().iter().flat_map(|value| value.bits.clone());
        let mut bits: Vec<_> = pieces.flatten().collect();
        bits.sort();
        assert!(bits.into_iter().eq(0..8 * scheme.block_bytes), "{scheme}");
        let names: HashSet<_> = scheme.values().iter().map(|value| &value.name).collect();
        assert_eq!(names.len(), scheme.values().len(), "{scheme}");
    }
}

#[test]
fn setting_a_value_changes_no_other() {
    let mut noise = Noise::new();
    for scheme in schemes() {
        let mut block = noise.bytes(scheme.block_bytes);
        let read =
            |block: &[u8]| scheme.values().iter().map(|value| value.get(block)).collect::<Vec<_>>();
        for (place, value) in scheme.values().iter().enumerate() {
            let (mut expected, raw) = (read(&block), noise.next());
            expected[place] = raw & u32::MAX >> (32 - value.width());
            value.set(&mut block, raw);
            assert_eq!(read(&block), expected, "{scheme} {}", value.name);
        }
    }
}

/// The bits are flipped under the fast decoder, which knows nothing of the description.
#[test]
fn an_element_moves_with_just_the_values_that_it_depends_on() {
    let mut noise = Noise::new();
    for scheme in schemes() {
        let mut moved = vec![BTreeSet::new(); scheme.block_len];
        let (mut before, mut after) = (vec![0.0; scheme.block_len], vec![0.0; scheme.block_len]);
        for _ in 0..24 {
            let mut block = noise.bytes(scheme.block_bytes);
            fast::decode(scheme, &block, &mut before);
            for (place, value) in scheme.values().iter().enumerate() {
                for bit in value.bits.iter().cloned().flatten() {
                    block[bit / 8] ^= 1 << (bit % 8);
                    fast::decode(scheme, &block, &mut after);
                    block[bit / 8] ^= 1 << (bit % 8);
                    for i in (0..scheme.block_len).filter(|&i| !same(before[i], after[i])) {
                        moved[i].insert(place);
                    }
                }
            }
        }
        for (i, moved) in moved.into_iter().enumerate() {
            assert_eq!(moved, scheme.depends(i).iter().copied().collect(), "{scheme} element {i}");
        }
    }
}

fn same(a: f32, b: f32) -> bool {
    a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan()
}

fn assert_every_path_agrees(scheme: &Scheme, blocks: &[u8]) {
    let expected = decode(scheme, blocks);
    for path in fast::paths() {
        let mut actual = vec![7.0; expected.len()];
        path.decode(scheme, blocks, &mut actual);
        if let Some(at) = (0..actual.len()).find(|&at| !same(actual[at], expected[at])) {
            panic!(
                "{scheme} on {}: element {at} is {:?}, not {:?}",
                path.name(),
                actual[at],
                expected[at]
            );
        }
    }
}

#[test]
fn every_path_decodes_any_bytes_at_any_alignment_as_the_formula_does() {
    let mut noise = Noise::new();
    for scheme in schemes() {
        for count in [0, 1, 3, (1 << 18) / scheme.block_len + 1] {
            let padded = [vec![0], noise.blocks(scheme, count)].concat();
            assert_every_path_agrees(scheme, &padded[1..]);
        }
    }
}

#[test]
fn every_path_decodes_each_value_of_each_family() {
    let mut noise = Noise::new();
    for scheme in schemes() {
        for value in scheme.values().iter().filter(|value| value.index.unwrap_or(0) == 0) {
            // Every scale of 16 bits is too many for the larger blocks, which read it the same way.
            let count = (1_usize << value.width().min(16)).min((1 << 21) / scheme.block_len);
            let mut blocks = noise.bytes(count * scheme.block_bytes);
            for (raw, block) in (0..).zip(blocks.chunks_exact_mut(scheme.block_bytes)) {
                value.set(block, raw);
            }
            assert_every_path_agrees(scheme, &blocks);
        }
    }
}

#[test]
fn elements_worked_by_hand() {
    #[track_caller]
    fn check(name: &str, bytes: &[(usize, u8)], i: usize, expected: f32, formula: &str) {
        let scheme = scheme(name);
        let mut block = vec![0; scheme.block_bytes];
        bytes.iter().for_each(|&(at, byte)| block[at] = byte);
        assert_eq!(scheme.explain(&block, i), formula);
        assert_eq!(scheme.element(&block, i).to_bits(), expected.to_bits());
    }
    check("f16", &[(1, 0x01)], 0, 1.0 / 65536.0, "x 1.5258789e-5");
    check("f8_e4m3", &[(0, 0xfe)], 0, -448.0, "magnitude 224.0 * sign -2");
    check("f8_e4m3", &[(0, 0x01)], 0, 1.0 / 512.0, "magnitude 0.0009765625 * sign 2");
    check("i32", &[(0, 0x03), (3, 0x01)], 0, 16_777_220.0, "x 16777219");
    check("q4_0", &[(1, 0x3c), (2, 0xf0)], 0, -8.0, "d 1.0 * code -8");
    check("q4_0", &[(1, 0x3c), (2, 0xf0)], 16, 7.0, "d 1.0 * code 7");
    check("q4_0", &[(1, 0xbc), (2, 0x08)], 0, -0.0, "d -1.0 * code 0");
    check("q4_1", &[(1, 0x3c), (3, 0xc0), (4, 0x02)], 0, 0.0, "d 1.0 * code 2 + m -2.0");
    check("q6_k", &[(192, 0x80), (209, 0x3c)], 0, 4096.0, "d 1.0 * sub_scale[0] -128 * code -32");
    check(
        "q4_k",
        &[(1, 0x3c), (3, 0x40), (4, 0x40), (8, 0x80), (12, 0x31), (80, 0x05)],
        128,
        15.0,
        "d 1.0 * sub_scale[4] 17 * code 5 - dmin 2.0 * sub_min[4] 35",
    );
    check(
        "iq1_s",
        &[(1, 0x3c), (35, 0x90)],
        0,
        -3.375,
        "d 1.0 * sub_scale[0] 3 * (iq1s_grid[0][0] -1 + shift[0] -0.125)",
    );
    check(
        "iq2_xs",
        &[(1, 0x3c), (3, 0x02)],
        7,
        -1.0,
        "d 1.0 * sub_scale[0] 0.125 * iq2xs_grid[0][7] 8 * sign -1",
    );
    check("tq1_0", &[(0, 86), (53, 0x3c)], 0, 0.0, "d 1.0 * digit 0");
    check("tq1_0", &[(0, 85), (53, 0x3c)], 32, 1.0, "d 1.0 * digit 1");
    check("mxfp4", &[(0, 128), (1, 0x08)], 0, 0.0, "e 1.0 * kvalues_mxfp4[8] 0");
    check("nvfp4", &[(0, 0x7f), (4, 0x09)], 0, -0.0, "scale[0] 0.0 * kvalues_mxfp4[9] -1");
    check("nvfp4", &[(0, 0xff), (4, 0x01)], 0, 240.0, "scale[0] 240.0 * kvalues_mxfp4[1] 1");
}

#[test]
fn formulas_are_written_in_stored_values() {
    for (name, i, formula) in [
        ("q1_0", 3, "d * (2 * code[3] - 1)"),
        ("q4_1", 3, "d * code[3] + m"),
        ("q6_k", 16, "d * signed(sub_scale[1]) * (code[16] - 32)"),
        (
            "iq1_s",
            9,
            "d * (2 * sub_scale[0] + 1) * (iq1s_grid[entry[1]][1] + (0.125 - 0.25 * shift[0]))",
        ),
        ("tq1_0", 33, "d * ((digits[1] * 3^2 >> 8) % 3 - 1)"),
        ("mxfp4", 0, "2^(e - 128) * kvalues_mxfp4[code[0]]"),
    ] {
        assert_eq!(scheme(name).notation(i), formula);
    }
}

/// `cargo xtask oracle` shows that these decoders are ggml's. This keeps them so without it.
#[test]
fn layouts_and_decoded_values_are_as_recorded() {
    let mut lines = String::new();
    for scheme in schemes() {
        let decoded = decode(scheme, &Noise::new().blocks(scheme, 1024));
        let digest = digest(decoded.iter().flat_map(|element| element.to_le_bytes()));
        let Scheme { name, ggml_id, block_len, block_bytes, .. } = scheme;
        lines += &format!("{name} {ggml_id} {block_len} {block_bytes} {digest:016x}\n");
    }
    for name in table_names() {
        let bytes = table(name).unwrap();
        lines += &format!("{name} {} {:016x}\n", bytes.len(), digest(bytes.iter().copied()));
    }
    assert!(lines.lines().eq(include_str!("digests.txt").lines()), "now:\n{lines}");
}

/// FNV-1a.
fn digest(bytes: impl Iterator<Item = u8>) -> u64 {
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}

#[test]
fn sums_are_exact_inside_each_window_and_not_beyond_it() {
    let mut noise = Noise::new();
    for scheme in schemes() {
        let Some(window) = scheme.window() else { continue };
        for gap in window.start() - 1..=window.end() + 1 {
            let rounds = (0..1000).any(|_| {
                let mut block = noise.bytes(scheme.block_bytes);
                for (scale, exponent) in scheme.values().iter().zip([15, 15 + gap]) {
                    // Just beyond the window, only a sum that carries into the next binade rounds.
                    let full = if noise.next().is_multiple_of(2) { 0x3ff } else { 0 };
                    scale.set(&mut block, noise.next() & 0x83ff | full | (exponent as u32) << 10);
                }
                (0..scheme.block_len)
                    .any(|i| scheme.formula(i).exact(&block) != scheme.element(&block, i).into())
            });
            assert_eq!(rounds, !window.contains(&gap), "{scheme} at a gap of {gap}");
        }
    }
}

#[test]
fn no_weight_is_above_the_maximum() {
    let mut noise = Noise::new();
    for scheme in schemes().iter().filter(|scheme| scheme.is_quantised()) {
        let mut blocks = noise.bytes(256 * scheme.block_bytes);
        for (scale, format) in scheme.scales() {
            let mut powers = (0..256).map(|top| top << (scale.width() - 8)).chain([0x3f80_0000]);
            let one = powers.find(|&raw| format.number(raw) == 1.0).unwrap();
            blocks.chunks_exact_mut(scheme.block_bytes).for_each(|block| scale.set(block, one));
        }
        let weights = decode(scheme, &blocks);
        let steps = [1.0, 2.0, 4.0, 8.0]
            .into_iter()
            .find(|steps| weights.iter().all(|weight| (weight * steps).fract() == 0.0));
        let largest = weights.iter().fold(0.0_f32, |largest, weight| largest.max(weight.abs()));
        assert!(largest * steps.unwrap() <= scheme.max_weight() as f32, "{scheme}");
    }
}

#[test]
fn derived_fields_hold_sums_of_codes() {
    #[track_caller]
    fn check(name: &str, values: &[(&str, u32)], derived: &[f64]) {
        let scheme = scheme(name);
        let mut block = block(scheme, values);
        scheme.derive(&mut block);
        let values = scheme.values().iter().filter(|value| value.role == Role::Derived);
        assert_eq!(
            values.map(|value| value.number(value.get(&block))).collect::<Vec<_>>(),
            derived
        );
    }
    check("q8_1", &[("d", 0x3800), ("code[0]", 0x80), ("code[31]", 3)], &[-62.5]);
    let mut sums = [0.0; 16];
    (sums[0], sums[1]) = (-256.0, 5.0);
    check("q8_k", &[("code[0]", 0x80), ("code[15]", 0x80), ("code[16]", 5), ("bsum[9]", 1)], &sums);
}

#[test]
fn scale_classes_change_at_these_bits() {
    use ScaleClass::{Normal, Subnormal, Undefined, Zero};
    #[track_caller]
    fn check(name: &str, firsts: &[(u32, ScaleClass)]) {
        let (_, format) = scheme(name).scales().next().unwrap();
        for (n, &(first, class)) in firsts.iter().enumerate() {
            assert_eq!(format.class(first), class, "{first:#x}");
            if n > 0 {
                assert_eq!(format.class(first - 1), firsts[n - 1].1, "below {first:#x}");
            }
        }
    }
    check(
        "q4_0",
        &[(0, Zero), (1, Subnormal), (0x400, Normal), (0x7c00, Undefined), (0x8000, Zero)],
    );
    check(
        "bf16",
        &[(0, Zero), (1, Subnormal), (0x80, Normal), (0x7f80, Undefined), (0x8000, Zero)],
    );
    check(
        "f32",
        &[(0, Zero), (1, Subnormal), (1 << 23, Normal), (0x7f80_0000, Undefined), (1 << 31, Zero)],
    );
    check(
        "q8_k",
        &[(0, Zero), (1, Subnormal), (1 << 23, Normal), (0x7b80_0000, Undefined), (1 << 31, Zero)],
    );
    check("mxfp4", &[(0, Subnormal), (2, Normal), (252, Undefined)]);
    check("nvfp4", &[(0, Zero), (1, Subnormal), (8, Normal), (0x7f, Undefined), (0xff, Undefined)]);
}
