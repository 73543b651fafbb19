type Fallible<T> = Result<T, u8>;

#[codelet::kernel]
fn halve(number: u32) -> Fallible<u32> {
    if number % 2 == 0 { Ok(number / 2) } else { Err(1) }
}

codelet::image!(halve);

fn main() {}
