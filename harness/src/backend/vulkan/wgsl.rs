//! Turns the harness's own WGSL into SPIR-V.

use naga::back::spv::{self, ZeroInitializeWorkgroupMemoryMode};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use rspirv::binary::Assemble;
use rspirv::dr::Operand;
use rspirv::spirv::{Capability, StorageClass};

use super::spirv::Module;

/// Panics on an error, since the text is no user's.
pub(in crate::backend) fn from_wgsl(text: &str) -> Vec<u8> {
    let module = naga::front::wgsl::parse_str(text).expect("our own kernels parse");
    let mut validator = Validator::new(ValidationFlags::all(), Capabilities::all());
    let info = validator.validate(&module).expect("our own kernels are valid");
    // The kernel is to do what it says and no more, as one in GLSL would.
    let options = spv::Options {
        lang_version: (1, 3),
        zero_initialize_workgroup_memory: ZeroInitializeWorkgroupMemoryMode::None,
        force_loop_bounding: false,
        use_storage_input_output_16: false,
        ..spv::Options::default()
    };
    let words =
        spv::write_vec(&module, &info, &options, None).expect("naga writes our own kernels");

    // Our kernels only convert f16 and keep it in storage buffers, which more devices can do than
    // compute in it. naga asks for everything as soon as it sees the type.
    let mut module = Module::parse(bytemuck::cast_slice(&words)).expect("naga's SPIR-V is read");
    let unused =
        [Capability::Float16, Capability::UniformAndStorageBuffer16BitAccess].map(Into::into);
    module.parsed.capabilities.retain(|declared| !unused.contains(&declared.operands[0]));
    // Workgroup memory may have no explicit layout, but naga gives its arrays a stride.
    let shared = module.parsed.types_global_values.iter().filter_map(|declared| {
        match &declared.operands[..] {
            [Operand::StorageClass(StorageClass::Workgroup), pointee] => Some(pointee),
            _ => None,
        }
    });
    module
        .parsed
        .annotations
        .retain(|decoration| shared.clone().all(|id| *id != decoration.operands[0]));
    bytemuck::pod_collect_to_vec(&module.parsed.assemble())
}
