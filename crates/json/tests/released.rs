//! Every public item of release 0.1.0. This stops compiling if one goes or changes.

use std::io;

use ferrule_json::{Error, MAX_BYTES, MAX_DEPTH, Object, UnknownKey};
use serde_json::{Map, Value};

type Read<T> = Result<T, Error>;
type WithUnknown = (u8, Vec<UnknownKey>);

const _: () = {
    let _: fn(&[u8]) -> Read<Value> = ferrule_json::parse;
    let _: fn(&[u8], usize) -> Read<Value> = ferrule_json::parse_up_to;
    let _: fn(io::Empty, usize) -> io::Result<Vec<u8>> = ferrule_json::read_up_to;
    let _: fn(&[u8]) -> Read<u8> = ferrule_json::from_slice::<u8>;
    let _: fn(&Value) -> Read<u8> = ferrule_json::from_value::<u8>;
    let _: fn(&Value) -> Read<WithUnknown> = ferrule_json::from_value_with_unknown::<u8>;
    let _: fn(Value) -> serde_json::Result<Option<u8>> = ferrule_json::empty_as_none::<Value, u8>;
    let _: for<'a> fn(&'a Object, &str) -> Option<&'a Value> = ferrule_json::get;
    let _: fn(&mut Map<String, Value>, &str) -> Option<Value> = ferrule_json::remove;
    let _: fn(&mut Object, &str, u8) = ferrule_json::set;
    let _: fn(String, String, Option<&'static str>) -> UnknownKey =
        |path, key, suggestion| UnknownKey { path, key, suggestion };
    let _: fn(Error) -> (usize, String) = |error| match error {
        Error::TooLarge { limit } => (limit, String::new()),
        Error::Syntax(cause) => (0, cause),
        Error::Value { path, cause } => (path.len(), cause),
    };
};

#[test]
fn the_limits_keep_their_values() {
    assert_eq!((MAX_BYTES, MAX_DEPTH), (1usize << 20, 64usize));
    let error = ferrule_json::read_up_to(&b"abc"[..], 2).unwrap_err();
    let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
    assert_eq!(cause, Some(&ferrule_json::Error::TooLarge { limit: 2 }));
    assert_eq!(error.to_string(), Error::TooLarge { limit: 2 }.to_string());
}
