#pragma OPENCL EXTENSION cl_khr_subgroups : enable

kernel void probe(global uint *reached) {
    if (get_sub_group_id() > 0) {
        return;
    }
    reached[get_sub_group_local_id()] = sub_group_reduce_add(1);
}
