/* QEMU's MPS2 AN386, of which this uses as much as a small microcontroller has. */
MEMORY
{
  FLASH : ORIGIN = 0x00000000, LENGTH = 512K
  RAM : ORIGIN = 0x20000000, LENGTH = 96K
}

/* What the image says of itself is for the tool to read, and need take no flash. */
SECTIONS
{
  .codelet 0 (INFO) : { KEEP(*(.codelet)) }
} INSERT AFTER .got;
