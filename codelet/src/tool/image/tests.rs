//! The description and the encodings, held against serde's own.

use std::collections::BTreeMap;

use codelet::__private::Item;
use codelet::__private::signature::Record;
use serde::Serialize;

use super::{Description, Form, Type};

#[codelet::value]
enum Shape {
    Point,
    Circle(f32),
    Line(i8, i16),
    Path { name: String, corners: Vec<(i32, usize)>, colour: Option<[u8; 3]> },
}

#[codelet::value]
struct Metres(f64);

#[codelet::value]
struct Scene {
    shapes: BTreeMap<u16, Shape>,
    outcome: Result<Metres, char>,
    is_lit: bool,
}

type Real = f32;

/// Draws
/// it.
///
/// Not this.
#[codelet::kernel]
fn draw(_scene: Scene, _wide: u128, _small: i8, _real: f32, _text: String, _to: &mut [[Real; 2]]) {}

fn described() -> Description {
    const RECORD: Record = Record::Image(None, &[draw::SIGNATURES]);
    Description::read(&RECORD.encode::<{ RECORD.size() }>()).unwrap()
}

fn with_type<R>(parameter: usize, check: impl FnOnce(&Type) -> R) -> R {
    let Form::Value(ty) = &described().functions[0].parameters[parameter].form else { panic!() };
    check(ty)
}

fn encoded(value: impl Serialize) -> Vec<u8> {
    postcard::to_vec(&value).unwrap()
}

#[test]
fn a_signature_reads_back() {
    let function = &described().functions[0];
    let signature = "draw(_scene: Scene, _wide: u128, _small: i8, _real: f32, _text: String, _to: &mut [[Real; 2]])";
    assert_eq!((&*function.to_string(), &*function.about), (signature, "Draws it."));
    let Form::Data { items, .. } = &function.parameters[5].form else { panic!() };
    assert_eq!((&*items.number, items.size), ("f32", 8));
    let definitions = with_type(0, |ty| {
        Vec::from_iter(ty.parts().iter().filter_map(|it| Some(it.definition()?.1)))
    });
    assert_eq!(
        definitions,
        [
            "struct Scene { shapes: BTreeMap<u16, Shape>, outcome: Result<Metres, char>, is_lit: bool }",
            "enum Shape { Point, Circle(f32), Line(i8, i16), Path { name: String, corners: Vec<(i32, u64)>, colour: Option<[u8; 3]> } }",
            "struct Metres(f64)",
        ]
    );
}

#[test]
fn json_is_encoded_and_decoded_as_serde_does() {
    let path =
        |colour| Shape::Path { name: "é\"".into(), corners: vec![(-70_000, 1 << 40)], colour };
    for outcome in [Ok(Metres(0.1)), Err('🦀')] {
        let shapes = [
            Shape::Point,
            Shape::Circle(0.5),
            Shape::Line(-128, -300),
            path(None),
            path(Some([0, 128, 255])),
        ];
        let scene = Scene { shapes: (300..).zip(shapes).collect(), outcome, is_lit: true };
        let (json, bytes) = (serde_json::to_value(&scene).unwrap(), encoded(&scene));
        with_type(0, |ty| {
            assert_eq!(
                (ty.parse(&json.to_string()), ty.decode(&bytes)),
                (Ok(bytes.clone()), Ok(json))
            );
            assert!((0..bytes.len()).all(|cut| ty.decode(&bytes[..cut]).is_err()));
        });
    }
}

#[test]
fn numbers_are_exact_or_refused() {
    let parse = |parameter, text| with_type(parameter, |ty| ty.parse(text));
    assert_eq!(parse(1, "340282366920938463463374607431768211455"), Ok(encoded(u128::MAX)));
    assert_eq!(parse(1, "1e3"), Ok(encoded(1000_u128)));
    assert_eq!(parse(2, "-128"), Ok(encoded(i8::MIN)));
    assert_eq!(
        [parse(3, ".1"), parse(3, "-inf")],
        [0.1, f32::NEG_INFINITY].map(|it| Ok(encoded(it)))
    );
    assert_eq!([parse(4, "12"), parse(4, "\"12\"")], ["12"; 2].map(|it| Ok(encoded(it))));
    assert_eq!(with_type(3, |ty| ty.decode(&encoded(0.1_f32))).unwrap().to_string(), "0.1");
    assert_eq!(parse(2, "128"), Err("expected i8, found `128`".into()));
    for (parameter, text) in
        [(1, "-1"), (1, "1.5"), (1, "1e30"), (2, "-129"), (3, "1e39"), (3, "1,5"), (0, "{}")]
    {
        assert!(parse(parameter, text).is_err(), "{text}");
    }
}
