//! The `codelet` crate as its users meet it: the tool from end to end, and the compiler's errors.

mod bad_input;
mod images;
mod kernels;
mod node;
mod run;
mod seeing;
mod tool;

#[test]
fn misuse_is_a_compile_error_at_the_users_line() {
    // After a change of wording, `TRYBUILD=overwrite` rewrites the expected messages.
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
