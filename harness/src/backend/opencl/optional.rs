//! Finds, in the log of a failed build, a part of OpenCL C that a device need not have.

/// Extensions and features, each with the starts of the names of its built-in functions. The first
/// match counts.
#[rustfmt::skip]
const BUILT_INS: &[(&str, &[&str])] = &[
    ("cl_khr_subgroup_shuffle_relative", &["sub_group_shuffle_up", "sub_group_shuffle_down"]),
    ("cl_khr_subgroup_shuffle", &["sub_group_shuffle"]),
    ("cl_khr_subgroup_ballot", &["sub_group_ballot", "sub_group_inverse_ballot",
        "sub_group_broadcast_first", "sub_group_non_uniform_broadcast", "get_sub_group_eq_mask",
        "get_sub_group_ge_mask", "get_sub_group_gt_mask", "get_sub_group_le_mask",
        "get_sub_group_lt_mask"]),
    ("cl_khr_subgroup_non_uniform_vote", &["sub_group_elect", "sub_group_non_uniform_a"]),
    ("cl_khr_subgroup_non_uniform_arithmetic", &["sub_group_non_uniform_"]),
    ("cl_khr_subgroup_rotate", &["sub_group_rotate", "sub_group_clustered_rotate"]),
    ("cl_khr_subgroup_clustered_reduce", &["sub_group_clustered_"]),
    ("cl_khr_subgroups", &["sub_group_reduce_", "sub_group_scan_", "sub_group_broadcast",
        "sub_group_barrier", "sub_group_all", "sub_group_any", "get_sub_group_", "get_max_sub_group_",
        "get_num_sub_groups", "get_enqueued_num_sub_groups"]),
    ("__opencl_c_work_group_collective_functions", &["work_group_reduce_", "work_group_scan_",
        "work_group_broadcast", "work_group_all", "work_group_any"]),
    ("cl_khr_integer_dot_product", &["dot_4x8packed_", "dot_acc_sat"]),
    ("cl_khr_extended_bit_ops", &["bitfield_extract_", "bitfield_insert", "bit_reverse"]),
    ("cl_intel_subgroups", &["intel_sub_group_"]),
    ("cl_amd_media_ops2", &["amd_bfe", "amd_bfm"]),
    ("cl_amd_media_ops", &["amd_bitalign", "amd_bytealign", "amd_pack", "amd_unpack"]),
    ("cl_arm_integer_dot_product_int8", &["arm_dot"]),
    ("Qualcomm's built-in functions", &["qcom_"]),
];

/// How compilers and linkers say that they do not know a name.
const UNKNOWN_NAME: [&str; 5] = [
    "undeclared identifier",
    "implicit declaration",
    "undeclared function",
    "Cannot find symbol",
    "Unresolved extern",
];

/// Features that OpenCL C 2.0 has and 3.0 makes optional, each with a compiler's words for a use.
const OF_VERSION_2: [(&str, &str); 2] = [
    ("__opencl_c_generic_address_space", "changes address space of pointer"),
    ("__opencl_c_program_scope_global_variables", "must reside in constant address space"),
];

/// The extension or feature that the build failed for, if `lacks` says that the device lacks it.
/// `cl_khr_fp16` is never named, since it has a stand-in.
pub(super) fn missing<'a>(
    log: &'a str,
    text: &str,
    options: &[String],
    lacks: impl Fn(&str) -> bool,
) -> Option<&'a str> {
    // A pragma for an unknown extension is only a warning. The errors come where it is used.
    let named = words(log).filter(|name| {
        let is_enabled = text.contains(name) && log.contains(&format!("extension '{name}'"));
        let is_required = log.contains(&format!("requires {name}"));
        (name.starts_with("cl_") || name.starts_with("__opencl_c_")) && (is_enabled || is_required)
    });

    let unknown = log.lines().filter(|line| UNKNOWN_NAME.iter().any(|words| line.contains(words)));
    let called = unknown.flat_map(words).filter_map(|word| {
        // A linker gives a mangled name, such as `_Z20sub_group_reduce_addf`.
        let name = word.trim_start_matches("_Z").trim_start_matches(|c: char| c.is_ascii_digit());
        let is_family = |start: &&str| name.starts_with(start);
        BUILT_INS
            .iter()
            .find(|(_, starts)| starts.iter().any(is_family))
            .map(|(feature, _)| *feature)
    });

    // Without `-cl-std` the language is 1.2, where these are errors on every device.
    let is_newer = |option: &String| option.contains("-cl-std=") && !option.contains("-cl-std=CL1");
    let asks_for_newer = options.iter().any(is_newer);
    let newer = OF_VERSION_2.into_iter().filter(|(_, words)| asks_for_newer && log.contains(words));
    let others = [
        (OF_VERSION_2[0].0, log.contains("'generic' type qualifier")),
        ("inline assembly", log.contains("identifier 'asm'") || log.contains("' in asm")),
        ("cl_ext_float_atomics", log.contains("atomic_fetch_") && text.contains("atomic_float")),
    ];
    let others = others.into_iter().filter(|(_, is_used)| *is_used).map(|(feature, _)| feature);

    let mut used = named.chain(called).chain(newer.map(|(feature, _)| feature)).chain(others);
    used.find(|&name| name != "cl_khr_fp16" && lacks(name))
}

pub(super) fn words(log: &str) -> impl Iterator<Item = &str> {
    log.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
}
