//! A value counts only where a kernel that misread it would fail.

use qconform_reference::{Output, Scheme};
use qconform_vectors::{Coverage, Profile, Reach, Seen, suites};

const ONE: u16 = 0x3c00;

fn block(d: u16, codes: u8) -> Vec<u8> {
    [&d.to_le_bytes()[..], &[codes; 16]].concat()
}

fn q4_0(reach: Reach) -> Coverage {
    Coverage::new(Scheme::named("q4_0").unwrap(), reach)
}

fn counts(mut coverage: Coverage, blocks: &[u8], seen: Seen) -> Vec<(&'static str, u64, u64)> {
    coverage.observe(blocks, seen);
    coverage.summary().iter().map(|family| (family.family, family.seen, family.total)).collect()
}

#[test]
fn a_value_that_changes_no_judged_result_does_not_count() {
    for (blocks, seen, scales, codes) in [
        (block(ONE, 0x21), Seen::All, 1, 32),
        (block(ONE, 0x21).repeat(3), Seen::All, 1, 32),
        // Code 8 is zero, and hides the scale. A zero scale hides the codes.
        (block(ONE, 0x88), Seen::All, 0, 32),
        (block(0, 0x21), Seen::All, 1, 0),
        (block(0x7c00, 0x21), Seen::All, 0, 0),
        (block(ONE, 0x81), Seen::Element(0), 1, 1),
        (block(ONE, 0x81), Seen::Element(16), 0, 1),
    ] {
        let found = counts(q4_0(Reach::Elements), &blocks, seen);
        assert_eq!(found, [("d", scales, 63_488), ("code", codes, 32 * 16)], "{blocks:x?}");
    }
}

#[test]
fn a_zero_sub_scale_hides_its_codes() {
    let scheme = Scheme::named("q6_k").unwrap();
    let mut block = vec![0x11; scheme.block_bytes];
    block[scheme.field("scales").unwrap().offset] = 0;
    let found = counts(Coverage::new(scheme, Reach::Elements), &block, Seen::All);
    assert_eq!(found, [("d", 1, 63_488), ("sub_scale", 16, 16 * 256), ("code", 240, 256 * 64)]);
}

#[test]
fn what_counts_depends_on_the_operation() {
    let nan = counts(q4_0(Reach::Bytes), &block(0x7c01, 0x88), Seen::All);
    assert_eq!(nan, [("d", 1, 65_536), ("code", 32, 512)]);
    assert_eq!(counts(q4_0(Reach::Groups), &block(ONE, 0x88), Seen::All), [("d", 1, 63_488)]);
    let narrow = q4_0(Reach::Elements).with_output(Output::F16);
    let overflowing = counts(narrow, &block(0x7bff, 0x00), Seen::All);
    assert_eq!(overflowing, [("d", 0, 63_488), ("code", 0, 512)]);
}

#[test]
fn the_quick_profile_falls_short_and_merging_loses_nothing() {
    let scheme = Scheme::named("iq2_s").unwrap();
    let [mut together, mut merged] = [(); 2].map(|()| Coverage::new(scheme, Reach::Elements));
    for suite in suites(scheme, Profile::Quick, 1) {
        let blocks = suite.blocks(0..suite.len());
        let mut alone = Coverage::new(scheme, Reach::Elements);
        alone.observe(&blocks, Seen::All);
        merged.merge(&alone);
        together.observe(&blocks, Seen::All);
    }
    assert_eq!(merged.summary(), together.summary());
    let short = merged.summary().into_iter().filter(|family| family.seen < family.total);
    assert_eq!(short.map(|family| family.family).collect::<Vec<_>>(), ["d", "entry"]);
}
