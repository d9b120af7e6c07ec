//! Picks documents apart, whatever is in them.

use serde_json::Value;

pub fn objects(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten().filter(|(_, value)| value.is_object())
}

pub fn take(object: &mut Value, key: &str) -> Value {
    object.as_object_mut().and_then(|it| it.shift_remove(key)).unwrap_or_default()
}

/// The objects in a map or a list.
pub fn each(all: Option<&mut Value>) -> Vec<&mut Value> {
    let values = match all {
        Some(Value::Object(map)) => map.values_mut().collect(),
        Some(Value::Array(list)) => list.iter_mut().collect(),
        _ => Vec::new(),
    };
    values.into_iter().filter(|value| value.is_object()).collect()
}
