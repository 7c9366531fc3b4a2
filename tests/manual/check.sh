# shellcheck shell=bash
fresh
block 'check examples/racy.comp'
block 'allow race:racy'
block wide.wgsl
block 'for n in'
same "$(xargs <"${printed:?}")" '6 6 6 6 6'

compile last <<END
#version 450
layout(local_size_x = 4) in;
layout(binding = 0) buffer Partial { uint partial[12]; };
layout(binding = 1) buffer Finished { uint finished; };
layout(binding = 2) buffer Total { uint total; };
shared bool is_last;
void main() {
    uint sum = gl_GlobalInvocationID.x;
    $(text is_last '/* may read all of partial */' 'for (int i = 0; i < 12; i++) atomicAdd(total, partial[i]);')
}
END
same "$(gpufs run --device check last.spv -g 3 -o partial=/dev/null -s finished=0 -p total)" $((4 * 66))

printing=$(text debugPrintfEXT)
compile printing <<END
#version 450
${printing%%$'\n'*}
void main() { vec3 position = vec3(1, 2.5, 3); ${printing#*$'\n'} }
END
same "$(gpufs run printing.spv 2>&1)" 'item 0 is at 1.00, 2.50, 3.00'

# PoCL stands in for Oclgrind.
OCLGRIND_ICD=$(</etc/OpenCL/vendors/pocl.icd) rehearse bench/check.py 'check.py gpu' 'check.py gpu saxpy'
said '^geometric mean'
