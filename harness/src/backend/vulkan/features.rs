//! Turns on every optional feature that a device has, and tells what a kernel needs beyond them.

use std::ffi::{CStr, c_void};

use ash::prelude::VkResult;
use ash::vk::{self, StructureType as Type, SubgroupFeatureFlags as Subgroup};
use rspirv::spirv::Capability;

use super::gpu::Physical;
use super::spirv::Module;
use super::subgroups::Subgroups;
use crate::backend::{Failure, size_range, yes_or_no};
use crate::source::{FloatControl, FloatMode};

/// An extension that compute kernels can use.
struct Extension {
    name: &'static CStr,
    /// The type of its structure of features.
    features: Type,
    /// The capabilities that its first features unlock, in order.
    unlocks: &'static [&'static [Capability]],
    /// Whether Vulkan 1.3 includes it.
    promoted: bool,
}

const fn extension(
    name: &'static CStr,
    features: Type,
    unlocks: &'static [&'static [Capability]],
) -> Extension {
    Extension { name, features, unlocks, promoted: false }
}

const SIZE_CONTROL: Type = Type::PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES;

#[rustfmt::skip]
const EXTENSIONS: &[Extension] = {
    use Capability::*;
    &[
        Extension { promoted: true, ..extension(c"VK_EXT_subgroup_size_control", SIZE_CONTROL, &[]) },
        Extension { promoted: true, ..extension(c"VK_KHR_maintenance4",
            Type::PHYSICAL_DEVICE_MAINTENANCE_4_FEATURES, &[]) },
        Extension { promoted: true, ..extension(c"VK_KHR_zero_initialize_workgroup_memory",
            Type::PHYSICAL_DEVICE_ZERO_INITIALIZE_WORKGROUP_MEMORY_FEATURES, &[]) },
        Extension { promoted: true, ..extension(c"VK_KHR_shader_integer_dot_product",
            Type::PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES,
            &[&[DotProduct, DotProductInputAll, DotProductInput4x8Bit, DotProductInput4x8BitPacked]]) },
        extension(c"VK_EXT_robustness2", Type::PHYSICAL_DEVICE_ROBUSTNESS_2_FEATURES_EXT, &[]),
        extension(c"VK_KHR_portability_subset",
            Type::PHYSICAL_DEVICE_PORTABILITY_SUBSET_FEATURES_KHR, &[]),
        extension(c"VK_EXT_shader_atomic_float", Type::PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT,
            &[&[], &[AtomicFloat32AddEXT], &[], &[AtomicFloat64AddEXT]]),
        extension(c"VK_KHR_workgroup_memory_explicit_layout",
            Type::PHYSICAL_DEVICE_WORKGROUP_MEMORY_EXPLICIT_LAYOUT_FEATURES_KHR,
            &[&[WorkgroupMemoryExplicitLayoutKHR], &[], &[WorkgroupMemoryExplicitLayout8BitAccessKHR],
              &[WorkgroupMemoryExplicitLayout16BitAccessKHR]]),
        extension(c"VK_KHR_shader_subgroup_uniform_control_flow",
            Type::PHYSICAL_DEVICE_SHADER_SUBGROUP_UNIFORM_CONTROL_FLOW_FEATURES_KHR, &[]),
        extension(c"VK_KHR_shader_maximal_reconvergence",
            Type::PHYSICAL_DEVICE_SHADER_MAXIMAL_RECONVERGENCE_FEATURES_KHR, &[]),
        extension(c"VK_KHR_shader_subgroup_rotate",
            Type::PHYSICAL_DEVICE_SHADER_SUBGROUP_ROTATE_FEATURES_KHR, &[&[GroupNonUniformRotateKHR]]),
        extension(c"VK_KHR_shader_expect_assume",
            Type::PHYSICAL_DEVICE_SHADER_EXPECT_ASSUME_FEATURES_KHR, &[&[ExpectAssumeKHR]]),
        extension(c"VK_KHR_shader_float_controls2",
            Type::PHYSICAL_DEVICE_SHADER_FLOAT_CONTROLS_2_FEATURES_KHR, &[&[FloatControls2]]),
        extension(c"VK_KHR_cooperative_matrix",
            Type::PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR, &[&[CooperativeMatrixKHR]]),
        // These are newer than ash, so their types are given by number.
        extension(c"VK_NV_cooperative_matrix2", Type::from_raw(1_000_593_000),
            &[&[], &[], &[CooperativeMatrixReductionsNV], &[CooperativeMatrixConversionsNV],
              &[CooperativeMatrixPerElementOperationsNV], &[CooperativeMatrixTensorAddressingNV],
              &[CooperativeMatrixBlockLoadsNV]]),
        extension(c"VK_KHR_shader_bfloat16", Type::from_raw(1_000_141_000),
            &[&[BFloat16TypeKHR], &[BFloat16DotProductKHR], &[BFloat16CooperativeMatrixKHR]]),
        extension(c"VK_EXT_shader_float8", Type::from_raw(1_000_567_000),
            &[&[Float8EXT], &[Float8CooperativeMatrixEXT]]),
    ]
};

/// Further extensions, with their capabilities. They are not turned on, but a driver that does not
/// even list one may crash on a kernel that uses it.
#[rustfmt::skip]
const RARE_EXTENSIONS: &[(&CStr, &[Capability])] = {
    use Capability::*;
    &[
        (c"VK_EXT_shader_atomic_float2", &[AtomicFloat16AddEXT, AtomicFloat16MinMaxEXT,
            AtomicFloat32MinMaxEXT, AtomicFloat64MinMaxEXT]),
        (c"VK_EXT_shader_replicated_composites", &[ReplicatedCompositesEXT]),
        (c"VK_EXT_shader_subgroup_ballot", &[SubgroupBallotKHR]),
        (c"VK_EXT_shader_subgroup_vote", &[SubgroupVoteKHR]),
        (c"VK_KHR_shader_clock", &[ShaderClockKHR]),
        (c"VK_KHR_shader_quad_control", &[QuadControlKHR]),
        (c"VK_NV_cooperative_matrix", &[CooperativeMatrixNV]),
        (c"VK_NV_cooperative_matrix2", &[TensorAddressingNV]),
        (c"VK_NV_cooperative_vector", &[CooperativeVectorNV]),
        (c"VK_NV_shader_atomic_float16_vector", &[AtomicFloat16VectorNV]),
        (c"VK_NV_shader_sm_builtins", &[ShaderSMBuiltinsNV]),
    ]
};

/// Any extension's structure of features: each is a header and fewer flags than this.
#[repr(C)]
struct Flags {
    kind: Type,
    next: *mut c_void,
    flags: [vk::Bool32; 32],
}

// SAFETY: it starts as every Vulkan structure does, and `kind` names one that extends this chain.
unsafe impl vk::ExtendsPhysicalDeviceFeatures2 for Flags {}

/// What a device is opened with.
pub(super) struct Request {
    core: vk::PhysicalDeviceFeatures,
    v11: vk::PhysicalDeviceVulkan11Features<'static>,
    v12: vk::PhysicalDeviceVulkan12Features<'static>,
    extensions: Vec<(&'static Extension, Flags)>,
    /// The capabilities of the rare extensions that the device does not list.
    unlisted: Vec<(Capability, String)>,
}

impl Request {
    /// All that the device has, robust buffer access included.
    pub fn everything(physical: &Physical) -> VkResult<Self> {
        let (instance, version) = (&physical.instance.raw, physical.version());
        // SAFETY: the handle comes from this instance.
        let listed = unsafe { instance.enumerate_device_extension_properties(physical.raw) }?;
        let is_listed = |name| listed.iter().any(|it| it.extension_name_as_c_str() == Ok(name));
        let present = |extension: &&Extension| {
            (extension.promoted && version >= vk::API_VERSION_1_3) || is_listed(extension.name)
        };
        let unlisted = RARE_EXTENSIONS.iter().filter(|(name, _)| !is_listed(name));
        let unlisted = unlisted.flat_map(|(name, capabilities)| {
            capabilities.iter().map(|&capability| (capability, name.to_string_lossy().into()))
        });
        let blank = |kind| Flags { kind, next: std::ptr::null_mut(), flags: [0; 32] };
        let mut request = Self {
            core: Default::default(),
            v11: Default::default(),
            v12: Default::default(),
            extensions: EXTENSIONS
                .iter()
                .filter(present)
                .map(|it| (it, blank(it.features)))
                .collect(),
            unlisted: unlisted.collect(),
        };
        let mut chain = request.chain(version);
        // SAFETY: the chain holds only structures that the device knows.
        unsafe { instance.get_physical_device_features2(physical.raw, &mut chain) };
        request.core = chain.features;
        // These serve no kernel, and change how a driver allocates.
        request.v11.protected_memory = vk::FALSE;
        request.v12.buffer_device_address_capture_replay = vk::FALSE;
        request.v12.buffer_device_address_multi_device = vk::FALSE;
        Ok(request)
    }

    fn chain(&mut self, version: u32) -> vk::PhysicalDeviceFeatures2<'_> {
        let mut chain = vk::PhysicalDeviceFeatures2::default().features(self.core);
        // Links left from an earlier chain would make this one a loop.
        (self.v11.p_next, self.v12.p_next) = Default::default();
        if version >= vk::API_VERSION_1_2 {
            chain = chain.push_next(&mut self.v11).push_next(&mut self.v12);
        }
        for (_, flags) in &mut self.extensions {
            flags.next = std::ptr::null_mut();
            chain = chain.push_next(flags);
        }
        chain
    }

    pub fn open(
        mut self,
        physical: &Physical,
        queues: &[vk::DeviceQueueCreateInfo<'_>],
    ) -> VkResult<(ash::Device, Features)> {
        let (features, version) = (self.features(physical), physical.version());
        let names: Vec<_> = (self.extensions.iter().map(|(extension, _)| extension))
            .filter(|extension| !extension.promoted || version < vk::API_VERSION_1_3)
            .map(|extension| extension.name.as_ptr())
            .collect();
        let mut chain = self.chain(version);
        let info = vk::DeviceCreateInfo::default()
            .queue_create_infos(queues)
            .enabled_extension_names(&names)
            .push_next(&mut chain);
        // SAFETY: it asks only for what the device has reported.
        Ok((unsafe { physical.instance.raw.create_device(physical.raw, &info, None) }?, features))
    }

    fn features(&self, physical: &Physical) -> Features {
        use Capability::*;

        let Self { core, v11, v12, extensions, unlisted } = self;
        let mut subgroup = vk::PhysicalDeviceSubgroupProperties::default();
        physical.query(&mut subgroup);
        let mut floats = vk::PhysicalDeviceFloatControlsProperties::default();
        if physical.version() >= vk::API_VERSION_1_2 {
            physical.query(&mut floats);
        }
        let flags =
            |kind| extensions.iter().find(|(_, it)| it.kind == kind).map(|(_, it)| it.flags);
        let mut sizes = vk::PhysicalDeviceSubgroupSizeControlProperties::default();
        if flags(SIZE_CONTROL).is_some_and(|flags| flags[0] != 0) {
            physical.query(&mut sizes);
        }

        let operation = |flag| subgroup.supported_operations.contains(flag).into();
        #[rustfmt::skip]
        let optional = [
            (Float64, "shaderFloat64", core.shader_float64),
            (Int64, "shaderInt64", core.shader_int64),
            (Int16, "shaderInt16", core.shader_int16),
            (Int8, "shaderInt8", v12.shader_int8),
            (Float16, "shaderFloat16", v12.shader_float16),
            (Int64Atomics, "shaderBufferInt64Atomics", v12.shader_buffer_int64_atomics),
            (StorageBuffer16BitAccess, "storageBuffer16BitAccess", v11.storage_buffer16_bit_access),
            (UniformAndStorageBuffer16BitAccess, "uniformAndStorageBuffer16BitAccess",
                v11.uniform_and_storage_buffer16_bit_access),
            (StoragePushConstant16, "storagePushConstant16", v11.storage_push_constant16),
            (StorageBuffer8BitAccess, "storageBuffer8BitAccess", v12.storage_buffer8_bit_access),
            (UniformAndStorageBuffer8BitAccess, "uniformAndStorageBuffer8BitAccess",
                v12.uniform_and_storage_buffer8_bit_access),
            (StoragePushConstant8, "storagePushConstant8", v12.storage_push_constant8),
            (VariablePointers, "variablePointers", v11.variable_pointers),
            (VariablePointersStorageBuffer, "variablePointersStorageBuffer",
                v11.variable_pointers_storage_buffer),
            (VulkanMemoryModel, "vulkanMemoryModel", v12.vulkan_memory_model),
            (VulkanMemoryModelDeviceScope, "vulkanMemoryModelDeviceScope",
                v12.vulkan_memory_model_device_scope),
            (PhysicalStorageBufferAddresses, "bufferDeviceAddress", v12.buffer_device_address),
            (GroupNonUniformVote, "subgroup votes", operation(Subgroup::VOTE)),
            (GroupNonUniformArithmetic, "subgroup arithmetic", operation(Subgroup::ARITHMETIC)),
            (GroupNonUniformBallot, "subgroup ballots", operation(Subgroup::BALLOT)),
            (GroupNonUniformShuffle, "subgroup shuffles", operation(Subgroup::SHUFFLE)),
            (GroupNonUniformShuffleRelative, "relative subgroup shuffles",
                operation(Subgroup::SHUFFLE_RELATIVE)),
            (GroupNonUniformClustered, "clustered subgroup operations", operation(Subgroup::CLUSTERED)),
            (GroupNonUniformQuad, "quad subgroup operations", operation(Subgroup::QUAD)),
        ];
        let mut lacking: Vec<_> = (optional.into_iter().filter(|(_, _, has)| *has == 0))
            .map(|(capability, name, _)| (capability, name.to_owned()))
            .chain(unlisted.iter().cloned())
            .collect();
        for extension in EXTENSIONS {
            let has = flags(extension.features).unwrap_or_default();
            for (locked, _) in extension.unlocks.iter().zip(has).filter(|(_, has)| *has == 0) {
                lacking
                    .extend(locked.iter().map(|&it| (it, extension.name.to_string_lossy().into())));
            }
        }
        let controlled =
            sizes.required_subgroup_size_stages.contains(vk::ShaderStageFlags::COMPUTE);
        let usual = subgroup.subgroup_size;
        let subgroups = Subgroups {
            usual,
            sizes: match controlled {
                true => (sizes.min_subgroup_size, sizes.max_subgroup_size),
                false => (usual, usual),
            },
            per_workgroup: sizes.max_compute_workgroup_subgroups,
            // This is `computeFullSubgroups`.
            can_fill: flags(SIZE_CONTROL).is_some_and(|flags| flags[1] != 0),
        };
        let has = |kind| flags(kind).is_some_and(|flags| flags[0] != 0);
        let has_dot_products = has(Type::PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES);
        let has_matrices = has(Type::PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR);
        Features {
            lacking,
            float_controls: float_controls(&floats),
            subgroups,
            has_dot_products,
            has_matrices,
        }
    }
}

fn float_controls(has: &vk::PhysicalDeviceFloatControlsProperties<'_>) -> Vec<FloatControl> {
    #[rustfmt::skip]
    let modes = [
        (FloatMode::DenormPreserve, [has.shader_denorm_preserve_float16,
            has.shader_denorm_preserve_float32, has.shader_denorm_preserve_float64]),
        (FloatMode::DenormFlushToZero, [has.shader_denorm_flush_to_zero_float16,
            has.shader_denorm_flush_to_zero_float32, has.shader_denorm_flush_to_zero_float64]),
        (FloatMode::SignedZeroInfNanPreserve, [has.shader_signed_zero_inf_nan_preserve_float16,
            has.shader_signed_zero_inf_nan_preserve_float32,
            has.shader_signed_zero_inf_nan_preserve_float64]),
        (FloatMode::RoundingModeRte, [has.shader_rounding_mode_rte_float16,
            has.shader_rounding_mode_rte_float32, has.shader_rounding_mode_rte_float64]),
        (FloatMode::RoundingModeRtz, [has.shader_rounding_mode_rtz_float16,
            has.shader_rounding_mode_rtz_float32, has.shader_rounding_mode_rtz_float64]),
    ];
    let offered = |(mode, flags): (FloatMode, [vk::Bool32; 3])| {
        let widths = [16, 32, 64].into_iter().zip(flags).filter(|(_, flag)| *flag != 0);
        widths.map(move |(width, _)| FloatControl { mode, width })
    };
    modes.into_iter().flat_map(offered).collect()
}

/// What an open device can do.
pub(super) struct Features {
    /// The capabilities that it lacks, each with the name of its feature or extension.
    lacking: Vec<(Capability, String)>,
    float_controls: Vec<FloatControl>,
    pub subgroups: Subgroups,
    has_dot_products: bool,
    has_matrices: bool,
}

impl Features {
    pub fn abilities(&self) -> Vec<(&'static str, String)> {
        vec![
            ("subgroup sizes", size_range(self.subgroups.sizes.0, self.subgroups.sizes.1)),
            ("integer dot products", yes_or_no(self.has_dot_products)),
            ("cooperative matrices", yes_or_no(self.has_matrices)),
        ]
    }
    pub fn offers(&self, control: FloatControl) -> bool {
        self.float_controls.contains(&control)
    }

    /// Fails if the module needs what the device lacks. Drivers do not check.
    pub fn check(&self, module: &Module, version: u32) -> Result<(), Failure> {
        let newest = match vk::api_version_minor(version) {
            1 => 3,
            2 => 5,
            _ => 6,
        };
        let minor = module.minor_version();
        let mut needs = Vec::from_iter((minor > newest).then(|| format!("SPIR-V 1.{minor}")));
        for needed in module.capabilities() {
            let lacking = self.lacking.iter().find(|(capability, _)| *capability == needed);
            needs.extend(lacking.map(|(_, name)| format!("{name} (capability {needed:?})")));
        }
        for control in module.float_controls().filter(|&control| !self.offers(control)) {
            needs.push(format!("{:?} for f{}", control.mode, control.width));
        }
        if needs.is_empty() {
            return Ok(());
        }
        Err(Failure::Unsupported(format!("needs {}, which the device lacks", needs.join(" and "))))
    }
}
