#[codelet::kernel]
fn count(_totals: codelet::Sum<[(); 2]>) {}

fn main() {}
