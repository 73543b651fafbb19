//! The format strings of a firmware's logs.

use std::error::Error;

use defmt_decoder::Table;
use object::elf::{FileHeader64, SHT_SYMTAB, Sym64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, pod};

/// Reads the strings, if there are any.
///
/// A log gives the low 16 bits of a string's address, and the decoder looks for the whole. So it
/// is shown a copy of a 64-bit file in which the strings' section starts at 0, as a 32-bit one's does.
pub fn read(elf: &[u8]) -> Result<Option<Table>, Box<dyn Error>> {
    let Ok(header) = FileHeader64::<LE>::parse(elf) else { return Ok(Table::parse(elf)?) };
    let sections = header.sections(LE, elf)?;
    let mut copy = elf.to_vec();
    let symbols = sections.iter().find(|section| section.sh_type(LE) == SHT_SYMTAB);
    if let Some(((index, strings), symbols)) =
        sections.section_by_name(LE, b".defmt.strings").zip(symbols)
    {
        let place = |part: &[u8]| part.as_ptr().addr() - elf.as_ptr().addr();
        let (mut header, start) = (*strings, strings.sh_addr(LE));
        header.sh_addr.set(LE, 0);
        let mut moved = symbols.data_as_array::<Sym64<LE>, _>(LE, elf)?.to_vec();
        for symbol in moved.iter_mut().filter(|it| usize::from(it.st_shndx.get(LE).0) == index.0) {
            symbol.st_value.set(LE, symbol.st_value.get(LE).wrapping_sub(start));
        }
        for (old, new) in [
            (pod::bytes_of(strings), pod::bytes_of(&header)),
            (symbols.data(LE, elf)?, pod::bytes_of_slice(&moved)),
        ] {
            copy[place(old)..][..new.len()].copy_from_slice(new);
        }
    }
    Ok(Table::parse(&copy)?)
}
