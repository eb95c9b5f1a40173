//! Tests of reading and changing SPIR-V, which need `glslc` but no driver.

use std::collections::BTreeMap;

use super::reflect;
use super::spirv::Module;
use crate::backend::tests::spirv;
use crate::job::{FloatControl, FloatMode};

#[test]
fn a_float_control_is_added_once_and_never_against_the_kernel() {
    let mut module = Module::parse(&spirv()).unwrap();
    let function = reflect::kernel(&module, None, &BTreeMap::new()).unwrap().function;
    let [keep, flush, flush_wide] = [
        (FloatMode::DenormPreserve, 16),
        (FloatMode::DenormFlushToZero, 16),
        (FloatMode::DenormFlushToZero, 32),
    ]
    .map(|(mode, width)| FloatControl { mode, width });
    for control in [keep, keep, flush, flush_wide] {
        module.add_float_control(function, control);
    }
    let changed = Module::parse(bytemuck::cast_slice(&module.words())).unwrap();
    assert_eq!(changed.float_controls().collect::<Vec<_>>(), [keep, flush_wide]);
    assert_eq!(changed.capabilities().count(), 3);
}

#[test]
fn no_damaged_word_makes_reflection_panic() {
    let whole: Vec<u32> = bytemuck::pod_collect_to_vec(&spirv());
    let mut refused = 0;
    for (at, word) in whole.iter().enumerate() {
        for damage in [0, 1, 7, word ^ 1, word.wrapping_add(1 << 16), u32::MAX] {
            let mut words = whole.clone();
            words[at] = damage;
            let module = Module::parse(bytemuck::cast_slice(&words));
            let reflected =
                module.is_ok_and(|it| reflect::kernel(&it, None, &BTreeMap::new()).is_ok());
            refused += usize::from(!reflected);
        }
    }
    assert!(refused > whole.len() * 2, "only {refused} were refused");
}
