#version 450
// The two conversions of probe.comp, through the f16 type.
#extension GL_EXT_shader_16bit_storage : require
layout(local_size_x = 1) in;
layout(binding = 0) readonly buffer Input { uint task; float one_half; float wide[]; };
layout(binding = 1) writeonly buffer Output { float dst[]; };
layout(binding = 2) buffer Narrow { float16_t narrow[]; };

void main() {
    uint id = gl_GlobalInvocationID.x;
    if (task == 0) {
        dst[id] = float(narrow[2 * id]);
    } else {
        narrow[2 * id] = float16_t(wide[id]);
    }
}
