//! Tells an error in WGSL from valid WGSL that naga does not implement.

/// Words in naga's errors, and what a kernel that gets them needs. Those that name no extension
/// are where naga admits the gap itself.
#[rustfmt::skip]
const GAPS: &[(&str, &str)] = &[
    ("`subgroups` enable-extension", "`enable subgroups` (naga has most subgroup functions without it)"),
    ("enable-extension is not yet supported", "an `enable` extension"),
    ("unknown enable-extension", "an `enable` extension"),
    ("language extension is not yet supported", "a language extension"),
    ("unknown language extension", "a language extension"),
    ("can't be passed into functions", "unrestricted_pointer_parameters"),
    ("Alignment requirements for address space Uniform", "uniform_buffer_standard_layout"),
    ("unknown builtin: `global_invocation_index`", "linear_indexing"),
    ("unknown builtin: `workgroup_index`", "linear_indexing"),
    ("WGSL does not support assignments to swizzles", "swizzle_assignment"),
    ("identifier: `subgroupElect`", "subgroupElect"),
    ("Workgroup size is multi dimensional", "subgroup ids in a workgroup of several dimensions"),
    ("Not implemented as constant expression", "a function in a constant expression"),
    ("not yet implemented", "a part of WGSL"),
    ("arguments yet", "a built-in function for this type"),
    ("internal WGSL front end error", "a part of WGSL"),
];

/// What a kernel needs of naga, if that is why it got this error.
pub(super) fn need(error: &str) -> Option<&'static str> {
    GAPS.iter().find(|(words, _)| error.contains(words)).map(|(_, need)| *need)
}
