ENTRY(_start)

SECTIONS
{
  .entry : { {vectors} KEEP(*(.text.entry)) } > {entry}

  /* At the bottom of RAM, so that a core can be denied everything beneath its own stack. */
  .stacks (NOLOAD) : ALIGN({page})
  {
    _stacks_start = .;
    . += {stacks};
    _stacks_end = .;
  } > mem_ram

  .text : { *(.text .text.*) } > {code}

  .rodata : ALIGN(16)
  {
{settings}
    *(.srodata .srodata.*) *(.rodata .rodata.*)
    . = ALIGN(16);
  } > {code}

{resources}
{strings}
{named}
  /* QEMU writes hundreds of times more slowly to a page that also holds code. */
  .data : ALIGN({page})
  {
    *(.sdata .sdata.*) *(.data .data.*)
    *(.memory.*) /* for memories that this board lacks */
    . = ALIGN(8);
  } > mem_ram {load}

  .bss (NOLOAD) : ALIGN(16)
  {
    *(.sbss .sbss.*) *(.bss .bss.*) *(COMMON)
    . = ALIGN({page});
    _bss_end = .;
  } > mem_ram AT > mem_ram

  /* The heaps and the local memories take the rest of RAM. */

  /* What an image says of itself is for the tool to read, and takes no flash and no RAM. */
  .codelet 0 (INFO) : { KEEP(*(.codelet)) }

  /DISCARD/ : { *(.eh_frame .eh_frame_hdr .ARM.exidx .ARM.exidx.* .ARM.extab.*) }
}
