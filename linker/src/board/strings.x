  /* A log names a format string by the low 16 bits of its address, and keeps 0 for itself. defmt.x
     would put the strings at 0, out of the reach of 64-bit code at 0x8000_0000. */
  .defmt.strings : ALIGN(0x10000) { . += 1; *(.defmt.*) } > {code}
  ASSERT(SIZEOF(.defmt.strings) < 0xfffe, "the firmware has too many log messages")
