#[codelet::kernel]
fn count(_totals: codelet::Sum<[u8; 2]>) {}

fn main() {}
