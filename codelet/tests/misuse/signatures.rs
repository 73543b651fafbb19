#[codelet::kernel(inline)]
fn with_options() {}

#[codelet::kernel]
async fn asynchronous() {}

#[codelet::kernel]
fn generic<T>(_items: &[T]) {}

#[codelet::kernel]
fn borrows_a_value(_text: &str) {}

#[codelet::kernel]
fn both(_context: &mut codelet::Context, _frame: &mut codelet::Frame) {}

#[codelet::kernel]
fn shares_its_context(_context: &codelet::Context) {}

#[codelet::kernel]
fn borrows_a_tile(_items: &mut codelet::TileMut<u8>) {}

#[codelet::kernel]
fn returns_a_loan(items: &[u8]) -> &[u8] {
    items
}

struct Object;

impl Object {
    #[codelet::kernel]
    fn method(&self) {}
}

fn main() {}
