//! Links the tests that run on a board.

fn main() {
    codelet_linker::link();
}
