//! JSON in a form that is small and makes a readable diff.

use std::fmt::{self, Display};

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// A longer table is given as its first row and a checksum of all rows.
const MAX_ROWS: usize = 2;
/// These tables hold sentences, whose changes a reviewer must see.
const TABLES_KEPT_WHOLE: [&str; 4] = ["findings", "notices", "changes", "assumptions"];
/// The last digits of a float depend on the processor, and on how many workers add it up.
const SIGNIFICANT_DIGITS: usize = 6;

/// A JSON value whose objects keep their fields in order, which [`Value`] does not.
#[derive(Deserialize)]
#[serde(untagged)]
enum Json {
    Object(#[serde(deserialize_with = "fields_in_order")] Vec<(String, Json)>),
    Array(Vec<Json>),
    Scalar(Value),
}

fn fields_in_order<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<(String, Json)>, D::Error> {
    struct Fields;

    impl<'de> Visitor<'de> for Fields {
        type Value = Vec<(String, Json)>;

        fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
            out.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }

    input.deserialize_map(Fields)
}

impl Display for Json {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Json::Object(fields) => {
                let fields: Vec<_> =
                    fields.iter().map(|(name, value)| format!("{name}: {value}")).collect();
                write!(out, "{{{}}}", fields.join(", "))
            }
            Json::Array(items) => {
                let items: Vec<_> = items.iter().map(Json::to_string).collect();
                write!(out, "[{}]", items.join(", "))
            }
            Json::Scalar(Value::Number(number)) if number.is_f64() => {
                write!(out, "{:?}", rounded(number.as_f64().unwrap()))
            }
            Json::Scalar(value) => write!(out, "{value}"),
        }
    }
}

fn rounded(number: f64) -> f64 {
    format!("{number:.*e}", SIGNIFICANT_DIGITS - 1).parse().unwrap()
}

/// A line for each field of the document, and for each row that is shown of its tables.
pub fn of_document(text: &str) -> String {
    let Json::Object(fields) = serde_json::from_str(text).unwrap() else {
        panic!("{text} is no object");
    };
    let mut digest = String::new();
    for (name, value) in &fields {
        match value {
            Json::Array(rows) if rows.len() > MAX_ROWS && !TABLES_KEPT_WHOLE.contains(&&**name) => {
                let checksum = crc32fast::hash(value.to_string().as_bytes());
                digest += &format!("{name}: {} rows, checksum {checksum:08x}\n", rows.len());
                digest += &format!("  {}\n", rows[0]);
            }
            Json::Array(rows) if !rows.is_empty() => {
                digest += &format!("{name}:\n");
                digest.extend(rows.iter().map(|row| format!("  {row}\n")));
            }
            _ => digest += &format!("{name}: {value}\n"),
        }
    }
    digest
}

/// A line for each type and each field of a JSON Schema, without the descriptions.
pub fn of_schema(text: &str) -> String {
    let mut root: Value = serde_json::from_str(text).unwrap();
    remove_descriptions(&mut root);
    let definitions = root.as_object_mut().unwrap().remove("$defs");
    let mut digest = of_type("the document", root);
    if let Some(Value::Object(definitions)) = definitions {
        digest.extend(definitions.into_iter().map(|(name, schema)| of_type(&name, schema)));
    }
    digest
}

fn of_type(name: &str, mut schema: Value) -> String {
    let fields = schema.as_object_mut().unwrap().remove("properties");
    let mut digest = format!("{name}: {schema}\n");
    if let Some(Value::Object(fields)) = fields {
        digest.extend(fields.iter().map(|(name, schema)| format!("  {name}: {schema}\n")));
    }
    digest
}

fn remove_descriptions(schema: &mut Value) {
    match schema {
        Value::Object(fields) => {
            // A field that is itself called `description` has an object here.
            fields.retain(|name, value| !(name == "description" && value.is_string()));
            fields.values_mut().for_each(remove_descriptions);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_descriptions),
        _ => {}
    }
}
