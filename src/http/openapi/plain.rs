//! Derived schemas mirror Rust: an `Option` can be null, and a flattened struct is an `allOf`. Code
//! generators make far better types of plain objects, so that is what is published.

use serde_json::{Map, Value, json};

const PREFIX: &str = "#/components/schemas/";

pub fn simplify(document: &mut Value) {
    let schemas = document["components"]["schemas"].clone();
    visit(document, &mut |schema| {
        drop_null(schema);
        merge_parts(schema, &schemas);
    });
    let text = document.to_string();
    let is_used = |name: &str| name == "RoomEvent" || text.contains(&format!("\"{PREFIX}{name}\""));
    if let Some(schemas) = document["components"]["schemas"].as_object_mut() {
        schemas.retain(|name, _| is_used(name));
        schemas.sort_keys();
    }
}

/// Parents first, so that what they take in is simplified too.
fn visit(value: &mut Value, change: &mut impl FnMut(&mut Map<String, Value>)) {
    match value {
        Value::Object(object) => {
            change(object);
            object.values_mut().for_each(|child| visit(child, change));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| visit(item, change)),
        _ => {}
    }
}

/// An absent field is left out of an answer, and is never null.
fn drop_null(schema: &mut Map<String, Value>) {
    let other = |list: &Value, null: Value| match &list.as_array()?[..] {
        [first, second] if *first == null => Some(second.clone()),
        [first, second] if *second == null => Some(first.clone()),
        _ => None,
    };
    if let Some(kind) = schema.get("type").and_then(|it| other(it, json!("null"))) {
        schema["type"] = kind;
    }
    if let Some(Value::Object(only)) =
        schema.get("oneOf").and_then(|it| other(it, json!({ "type": "null" })))
    {
        schema.shift_remove("oneOf");
        schema.extend(only);
    }
}

fn merge_parts(schema: &mut Map<String, Value>, schemas: &Value) {
    let Some(Value::Array(parts)) = schema.shift_remove("allOf") else { return };
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for part in &parts {
        let named = part["$ref"].as_str().and_then(|it| it.strip_prefix(PREFIX));
        let mut part =
            named.map_or(part, |name| &schemas[name]).as_object().cloned().unwrap_or_default();
        merge_parts(&mut part, schemas);
        properties
            .extend(part.get("properties").and_then(Value::as_object).cloned().unwrap_or_default());
        required
            .extend(part.get("required").and_then(Value::as_array).cloned().unwrap_or_default());
        schema.extend(part.shift_remove_entry("additionalProperties"));
    }
    schema.extend([
        ("type".into(), json!("object")),
        ("required".into(), required.into()),
        ("properties".into(), properties.into()),
    ]);
}
