//! Rewrites SPIR-V for a [`LoopWitness`](crate::backend::LoopWitness).

use rspirv::binary::Assemble;
use rspirv::dr::{Builder, Error, Operand};
use rspirv::spirv::{
    Decoration, FunctionControl, LoopControl, MemoryModel, Scope, StorageClass, Word,
};

use super::spirv::Module;

/// The module with a new entry point in place of `kernel`, which it calls before it counts its last
/// iterations in `binding`.
pub(super) fn add(module: Module, kernel: Word, binding: usize) -> Result<Vec<Word>, Error> {
    let minor_version = module.minor_version();
    let mut builder = Builder::new_from_module(module.parsed);
    if minor_version < 3 {
        builder.extension("SPV_KHR_storage_buffer_storage_class");
    }
    let buffer = declare_buffer(&mut builder, binding);
    let wrapper = define_wrapper(&mut builder, kernel, buffer)?;

    let mut module = builder.module();
    for entry in &mut module.entry_points {
        if entry.operands.get(1) == Some(&Operand::IdRef(kernel)) {
            entry.operands[1] = Operand::IdRef(wrapper);
            // From SPIR-V 1.4 on, an entry point lists every global variable that it uses.
            entry.operands.extend((minor_version >= 4).then_some(Operand::IdRef(buffer)));
        }
    }
    for mode in &mut module.execution_modes {
        if mode.operands.first() == Some(&Operand::IdRef(kernel)) {
            mode.operands[0] = Operand::IdRef(wrapper);
        }
    }
    Ok(module.assemble())
}

/// `layout(binding = BINDING) buffer Block { uint words[]; };`
fn declare_buffer(builder: &mut Builder, binding: usize) -> Word {
    let number = |value| [Operand::LiteralBit32(value)];
    let uint = builder.type_int(32, 0);
    // Types with ids of their own share no decorations with the kernel's.
    let (words, block) = (builder.id(), builder.id());
    builder.type_runtime_array_id(Some(words), uint);
    builder.decorate(words, Decoration::ArrayStride, number(4));
    builder.type_struct_id(Some(block), [words]);
    builder.decorate(block, Decoration::Block, []);
    builder.member_decorate(block, 0, Decoration::Offset, number(0));
    let pointer = builder.type_pointer(None, StorageClass::StorageBuffer, block);
    let buffer = builder.variable(pointer, None, StorageClass::StorageBuffer, None);
    builder.decorate(buffer, Decoration::DescriptorSet, number(0));
    builder.decorate(buffer, Decoration::Binding, number(binding as u32));
    buffer
}

/// `kernel(); uint done = 0; while (done < atomicLoad(words[0])) done++; atomicAdd(words[1], done);`
fn define_wrapper(builder: &mut Builder, kernel: Word, buffer: Word) -> Result<Word, Error> {
    let (void, boolean, uint) = (builder.type_void(), builder.type_bool(), builder.type_int(32, 0));
    let signature = builder.type_function(void, []);
    let word_pointer = builder.type_pointer(None, StorageClass::StorageBuffer, uint);
    // Under Vulkan's memory model, the scope of the whole device needs a further capability.
    let model = builder.module_ref().memory_model.as_ref();
    let is_vulkan = model.is_some_and(|model| model.operands.contains(&MemoryModel::Vulkan.into()));
    let scope = if is_vulkan { Scope::QueueFamily } else { Scope::Device };
    let [zero, one, scope] = [0, 1, scope as u32].map(|value| builder.constant_bit32(uint, value));
    let relaxed = zero;
    let [header, body, end, next] = [(); 4].map(|()| builder.id());

    let wrapper = builder.begin_function(void, None, FunctionControl::NONE, signature)?;
    let start = builder.begin_block(None)?;
    builder.function_call(void, None, kernel, [])?;
    let wanted = builder.access_chain(word_pointer, None, buffer, [zero, zero])?;
    let total = builder.access_chain(word_pointer, None, buffer, [zero, one])?;
    builder.branch(header)?;

    builder.begin_block(Some(header))?;
    let done = builder.phi(uint, None, [(zero, start), (next, body)])?;
    let wanted = builder.atomic_load(uint, None, wanted, scope, relaxed)?;
    let goes_on = builder.u_less_than(boolean, None, done, wanted)?;
    builder.loop_merge(end, body, LoopControl::NONE, [])?;
    builder.branch_conditional(goes_on, body, end, [])?;

    builder.begin_block(Some(body))?;
    builder.i_add(uint, Some(next), done, one)?;
    builder.branch(header)?;

    builder.begin_block(Some(end))?;
    builder.atomic_i_add(uint, None, total, scope, relaxed, done)?;
    builder.ret()?;
    builder.end_function()?;
    Ok(wrapper)
}
