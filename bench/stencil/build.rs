fn main() {
    codelet_linker::link();
}
