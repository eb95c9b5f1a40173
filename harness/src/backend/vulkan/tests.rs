//! Tests of reading and changing SPIR-V, which need `glslc` but no driver.

use std::collections::BTreeMap;

use rspirv::binary::Assemble;
use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{Capability, Op};

use super::reflect::{self, Reflection};
use super::spirv::Module;
use crate::backend::Number;
use crate::backend::tests::{assert_valid, glslc, spirv};
use crate::source::{FloatControl, FloatMode};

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

/// Reflects GLSL in which the workgroup is 12 by 5 and `N` is -7, and checks that the module comes
/// out of the parser as it went in.
fn specialised(globals: &str, body: &str, options: &[&str]) -> Reflection {
    let text = format!(
        "#version 450
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        #extension GL_EXT_shared_memory_block : require
        layout(local_size_x_id = 0, local_size_y = 5) in;
        layout(constant_id = 1) const int N = 1;
        layout(constant_id = 2) const bool YES = false;
        {globals}
        void main() {{ {body} }}"
    );
    let bytes = glslc(&text, options);
    let module = Module::parse(&bytes).unwrap();
    let words: Vec<u32> = bytemuck::pod_collect_to_vec(&bytes);
    assert!(module.parsed.assemble()[3..] == words[3..], "{globals}");
    let spec = [("0", 12), ("1", -7), ("2", 1)].map(|(id, value)| (id.into(), Number::Int(value)));
    reflect::kernel(&module, None, &spec.into()).unwrap()
}

#[test]
fn lengths_follow_specialisation_through_every_kind_of_operation() {
    for (length, expected) in [
        ("gl_WorkGroupSize.x * gl_WorkGroupSize.y", 60),
        ("(gl_WorkGroupSize.yx + uvec2(1, 2)).y", 14),
        ("20 + N / 2 + (N >> 1)", 13),
        ("2 + N % 4", 3),
        ("(-N << 2 | 1) ^ 2", 31),
        ("1 + (~N & 5)", 5),
        ("1 + (uint(N) >> 28) % 9", 7),
        ("N < 0 && YES ? 3 : 4", 3),
        ("uint(N) < 9 || !YES ? 3 : 4", 4),
        ("int(int64_t(N) + 9)", 2),
    ] {
        let array = format!("shared float all[{length}];");
        let reflection = specialised(&array, "all[0] = 1;", &["--target-env=vulkan1.2"]);
        assert_eq!(reflection.interface.workgroup_bytes.unwrap(), expected * 4, "{length}");
    }
}

#[test]
fn blocks_of_shared_memory_take_the_room_of_the_largest() {
    let blocks = "shared Large { float many[100]; }; shared Small { float few[4]; };";
    let reflection = specialised(blocks, "many[0] = few[1];", &["--target-env=vulkan1.2"]);
    assert_eq!(reflection.interface.workgroup_bytes.unwrap(), 400);
    assert_eq!(reflection.interface.padded_workgroup_bytes.unwrap(), (100 + 4) * 16);
}

#[test]
fn a_local_size_given_by_ids_is_read() {
    let reflection = specialised("", "", &["--target-env=vulkan1.3"]);
    assert_eq!(reflection.interface.local, Some([12, 5, 1]));
}

#[test]
fn debug_instructions_outside_functions_are_read() {
    let mut module = Module::parse(&spirv()).unwrap().parsed;
    let void = module.functions[0].def.as_ref().unwrap().result_type;
    let set = module.ext_inst_imports[0].result_id.unwrap();
    let header = module.header.as_mut().unwrap();
    let operands = vec![Operand::IdRef(set), Operand::LiteralExtInstInteger(0)];
    module.types_global_values.push(Instruction::new(
        Op::ExtInst,
        void,
        Some(header.bound),
        operands,
    ));
    header.bound += 1;
    let words = module.assemble();
    assert!(Module::parse(bytemuck::cast_slice(&words)).unwrap().parsed.assemble() == words);
}

#[test]
fn our_own_kernels_are_valid_and_need_no_f16_arithmetic() {
    for text in [
        include_str!("../../probe/probe.wgsl"),
        include_str!("../../probe/native.wgsl"),
        include_str!("../../subject/kernel/scrub/scrub.wgsl"),
    ] {
        let bytes = super::from_wgsl(text);
        assert_valid(&bytes);
        let needed = [Capability::Shader, Capability::StorageBuffer16BitAccess];
        assert!(Module::parse(&bytes).unwrap().capabilities().all(|it| needed.contains(&it)));
    }
}
