ENTRY(_start)

SECTIONS
{
  .entry : { KEEP(*(.text.entry)) } > RAM

  /* Below all else, so that a hart can be denied everything beneath its own stack. */
  .stacks (NOLOAD) : ALIGN(4096)
  {
    _stacks_start = .;
    . += _cores * _stack_size;
  } > RAM

  .text : { *(.text .text.*) } > RAM
  .rodata : ALIGN(16) { *(.srodata .srodata.*) *(.rodata .rodata.*) } > RAM

  /* A log names a format string by the low 16 bits of its address, and keeps 0 for itself. defmt.x
     would put the strings at 0, out of the reach of code at 0x8000_0000. */
  .defmt.strings : ALIGN(0x10000) { . += 1; *(.defmt.*) } > RAM
  ASSERT(SIZEOF(.defmt.strings) < 0xfffe, "the firmware has too many log messages")

  /* QEMU writes hundreds of times more slowly to a page that also holds code. */
  .data : ALIGN(4096) { *(.sdata .sdata.*) *(.data .data.*) } > RAM

  .bss (NOLOAD) : ALIGN(4096)
  {
    _bss_start = .;
    *(.sbss .sbss.*) *(.bss .bss.*)
    . = ALIGN(4096);
    _bss_end = .;
  } > RAM

  /* The heaps take the rest, up to the window. */

  /DISCARD/ : { *(.eh_frame .eh_frame_hdr) }
}
