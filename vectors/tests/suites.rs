//! What each profile holds, and that its bytes never change.

use std::collections::HashSet;

use qconform_reference::{Role, ScaleClass, Scheme, fast, schemes};
use qconform_vectors::{
    Coverage, DEFAULT_SEED, Profile, Reach, Seen, Suite, SuiteKind, fixed, suites, varied,
};
use sha2::{Digest, Sha256};

fn quantised() -> impl Iterator<Item = &'static Scheme> {
    schemes().iter().copied().filter(|scheme| scheme.is_quantised())
}

fn whole(suite: &Suite) -> Vec<u8> {
    suite.blocks(0..suite.len())
}

fn blocks_of(scheme: &'static Scheme, profile: Profile, kind: SuiteKind) -> Vec<u8> {
    let suites = suites(scheme, profile, DEFAULT_SEED);
    suites.iter().filter(|suite| suite.kind() == kind).flat_map(whole).collect()
}

fn decode(scheme: &Scheme, blocks: &[u8]) -> Vec<f32> {
    let mut elements = vec![0.0; blocks.len() / scheme.block_bytes * scheme.block_len];
    fast::decode(scheme, blocks, &mut elements);
    elements
}

/// Whether element `i` needs no rounding, judged by adding its terms in f64.
fn is_exact(scheme: &Scheme, block: &[u8], i: usize) -> bool {
    let with = |changes: &[(usize, u32)]| {
        let mut block = block.to_vec();
        changes.iter().for_each(|&(place, raw)| scheme.values()[place].set(&mut block, raw));
        f64::from(scheme.element(&block, i))
    };
    let d = &scheme.values()[0];
    match (scheme.window(), d.width()) {
        (Some(_), _) => with(&[]) == with(&[(0, 0)]) + with(&[(1, 0)]),
        (None, 32) => with(&[]) == d.number(d.get(block)) * with(&[(0, 1f32.to_bits())]),
        _ => true,
    }
}

/// A change here breaks users' snapshots and replays: raise `GENERATOR_VERSION` with it.
#[test]
fn generated_bytes_are_pinned() {
    let digest = |suites: &[Suite]| {
        let mut digest = Sha256::new();
        for suite in suites {
            digest.update(suite.len().to_le_bytes());
            if suite.len() <= 1 << 17 {
                digest.update(whole(suite));
            } else {
                digest.update(suite.blocks(0..500));
                digest.update(suite.blocks(suite.len() - 500..suite.len()));
            }
        }
        u32::from_be_bytes(digest.finalize()[..4].try_into().unwrap())
    };
    let mut found = format!("generator {}\n", qconform_vectors::GENERATOR_VERSION);
    found += "scheme   quick    others   varied   fixed\n";
    for &scheme in schemes() {
        found += &format!(
            "{scheme:8} {:08x} {:08x} {:08x} {:08x}\n",
            digest(&suites(scheme, Profile::Quick, DEFAULT_SEED)),
            digest(&suites(scheme, Profile::Exhaustive, DEFAULT_SEED)),
            digest(&[varied(scheme, DEFAULT_SEED)]),
            digest(&[fixed(scheme)]),
        );
    }
    assert!(found.lines().eq(include_str!("digests.txt").lines()), "found:\n{found}");
}

#[test]
fn any_stretch_can_be_rebuilt_alone() {
    for scheme in ["q4_k", "q8_1", "iq1_m", "f32"].map(|name| Scheme::named(name).unwrap()) {
        let twins = [7, 7].map(|seed| suites(scheme, Profile::Exhaustive, seed));
        for (suite, twin) in twins[0].iter().zip(&twins[1]) {
            let len = suite.len().min(10_000) as usize;
            let all = suite.blocks(0..len as u64);
            for (first, count) in [(len - 1, 1), (len / 3, len / 2), (1, 1), (len, 0)] {
                let mut part = vec![0xee; count * scheme.block_bytes];
                twin.fill(first as u64, &mut part);
                assert!(part == all[first * scheme.block_bytes..][..part.len()], "{suite:?}");
            }
        }
    }
}

#[test]
fn another_seed_gives_other_blocks() {
    for scheme in quantised() {
        let [one, other] = [1, 2].map(|seed| suites(scheme, Profile::Quick, seed));
        for (one, other) in one.iter().zip(&other) {
            assert!(whole(one) != whole(other), "{one:?}");
        }
    }
}

#[test]
fn the_default_profile_covers_every_scheme_fully() {
    for (&scheme, seed) in schemes().iter().flat_map(|s| [(s, DEFAULT_SEED), (s, u64::MAX)]) {
        let mut reaches = vec![Reach::Elements, Reach::Bytes];
        reaches.extend(scheme.group_len().map(|_| Reach::Groups));
        let blocks: Vec<_> = suites(scheme, Profile::Default, seed).iter().map(whole).collect();
        for reach in reaches {
            let mut coverage = Coverage::new(scheme, reach);
            blocks.iter().for_each(|blocks| coverage.observe(blocks, Seen::All));
            for family in coverage.summary() {
                assert_eq!(family.seen, family.total, "{scheme} {reach:?} {}", family.family);
            }
        }
    }
}

#[test]
fn any_one_element_of_the_sweep_shows_its_scales() {
    for scheme in quantised().filter(|scheme| scheme.values()[0].index.is_none()) {
        let mut coverage = Coverage::new(scheme, Reach::Elements);
        let sweep = blocks_of(scheme, Profile::Default, SuiteKind::Scales);
        for (index, block) in sweep.chunks(scheme.block_bytes).enumerate() {
            coverage.observe(block, Seen::Element(index % scheme.block_len));
        }
        for family in &coverage.summary()[..1 + usize::from(scheme.window().is_some())] {
            assert_eq!(family.seen, family.total, "{scheme} {}", family.family);
        }
    }
}

#[test]
fn the_quick_profile_holds_every_entry_and_every_class_of_scale() {
    for scheme in quantised() {
        let blocks: Vec<_> = suites(scheme, Profile::Quick, 3).iter().flat_map(whole).collect();
        assert!(blocks.len() / scheme.block_bytes <= 2000, "{scheme}");
        let classes = |blocks: &[u8]| -> HashSet<(usize, ScaleClass, bool)> {
            let scales = scheme.values().iter().map_while(|v| Some((v, v.scale_format()?)));
            let each = scales.enumerate().flat_map(|(place, (scale, format))| {
                let raws = blocks.chunks(scheme.block_bytes).map(|block| scale.get(block));
                raws.map(move |raw| (place, format.class(raw), format.number(raw) < 0.0))
            });
            each.filter(|(_, class, _)| *class != ScaleClass::Undefined).collect()
        };
        let every_class = classes(&blocks_of(scheme, Profile::Default, SuiteKind::Scales));
        assert_eq!(classes(&blocks), every_class, "{scheme}");
        assert_eq!(classes(&whole(&fixed(scheme))), every_class, "{scheme}");

        let positions = blocks_of(scheme, Profile::Quick, SuiteKind::Positions);
        let payload =
            scheme.values().iter().filter(|v| !matches!(v.role, Role::Scale(_) | Role::Derived));
        let mut seen = HashSet::new();
        for value in payload.clone() {
            seen.extend(positions.chunks(scheme.block_bytes).map(|b| (value.family, value.get(b))));
        }
        for value in payload {
            assert!((0..1 << value.width()).all(|raw| seen.contains(&(value.family, raw))));
        }
    }
}

#[test]
fn each_suite_is_of_its_kind() {
    for scheme in quantised() {
        for suite in suites(scheme, Profile::Exhaustive, 5) {
            let blocks = suite.blocks(suite.len().saturating_sub(1500)..suite.len());
            let mut rounds = false;
            for (index, block) in blocks.chunks(scheme.block_bytes).enumerate() {
                let mut derived = block.to_vec();
                scheme.derive(&mut derived);
                assert_eq!(derived, block, "{suite:?}");
                assert_eq!(scheme.is_judged(block), suite.kind() != SuiteKind::Undefined);
                rounds |= !is_exact(scheme, block, index % scheme.block_len);
            }
            match suite.kind() {
                SuiteKind::Inexact => assert!(rounds, "{suite:?}"),
                SuiteKind::Undefined => {}
                // Single mantissa bits of an f32 scale reach below those that keep products exact.
                SuiteKind::Scales if scheme.values()[0].width() == 32 => {}
                _ => assert!(!rounds, "{suite:?}"),
            }
        }
    }
}

#[test]
fn varied_blocks_are_exact_and_fit_an_f16() {
    for &scheme in schemes() {
        let blocks = varied(scheme, 9).blocks(u64::MAX - 2000..u64::MAX);
        assert!(decode(scheme, &blocks).iter().all(|y| y.abs() <= 65_504.0), "{scheme}");
        for (index, block) in blocks.chunks(scheme.block_bytes).enumerate() {
            let scale = &scheme.values()[0];
            assert!(scale.number(scale.get(block)).abs() >= 1.0 / 512.0, "{scheme}");
            assert!(!scheme.is_quantised() || is_exact(scheme, block, index % scheme.block_len));
        }
    }
}

/// The sub-scales and code of each element, and the lane of the code that the element takes.
fn combinations(scheme: &Scheme, blocks: &[u8], scale: usize) -> HashSet<(u64, usize)> {
    let mut found = HashSet::new();
    for i in (0..scheme.block_len).filter(|&i| scheme.depends(i).contains(&scale)) {
        let crossed = |place: &&usize| {
            matches!(scheme.values()[**place].role, Role::SubScale | Role::Code | Role::Entry)
        };
        let places: Vec<_> = scheme.depends(i).iter().filter(crossed).copied().collect();
        let lane = (0..i).filter(|&j| places.iter().all(|p| scheme.depends(j).contains(p))).count();
        for block in blocks.chunks(scheme.block_bytes) {
            let raws = places.iter().map(|&place| u64::from(scheme.values()[place].get(block)));
            found.insert((raws.fold(0, |key, raw| key << 16 | raw), lane));
        }
    }
    found
}

#[test]
fn the_exhaustive_suite_crosses_each_scale_with_every_sub_scale_and_code() {
    for scheme in quantised() {
        let suite = suites(scheme, Profile::Exhaustive, 11).pop().unwrap();
        let values = scheme.values();
        let scales = values.iter().filter(|value| value.scale_format().is_some()).count();
        let format = values[0].scale_format().unwrap();
        let spare = if values[0].width() == 32 { 8 } else { 0 };
        let judged = |raw: &u32| format.class(raw << spare) != ScaleClass::Undefined;
        let raws = (0..1 << (values[0].width() - spare)).filter(judged).count() as u64;
        let per_scale = suite.len() / (scales as u64 * raws);
        assert_eq!(per_scale * scales as u64 * raws, suite.len(), "{scheme}");

        let crossed = scheme.depends(0).iter().map(|&place| &values[place]);
        let crossed = crossed.filter(|value| !matches!(value.role, Role::Scale(_) | Role::Sign));
        let lanes =
            (0..scheme.block_len).filter(|&i| scheme.depends(i) == scheme.depends(0)).count();
        let width: usize = crossed.map(|value| value.width()).sum();
        for (scale, value) in values[..scales].iter().enumerate() {
            let mut seen = HashSet::new();
            for step in [0, 1, raws / 2, raws - 1] {
                let first = (scale as u64 * raws + step) * per_scale;
                let cross = suite.blocks(first..first + per_scale);
                let under: HashSet<_> =
                    cross.chunks(scheme.block_bytes).map(|block| value.get(block)).collect();
                assert_eq!(under.len(), 1, "{scheme}");
                assert!(seen.insert(under.into_iter().next()), "{scheme}");
                let found = combinations(scheme, &cross, scale);
                let last_lane = found.iter().filter(|(_, lane)| *lane == lanes - 1).count();
                assert_eq!(last_lane, 1 << width, "{scheme}");
            }
        }
    }
}

#[test]
fn the_exhaustive_suite_holds_each_judged_scale_once() {
    let scheme = Scheme::named("q1_0").unwrap();
    let blocks = blocks_of(scheme, Profile::Exhaustive, SuiteKind::Exhaustive);
    let scales: HashSet<_> = blocks.chunks(18).map(|block| scheme.values()[0].get(block)).collect();
    assert_eq!((scales.len(), blocks.len() / 18), (63_488, 63_488));
    let len =
        |name| suites(Scheme::named(name).unwrap(), Profile::Exhaustive, 1).pop().unwrap().len();
    assert_eq!((len("i32"), len("f32")), (1 << 32, 255 << 24));
}
