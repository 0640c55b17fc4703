/* Embeds the file that the build names as KERNEL_IMAGE. */
__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        ".global cuda_kernel_image\n"
        ".hidden cuda_kernel_image\n"
        "cuda_kernel_image:\n"
        ".incbin \"" KERNEL_IMAGE "\"\n"
        ".popsection\n");
