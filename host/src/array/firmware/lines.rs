//! From the address of a trap to its line of source.

use addr2line::Context;
use addr2line::gimli::{self, Dwarf, EndianSlice, LittleEndian};
use object::{File, Object, ObjectSection};

/// Rewrites `CAUSE at pc 0xPC < 0xCALLER`, in which the last is where the function may return to.
///
/// The line is the innermost that is not the standard library's, or else the innermost.
pub fn explain(elf: &[u8], message: &str) -> Option<String> {
    let (start, caller) = message.rsplit_once(" < 0x")?;
    let (_, pc) = start.rsplit_once(" at pc 0x")?;
    let [pc, caller] = [pc, caller].map(|digits| u64::from_str_radix(digits, 16).ok());
    // A return address is just past its call.
    let lines = lines_at(elf, [pc?, caller?.saturating_sub(1)]).unwrap_or_default();
    // With the `rust-src` component, the library's paths are the toolchain's own.
    let own = lines.iter().find(|line| !line.starts_with("/rust") && !line.contains("/rustlib/"));
    Some(own.or(lines.first()).map_or(start.into(), |line| format!("{start} in {line}")))
}

/// The line at each address, and then those into which it was inlined.
fn lines_at(elf: &[u8], addresses: [u64; 2]) -> Option<Vec<String>> {
    let file = File::parse(elf).ok()?;
    let section = |id: gimli::SectionId| {
        let bytes = file.section_by_name(id.name()).and_then(|section| section.data().ok());
        Ok::<_, ()>(EndianSlice::new(bytes.unwrap_or_default(), LittleEndian))
    };
    let context = Context::from_dwarf(Dwarf::load(section).ok()?).ok()?;
    let mut lines = Vec::new();
    // The linker moves the lines of code that it has dropped to 0.
    for address in addresses.into_iter().filter(|&address| address != 0) {
        let mut frames = context.find_frames(address).skip_all_loads().ok()?;
        while let Some(frame) = frames.next().ok()? {
            lines.extend(frame.location.and_then(|at| Some(format!("{}:{}", at.file?, at.line?))));
        }
    }
    Some(lines)
}
