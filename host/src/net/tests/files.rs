//! Machine files and key files, as people save them.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use super::*;
use crate::net::Machines;

const LAB: &str = r#"format = 1
key = "keys/lab.key"
on = "threads:2"
silence-timeout = "500ms"

[[node]]
name = "alpha"
address = "alpha.test"

[[node]]
name = "beta"
address = "[::1]:9"
on = "threads:1, qemu-riscv64:4"
image = "heat"
"#;

/// The ways in which editors save one text.
fn as_saved(text: &str) -> [Vec<u8>; 5] {
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let spaced = text.replace('\n', " \t\n\n");
    [text.into(), text.trim_end().into(), spaced.into(), marked.into(), utf16]
}

fn read(text: impl AsRef<[u8]>) -> Result<Machines, String> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("lab.toml");
    fs::write(&path, text).unwrap();
    let check = |on: &str| if on == "threads:2" { Ok(()) } else { Err("no such unit".into()) };
    match Machines::read(&path, check) {
        Ok(lab) => Ok(Machines { key: lab.key.strip_prefix(&directory).unwrap().into(), ..lab }),
        Err(error) => {
            assert!(error.is_bad_input());
            Err(error.to_string().strip_prefix(&format!("{}: ", path.display())).unwrap().into())
        }
    }
}

#[test]
fn a_machine_file_reads_the_same_however_it_was_saved() {
    let beta = entry("[::1]:9", Some("threads:1, qemu-riscv64:4"));
    let beta = NodeEntry { name: "beta".into(), image: Some("heat".into()), ..beta };
    let expected = Machines {
        key: "keys/lab.key".into(),
        on: Some("threads:2".into()),
        nodes: vec![entry("alpha.test:7440", None), beta],
        start_timeout: Duration::from_secs(30),
        silence_timeout: Duration::from_millis(500),
    };
    as_saved(LAB).into_iter().for_each(|text| assert_eq!(read(text).unwrap(), expected));
    let silence = read(LAB.replace("silence-timeout", "start-timeout")).unwrap().silence_timeout;
    assert_eq!(silence, Duration::from_secs(3));
}

#[test]
fn addresses_get_the_default_port() {
    let address =
        |text| read(LAB.replace("alpha.test", text)).map(|lab| lab.nodes[0].address.clone());
    for (text, expected) in [
        ("127.0.0.1", "127.0.0.1:7440"),
        (" localhost:80 ", "localhost:80"),
        ("::1", "[::1]:7440"),
        ("[::1]", "[::1]:7440"),
    ] {
        assert_eq!(address(text).unwrap(), expected);
    }
    for text in ["", "7440", ":7440", "a:0", "a:65536", "a:", "127.0.0.256", "tcp://a:1", "a b"] {
        assert!(
            address(text).unwrap_err().starts_with("line 8: `address`: expected HOST"),
            "{text}"
        );
    }
}

#[test]
fn an_error_in_a_machine_file_names_its_line_and_key() {
    for (good, bad, expected) in [
        ("format = 1", "", "it must open with `format = 1`"),
        ("format = 1", "format = 2\nnew = 1", "line 1: `format`: this version reads only format 1"),
        ("key = \"keys/lab.key\"", "", "line 1: missing field `key`"),
        ("\"keys/lab.key\"", "keys/lab.key", "line 2: `key`: string values must be quoted"),
        ("\"threads:2\"", "\"gpu:2\"", "line 3: `on`: no such unit"),
        ("\"500ms\"", "\"5\"", "line 4: `silence-timeout`: expected a time from \"10ms\""),
        ("\"500ms\"", "5", "line 4: `silence-timeout`: invalid type: integer `5`"),
        ("silence-", "silence_", "line 4: unknown field `silence_timeout`, expected one of"),
        ("address = \"alpha.test\"", "", "line 6: missing field `address`"),
        ("\"alpha\"", "\"a/0\"", "line 7: `name`: a name is 1 to 63 ASCII letters"),
        ("\"beta\"", "\"host\"", "line 11: `name`: \"host\" is what reports call the host"),
        ("\"beta\"", "\"alpha\"", "line 11: `name`: another node is named \"alpha\""),
        ("address = \"[", "adress = \"[", "line 12: unknown field `adress`"),
        (":4\"", ":0\"", "line 13: `on`: expected KIND:COUNT"),
        (":4\"", ":4=a.elf\"", "line 13: `on`: only a node's operator chooses its images"),
        (":4\"", ":4=a.elf\\q\"", "line 13: `on`: "),
        ("image", "on", "line 14: `on`: duplicate key"),
    ] {
        let error = read(LAB.replacen(good, bad, 1)).unwrap_err();
        assert!(error.starts_with(expected), "{bad}: {error}");
    }
    assert!(read(LAB.replace("key =", "key\u{a0}=")).unwrap_err().ends_with("a no-break space)"));
    let head = "format = 1\nkey = \"k\"\n";
    assert_eq!(read(head).unwrap_err(), "it has no `[[node]]`");
    let single = read(format!("{head}[node]\nname = \"a\"\naddress = \"a\"")).unwrap_err();
    assert!(single.starts_with("line 3: ") && single.contains("`[[node]]`"), "{single}");
    let nodes = (0..257).map(|index| format!("[[node]]\nname = \"{index}\"\naddress = \"a\"\n"));
    let many = read(head.to_owned() + &String::from_iter(nodes));
    assert_eq!(many.unwrap_err(), "line 771: the most is 256 nodes");
    let endless = Machines::read(Path::new("/dev/zero"), |_| Ok(())).unwrap_err();
    assert_eq!(endless.to_string(), "/dev/zero: it is longer than 262144 bytes");
}

#[test]
fn a_key_is_private_and_never_overwritten() {
    let directory = tempfile::tempdir().unwrap();
    let [path, link, nowhere] = ["key", "link", "nowhere"].map(|name| directory.path().join(name));
    let key = Key::create(&path).unwrap();
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(format!("{key:?}"), "Key { .. }");
    symlink(&nowhere, &link).unwrap();
    for taken in [&path, &link] {
        assert!(Key::create(taken).unwrap_err().to_string().ends_with("is never overwritten"));
    }
    assert_eq!(Key::read(&path).unwrap().secret.0, key.secret.0);
    assert_ne!(Key::create(&nowhere).unwrap().secret.0, key.secret.0);

    for mode in [0o640, 0o604, 0o620, 0o400] {
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        let advice = Key::read(&path).is_err_and(|error| error.to_string().contains("chmod 600"));
        assert_eq!(advice, mode != 0o400, "{mode:o}");
    }
}

#[test]
fn a_key_survives_editors_and_its_errors_do_not_quote_it() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("key");
    let (key, text) = (Key::create(&path).unwrap(), fs::read_to_string(&path).unwrap());
    let read = |text: &[u8]| {
        fs::write(&path, text).unwrap();
        Key::read(&path).map(|key| key.secret.0).map_err(|error| error.to_string())
    };
    as_saved(&text).iter().for_each(|text| assert_eq!(read(text), Ok(key.secret.0)));

    let digits = hex::encode(key.secret.0);
    let later = read(text.replace("format = 1", "format = 2").as_bytes());
    assert!(later.unwrap_err().ends_with("this version reads only format 1"));
    for damaged in [
        text.replace(&digits, &digits[..62]),
        text.replace('"', ""),
        format!("{digits}=1"),
        format!("format = \"{digits}\""),
        format!("format = 1\n{digits} = 1"),
        String::new(),
    ] {
        let error = read(damaged.as_bytes()).unwrap_err();
        assert!(error.ends_with("it is not as `codelet key new` wrote it"), "{error}");
    }
}
