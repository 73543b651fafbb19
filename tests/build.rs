fn main() {
    codelet_linker::link();
    println!("cargo::rerun-if-changed=c");
    let mut build = cc::Build::new();
    // One compiler serves every board.
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "none") {
        build.compiler("clang").archiver("ar");
    }
    build.flags(codelet_linker::c_flags()).file("c/weigh.c").compile("weigh");
}
