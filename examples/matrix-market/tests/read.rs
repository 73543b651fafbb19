//! What the reader accepts, and what it says of the rest.

use std::{io, path::Path};

use matrix_market::{parse, read};

const MAX_ORDER: usize = 100;
const CLEAN: &str = "%%MatrixMarket matrix coordinate real symmetric\n\
                     2 2 3\n1 1 4\n2 1 -0.5\n2 2 250\n";
const CLEAN_VALUES: [f64; 4] = [4.0, -0.5, -0.5, 250.0];

/// A file whose banner ends with the first line of `rest`.
fn file(rest: &str) -> String {
    format!("%%MatrixMarket matrix {rest}")
}

#[track_caller]
fn values(file: impl AsRef<[u8]>) -> Vec<f64> {
    parse(file.as_ref(), MAX_ORDER).unwrap().values().to_vec()
}

#[track_caller]
fn assert_refused(file: &str, start: &str) {
    let message = parse(file.as_bytes(), MAX_ORDER).unwrap_err().to_string();
    assert!(message.starts_with(start), "{file:?} gave: {message}");
}

#[test]
fn every_layout_gives_its_matrix() {
    let symmetric = [1, 2, 3, 2, 4, 5, 3, 5, 6];
    let skew = [0, 1, 2, -1, 0, 3, -2, -3, 0];
    for (rest, expected) in [
        ("coordinate real general\n2 2 2\n1 2 7\n2 2 9\n", &[0, 0, 7, 9][..]),
        ("coordinate integer symmetric\n2 2 1\n2 1 -7\n", &[0, -7, -7, 0]),
        ("coordinate real skew-symmetric\n2 2 1\n1 2 7\n", &[0, -7, 7, 0]),
        ("coordinate real general\n1 1 0\n", &[0]),
        ("array real general\n2 2\n1\n2\n3\n4\n", &[1, 2, 3, 4]),
        ("array integer symmetric\n3 3\n1\n2\n3\n4\n5\n6\n", &symmetric),
        ("array double hermitian\n3 3\n1\n2\n3\n4\n5\n6\n", &symmetric),
        ("array real skew-symmetric\n3 3\n1\n2\n3\n", &skew),
    ] {
        let expected: Vec<f64> = expected.iter().copied().map(f64::from).collect();
        assert_eq!(values(file(rest)), expected, "{rest}");
    }
}

#[test]
fn repeated_entries_are_summed() {
    let rest = "coordinate real symmetric\n2 2 4\n1 1 1\n2 1 2\n1 1 4\n2 1 8\n";
    assert_eq!(values(file(rest)), [5.0, 10.0, 10.0, 0.0]);
}

#[test]
fn either_triangle_of_a_symmetric_file_is_mirrored() {
    let rest = "coordinate real symmetric\n3 3 3\n1 2 5\n3 1 7\n1 3 0\n";
    assert_eq!(values(file(rest)), [0.0, 5.0, 7.0, 5.0, 0.0, 0.0, 7.0, 0.0, 0.0]);
}

#[test]
fn spelling_and_spacing_change_nothing() {
    for variant in [
        CLEAN.to_owned(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace(' ', " \t "),
        CLEAN.replace('\n', " \n\n  % note\n\t"),
        CLEAN.replace("250", "250 % note"),
        CLEAN.replace("250", "+.25D+03"),
        CLEAN.replace("-0.5", "-5.d-1"),
        CLEAN.replace("%%", "\n%"),
        CLEAN.to_uppercase(),
        CLEAN.trim_end().to_owned(),
    ] {
        assert_eq!(values(&variant), CLEAN_VALUES, "{variant:?}");
    }
}

#[test]
fn encodings_change_nothing() {
    let marked = format!("\u{feff}{CLEAN}");
    let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1 = [CLEAN.as_bytes(), b"% caf\xe9\n"].concat();
    for variant in [marked.into_bytes(), utf16, latin1] {
        assert_eq!(values(variant), CLEAN_VALUES);
    }
}

#[test]
fn a_bad_banner_is_named() {
    assert_refused("", "line 1: the file is empty");
    assert_refused("2 2 1\n1 1 1\n", "line 1: not an uncompressed Matrix Market file");
    assert_refused(&CLEAN.replace('\n', "\r"), "line 1: lines end in a bare carriage return");
    for (word, replacement, start) in [
        (" matrix", " vector", "line 1: the file holds a \"vector\""),
        ("coordinate", "sparse", "line 1: unknown format \"sparse\""),
        ("real", "pattern", "line 1: a pattern matrix has no values"),
        ("real", "complex", "line 1: complex matrices are not supported"),
        ("real", "float", "line 1: unknown field \"float\""),
        ("symmetric", "lower", "line 1: unknown symmetry \"lower\""),
        ("symmetric", "", "line 1: expected \"%%MatrixMarket matrix FORMAT FIELD SYMMETRY\""),
    ] {
        assert_refused(&CLEAN.replace(word, replacement), start);
    }
}

#[test]
fn a_bad_size_is_named() {
    assert_refused(&file("array real general\n%\n"), "line 2: the file ends before the size line");
    for (size, start) in [
        ("2 2", "line 2: expected \"ROWS COLUMNS ENTRIES\", found \"2 2\""),
        ("2 3 3", "line 2: the matrix is 2 x 3, not square"),
        ("0 0 0", "line 2: the matrix has no rows"),
        ("-2 -2 3", "line 2: \"-2\" is not a valid number of rows"),
        ("101 101 3", "line 2: the matrix has 101 rows, past the limit of 100"),
        ("4000000000 4000000000 3", "line 2: the matrix has 4000000000 rows, past the limit"),
        ("2 2 4000000000", "line 5: the file is cut off: it ends after 3 of 4000000000 entries"),
        ("2 2 2", "line 5: too many entries: the header calls for 2"),
    ] {
        assert_refused(&CLEAN.replace("2 2 3", size), start);
    }
}

#[test]
fn a_bad_entry_is_named() {
    for (entry, start) in [
        ("2 2", "line 5: expected \"ROW COLUMN VALUE\", found \"2 2\""),
        ("2 2 1 0", "line 5: expected \"ROW COLUMN VALUE\""),
        ("0 1 1", "line 5: row index 0 is out of range: indices run from 1 to 2"),
        ("1 3 1", "line 5: column index 3 is out of range"),
        ("-1 1 1", "line 5: row index -1 is out of range"),
        ("1.5 1 1", "line 5: row index \"1.5\" is not an integer"),
        ("2 2 2,5", "line 5: \"2,5\" is not a number"),
        ("2 2 NaN", "line 5: \"NaN\" is not finite"),
        ("2 2 -inf", "line 5: \"-inf\" is not finite"),
        ("2 2 1D999", "line 5: \"1D999\" is not finite"),
        ("1 2 -0.5", "line 5: entries (2, 1) and (1, 2) are both given"),
    ] {
        assert_refused(&CLEAN.replace("2 2 250", entry), start);
    }
    for (rest, start) in [
        ("coordinate integer general\n1 1 1\n1 1 1.5", "line 3: \"1.5\" is not an integer"),
        ("coordinate real skew-symmetric\n1 1 1\n1 1 1", "line 3: entry (1, 1) is on the diagonal"),
        ("coordinate real general\n1 1 2\n1 1 1e308\n1 1 1e308", "line 4: the sum of the repeated"),
        ("array real general\n2 2\n1 2\n3 4", "line 3: expected \"VALUE\", found \"1 2\""),
        ("array real general\n2 2\n1\n2\n3", "line 5: the file is cut off: it ends after 3 of 4"),
        ("array real symmetric\n2 2\n1\n2\n2\n4", "line 6: too many entries"),
    ] {
        assert_refused(&file(rest), start);
    }
}

#[test]
fn an_endless_line_is_refused() {
    let message = parse(io::repeat(0xff), MAX_ORDER).unwrap_err().to_string();
    assert_eq!(message, "line 1: the line is longer than the limit of 1048576 bytes");
}

#[test]
fn errors_name_the_file() {
    let message = |path| read(Path::new(path), MAX_ORDER).unwrap_err().to_string();
    assert!(message("Cargo.toml").starts_with("Cargo.toml:1: not an uncompressed"));
    assert!(message("absent.mtx").starts_with("absent.mtx: "));
}
