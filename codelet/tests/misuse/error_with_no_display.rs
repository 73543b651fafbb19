struct Odd;

#[codelet::kernel]
fn halve(number: u32) -> Result<u32, Odd> {
    if number % 2 == 0 { Ok(number / 2) } else { Err(Odd) }
}

fn main() {}
