  /* For remoteproc: version 1, no entries, and two reserved words. The device tree gives the memory. */
  .resource_table : ALIGN(8) { LONG(1) LONG(0) LONG(0) LONG(0) } > {code}
